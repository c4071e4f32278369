"""How executors count and bin scores for the solvers, with NumPy, pandas and PyArrow alone."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa

from sparkcm.core.arrays import Floats, Ints, ordinals, tally
from sparkcm.core.inputs.score_arrays import as_columns
from sparkcm.core.runtime.batching import gathered
from sparkcm.core.scores.blocks import Block, Statistic
from sparkcm.core.scores.ids import own_ids, score_keys
from sparkcm.engines.spark import tasks
from sparkcm.engines.spark.packing import from_cell
from sparkcm.engines.spark.tree import as_pieces

Sums = tuple[Ints, Floats]
"""The cells of an array that are not 0, and their values."""

SUB_BINS = "cell int, low double, high double, weight double, rows long"

_CELLS_A_BLOCK = 2**18


@dataclass(frozen=True)
class Layout:
    """The layout of a block: columns `y`, `p` and perhaps `w`, `g`, `i`, `x`, `a` and `b`."""

    classes: int
    scored: int
    amounts: int = 0

    def block(self, batch: pa.Table) -> Block:
        scores = as_columns(_matrix(batch["p"], self.classes), self.scored, self.classes)
        groups, ids, given, rival = (
            np.asarray(batch[x]) if x in batch.schema.names else None for x in "giab"
        )
        amounts = _matrix(batch["x"], self.amounts) if self.amounts else None
        labels = np.asarray(batch["y"])
        return Block(scores, labels, _weights(batch), groups, ids, amounts, given, rival)

    def tables(self, batches: Iterable[pa.RecordBatch]) -> Iterator[pa.Table]:
        """Gather Arrow's small batches into tables that are each worth a block."""
        rows = max(_CELLS_A_BLOCK / self.classes, 4 * self.classes)
        return map(pa.Table.from_batches, gathered(filter(len, batches), len, rows))


def pack(layout: Layout, batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    """Pack the rows as blocks, which Spark caches and hands back as bytes, not value by value."""
    by_class = (table.sort_by("y").combine_chunks() for table in layout.tables(batches))
    return tasks.packed(None, (batch for table in by_class for batch in table.to_batches()))


def sum_packed(
    layout: Layout, statistic: Statistic, frames: Iterator[pd.DataFrame]
) -> Iterator[pd.DataFrame]:
    """Sum each class's weight, and then a statistic such as confusion matrices, over a partition.

    This is the pandas UDF.
    """
    total: Floats = np.zeros(0)
    for cell in (cell for frame in frames for cell in frame["cell"].dropna()):
        block = layout.block(pa.table(from_cell(pa.py_buffer(cell))))
        weights = tally(block.labels, block.weights, block.width)
        more = np.concatenate([weights, statistic(block).ravel()])
        total = np.add(total, more, out=more) if len(total) else more
    return (batch.to_pandas() for batch in as_pieces(_sparse(total)))


def added(size: int, parts: list[Sums]) -> Sums:
    return _sparse(dense(size, parts))


def dense(size: int, parts: list[Sums]) -> Floats:
    total = np.zeros(size)
    for cells, values in parts:
        total[cells] += values
    return total


def with_own_ids(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    """Turn column `i`, each row's number among those with its scores, into an id."""
    for batch in batches:
        keys = score_keys(_matrix(pa.chunked_array([batch["p"]]), 1))
        at = batch.schema.get_field_index("i")
        yield batch.set_column(at, batch.field(at), pa.array(own_ids(keys, np.asarray(batch["i"]))))


def _matrix(chunks: pa.ChunkedArray, width_if_empty: int) -> Floats:
    column = chunks.chunk(0) if chunks.num_chunks == 1 else chunks.combine_chunks()
    values = column.flatten() if pa.types.is_list(column.type) else column
    return np.asarray(values).reshape(len(column), -1 if len(column) else width_if_empty)


def _sparse(total: Floats) -> Sums:
    cells = np.flatnonzero(total)
    return cells.astype(np.int32), total[cells]


def split_bins(
    low: Floats, high: Floats, pieces: Ints, width: int, batches: Iterator[pa.RecordBatch]
) -> Iterator[pa.RecordBatch]:
    """Return a histogram of columns `s` and `side`, with each bin cut into so many pieces.

    The pieces hold equally many floating-point numbers, so they suit scores piled up at any
    scale, and a few rounds must end at single values. Cell k × width + j has side j of piece k.
    """
    origins, firsts = ordinals(low), np.cumsum(pieces) - pieces
    steps = (ordinals(high) - origins) // pieces + 1
    size = width * int(pieces.sum())
    lows, highs = np.full(size, np.inf), np.full(size, -np.inf)
    weights, rows = np.zeros(size), np.zeros(size, dtype=np.int64)
    for batch in batches:
        scores = np.asarray(batch["s"])
        bins = np.searchsorted(low, scores, side="right") - 1
        inside = np.flatnonzero((bins >= 0) & (scores <= high[bins]))
        scores, bins = scores[inside], bins[inside]
        cells = width * (firsts[bins] + (ordinals(scores) - origins[bins]) // steps[bins])
        cells += np.asarray(batch["side"])[inside]
        np.minimum.at(lows, cells, scores)
        np.maximum.at(highs, cells, scores)
        np.add.at(weights, cells, _weights(batch)[inside])
        np.add.at(rows, cells, 1)
    used = np.flatnonzero(rows)
    yield pa.RecordBatch.from_arrays(
        [used.astype(np.int32), lows[used], highs[used], weights[used], rows[used]],
        ["cell", "low", "high", "weight", "rows"],
    )


def _weights(batch: pa.RecordBatch | pa.Table) -> Floats:
    return np.asarray(batch["w"]) if "w" in batch.schema.names else np.ones(len(batch))
