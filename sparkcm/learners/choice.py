"""The learners by name, and their fitted models by kind."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np
from pyspark.sql import Column, SparkSession

from sparkcm.core.arrays import Floats, Ints
from sparkcm.core.errors import OptionError, listing, suggestion
from sparkcm.core.extras import has_extra, require_extra
from sparkcm.core.goal import Goal
from sparkcm.core.in_memory import ArrayScores
from sparkcm.core.labels import Classes
from sparkcm.core.metrics.base import Metric
from sparkcm.core.metrics.recalls import RecallMetric
from sparkcm.core.tuning import tune_scores
from sparkcm.learners.booster_scorer import BoosterScorer
from sparkcm.learners.linear_scorer import LinearScorer
from sparkcm.learners.logistic import logistic
from sparkcm.learners.online import online
from sparkcm.learners.spark_scorer import SparkScorer
from sparkcm.learners.training import Judge, Learner, Recipe, Scorer, TrainingRows
from sparkcm.learners.trees import TreesScorer, gbt

NAMES = ("logistic", "gbt", "xgboost", "online", "auto")


def choose_learners(name: str, classifier: Any, reg_param: float | None) -> list[Learner]:
    """Those that contend: one, unless the name is `auto`."""
    if classifier is not None:
        return [Learner(partial(_users_own, classifier))]
    if name not in NAMES:
        raise OptionError(
            f"There is no learner '{name}'.{suggestion(name, NAMES)} "
            f"The learners are: {listing(NAMES)}."
        )
    if name == "auto":
        # MLlib's trees are the same kind of model as XGBoost's, and many times as slow.
        trees = choose_learners("xgboost" if has_extra("xgboost") else "gbt", None, None)
        return [*choose_learners("logistic", None, reg_param), *trees]
    if name == "logistic":
        return [Learner(partial(logistic, reg_param=reg_param))]
    if reg_param is not None:
        raise OptionError(f"regParam is the penalty of the learner logistic, not {name}. Unset it.")
    if name == "gbt":
        return [Learner(gbt, is_slow=True)]
    if name == "online":
        require_extra("online", "The learner online")
        return [Learner(online)]
    require_extra("xgboost", "The learner xgboost")
    from sparkcm.learners.boosting import boosted

    return [Learner(boosted)]


def load_scorer(spark: SparkSession, path: str, state: Mapping[str, Any]) -> Scorer:
    kinds: dict[str, Callable[..., Scorer]] = {
        "spark": SparkScorer.load,
        "linear": LinearScorer.load,
        "trees": TreesScorer.load,
        "booster": BoosterScorer.load,
    }
    return kinds[state["kind"]](spark, path, state)


def judge_by(metric: Metric, classes: Classes) -> Judge:
    def merit(probabilities: Floats, labels: Ints, weights: Floats) -> float:
        if len(np.unique(labels)) < 2:
            return 0.0
        scores = ArrayScores.of_valid(probabilities, labels, weights, classes)
        tuned = tune_scores(scores, Goal.of(metric), order_given=True, trusted=True)
        return float(metric.merit(tuned.counts))

    return Judge(merit, favours_balance=len(classes) > 2 and isinstance(metric, RecallMetric))


def _users_own(classifier: Any, rows: TrainingRows, share: float, judge: Judge) -> Recipe:
    name = type(classifier).__name__

    def fit(part: Column, class_weights: Floats) -> Scorer:
        columns = {"featuresCol": "features", "labelCol": "label"}
        if rows.census.is_weighted or (class_weights != class_weights[0]).any():
            if not classifier.hasParam("weightCol"):
                raise OptionError(f"{name} takes no weights, for weightCol or for weighted_refit.")
            columns["weightCol"] = "weight"
        estimator = classifier.copy({classifier.getParam(key): to for key, to in columns.items()})
        model = estimator.fit(rows.for_mllib(rows.frame.where(part), class_weights))
        return SparkScorer.of(model, rows.width, class_weights)

    return Recipe(fit, rows.class_weights(balanced=False), name, {"name": name})
