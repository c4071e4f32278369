"""One pass of online learning on Spark: each task learns its rows, and their updates are merged."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import pandas as pd
import pyarrow as pa
from pyspark import TaskContext
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from sparkcm.core.arrays import Floats
from sparkcm.core.blocks import Block
from sparkcm.core.reservoir import thinned
from sparkcm.engine.passes import Passes
from sparkcm.learners.adagrad import Coefficients, Learning, Update
from sparkcm.learners.sparse_rows import SparseRows

# A shard holds a range of slots. Two more hold the tasks' totals, and their samples.
_SLOTS_A_SHARD = 2**18
_TOTALS, _SAMPLES = -1, -2
_PIECES = "shard int, task int, keys binary, numbers binary"


def learn_once(
    rows: DataFrame, start: Coefficients, passes: Passes, a_class: int = 0, seed: int = 0
) -> tuple[Coefficients, Block]:
    """Over columns `y`, `x` and `w`.

    Each task also keeps up to `a_class` rows of each class, with the scores that they had before
    they were learned from. Later rows weigh more, since their scores are more like the last.
    """
    columns = rows.select("y", "w", F.unwrap_udt("x").alias("x"))
    pieces = columns.mapInArrow(partial(_learn, start, a_class, seed), _PIECES)
    merged = pieces.groupBy("shard").applyInPandas(_merged, _PIECES)
    table = passes.fetch(merged, "learn online").sort_by("shard")
    shards, classes = np.asarray(table["shard"]), max(start.outputs, 2)

    labels, sampled = _joined(table.filter(shards == _SAMPLES), classes + 1, np.float64)
    _, totals = _joined(table.filter(shards == _TOTALS), 2 * start.outputs + 3, np.float64)
    slots, sums = _joined(table.filter(shards >= 0), 2 * start.outputs + 1, np.float32)
    intercepts, sizes = np.split(totals.sum(axis=0), [-3])
    update = Update(slots.astype(np.int32), sums, intercepts.reshape(2, -1), sizes)
    return start.plus(update), Block(sampled[:, :-1], labels, sampled[:, -1])


def _learn(
    start: Coefficients, a_class: int, seed: int, batches: Iterator[pa.RecordBatch]
) -> Iterator[pa.RecordBatch]:
    context = TaskContext.get()
    task = context.partitionId() if context else 0
    learning, random = Learning(start), np.random.default_rng([seed, task])
    sample: list[Block] = []
    seen = 0
    for batch in batches:
        labels, weights = np.asarray(batch["y"]), np.asarray(batch["w"])
        scores = learning.learn(SparseRows.from_arrow(batch["x"]), labels, weights)
        if a_class:
            ages = start.sizes[0] + seen + np.arange(len(batch)) + 1
            sample = [thinned([*sample, Block(scores, labels, weights * ages)], a_class, random)]
        seen += len(batch)

    update = learning.update()
    yield _piece(_TOTALS, task, np.zeros(1), np.r_[update.intercepts.ravel(), update.sizes])
    for block in sample:
        yield _piece(_SAMPLES, task, block.labels, np.c_[block.scores, block.weights])
    shards, firsts = np.unique(update.slots // _SLOTS_A_SHARD, return_index=True)
    parts = zip(np.split(update.slots, firsts[1:]), np.split(update.sums, firsts[1:]), strict=True)
    for shard, (slots, sums) in zip(shards.tolist(), parts, strict=False):
        yield _piece(shard, task, slots, sums)


def _merged(pieces: pd.DataFrame) -> pd.DataFrame:
    """In the order of the tasks, so that the last bits do not depend on which finished first."""
    shard, number = pa.table(pieces).sort_by("task"), int(pieces["shard"][0])
    keys, numbers = _joined(shard, None, np.float32 if number >= 0 else np.float64)
    if number >= 0:
        order = np.argsort(keys, kind="stable")
        keys, firsts = np.unique(keys[order], return_index=True)
        scales = np.maximum.reduceat(numbers[order, -1], firsts)
        numbers = np.add.reduceat(numbers[order], firsts)
        numbers[:, -1] = scales
    return _piece(number, 0, keys, numbers).to_pandas()


def _piece(shard: int, task: int, keys: np.ndarray, numbers: Floats) -> pa.RecordBatch:
    cells = [keys.astype(np.int32).tobytes()], [numbers.tobytes()]
    columns = [pa.array([shard], pa.int32()), pa.array([task], pa.int32()), *map(pa.array, cells)]
    return pa.RecordBatch.from_arrays(columns, ["shard", "task", "keys", "numbers"])


def _joined(pieces: pa.Table, width: int | None, kind: type) -> tuple[np.ndarray, Floats]:
    keys = np.frombuffer(b"".join(pieces["keys"].to_pylist()), np.int32)
    numbers: Floats = np.frombuffer(b"".join(pieces["numbers"].to_pylist()), kind)
    return keys, numbers.reshape(len(keys), width or len(numbers) // max(len(keys), 1))
