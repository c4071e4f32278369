"""From scores to the `Problem` that the solvers on loss matrices are given."""

import numpy as np

from sparkcm.core.arrays import tally
from sparkcm.core.goal import Goal
from sparkcm.core.metrics.base import Metric
from sparkcm.core.scores.diagnosis import Diagnosis, diagnose_curve, diagnose_probabilities
from sparkcm.core.scores.oracle import ArrayOracle, AtomLedger, resized
from sparkcm.core.scores.source import Scores
from sparkcm.core.scores.tempering import Tempering, fit_tempering
from sparkcm.core.solvers.problem import Problem


def pose(scores: Scores, goal: Goal, metric: Metric, may_polish: bool) -> tuple[Problem, Diagnosis]:
    classes, class_counts = scores.classes, scores.class_counts
    sample = scores.sample(goal.by_group)
    is_sampled = sample is not None and not sample.is_whole
    exact = rough = AtomLedger(scores.oracle(many_passes=sample is None), len(classes))
    if sample is not None:
        rough = AtomLedger(ArrayOracle(resized([sample.block])), len(classes))
    if len(classes) == 2:
        diagnosis = diagnose_curve(scores.curve().coarse, classes)
    else:
        diagnosis = diagnose_probabilities(rough.oracle, classes, class_counts.rows)
    rough_rows = class_counts.weights / class_counts.unit
    if sample is not None and is_sampled and not diagnosis.few_distinct:
        rough_rows = tally(sample.block.labels, None, len(classes))
    tempering = Tempering(1.0, np.zeros(len(classes)))
    if scores.are_probabilities:
        tempering = fit_tempering(rough.oracle, class_counts.weights, rough_rows)
    problem = Problem(
        metric=metric,
        class_counts=class_counts,
        scored=classes.scored,
        exact=exact,
        rough=rough,
        rough_rows=rough_rows,
        is_sampled=is_sampled,
        few_distinct=diagnosis.few_distinct,
        may_mix=goal.may_mix,
        may_polish=may_polish,
        tempering=tempering,
        seed=goal.seed,
    )
    return problem, diagnosis
