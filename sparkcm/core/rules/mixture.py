"""Several atoms, of which each row draws one."""

from dataclasses import dataclass

import numpy as np

from sparkcm.core.arrays import Floats, Ints
from sparkcm.core.rules.kinds.base import Atom

Plan = tuple[Atom, ...]
"""An atom for each group, or just one for them all."""


@dataclass(frozen=True)
class Mixture:
    """A mixture holds atoms, and the share of rows that each decides. Usually there is one."""

    atoms: tuple[Atom, ...]
    shares: tuple[float, ...] = (1.0,)

    @property
    def cuts(self) -> Floats:
        """A draw belongs to the first atom whose cut is above it, or else to the last atom."""
        return np.cumsum(self.shares)[:-1]

    def decide(self, scores: Floats, draws: Floats) -> Ints:
        if len(self.atoms) == 1:
            return self.atoms[0].decide(scores)
        drawn = np.searchsorted(self.cuts, draws, side="right")
        decisions = np.empty(len(scores), dtype=np.intp)
        for index in np.unique(drawn):
            rows = drawn == index
            decisions[rows] = self.atoms[index].decide(scores[rows])
        return decisions
