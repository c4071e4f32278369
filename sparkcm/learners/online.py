"""`learner="online"`: logistic regression in one pass."""

import numpy as np
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from sparkcm.core.arrays import Floats, divide
from sparkcm.engine.passes import Passes, cluster_cores
from sparkcm.engine.sql import pick
from sparkcm.learners.adagrad import Coefficients
from sparkcm.learners.linear import log_odds
from sparkcm.learners.linear_scorer import LinearScorer
from sparkcm.learners.online_pass import learn_once
from sparkcm.learners.sparse_rows import SparseRows
from sparkcm.learners.training import Judge, Recipe, Scorer, TrainingRows

_CENTRING_ROWS = 2_000
_FEWEST_ROWS_A_TASK = 100_000  # averaging the work of tasks with fewer would waste their rows
_STRETCHES, _SORTED = 2_000, 0.02


def online(rows: TrainingRows, share: float, judge: Judge) -> Recipe:
    frame, passes = rows.frame, rows.passes
    tasks = min(cluster_cores(frame.sparkSession) or 64, rows.rows // _FEWEST_ROWS_A_TASK + 1)
    if not rows.is_shuffled and _is_sorted(rows):
        frame = frame.repartition(tasks, "place").sortWithinPartitions("place", "y", "w")
    sample = None
    if rows.driver_rows and (rows.is_shuffled or not rows.is_sparse):  # or not worth a pass
        early = rows.frame.where(F.col("place") < min(share, 2 * _CENTRING_ROWS / rows.rows))
        sample = first_rows(early, F.col("place"), passes, rows.driver_rows)
    blank = Coefficients.blank(1 if rows.classes == 2 else rows.classes, sample)

    def fit(part: Column, class_weights: Floats) -> Scorer:
        weights = F.expr(f"w * {pick(class_weights.tolist(), 'y')}")
        learned, _ = learn_once(
            frame.where(part).withColumn("w", weights).coalesce(tasks), blank, passes
        )
        shift = log_odds(divide(1, class_weights), learned.outputs)
        return as_scorer(learned, shift, None if rows.is_sparse else rows.width)

    weights = rows.class_weights(judge.favours_balance)
    summary = "logistic regression in one pass of AdaGrad"
    summary += ", balanced class weights" * judge.favours_balance
    return Recipe(fit, weights, summary, {"name": "online", "balanced": judge.favours_balance})


def as_scorer(
    learned: Coefficients, shift: Floats | float = 0.0, width: int | None = None
) -> LinearScorer:
    weights, intercepts = learned.as_linear()
    if not len(learned.kept):
        return LinearScorer(
            np.zeros(1, np.int32), np.zeros((learned.outputs, 1)), intercepts + shift, False
        )
    return LinearScorer(learned.kept, weights, intercepts + shift, False, learned.slots, width)


def first_rows(rows: DataFrame, order: Column, passes: Passes, most: int) -> SparseRows:
    """A few vectors of column `x`, to centre by."""
    vectors = rows.orderBy(order).select(F.unwrap_udt("x"))
    table = passes.fetch(vectors, "fetch rows to centre by", min(most, _CENTRING_ROWS))
    return SparseRows.from_arrow(table[0].combine_chunks())


def _is_sorted(rows: TrainingRows) -> bool:
    """Does a row's position tell much of its class? Then the last class would be learned last."""
    stretch = F.expr(f"monotonically_increasing_id() DIV {max(rows.rows // _STRETCHES, 1_000)}")
    cells = (
        rows.frame.select(stretch.alias("at"), "y")
        .groupBy("at")
        .agg(F.count("*").alias("n"), F.avg("y").alias("mean"))
    )
    moments = cells.selectExpr("sum(n * mean * mean) / sum(n) - pow(sum(n * mean) / sum(n), 2)")
    between = rows.passes.fetch(moments, "look for rows sorted by class")[0][0].as_py()
    labels, shares = np.arange(rows.classes), rows.census.rows / rows.rows
    return bool(between > _SORTED * (shares @ labels**2 - (shares @ labels) ** 2))
