"""Counts by range of the rows' gain, from which the effect of any capacity for review follows."""

from dataclasses import dataclass

import numpy as np

from sparkcm.core.arrays import Floats, Ints
from sparkcm.core.inputs.actions import REVIEWED, Actions
from sparkcm.core.rules.policy import Acts
from sparkcm.core.scores.blocks import Block

_LEAST, _GREATEST = 2.0**-24 / 3, 2.0**40 / 3  # thirds, so that no round gain lies on an edge
_CELLS_IN_ALL = 2**20


@dataclass(frozen=True)
class GainGrid:
    """Bins that are about even in the logarithm, with one more for all below and one for above."""

    size: int
    low: float = _LEAST
    high: float = _GREATEST

    @staticmethod
    def fitting(actions: Actions, most: int) -> "GainGrid":
        return GainGrid(int(np.clip(_CELLS_IN_ALL // (actions.classes * actions.width), 4, most)))

    def edge(self, place: int) -> float:
        """Return the least gain of that bin."""
        bits = _bits(self.low) + (place - 1) * self._step
        return float(np.int64(bits).view(np.float64))

    def inside(self, place: int) -> "GainGrid":
        return GainGrid(self.size, self.edge(place), self.edge(place + 1))

    def sums(self, actions: Actions, block: Block, automatic: Acts, gains: Floats) -> Floats:
        """Return matrices of shape (2, bins, true, wide): with a bin's rows decided, and
        reviewed.
        """
        rest = block.amounts, self.places(gains), self.size + 2
        decided = [actions.tally(block.labels, x, block.weights * s, *rest) for s, x in automatic]
        reviewed = actions.tally(block.labels, actions.choices, block.weights, *rest)
        return np.stack([np.sum(decided, axis=0), reviewed])

    @property
    def _step(self) -> int:
        return -(-(_bits(self.high) - _bits(self.low)) // self.size)

    def places(self, gains: Floats) -> Ints:
        bits = np.maximum(
            gains.view(np.int64), 0
        )  # positive doubles are in the order of their bits
        return ((bits - _bits(self.low)) // self._step + 1).clip(0, self.size + 1)


def reviewing_from(sums: Floats) -> tuple[Floats, Floats]:
    """Return, for each bin, and one more, the matrix if all from there up is reviewed; and how
    much.
    """
    changes = np.cumsum((sums[1] - sums[0])[::-1], axis=0)[::-1]
    counts = sums[0].sum(axis=0) + np.concatenate([changes, np.zeros_like(changes[:1])])
    return counts, counts[..., REVIEWED].sum(axis=-1)


def _bits(value: float) -> int:
    return int(np.float64(value).view(np.int64))
