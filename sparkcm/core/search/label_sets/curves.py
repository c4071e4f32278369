"""The two-class curves of many thresholds at once, so that one pass refines them all.

A threshold's *owner* is one label, or all the labels that share it.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from sparkcm.core.arrays import Flags, Floats, Ints, tally
from sparkcm.core.rules.kinds.label_thresholds import NEVER
from sparkcm.core.scores.curve import MOST_CELLS, Bins
from sparkcm.core.scores.set_blocks import SetBlock, SetBlocks
from sparkcm.core.scores.set_counts import matrices_of
from sparkcm.core.scores.set_survey import SetSurvey
from sparkcm.core.search.unconstrained.oracle_problem import TIE
from sparkcm.core.search.unconstrained.threshold import between

_BINS_AN_OWNER = 16_384
_FEW_SCORES = 500_000  # these are fetched at once
_SCORES_A_DRIVER_ROW = 20


@dataclass(frozen=True, eq=False)
class LabelCurves:
    """Each owner's bins ascend, and end in an empty one at `NEVER`. Cut k lies just below bin k."""

    bins: Bins
    owners: Ints  # of each bin
    owner_of: Ints  # for each label
    survey: SetSurvey
    most_scores: int  # that may be fetched

    @staticmethod
    def of(blocks: SetBlocks, survey: SetSurvey, owner_of: Ints, driver_rows: int) -> "LabelCurves":
        """Bin the scores of all rows, in one pass."""
        count, most = int(owner_of.max()) + 1, driver_rows * _SCORES_A_DRIVER_ROW
        if survey.entries <= min(_FEW_SCORES, most):
            found = _fetched(blocks, partial(_Scores.of, owner_of))
        else:
            size = _first_bins(count)
            found = _binned(blocks, partial(_in_first_bins, owner_of, size), count * size)
            found = found[0], found[1] // size
        never, nothing = np.full(count, NEVER), np.zeros((count, 2))
        ends = Bins(never, never, nothing, nothing), np.arange(count)
        return LabelCurves(*_in_order(found, ends), owner_of, survey, most)

    def refined(self, blocks: SetBlocks, live: Flags) -> "LabelCurves":
        """Cut these bins smaller in one pass: if they hold few scores, into one for each."""
        bins, owners = self.bins[live], self.owners[live]
        size = _first_bins(len(self.starts))
        is_wanted = np.full(len(self.starts) * size, False)
        is_wanted[owners * size + _first_bin(bins.low, size)] = True
        inside = partial(_inside, self.owner_of, is_wanted, size, owners, bins.low, bins.high)
        if bins.rows.sum() <= self.most_scores:
            finer, parents = _fetched(blocks, inside)
        else:
            parts = max(MOST_CELLS // len(bins), 4)
            split = partial(_split, inside, bins.low, bins.high, parts)
            finer, cells = _binned(blocks, split, len(bins) * parts)
            parents = cells // parts
        kept = self.bins[~live], self.owners[~live]
        bins, owners = _in_order(kept, (finer, owners[parents]))
        return replace(self, bins=bins, owners=owners)

    @cached_property
    def starts(self) -> Ints:
        """Each owner's first cut."""
        return np.flatnonzero(np.diff(self.owners, prepend=-1))

    @cached_property
    def counts(self) -> Floats:
        """The matrix of each cut, over its owner's labels."""
        lasts = np.r_[self.starts[1:], len(self.owners)] - 1
        above = np.cumsum(self.bins.weights[::-1], axis=0)[::-1]
        alarms, hits = (above - above[lasts][self.owners]).T
        positives = tally(self.owner_of, self.survey.positives)[self.owners]
        pairs = tally(self.owner_of, None)[self.owners] * self.survey.weight
        return matrices_of(hits, alarms, positives, pairs)

    def greatest(self, values: Floats) -> Floats:
        """Return each owner's greatest value."""
        return np.maximum.reduceat(values, self.starts)

    def best(self, worths: Floats) -> Ints:
        """Return each owner's best cut. Among equals, the highest of those with the most hits."""
        is_top = worths >= self.greatest(worths)[self.owners] - TIE
        hits = np.where(is_top, self.counts[:, 1, 1], -1)
        is_top = hits == self.greatest(hits)[self.owners]
        return np.maximum.reduceat(np.where(is_top, np.arange(len(hits)), 0), self.starts)

    def thresholds(self, cuts: Ints) -> Floats:
        """Return each label's threshold, given each owner's cut."""
        lower = np.where(cuts == self.starts, 0, self.bins.high[cuts - 1]).tolist()
        pairs = zip(lower, self.bins.low[cuts].tolist(), strict=True)
        values = [NEVER if upper == NEVER else between(below, upper) for below, upper in pairs]
        return np.array(values)[self.owner_of]


@dataclass(frozen=True, eq=False)
class _Scores:
    """Scores of rows that have weight, each in some cell."""

    cells: Ints
    values: Floats
    is_true: Flags
    weights: Floats

    @staticmethod
    def of(owner_of: Ints, block: SetBlock) -> "_Scores":
        """Put a block's scores in the cells of their owners."""
        scores = block.scores
        weights = np.repeat(block.weights, np.diff(scores.offsets))
        every = _Scores(owner_of.take(scores.indices), scores.values, block.is_true, weights)
        return every if block.weights.all() else every[np.flatnonzero(weights)]

    @staticmethod
    def joined(parts: list["_Scores"]) -> "_Scores":
        columns = zip(*((x.cells, x.values, x.is_true, x.weights) for x in parts), strict=True)
        return _Scores(*map(np.concatenate, columns))

    def __getitem__(self, at: Ints) -> "_Scores":
        return _Scores(self.cells[at], self.values[at], self.is_true[at], self.weights[at])

    def moved(self, cells: Ints) -> "_Scores":
        return _Scores(cells, self.values, self.is_true, self.weights)


def _first_bins(owners: int) -> int:
    return min(MOST_CELLS // 2 // owners, _BINS_AN_OWNER) + 8


def _first_bin(values: Floats, size: int) -> Ints:
    """Return each score's first bin. Bins are finer towards 0 and 1, where scores pile up."""
    places = np.sqrt(values) - np.sqrt(np.maximum(1 - values, 0))
    return ((places + 1) * (size / 2.001)).astype(np.intp)


def _in_first_bins(owner_of: Ints, size: int, block: SetBlock) -> _Scores:
    scores = _Scores.of(owner_of, block)
    return scores.moved(scores.cells * size + _first_bin(scores.values, size))


def _inside(
    owner_of: Ints,
    is_wanted: Flags,
    size: int,
    owners: Ints,
    low: Floats,
    high: Floats,
    block: SetBlock,
) -> _Scores:
    """Return the scores that lie in these bins, each in the cell of its bin."""
    scores = _in_first_bins(owner_of, size, block)
    near = scores[np.flatnonzero(is_wanted[scores.cells])]
    # Complex numbers are ordered by their real parts first.
    at = np.searchsorted(owners + 1j * low, near.cells // size + 1j * near.values, "right") - 1
    is_inside = (at >= 0) & (owners[at] == near.cells // size) & (near.values <= high[at])
    return near.moved(at)[np.flatnonzero(is_inside)]


def _split(
    inside: Callable[[SetBlock], _Scores], low: Floats, high: Floats, parts: int, block: SetBlock
) -> _Scores:
    """Split evenly by the bits of a double, so that scores of any size come apart quickly."""
    scores = inside(block)
    first, last = (each.view(np.int64)[scores.cells] for each in (low, high))
    part = (scores.values.view(np.int64) - first) // ((last - first) // parts + 1)
    return scores.moved(scores.cells * parts + part)


def _fetched(blocks: SetBlocks, of: Callable[[SetBlock], _Scores]) -> tuple[Bins, Ints]:
    """Return a bin for each distinct score in each cell; and the bins' cells."""
    scores = blocks.reduce(of, _Scores.joined)
    scores = scores[np.lexsort([scores.values, scores.cells])]
    is_new = (np.diff(scores.cells, prepend=-1) != 0) | (np.diff(scores.values, prepend=-1) != 0)
    sides, values = 2 * (np.cumsum(is_new) - 1) + scores.is_true, scores.values[is_new]
    sums = (tally(sides, x, 2 * len(values)).reshape(-1, 2) for x in (scores.weights, None))
    return Bins(values, values, *sums), scores.cells[is_new]


def _binned(blocks: SetBlocks, of: Callable[[SetBlock], _Scores], size: int) -> tuple[Bins, Ints]:
    """Return a bin for each cell that has scores; and the bins' cells."""
    histogram = partial(_histogram, size)
    bins = histogram([blocks.reduce(of, histogram)])
    cells = np.flatnonzero(bins.low <= bins.high)
    return bins[cells], cells


def _histogram(size: int, parts: list[_Scores | Bins]) -> Bins:
    low, high = np.full(size, np.inf), np.full(size, -np.inf)
    weights, rows = np.zeros((2, 2 * size))
    for part in parts:
        if isinstance(part, Bins):
            low, high = np.minimum(low, part.low), np.maximum(high, part.high)
            weights, rows = weights + part.weights.ravel(), rows + part.rows.ravel()
            continue
        np.minimum.at(low, part.cells, part.values)
        np.maximum.at(high, part.cells, part.values)
        np.add.at(weights, sides := 2 * part.cells + part.is_true, part.weights)
        np.add.at(rows, sides, 1.0)
    return Bins(low, high, weights.reshape(-1, 2), rows.reshape(-1, 2))


def _in_order(*parts: tuple[Bins, Ints]) -> tuple[Bins, Ints]:
    columns = zip(*((x.low, x.high, x.weights, x.rows, owners) for x, owners in parts), strict=True)
    low, high, weights, rows, owners = map(np.concatenate, columns)
    order = np.argsort(owners + 1j * low, kind="stable")  # merges the sorted runs
    return Bins(low, high, weights, rows)[order], owners[order]
