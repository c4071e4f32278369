"""A run that only decides classes, from a score for each."""

from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import TYPE_CHECKING

from sparkcm.core.arrays import Floats
from sparkcm.core.constraints.delivery import Delivery
from sparkcm.core.errors import OptionError, counted
from sparkcm.core.notices import Notice
from sparkcm.core.posing import pose
from sparkcm.core.reports.data import Findings
from sparkcm.core.reports.optimism import Optimism, of_search, of_threshold
from sparkcm.core.reports.trade_off import trade_off
from sparkcm.core.rules.atoms import Atom, Mixture, Threshold, most_probable
from sparkcm.core.rules.policy import Policy
from sparkcm.core.runs.base import Run
from sparkcm.core.scores import calibration
from sparkcm.core.scores.array_scores import ArrayScores
from sparkcm.core.scores.blocks import Block
from sparkcm.core.scores.class_counts import FEW_ROWS
from sparkcm.core.scores.curve import Bins
from sparkcm.core.scores.diagnosis import Diagnosis, diagnose_curve
from sparkcm.core.scores.oracle import ArrayOracle
from sparkcm.core.solvers.choice import Solver, choose_solver
from sparkcm.core.solvers.problem import CountedMixture, Problem
from sparkcm.core.solvers.smoothed import has_little_overlap, has_small_class, smoothed_cut
from sparkcm.core.solvers.threshold import threshold

if TYPE_CHECKING:
    from sparkcm.core.constraints.conflict import Search

_SMALL_CELLS, _FEW_CLASSES = 2**19, 64


@dataclass(kw_only=True)
class PlainRun(Run):
    solver: Solver
    mixture_value: float | None = None
    problem: Problem | None = None
    bins: Bins | None = None
    progress: list[dict[str, float]] = field(default_factory=list)
    rules_counted: int = 0

    @property
    def solver_name(self) -> str:
        goal = self.goal
        return (
            goal.constrained_solver(len(self.scores.classes))
            if goal.is_constrained
            else self.solver.name
        )

    def free(self) -> Delivery:
        return self._free

    @cached_property
    def _free(self) -> Delivery:
        found, self.baseline = self._on_curve() if self.solver.solve is None else self._by_solver()
        return Delivery((Mixture(found.atoms, found.shares),), found.counts)

    def search(self) -> "Search":
        """Its imports are slow, and most runs need none."""
        from sparkcm.core.constraints.families import PlugIns
        from sparkcm.core.constraints.on_curve import CurveSearch
        from sparkcm.core.constraints.on_losses import LossSearch

        scores, goal = self.scores, self.goal
        if self.problem is None:
            curve = partial(scores.curve, goal.by_group)
            return CurveSearch(
                curve, scores.classes.scored, scores.class_counts.unit, goal.per_group
            )
        family, starts = (
            PlugIns(self.actions, scores.class_counts.priors),
            self._free.mixtures[0].atoms,
        )
        return LossSearch(self.problem, family, starts, self.groups, goal.per_group)

    def is_exact(self, may_mix: bool) -> bool:
        return self.problem is None and (may_mix or not self.goal.per_group)

    def findings(self) -> Findings:
        goal, scored = self.goal, self.scores.classes.scored
        judged = self.constraints if goal.confidence is None else []  # a bare verdict would mislead
        return Findings(
            mixture_value=self.mixture_value,
            unconstrained_value=None,
            trade_off=trade_off(self.metric, judged, self.bins, scored) if self.bins else None,
            progress=None if goal.is_constrained else self.progress or None,
        )

    def optimism(self, policy: Policy) -> Optimism:
        """For one threshold; or for a rule without constraints, if two more searches are quick."""
        goal, problem, scores, constraints = self.goal, self.problem, self.scores, self.constraints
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
            run = PlainRun(rows, plain, self.metric, [], True, self.trusted, solver=self.solver)
            return run.free().mixtures[0].atoms[0]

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
        self.heed(diagnose_curve(bins, scores.classes))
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
        if not self.scores.are_probabilities:
            raise OptionError(
                f"The solver {self.goal.solver} needs probabilities, and some scores lie outside "
                "[0, 1]. Use solver='threshold', which takes any score."
            )
        problem, diagnosis = pose(self.scores, self.goal, self.metric, not self.trusted)
        self.heed(diagnosis)
        self.problem, self.tempering, problem.rough.watch = problem, problem.tempering, self._record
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

    def heed(self, diagnosis: Diagnosis) -> None:
        super().heed(diagnosis)
        sizes = self.scores.class_counts.before_priors.evidence(diagnosis.few_distinct)
        is_exact = self.goal.solver == "auto" and not (self.trusted or self.goal.is_constrained)
        if is_exact and (fewest := sizes[sizes > 0].min()) < FEW_ROWS:
            message = (
                f"The smallest class has {counted(int(fewest), 'row')}, and the best rule for "
                "these rows fits their noise. solver='smoothed' (--solver smoothed) should do "
                "better on new ones."
            )
            self.notices.append(Notice("few_rows", message))


def _is_small(problem: Problem) -> bool:
    rows = problem.class_counts.rows
    is_halved = not problem.rough.oracle.is_remote and rows[rows > 0].min() >= 2
    return bool(is_halved and rows.sum() * len(rows) <= _SMALL_CELLS and len(rows) <= _FEW_CLASSES)
