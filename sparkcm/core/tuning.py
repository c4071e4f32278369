"""From scores to a rule: the steps that are the same in memory and on Spark."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from sparkcm.core.actions import Actions
from sparkcm.core.arrays import Floats
from sparkcm.core.constraints.constraint import Constraint
from sparkcm.core.errors import listing
from sparkcm.core.goal import Goal
from sparkcm.core.labels import Classes
from sparkcm.core.metrics.base import Metric
from sparkcm.core.notices import Notice
from sparkcm.core.reports.data import Findings
from sparkcm.core.reports.optimism import Optimism
from sparkcm.core.rules.policy import Policy
from sparkcm.core.runs.base import Run
from sparkcm.core.runs.plain import PlainRun
from sparkcm.core.scores.reweighted import under_priors
from sparkcm.core.scores.source import Scores
from sparkcm.core.scores.tempering import Tempering

# A rule is nearly constant if it gives the other classes under this share of the rows, and under
# this part of their true share.
_NEARLY_NONE, _FAR_FEWER = 0.1, 0.25


@dataclass(frozen=True, eq=False)
class Tuned:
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
    """`trusted` scores come from our own learner, so their order is not in doubt."""
    classes = scores.classes
    scores = under_priors(scores, goal.priors)
    run = _run(goal, order_given, trusted, scores)
    if isinstance(run, PlainRun) and not goal.is_constrained:
        policy, counts, findings = run.policy(run.free()), run.free().counts, run.findings()
    else:
        from sparkcm.core.constraints.search import constrain  # it imports SciPy's solvers

        result = constrain(run, partial(_run, goal, order_given, True))
        policy, counts, free = result.policy, result.counts, run.constraints and result.free
        findings = run.findings() | {
            "mixture_value": float(run.metric(result.mixed.counts)) if result.mixed else None,
            "unconstrained_value": float(run.metric(free.counts)) if free else None,
        }
    return Tuned(
        scores,
        policy,
        run.actions,
        run.metric,
        run.constraints,
        run.solver_name,
        counts,
        run.baseline,
        run.calibration if scores.are_probabilities else None,
        findings,
        (
            *scores.class_counts.notices(classes, "tuning"),
            *_advice(goal, classes, run.actions.automatic(counts)),
            *dict.fromkeys(run.notices),
        ),
        partial(run.optimism, policy),
        run.tempering,
    )


def _run(goal: Goal, order_given: bool, trusted: bool, scores: Scores) -> Run:
    classes = scores.classes
    if scores.one_score and len(classes) > 2:
        from sparkcm.core.runs.ordered import OrderedRun

        metric, constraints, _ = replace(goal, solver="auto").resolve(classes)
        return OrderedRun(scores, goal, metric, constraints, order_given, trusted)
    metric, constraints, solver = goal.resolve(classes)
    if scores.one_score:
        classes.require_positive("One score a row")
    if goal.is_wide:
        from sparkcm.core.runs.priced import PricedRun

        return PricedRun(scores, goal, metric, constraints, order_given, trusted)
    return PlainRun(scores, goal, metric, constraints, order_given, trusted, solver=solver)


def _advice(goal: Goal, classes: Classes, counts: Floats) -> Iterator[Notice]:
    """`counts` leave out the reviewed rows."""
    decided = np.flatnonzero(counts.any(axis=0))
    if goal.review is not None and len(decided) < len(classes):
        never = (classes.name(at) for at in range(len(classes)) if at not in decided)
        yield Notice(
            "never_automatic",
            f"No tuning row gets class {listing(never)} without review. If some should, add rows, "
            "loosen a bound, or improve the scores.",
        )
    elif len(decided) == 1:
        way_out = "Loosen a bound" if goal.constraints else "Check the metric and any costs"
        yield Notice(
            "constant_rule",
            f"The best rule found gives every tuning row the same decision, "
            f"{classes.name(decided[0])}. {way_out}, or improve the scores.",
        )
    elif any(each.across_groups for each in goal.constraints):
        shares, usual = counts.sum(axis=0) / counts.sum(), int(counts.sum(axis=0).argmax())
        others = 1 - counts[usual].sum() / counts.sum()
        if 1 - shares[usual] < min(_NEARLY_NONE, others * _FAR_FEWER):
            way_out = (
                "" if goal.per_group else ", or set group_rule='per_group' where that is lawful"
            )
            yield Notice(
                "constant_rule",
                f"The best rule found is nearly constant: it gives {shares[usual]:.1%} of the "
                f"tuning rows the same decision, {classes.name(usual)}. That meets any bound on "
                f"a gap, and is of little use. Loosen the bound{way_out}.",
            )
    if goal.metric.one_sided and not goal.constraints:
        yield Notice(
            "one_sided_metric",
            f"{goal.metric.text} alone is at its best when nearly every row gets the same "
            "decision. Set it against the opposite error, with constraints or a metric like fbeta.",
        )
