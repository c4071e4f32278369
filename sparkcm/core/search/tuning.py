"""From scores to a rule: the steps that are the same in memory and on Spark."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from sparkcm.core.arrays import Floats, divide
from sparkcm.core.errors import OptionError, listing
from sparkcm.core.inputs.actions import Actions
from sparkcm.core.inputs.score_form import ScoreForm, other_among
from sparkcm.core.labels import Classes
from sparkcm.core.metrics.base import Metric
from sparkcm.core.notices import Notice
from sparkcm.core.problem.constraint import Constraint
from sparkcm.core.problem.goal import Goal
from sparkcm.core.rules.kinds.base import Atom
from sparkcm.core.rules.kinds.threshold import Threshold
from sparkcm.core.rules.policy import Policy
from sparkcm.core.scores.array_scores import ArrayScores
from sparkcm.core.scores.blocks import Block, counts_of
from sparkcm.core.scores.diagnosis import diagnose_curve
from sparkcm.core.scores.oracle import ArrayOracle
from sparkcm.core.scores.reweighted import under_priors, with_other
from sparkcm.core.scores.source import Scores
from sparkcm.core.scores.tempering import Tempering
from sparkcm.core.search.catalogue import CONSTRAINED, UNCONSTRAINED
from sparkcm.core.search.findings import NO_FINDINGS, Findings, findings_of
from sparkcm.core.search.optimism import Optimism, of_search, of_threshold
from sparkcm.core.search.problem import Problem, TuningRows
from sparkcm.core.search.unconstrained.oracle_problem import OracleProblem
from sparkcm.core.search.with_prices import Prices, is_for_money

# A rule is nearly constant if it gives the other classes under this share of the rows, and under
# this part of their true share.
_NEARLY_NONE, _FAR_FEWER = 0.1, 0.25
_SMALL_CELLS, _FEW_CLASSES = 2**19, 64


@dataclass(frozen=True, eq=False)
class Tuned:
    """A tuned rule, with its counts and all else that its report needs."""

    scores: Scores  # under any known priors
    policy: Policy
    actions: Actions
    metric: Metric
    constraints: list[Constraint]
    solver: str
    counts: Floats
    baseline: Floats | None
    calibration: Floats | None
    findings: Findings
    notices: tuple[Notice, ...]
    optimism: Callable[[], Optimism]  # only a report needs it
    tempering: Tempering | None = None  # if the solver fitted one


def tune_scores(scores: Scores, goal: Goal, order_given: bool, trusted: bool = False) -> Tuned:
    """Find the best rule. `trusted` scores are our own learner's, so their order is sure."""
    classes, form = scores.classes, ScoreForm(other=other_among(scores.classes, goal.other))
    scores = with_other(under_priors(scores, goal.priors), form)
    if goal.adopted is not None:
        return _adopted(scores, goal, goal.adopted, order_given, trusted)
    problem = build_problem(goal, order_given, trusted, scores)
    rows, free = problem.rows, problem.rows.unconstrained
    findings = findings_of(problem)
    if free and not goal.is_constrained:
        policy, counts, solver = Policy(classes, free.mixtures), free.counts, free.solver
    else:
        from sparkcm.core.search.under_constraints import constrain  # SciPy is slow to import

        result = constrain(problem, partial(build_problem, goal, order_given, True))
        policy, counts, solver = result.policy, result.counts, result.solver
        free = result.free if problem.constraints else None
        findings["mixture_value"] = (
            float(rows.metric(result.mixed.counts)) if result.mixed else None
        )
        findings["unconstrained_value"] = float(rows.metric(free.counts)) if free else None
    return Tuned(
        scores,
        replace(policy, form=form),
        rows.actions,
        rows.metric,
        list(problem.constraints),
        solver,
        counts,
        rows.baseline,
        rows.calibration if scores.are_probabilities else None,
        findings,
        (
            *scores.class_counts.notices(classes, "tuning"),
            *_advice(goal, policy.decisions, rows.actions.automatic(counts)),
            *dict.fromkeys(rows.notices),
        ),
        partial(_optimism, problem, policy),
        rows.tempering,
    )


def _adopted(scores: Scores, goal: Goal, cut: float, order_given: bool, trusted: bool) -> Tuned:
    """Take a threshold as it is. The constraints are only judged."""
    classes = scores.classes
    if len(classes) > 2 or goal.named:
        raise OptionError(
            f"A threshold parts two classes, and this rule has {len(goal.named or classes)} "
            f"{(goal.named or classes).plural}. Retune it with other costs or constraints."
        )
    metric, constraints = goal.resolve(classes, scores.groups)
    rows = TuningRows(scores, goal, metric, order_given, trusted, UNCONSTRAINED)
    rows.apply_diagnosis(diagnose_curve(scores.curve().coarse, classes))
    atom = Threshold(cut, classes.scored)
    policy = Policy.of_atom(classes, atom)
    if is_for_money(metric):  # a cap then ranks the rows by what is at stake
        pricing = rows.once(Prices).pricing()
        policy = replace(policy, pricing=replace(pricing, stakes=pricing.stakes.without_review(2)))
    (counts,) = scores.oracle().total(partial(counts_of, rows.actions, atom), "count the rule")
    found = policy, rows.actions, metric, constraints, "adopted", counts
    return Tuned(scores, *found, None, None, NO_FINDINGS, tuple(rows.notices), Optimism)


def unconstrained_problem(goal: Goal, classes: Classes) -> Problem:
    """Pose the goal without constraints and without rows, which checks it against the classes."""
    metric, _ = goal.resolve(classes)
    other_among(classes, goal.other)
    solver = "auto" if goal.is_constrained and goal.solver == "frank_wolfe" else goal.solver
    return Problem(goal, classes, metric, (), goal.may_mix, UNCONSTRAINED, solver)


def check_goal(goal: Goal, classes: Classes) -> str:
    """Refuse a goal that does not fit the classes. Return the solver that it would start with."""
    return unconstrained_problem(goal, classes).search.name


def build_problem(goal: Goal, order_given: bool, trusted: bool, scores: Scores) -> Problem:
    """Pose the goal on these rows. Where it only decides classes, solve it without constraints."""
    classes = scores.classes
    metric, constraints = goal.resolve(classes, scores.groups)
    rows = TuningRows(scores, goal, metric, order_given, trusted, UNCONSTRAINED)
    problem = Problem(goal, classes, metric, constraints, goal.may_mix, CONSTRAINED, "auto", rows)
    if scores.one_score and len(classes) == 2:
        classes.require_positive("One score a row")
    if not (goal.is_wide or problem.is_ordered):
        free = replace(unconstrained_problem(goal, classes), metric=metric, tuning_rows=rows)
        rows.unconstrained = free.solve()
    return problem


def _optimism(problem: Problem, policy: Policy) -> Optimism:
    """Estimate it for one threshold; or without constraints, if two more searches are quick."""
    rows, goal, free = problem.rows, problem.goal, problem.rows.unconstrained
    if free is None or goal.by_group or policy.randomized or goal.confidence is not None:
        return Optimism()
    if rows.bins is not None and (cut := policy.threshold) is not None:
        scored = problem.classes.scored
        found = of_threshold(rows.metric, problem.constraints, rows.bins, scored, cut, goal.seed)
        # A smoothed cut hardly follows the rows' noise.
        return replace(found, merit=0.0) if free.solver == "smoothed" else found
    if rows.asking is None or problem.constraints or not _is_small(rows.asking):
        return Optimism()

    def tune_half(half: Block) -> Atom:
        scores = ArrayScores.of_valid(half.scores, half.labels, half.weights, problem.classes)
        plain = replace(goal, randomized=False)
        found = build_problem(plain, True, rows.trusted, scores).rows.unconstrained
        assert found is not None
        return found.mixtures[0].atoms[0]

    oracle = rows.asking.rough.oracle
    assert isinstance(oracle, ArrayOracle)
    return of_search(rows.metric, Block.joined(oracle.blocks), tune_half, goal.seed)


def _is_small(asking: OracleProblem) -> bool:
    sizes = asking.class_counts.rows
    is_here = not (asking.is_sampled or asking.rough.oracle.is_remote)
    is_few = sizes.sum() * len(sizes) <= _SMALL_CELLS and len(sizes) <= _FEW_CLASSES
    return bool(is_here and is_few and sizes[sizes > 0].min() >= 2)


def _advice(goal: Goal, decisions: Classes, counts: Floats) -> Iterator[Notice]:
    """Warn of a rule that is of little use. `counts` leave out the reviewed rows."""
    decided = np.flatnonzero(counts.any(axis=0))
    never = [decisions.name(at) for at in range(len(decisions)) if at not in decided]
    shares, usual = divide(counts.sum(axis=0), counts.sum()), int(counts.sum(axis=0).argmax())
    others = _NEARLY_NONE if goal.named else 1 - divide(counts[usual].sum(), counts.sum())
    has_gap = any(each.is_disparity or each.is_gap for each in goal.constraints)
    if has_gap and len(decided) > 1 and 1 - shares[usual] < min(_NEARLY_NONE, others * _FAR_FEWER):
        way_out = "" if goal.per_group else ", or set group_rule='per_group' where that is lawful"
        yield Notice(
            "constant_rule",
            f"The best rule found is nearly constant: it gives {shares[usual]:.1%} of the "
            f"tuning rows the same decision, {decisions.name(usual)}. That meets any bound on "
            f"a gap, and is of little use. Loosen the bound{way_out}.",
        )
    elif goal.named and never and len(decided) > 1:
        yield Notice(
            "unused_action",
            f"No tuning row gets the action {listing(never)}, since at these costs and bounds "
            "another is always as good. If some should, check its costs.",
        )
    elif goal.review is not None and never:
        yield Notice(
            "never_automatic",
            f"No tuning row gets {decisions.noun} {listing(never)} without review. If some "
            "should, add rows, loosen a bound, or improve the scores.",
        )
    elif len(decided) == 1:
        way_out = "Loosen a bound" if goal.constraints else "Check the metric and any costs"
        yield Notice(
            "constant_rule",
            f"The best rule found gives every tuning row the same decision, "
            f"{decisions.name(decided[0])}. {way_out}, or improve the scores.",
        )
    if goal.metric.one_sided and not goal.constraints:
        yield Notice(
            "one_sided_metric",
            f"{goal.metric.text} alone is at its best when nearly every row gets the same "
            "decision. Set it against the opposite error, with constraints or a metric like fbeta.",
        )
