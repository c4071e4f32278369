"""A batch of ML vectors as three flat arrays, and its way to and from Arrow. No Spark here."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

_SPARSE, _DENSE = 0, 1  # the `type` field of the struct in which Spark stores a vector


@dataclass(frozen=True, eq=False)
class SparseRows:
    """Compressed sparse rows: row i owns the entries from `offsets[i]` up to `offsets[i + 1]`."""

    offsets: NDArray[np.integer]
    indices: NDArray[np.int32]
    values: NDArray[np.float64]

    @classmethod
    def from_arrow(cls, vectors: pa.StructArray) -> "SparseRows":
        """The non-zero entries of sparse or dense vectors; a null vector has none."""
        kinds, _, index_lists, value_lists = vectors.flatten()
        lengths = pc.list_value_length(value_lists).fill_null(0).to_numpy()
        offsets = np.concatenate([[0], np.cumsum(lengths)])
        indices = index_lists.flatten().to_numpy()
        values = value_lists.flatten().to_numpy()
        if len(indices) < len(values):
            # A dense vector stores no indices: they are its positions.
            positions = (np.arange(len(values)) - np.repeat(offsets[:-1], lengths)).astype(np.int32)
            positions[np.repeat(kinds.fill_null(_DENSE).to_numpy() == _SPARSE, lengths)] = indices
            indices = positions
        return cls(offsets, indices, values).where(values != 0)

    def to_arrow(self, size: int, null: pa.BooleanArray | None = None) -> pa.StructArray:
        """Sparse vectors of this size, as Spark stores them."""
        offsets = pa.array(self.offsets, pa.int32())
        return pa.StructArray.from_arrays(
            [
                np.full(len(self), _SPARSE, np.int8),
                np.full(len(self), size, np.int32),
                pa.ListArray.from_arrays(offsets, self.indices),
                pa.ListArray.from_arrays(offsets, self.values),
            ],
            names=["type", "size", "indices", "values"],
            mask=null,
        )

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

    def where(self, keep: NDArray[np.bool_]) -> "SparseRows":
        """The same rows with only the marked entries."""
        if keep.all():
            return self
        kept = np.flatnonzero(keep)
        return SparseRows(kept.searchsorted(self.offsets), self.indices[kept], self.values[kept])
