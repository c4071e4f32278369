"""XGBoost on a cluster: by `xgboost.spark` where that can run, and else on the driver."""

import logging
from typing import TYPE_CHECKING, Any

import pyarrow as pa
from pyspark.sql import functions as F

from sparkcm.core.arrays import in_float32
from sparkcm.core.errors import SetupError
from sparkcm.engines.spark import compat
from sparkcm.engines.spark.mllib import examples_of, on_spark
from sparkcm.learners.training import FIXED_ORDER
from sparkcm.rows import Rows
from sparkcm.table.columns import FEATURES, with_columns
from sparkcm.table.vectors import with_values

if TYPE_CHECKING:
    from sparkcm.engines.spark.engine import SparkEngine
    from sparkcm.learners.boosting import BoosterFit

_MOST_DRIVER_ENTRIES = 50_000_000  # at most 600 MB, within Spark's default limit on a result


def workers_for(engine: "SparkEngine", entries: float) -> int:
    """Return how many tasks share the fit; 0 for the driver.

    They must all run at once, in a barrier.
    """
    if (context := compat.classic_context(engine.spark)) is None:
        obstacle = "over Spark Connect. Use a classic session"
    elif _is_elastic(context):
        obstacle = "under dynamic allocation. Set spark.dynamicAllocation.enabled=false"
    else:
        return max(min(context.defaultParallelism, compat.task_slots(context)), 1)
    if engine.driver_rows and entries <= _MOST_DRIVER_ENTRIES:
        return 0
    why_not = f"their {entries:,.0f} values are over {_MOST_DRIVER_ENTRIES:,}"
    raise SetupError(
        "The learners xgboost and auto need XGBoost to fit these rows on the executors, since "
        f"{why_not if engine.driver_rows else 'maxDriverRows is 0'}. It cannot do that {obstacle}, "
        "or the default learner."
    )


def _is_elastic(context: Any) -> bool:
    is_on = context.getConf().get("spark.dynamicAllocation.enabled", "false").lower() == "true"
    return is_on and context.master.partition("[")[0] != "local"


def fit_booster(rows: Rows, fit: "BoosterFit") -> bytes:
    if workers := workers_for(on_spark(rows).engine, fit.entries):
        return _fit_on_executors(rows, fit, workers)
    fetched = on_spark(rows.select([*FIXED_ORDER, FEATURES])).fetched().sort(FIXED_ORDER)
    return fetched.engine.fit_booster(fetched, fit)


def _fit_on_executors(rows: Rows, fit: "BoosterFit", workers: int) -> bytes:
    from xgboost.spark import SparkXGBClassifier

    from sparkcm.learners.boosting import as_bytes

    if (chatter := logging.getLogger("XGBoost-PySpark")).level == logging.NOTSET:
        chatter.setLevel(logging.WARNING)
    settings: dict[str, Any] = {**fit.trees, "n_estimators": fit.rounds}
    if fit.patience is not None:
        settings |= {"early_stopping_rounds": fit.patience, "validation_indicator_col": "stops"}
    if not fit.is_dense:
        settings |= {"enable_sparse_data_optim": True, "missing": 0.0}
    estimator = SparkXGBClassifier(
        num_workers=workers,
        weight_col="weight",
        random_state=fit.seed,
        verbose=False,
        force_repartition=True,  # its barrier stage cannot sit right on a union
        **settings,
    )
    with examples_of(rows.map(_within_float32), fit.classes, fit.entries) as frame:
        examples = frame.withColumn("stops", F.col("place") * fit.STRIDE % 1 < fit.STOPPING_SHARE)
        # XGBoost counts the classes by the highest label, which a fold may lack.
        last = examples.limit(1).withColumns(
            {"label": F.lit(fit.classes - 1.0), "weight": F.lit(0.0), "stops": F.lit(False)}
        )
        return as_bytes(estimator.fit(examples.union(last)).get_booster())


def _within_float32(batch: pa.RecordBatch) -> pa.RecordBatch:
    return with_columns(batch, {FEATURES: with_values(batch[FEATURES], in_float32)})
