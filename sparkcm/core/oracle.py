"""The oracle: the only way in which a solver sees the rows, wherever they are."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from sparkcm.core.arrays import Floats
from sparkcm.core.atoms import Atom
from sparkcm.core.blocks import Block, Statistic, confusions

# The most numbers that one pass returns, which bounds the driver's memory with many classes.
_CELLS_A_PASS = 2**23


class Oracle(Protocol):
    @property
    def is_remote(self) -> bool:
        """Is a pass a Spark job, so that it pays to ask seldom and in batches?"""

    def count(self, atoms: Sequence[Atom]) -> Floats:
        """The confusion matrix of each atom, in one pass."""

    def total(self, statistic: Statistic, purpose: str) -> Floats:
        """The sum of `statistic` over all rows, in one pass."""


@dataclass(frozen=True)
class ArrayOracle:
    block: Block
    is_remote: bool = False

    def count(self, atoms: Sequence[Atom]) -> Floats:
        return confusions(atoms, self.block)

    def total(self, statistic: Statistic, purpose: str) -> Floats:
        return statistic(self.block)


class Ledger:
    """The confusion matrices of the atoms that an oracle has counted. None is counted twice."""

    def __init__(self, oracle: Oracle, classes: int) -> None:
        self.oracle = oracle
        self.counts: dict[Atom, Floats] = {}
        self.batch = max(_CELLS_A_PASS // classes**2, 2)

    def count(self, atoms: Iterable[Atom]) -> list[Floats]:
        atoms = list(atoms)
        new = [atom for atom in dict.fromkeys(atoms) if atom not in self.counts]
        for start in range(0, len(new), self.batch):
            batch = new[start : start + self.batch]
            counts = self.oracle.count(batch)
            self.counts.update(zip(batch, map(np.array, counts), strict=True))
        return [self.counts[atom] for atom in atoms]

    def keep(self, atoms: Iterable[Atom]) -> None:
        """Forget the others, to free their memory."""
        self.counts = {atom: self.counts[atom] for atom in atoms}
