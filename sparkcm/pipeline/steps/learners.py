"""Which learners can be tried on some rows, and how they weigh their own settings."""

import numpy as np

from sparkcm.core.arrays import Floats, Ints
from sparkcm.core.errors import SetupError
from sparkcm.core.labels import Classes
from sparkcm.core.metrics.recalls import RecallMetric
from sparkcm.core.notices import Notice
from sparkcm.core.problem.goal import Goal
from sparkcm.core.runtime.extras import has_extra
from sparkcm.core.scores.array_scores import ArrayScores
from sparkcm.core.search.tuning import tune_scores
from sparkcm.learners.catalogue import LEARNERS, Learner
from sparkcm.learners.lightgbm_scorer import library
from sparkcm.learners.training import Judge, TrainingRows
from sparkcm.options.spec import Spec


def runnable(spec: Spec, training: TrainingRows) -> tuple[list[Learner], list[Notice]]:
    """Return the learners that the options name, as far as they can run on these rows."""
    learners = spec.learners
    if spec.learner == "auto" and training.rows.engine.has_own_solver and has_extra("xgboost"):
        try:
            training.rows.nearest().engine.require_booster(training.entries)
        except SetupError as error:
            return learners[:1], [Notice("no_xgboost", f"XGBoost was not tried. {error}")]
        return [learners[0], LEARNERS["xgboost"]], []
    if learners[-1].name == "lightgbm" and (notices := without_lightgbm()):
        return [LEARNERS["logistic"]], notices
    return learners, []


def without_lightgbm() -> list[Notice]:
    """Import LightGBM. If it cannot be loaded, return what to tell the user."""
    try:
        library()
    except SetupError as error:
        return [Notice("no_lightgbm", f"{error} This run goes on with logistic regression.")]
    return []


def judge_by(goal: Goal, classes: Classes) -> Judge:
    """Return the judge that rates scores by the goal's metric, after tuning."""
    metric = goal.plain_metric(classes)

    def merit(probabilities: Floats, labels: Ints, weights: Floats) -> float:
        if len(np.unique(labels)) < 2:
            return 0.0
        scores = ArrayScores.of_valid(probabilities, labels, weights, classes)
        tuned = tune_scores(scores, Goal.of(metric), order_given=True, trusted=True)
        return float(metric.merit(tuned.counts))

    is_balanced = isinstance(metric, RecallMetric) and not goal.is_wide
    return Judge(metric.name, merit, favours_balance=len(classes) > 2 and is_balanced)
