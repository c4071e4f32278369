"""The sums that `monitor` needs of a period's rows, and the resampler's units that they give.

Without its label, a row counts for every class by its calibrated probability. Rows are summed in
cells: by their decision, and by the size of any amount at stake.
"""

from dataclasses import dataclass, fields, replace

import numpy as np

from sparkcm.core.arrays import Floats, Ints, divide, tally
from sparkcm.core.inputs.actions import Actions
from sparkcm.core.reports import tails
from sparkcm.core.reports.counts import Counts
from sparkcm.core.reports.outcomes import Layout, Outcomes
from sparkcm.core.scores.resampling import Units

PENDING, LABELLED = 0, 1


_TINY = 1e-12


@dataclass(frozen=True, eq=False)
class Sums:
    """The sums of some sets of rows, such as groups. The axes begin with the set and the action."""

    # The third axis of these four tells `PENDING` rows from `LABELLED` ones.
    rows: Floats
    squares: Floats  # of the weights
    variance: Floats  # of the realised counts about the expected, added over the true classes
    expected: Floats  # further axes: the true class, the stake's size, and weight, money or spend
    realised: Floats  # further axes: the true class, the stake's size, and those three or Σw²
    by_range: Floats  # the expected weight; further axes: the probability's range, the true class
    moments: Floats  # of weight × probability²; last axis: the true class

    @staticmethod
    def of(
        actions: Actions,
        sets: Ints,
        count: int,
        decided: Ints,
        probabilities: Floats,
        weights: Floats,
        labels: Ints,
        amounts: Floats | None,
    ) -> "Sums":
        """Sum the rows. Each row is in one of `count` sets. A label below 0 is yet to come."""
        classes, shape = actions.classes, (count, len(actions))
        cells, known = sets * len(actions) + decided, np.flatnonzero(labels >= 0)
        sides, bins, ranges = 2 * cells + (labels >= 0), _bins_for(actions), _ranges_for(classes)

        def summed(places: Ints, values: Floats | None, *further: int) -> Floats:
            return tally(places, values, int(np.prod(shape + further))).reshape(shape + further)

        # What the columns add to the money and to the spend, by class.
        stakes = np.broadcast_to(0.0, (2, *probabilities.shape))
        if amounts is not None:
            stakes = np.zeros(stakes.shape)
            for stake, prices in zip(stakes, actions.prices.values(), strict=False):
                stake += np.einsum("rt,tir->ri", amounts, prices[1:, :, decided])
        expected = np.zeros((*shape, 2, classes, bins, 3))
        for true, probability in enumerate(probabilities.T):
            own, likely = stakes[..., true], weights * probability
            places = sides if amounts is None else sides * bins + tails.size_bins(own.sum(axis=0))
            for at, each in enumerate([1] if amounts is None else [1, *own[: len(actions.prices)]]):
                expected[..., true, :, at] = summed(places, likely * each, 2, bins)
        own, weight = stakes[:, known, labels[known]], weights[known]
        kinds = (cells[known] * classes + labels[known]) * bins + tails.size_bins(own.sum(axis=0))
        realised = [summed(kinds, weight * each, classes, bins) for each in (1, *own, weight)]

        own = probabilities[np.arange(len(decided)), np.minimum(decided, classes - 1)]
        place = (np.sqrt(own) - np.sqrt(1 - own) + 1) / 2  # finer towards 0 and 1
        fine = cells * ranges + np.minimum(place * ranges, ranges - 1).astype(np.intp)
        doubts = 1 - np.einsum("ij,ij->i", probabilities, probabilities)
        return Sums(
            summed(sides, None, 2),
            summed(sides, weights**2, 2),
            summed(sides, weights**2 * doubts, 2),
            expected,
            np.stack(realised, axis=-1),
            np.stack([summed(fine, weights * each, ranges) for each in probabilities.T], axis=-1),
            np.stack([summed(cells, weights * each**2) for each in probabilities.T], axis=-1),
        )

    @staticmethod
    def numbers_a_set(actions: Actions) -> int:
        """Return about how many the arrays hold."""
        cells = len(actions) * actions.classes
        return cells * (_ranges_for(actions.classes) + 1 + 10 * _bins_for(actions))

    @staticmethod
    def stacked(parts: list["Sums"]) -> "Sums":
        return Sums(*map(np.concatenate, zip(*(each._arrays for each in parts), strict=True)))

    def __getitem__(self, sets: slice | Ints) -> "Sums":
        return Sums(*(each[sets] for each in self._arrays))

    def gathered(self, sets: Ints, count: int) -> "Sums":
        """Set i is added to set `sets[i]` of `count` new ones."""
        totals = [np.zeros((count, *each.shape[1:])) for each in self._arrays]
        for total, each in zip(totals, self._arrays, strict=True):
            np.add.at(total, sets, each)
        return Sums(*totals)

    @property
    def weights(self) -> Floats:
        """The weights by set and action."""
        return self.by_range.sum(axis=(2, 3))

    def of_decisions(self, actions: Actions) -> Units[Counts]:
        """Return all rows as if of the first class, for figures that need no label."""
        sums = np.zeros((*self.weights.shape, *self.expected.shape[3:]))
        sums[:, :, 0] = self.expected.sum(axis=(2, 3))
        if actions.spend is None:  # no such figure is of amounts, so their sizes need no kinds
            sums = sums.sum(axis=3, keepdims=True)
        typical = divide(self.squares.sum(axis=-1), self.weights)[..., None, None]
        return self._with_prior(actions, _kinds(actions, sums, typical), slice(None))

    def of_labels(self, actions: Actions) -> Units[Counts]:
        """Return the rows that have a label."""
        typical = divide(self.realised[..., -1], self.realised[..., 0])
        kinds = _kinds(actions, self.realised[..., :-1], typical)
        return self._with_prior(actions, kinds, slice(LABELLED, None))

    def _with_prior(self, actions: Actions, kinds: Outcomes, sides: slice) -> Units[Counts]:
        """Give a prior row the largest stakes of which the probabilities expect one row."""
        if not actions.columns:
            return kinds.with_prior()
        expected, *stakes = np.moveaxis(self.expected[:, :, sides].sum(axis=(0, 2)), -1, 0)
        one_row = float(kinds.weights @ kinds.typical / kinds.weights.sum())
        largest = np.stack(
            [tails.mean_of_largest(expected, each, one_row).T for each in stakes], -1
        )
        return kinds.with_prior(one_row * largest)

    def of_estimate(
        self, actions: Actions, evidence: Floats, of_these_rows: bool, only_pending: bool = False
    ) -> Units[Counts]:
        """Return the labels that the probabilities lead one to expect: of these rows, or of others
        alike.

        Each decision's weight is shared out by a Dirichlet law. Its variance is that of the labels,
        plus that of a calibration which rests on `evidence` rows of this decision.
        """
        sides = slice(PENDING, PENDING + 1) if only_pending else slice(None)
        expected, squares, variance = (
            each[:, :, sides].sum(axis=2) for each in (self.expected, self.squares, self.variance)
        )
        weights = expected[..., 0]
        totals = weights.sum(axis=(2, 3))
        spread = totals**2 - (weights.sum(axis=3) ** 2).sum(axis=2)
        strength = np.maximum(1 / (divide(variance, spread) + 1 / (evidence + 1)) - 1, 0.05)
        kinds = _kinds(actions, expected, (totals / strength)[..., None, None])
        decisions, places = np.unique(
            kinds.group * len(actions) + kinds.decided, return_inverse=True
        )
        starts, count = np.searchsorted(places, np.arange(len(decisions))), len(places)
        totals, squares = totals.ravel()[decisions], squares.ravel()[decisions]

        def counts(sizes: Floats) -> Counts:
            shares = sizes[..., :count] + _TINY * kinds.weights / totals[places]
            wanted = totals if of_these_rows else sizes[..., count:] * squares / totals
            scales = wanted / np.add.reduceat(shares, starts, axis=-1)
            return kinds.counts(shares * scales[..., places])

        # A unit for each kind, and then one for the size of each decision (Kish).
        rows = np.r_[kinds.weights / kinds.typical, totals**2 / squares]
        return Units(rows, counts, kinds.layout.numbers)

    @property
    def _arrays(self) -> list[Floats]:
        return [getattr(self, each.name) for each in fields(self)]


def _kinds(actions: Actions, sums: Floats, typical: Floats) -> Outcomes:
    """Make kinds of row from sums of shape (sets, action, true, size, weight or stake)."""
    weights = sums[..., 0]
    group, decided, true, _ = cells = np.nonzero(weights)
    stakes = None
    if actions.columns:  # the two stakes take their place
        money, spend = np.zeros((3, *actions.money.shape[1:])), None
        money[0], money[1] = actions.money[0], 1
        if actions.spend is not None:
            spend = np.stack([actions.spend[0], np.zeros(len(actions)), np.ones(len(actions))])
        actions = replace(actions, money=money, spend=spend, columns=("money", "spend"))
        stakes = sums[cells][:, 1:] / weights[cells][:, None]
    layout, sizes = Layout.of(actions, len(weights)), np.broadcast_to(typical, weights.shape)
    return Outcomes(layout, group, true, decided, decided, weights[cells], sizes[cells], stakes)


def _ranges_for(classes: int) -> int:
    return 32 if classes == 2 else 1


def _bins_for(actions: Actions) -> int:
    return tails.BINS if actions.columns else 1
