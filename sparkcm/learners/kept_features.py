"""Columns that are worked out from the features that a compaction kept."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray
from pyspark.ml.linalg import VectorUDT
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql.types import ArrayType, DataType, DoubleType

from sparkcm.core.arrays import Floats
from sparkcm.engine.versions import with_arrow_column
from sparkcm.learners.sparse_rows import SparseRows


@dataclass(frozen=True, eq=False)
class KeptFeatures:
    """Feature `kept[i]` becomes feature i, and all others are gone."""

    kept: NDArray[np.int32]
    unit_rows: bool = False  # rows are then scaled to length 1
    slots: int | None = None  # indices are first taken modulo this

    def with_vectors(self, frame: DataFrame, vectors: Column, output: str) -> DataFrame:
        """Adds the sparse vectors; null for null."""
        size = max(len(self.kept), 1)  # MLlib refuses vectors of no size
        return self._with(
            frame, vectors, output, VectorUDT(), lambda rows, null: rows.to_arrow(size, null)
        )

    def with_scores(
        self, frame: DataFrame, vectors: Column, output: str, score: Callable[[SparseRows], Floats]
    ) -> DataFrame:
        """Adds the array that `score` gives for each row; null for null."""

        def kernel(rows: SparseRows, null: pa.BooleanArray) -> pa.Array:
            scores = score(rows)
            offsets = pa.array(np.arange(len(rows) + 1) * scores.shape[1], pa.int32())
            return pa.ListArray.from_arrays(offsets, scores.ravel(), mask=null)

        return self._with(frame, vectors, output, ArrayType(DoubleType()), kernel)

    def _with(
        self,
        frame: DataFrame,
        vectors: Column,
        output: str,
        kind: DataType,
        kernel: Callable[[SparseRows, pa.BooleanArray], pa.Array],
    ) -> DataFrame:
        # Spark broadcasts a large closure, so its arrays travel once to each executor.
        def prepare() -> Callable[[pa.Array, pa.Array], pa.Array]:
            table = pd.Index(self.kept)  # hashed, so its size does not depend on the largest index
            return lambda stored, types: kernel(self._rows(table, stored), types.is_null())

        stored = F.unwrap_udt(vectors)
        # Spark 4.3 fails if a UDF sits right on a columnar scan that holds vectors. `nullif` uses
        # its operand twice, so Spark computes that in a projection, which then stands between them.
        types = F.call_function("nullif", stored["type"], F.lit(-1))
        return with_arrow_column(frame, output, kind, prepare, stored, types)

    def _rows(self, table: pd.Index, stored: pa.StructArray) -> SparseRows:
        rows = SparseRows.from_arrow(stored)
        places = table.get_indexer(rows.indices % self.slots if self.slots else rows.indices)
        rows = replace(rows, indices=places.astype(np.int32)).where(places >= 0)
        return rows.with_unit_length() if self.unit_rows else rows
