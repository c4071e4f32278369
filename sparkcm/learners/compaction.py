"""Choose the most frequent features of a sparse column.

MLlib keeps some thirty dense vectors as wide as the features, however few of them occur.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from sparkcm.learners.sparse_rows import SparseRows

_ENTRIES_AT_ONCE = 1 << 24  # what a task holds before it passes its counts on: 64 MB
_LOW_INDICES = 1 << 22  # these are counted in a table: 32 MB
_SHARDS = 61  # a prime, so that evenly spaced features spread too
_COUNTS = "shard int, features binary, counts binary"


@dataclass(frozen=True, eq=False)
class Compaction:
    """The features to keep, ascending, and what choosing them left out."""

    kept: NDArray[np.int32]
    seen: int
    cutoff: int  # no kept feature is in fewer rows than this, and no dropped one in more

    @property
    def dropped(self) -> int:
        return self.seen - len(self.kept)


def fit_compaction(frame: DataFrame, vectors: Column, limit: int) -> Compaction:
    """The `limit` features that are non-zero in most rows; of equals, the lower indices.

    One job: tasks count their rows, each shard of the features is summed, and a last task merges
    the shards, so only the result reaches the driver.
    """

    def choose(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        features, counts, seen = np.empty(0, np.int32), np.empty(0, np.int64), 0
        for batch in batches:
            more_features, more_counts = _unpacked(batch.to_pydict())
            seen += len(more_features)
            features, counts = np.append(features, more_features), np.append(counts, more_counts)
            if len(features) > limit:
                best = _most_frequent(features, counts, limit)
                features, counts = features[best], counts[best]
        cutoff = counts.min() if len(counts) else 0
        yield pa.record_batch(
            {"kept": [np.sort(features).tobytes()], "seen": [seen], "cutoff": [cutoff]}
        )

    chosen = (
        frame.select(F.unwrap_udt(vectors).alias("vectors"))
        .mapInArrow(_count, _COUNTS)
        .groupBy("shard")
        .applyInPandas(_sum, _COUNTS)
        .repartition(1)
        .mapInArrow(choose, "kept binary, seen long, cutoff long")
        .collect()
    )
    # Spark may run no task at all for a frame without rows.
    kept, seen, cutoff = chosen[0] if chosen else (b"", 0, 0)
    return Compaction(np.frombuffer(kept, np.int32), seen, cutoff)


def _count(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    for entries in _gathered(batches):
        features, counts = _tally(entries)
        shards = (features % _SHARDS).astype(np.uint8)
        order = np.argsort(shards, kind="stable")
        for shard, members in enumerate(np.split(order, np.cumsum(np.bincount(shards))[:-1])):
            if len(members):
                yield pa.record_batch(_packed(shard, features[members], counts[members]))


def _tally(entries: NDArray[np.int32]) -> tuple[NDArray[np.int32], NDArray[np.int64]]:
    """As `np.unique` with counts, but only the high indices pay for a sort."""
    is_low = entries < _LOW_INDICES
    table = np.bincount(entries[is_low])
    low = np.flatnonzero(table).astype(np.int32)
    high, counts = np.unique(entries[~is_low], return_counts=True)
    return np.append(low, high), np.append(table[low], counts)


def _gathered(batches: Iterator[pa.RecordBatch]) -> Iterator[NDArray[np.int32]]:
    """The entries' features in long runs, for the longer a run, the more repeats it folds."""
    held, size = [], 0
    for batch in batches:
        held.append(SparseRows.from_arrow(batch["vectors"]).indices.copy())
        size += len(held[-1])
        if size >= _ENTRIES_AT_ONCE:
            yield np.concatenate(held)
            held, size = [], 0
    if size:
        yield np.concatenate(held)


def _sum(shard: pd.DataFrame) -> pd.DataFrame:
    features, counts = _unpacked(shard)
    order = np.argsort(features, kind="stable")  # merges the sorted runs
    firsts = np.flatnonzero(np.diff(features[order], prepend=-1))
    totals = np.add.reduceat(counts[order], firsts)
    return pd.DataFrame(_packed(shard["shard"][0], features[order[firsts]], totals))


def _most_frequent(
    features: NDArray[np.int32], counts: NDArray[np.int64], limit: int
) -> NDArray[np.intp]:
    # One integer orders by count, then by index.
    ranks = features - (np.minimum(counts, 2**32 - 1) << 31)
    return np.argpartition(ranks, limit)[:limit]


def _packed(shard: int, features: NDArray[np.int32], counts: NDArray[np.int64]) -> dict[str, Any]:
    """One row that holds many counts: a row for each would make the shuffle the main cost."""
    return {
        "shard": np.array([shard], np.int32),
        "features": [features.astype(np.int32).tobytes()],
        "counts": [counts.astype(np.int64).tobytes()],
    }


def _unpacked(rows: Any) -> tuple[NDArray[np.int32], NDArray[np.int64]]:
    features, counts = b"".join(rows["features"]), b"".join(rows["counts"])
    return np.frombuffer(features, np.int32), np.frombuffer(counts, np.int64)
