"""Many classes, or amounts, under constraints: column generation, whose duals give losses."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from sparkcm.core.arrays import Floats
from sparkcm.core.inputs.actions import outcome_of, without_negatives
from sparkcm.core.metrics.base import Metric
from sparkcm.core.problem.constraint import Constraint
from sparkcm.core.rules.kinds.base import Atom
from sparkcm.core.rules.kinds.class_weights import ClassWeights
from sparkcm.core.rules.mixture import Plan
from sparkcm.core.scores.blocks import Block, group_confusions
from sparkcm.core.scores.oracle import ArrayOracle, Ledger, Oracle
from sparkcm.core.search.constrained.coordinate_duals import bid, demands
from sparkcm.core.search.constrained.evolution import evolved
from sparkcm.core.search.constrained.families import PlugIns
from sparkcm.core.search.constrained.initial_rules import ladders, scan_thresholds
from sparkcm.core.search.constrained.programme import MasterSolution, Programme
from sparkcm.core.search.constrained.selection import Candidates
from sparkcm.core.search.constrained.sequential_lp import SequentialLp, losses_for
from sparkcm.core.search.solution import Solution
from sparkcm.core.search.unconstrained.oracle_problem import OracleProblem, constant_decisions

_MOST_ROUNDS, _MOST_ROUNDS_IF_FEW_DISTINCT = 25, 300
_BLENDS = (1.0, 0.3, 0.1)
_FIRST_STEPS, _LATER_STEPS = 16, 4
_MARGINS = (1e-4, 1e-4, 4e-4, 1.5e-3, 5e-3, 0.015, 0.04)
_NEAR_ENOUGH = 5e-4
_MOST_DEMANDS_TO_WALK, _FEW_CLASSES = 12, 20
_SHAKES = np.geomspace(0.02, 3, 600)


@dataclass(frozen=True)
class _GroupOracle:
    oracle: Oracle
    family: PlugIns
    groups: int

    def count(self, plans: Sequence[Plan]) -> Floats:
        if self.groups == 1 and not self.family.actions.is_wide:
            return self.oracle.count([plan[0] for plan in plans])[:, None]
        statistic = partial(group_confusions, self.family.count, plans, self.groups)
        return self.oracle.total(statistic, f"count {len(plans)} rules in each group")


class LossSearch:
    """It works on the sample, with its counts shifted to agree with all rows near the answer."""

    def __init__(
        self,
        problem: OracleProblem,
        family: PlugIns,
        starts: Iterable[Atom],
        groups: int,
        per_group: bool,
    ) -> None:
        actions, owners = family.actions, groups if per_group else 1
        self._problem, self._family, self._per_group = problem, family, per_group
        cells = groups * actions.classes * actions.width
        self._rough = self._exact = Ledger(
            _GroupOracle(problem.rough.oracle, family, groups), cells
        )
        if problem.is_sampled:
            self._exact = Ledger(_GroupOracle(problem.exact.oracle, family, groups), cells)
        self._seeds = [(atom,) * owners for atom in (*starts, family.baseline)]
        self._totals = _totals(self._rough.count(self._seeds)[0])
        self._shift: Floats | float = 0.0
        # They meet every bound on a gap.
        decisions: Iterable[int] = range(len(actions))
        if not (actions.is_wide and (actions.named or actions.classes <= _FEW_CLASSES)):
            decisions = constant_decisions(problem.metric, problem.class_counts.weights)
            decisions = [*decisions, *range(actions.classes, len(actions))]
        self._constants = [(family.constant(action),) * owners for action in decisions]

    def best(
        self, metric: Metric, constraints: Sequence[Constraint], may_mix: bool
    ) -> Solution | None:
        problem, self._shift, is_wide = self._problem, 0.0, self._family.actions.is_wide
        unit, width = problem.class_counts.unit, self._family.actions.width
        programme = Programme(metric, constraints, self._totals, unit, self._per_group, 0, width)
        best, wanted = None, None if is_wide else demands(constraints, self._totals.sum(axis=0), 0)
        can_bid = wanted and len(self._totals) == 1 and not problem.rough.oracle.is_remote
        is_long = can_bid and len(wanted or ()) > _MOST_DEMANDS_TO_WALK
        if can_bid:
            best = self._bid(programme)
        if is_long and not may_mix:
            return best
        start = self._generate(programme)
        if is_long:
            found = _options(self._rough).pick(replace(programme, margin=_MARGINS[3]), may_mix)
            centre, *_ = self._exact.count([self._seeds[0], *(found.plans if found else ())])
            return self._deliver(programme, _totals(centre), may_mix)
        return self._walk(
            programme, SequentialLp.starting(programme, self._family, *start), may_mix
        )

    def push(self, metric: Metric, solve: Callable[[OracleProblem], object]) -> None:
        """Add the best rule for a constraint's own metric to the rules that are known."""
        problem = replace(self._problem, metric=metric, may_mix=False)
        problem.rough.watch = lambda counts: None
        solve(problem)
        found = problem.best_pure()
        self._seeds.append(plan := found.atoms * len(self._seeds[0]))
        self._exact.count([plan])

    def _bid(self, programme: Programme) -> Solution | None:
        """Bid from the best rule without constraints, and from the best that is class weights."""
        problem, oracle = self._problem, self._problem.rough.oracle
        assert isinstance(oracle, ArrayOracle)
        rows, totals = Block.joined(oracle.blocks), self._totals.sum(axis=0)
        plain = [x for x in problem.rough.counts if isinstance(x, ClassWeights) and not x.offsets]
        judge = replace(problem, metric=programme.metric)
        starts = self._seeds[0][0], judge.best(problem.rough, [problem.baseline, *plain])
        for start in dict.fromkeys(starts):
            shift = np.zeros((len(totals),) * 2)
            for margin in (0, *_MARGINS) if problem.is_sampled else (0,):
                wanted = demands(programme.constraints, totals, margin) or []
                if (atom := bid(start, rows, wanted, shift)) is None:
                    break
                (exact,), (rough,) = (x.count([(atom,)]) for x in (self._exact, self._rough))
                if not programme.shortfall(exact) > 0:
                    break
                shift = (exact - rough)[0]
        centre, *_ = self._exact.count(self._seeds)
        return self._deliver(programme, _totals(centre), may_mix=False)

    def _walk(self, programme: Programme, descent: SequentialLp, may_mix: bool) -> Solution | None:
        problem, metric = self._problem, programme.metric
        best = None
        for attempt, margin in enumerate(_MARGINS):
            careful = replace(programme, margin=margin)
            for _ in range(_LATER_STEPS if attempt else _FIRST_STEPS):
                descent.step(careful, self._count)
                self._prune(programme)
            if problem.few_distinct and not attempt:
                random = np.random.default_rng(problem.seed)
                self._count([descent.shaken(random, size) for size in _SHAKES[: self._rough.batch]])
            finalists = [descent.plan, *(best.plans if best else ())]
            if problem.is_sampled:
                found = _options(self._rough, self._shift).pick(careful, may_mix)
                finalists += found.plans if found else ()
            centre, *_ = self._exact.count(finalists)
            best = self._deliver(programme, _totals(centre), may_mix)
            aim = float(programme.merit(centre))
            is_near = best is not None and metric.merit(best.counts) >= aim - _NEAR_ENOUGH * max(
                abs(aim), 1
            )
            if is_near and (attempt or not problem.is_sampled):
                break
            self._shift = centre - self._rough.count([descent.plan])[0]
        return best

    def _deliver(self, programme: Programme, totals: Floats, may_mix: bool) -> Solution | None:
        """Pick from exact counts. A constant rule's are known without asking, but for money."""
        if programme.is_wide:
            self._exact.count(self._constants)
        for plan in () if programme.is_wide else self._constants:
            decision = plan[0].decide(np.ones((1, totals.shape[1])))
            self._exact.counts[plan] = totals[..., None] * np.eye(totals.shape[1])[decision]
        return _options(self._exact).pick(replace(programme, totals=totals), may_mix)

    def _count(self, plans: Sequence[Plan]) -> Floats:
        return np.stack(self._rough.count(plans)) + self._shift

    def _generate(self, programme: Programme) -> tuple[Floats, Floats]:
        """Return the mean loss matrices of the best mixture, and its gains."""
        is_exact = self._problem.few_distinct  # then there are few rules, and it can run to the end
        start, family = self._seeds[0][0], self._family
        rows, seed = self._problem.class_counts.rows.sum(), self._problem.seed
        count = _GroupOracle(self._problem.rough.oracle, family, len(self._totals)).count
        rungs = [
            *ladders(programme, family, [start, family.baseline]),
            *evolved(programme, family, start, count, rows, seed),
        ]
        self._count([*self._seeds, *self._constants, *((x,) * programme.owners for x in rungs)])
        scan_thresholds(programme, self._count)
        for _ in range(_MOST_ROUNDS_IF_FEW_DISTINCT if is_exact else _MOST_ROUNDS):
            self._prune(programme)
            plans = list(self._rough.counts)
            solution = programme.solve(self._count(plans))
            here, there = (
                self._mean_losses(plans, solution),
                losses_for(programme, family, solution.gains),
            )
            counts = self._count([family.plan(here + blend * (there - here)) for blend in _BLENDS])
            offered = programme.prices(counts, solution.gains).max(axis=0).sum()
            gap = offered - programme.prices(solution.counts[None], solution.gains).sum()
            if not gap > (1e-9 if is_exact or not solution.is_feasible else 2e-4):
                break
        return here, solution.gains

    def _mean_losses(self, plans: list[Plan], solution: MasterSolution) -> Floats:
        family = self._family
        losses = np.zeros((solution.shares.shape[1], len(family.sizes), len(family.actions)))
        for option, owner in zip(*np.nonzero(solution.shares), strict=True):
            losses[owner] += solution.shares[option, owner] * family.loss(plans[option][owner])
        return family.comparable(losses)

    def _prune(self, programme: Programme) -> None:
        """Forget the least useful matrices, which are large with many classes or groups."""
        ledger = self._rough
        if len(ledger.counts) > 4 * ledger.batch:
            options = _options(ledger, self._shift)
            picks = [options.pick(programme, may_mix) for may_mix in (False, True)]
            wanted = [plan for pick in picks if pick for plan in pick.plans]
            ledger.count(wanted)
            ledger.keep([*list(ledger.counts)[-ledger.batch :], *wanted])


def _totals(counts: Floats) -> Floats:
    return outcome_of(counts).sum(axis=-1)


def _options(ledger: Ledger[Plan], shift: Floats | float = 0.0) -> Candidates:
    plans = list(ledger.counts)
    counts = without_negatives(np.stack(list(ledger.counts.values())) + shift)
    return Candidates(counts, lambda option, owner: plans[option][owner])
