"""A run with review, or with amounts from columns."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from sparkcm.core.actions import MONEY
from sparkcm.core.amounts import Amount
from sparkcm.core.arrays import Floats, divide, tally
from sparkcm.core.constraints.conflict import Search
from sparkcm.core.constraints.constraint import Constraint
from sparkcm.core.constraints.delivery import Delivery
from sparkcm.core.constraints.families import PricedRules
from sparkcm.core.constraints.on_bands import BandSearch
from sparkcm.core.constraints.on_cutoffs import CutoffSearch, suits_cutoffs
from sparkcm.core.constraints.on_losses import LossSearch
from sparkcm.core.metrics.base import Metric
from sparkcm.core.metrics.ratios import RatioMetric
from sparkcm.core.notices import Notice
from sparkcm.core.posing import pose
from sparkcm.core.rules.atoms import Atom, Band, ClassWeights, LossMatrix, Mixture, Threshold
from sparkcm.core.rules.policy import Policy
from sparkcm.core.rules.pricing import Calibration, Pricing, Tempered
from sparkcm.core.runs.base import Run
from sparkcm.core.scores.blocks import Block
from sparkcm.core.scores.calibrating import FINE_ROWS, calibration_of
from sparkcm.core.scores.curve import Bins, fine_bins
from sparkcm.core.scores.diagnosis import diagnose_curve
from sparkcm.core.solvers.choice import choose_solver
from sparkcm.core.solvers.least_cost import LeastCost
from sparkcm.core.solvers.problem import Problem
from sparkcm.core.solvers.threshold import threshold

_MOST_CUTS = 512
_EVEN_SHARES = (0.25, 0.5, 0.75, 0.85, 0.92, 0.96, 1.0)
# Prices of review to start from, where a mistake costs 1. The last is never worth paying.
_FEES = (0.01, 0.03, 0.1, 0.2, 0.3, 0.4, 0.45, 0.5, 0.6, 0.75, 2.0)


@dataclass
class PricedRun(Run):
    """It is its own `Search`, and picks the quickest way that is sure to suit each question."""

    @property
    def solver_name(self) -> str:
        if self._is_band:
            return "threshold"
        if suits_cutoffs(self.metric, self.constraints) and self._may_cut_off:
            return "cutoffs"
        return "least_cost" if self._is_least_cost(self.metric, self.constraints) else "frank_wolfe"

    def is_exact(self, may_mix: bool) -> bool:
        return self._is_band and not (may_mix or self.goal.per_group)

    def search(self) -> Search:
        scores, goal = self.scores, self.goal
        if len(scores.classes) == 2:
            self.heed(diagnose_curve(scores.curve().coarse, scores.classes))
        if goal.review and goal.costs is None and goal.review.cost != Amount():
            message = "review_cost counts only in the metrics cost and utility, so it is unused."
            self.notices.append(Notice("unused_review_cost", message))
        if not self._is_band:
            return self
        curve, unit = partial(scores.curve, goal.by_group), scores.class_counts.unit
        return BandSearch(curve, self.actions, self._best_cut, unit, goal.per_group)

    def best(
        self, metric: Metric, constraints: Sequence[Constraint], may_mix: bool
    ) -> Delivery | None:
        if self._is_least_cost(metric, constraints):
            return self._least_cost(min((each.bound for each in constraints), default=1.0))
        if suits_cutoffs(metric, constraints) and self._may_cut_off:
            return self._cutoffs.best(constraints)
        return self._on_losses.best(metric, constraints, may_mix)

    def covers(self, metric: Metric, constraints: Sequence[Constraint], has_priors: bool) -> bool:
        return suits_cutoffs(metric, constraints) and self._may_cut_off and not has_priors

    def guaranteed(
        self, metric: Metric, constraints: Sequence[Constraint], confidence: float
    ) -> Delivery | None:
        return self._cutoffs.guaranteed(constraints, confidence)

    def policy(self, found: Delivery) -> Policy:
        stakes = self._money if self._is_for_money else self._stakes_of(found.mixtures[0].atoms[0])
        pricing = Pricing(self.actions.columns, self._calibration, LossMatrix.of(stakes))
        return replace(super().policy(found), pricing=pricing)

    @property
    def _is_band(self) -> bool:
        return len(self.scores.classes) == 2 and not self.actions.columns

    @property
    def _may_cut_off(self) -> bool:
        return len(self.scores.classes) > 2 and not self.goal.per_group

    @property
    def _is_for_money(self) -> bool:
        return isinstance(self.metric, RatioMetric) and self.metric.is_money

    def _is_least_cost(self, metric: Metric, constraints: Sequence[Constraint]) -> bool:
        is_plain = metric is self.metric and self._is_for_money and not self.goal.per_group
        return is_plain and all(each.is_review_cap for each in constraints)

    def _least_cost(self, capacity: float) -> Delivery:
        scores, bins = self.scores, None
        pricing = Pricing(self.actions.columns, self._calibration, LossMatrix.of(self._money))
        solver = LeastCost(scores.oracle(), scores.class_counts, self.actions, pricing)
        if self.actions.reviews:
            found = solver.with_review(capacity)
        else:
            if len(scores.classes) == 2:
                is_fine = self._bins.rows.sum() <= FINE_ROWS
                bins = self._bins if is_fine else self._bins.merged(self._bins.starts(_MOST_CUTS))
            found = solver.without_review(self.metric, bins, scores.classes.scored, self.trusted)
        return Delivery((Mixture(found.atoms),), found.counts)

    @cached_property
    def _cutoffs(self) -> CutoffSearch:
        return CutoffSearch(self._problem.exact.oracle, self.actions)

    @cached_property
    def _on_losses(self) -> LossSearch:
        problem, count = self._problem, len(self.scores.classes)
        sizes = problem.rough.oracle.total(_sizes, "weigh the amounts")
        family = PricedRules(self.actions, sizes / sizes[:count].sum(), self._calibration)
        starts = list(dict.fromkeys(self._starts(family)))
        return LossSearch(problem, family, starts, self.groups, self.goal.per_group)

    def _starts(self, family: PricedRules) -> Iterator[Atom]:
        """The best rule with no review, and then with review at ever higher prices."""
        count = len(self.scores.classes)
        if self.goal.costs is not None:
            yield family.atom(self._money)
        loss = self._money if self._is_for_money else self._of_mistakes(self._mistakes())
        regrets = loss[:, :count].max(axis=1) - loss[:, :count].min(axis=1)
        at_stake = (regrets * family.sizes).reshape(-1, count).sum(axis=0)
        for fee in _FEES if self.actions.reviews else (0.0,):
            priced = loss.copy()
            priced[:count, -1] += fee * divide(at_stake, family.sizes[:count])
            yield family.atom(priced)
        yield from self._with_even_amounts(family) if self.actions.columns else ()

    def _with_even_amounts(self, family: PricedRules) -> Iterator[Atom]:
        """Rules that heed the amounts ever less, which may be what evens out the groups."""
        count = len(self.scores.classes)
        terms, sizes = self._money.reshape(-1, count, len(self.actions)), family.sizes
        means = divide(sizes.reshape(-1, count).sum(axis=1), sizes[:count].sum())
        even = np.zeros(terms.shape)
        even[0] = np.tensordot(means, terms, 1)
        for share in _EVEN_SHARES:
            yield family.atom((share * even + (1 - share) * terms).reshape(self._money.shape))

    def _mistakes(self) -> Floats:
        """By true class, what a mistake weighs in the best rule that has no review."""
        if len(self.scores.classes) == 2:
            return self._mistakes_at(self._best_cut)
        problem = replace(self._problem, may_mix=False)
        solve = choose_solver("auto", problem.metric, len(self.scores.classes), False).solve
        assert solve is not None
        solve(problem)
        atom, weights = problem.best_pure().atoms[0], np.ones(len(self.scores.classes))
        if isinstance(atom, ClassWeights) and not atom.offsets and min(atom.weights) > 0:
            weights = np.array(atom.weights)
            if isinstance(self._calibration, Tempered):
                weights = weights**self._calibration.power / self._calibration.factors
        return weights / weights.max()

    def _mistakes_at(self, cut: Threshold) -> Floats:
        scores = np.full((1, 2), np.clip(cut.value, -1e300, 1e300))
        chances = self._calibration(scores) if self._calibration else scores
        level = float(np.clip(chances[0, cut.scored], 1e-6, 1 - 1e-6))
        return np.array([level, 1 - level][:: 1 if cut.scored else -1]) / max(level, 1 - level)

    def _of_mistakes(self, mistakes: Floats) -> Floats:
        count = len(mistakes)
        return self.actions.losses(
            np.c_[mistakes[:, None] * (1 - np.eye(count)), np.zeros((count, 2))]
        )

    def _stakes_of(self, atom: Atom) -> Floats:
        """Where the metric is not money: the rule's own losses, with no price on review."""
        count = len(self.scores.classes)
        if isinstance(atom, Band):
            return self._of_mistakes(self._mistakes_at(atom.cut))
        if not isinstance(atom, LossMatrix):
            return self._of_mistakes(np.ones(count))
        loss = np.array(atom.loss)
        loss -= loss[:, :count].min(axis=1, keepdims=True)
        if self.actions.reviewer is not None:
            reviewer = np.tile(self.actions.reviewer, (len(loss) // count, 1))
            loss[:, -1] = (loss[:, :count] * reviewer).sum(axis=1)
        return divide(loss, loss.max())

    @cached_property
    def _money(self) -> Floats:
        cells = np.zeros((self.actions.classes, self.actions.width))
        cells[:, MONEY] = -1 if self.goal.are_gains else 1
        return self.actions.losses(cells)

    @cached_property
    def _best_cut(self) -> Threshold:
        classes, curve = self.scores.classes, self.scores.curve()
        found = threshold(self.goal.plain_metric(classes), curve, curve.coarse, classes.scored)
        assert found is not None
        assert isinstance(found.atoms[0], Threshold)
        return found.atoms[0]

    @cached_property
    def _bins(self) -> Bins:
        return fine_bins(self.scores.curve(), FINE_ROWS)

    @cached_property
    def _calibration(self) -> Calibration | None:
        if len(self.scores.classes) == 2:
            return calibration_of(self.scores, None, self.goal.seed, self._bins)
        return calibration_of(self.scores, self._problem.tempering, self.goal.seed)

    @cached_property
    def _problem(self) -> Problem:
        metric = self.goal.plain_metric(self.scores.classes)
        problem, diagnosis = pose(self.scores, self.goal, metric, may_polish=False)
        self.heed(diagnosis)
        self.tempering = problem.tempering
        return problem


def _sizes(block: Block) -> Floats:
    """By term and true class."""
    amounts = () if block.amounts is None else np.abs(block.amounts.T)
    terms = (block.weights * each for each in (1.0, *amounts))
    return np.concatenate([tally(block.labels, each, block.width) for each in terms])
