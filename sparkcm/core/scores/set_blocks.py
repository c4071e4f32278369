"""Scored rows, and passes over them. Nothing here has a cell for a label that has no score."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Protocol, TypeVar

import numpy as np

from sparkcm.core.arrays import Flags, Floats, Ints, tally
from sparkcm.core.inputs.score_arrays import MAX_PROBABILITY
from sparkcm.core.inputs.sparse_rows import SparseRows, are_among, rows_of, rows_with, stacked
from sparkcm.core.labels import Label
from sparkcm.core.metrics.label_sets import NO_AND_YES
from sparkcm.core.runtime.batching import merged
from sparkcm.core.runtime.hashing import hashed
from sparkcm.core.runtime.threads import in_threads
from sparkcm.core.scores.array_scores import ArrayScores
from sparkcm.core.scores.blocks import Block
from sparkcm.core.scores.source import Scores

T = TypeVar("T")

ENTRIES_A_BLOCK = 2**19
PROBABILITY_FAULT = "A probability is missing, NaN, negative or above 1"
INDICATOR_FAULT = "A label is missing, or is neither 0 nor 1,"

Fault = tuple[str, str]
"""What is wrong, and where."""


@dataclass(frozen=True, eq=False)
class SetBlock:
    """Valid rows. In `scores` and in `truth`, the labels of a row ascend."""

    scores: SparseRows
    truth: SparseRows
    weights: Floats
    width: int  # how many labels there are; 0 if no row tells
    ids: Ints | None = None  # hashed
    faults: Mapping[Fault, int] = field(default_factory=dict)  # the rows that were left out
    groups: Ints | None = None
    rival: SparseRows | None = None  # a baseline's labels, in place of the most probable
    rival_reviews: Flags | None = None

    def __len__(self) -> int:
        return len(self.weights)

    @cached_property
    def is_true(self) -> Flags:
        """Whether each score's row has that label."""
        return are_among(self.scores, self.truth)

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

    def with_scores(self, scores: SparseRows) -> "SetBlock":
        return self if scores is self.scores else replace(self, scores=scores)

    def take(self, rows: Ints) -> "SetBlock":
        return replace(
            self,
            scores=rows_of(self.scores, rows),
            truth=rows_of(self.truth, rows),
            weights=self.weights[rows],
            ids=None if self.ids is None else self.ids[rows],
            groups=None if self.groups is None else self.groups[rows],
            rival=self.rival and rows_of(self.rival, rows),
            rival_reviews=None if self.rival_reviews is None else self.rival_reviews[rows],
        )

    def without(self, checks: Mapping[Fault, Flags]) -> "SetBlock":
        """Leave out the rows that fail a check, and count each once."""
        valid, faults = passing_rows(checks)
        return replace(self if valid.all() else self.take(np.flatnonzero(valid)), faults=faults)

    def pairs(self, label: int | None) -> Block:
        """Return pairs of a row and a label as rows of two classes: one label's, or all.

        A pair without a score has the score 0. Of all labels, a row's unscored pairs make at most
        two weighted rows, so sparse scores stay sparse; and a row's pairs share its key as an id.
        """
        block = self if self.weights.all() else self.take(np.flatnonzero(self.weights))
        scores, truth, size = block.scores, block.truth, len(block)
        if label is not None:
            values = tally(scores.row_numbers(), scores.values * (scores.indices == label), size)
            has = rows_with(truth, truth.indices == label).astype(np.int8)
            return Block(values[:, None], has, block.weights, block.groups, block.ids)
        owners = scores.row_numbers()
        missed = np.diff(truth.offsets) - tally(owners, block.is_true, size)
        copies = np.r_[np.ones(len(owners)), missed, block.width - np.diff(scores.offsets) - missed]
        owners = np.r_[owners, np.arange(size), np.arange(size)]
        every = Block(
            np.r_[scores.values, np.zeros(2 * size)][:, None],
            np.r_[block.is_true, np.ones(size), np.zeros(size)].astype(np.int8),
            block.weights[owners] * copies,
            None if block.groups is None else block.groups[owners],
            block.keys[owners],
        )
        return every[np.flatnonzero(copies)]

    @staticmethod
    def joined(blocks: Sequence["SetBlock"]) -> "SetBlock":
        return SetBlock(
            stacked([each.scores for each in blocks]),
            stacked([each.truth for each in blocks]),
            np.concatenate([each.weights for each in blocks]),
            max(each.width for each in blocks),
        )


class SetBlocks(Protocol):
    """All scored rows, wherever they are."""

    @property
    def passes(self) -> int: ...

    def reduce(self, of: Callable[[SetBlock], T], merge: Callable[[list[T]], T]) -> T:
        """Summarise every block and merge the summaries, in one pass."""

    def mapped(self, change: Callable[[SetBlock], SetBlock]) -> "SetBlocks":
        """Return the same rows with each block changed."""

    def pairs(self, label: int | None, groups: tuple[Label, ...]) -> Scores:
        """Return `SetBlock.pairs` of all rows, for the searches of two classes."""


@dataclass
class ArrayBlocks:
    """Blocks that are all in this process."""

    blocks: Sequence[SetBlock]
    passes: int = 0

    def reduce(self, of: Callable[[SetBlock], T], merge: Callable[[list[T]], T]) -> T:
        self.passes += 1
        return merged(in_threads(of, self.blocks), merge)[0]

    def mapped(self, change: Callable[[SetBlock], SetBlock]) -> "ArrayBlocks":
        return ArrayBlocks(list(in_threads(change, self.blocks)))

    def pairs(self, label: int | None, groups: tuple[Label, ...]) -> Scores:
        rows = Block.joined([each.pairs(label) for each in self.blocks])
        scores = ArrayScores.of_valid(rows.scores, rows.labels, rows.weights, NO_AND_YES)
        return replace(scores, blocks=[rows], groups=groups)


@dataclass(frozen=True, eq=False)
class SparseSums:
    """A long table of sums. A block names just the cells that it adds to."""

    size: int
    cells: Ints | None  # None: `amounts` is the whole table
    amounts: Floats

    @staticmethod
    def of(size: int, parts: Iterable[tuple[Ints, Floats]]) -> "SparseSums":
        cells, amounts = map(np.concatenate, zip(*parts, strict=True))
        if len(cells) < size:
            return SparseSums(size, cells, amounts)
        return SparseSums(size, None, tally(cells, amounts, size))

    @staticmethod
    def merged(parts: list["SparseSums"]) -> "SparseSums":
        table = np.zeros(parts[0].size)
        for part in parts:
            if part.cells is None:
                table += part.amounts
            else:
                np.add.at(table, part.cells, part.amounts)
        return SparseSums(len(table), None, table)

    @property
    def table(self) -> Floats:
        return SparseSums.merged([self]).amounts


def passing_rows(checks: Mapping[Fault, Flags]) -> tuple[Flags, dict[Fault, int]]:
    """Mark the rows that pass, and count those that each check was the first to fail."""
    valid, faults = np.full(len(next(iter(checks.values()))), True), {}
    for fault, rows in checks.items():
        if count := int(np.count_nonzero(rows & valid)):
            faults[fault] = count
        valid &= ~rows
    return valid, faults


def bad_weights(weights: Floats) -> Flags:
    return ~(np.isfinite(weights) & (weights >= 0))


def invalid_probabilities(scores: SparseRows) -> Flags:
    values = scores.values
    if values.min(initial=0) >= 0 and values.max(initial=0) <= MAX_PROBABILITY:
        return np.full(len(scores), False)
    return rows_with(scores, ~((values >= 0) & (values <= MAX_PROBABILITY)))


def row_ranges(rows: int, entries_a_row: float) -> Iterator[slice]:
    """Yield ranges of about a block's size each; at least one, even of no rows."""
    step = max(int(ENTRIES_A_BLOCK / max(entries_a_row, 1)), 1)
    return (slice(start, min(start + step, rows)) for start in range(0, max(rows, 1), step))
