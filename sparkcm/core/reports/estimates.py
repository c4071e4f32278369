"""The confusion matrix without labels: each row counts for every class, by its chance of it.

Rows are summed in cells: by their decision and, for two classes, by the chance that it is right.
"""

from dataclasses import dataclass, fields

import numpy as np

from sparkcm.core.actions import Actions
from sparkcm.core.arrays import Floats, Ints, divide, tally

DRAWS = 400
_FEWEST_DRAWS, _CELLS_IN_ALL = 40, 2**22
_MOST_STEPS, _SETTLED = 500, 1e-5
_TINY = 1e-12


@dataclass(frozen=True, eq=False)
class Sums:
    """Of some rows. The first axis is the set of rows, such as a group; the second the action."""

    rows: Floats
    squares: Floats  # of the weights
    expected: Floats  # further axes: the range of the chance, and the true class
    moments: Floats  # of weight × chance²; last axis: the true class
    variance: Floats  # of the realised counts about the expected, added over the true classes
    labelled: Floats  # the rows that have a label; last axis: the true class
    realised: Floats  # their weights
    realised_squares: Floats
    money: Floats  # that columns add; further axes: the true class, and the sum or its squares
    realised_money: Floats

    @staticmethod
    def of(
        actions: Actions,
        sets: Ints,
        count: int,
        decided: Ints,
        chances: Floats,
        weights: Floats,
        labels: Ints,
        amounts: Floats | None,
    ) -> "Sums":
        """Each row is in one of `count` sets. A label below 0 is yet to come."""
        classes, size = actions.classes, count * len(actions)
        ranges, cells = ranges_for(classes), sets * len(actions) + decided
        own = chances[np.arange(len(decided)), np.minimum(decided, classes - 1)]
        place = (np.sqrt(own) - np.sqrt(1 - own) + 1) / 2  # finer towards 0 and 1
        fine = cells * ranges + np.minimum(place * ranges, ranges - 1).astype(np.intp)
        expected = [tally(fine, weights * each, size * ranges) for each in chances.T]
        doubts, squares = 1 - np.einsum("ij,ij->i", chances, chances), weights**2
        rows, squared, variance = (
            tally(cells, each, size).reshape(count, len(actions))
            for each in (None, squares, squares * doubts)
        )
        known = np.flatnonzero(labels >= 0)
        pairs, shape = cells[known] * classes + labels[known], (count, len(actions), classes)

        def by_class(values: Floats) -> Floats:
            return np.stack([tally(cells, each, size) for each in values.T], -1).reshape(shape)

        def by_label(values: Floats | None) -> Floats:
            return tally(pairs, values, size * classes).reshape(shape)

        money, realised_money = np.zeros((2, *shape, 2))
        if amounts is not None:
            at_stake = weights[:, None] * np.einsum(
                "rt,tir->ri", amounts, actions.money[1:, :, decided]
            )
            for power in (1, 2):
                money[..., power - 1] = by_class(chances * at_stake**power)
                realised_money[..., power - 1] = by_label(at_stake[known, labels[known]] ** power)
        return Sums(
            rows,
            squared,
            np.stack(expected, axis=-1).reshape(count, len(actions), ranges, classes),
            by_class(weights[:, None] * chances**2),
            variance,
            by_label(None),
            by_label(weights[known]),
            by_label(squares[known]),
            money,
            realised_money,
        )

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
    def matrices(self) -> Floats:
        """The expected counts: shape (sets, true, predicted)."""
        return self.expected.sum(axis=2).swapaxes(1, 2)

    def drawn(self, evidence: Floats, random: np.random.Generator) -> Floats:
        """Matrices that the labels of these rows may give.

        Each decision's weight is shared out by a Dirichlet law. Its variance is that of the labels,
        plus that of a calibration which rests on `evidence` rows of this decision.
        """
        counts = self.expected.sum(axis=2)
        totals = counts.sum(axis=-1)
        shares = divide(counts, totals[..., None])
        spread = totals**2 * (1 - (shares**2).sum(axis=-1))
        noise = divide(self.variance, spread) + 1 / (evidence + 1)
        strength = np.maximum(1 / noise - 1, 0.05)[..., None]
        draws = int(np.clip(_CELLS_IN_ALL // counts.size, _FEWEST_DRAWS, DRAWS))
        parts = random.standard_gamma(shares * strength, (draws, *counts.shape)) + _TINY * shares
        return (parts * divide(totals, parts.sum(axis=-1))[..., None]).swapaxes(-1, -2)

    def of_other_rows(self, drawn: Floats, random: np.random.Generator) -> Floats:
        """The `drawn` matrices for other rows like these, where each decision's weight varies."""
        totals = self.matrices.sum(axis=1)
        sizes = divide(totals**2, self.squares)  # as so many rows of equal weight (Kish)
        scales = divide(random.standard_gamma(sizes, (len(drawn), *sizes.shape)), sizes)
        return drawn * scales[..., None, :]

    @property
    def _arrays(self) -> list[Floats]:
        return [getattr(self, each.name) for each in fields(self)]


def widened(
    actions: Actions, counts: Floats, seen: Floats, money: Floats, seed: int | None = None
) -> Floats:
    """Matrices for the metrics, from `counts` that are or vary about those `seen`.

    A cell's money grows with its weight. With a `seed`, it also varies as its amounts do.
    """
    if not actions.columns:
        return actions.matrices(counts)
    totals, squares = np.moveaxis(money.swapaxes(-2, -3), -1, 0)
    extra = counts * divide(totals, seen)
    if seed is not None:
        spread = np.sqrt(np.maximum(squares - divide(totals**2, np.maximum(seen, 1)), 0))
        extra = extra + np.random.default_rng(seed).normal(0, spread, extra.shape)
    return actions.matrices(counts, extra.sum(axis=-1))


def ranges_for(classes: int) -> int:
    return 32 if classes == 2 else 1


def shifted(expected: Floats, priors: Floats) -> Floats:
    """The expected counts if only the class shares have moved from these `priors`.

    `expected` has the true class last. This is the EM of Saerens et al. (2002), on cells of rows.
    """
    cells = expected.reshape(-1, len(priors))
    sizes, likelihoods = cells.sum(axis=1), divide(cells, priors)
    shares = priors
    for _ in range(_MOST_STEPS):
        scales = sizes / np.maximum(likelihoods @ shares, _TINY)
        before, shares = shares, shares * (scales @ likelihoods) / sizes.sum()
        if np.abs(shares - before).max() < _SETTLED:
            break
    return (scales[:, None] * likelihoods * before).reshape(expected.shape)


def chance_variances(counts: Floats) -> Floats:
    """By class, how much its chance varies among cells. The true class is the last axis."""
    cells = counts.reshape(-1, counts.shape[-1]) / counts.sum()
    squares = divide(cells**2, cells.sum(axis=1, keepdims=True)).sum(axis=0)
    return np.maximum(squares - cells.sum(axis=0) ** 2, 0)
