"""The two-class curve: counts in ranges of the score, which get finer on request."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from sparkcm.core.arrays import Flags, Floats, Ints


@dataclass(frozen=True, eq=False)
class Bins:
    """Disjoint, ascending ranges of the score. Columns are the negative and the positive class."""

    low: Floats
    high: Floats
    weights: Floats
    rows: Floats

    @staticmethod
    def of_cells(
        low: Floats, high: Floats, positive: Flags, weights: Floats, rows: Floats
    ) -> "Bins":
        """From ranges of one class each, in any order."""
        sides = np.column_stack([~positive, positive])
        return Bins(low, high, sides * weights[:, None], sides * rows[:, None])._tidied()

    @staticmethod
    def of_rows(scores: Floats, positive: Flags, weights: Floats) -> "Bins":
        """One bin for each distinct score."""
        return Bins.of_cells(scores, scores, positive, weights, np.ones(len(scores)))

    @staticmethod
    def joined(parts: Iterable["Bins"]) -> "Bins":
        columns = zip(*((p.low, p.high, p.weights, p.rows) for p in parts), strict=True)
        return Bins(*map(np.concatenate, columns))._tidied()

    def __len__(self) -> int:
        return len(self.low)

    def __getitem__(self, chosen: Flags | Ints) -> "Bins":
        return Bins(self.low[chosen], self.high[chosen], self.weights[chosen], self.rows[chosen])

    def holds(self, scores: Floats) -> Flags:
        index = np.searchsorted(self.low, scores, side="right") - 1
        return (index >= 0) & (scores <= self.high[index])

    def merged(self, starts: Ints) -> "Bins":
        """One bin for each run of bins."""
        return Bins(
            self.low[starts],
            np.maximum.reduceat(self.high, starts),
            np.add.reduceat(self.weights, starts),
            np.add.reduceat(self.rows, starts),
        )

    def _tidied(self) -> "Bins":
        """Sorted, with ranges that overlap made one."""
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
        """The rows of `bins`, with each bin that holds several scores cut into smaller ones."""


class ArrayCurve:
    """The curve of scores in memory, from one sort of each class."""

    _COARSE_BINS = 8_192

    def __init__(self, scores: Floats, positive: Flags, weights: Floats) -> None:
        self._sides = [_sorted(scores[side], weights[side]) for side in (~positive, positive)]
        marks = [side[:: len(side) // self._COARSE_BINS + 1] for side, _ in self._sides]
        edges = np.unique(np.concatenate(marks))
        self.coarse = Bins.joined(self._binned(side, edges) for side in (0, 1))

    def refine(self, bins: Bins) -> Bins:
        parts = []
        for side, (scores, weights) in enumerate(self._sides):
            starts = np.searchsorted(scores, bins.low)
            sizes = np.searchsorted(scores, bins.high, side="right") - starts
            rows = np.arange(sizes.sum()) + np.repeat(starts - (np.cumsum(sizes) - sizes), sizes)
            parts.append(Bins.of_rows(scores[rows], np.full(len(rows), bool(side)), weights[rows]))
        return Bins.joined(parts)

    def _binned(self, side: int, edges: Floats) -> Bins:
        scores, weights = self._sides[side]
        bounds = np.unique(np.r_[np.searchsorted(scores, edges), len(scores)])
        starts, ends = bounds[:-1], bounds[1:]
        return Bins.of_cells(
            scores[starts],
            scores[ends - 1],
            np.full(len(starts), bool(side)),
            np.add.reduceat(weights, starts),
            (ends - starts).astype(float),
        )


def _sorted(scores: Floats, weights: Floats) -> tuple[Floats, Floats]:
    if (weights == weights[0]).all():
        return np.sort(scores), weights  # several times as fast as argsort
    order = np.argsort(scores)
    return scores[order], weights[order]
