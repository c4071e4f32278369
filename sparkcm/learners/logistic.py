"""MLlib logistic regression, with its penalty, class weights and scaling chosen by a pilot."""

from dataclasses import dataclass

import numpy as np
from pyspark.ml.classification import LogisticRegression
from pyspark.sql import Column
from pyspark.sql import functions as F

from sparkcm.core.arrays import divide
from sparkcm.core.notices import Notice
from sparkcm.engine.passes import ON_DISK, cluster_cores
from sparkcm.learners.compaction import compacted, fit_compaction
from sparkcm.learners.linear_scorer import LinearScorer
from sparkcm.learners.memory import feature_limit
from sparkcm.learners.pilot import DEFAULT_STRENGTH, Pilot
from sparkcm.learners.spark_scorer import SparkScorer
from sparkcm.learners.training import Judge, Recipe, Scorer, TrainingRows

_MOST_ITERATIONS, _FEWEST_ITERATIONS = 100, 12
_WORK = 4e9  # stored values × classes × iterations, within those bounds
_HEAVY = 2e7  # stored values × classes
_ENTRIES_A_TASK = 200_000_000
_UNEVEN_LENGTHS = 0.5


@dataclass(frozen=True)
class Settings:
    strength: float  # the penalty on the summed loss; MLlib's regParam is on the mean
    balanced: bool
    unit_rows: bool = False


def logistic(rows: TrainingRows, share: float, judge: Judge, reg_param: float | None) -> Recipe:
    """`share` of the rows are for learning. Sparse features are compacted, not standardised."""
    learning_rows = share * rows.rows
    limit = feature_limit(rows)  # refuses what cannot fit, before any work
    settings = _choose(rows, share, judge, reg_param)
    work = rows.entries * (rows.classes - 1)
    estimator = LogisticRegression(
        weightCol="weight",
        regParam=settings.strength / learning_rows if reg_param is None else reg_param,
        standardization=not rows.is_sparse,
        maxIter=int(np.clip(_WORK / max(work, 1), _FEWEST_ITERATIONS, _MOST_ITERATIONS)),
        tol=1e-5,
    )
    choices = {
        "name": "logistic",
        "reg_param": estimator.getRegParam(),
        "balanced": settings.balanced,
        "scaling": "unit_rows" if settings.unit_rows else "none" if rows.is_sparse else "standard",
    }
    summary = (
        f"logistic regression, regParam {estimator.getRegParam():.2g}"
        + ", balanced class weights" * settings.balanced
        + ", rows scaled to length 1" * settings.unit_rows
    )
    class_weights = rows.class_weights(settings.balanced)
    if not rows.is_sparse:

        def fit_dense(part: Column) -> Scorer:
            model = estimator.copy().fit(rows.for_mllib(rows.frame.where(part), settings.balanced))
            undone = tuple(class_weights.tolist()) if settings.balanced else None
            return SparkScorer(model, rows.width, undone)

        return Recipe(fit_dense, summary, choices, is_heavy=work > _HEAVY)

    learning = rows.frame.where(F.col("place") < share)
    compaction = fit_compaction(learning, F.col("x"), limit)
    narrow = learning.withColumn("x", compacted(F.col("x"), compaction.kept, settings.unit_rows))
    # MLlib caches its own copy in memory. Each of its tasks returns a whole dense gradient.
    narrow = rows.passes.keep(narrow, ON_DISK)
    if cores := cluster_cores(narrow.sparkSession):
        narrow = narrow.coalesce(max(cores, int(rows.entries // _ENTRIES_A_TASK)))

    def fit_sparse(part: Column) -> Scorer:
        model = estimator.copy().fit(rows.for_mllib(narrow.where(part), settings.balanced))
        # Undoing the class weights only moves the intercepts.
        shifts = np.log(np.maximum(divide(1, class_weights), 1e-300))
        intercepts = model.interceptVector.toArray()
        intercepts = intercepts + (shifts if len(intercepts) > 1 else shifts[1] - shifts[0])
        coefficients = model.coefficientMatrix.toArray()[:, : len(compaction.kept)]
        return LinearScorer(compaction.kept, coefficients, intercepts, settings.unit_rows)

    choices |= {"features_seen": compaction.seen, "features_kept": len(compaction.kept)}
    summary += f", on {len(compaction.kept):,} of the {compaction.seen:,} features seen"
    dropped = Notice(
        "dropped_features",
        f"Left out the {compaction.dropped:,} rarest of {compaction.seen:,} features, each in at "
        f"most {compaction.cutoff:,} rows, to fit in memory. More driver memory keeps more.",
    )
    return Recipe(fit_sparse, summary, choices, (dropped,) * bool(compaction.dropped), True)


def _choose(rows: TrainingRows, share: float, judge: Judge, reg_param: float | None) -> Settings:
    """The penalty and the scaling by held-out log loss; the class weights by the tuned metric."""
    balanced = judge.favours_balance
    pilot = Pilot.draw(rows, share)
    if pilot is None:
        return Settings(DEFAULT_STRENGTH, balanced)
    fixed = None if reg_param is None else reg_param * share * rows.rows
    best, unit_rows = pilot.best_trial(rows.class_weights(balanced), fixed), False
    if (
        rows.is_sparse
        and fixed is None
        and pilot.lengths.std() > _UNEVEN_LENGTHS * pilot.lengths.mean()
    ):
        scaled = pilot.with_unit_rows()
        if (trial := scaled.best_trial(rows.class_weights(balanced))).loss < best.loss:
            pilot, best, unit_rows = scaled, trial, True

    sizes = rows.census.weights[rows.census.weights > 0]
    if sizes.max() > 1.5 * sizes.min():
        other = pilot.best_trial(
            rows.class_weights(not balanced), best.strength if rows.is_sparse else fixed
        )
        merits = [judge.merit(t.probabilities, t.labels, t.weights) for t in (best, other)]
        # The usual choice for the metric stands unless the other is better beyond the noise.
        noise = 0.5 / np.sqrt(len(best.labels)) * max(abs(merits[0]), 1e-9)
        if merits[1] > merits[0] + noise:
            best, balanced = other, not balanced
    return Settings(best.strength, balanced, unit_rows)
