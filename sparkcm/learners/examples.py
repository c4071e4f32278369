"""Training rows in memory, as NumPy and SciPy take them."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from sparkcm.core.arrays import Flags, Floats, Ints
from sparkcm.core.runtime.batching import gathered
from sparkcm.table.columns import CLASS, FEATURES, PLACE, WEIGHT
from sparkcm.table.vectors import as_matrix, sparse_rows_of

# A block's gradient is as wide as the features, so it needs many more entries than that.
_ENTRIES_A_FEATURE = 16


@dataclass(frozen=True, eq=False)
class Examples:
    features: Any  # a dense matrix, or SciPy's compressed sparse rows
    labels: Ints
    weights: Floats
    places: Floats

    @staticmethod
    def of(batch: pa.RecordBatch, width: int) -> "Examples":
        if (features := as_matrix(batch[FEATURES])) is None:
            from scipy.sparse import csr_array

            rows = sparse_rows_of(batch[FEATURES])
            parts = rows.values, rows.indices, rows.offsets.astype(np.int32)
            features = csr_array(parts, (len(rows), width))
        return Examples(features, *(batch[name].to_numpy() for name in (CLASS, WEIGHT, PLACE)))

    @staticmethod
    def joined(blocks: Sequence["Examples"]) -> "Examples":
        if len(blocks) == 1:
            return blocks[0]
        if all(each.is_dense for each in blocks):
            features = np.vstack([each.features for each in blocks])
        else:
            from scipy.sparse import csr_array, vstack

            features = csr_array(vstack([each.as_sparse().features for each in blocks], "csr"))
        others = zip(*((x.labels, x.weights, x.places) for x in blocks), strict=True)
        return Examples(features, *map(np.concatenate, others))

    def narrowed(self) -> tuple["Examples", NDArray[np.int32]]:
        """Keep a column only for each sparse feature that occurs. Return the features kept too."""
        stored = self.features
        if self.is_dense:
            return self, np.arange(stored.shape[1], dtype=np.int32)
        kept, indices = np.unique(stored.indices, return_inverse=True)
        shape = len(self), max(len(kept), 1)
        features = type(stored)((stored.data, indices.astype(np.int32), stored.indptr), shape)
        return replace(self, features=features), kept

    def as_sparse(self) -> "Examples":
        from scipy.sparse import csr_array

        return replace(self, features=csr_array(self.features))

    @property
    def is_dense(self) -> bool:
        return isinstance(self.features, np.ndarray)

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, rows: Flags | slice) -> "Examples":
        return Examples(
            self.features[rows], self.labels[rows], self.weights[rows], self.places[rows]
        )


def blocks_of(batches: Iterable[pa.RecordBatch], width: int) -> list[Examples]:
    examples = (Examples.of(batch, width) for batch in batches)
    runs = gathered(examples, lambda each: each.features.size, _ENTRIES_A_FEATURE * width)
    return list(map(Examples.joined, runs))
