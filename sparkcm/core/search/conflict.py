"""When no rule meets the constraints: which of them conflict, and how near one can come."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Protocol, runtime_checkable

from sparkcm.core.errors import InfeasibleError, listing
from sparkcm.core.metrics.base import Metric
from sparkcm.core.metrics.fairness import Disparity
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
    conflict.sort(key=lambda each: not each.across_groups)
    *others, last = conflict
    texts = [each.text for each in conflict]
    message = f"{'No rule meets' if is_exact else 'No rule was found that meets'} "
    message += listing((f"'{text}'" for text in texts), most=12)
    message += f"{' together' if others else ''} on the tuning rows."

    closest, mixes = None, False
    if not (is_slow and len(conflict) > _MANY_CONSTRAINTS):
        if not isinstance(last.metric, Disparity):
            pushed = replace(last.metric, greater_is_better=last.at_least)
            if (nearest := problem.best(pushed, others, may_mix)) is not None:
                closest = float(pushed(nearest.counts))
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
    constraints: Sequence[Constraint], can_meet: Callable[[list[Constraint]], bool]
) -> float | None:
    """Return the tightest bound for the last of them with which all can be met, by halving."""
    *others, last = constraints
    fails, holds, closest = last.bound, float(not last.at_least), None
    for _ in range(_HALVINGS):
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
