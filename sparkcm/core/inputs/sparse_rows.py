"""A batch of vectors as three flat arrays."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np
from numpy.typing import NDArray

from sparkcm.core.arrays import Flags, Floats, Ints

_SHARED_ONES = 1 << 22


@dataclass(frozen=True, eq=False)
class SparseRows:
    """Compressed sparse rows: row i owns the entries from `offsets[i]` up to `offsets[i + 1]`."""

    offsets: NDArray[np.integer]
    indices: NDArray[np.int32]
    values: Floats

    @staticmethod
    def of_slots(indices: NDArray[np.integer], values: Floats) -> "SparseRows":
        """Build rows from a matrix of indices and one of values. A value of 0 is no entry."""
        offsets = np.arange(len(values) + 1) * values.shape[1]
        rows = SparseRows(offsets, indices.astype(np.int32).ravel(), values.ravel())
        return rows.where(rows.values != 0)

    @staticmethod
    def side_by_side(parts: Sequence["SparseRows"], starts: Sequence[int]) -> "SparseRows":
        """Join the parts' columns. Each part's indices count on from its start."""
        order = np.argsort(np.concatenate([part.row_numbers() for part in parts]), kind="stable")
        indices = [part.indices + np.int32(at) for part, at in zip(parts, starts, strict=True)]
        return SparseRows(
            np.sum([part.offsets for part in parts], axis=0),
            np.concatenate(indices)[order],
            np.concatenate([part.values for part in parts])[order],
        )

    def to_matrix(self, width: int) -> Floats:
        """Return the rows as a dense matrix.

        Use it only where they are dense in all but storage.
        """
        matrix = np.zeros((len(self), width))
        matrix[self.row_numbers(), self.indices] = self.values
        return matrix

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def row_numbers(self) -> NDArray[np.intp]:
        """Return the row of each entry."""
        return np.repeat(np.arange(len(self)), np.diff(self.offsets))

    def with_unit_length(self) -> "SparseRows":
        owners = self.row_numbers()
        lengths = np.sqrt(np.bincount(owners, self.values**2, len(self)))
        return SparseRows(
            self.offsets, self.indices, self.values / np.maximum(lengths, 1e-150)[owners]
        )

    def where(self, keep: Flags) -> "SparseRows":
        """Return the same rows with only the marked entries."""
        if keep.all():
            return self
        kept = np.flatnonzero(keep)
        values = ones(len(kept)) if are_shared_ones(self.values) else self.values[kept]
        return SparseRows(kept.searchsorted(self.offsets), self.indices[kept], values)


def ones(count: int) -> Floats:
    """Return values for binary features. All batches share them, so they take no memory or time."""
    return _shared_ones()[:count] if count <= _SHARED_ONES else np.ones(count)


def are_shared_ones(values: Floats) -> bool:
    return bool(_shared_ones.cache_info().currsize) and np.may_share_memory(values, _shared_ones())


@cache
def _shared_ones() -> Floats:
    values = np.ones(_SHARED_ONES)
    values.flags.writeable = False
    return values


def rows_with(rows: SparseRows, entries: Flags) -> Flags:
    """Return the rows that own any of the marked entries."""
    return np.diff(np.flatnonzero(entries).searchsorted(rows.offsets)) > 0


def pair_keys(rows: SparseRows) -> Ints:
    """Return a number for each entry, which ascends with its row and then with its label."""
    return np.repeat(np.arange(len(rows)) << 32, np.diff(rows.offsets)) + rows.indices


def ascending(rows: SparseRows) -> SparseRows:
    """Put each row's labels in order. Of a label that is repeated, the first entry stays."""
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


def stacked(parts: Sequence[SparseRows]) -> SparseRows:
    return SparseRows(
        np.r_[0, np.cumsum(np.concatenate([np.diff(each.offsets) for each in parts]))],
        np.concatenate([each.indices for each in parts]),
        np.concatenate([each.values for each in parts]),
    )


def are_among(entries: SparseRows, others: SparseRows) -> Flags:
    """Mark the entries whose row has the same index in `others`. Indices must ascend in both."""
    ours, theirs = pair_keys(entries), pair_keys(others)
    flags = np.full(len(ours), False)
    if len(ours):
        places = np.searchsorted(ours, theirs).clip(max=len(ours) - 1)
        flags[places[ours[places] == theirs]] = True
    return flags
