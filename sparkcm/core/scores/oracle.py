"""The oracle: the only way in which a solver sees the rows, wherever they are."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial, reduce
from operator import iadd
from typing import Generic, Protocol, TypeVar

import numpy as np

from sparkcm.core.arrays import Floats
from sparkcm.core.rules.kinds.base import Atom
from sparkcm.core.runtime.batching import gathered
from sparkcm.core.runtime.threads import in_threads, serial_blas
from sparkcm.core.scores.blocks import Block, Statistic, confusions

# The most numbers that one pass returns, which bounds the driver's memory with many classes.
_CELLS_A_PASS = 2**23
_CELLS_A_BLOCK = 2**20

Key = TypeVar("Key")
Asked = TypeVar("Asked", contravariant=True)


class Oracle(Protocol):
    @property
    def is_remote(self) -> bool:
        """Whether a pass is a Spark job, so that it pays to ask seldom and in batches."""

    def count(self, atoms: Sequence[Atom]) -> Floats:
        """Return the confusion matrix of each atom, in one pass."""

    def total(self, statistic: Statistic, purpose: str) -> Floats:
        """Return the sum of `statistic` over all rows, in one pass."""


@dataclass(frozen=True)
class ArrayOracle:
    blocks: Sequence[Block]
    is_remote: bool = False

    def count(self, atoms: Sequence[Atom]) -> Floats:
        return self.total(partial(confusions, atoms), "count")

    def total(self, statistic: Statistic, purpose: str) -> Floats:
        if len(self.blocks) == 1:
            return statistic(self.blocks[0])
        with serial_blas():
            return reduce(iadd, in_threads(statistic, self.blocks))


def changed(oracle: Oracle, change: Callable[[Block], Block]) -> Oracle:
    """Return the oracle of the same rows with other scores or weights."""
    if isinstance(oracle, ArrayOracle):
        return ArrayOracle(list(map(change, oracle.blocks)))
    return _ChangedOracle(oracle, change)


@dataclass(frozen=True)
class _ChangedOracle:
    inner: Oracle
    change: Callable[[Block], Block]
    is_remote: bool = True

    def count(self, atoms: Sequence[Atom]) -> Floats:
        return self.total(partial(confusions, atoms), f"count {len(atoms)} rules")

    def total(self, statistic: Statistic, purpose: str) -> Floats:
        return self.inner.total(partial(_after, self.change, statistic), purpose)


def _after(change: Callable[[Block], Block], statistic: Statistic, block: Block) -> Floats:
    return statistic(change(block))


def resized(blocks: Sequence[Block]) -> Sequence[Block]:
    """Cut or joined to a size that is worth a thread, and dwarfs the matrices summed."""
    width = max(blocks[0].width, 2)
    rows, pieces = max(_CELLS_A_BLOCK // width, 8 * width), list[Block]()
    for block in blocks:
        step = -(-len(block) // max(len(block) // rows, 1))
        pieces += [block[start : start + step] for start in range(0, len(block), step or 1)]
    return list(map(Block.joined, gathered(pieces, len, rows // 4))) or blocks


class Counter(Protocol[Asked]):
    def count(self, atoms: Sequence[Asked], /) -> Floats: ...


class Ledger(Generic[Key]):
    """The matrices of the atoms or plans that have been counted. None is counted twice."""

    def __init__(self, counter: Counter[Key], cells: int) -> None:
        self._counter = counter
        self.counts: dict[Key, Floats] = {}
        self.watch: Callable[[Floats], None] = lambda counts: None
        self.batch = max(_CELLS_A_PASS // cells, 2)

    def count(self, atoms: Iterable[Key]) -> list[Floats]:
        atoms = list(atoms)
        new = [atom for atom in dict.fromkeys(atoms) if atom not in self.counts]
        for start in range(0, len(new), self.batch):
            batch = new[start : start + self.batch]
            counts = self._counter.count(batch)
            self.watch(counts)
            self.counts.update(zip(batch, map(np.array, counts), strict=True))
        return [self.counts[atom] for atom in atoms]

    def keep(self, atoms: Iterable[Key]) -> None:
        """Forget the others, to free their memory."""
        self.counts = {atom: self.counts[atom] for atom in atoms}


class AtomLedger(Ledger[Atom]):
    def __init__(self, oracle: Oracle, classes: int) -> None:
        super().__init__(oracle, classes**2)
        self.oracle = oracle
