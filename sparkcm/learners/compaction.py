"""Choose the most frequent features of a sparse column.

A solver keeps dozens of dense vectors as wide as the features, however few of them occur.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from sparkcm.core.runtime.batching import gathered
from sparkcm.rows import Rows
from sparkcm.table.columns import FEATURES
from sparkcm.table.vectors import sparse_rows_of

_ENTRIES_AT_ONCE = 1 << 24  # the longer a run, the more repeats it folds: 64 MB
_LOW_INDICES = 1 << 25  # these are counted in a table, of 128 MB if all its pages are touched


@dataclass(frozen=True, eq=False)
class Compaction:
    """The features to keep, ascending, with the rows that have each."""

    kept: NDArray[np.int32]
    counts: NDArray[np.int64]
    seen: int

    @property
    def dropped(self) -> int:
        return self.seen - len(self.kept)

    @property
    def cutoff(self) -> int:
        """No kept feature is in fewer rows than this, and no dropped one in more."""
        return int(self.counts.min()) if len(self.counts) else 0


def fit_compaction(rows: Rows, limit: int) -> Compaction:
    """Return the `limit` features that are non-zero in most rows; of equals, the lower indices."""
    return rows.select([FEATURES]).fold(_counted, _merged, finish=partial(_commonest, limit))


def _counted(batches: Iterator[pa.RecordBatch]) -> Compaction:
    """Count each feature's rows. Only the high indices pay for a sort."""
    table, reach = np.zeros(_LOW_INDICES, np.uint32), 0

    def high_ones(batch: pa.RecordBatch) -> NDArray[np.int32]:
        nonlocal reach
        indices = sparse_rows_of(batch[FEATURES]).indices
        reach, is_high = max(reach, int(indices.max(initial=0)) + 1), indices >= _LOW_INDICES
        np.add.at(table, indices[~is_high] if is_high.any() else indices, np.uint32(1))
        return indices[is_high]

    parts: list[Compaction] = []
    for run in gathered(map(high_ones, batches), len, _ENTRIES_AT_ONCE):
        high, counts = np.unique(np.concatenate(run), return_counts=True)
        parts = [_merged([*parts, Compaction(high, counts, len(high))])]
    low = np.flatnonzero(table[:reach] != 0).astype(np.int32)
    kept = np.concatenate([low, *(part.kept for part in parts)])
    counts = np.concatenate([table[low], *(part.counts for part in parts)], dtype=np.int64)
    return Compaction(kept, counts, len(kept))


def _merged(parts: list[Compaction]) -> Compaction:
    features = np.concatenate([part.kept for part in parts])
    order = np.argsort(features, kind="stable")  # merges the sorted runs
    firsts = np.flatnonzero(np.diff(features[order], prepend=-1))
    counts = np.add.reduceat(np.concatenate([part.counts for part in parts])[order], firsts)
    return Compaction(features[order[firsts]], counts, len(firsts))


def _commonest(limit: int, every: Compaction) -> Compaction:
    if every.seen <= limit:
        return every
    # One integer orders by count, then by index.
    ranks = every.kept - (np.minimum(every.counts, 2**32 - 1) << 31)
    best = np.sort(np.argpartition(ranks, limit)[:limit])
    return Compaction(every.kept[best], every.counts[best], every.seen)
