"""The learners by name, and their fitted models by kind."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np
from pyspark.sql import Column, SparkSession

from sparkcm.core.arrays import Floats, Ints
from sparkcm.core.errors import OptionError, listing, suggestion
from sparkcm.core.in_memory import ArrayScores
from sparkcm.core.labels import Classes
from sparkcm.core.metrics.base import Metric
from sparkcm.core.metrics.catalogue import choose_metric
from sparkcm.core.metrics.recalls import RecallMetric
from sparkcm.core.tuning import Goal, tune_scores
from sparkcm.learners.linear_scorer import LinearScorer
from sparkcm.learners.logistic import logistic
from sparkcm.learners.spark_scorer import SparkScorer
from sparkcm.learners.training import Judge, Recipe, Scorer, TrainingRows

Learner = Callable[[TrainingRows, float, Judge], Recipe]

NAMES = ("logistic",)


def choose_learner(name: str, classifier: Any, reg_param: float | None) -> Learner:
    if classifier is not None:
        return partial(_users_own, classifier)
    if name not in NAMES:
        raise OptionError(
            f"There is no learner '{name}'.{suggestion(name, NAMES)} "
            f"The learners are: {listing(NAMES)}."
        )
    return partial(logistic, reg_param=reg_param)


def load_scorer(spark: SparkSession, path: str, state: Mapping[str, Any]) -> Scorer:
    kinds: dict[str, Callable[..., Scorer]] = {
        "spark": SparkScorer.load,
        "linear": LinearScorer.load,
    }
    return kinds[state["kind"]](spark, path, state)


def judge_by(metric: Metric, classes: Classes) -> Judge:
    def merit(probabilities: Floats, labels: Ints, weights: Floats) -> float:
        if len(np.unique(labels)) < 2:
            return 0.0
        scores = ArrayScores.of_valid(probabilities, labels, weights, classes)
        tuned = tune_scores(scores, Goal(choose_metric(metric)), order_given=True, trusted=True)
        return float(metric.merit(tuned.counts))

    return Judge(merit, favours_balance=len(classes) > 2 and isinstance(metric, RecallMetric))


def _users_own(classifier: Any, rows: TrainingRows, share: float, judge: Judge) -> Recipe:
    names = {"featuresCol": "features", "labelCol": "label"}
    if rows.census.is_weighted:
        if not classifier.hasParam("weightCol"):
            raise OptionError(f"{type(classifier).__name__} takes no weights. Unset weightCol.")
        names["weightCol"] = "weight"
    estimator = classifier.copy({classifier.getParam(key): name for key, name in names.items()})

    def fit(part: Column) -> Scorer:
        examples = rows.for_mllib(rows.frame.where(part), balanced=False)
        return SparkScorer(estimator.copy().fit(examples), rows.width)

    name = type(classifier).__name__
    return Recipe(fit, name, {"name": name})
