"""Choose the most frequent features of a sparse column.

A solver keeps dozens of dense vectors as wide as the features, however few of them occur.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from sparkcm.engines.rows import Rows
from sparkcm.table.columns import FEATURES
from sparkcm.table.sparse_rows import SparseRows

_ENTRIES_AT_ONCE = 1 << 24  # the longer a run, the more repeats it folds: 64 MB
_LOW_INDICES = 1 << 22  # these are counted in a table: 32 MB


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
    """The `limit` features that are non-zero in most rows; of equals, the lower indices."""
    return rows.select([FEATURES]).fold(_counted, _merged, finish=partial(_commonest, limit))


def _counted(batches: Iterator[pa.RecordBatch]) -> Compaction:
    total, held = _tally(np.zeros(0, np.int32)), []
    for batch in batches:
        held.append(SparseRows.from_arrow(batch[FEATURES]).indices.copy())
        if sum(map(len, held)) >= _ENTRIES_AT_ONCE:
            total, held = _merged([total, _tally(np.concatenate(held))]), []
    return _merged([total, _tally(np.concatenate(held))]) if held else total


def _tally(entries: NDArray[np.int32]) -> Compaction:
    """As `np.unique` with counts, but only the high indices pay for a sort."""
    is_low = entries < _LOW_INDICES
    table = np.bincount(entries[is_low])
    low = np.flatnonzero(table).astype(np.int32)
    high, counts = np.unique(entries[~is_low], return_counts=True)
    return Compaction(np.append(low, high), np.append(table[low], counts), len(low) + len(high))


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
