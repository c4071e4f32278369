"""When no rule meets the constraints: which of them conflict, and how near one can come."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Protocol, runtime_checkable

import numpy as np

from sparkcm.core.errors import InfeasibleError, listing
from sparkcm.core.metrics.base import Metric
from sparkcm.core.metrics.by_group import InGroup, pooled_form
from sparkcm.core.metrics.ratios import RatioMetric
from sparkcm.core.problem.constraint import Constraint
from sparkcm.core.search.problem import Problem
from sparkcm.core.search.solution import Solution

_MOST_TRIALS, _HALVINGS = 30, 8  # each is a search of its own
_MANY_CONSTRAINTS, _TRIALS_IF_SLOW = 12, 6


@runtime_checkable
class Certifier(Protocol):
    """A search that can guarantee some constraints from all rows, with no part held out."""

    def covers(
        self, metric: Metric, constraints: Sequence[Constraint], has_priors: bool
    ) -> bool: ...

    def guaranteed(
        self, metric: Metric, constraints: Sequence[Constraint], confidence: float
    ) -> Solution | None: ...


def last_resort(problem: Problem) -> Solution:
    """Explain a refusal. That counts more rules, so return one of them if it is feasible."""
    metric, constraints, may_mix = problem.metric, problem.constraints, problem.may_mix
    is_exact = problem.is_exact
    is_slow = not is_exact and len(constraints) > _MANY_CONSTRAINTS
    conflict = _irreducible(
        list(constraints),
        lambda rest: problem.best(metric, rest, may_mix) is None,
        _TRIALS_IF_SLOW if is_slow else _MOST_TRIALS,
    )
    conflict.sort(key=lambda each: (not each.is_gap, isinstance(each.metric, InGroup)))
    *others, last = conflict
    texts = [each.text for each in conflict]
    message = f"{'No rule meets' if is_exact else 'No rule was found that meets'} "
    message += listing((f"'{text}'" for text in texts), most=12)
    message += f"{' together' if others else ''} on the tuning rows."

    closest, mixes = None, False
    if not (is_slow and len(conflict) > _MANY_CONSTRAINTS):
        if (closest := _closest(problem, conflict)) is not None:
            holding = " while the rest hold" if others else ""
            message += f" The closest attainable {last.name} is {closest:.6g}{holding}."
        mixes = not (may_mix or is_slow) and problem.best(metric, constraints, True) is not None
    if not is_exact and (found := problem.best(metric, constraints, may_mix)) is not None:
        return found
    if mixes:
        message += " Only a mixture of rules is feasible: set randomized=True (--randomized)."
    else:
        message += " Loosen a bound, or improve the scores."
    raise InfeasibleError(message, texts, closest, mixes)


def _closest(problem: Problem, conflict: Sequence[Constraint]) -> float | None:
    """Return how near the last of them can come to its bound while the others hold."""
    *others, last = conflict
    if isinstance(last.metric, Metric):
        pushed = replace(last.metric, greater_is_better=last.at_least)
        nearest = problem.best(pushed, others, problem.may_mix)
        return None if nearest is None else float(pushed(nearest.counts))

    def can_meet(bounds: list[Constraint]) -> bool:
        return problem.best(problem.metric, bounds, problem.may_mix) is not None

    return _loosened(conflict, can_meet, _HALVINGS + 4 * problem.is_exact)


def not_guaranteed(
    constraints: Sequence[Constraint],
    can_guarantee: Callable[[list[Constraint]], bool] | None,
    rows: int,
) -> InfeasibleError:
    """Return the error for constraints that the tuning rows meet, but not with confidence.

    `can_guarantee` is given where asking again is quick.
    """
    closest, last = can_guarantee and _loosened(constraints, can_guarantee), constraints[-1]
    nearest = "" if closest is None else f" The closest attainable {last.name} is {closest:g}."
    return InfeasibleError(
        f"A rule meets the constraints on the tuning rows, but {rows:,} rows cannot guarantee any "
        f"with that confidence.{nearest} Add rows, loosen a bound, or lower confidence.",
        [each.text for each in constraints],
        closest,
    )


def _loosened(
    constraints: Sequence[Constraint],
    can_meet: Callable[[list[Constraint]], bool],
    halvings: int = _HALVINGS,
) -> float | None:
    """Return the tightest bound for the last of them with which all can be met, by halving."""
    *others, last = constraints
    fails, holds, closest = last.bound, float(not last.at_least), None
    if isinstance(own := pooled_form(last.metric), RatioMetric) and not own.is_rate:
        steps = max(abs(fails), 1) * (-1 if last.at_least else 1) * 4.0 ** np.arange(-1, 8)
        looser = (float(fails + step) for step in steps)
        closest = next((x for x in looser if can_meet([*others, replace(last, bound=x)])), None)
        if closest is None:
            return None
        holds = closest
    for _ in range(halvings):
        middle = round((fails + holds) / 2, 4)
        if can_meet([*others, replace(last, bound=middle)]):
            holds = closest = middle
        else:
            fails = middle
    return closest


def _irreducible(
    conflict: list[Constraint], conflicts: Callable[[list[Constraint]], bool], most: int
) -> list[Constraint]:
    """Drop ever smaller runs of constraints without which the rest still conflict."""
    run, trials = len(conflict), 0
    while run > 1:
        run, start = (run + 1) // 2, 0
        while start < len(conflict) and trials < most:
            rest, trials = conflict[:start] + conflict[start + run :], trials + 1
            if rest and conflicts(rest):
                conflict = rest
            else:
                start += run
    return conflict
