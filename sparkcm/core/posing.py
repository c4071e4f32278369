"""From scores to the `Problem` that the solvers on loss matrices are given."""

from sparkcm.core.arrays import tally
from sparkcm.core.errors import OptionError
from sparkcm.core.goal import Goal
from sparkcm.core.metrics.base import Metric
from sparkcm.core.scores.diagnosis import Diagnosis, diagnose_curve, diagnose_probabilities
from sparkcm.core.scores.oracle import ArrayOracle, AtomLedger, resized
from sparkcm.core.scores.source import Scores
from sparkcm.core.scores.tempering import fit_tempering
from sparkcm.core.solvers.problem import Problem


def pose(scores: Scores, goal: Goal, metric: Metric, may_polish: bool) -> tuple[Problem, Diagnosis]:
    if not scores.are_probabilities:
        raise OptionError(
            f"The solver {goal.solver} needs probabilities, and some scores lie outside "
            "[0, 1]. Use solver='threshold', which takes any score."
        )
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
        tempering=fit_tempering(rough.oracle, class_counts.weights, rough_rows),
        seed=goal.seed,
    )
    return problem, diagnosis
