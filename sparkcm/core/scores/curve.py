"""The two-class curve: counts in ranges of the score, which get finer on request."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from sparkcm.core.arrays import Flags, Floats, Ints, divide, tally

# With many groups there are fewer bins, so that they hold no more sums than this.
MOST_CELLS = 1_000_000
FEW_DISTINCT = 128


@dataclass(frozen=True, eq=False)
class Bins:
    """Disjoint, ascending ranges of the score.

    There is a column for each side: 2g for the negatives of group g, and 2g + 1 for its positives.
    """

    low: Floats
    high: Floats
    weights: Floats
    rows: Floats

    @staticmethod
    def of_cells(
        low: Floats, high: Floats, sides: Ints, weights: Floats, rows: Floats, width: int
    ) -> "Bins":
        """Build bins from ranges of one side each, in any order."""
        order = np.argsort(low, kind="stable")
        low, reach = low[order], np.maximum.accumulate(high[order])
        is_first = np.r_[True, low[1:] > reach[:-1]][: len(low)]
        firsts, cells = np.flatnonzero(is_first), (np.cumsum(is_first) - 1) * width + sides[order]
        sums = (
            tally(cells, x[order], len(firsts) * width).reshape(-1, width) for x in (weights, rows)
        )
        return Bins(low[firsts], reach[np.roll(is_first, -1)], *sums)

    def split_by(self, scores: Floats, sides: Ints, weights: Floats) -> "Bins":
        """Make a bin for each distinct score in these bins' rows, if that is not too many."""
        width, low, high = self.weights.shape[1], scores, scores
        if width > 2 and len(scores) * width > MOST_CELLS:
            distinct = np.unique(scores)
            ends = np.searchsorted(distinct, [self.low, self.high])
            evenly = np.arange(0, len(distinct), len(distinct) * width // MOST_CELLS + 1)
            firsts = np.unique(np.r_[ends[0], (ends.sum(axis=0) + 1) // 2, evenly])
            low = distinct[firsts[np.searchsorted(distinct[firsts], scores, side="right") - 1]]
        return Bins.of_cells(low, high, sides, weights, np.ones(len(scores)), width)

    @staticmethod
    def joined(parts: Iterable["Bins"]) -> "Bins":
        columns = zip(*((p.low, p.high, p.weights, p.rows) for p in parts), strict=True)
        return Bins(*map(np.concatenate, columns))._tidied()

    def __len__(self) -> int:
        return len(self.low)

    def __getitem__(self, chosen: Flags | Ints) -> "Bins":
        return Bins(self.low[chosen], self.high[chosen], self.weights[chosen], self.rows[chosen])

    @property
    def middles(self) -> Floats:
        return self.low / 2 + self.high / 2

    @property
    def evidence(self) -> Floats:
        """How many rows' worth each side has. Few bins may be a table of weighted counts."""
        rows = self.rows.sum(axis=0)
        return np.maximum(rows, self.weights.sum(axis=0)) if len(self) <= FEW_DISTINCT else rows

    def finest(self, curve: "Curve") -> "Bins":
        """Return a bin for each distinct score."""
        bins = self
        while (bins.low < bins.high).any():
            bins = bins.refined(bins.low < bins.high, curve)
        return bins

    def holds(self, scores: Floats) -> Flags:
        index = np.searchsorted(self.low, scores, side="right") - 1
        return (index >= 0) & (scores <= self.high[index])

    def confusions(self, scored: int) -> Floats:
        """Return an array of shape (cuts, groups, true, predicted). Cut k lies just below bin k."""
        nothing = np.zeros((1, self.weights.shape[1]))
        below = np.vstack([nothing, np.cumsum(self.weights, axis=0)])
        above = np.vstack([np.cumsum(self.weights[::-1], axis=0)[::-1], nothing])
        counts = np.stack([below, above], axis=-1).reshape(len(below), -1, 2, 2)
        return counts if scored else counts[..., ::-1, ::-1]

    def refined(self, chosen: Flags, curve: "Curve") -> "Bins":
        return Bins.joined([self[~chosen], curve.refine(self[chosen])])

    def merged(self, starts: Ints) -> "Bins":
        """Return one bin for each run of bins."""
        return Bins(
            self.low[starts],
            np.maximum.reduceat(self.high, starts),
            np.add.reduceat(self.weights, starts),
            np.add.reduceat(self.rows, starts),
        )

    def thinned(self) -> "Bins":
        """Merge runs of neighbouring bins, if there are too many for so many groups."""
        step = -(-self.weights.size // MOST_CELLS)
        is_small = step == 1 or self.weights.shape[1] == 2
        return self if is_small else self.merged(np.arange(0, len(self), step))

    def starts(self, most: int) -> Ints:
        """Return the starts of at most so many runs, even in rank with the sides counting alike."""
        if len(self) <= most:
            return np.arange(len(self))
        ranks = np.cumsum(divide(self.weights, self.weights.sum(axis=0)).sum(axis=1))
        levels = np.linspace(0, ranks[-1], most + 1)[1:-1] + 1e-9
        return np.unique(np.r_[0, ranks.searchsorted(levels)].clip(0, len(self) - 1))

    def _tidied(self) -> "Bins":
        """Sort the ranges, and merge those that overlap."""
        if not len(self):
            return self
        bins = self[np.argsort(self.low, kind="stable")]
        reach = np.maximum.accumulate(bins.high)
        return bins.merged(np.flatnonzero(np.r_[True, bins.low[1:] > reach[:-1]]))


class Curve(Protocol):
    @property
    def coarse(self) -> Bins:
        """Bins that cover every row of positive weight."""

    def refine(self, bins: Bins) -> Bins:
        """Return the rows of `bins`, with each bin that holds several scores cut into
        smaller ones.
        """


def fine_bins(curve: Curve, most_rows: int) -> Bins:
    """Return, for few rows, a bin for each distinct score, which is the same on every engine."""
    bins = curve.coarse
    return bins.finest(curve) if bins.rows.sum() <= most_rows else bins


def corners(first: Floats, second: Floats) -> Floats:
    """Return four matrices that bound those of all cuts between two: (4, ..., true, predicted)."""
    ends = first, second
    return np.stack([np.stack([a[..., 0, :], b[..., 1, :]], axis=-2) for a in ends for b in ends])
