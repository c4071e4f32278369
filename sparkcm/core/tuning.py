"""From scores to a rule: the steps that are the same in memory and on Spark."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from sparkcm.core.arrays import Floats
from sparkcm.core.constraints.constraint import Constraint
from sparkcm.core.constraints.delivery import Delivery
from sparkcm.core.errors import DataError, counted
from sparkcm.core.goal import Goal
from sparkcm.core.labels import Classes
from sparkcm.core.metrics.base import Metric
from sparkcm.core.notices import Notice
from sparkcm.core.posing import pose
from sparkcm.core.reports.data import Findings
from sparkcm.core.reports.optimism import Optimism, of_search, of_threshold
from sparkcm.core.reports.trade_off import trade_off
from sparkcm.core.rules.atoms import Atom, Mixture, Threshold, most_probable
from sparkcm.core.rules.policy import Policy
from sparkcm.core.scores import calibration
from sparkcm.core.scores.array_scores import ArrayScores
from sparkcm.core.scores.blocks import Block
from sparkcm.core.scores.class_counts import FEW_ROWS
from sparkcm.core.scores.curve import Bins
from sparkcm.core.scores.diagnosis import Diagnosis, diagnose_curve, misfit_advice
from sparkcm.core.scores.oracle import ArrayOracle
from sparkcm.core.scores.source import Scores
from sparkcm.core.scores.tempering import Tempering
from sparkcm.core.solvers.choice import Solver, choose_solver
from sparkcm.core.solvers.problem import CountedMixture, Problem
from sparkcm.core.solvers.smoothed import has_little_overlap, has_small_class, smoothed_cut
from sparkcm.core.solvers.threshold import threshold

_SMALL_CELLS, _FEW_CLASSES = 2**19, 64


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
    optimism: Callable[[], Optimism]  # only a report needs it
    tempering: Tempering | None = None  # if the solver fitted one


def tune_scores(scores: Scores, goal: Goal, order_given: bool, trusted: bool = False) -> Tuned:
    """`trusted` scores come from our own learner, so their order is not in doubt."""
    classes = scores.classes
    metric, constraints, solver = goal.resolve(classes)
    if scores.one_score:
        classes.require_positive("One score a row")
    goal.refuse_weights(scores.class_counts)
    run = _Run(scores, goal, metric, order_given, trusted, solver)
    free, baseline = run.unconstrained()
    found, name = Delivery((Mixture(free.atoms, free.shares),), free.counts), run.solver.name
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
    policy = Policy(classes, found.mixtures, scores.groups if goal.per_group else ())
    return Tuned(
        policy,
        metric,
        constraints,
        name,
        found.counts,
        baseline,
        run.calibration if scores.are_probabilities else None,
        findings,
        (
            *scores.class_counts.notices(classes, "tuning"),
            *_advice(goal, classes, found.counts),
            *run.notices,
        ),
        partial(run.optimism, policy, constraints),
        run.problem.tempering if run.problem else None,
    )


@dataclass
class _Run:
    scores: Scores
    goal: Goal
    metric: Metric
    order_given: bool
    trusted: bool
    solver: Solver
    notices: list[Notice] = field(default_factory=list)
    mixture_value: float | None = None
    problem: Problem | None = None
    bins: Bins | None = None
    calibration: Floats | None = None
    progress: list[dict[str, float]] = field(default_factory=list)
    rules_counted: int = 0

    def unconstrained(self) -> tuple[CountedMixture, Floats | None]:
        """The best rule, and the baseline's matrix."""
        return self._on_curve() if self.solver.solve is None else self._by_solver()

    def optimism(self, policy: Policy, constraints: list[Constraint]) -> Optimism:
        """For one threshold; or for a rule without constraints, if two more searches are quick."""
        goal, problem, scores = self.goal, self.problem, self.scores
        if goal.by_group or policy.randomized or goal.confidence is not None:
            return Optimism()
        if self.bins is not None and (cut := policy.threshold) is not None:
            scored = scores.classes.scored
            found = of_threshold(self.metric, constraints, self.bins, scored, cut, goal.seed)
            # A smoothed cut hardly follows the rows' noise.
            return replace(found, merit=0.0) if self.solver.name == "smoothed" else found
        if problem is None or constraints or problem.is_sampled or not _is_small(problem):
            return Optimism()

        def tune_half(half: Block) -> Atom:
            rows = ArrayScores.of_valid(half.scores, half.labels, half.weights, scores.classes)
            plain = replace(goal, randomized=False)
            run = _Run(rows, plain, self.metric, True, self.trusted, self.solver)
            return run.unconstrained()[0].atoms[0]

        assert isinstance(problem.rough.oracle, ArrayOracle)
        rows = Block.joined(problem.rough.oracle.blocks)
        return of_search(self.metric, rows, tune_half, goal.seed)

    @property
    def _may_smooth(self) -> bool:
        """Our own learner's rule is for later rows, and need not be the best on these."""
        goal = self.goal
        return self.trusted and goal.solver == "auto" and not (goal.is_constrained or goal.may_mix)

    def _on_curve(self) -> tuple[CountedMixture, Floats | None]:
        """The best threshold, or the one that was fitted for."""
        scores, metric, scored = self.scores, self.metric, self.scores.classes.scored
        curve = scores.curve()
        bins = self._keep(curve.coarse)
        self._heed(diagnose_curve(bins, scores.classes))
        baseline = scores.baseline() if scores.are_probabilities else None
        if self._may_smooth and has_little_overlap(bins):
            self.solver = choose_solver("smoothed", metric, 2, want_mixture=False)
        if self.solver.name == "smoothed":
            return smoothed_cut(metric, curve, scored), baseline
        if self.goal.cut is None:
            result = threshold(metric, curve, bins, scored)
            assert result is not None
        else:
            atom = Threshold(self.goal.cut, scored)
            result = CountedMixture.pure(atom, scores.oracle().count([atom])[0])
        if baseline is not None and metric.merit(baseline) > metric.merit(result.counts) + 1e-9:
            result = CountedMixture.pure(most_probable(2), baseline)
        return result, baseline

    def _by_solver(self) -> tuple[CountedMixture, Floats]:
        classes = self.scores.classes
        problem, diagnosis = pose(self.scores, self.goal, self.metric, not self.trusted)
        self._heed(diagnosis)
        self.problem, problem.rough.watch = problem, self._record
        if len(classes) == 2:
            self._keep(self.scores.curve().coarse)
        elif not (problem.is_sampled or problem.rough.oracle.is_remote):
            by_score = partial(calibration.of_block, classes.scored)
            self.calibration = problem.rough.oracle.total(by_score, "check the calibration")
        if self._may_smooth and has_small_class(problem):
            self.solver = choose_solver("smoothed", self.metric, len(classes), want_mixture=False)
        assert self.solver.solve is not None
        result = self.solver.solve(problem)
        if len(result.atoms) > 1 and not self.goal.may_mix:
            self.mixture_value, result = float(self.metric(result.counts)), problem.best_pure()
        return problem.or_constant(result), problem.exact.count([problem.baseline])[0]

    def _keep(self, bins: Bins) -> Bins:
        self.bins, self.calibration = bins, calibration.of_bins(bins)
        return bins

    def _record(self, counts: Floats) -> None:
        """The best value so far, after each batch of rules."""
        self.rules_counted += len(counts)
        values = [*self.metric(counts).tolist(), *(each["value"] for each in self.progress[-1:])]
        best = max(values) if self.metric.greater_is_better else min(values)
        self.progress.append({"rules": self.rules_counted, "value": best})

    def _heed(self, diagnosis: Diagnosis) -> None:
        self.notices.extend(diagnosis.notices)
        sizes = self.scores.class_counts.evidence(diagnosis.few_distinct)
        is_exact = self.goal.solver == "auto" and not (self.trusted or self.goal.is_constrained)
        if is_exact and (fewest := sizes[sizes > 0].min()) < FEW_ROWS:
            message = (
                f"The smallest class has {counted(int(fewest), 'row')}, and the best rule for "
                "these rows fits their noise. solver='smoothed' (--solver smoothed) should do "
                "better on new ones."
            )
            self.notices.append(Notice("few_rows", message))
        if diagnosis.misfit is None or self.trusted:
            return
        if self.scores.one_score or not self.order_given:
            raise DataError(f"{diagnosis.misfit} {misfit_advice(self.scores.one_score)}")
        self.notices.append(Notice("class_order", f"{diagnosis.misfit} Check `classes`."))


def _is_small(problem: Problem) -> bool:
    rows = problem.class_counts.rows
    is_halved = not problem.rough.oracle.is_remote and rows[rows > 0].min() >= 2
    return bool(is_halved and rows.sum() * len(rows) <= _SMALL_CELLS and len(rows) <= _FEW_CLASSES)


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
