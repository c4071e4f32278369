"""Exact line searches on one class's weight at a time, for rows that are in memory."""

from dataclasses import dataclass

import numpy as np

from sparkcm.core.arrays import Floats, Ints, tally
from sparkcm.core.rules.kinds.base import Atom
from sparkcm.core.rules.kinds.class_weights import ClassWeights
from sparkcm.core.scores.blocks import Block
from sparkcm.core.scores.class_counts import FEW_ROWS
from sparkcm.core.scores.oracle import ArrayOracle
from sparkcm.core.search.unconstrained.oracle_problem import TIE, OracleProblem

_CELLS_A_LINE = 2**17
_MOST_WORK = 60_000_000  # scores looked at, in all lines together
_MOST_STARTS, _MOST_SWEEPS = 16, 8


def polished(problem: OracleProblem, start: Atom) -> list[Atom]:
    """Return the best weights found from `start` and from places near it; none if that would be
    slow.

    Soft counts miss the last few rows that a weight can win. Those matter only while rows are
    few, and then these searches are cheap. A rare class's weight would only fit noise.
    """
    oracle, free = problem.rough.oracle, np.flatnonzero(problem.rough_rows >= FEW_ROWS)
    if not (isinstance(oracle, ArrayOracle) and isinstance(start, ClassWeights) and len(free)):
        return []
    count, rows = len(start.weights), sum(map(len, oracle.blocks))
    sweeps = _MOST_WORK // (len(free) * (rows * (count + 20) + 4 * _CELLS_A_LINE))
    if not problem.may_polish or problem.is_sampled or sweeps < 1 or start.offsets:
        return []
    lines, random = (
        _Lines(problem, Block.joined(oracle.blocks)),
        np.random.default_rng(problem.seed),
    )
    best, reached = np.log(np.maximum(start.weights, 1e-300)), -np.inf
    for attempt in range(_MOST_STARTS):
        position, value = best.copy(), -np.inf
        position[free] += (
            random.normal(0, 0.25 * bool(attempt), len(free)) / problem.tempering.power
        )
        for _ in range(min(_MOST_SWEEPS, sweeps)):
            before, sweeps = value, sweeps - 1
            for label in random.permutation(free):
                position[label], value = lines.best(position, label)
            if not value > before + TIE:
                break
        if value > reached + TIE:
            best, reached = position, value
    return [ClassWeights.of(np.exp(best - best.max()))]


@dataclass
class _Lines:
    problem: OracleProblem
    block: Block

    def __post_init__(self) -> None:
        self._logs = np.log(np.maximum(self.block.scores, 1e-300))

    def best(self, position: Floats, label: int) -> tuple[float, float]:
        """Return the best log weight for this class with the others as they are, and its merit."""
        gains = self._logs + position
        gains[:, label] = -np.inf
        rivals = gains.argmax(axis=1)
        # The log weight from which each row goes to this class.
        prices = gains[np.arange(len(gains)), rivals] - self._logs[:, label]
        cuts = self._cuts(prices, position[label])
        merits = self.problem.metric.merit(self._counts(label, rivals, prices, cuts))
        tied = cuts[merits >= merits.max() - TIE]
        return float(tied[np.abs(tied - position[label]).argmin()]), float(merits.max())

    def _cuts(self, prices: Floats, current: float) -> Floats:
        """Return cuts between neighbouring prices: all near the current one, and some further."""
        distinct = np.unique(prices.round(9))
        middles = distinct[1:] / 2 + distinct[:-1] / 2
        side = max(_CELLS_A_LINE // self.block.width**2 // 4, 8)
        steps = np.r_[:side, np.geomspace(side, len(distinct) + side, side).astype(int)]
        places = middles.searchsorted(current) + np.r_[-1 - steps, steps]
        return np.unique(np.r_[middles[places[(places >= 0) & (places < len(middles))]], current])

    def _counts(self, label: int, rivals: Ints, prices: Floats, cuts: Floats) -> Floats:
        """Return the matrix at each cut, where the rows with a lower price go to this class."""
        block, count, size = self.block, self.block.width, len(cuts) + 1
        cells = (cuts.searchsorted(prices) * count + block.labels) * count + rivals
        moves = tally(cells, block.weights, size * count**2).reshape(size, count, count)
        moved = np.cumsum(moves, axis=0)
        counts = moved[-1] - moved
        counts[..., label] = moved.sum(axis=-1)
        return counts[:-1]
