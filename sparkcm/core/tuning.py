"""From scores to a rule: the steps that are the same in memory and on Spark."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from sparkcm.core.arrays import Floats, tally
from sparkcm.core.constraints.constraint import Constraint
from sparkcm.core.constraints.delivery import Delivery
from sparkcm.core.errors import DataError, OptionError
from sparkcm.core.goal import Goal
from sparkcm.core.labels import Classes
from sparkcm.core.metrics.base import Metric
from sparkcm.core.notices import Notice
from sparkcm.core.reports.data import Findings
from sparkcm.core.reports.trade_off import trade_off
from sparkcm.core.rules.atoms import Mixture, Threshold, most_probable
from sparkcm.core.rules.policy import Policy
from sparkcm.core.scores import calibration
from sparkcm.core.scores.curve import Bins
from sparkcm.core.scores.diagnosis import (
    Diagnosis,
    diagnose_curve,
    diagnose_probabilities,
    misfit_advice,
)
from sparkcm.core.scores.oracle import ArrayOracle, AtomLedger, resized
from sparkcm.core.scores.source import Scores
from sparkcm.core.solvers.choice import Solver
from sparkcm.core.solvers.problem import CountedMixture, Problem
from sparkcm.core.solvers.threshold import threshold


@dataclass(frozen=True, eq=False)
class Tuned:
    policy: Policy
    metric: Metric
    constraints: list[Constraint]
    solver: str
    counts: Floats
    baseline: Floats | None
    calibration: Floats | None
    findings: Findings
    notices: tuple[Notice, ...]


def tune_scores(scores: Scores, goal: Goal, order_given: bool, trusted: bool = False) -> Tuned:
    """`trusted` scores come from our own learner, so their order is not in doubt."""
    classes = scores.classes
    metric, constraints, solver = goal.resolve(classes)
    if scores.one_score:
        classes.require_positive("One score a row")
    goal.refuse_weights(scores.class_counts)
    run = _Run(scores, goal, metric, order_given, trusted)
    free, baseline = run.on_curve() if solver.solve is None else run.by_solver(solver)
    found, name = Delivery((Mixture(free.atoms, free.shares),), free.counts), solver.name
    judged = constraints if goal.confidence is None else []  # a bare verdict would mislead there
    findings = Findings(
        mixture_value=run.mixture_value,
        unconstrained_value=None,
        trade_off=trade_off(metric, judged, run.bins, classes.scored) if run.bins else None,
        progress=run.progress or None,
    )
    if goal.is_constrained:
        from sparkcm.core.constraints.search import constrain  # it imports SciPy's solvers

        result = constrain(scores, goal, metric, constraints, found, run.problem)
        found, name = result.found, goal.constrained_solver(len(classes))
        run.notices += result.notices
        findings |= {
            "mixture_value": float(metric(result.mixed.counts)) if result.mixed else None,
            "unconstrained_value": float(metric(result.free.counts)) if constraints else None,
            "progress": None,
        }
    return Tuned(
        Policy(classes, found.mixtures, scores.groups if goal.per_group else ()),
        metric,
        constraints,
        name,
        found.counts,
        baseline,
        run.calibration if scores.are_probabilities else None,
        findings,
        (*scores.class_counts.notices(classes, "tuning"), *_advice(goal, classes, found.counts), *run.notices),
    )


@dataclass
class _Run:
    scores: Scores
    goal: Goal
    metric: Metric
    order_given: bool
    trusted: bool
    notices: list[Notice] = field(default_factory=list)
    mixture_value: float | None = None
    problem: Problem | None = None
    bins: Bins | None = None
    calibration: Floats | None = None
    progress: list[dict[str, float]] = field(default_factory=list)
    rules_counted: int = 0

    def on_curve(self) -> tuple[CountedMixture, Floats | None]:
        """The best threshold, or the one that was fitted for; and the baseline's matrix."""
        scores, metric, scored = self.scores, self.metric, self.scores.classes.scored
        curve = scores.curve()
        self._heed(self._diagnose(curve.coarse))
        if self.goal.cut is None:
            result = threshold(metric, curve, curve.coarse, scored)
            assert result is not None
        else:
            atom = Threshold(self.goal.cut, scored)
            result = CountedMixture.pure(atom, scores.oracle().count([atom])[0])
        baseline = scores.baseline() if scores.are_probabilities else None
        if baseline is not None and metric.merit(baseline) > metric.merit(result.counts) + 1e-9:
            result = CountedMixture.pure(most_probable(2), baseline)
        return result, baseline

    def by_solver(self, solver: Solver) -> tuple[CountedMixture, Floats]:
        assert solver.solve is not None
        problem = self.problem = self._pose(solver)
        result = solver.solve(problem)
        if len(result.atoms) > 1 and not self.goal.may_mix:
            self.mixture_value, result = float(self.metric(result.counts)), problem.best_pure()
        return result, problem.exact.count([problem.baseline])[0]

    def _diagnose(self, bins: Bins) -> Diagnosis:
        self.bins, self.calibration = bins, calibration.of_bins(bins)
        return diagnose_curve(bins, self.scores.classes)

    def _record(self, counts: Floats) -> None:
        """The best value so far, after each batch of rules."""
        self.rules_counted += len(counts)
        values = [*self.metric(counts).tolist(), *(each["value"] for each in self.progress[-1:])]
        best = max(values) if self.metric.greater_is_better else min(values)
        self.progress.append({"rules": self.rules_counted, "value": best})

    def _heed(self, diagnosis: Diagnosis) -> None:
        self.notices.extend(diagnosis.notices)
        if diagnosis.misfit is None or self.trusted:
            return
        if self.scores.one_score or not self.order_given:
            raise DataError(f"{diagnosis.misfit} {misfit_advice(self.scores.one_score)}")
        self.notices.append(Notice("class_order", f"{diagnosis.misfit} Check `classes`."))

    def _pose(self, solver: Solver) -> Problem:
        scores = self.scores
        if not scores.are_probabilities:
            raise OptionError(
                f"The solver {solver.name} needs probabilities, and some scores lie outside "
                "[0, 1]. Use solver='threshold', which takes any score."
            )
        classes, class_counts = scores.classes, scores.class_counts
        sample = scores.sample(self.goal.by_group)
        is_sampled = sample is not None and not sample.is_whole
        exact = rough = AtomLedger(scores.oracle(many_passes=sample is None), len(classes))
        rough_rows = class_counts.weights / class_counts.unit
        if sample is not None:
            rough = AtomLedger(ArrayOracle(resized([sample.block])), len(classes))
        if len(classes) == 2:
            diagnosis = self._diagnose(scores.curve().coarse)
        else:
            diagnosis = diagnose_probabilities(rough.oracle, classes, class_counts.rows)
            if not (is_sampled or rough.oracle.is_remote):
                by_score = partial(calibration.of_block, classes.scored)
                self.calibration = rough.oracle.total(by_score, "check the calibration")
        self._heed(diagnosis)
        rough.watch = self._record
        if sample is not None and is_sampled and not diagnosis.few_distinct:
            rough_rows = tally(sample.block.labels, None, len(classes))
        return Problem(
            metric=self.metric,
            class_counts=class_counts,
            scored=classes.scored,
            exact=exact,
            rough=rough,
            rough_rows=rough_rows,
            is_sampled=is_sampled,
            few_distinct=diagnosis.few_distinct,
            may_mix=self.goal.may_mix,
            seed=self.goal.seed,
        )


def _advice(goal: Goal, classes: Classes, counts: Floats) -> Iterator[Notice]:
    if len(decided := np.flatnonzero(counts.any(axis=0))) == 1:
        way_out = "Loosen a bound" if goal.constraints else "Check the metric and any costs"
        yield Notice(
            "constant_rule",
            f"The best rule found gives every tuning row the same decision, "
            f"{classes.name(decided[0])}. {way_out}, or improve the scores.",
        )
    if goal.metric.one_sided and not goal.constraints:
        yield Notice(
            "one_sided_metric",
            f"{goal.metric.text} alone is at its best when nearly every row gets the same "
            "decision. Set it against the opposite error, with constraints or a metric like fbeta.",
        )
