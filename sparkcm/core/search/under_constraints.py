"""From the unconstrained optimum to the best rule that keeps the constraints."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from sparkcm.core.arrays import Floats
from sparkcm.core.errors import DataError
from sparkcm.core.metrics.base import Metric
from sparkcm.core.notices import Notice
from sparkcm.core.problem.constraint import Constraint
from sparkcm.core.rules.policy import Policy
from sparkcm.core.scores.ids import do_repeat
from sparkcm.core.scores.source import Scores
from sparkcm.core.search.conflict import Certifier, last_resort, not_guaranteed
from sparkcm.core.search.constrained.confidence import narrowed_gaps
from sparkcm.core.search.constrained.on_curve import CurveSearch
from sparkcm.core.search.constrained.on_losses import LossSearch
from sparkcm.core.search.learn_then_test import learn_then_test
from sparkcm.core.search.on_classes import default_solver
from sparkcm.core.search.problem import Problem
from sparkcm.core.search.solution import Solution
from sparkcm.core.search.with_prices import is_for_money

_WORTH_A_WORD, _WORTH_A_WARNING = 1e-4, 0.02  # what a mixture would add
_MOST_PUSHES = 4


@dataclass(frozen=True, eq=False)
class Constrained:
    """The rule that keeps the constraints, and the rules that the report sets beside it."""

    policy: Policy
    counts: Floats
    solver: str
    free: Solution | None  # the best rule of the same kind, without the constraints
    mixed: Solution | None = None  # a better mixture, where none was allowed


def constrain(problem: Problem, on_other_rows: Callable[[Scores], Problem]) -> Constrained:
    """Solve the problem, or raise `InfeasibleError`. `confidence` may pose it `on_other_rows`."""
    rows, goal, metric, constraints = (
        problem.rows,
        problem.goal,
        problem.metric,
        problem.constraints,
    )
    if goal.by_group and len(rows.scores.groups) < 2:
        raise DataError(
            f"Every tuning row is of one group ({rows.scores.groups[0]!r}). Check its column."
        )
    if goal.confidence is not None:
        return _guaranteed(problem, on_other_rows, goal.confidence)
    free = rows.unconstrained or _least_cost(problem)
    is_best = not (goal.by_group or (goal.may_mix and problem.is_exact))
    if free and is_best and all(each.met(free.counts[None]) for each in constraints):
        return Constrained(problem.policy(free), free.counts, free.solver, free)

    found, mixed = _feasible(problem), None
    if free and goal.per_group and constraints:
        free = problem.best(metric, [], goal.may_mix) or free
    if goal.by_group and not goal.may_mix and isinstance(problem.method, CurveSearch):
        mixed = problem.best(metric, constraints, may_mix=True)
    gain = float(metric.merit(mixed.counts) - metric.merit(found.counts)) if mixed else 0.0
    if gain > _WORTH_A_WARNING * max(abs(float(metric(found.counts))), 1):
        message = f"A mixture would be better by {gain:.3g}. Set randomized=True (--randomized)."
        rows.notices.append(Notice("mixture_is_better", message))
    mixed = mixed if gain > _WORTH_A_WORD else None
    return Constrained(problem.policy(found), found.counts, found.solver, free, mixed)


def _least_cost(problem: Problem) -> Solution | None:
    """Return the rule for money without the constraints, where nothing then goes to review."""
    goal = problem.goal
    is_plain = goal.is_wide and goal.review is None and not goal.per_group
    if not (is_plain and problem.constraints and is_for_money(problem.metric)):
        return None
    return None if problem.is_ordered else problem.best(problem.metric, [], may_mix=False)


def _feasible(problem: Problem) -> Solution:
    found, method = problem.solve(), problem.method
    may_push = len(problem.constraints) <= _MOST_PUSHES and not problem.goal.is_wide
    if found is None and may_push and isinstance(method, LossSearch):
        for each in problem.constraints:
            if isinstance(each.metric, Metric):
                own = replace(each.metric, greater_is_better=each.at_least)
                free = replace(
                    problem, metric=own, constraints=(), searches=problem.rows.plain_searches
                )
                method.push(own, default_solver(free))
        found = problem.solve()
    return found or last_resort(problem)


def _guaranteed(
    problem: Problem, on_other_rows: Callable[[Scores], Problem], confidence: float
) -> Constrained:
    """Use exact tests on all rows where the rules have an order that no label sets."""
    goal, metric, constraints = problem.goal, problem.metric, problem.constraints
    scores, method, safe = problem.rows.scores, problem.method, None
    about = problem.search.name, problem.rows.unconstrained
    can_guarantee: Callable[[list[Constraint]], bool] | None = None
    repeats = scores.has_ids and do_repeat(scores.oracle(), len(scores.classes))
    are_counts = not (repeats or scores.class_counts.before_priors.is_weighted)
    is_simple = are_counts and not (goal.by_group or goal.may_mix)
    narrowed = None
    if are_counts and goal.by_group and goal.priors is None and isinstance(method, CurveSearch):
        totals = method.curve().coarse.confusions(method.scored)[0].sum(axis=-1)
        narrowed = narrowed_gaps(constraints, totals, confidence)
    if narrowed:
        safe = problem.best(metric, narrowed, goal.may_mix)
    elif (
        is_simple
        and isinstance(method, Certifier)
        and method.covers(metric, constraints, goal.priors is not None)
    ):
        safe = method.guaranteed(metric, constraints, confidence)

        def can_guarantee(others: list[Constraint]) -> bool:
            return method.guaranteed(metric, others, confidence) is not None

    elif tested := learn_then_test(problem, on_other_rows, confidence, repeats):
        return Constrained(*tested, *about)
    if safe:
        return Constrained(problem.policy(safe), safe.counts, *about)
    _feasible(problem)  # if no rule meets them even here, that is the better thing to say
    raise not_guaranteed(constraints, can_guarantee, scores.class_counts.valid_rows)
