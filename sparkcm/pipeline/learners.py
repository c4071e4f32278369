"""The learners by name, and how they weigh their own options."""

from functools import partial

import numpy as np

from sparkcm.core.arrays import Floats, Ints
from sparkcm.core.errors import SetupError
from sparkcm.core.goal import Goal
from sparkcm.core.labels import Classes
from sparkcm.core.metrics.recalls import RecallMetric
from sparkcm.core.notices import Notice
from sparkcm.core.scores.array_scores import ArrayScores
from sparkcm.core.tuning import tune_scores
from sparkcm.learners.logistic import logistic
from sparkcm.learners.online import online
from sparkcm.learners.training import Judge, Learner, TrainingRows
from sparkcm.pipeline.spec import LOGISTIC, Spec


def learner_of(name: str | None, spec: Spec) -> Learner:
    """XGBoost and Spark are imported only for the learners that need them."""
    if name is None or name in LOGISTIC:
        return partial(logistic, reg_param=spec.reg_param, name=name)
    if name == "online":
        return online
    if name == "xgboost":
        from sparkcm.learners.boosting import boosted

        return boosted
    from sparkcm.engines.spark.classifiers import gbt, users_own

    return gbt if name == "gbt" else partial(users_own, spec.classifier)


def runnable(spec: Spec, training: TrainingRows) -> tuple[list[str | None], list[Notice]]:
    """The learners to try. Where the cluster cannot run XGBoost, `auto` goes on without it."""
    names = list(spec.learners)
    if spec.learner == "auto" and "xgboost" in names:
        try:
            training.rows.nearest().engine.require_booster(training.entries)
        except SetupError as error:
            names.remove("xgboost")
            return names, [Notice("no_xgboost", f"XGBoost was not tried. {error}")]
    return names, []


def judge_by(goal: Goal, classes: Classes) -> Judge:
    metric = goal.plain_metric(classes)

    def merit(probabilities: Floats, labels: Ints, weights: Floats) -> float:
        if len(np.unique(labels)) < 2:
            return 0.0
        scores = ArrayScores.of_valid(probabilities, labels, weights, classes)
        tuned = tune_scores(scores, Goal.of(metric), order_given=True, trusted=True)
        return float(metric.merit(tuned.counts))

    is_balanced = isinstance(metric, RecallMetric) and not goal.is_wide
    return Judge(merit, favours_balance=len(classes) > 2 and is_balanced)
