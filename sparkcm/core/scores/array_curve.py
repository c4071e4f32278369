"""The two-class curve of scores in memory. Blocks are sorted one by one, and no copy is kept."""

from collections.abc import Iterable, Iterator, Sequence
from functools import partial, reduce

import numpy as np

from sparkcm.core.arrays import Floats, Ints
from sparkcm.core.runtime.threads import in_threads
from sparkcm.core.scores.blocks import Block
from sparkcm.core.scores.curve import MOST_CELLS, Bins

_SAMPLED_BLOCKS, _JOINED_BLOCKS = 8, 6
_HALF = np.array([0.5, np.nextafter(0.5, 1)])  # ½ has a bin of its own, for the most probable class

Side = tuple[Floats, Floats]
"""The scores of one class in one group, ascending, and their weights."""


class ArrayCurve:
    _COARSE_BINS, _MOST_CUTS = 8_192, 200_000

    def __init__(self, blocks: Sequence[Block], scored: int, groups: int | None = None) -> None:
        self._blocks, self._scored, self._groups = blocks, scored, groups
        self._width = 2 * (groups or 1)
        self.coarse = self._bins(blocks, _HALF).thinned()

    def refine(self, bins: Bins) -> Bins:
        def inside(block: Block) -> Block:
            scores = self._scores(block)
            rows = np.flatnonzero((scores >= bins.low[0]) & (scores <= bins.high[-1]))
            return block[rows[bins.holds(scores[rows])]]

        rows = Block.joined(list(in_threads(inside, self._blocks)))
        if len(rows) > self._MOST_CUTS:
            return self._bins([rows], np.r_[bins.low, bins.high])
        return bins.split_by(self._scores(rows), self._sides(rows), rows.weights)

    def _bins(self, blocks: Sequence[Block], starts: Floats) -> Bins:
        """Return bins that start at these scores, and at each side's quantiles in a few blocks."""
        runs = [blocks[at : at + _JOINED_BLOCKS] for at in range(0, len(blocks), _JOINED_BLOCKS)]
        sides: list[Iterable[Side]] = list(map(self._sorted_sides, runs))
        if len(runs) == 1:  # one sort then serves for the edges too
            few = sides = [list(sides[0])]
        else:
            few = [self._sorted_sides([x]) for x in blocks[:: -(-len(blocks) // _SAMPLED_BLOCKS)]]
        a_side = max(min(2 * self._COARSE_BINS, MOST_CELLS // self._width) // self._width, 1)
        quantiles = (x[:: len(x) * len(few) // a_side + 1].copy() for each in few for x, _ in each)
        edges = np.unique(np.concatenate([[-np.inf], starts, *quantiles]))

        low, high, weights, rows = reduce(
            _combined, in_threads(partial(self._binned, edges), sides)
        )
        used = np.nonzero(rows)
        return Bins.of_cells(low[used], high[used], used[0], weights[used], rows[used], self._width)

    def _binned(self, edges: Floats, sides: Iterable[Side]) -> Floats:
        """Return, by side and bin, the least score, the greatest, the weight and the rows."""
        cells = np.zeros((4, self._width, len(edges)))
        cells[0], cells[1] = np.inf, -np.inf
        for side, (scores, weights) in enumerate(sides):
            bounds = np.r_[np.searchsorted(scores, edges), len(scores)]
            used = np.flatnonzero(np.diff(bounds))
            starts, ends = bounds[used], bounds[used + 1]
            rows = ends - starts
            sums = np.add.reduceat(weights, starts) if weights.ndim else rows * weights
            cells[:, side, used] = scores[starts], scores[ends - 1], sums, rows
        return cells

    def _sorted_sides(self, blocks: Sequence[Block]) -> Iterator[Side]:
        """Sort each side's scores.

        Weights that are all equal are given as one number: a sort then beats an argsort.
        """
        sides, weight = list(map(self._sides, blocks)), blocks[0].weights[0]
        are_equal = all((each.weights == weight).all() for each in blocks)
        for side in range(self._width):
            parts = [(x, own == side) for x, own in zip(blocks, sides, strict=True)]
            scores = np.concatenate([self._scores(each).compress(rows) for each, rows in parts])
            if are_equal:
                scores.sort()
                yield scores, weight
            else:
                order = np.argsort(scores)
                weights = np.concatenate([each.weights.compress(rows) for each, rows in parts])
                yield scores[order], weights[order]

    def _scores(self, block: Block) -> Floats:
        return block.scores[:, 0 if block.width == 1 else self._scored]

    def _sides(self, block: Block) -> Ints:
        sides = (block.labels == self._scored).view(np.int8)
        return 2 * block.groups + sides if self._groups and block.groups is not None else sides


def _combined(one: Floats, other: Floats) -> Floats:
    extremes = np.minimum(one[0], other[0]), np.maximum(one[1], other[1])
    return np.stack([*extremes, *(one[2:] + other[2:])])
