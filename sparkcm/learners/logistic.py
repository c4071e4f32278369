"""MLlib logistic regression. Sparse features are compacted before it sees them."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from pyspark.ml.classification import LogisticRegression, LogisticRegressionModel
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from sparkcm.core.arrays import Floats, divide
from sparkcm.engine.passes import ON_DISK, cluster_cores
from sparkcm.learners.compaction import Compaction, fit_compaction
from sparkcm.learners.kept_features import KeptFeatures
from sparkcm.learners.linear import log_odds
from sparkcm.learners.linear_scorer import LinearScorer
from sparkcm.learners.memory import feature_limit
from sparkcm.learners.penalty_path import Scaling
from sparkcm.learners.settings import Settings, choose_settings
from sparkcm.learners.spark_scorer import SparkScorer
from sparkcm.learners.training import NARROW, Judge, Recipe, Rehearsal, Scorer, TrainingRows

_MOST_ITERATIONS, _FEWEST_ITERATIONS = 100, 10
_WORK = 2e9  # stored values × classes × iterations, within those bounds
_WIDE, _WIDE_ITERATIONS = 500_000, 40  # features; past them, moving the coefficients is the cost
_AT_ONCE, _MANY_ENTRIES = 6, 10_000_000
_ENTRIES_A_TASK = 200_000_000


def logistic(rows: TrainingRows, share: float, judge: Judge, reg_param: float | None) -> Recipe:
    """`share` of the rows are for learning."""
    limit, why_limited = feature_limit(rows)
    learning, count = rows.frame.where(F.col("place") < share), share * rows.rows
    compaction = fit_compaction(learning, F.col("x"), limit) if rows.is_sparse else None
    usual: Scaling = "none" if compaction and compaction.seen > NARROW else "standard"
    settings = choose_settings(rows, share, judge, usual, reg_param and reg_param * count)
    # Sparse fits come close in a few slow iterations. Dense ones need many, which are quick.
    affordable = _WORK / max(rows.entries * (rows.classes - 1), 1) if compaction else np.inf
    width = len(compaction.kept) if compaction else rows.width
    most_iterations = _WIDE_ITERATIONS if width > _WIDE else _MOST_ITERATIONS
    estimator = LogisticRegression(
        weightCol="weight",
        regParam=settings.strength / count if reg_param is None else reg_param,
        standardization=settings.scaling == "standard",
        maxIter=int(np.clip(affordable, _FEWEST_ITERATIONS, most_iterations)),
        tol=1e-5,
    )
    if compaction:
        learning = _narrowed(learning, rows, compaction, settings)

    def fit(part: Column, class_weights: Floats) -> Scorer:
        model = estimator.copy().fit(rows.for_mllib(learning.where(part), class_weights))
        return _scorer(model, rows, class_weights, settings, compaction)

    choices: dict[str, Any] = {
        "name": "logistic",
        "reg_param": estimator.getRegParam(),
        "balanced": settings.balanced,
        "scaling": settings.scaling,
    }
    summary = (
        f"logistic regression, regParam {estimator.getRegParam():.2g}"
        + ", balanced class weights" * settings.balanced
        + ", rows scaled to length 1" * (settings.scaling == "unit_rows")
    )
    # Side by side, each fit needs memory of its own.
    at_once = 1 if rows.entries > _MANY_ENTRIES else min(max(limit // max(width, 1), 1), _AT_ONCE)
    recipe = Recipe(fit, rows.class_weights(settings.balanced), summary, choices, (), at_once)
    if (path := settings.path) and path.pilot.is_whole and not (compaction and compaction.dropped):
        score = partial(path.rehearse, settings.strength, estimator.getMaxIter())
        recipe = replace(recipe, rehearsal=Rehearsal(path.pilot.columns, score))
    return recipe.after(compaction, why_limited)


def _narrowed(
    frame: DataFrame, rows: TrainingRows, compaction: Compaction, settings: Settings
) -> DataFrame:
    features = KeptFeatures(compaction.kept, settings.scaling == "unit_rows")
    # MLlib caches its own copy in memory. Each of its tasks returns a whole dense gradient.
    frame = rows.passes.keep(features.with_vectors(frame, F.col("x"), "x"), ON_DISK)
    cores = cluster_cores(frame.sparkSession)
    return frame.coalesce(max(cores, int(rows.entries // _ENTRIES_A_TASK))) if cores else frame


def _scorer(
    model: LogisticRegressionModel,
    rows: TrainingRows,
    weights: Floats,
    settings: Settings,
    compaction: Compaction | None,
) -> Scorer:
    """The model with its class weights undone."""
    intercepts = model.interceptVector.toArray()
    if not np.isfinite(intercepts).all():
        # MLlib saw one class. It is then sure of itself, and for two classes sure of the second.
        odds = log_odds(rows.census.priors, len(intercepts))
        return LinearScorer(np.zeros(1, np.int32), np.zeros((len(odds), 1)), odds, False)
    if compaction is None:
        return SparkScorer.of(model, rows.width, weights)
    return LinearScorer(
        compaction.kept,
        model.coefficientMatrix.toArray()[:, : len(compaction.kept)],
        intercepts + log_odds(divide(1, weights), len(intercepts)),
        settings.scaling == "unit_rows",
    )
