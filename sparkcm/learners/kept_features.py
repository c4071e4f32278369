"""Sparse features, renumbered so that only those that a model knows are left."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from sparkcm.core.inputs.sparse_rows import SparseRows
from sparkcm.table.columns import FEATURES, with_columns
from sparkcm.table.vectors import sparse_rows_of, sparse_vectors

_LARGEST_TABLE = 2**25  # 128 MB


@dataclass(frozen=True, eq=False)
class KeptFeatures:
    """Feature `kept[i]` becomes feature i, and all others are gone. `kept` ascends."""

    kept: NDArray[np.int32]
    unit_rows: bool = False  # rows are then scaled to length 1
    slots: int | None = None  # indices are first taken modulo this power of two

    @property
    def width(self) -> int:
        return max(len(self.kept), 1)  # MLlib refuses vectors of no size

    def rows(self, vectors: pa.StructArray) -> SparseRows:
        rows = sparse_rows_of(vectors)
        places = self._places(rows.indices)
        rows = replace(rows, indices=places).where(places >= 0)
        return rows.with_unit_length() if self.unit_rows else rows

    def origins(self, vectors: pa.StructArray) -> NDArray[np.int32]:
        """Return the index that each entry of `rows` had in its vector."""
        indices = sparse_rows_of(vectors).indices
        return indices[self._places(indices) >= 0]

    def narrow(self, batch: pa.RecordBatch) -> pa.RecordBatch:
        return with_columns(
            batch, {FEATURES: sparse_vectors(self.rows(batch[FEATURES]), self.width)}
        )

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_table"}

    def _places(self, indices: NDArray[np.int32]) -> NDArray[np.int32]:
        """Look features up: low indices in a table, and the few high ones by bisection."""
        indices = indices & (self.slots - 1) if self.slots else indices
        places = self._table.take(indices, mode="clip")
        if len(self.kept) and self.kept[-1] >= _LARGEST_TABLE:
            high = np.flatnonzero(indices >= _LARGEST_TABLE)
            found = np.searchsorted(self.kept, indices[high]).clip(max=len(self.kept) - 1)
            places[high] = np.where(self.kept[found] == indices[high], found, -1)
        return places

    @cached_property
    def _table(self) -> NDArray[np.int32]:
        low = self.kept[: np.searchsorted(self.kept, np.int32(_LARGEST_TABLE))]
        table = np.full(low.max(initial=0) + 2, -1, np.int32)
        table[low] = np.arange(len(low), dtype=np.int32)
        return table
