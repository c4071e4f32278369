"""Rows as MLlib takes them, and its logistic regression."""

from collections.abc import Iterator
from contextlib import contextmanager
from math import ceil, log

from pyspark.ml.classification import LogisticRegression
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from sparkcm.engines.spark.failures import explained
from sparkcm.engines.spark.passes import Passes
from sparkcm.engines.spark.rows import SparkRows
from sparkcm.learners.linear import Linear
from sparkcm.learners.logistic_solver import LogisticFit
from sparkcm.learners.training import FIXED_ORDER
from sparkcm.rows import Rows
from sparkcm.table.columns import CLASS, FEATURES, PLACE, WEIGHT

# Up to this many stored values, rows are put in a fixed order, so that a fit does not depend on
# how they came partitioned. Beyond, the shuffle would cost more than the last bits are worth.
_ORDERED_ENTRIES = 50_000_000
_ENTRIES_AN_ORDERED_TASK, _ENTRIES_A_TASK = 1_500_000, 200_000_000
_GRADIENT_BYTES_A_TASK, _FEWEST_GRADIENTS, _MOST_GRADIENTS = 32 << 20, 4, 64


def on_spark(rows: Rows) -> SparkRows:
    assert isinstance(rows, SparkRows)
    return rows


@contextmanager
def examples_of(rows: Rows, classes: int, entries: float) -> Iterator[DataFrame]:
    """Cache columns `label`, `features`, `weight` and `place` for as long as the block runs."""
    ours, passes = on_spark(rows.select([*FIXED_ORDER, FEATURES])), Passes()
    frame, tasks = ours.frame(), _tasks(ours, entries)
    if entries <= _ORDERED_ENTRIES:
        frame = frame.repartition(tasks, PLACE)
        frame = passes.keep(frame.sortWithinPartitions(*FIXED_ORDER))
    else:  # MLlib caches its own copy. Each of its tasks returns a whole dense gradient.
        frame = frame.coalesce(tasks)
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
        tasks = _tasks(on_spark(rows), fit.entries)
        depth = aggregation_depth(tasks, fit.width * (fit.classes if fit.classes > 2 else 1))
        model = estimator.setAggregationDepth(depth).fit(examples)
    return Linear(model.coefficientMatrix.toArray(), model.interceptVector.toArray())


def aggregation_depth(tasks: int, coefficients: int) -> int:
    """Return the levels of MLlib's tree at which no task, nor the driver, gets many gradients."""
    fitting = _GRADIENT_BYTES_A_TASK // (8 * max(coefficients, 1))
    return max(ceil(log(tasks, min(max(fitting, _FEWEST_GRADIENTS), _MOST_GRADIENTS))), 2)


def _tasks(rows: SparkRows, entries: float) -> int:
    if entries <= _ORDERED_ENTRIES:
        return int(entries // _ENTRIES_AN_ORDERED_TASK) + 1
    return max(rows.engine.cores, int(entries // _ENTRIES_A_TASK))
