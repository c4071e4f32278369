"""Searches with review, named actions, or amounts from columns."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property, partial

import numpy as np

from sparkcm.core.arrays import Floats, divide, tally
from sparkcm.core.inputs.actions import MONEY, padded
from sparkcm.core.inputs.amounts import Amount
from sparkcm.core.metrics.base import Metric
from sparkcm.core.metrics.ratios import RatioMetric
from sparkcm.core.notices import Notice
from sparkcm.core.problem.constraint import Constraint
from sparkcm.core.rules.kinds.band import Band
from sparkcm.core.rules.kinds.base import Atom
from sparkcm.core.rules.kinds.class_weights import ClassWeights
from sparkcm.core.rules.kinds.loss_matrix import LossMatrix
from sparkcm.core.rules.kinds.threshold import Threshold
from sparkcm.core.rules.mixture import Mixture
from sparkcm.core.rules.pricing import Calibration, Pricing, Tempered
from sparkcm.core.scores.blocks import Block
from sparkcm.core.scores.calibrating import FINE_ROWS, calibration_of
from sparkcm.core.scores.curve import Bins, fine_bins
from sparkcm.core.scores.diagnosis import diagnose_curve
from sparkcm.core.scores.typical_amounts import typical_amounts
from sparkcm.core.search.constrained.families import PricedRules
from sparkcm.core.search.constrained.least_cost import LeastCost
from sparkcm.core.search.constrained.on_cutoffs import CutoffSearch
from sparkcm.core.search.on_classes import default_solver
from sparkcm.core.search.problem import Method, Problem, TuningRows
from sparkcm.core.search.solution import Solution
from sparkcm.core.search.unconstrained.oracle_problem import OracleProblem, build_oracle_problem
from sparkcm.core.search.unconstrained.threshold import threshold

_MOST_CUTS = 512
_EVEN_SHARES = (0.25, 0.5, 0.75, 0.85, 0.92, 0.96, 1.0)
# Prices of review to start from, where a mistake costs 1. The last is never worth paying.
_FEES = (0.01, 0.03, 0.1, 0.2, 0.3, 0.4, 0.45, 0.5, 0.6, 0.75, 2.0)


def is_for_money(metric: Metric) -> bool:
    """Tell whether the metric is a cost or a utility."""
    return isinstance(metric, RatioMetric) and metric.is_money


def band_method(rows: TuningRows) -> Method:
    """Search two thresholds, between which a row is reviewed."""
    from sparkcm.core.search.constrained.on_bands import BandSearch  # SciPy is slow to import

    cut, goal = rows.once(Prices).best_cut, rows.goal
    curve = partial(rows.scores.curve, goal.by_group)
    return BandSearch(curve, rows.actions, cut, rows.scores.class_counts.unit, goal.per_group)


def least_cost_method(rows: TuningRows) -> Method:
    """Give each row its cheapest action, with review for the greatest gains."""
    return rows.once(Prices)


def cutoffs_method(rows: TuningRows) -> Method:
    """Search a least probability for each class, below which a row is reviewed."""
    return CutoffSearch(rows.once(Prices).asking.exact.oracle, rows.actions)


def priced_loss_method(rows: TuningRows) -> Method:
    """Search loss matrices over the probabilities and their products with the amounts."""
    return rows.once(Prices).loss_search()


def pricing_of(rows: TuningRows, found: Solution) -> Pricing:
    """Return what a solution needs beside its atoms: the calibration, stakes and usual amounts."""
    pricing = rows.once(Prices).pricing(found.mixtures[0].atoms[0])
    if len(rows.scores.classes) > 2 or not (pricing.columns and found.plans[0][0].reads_amounts):
        return pricing
    return replace(pricing, typical=typical_amounts(rows.scores.oracle()))


class Prices:
    """What the searches with review or amounts share. As a `Method`, it finds the least cost."""

    def __init__(self, rows: TuningRows) -> None:
        self.rows, scores, goal = rows, rows.scores, rows.goal
        if len(scores.classes) == 2:
            rows.apply_diagnosis(diagnose_curve(scores.curve().coarse, scores.classes))
        if goal.review and goal.costs is None and goal.review.cost != Amount():
            message = "review_cost counts only in the metrics cost and utility, so it is unused."
            rows.notices.append(Notice("unused_review_cost", message))

    def pricing(self, atom: Atom | None = None) -> Pricing:
        """Price by money; or where that is not the metric, by the atom's own losses."""
        stakes, actions = self._money, self.rows.actions
        if atom is not None and not self._goes_by_money:
            stakes = self._stakes_of(atom)
        return Pricing(actions.columns, self._calibration, LossMatrix.of(stakes), actions.named)

    @property
    def _goes_by_money(self) -> bool:
        return bool(self.rows.actions.named) or is_for_money(self.rows.metric)

    def best(self, metric: Metric, constraints: Sequence[Constraint], may_mix: bool) -> Solution:
        """Find the least cost, given only caps on review."""
        rows, scores, bins = self.rows, self.rows.scores, None
        solver = LeastCost(scores.oracle(), scores.class_counts, rows.actions, self.pricing())
        if rows.actions.reviews:
            found = solver.with_review(min((each.bound for each in constraints), default=1.0))
        else:
            if len(scores.classes) == 2 and not rows.actions.named:
                is_fine = self._bins.rows.sum() <= FINE_ROWS
                bins = self._bins if is_fine else self._bins.merged(self._bins.starts(_MOST_CUTS))
            found = solver.without_review(metric, bins, scores.classes.scored, rows.trusted)
        return Solution((Mixture(found.atoms),), found.counts)

    def loss_search(self) -> Method:
        """Start a search on loss matrices from rules that review ever less."""
        from sparkcm.core.search.constrained.on_losses import LossSearch

        rows, count = self.rows, len(self.rows.scores.classes)
        sizes = self.asking.rough.oracle.total(_sizes, "weigh the amounts")
        family = PricedRules(rows.actions, sizes / sizes[:count].sum(), self._calibration)
        starts = list(dict.fromkeys(self._starts(family)))
        return LossSearch(self.asking, family, starts, rows.groups, rows.goal.per_group)

    def _starts(self, family: PricedRules) -> Iterator[Atom]:
        """Return the best rule with no review, and then with review at ever higher prices."""
        count = len(self.rows.scores.classes)
        if self.rows.goal.costs is not None:
            yield family.atom(self._money)
        loss = self._money if self._goes_by_money else self._of_mistakes(self._mistakes())
        regrets = np.ptp(loss[:, : self.rows.actions.choices], axis=1)
        at_stake = (regrets * family.sizes).reshape(-1, count).sum(axis=0)
        for fee in _FEES if self.rows.actions.reviews else (0.0,):
            priced = loss.copy()
            priced[:count, -1] += fee * divide(at_stake, family.sizes[:count])
            yield family.atom(priced)
        yield from self._with_even_amounts(family) if self.rows.actions.columns else ()

    def _with_even_amounts(self, family: PricedRules) -> Iterator[Atom]:
        """Return rules that heed the amounts ever less, which may be what evens out the groups."""
        count = len(self.rows.scores.classes)
        terms, sizes = self._money.reshape(-1, count, len(self.rows.actions)), family.sizes
        means = divide(sizes.reshape(-1, count).sum(axis=1), sizes[:count].sum())
        even = np.zeros(terms.shape)
        even[0] = np.tensordot(means, terms, 1)
        for share in _EVEN_SHARES:
            yield family.atom((share * even + (1 - share) * terms).reshape(self._money.shape))

    def _mistakes(self) -> Floats:
        """Return, by true class, what a mistake weighs in the best rule that has no review."""
        if len(self.rows.scores.classes) == 2:
            return self._mistakes_at(self.best_cut)
        problem = replace(self.asking, may_mix=False)
        default_solver(self._unpriced)(problem)
        atom, weights = problem.best_pure().atoms[0], np.ones(len(self.rows.scores.classes))
        if isinstance(atom, ClassWeights) and not atom.offsets and min(atom.weights) > 0:
            weights = np.array(atom.weights)
            if isinstance(self._calibration, Tempered):
                weights = weights**self._calibration.power / self._calibration.factors
        return weights / weights.max()

    @property
    def _unpriced(self) -> Problem:
        """The nearest problem that has neither review nor amounts."""
        rows = self.rows
        return Problem(
            rows.goal, rows.scores.classes, self.asking.metric, (), False, rows.plain_searches
        )

    def _mistakes_at(self, cut: Threshold) -> Floats:
        scores = np.full((1, 2), np.clip(cut.value, -1e300, 1e300))
        known = self._calibration(scores) if self._calibration else scores
        level = float(np.clip(known[0, cut.scored], 1e-6, 1 - 1e-6))
        return np.array([level, 1 - level][:: 1 if cut.scored else -1]) / max(level, 1 - level)

    def _of_mistakes(self, mistakes: Floats) -> Floats:
        actions = self.rows.actions
        return actions.losses(
            padded(mistakes[:, None] * (1 - np.eye(len(mistakes))), actions.width)
        )

    def _stakes_of(self, atom: Atom) -> Floats:
        """Return the rule's own losses, with no price on review, for a metric that is not money."""
        count = len(self.rows.scores.classes)
        if isinstance(atom, Band):
            return self._of_mistakes(self._mistakes_at(atom.cut))
        if not isinstance(atom, LossMatrix):
            return self._of_mistakes(np.ones(count))
        loss = np.array(atom.loss)
        loss -= loss[:, :count].min(axis=1, keepdims=True)
        if self.rows.actions.reviewer is not None:
            reviewer = np.tile(self.rows.actions.reviewer, (len(loss) // count, 1))
            loss[:, -1] = (loss[:, :count] * reviewer).sum(axis=1)
        return divide(loss, loss.max())

    @cached_property
    def _money(self) -> Floats:
        cells = np.zeros((self.rows.actions.classes, self.rows.actions.width))
        cells[:, MONEY] = -1 if self.rows.goal.are_gains else 1
        return self.rows.actions.losses(cells)

    @cached_property
    def best_cut(self) -> Threshold:
        classes, curve = self.rows.scores.classes, self.rows.scores.curve()
        found = threshold(self.rows.goal.plain_metric(classes), curve, curve.coarse, classes.scored)
        assert found is not None
        assert isinstance(found.atoms[0], Threshold)
        return found.atoms[0]

    @cached_property
    def _bins(self) -> Bins:
        return fine_bins(self.rows.scores.curve(), FINE_ROWS)

    @cached_property
    def _calibration(self) -> Calibration | None:
        if len(self.rows.scores.classes) == 2:
            return calibration_of(self.rows.scores, None, self.rows.goal.seed, self._bins)
        return calibration_of(self.rows.scores, self.asking.tempering, self.rows.goal.seed)

    @cached_property
    def asking(self) -> OracleProblem:
        metric = self.rows.goal.plain_metric(self.rows.scores.classes)
        problem, diagnosis = build_oracle_problem(
            self.rows.scores, self.rows.goal, metric, may_polish=False
        )
        self.rows.apply_diagnosis(diagnosis)
        self.rows.tempering = problem.tempering
        return problem


def _sizes(block: Block) -> Floats:
    """Return the amounts' sizes by term and true class."""
    amounts = () if block.amounts is None else np.abs(block.amounts.T)
    terms = (block.weights * each for each in (1.0, *amounts))
    return np.concatenate([tally(block.labels, each, block.width) for each in terms])
