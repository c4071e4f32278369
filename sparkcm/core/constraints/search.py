"""From the unconstrained optimum to the best rule that keeps the constraints."""

from dataclasses import dataclass, field, replace
from functools import partial

from sparkcm.core.constraints.conflict import Search, last_resort, not_guaranteed
from sparkcm.core.constraints.constraint import Constraint
from sparkcm.core.constraints.delivery import Delivery
from sparkcm.core.constraints.on_curve import CurveSearch
from sparkcm.core.constraints.on_losses import LossSearch
from sparkcm.core.errors import DataError
from sparkcm.core.goal import Goal
from sparkcm.core.metrics.base import Metric
from sparkcm.core.metrics.fairness import Disparity
from sparkcm.core.notices import Notice
from sparkcm.core.scores.source import Scores
from sparkcm.core.solvers.problem import Problem

_WORTH_A_WORD, _WORTH_A_WARNING = 1e-4, 0.02  # what a mixture would add
_MOST_PUSHES = 4


@dataclass(frozen=True, eq=False)
class Constrained:
    found: Delivery
    free: Delivery  # the best rule of the same kind, without the constraints
    mixed: Delivery | None = None  # a better mixture, where none was allowed
    notices: list[Notice] = field(default_factory=list)


def constrain(
    scores: Scores,
    goal: Goal,
    metric: Metric,
    constraints: list[Constraint],
    free: Delivery,
    problem: Problem | None,
) -> Constrained:
    """`problem` is None for two classes."""
    if goal.by_group and len(scores.groups) < 2:
        raise DataError(
            f"Every tuning row is of one group ({scores.groups[0]!r}). Check its column."
        )
    is_best = problem is not None or not goal.may_mix  # a mixture may beat one threshold
    is_plain = is_best and not goal.by_group and goal.confidence is None
    if is_plain and all(each.met(free.counts[None]) for each in constraints):
        return Constrained(free, free)

    search: Search
    if problem is None:
        curve = partial(scores.curve, goal.by_group)
        search = CurveSearch(curve, scores.classes.scored, scores.class_counts.unit, goal.per_group)
        if goal.confidence is not None:
            guaranteed = partial(search.guaranteed, metric, confidence=goal.confidence)
            if (safe := guaranteed(constraints)) is not None:
                return Constrained(safe, free)
            if search.best(metric, constraints, may_mix=False):
                raise not_guaranteed(
                    constraints, lambda x: bool(guaranteed(x)), scores.class_counts.valid_rows
                )
    else:
        groups = len(scores.groups) if goal.by_group else 1
        search = LossSearch(problem, free.mixtures[0].atoms, groups, goal.per_group)

    found = search.best(metric, constraints, goal.may_mix)
    if found is None and isinstance(search, LossSearch) and len(constraints) <= _MOST_PUSHES:
        for each in constraints:
            if not isinstance(each.metric, Disparity):
                search.push(replace(each.metric, greater_is_better=each.at_least))
        found = search.best(metric, constraints, goal.may_mix)
    if found is None:
        is_exact = problem is None and (goal.may_mix or not goal.per_group)
        found = last_resort(search, metric, constraints, goal.may_mix, is_exact)
    if goal.per_group and constraints:
        free = search.best(metric, [], goal.may_mix) or free
    notices = []
    mixed = None
    if goal.by_group and not goal.may_mix and problem is None:
        mixed = search.best(metric, constraints, may_mix=True)
    gain = float(metric.merit(mixed.counts) - metric.merit(found.counts)) if mixed else 0.0
    if gain > _WORTH_A_WARNING * max(abs(float(metric(found.counts))), 1):
        message = f"A mixture would be better by {gain:.3g}. Set randomized=True (--randomized)."
        notices.append(Notice("mixture_is_better", message))
    return Constrained(found, free, mixed if gain > _WORTH_A_WORD else None, notices)
