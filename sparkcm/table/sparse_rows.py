"""A batch of vectors as three flat arrays, and its way to and from Arrow."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from sparkcm.core.arrays import Flags, Floats
from sparkcm.table import cells
from sparkcm.table.vectors import (
    SPARSE,
    VECTOR,
    are_shared_ones,
    is_sparse,
    lists,
    offsets_of,
    ones,
)


@dataclass(frozen=True, eq=False)
class SparseRows:
    """Compressed sparse rows: row i owns the entries from `offsets[i]` up to `offsets[i + 1]`."""

    offsets: NDArray[np.integer]
    indices: NDArray[np.int32]
    values: Floats

    @staticmethod
    def from_arrow(vectors: pa.StructArray) -> "SparseRows":
        """The non-zero entries of sparse or dense vectors; a null vector has none."""
        _, _, index_lists, value_lists = vectors.flatten()
        offsets, indices = offsets_of(value_lists), index_lists.flatten().to_numpy()
        values = cells.doubles(value_lists.flatten())
        if len(indices) < len(values):
            # A dense vector stores no indices: they are its positions.
            lengths = np.diff(offsets)
            positions = (np.arange(len(values)) - np.repeat(offsets[:-1], lengths)).astype(np.int32)
            positions[np.repeat(is_sparse(vectors), lengths)] = indices
            indices = positions
        rows = SparseRows(offsets, indices, values)
        return rows if are_shared_ones(values) else rows.where(values != 0)

    @staticmethod
    def of_slots(indices: NDArray[np.integer], values: Floats) -> "SparseRows":
        """From two matrices with a row for each row. A value of 0 is no entry."""
        offsets = np.arange(len(values) + 1) * values.shape[1]
        rows = SparseRows(offsets, indices.astype(np.int32).ravel(), values.ravel())
        return rows.where(rows.values != 0)

    @staticmethod
    def side_by_side(parts: Sequence["SparseRows"], starts: Sequence[int]) -> "SparseRows":
        """Each part's indices count on from its start."""
        order = np.argsort(np.concatenate([part.row_numbers() for part in parts]), kind="stable")
        indices = [part.indices + np.int32(at) for part, at in zip(parts, starts, strict=True)]
        return SparseRows(
            np.sum([part.offsets for part in parts], axis=0),
            np.concatenate(indices)[order],
            np.concatenate([part.values for part in parts])[order],
        )

    def to_arrow(self, size: int, null: Flags | None = None) -> pa.StructArray:
        """Sparse vectors of this size."""
        parts = [
            pa.array(np.full(len(self), SPARSE, np.int8)),
            pa.array(np.full(len(self), size, np.int32)),
            lists(self.offsets, self.indices),
            lists(self.offsets, self.values),
        ]
        mask = None if null is None else pa.array(null)
        return pa.StructArray.from_arrays(parts, fields=list(VECTOR), mask=mask)

    def to_matrix(self, width: int) -> Floats:
        """For rows that are dense in all but their storage."""
        matrix = np.zeros((len(self), width))
        matrix[self.row_numbers(), self.indices] = self.values
        return matrix

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def row_numbers(self) -> NDArray[np.intp]:
        """The row of each entry."""
        return np.repeat(np.arange(len(self)), np.diff(self.offsets))

    def with_unit_length(self) -> "SparseRows":
        owners = self.row_numbers()
        lengths = np.sqrt(np.bincount(owners, self.values**2, len(self)))
        return SparseRows(
            self.offsets, self.indices, self.values / np.maximum(lengths, 1e-150)[owners]
        )

    def where(self, keep: Flags) -> "SparseRows":
        """The same rows with only the marked entries."""
        if keep.all():
            return self
        kept = np.flatnonzero(keep)
        values = ones(len(kept)) if are_shared_ones(self.values) else self.values[kept]
        return SparseRows(kept.searchsorted(self.offsets), self.indices[kept], values)
