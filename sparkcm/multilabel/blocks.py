"""Scored rows, and passes over them. Nothing here has a cell for a label that has no score."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, Protocol, TypeVar

import numpy as np
import pyarrow as pa

from sparkcm.core.arrays import Flags, Floats, Ints, tally
from sparkcm.core.scores.matrix import MAX_PROBABILITY
from sparkcm.core.threads import in_threads
from sparkcm.table.hashing import hashed
from sparkcm.table.kernels import Summary, merged
from sparkcm.table.sparse_rows import SparseRows
from sparkcm.table.vectors import ones

if TYPE_CHECKING:
    from sparkcm.engines.rows import Rows

T = TypeVar("T")

MAX_LABELS = 100_000
ENTRIES_A_BLOCK = 2**19
SCORE_FAULT = "A probability is missing, NaN, negative or above 1"
INDICATOR_FAULT = "A label is missing, or is neither 0 nor 1,"

Fault = tuple[str, str]
"""What is wrong, and where."""


@dataclass(frozen=True, eq=False)
class Block:
    """Valid rows. In `scores` and in `truth`, the labels of a row ascend."""

    scores: SparseRows
    truth: SparseRows
    weights: Floats
    width: int  # how many labels there are; 0 if no row tells
    ids: Ints | None = None  # hashed
    faults: Mapping[Fault, int] = field(default_factory=dict)  # the rows that were left out

    def __len__(self) -> int:
        return len(self.weights)

    @cached_property
    def is_true(self) -> Flags:
        """For each score: has its row that label?"""
        scored, true = pair_keys(self.scores), pair_keys(self.truth)
        flags = np.full(len(scored), False)
        if len(scored):
            places = np.searchsorted(scored, true).clip(max=len(scored) - 1)
            flags[places[scored[places] == true]] = True
        return flags

    @property
    def keys(self) -> Ints:
        """The ids, or else a number that a row's own scores and labels give, wherever it stands."""
        if self.ids is not None:
            return self.ids
        sums = [
            np.add.reduceat(np.r_[values, 0], rows.offsets[:-1]) * (np.diff(rows.offsets) > 0)
            for rows, values in (
                (self.scores, self.scores.values),
                (self.truth, self.truth.indices + 1),
            )
        ]
        return hashed(sums[0].astype(np.float32), sums[1].astype(np.uint64)).view(np.int64)

    def with_scores(self, scores: SparseRows) -> "Block":
        return self if scores is self.scores else replace(self, scores=scores)

    def take(self, rows: Ints) -> "Block":
        return replace(
            self,
            scores=rows_of(self.scores, rows),
            truth=rows_of(self.truth, rows),
            weights=self.weights[rows],
            ids=None if self.ids is None else self.ids[rows],
        )

    def without(self, checks: Mapping[Fault, Flags]) -> "Block":
        """Less the rows that fail a check, each counted once."""
        valid, faults = valid_rows(checks)
        return replace(self if valid.all() else self.take(np.flatnonzero(valid)), faults=faults)

    @staticmethod
    def joined(blocks: Sequence["Block"]) -> "Block":
        return Block(
            stacked([each.scores for each in blocks]),
            stacked([each.truth for each in blocks]),
            np.concatenate([each.weights for each in blocks]),
            max(each.width for each in blocks),
        )


class Blocks(Protocol):
    """All scored rows, wherever they are."""

    @property
    def passes(self) -> int: ...

    def reduce(self, of: Callable[[Block], T], merge: Callable[[list[T]], T]) -> T:
        """One pass."""


@dataclass
class ArrayBlocks:
    blocks: Sequence[Block]
    passes: int = 0

    def reduce(self, of: Callable[[Block], T], merge: Callable[[list[T]], T]) -> T:
        self.passes += 1
        return merged(in_threads(of, self.blocks), merge)[0]


@dataclass
class EngineBlocks:
    """`read` gives at least one block for each batch."""

    rows: "Rows"
    read: Callable[[pa.RecordBatch], Iterable[Block]]
    passes: int = 0

    def reduce(self, of: Callable[[Block], T], merge: Callable[[list[T]], T]) -> T:
        self.passes += 1
        return self.rows.reduce(Summary(partial(_of_batch, self.read, of, merge), merge))


def _of_batch(
    read: Callable[[pa.RecordBatch], Iterable[Block]],
    of: Callable[[Block], T],
    merge: Callable[[list[T]], T],
    batch: pa.RecordBatch,
) -> T:
    return merged(map(of, read(batch)), merge)[0]


@dataclass(frozen=True, eq=False)
class Sums:
    """A long table of sums. A block names just the cells that it adds to."""

    size: int
    cells: Ints | None  # None: `amounts` is the whole table
    amounts: Floats

    @staticmethod
    def of(size: int, parts: Iterable[tuple[Ints, Floats]]) -> "Sums":
        cells, amounts = map(np.concatenate, zip(*parts, strict=True))
        if len(cells) < size:
            return Sums(size, cells, amounts)
        return Sums(size, None, tally(cells, amounts, size))

    @staticmethod
    def merged(parts: list["Sums"]) -> "Sums":
        table = np.zeros(parts[0].size)
        for part in parts:
            if part.cells is None:
                table += part.amounts
            else:
                np.add.at(table, part.cells, part.amounts)
        return Sums(len(table), None, table)

    @property
    def table(self) -> Floats:
        return Sums.merged([self]).amounts


def valid_rows(checks: Mapping[Fault, Flags]) -> tuple[Flags, dict[Fault, int]]:
    """And how many rows each check was the first to fail."""
    valid, faults = np.full(len(next(iter(checks.values()))), True), {}
    for fault, rows in checks.items():
        if count := int(np.count_nonzero(rows & valid)):
            faults[fault] = count
        valid &= ~rows
    return valid, faults


def bad_weights(weights: Floats) -> Flags:
    return ~(np.isfinite(weights) & (weights >= 0))


def invalid_scores(scores: SparseRows) -> Flags:
    values = scores.values
    if values.min(initial=0) >= 0 and values.max(initial=0) <= MAX_PROBABILITY:
        return np.full(len(scores), False)
    return rows_with(scores, ~((values >= 0) & (values <= MAX_PROBABILITY)))


def rows_with(rows: SparseRows, entries: Flags) -> Flags:
    """The rows that own any of the marked entries."""
    return np.diff(np.flatnonzero(entries).searchsorted(rows.offsets)) > 0


def pair_keys(rows: SparseRows) -> Ints:
    """A number for each entry, which ascends with its row and then with its label."""
    return np.repeat(np.arange(len(rows)) << 32, np.diff(rows.offsets)) + rows.indices


def ascending(rows: SparseRows) -> SparseRows:
    """With each row's labels in order. Of a label that is repeated, the first entry stays."""
    falls = np.r_[False, rows.indices[1:] <= rows.indices[:-1], False]
    falls[rows.offsets] = False
    if not falls.any():
        return rows
    keys = pair_keys(rows)
    order = np.argsort(keys, kind="stable")
    ordered = SparseRows(rows.offsets, rows.indices[order], rows.values[order])
    return ordered.where(np.r_[True, np.diff(keys[order]) > 0])


def label_sets(offsets: Ints, labels: Ints) -> SparseRows:
    return SparseRows(offsets, labels.astype(np.int32, copy=False), ones(len(labels)))


def of_matrix(matrix: Floats) -> SparseRows:
    return SparseRows.of_slots(np.broadcast_to(np.arange(matrix.shape[1]), matrix.shape), matrix)


def rows_of(rows: SparseRows, chosen: Ints) -> SparseRows:
    lengths = np.diff(rows.offsets)[chosen]
    offsets = np.r_[0, np.cumsum(lengths)]
    entries = np.arange(offsets[-1]) + np.repeat(rows.offsets[chosen] - offsets[:-1], lengths)
    return SparseRows(offsets, rows.indices[entries], rows.values[entries])


def row_ranges(rows: int, entries_a_row: float) -> Iterator[slice]:
    """Of about a block's size each; at least one, even of no rows."""
    step = max(int(ENTRIES_A_BLOCK / max(entries_a_row, 1)), 1)
    return (slice(start, min(start + step, rows)) for start in range(0, max(rows, 1), step))


def stacked(parts: Sequence[SparseRows]) -> SparseRows:
    return SparseRows(
        np.r_[0, np.cumsum(np.concatenate([np.diff(each.offsets) for each in parts]))],
        np.concatenate([each.indices for each in parts]),
        np.concatenate([each.values for each in parts]),
    )
