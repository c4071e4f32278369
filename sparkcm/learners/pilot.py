"""A bounded part of the training rows on the driver, on which a learner tries out its settings.

A fit on Spark takes seconds however small the data, and a good choice takes dozens of fits.
"""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from pyspark.sql import functions as F
from scipy import sparse

from sparkcm.core.arrays import Flags, Floats, Ints
from sparkcm.learners.sparse_rows import SparseRows
from sparkcm.learners.training import TrainingRows

_MOST_ROWS, _ENOUGH_ROWS, _FEWEST_ROWS = 100_000, 20_000, 30
_MOST_ENTRIES = 8_000_000
_WORK = 4_000_000  # entries × classes, over all folds
_FOLDS = 5


@dataclass(frozen=True, eq=False)
class Pilot:
    features: sparse.csr_array  # a column for each feature that occurs here
    columns: pa.Table  # all of the rows' others, in the order of `place`
    folds: Ints
    classes: int
    is_whole: bool

    @staticmethod
    def draw(rows: TrainingRows, learning_share: float) -> "Pilot | None":
        """From the rows with a place below `learning_share`; None if too few may be fetched."""
        per_row = max(rows.entries / rows.rows if rows.is_sparse else rows.width, 1)
        affordable = max(_WORK / per_row / (rows.classes - 1), _ENOUGH_ROWS)
        most = int(min(rows.driver_rows, _MOST_ROWS, _MOST_ENTRIES / per_row, affordable))
        share = min(learning_share, 0.95 * most / rows.rows if rows.rows > most else 1)
        if share * rows.rows < _FEWEST_ROWS:
            return None
        chosen = rows.frame.where(F.col("place") < share).withColumn("x", F.unwrap_udt("x"))
        table = rows.passes.fetch(chosen, "fetch the pilot's rows", most)
        places, ranks = np.unique(np.sort(table["place"]), return_inverse=True)
        if len(table) < _FEWEST_ROWS or len(places) < _FOLDS:
            return None
        table = table.sort_by([("place", "ascending"), ("y", "ascending"), ("w", "ascending")])
        vectors = SparseRows.from_arrow(table["x"].combine_chunks())
        used, indices = np.unique(vectors.indices, return_inverse=True)
        features = sparse.csr_array(
            (vectors.values, indices, vectors.offsets), shape=(len(table), max(len(used), 1))
        )
        folds = ranks * _FOLDS // len(places)
        return Pilot(features, table.drop(["x"]), folds, rows.classes, len(table) == rows.rows)

    @property
    def labels(self) -> Ints:
        return np.asarray(self.columns["y"])

    @property
    def weights(self) -> Floats:
        return np.asarray(self.columns["w"])

    def held_out(self, stored: int, dearness: int = 1) -> list[Flags]:
        """As many folds as can be afforded, for so many stored values."""
        work = max(stored * (self.classes - 1) * dearness, 1)
        return [self.folds == k for k in range(int(np.clip(_WORK // work, 1, _FOLDS)))]
