"""Fits on the cluster: MLlib's logistic regression, and `xgboost.spark`."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from pyspark.ml.classification import LogisticRegression
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from sparkcm.engines.rows import Rows
from sparkcm.engines.spark import compat
from sparkcm.engines.spark.failures import explained
from sparkcm.engines.spark.passes import Passes
from sparkcm.engines.spark.rows import SparkRows
from sparkcm.learners.linear import Linear
from sparkcm.learners.logistic_solver import LogisticFit
from sparkcm.learners.training import FIXED_ORDER
from sparkcm.table.columns import CLASS, FEATURES, PLACE, WEIGHT

if TYPE_CHECKING:
    from sparkcm.learners.boosting import BoosterFit

# Up to this many stored values, rows are put in a fixed order, so that a fit does not depend on
# how they came partitioned. Beyond, the shuffle would cost more than the last bits are worth.
_ORDERED_ENTRIES = 50_000_000
_ENTRIES_AN_ORDERED_TASK, _ENTRIES_A_TASK = 1_500_000, 200_000_000


def on_spark(rows: Rows) -> SparkRows:
    assert isinstance(rows, SparkRows)
    return rows


@contextmanager
def examples_of(rows: Rows, classes: int, entries: float) -> Iterator[DataFrame]:
    """Columns `label`, `features`, `weight` and `place`, for as long as the block runs."""
    ours, passes = on_spark(rows.select([*FIXED_ORDER, FEATURES])), Passes()
    frame = ours.frame()
    if entries <= _ORDERED_ENTRIES:
        frame = frame.repartition(int(entries // _ENTRIES_AN_ORDERED_TASK) + 1, PLACE)
        frame = passes.keep(frame.sortWithinPartitions(*FIXED_ORDER))
    else:  # MLlib caches its own copy. Each of its tasks returns a whole dense gradient.
        frame = frame.coalesce(max(ours.engine.cores, int(entries // _ENTRIES_A_TASK)))
    # A fold may lack a rare class, and MLlib would then fit fewer classes.
    nominal = {"ml_attr": {"type": "nominal", "num_vals": classes}}
    label = F.col(CLASS).cast("double").alias("label", metadata=nominal)
    names = {FEATURES: "features", WEIGHT: "weight", PLACE: "place"}
    try:
        with explained():
            yield frame.select(label, *(F.col(each).alias(name) for each, name in names.items()))
    finally:
        passes.release()


def fit_logistic(rows: Rows, fit: LogisticFit) -> Linear:
    estimator = LogisticRegression(
        weightCol="weight",
        regParam=fit.reg_param,
        standardization=fit.standardised,
        maxIter=fit.iterations,
        tol=1e-5,
    )
    with examples_of(rows, fit.classes, fit.entries) as examples:
        model = estimator.fit(examples)
    return Linear(model.coefficientMatrix.toArray(), model.interceptVector.toArray())


def fit_booster(rows: Rows, fit: "BoosterFit") -> bytes:
    from xgboost.spark import SparkXGBClassifier

    from sparkcm.learners.boosting import as_bytes

    if (chatter := logging.getLogger("XGBoost-PySpark")).level == logging.NOTSET:
        chatter.setLevel(logging.WARNING)
    settings: dict[str, Any] = {**fit.trees, "n_estimators": fit.rounds}
    if fit.patience is not None:
        context = compat.classic_context(on_spark(rows).engine.spark)
        settings |= {
            "early_stopping_rounds": fit.patience,
            "validation_indicator_col": "stops",
            "num_workers": context.defaultParallelism if context else 1,
        }
    if not fit.is_dense:
        settings |= {"enable_sparse_data_optim": True, "missing": 0.0}
    estimator = SparkXGBClassifier(
        weight_col="weight",
        random_state=fit.seed,
        verbose=False,
        force_repartition=True,  # its barrier stage cannot sit right on a union
        **settings,
    )
    with examples_of(rows, fit.classes, fit.entries) as frame:
        examples = frame.withColumn("stops", F.col("place") * fit.STRIDE % 1 < fit.STOPPING_SHARE)
        # XGBoost counts the classes by the highest label, which a fold may lack.
        last = examples.limit(1).withColumns(
            {"label": F.lit(fit.classes - 1.0), "weight": F.lit(0.0), "stops": F.lit(False)}
        )
        return as_bytes(estimator.fit(examples.union(last)).get_booster())
