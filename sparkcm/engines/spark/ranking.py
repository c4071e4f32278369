"""Rank the rows of each key on Spark, even if one key has most of them.

A sample cuts each key's rows into bins, and a merged histogram tells how many come before each
bin. So a task only has to sort the rows of some bins.
"""

from collections.abc import Sequence
from functools import partial

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from pyspark.sql import DataFrame, Window
from pyspark.sql import functions as F

from sparkcm.core.arrays import Flags, Floats, Ints, ordinals, tally
from sparkcm.core.runtime.hashing import hashed, start
from sparkcm.engines.spark.sql import quoted
from sparkcm.engines.spark.tree import dealt
from sparkcm.rows import Rows
from sparkcm.table import cells
from sparkcm.table.columns import COPY, KEY, OURS, with_columns
from sparkcm.table.kernels import Kernel, Summary, added, sums_before

_BIN, _BEFORE, _POSITION = OURS + "bin", OURS + "before", OURS + "position"
_BINS = 2**14

Words = NDArray[np.uint64]
"""For each row with a key, that key and its values, as numbers that sort as those do."""


def binning(rows: Rows, order: Sequence[str], sizes: str | None) -> Kernel:
    """Return the kernel that gives each row a bin, and the size of its key's earlier bins."""
    sample = rows.reduce(Summary(lambda batch: _thinned([_words(order, batch)]), _thinned))
    firsts = np.where(np.arange(len(order) + 1) == 0, sample, np.uint64(0))  # of each key
    starts = np.unique(
        np.vstack([np.zeros((1, len(order) + 1), np.uint64), firsts, sample]), axis=0
    )
    totals = rows.reduce(added(partial(_sizes, order, sizes, starts)))
    return partial(_with_bins, order, starts, sums_before(starts[:, 0], totals))


def ranked_in_bins(
    order: Sequence[str], sizes: str | None, partitions: int, frame: DataFrame
) -> DataFrame:
    """Add `COPY` to rows that have been through `binning`, and keep them in their order."""
    spread = F.when(F.col(KEY).isNull(), F.col(_POSITION))
    window = Window.partitionBy(KEY, _BIN, spread).orderBy(*order, _POSITION)
    total = F.col(_BEFORE).cast("long") + F.row_number().over(window)
    if sizes:
        within = F.sum(sizes).over(window.rowsBetween(Window.unboundedPreceding, -1))
        total = F.col(_BEFORE) + F.coalesce(within, F.lit(0.0))
    placed = frame.withColumn(_POSITION, F.monotonically_increasing_id())
    ranked = placed.withColumn(COPY, F.when(F.col(KEY).isNotNull(), total))
    # A position begins with its partition. `orderBy` would bring the driver a sample of each.
    home = dealt(ranked.fillna(0, [COPY]), partitions, f"shiftright({quoted(_POSITION)}, 33)")
    return home.sortWithinPartitions(_POSITION).drop(_BIN, _BEFORE, _POSITION)


def _sizes(order: Sequence[str], sizes: str | None, starts: Words, batch: pa.RecordBatch) -> Floats:
    bins, is_binned = _bins(starts, _words(order, batch))
    weights = np.asarray(batch[sizes].filter(batch[KEY].is_valid()))[is_binned] if sizes else None
    return tally(bins[is_binned], weights, len(starts))


def _with_bins(
    order: Sequence[str], starts: Words, before: Floats, batch: pa.RecordBatch
) -> pa.RecordBatch:
    bins, is_binned = _bins(starts, _words(order, batch))
    columns = np.zeros((2, len(batch)))
    columns[:, cells.flags(batch[KEY].is_valid())] = np.where(is_binned, [bins, before[bins]], 0)
    return with_columns(batch, {_BIN: columns[0].astype(np.int64), _BEFORE: columns[1]})


def _bins(starts: Words, words: Words) -> tuple[Ints, Flags]:
    """Return each row's bin, and whether it has one. A key that the sample lacks has few rows."""
    edges, rows = (
        np.ascontiguousarray(each, ">u8").view(f"S{8 * starts.shape[1]}").ravel()
        for each in (starts, words)
    )
    bins = np.searchsorted(edges, rows, "right") - 1
    return bins, starts[bins, 0] == words[:, 0]


def _words(order: Sequence[str], batch: pa.RecordBatch) -> Words:
    keyed = batch.select([KEY, *order]).filter(batch[KEY].is_valid())
    numbers = [x if x.dtype.kind == "i" else ordinals(x) for x in map(np.asarray, keyed.columns)]
    return np.column_stack(numbers).view(np.uint64) ^ np.uint64(2**63)


def _thinned(parts: list[Words]) -> Words:
    words, draws = np.vstack(parts), start()
    for column in words.T:
        draws = hashed(column, draws)
    return words[np.unique(draws, return_index=True)[1][:_BINS]]
