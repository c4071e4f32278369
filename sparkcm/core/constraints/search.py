"""From the unconstrained optimum to the best rule that keeps the constraints."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from sparkcm.core.arrays import Floats
from sparkcm.core.constraints.confidence import narrowed_gaps
from sparkcm.core.constraints.conflict import Certifier, Search, last_resort, not_guaranteed
from sparkcm.core.constraints.constraint import Constraint
from sparkcm.core.constraints.delivery import Delivery
from sparkcm.core.constraints.learn_then_test import learn_then_test
from sparkcm.core.constraints.on_curve import CurveSearch
from sparkcm.core.constraints.on_losses import LossSearch
from sparkcm.core.errors import DataError
from sparkcm.core.metrics.fairness import Disparity
from sparkcm.core.notices import Notice
from sparkcm.core.rules.policy import Policy
from sparkcm.core.runs.base import Run
from sparkcm.core.scores.ids import do_repeat
from sparkcm.core.scores.source import Scores

_WORTH_A_WORD, _WORTH_A_WARNING = 1e-4, 0.02  # what a mixture would add
_MOST_PUSHES = 4


@dataclass(frozen=True, eq=False)
class Constrained:
    policy: Policy
    counts: Floats
    free: Delivery | None  # the best rule of the same kind, without the constraints
    mixed: Delivery | None = None  # a better mixture, where none was allowed


def constrain(run: Run, rerun: Callable[[Scores], Run]) -> Constrained:
    """`rerun` gives a run of the same kind on other rows."""
    scores, goal, metric, constraints = run.scores, run.goal, run.metric, run.constraints
    if goal.by_group and len(scores.groups) < 2:
        raise DataError(
            f"Every tuning row is of one group ({scores.groups[0]!r}). Check its column."
        )
    if goal.confidence is not None:
        return _guaranteed(run, rerun, goal.confidence)
    free = run.free()
    is_best = not (goal.by_group or (goal.may_mix and run.is_exact(may_mix=True)))
    if free and is_best and all(each.met(free.counts[None]) for each in constraints):
        return Constrained(run.policy(free), free.counts, free)

    search = run.search()
    found = _found(run, search)
    if free and goal.per_group and constraints:
        free = search.best(metric, [], goal.may_mix) or free
    mixed = None
    if goal.by_group and not goal.may_mix and isinstance(search, CurveSearch):
        mixed = search.best(metric, constraints, may_mix=True)
    gain = float(metric.merit(mixed.counts) - metric.merit(found.counts)) if mixed else 0.0
    if gain > _WORTH_A_WARNING * max(abs(float(metric(found.counts))), 1):
        message = f"A mixture would be better by {gain:.3g}. Set randomized=True (--randomized)."
        run.notices.append(Notice("mixture_is_better", message))
    return Constrained(
        run.policy(found), found.counts, free, mixed if gain > _WORTH_A_WORD else None
    )


def _found(run: Run, search: Search) -> Delivery:
    metric, constraints, may_mix = run.metric, run.constraints, run.goal.may_mix
    found = search.best(metric, constraints, may_mix)
    if found is None and isinstance(search, LossSearch) and len(constraints) <= _MOST_PUSHES:
        for each in constraints:
            if not isinstance(each.metric, Disparity):
                search.push(replace(each.metric, greater_is_better=each.at_least))
        found = search.best(metric, constraints, may_mix)
    return found or last_resort(search, metric, constraints, may_mix, run.is_exact(may_mix))


def _guaranteed(run: Run, rerun: Callable[[Scores], Run], confidence: float) -> Constrained:
    """By exact tests on all rows, where the rules have an order that no label sets."""
    scores, goal, metric, constraints = run.scores, run.goal, run.metric, run.constraints
    free, search = run.free(), run.search()
    can_guarantee: Callable[[list[Constraint]], bool] | None = None
    repeats = scores.has_ids and do_repeat(scores.oracle(), len(scores.classes))
    are_counts = not (repeats or scores.class_counts.before_priors.is_weighted)
    is_simple = are_counts and not (goal.by_group or goal.may_mix)
    narrowed = None
    if are_counts and goal.by_group and goal.priors is None and isinstance(search, CurveSearch):
        totals = search.curve().coarse.confusions(search.scored)[0].sum(axis=-1)
        narrowed = narrowed_gaps(constraints, totals, confidence)
    if narrowed:
        if safe := search.best(metric, narrowed, goal.may_mix):
            return Constrained(run.policy(safe), safe.counts, free)
    elif (
        is_simple
        and isinstance(search, Certifier)
        and search.covers(metric, constraints, goal.priors is not None)
    ):
        if safe := search.guaranteed(metric, constraints, confidence):
            return Constrained(run.policy(safe), safe.counts, free)

        def can_guarantee(others: list[Constraint]) -> bool:
            return search.guaranteed(metric, others, confidence) is not None

    elif tested := learn_then_test(run, rerun, confidence, repeats):
        return Constrained(*tested, free)
    _found(run, search)  # if no rule meets them even here, that is the better thing to say
    raise not_guaranteed(constraints, can_guarantee, scores.class_counts.valid_rows)
