"""How executors count and bin scores for the solvers, with NumPy, pandas and PyArrow alone."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa

from sparkcm.core.arrays import Floats, Ints, tally
from sparkcm.core.gathering import gathered
from sparkcm.core.scores.blocks import Block, Statistic
from sparkcm.core.scores.ids import own_ids, score_keys
from sparkcm.core.scores.matrix import as_columns

SUMS = "cell int, value double"
PACKED = "scores binary, labels binary, weights binary, groups binary, ids binary, amounts binary"
SUB_BINS = "cell int, low double, high double, weight double, rows long"

_CELLS_A_BLOCK = 2**18


@dataclass(frozen=True)
class Layout:
    """How columns `y`, `p` and perhaps `w`, `g`, `i` and `x` make a block."""

    classes: int
    scored: int
    amounts: int = 0

    def block(self, batch: pa.Table) -> Block:
        scores = as_columns(_matrix(batch["p"], self.classes), self.scored, self.classes)
        groups, ids = (np.asarray(batch[x]) if x in batch.schema.names else None for x in "gi")
        amounts = _matrix(batch["x"], self.amounts) if self.amounts else None
        return Block(scores, np.asarray(batch["y"]), _weights(batch), groups, ids, amounts)

    def blocks(self, batches: Iterable[pa.RecordBatch]) -> Iterator[Block]:
        """Arrow's batches are small, so several make a block."""
        rows = max(_CELLS_A_BLOCK / self.classes, 4 * self.classes)
        for run in gathered(filter(len, batches), len, rows):
            yield self.block(pa.Table.from_batches(run))


def sum_rows(
    layout: Layout, statistic: Statistic, batches: Iterator[pa.RecordBatch]
) -> Iterator[pa.RecordBatch]:
    yield pa.RecordBatch.from_pydict(_sums(statistic, layout.blocks(batches)))


def pack(layout: Layout, batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    """One row for each block, which Spark caches and hands back as bytes, not value by value."""
    for block in layout.blocks(batches):
        block = block.by_class
        weights = block.weights[:0] if (block.weights == 1).all() else block.weights
        groups = None if block.groups is None else block.groups.astype(np.int16)
        labels = block.labels.astype(np.int16)
        cells = block.scores, labels, weights, groups, block.ids, block.amounts
        yield pa.RecordBatch.from_arrays(
            [pa.array([b"" if cell is None else cell.tobytes()]) for cell in cells],
            ["scores", "labels", "weights", "groups", "ids", "amounts"],
        )


def sum_packed(statistic: Statistic, frames: Iterator[pd.DataFrame]) -> Iterator[pd.DataFrame]:
    def blocks() -> Iterator[Block]:
        for frame in frames:
            for scores, labels, weights, groups, ids, amounts in frame.itertuples(index=False):
                rows = len(classes := np.frombuffer(labels, np.int16))
                yield Block(
                    np.frombuffer(scores).reshape(rows, -1),
                    classes,
                    np.frombuffer(weights) if weights else np.ones(rows),
                    np.frombuffer(groups, np.int16) if groups else None,
                    np.frombuffer(ids, np.int64) if ids else None,
                    np.frombuffer(amounts).reshape(rows, -1) if amounts else None,
                )

    yield pd.DataFrame(_sums(statistic, blocks()))


def with_own_ids(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    """Column `i` comes as each row's number among those with its scores."""
    for batch in batches:
        keys = score_keys(_matrix(pa.chunked_array([batch["p"]]), 1))
        at = batch.schema.get_field_index("i")
        yield batch.set_column(at, batch.field(at), pa.array(own_ids(keys, np.asarray(batch["i"]))))


def _matrix(chunks: pa.ChunkedArray, width_if_empty: int) -> Floats:
    column = chunks.chunk(0) if chunks.num_chunks == 1 else chunks.combine_chunks()
    values = column.flatten() if pa.types.is_list(column.type) else column
    return np.asarray(values).reshape(len(column), -1 if len(column) else width_if_empty)


def _sums(statistic: Statistic, blocks: Iterable[Block]) -> dict[str, Ints | Floats]:
    """The cells that are not 0, of: each class's weight, then the statistic."""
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
    """A histogram of columns `s` and `side`, with each bin cut into so many pieces.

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
    """Integers in the order of the numbers, with neighbours one apart."""
    return np.sign(values).astype(np.int64) * np.abs(values).view(np.int64)


def _weights(batch: pa.RecordBatch | pa.Table) -> Floats:
    return np.asarray(batch["w"]) if "w" in batch.schema.names else np.ones(len(batch))
