"""The n-grams that a model knows of one column of text, and their TF-IDF weights."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from sparkcm.core.arrays import Ints, tally
from sparkcm.core.inputs.sparse_rows import SparseRows
from sparkcm.table.ngrams import BUCKETS, ngram_counts


@dataclass(frozen=True, eq=False)
class Terms:
    """It holds the buckets into which n-grams were hashed, and never a word."""

    buckets: Ints  # ascending
    rows: Ints  # of the training rows, those that have each
    all_rows: int

    def __len__(self) -> int:
        return len(self.buckets)

    def places(self, buckets: Ints) -> Ints:
        """Return each bucket's place among the known ones, or −1."""
        places = self.buckets.searchsorted(buckets).clip(max=len(self) - 1)
        return np.where(self.buckets[places] == buckets, places, -1)

    def weigh(self, column: pa.Array) -> SparseRows:
        """Return rows of length at most 1, to which words and characters add alike.

        Unknown n-grams count towards the length, so unfamiliar text gets unsure probabilities.
        """
        counts = ngram_counts(column)
        places = self.places(counts.indices)
        rarity = 1 + np.log((1 + self.all_rows) / (1 + np.where(places < 0, 1, self.rows[places])))
        weights = (1 + np.log(counts.values)) * rarity
        halves = 2 * counts.row_numbers() + (counts.indices >= BUCKETS // 2)
        weights /= np.sqrt(2 * tally(halves, weights**2))[halves]
        return SparseRows(counts.offsets, places.astype(np.int32), weights).where(places >= 0)

    def to_dict(self) -> dict[str, Any]:
        steps = np.diff(self.buckets, prepend=0).tolist()
        return {"steps": steps, "rows": self.rows.tolist(), "all_rows": self.all_rows}

    @staticmethod
    def from_dict(saved: Mapping[str, Any]) -> "Terms":
        buckets = np.cumsum(saved["steps"], dtype=np.int32)
        return Terms(buckets, np.array(saved["rows"], np.int64), int(saved["all_rows"]))
