"""How executors count and bin scores for the solvers, with NumPy, pandas and PyArrow alone."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa

from sparkcm.core.arrays import Floats, Ints, tally
from sparkcm.core.inputs.score_arrays import as_columns
from sparkcm.core.runtime.batching import gathered
from sparkcm.core.scores.blocks import Block, Statistic
from sparkcm.core.scores.ids import own_ids, score_keys
from sparkcm.engines.spark.packing import as_cell, from_cell

SUMS = "cell int, value double"
PACKED = "cell binary"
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


def sum_rows(
    layout: Layout, statistic: Statistic, batches: Iterator[pa.RecordBatch]
) -> Iterator[pa.RecordBatch]:
    yield pa.RecordBatch.from_pydict(_sums(statistic, map(layout.block, layout.tables(batches))))


def pack(layout: Layout, batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    """Return one row for each block, which Spark caches and hands back as bytes, not value by
    value.
    """
    for table in layout.tables(batches):
        (by_class,) = table.sort_by("y").combine_chunks().to_batches()
        yield pa.record_batch({"cell": as_cell(by_class)})


def sum_packed(
    layout: Layout, statistic: Statistic, frames: Iterator[pd.DataFrame]
) -> Iterator[pd.DataFrame]:
    """Sum a statistic, such as confusion matrices, over a partition. This is the pandas UDF."""
    packed = (from_cell(pa.py_buffer(cell)) for frame in frames for cell in frame["cell"])
    yield pd.DataFrame(_sums(statistic, (layout.block(pa.table(each)) for each in packed)))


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


def _sums(statistic: Statistic, blocks: Iterable[Block]) -> dict[str, Ints | Floats]:
    """Return the cells that are not 0, of: each class's weight, then the statistic."""
    total: Floats = np.zeros(0)
    for block in blocks:
        weights = tally(block.labels, block.weights, block.width)
        sums = np.concatenate([weights, statistic(block).ravel()])
        total = np.add(total, sums, out=sums) if len(total) else sums
    cells = np.flatnonzero(total)
    return {"cell": cells.astype(np.int32), "value": total[cells]}


def split_bins(
    low: Floats, high: Floats, pieces: Ints, width: int, batches: Iterator[pa.RecordBatch]
) -> Iterator[pa.RecordBatch]:
    """Return a histogram of columns `s` and `side`, with each bin cut into so many pieces.

    The pieces hold equally many floating-point numbers, so they suit scores piled up at any
    scale, and a few rounds must end at single values. Cell k × width + j has side j of piece k.
    """
    origins, firsts = _ordinals(low), np.cumsum(pieces) - pieces
    steps = (_ordinals(high) - origins) // pieces + 1
    size = width * int(pieces.sum())
    lows, highs = np.full(size, np.inf), np.full(size, -np.inf)
    weights, rows = np.zeros(size), np.zeros(size, dtype=np.int64)
    for batch in batches:
        scores = np.asarray(batch["s"])
        bins = np.searchsorted(low, scores, side="right") - 1
        inside = np.flatnonzero((bins >= 0) & (scores <= high[bins]))
        scores, bins = scores[inside], bins[inside]
        cells = width * (firsts[bins] + (_ordinals(scores) - origins[bins]) // steps[bins])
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


def _ordinals(values: Floats) -> Ints:
    """Return integers in the order of the numbers, with neighbours one apart."""
    return np.sign(values).astype(np.int64) * np.abs(values).view(np.int64)


def _weights(batch: pa.RecordBatch | pa.Table) -> Floats:
    return np.asarray(batch["w"]) if "w" in batch.schema.names else np.ones(len(batch))
