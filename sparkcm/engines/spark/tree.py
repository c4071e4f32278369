"""Merge the tasks' values in a tree, so that no task and no driver gets more than a few of them."""

import pickle
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import groupby
from math import ceil
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyspark import TaskContext
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from sparkcm.core.runtime.batching import gathered
from sparkcm.table.kernels import unchanged

T = TypeVar("T")

FAN_IN = 8
PIECES = "task int, piece int, content binary"
"""A task's value, pickled and cut up."""

# Spark 3.5 hands Python 10,000 rows at a time, however large they are. That is 80 MB of these.
_PIECE_BYTES, _PIECES_A_BATCH = 8 << 10, 512
_BYTES_HELD = 128 << 20


def as_pieces(value: object) -> Iterator[pa.RecordBatch]:
    """Yield this task's value in the form of `PIECES`."""
    content, context = pickle.dumps(value, pickle.HIGHEST_PROTOCOL), TaskContext.get()
    step = _PIECE_BYTES * _PIECES_A_BATCH
    for start in range(0, len(content), step):
        part = memoryview(content)[start : start + step]
        bounds = np.r_[0 : len(part) : _PIECE_BYTES, len(part)].astype(np.int32)
        buffers = [None, pa.py_buffer(bounds), pa.py_buffer(part)]
        numbers = np.arange(len(bounds) - 1, dtype=np.int32) + start // _PIECE_BYTES
        task = np.full_like(numbers, context.partitionId() if context else 0)
        pieces = pa.Array.from_buffers(pa.binary(), len(numbers), buffers)
        yield pa.record_batch({"task": task, "piece": numbers, "content": pieces})


def narrowed(
    values: DataFrame,
    tasks: int,
    merge: Callable[[list[T]], T],
    finish: Callable[[T], T] = unchanged,
    most: int = 1,
) -> DataFrame:
    """Merge the values of so many tasks, in their order, until at most `most` are left.

    `finish` is applied to each of those.
    """
    while tasks > most:
        tasks = ceil(tasks / FAN_IN)
        groups = dealt(values, tasks, f"task DIV {FAN_IN}").sortWithinPartitions("task", "piece")
        last = finish if tasks <= most else unchanged
        values = groups.mapInArrow(partial(_merged_pieces, merge, last), PIECES)
    return values


def dealt(frame: DataFrame, count: int, number: str) -> DataFrame:
    """Send each row to the partition that the SQL `number` gives, or to the last of `count`."""
    keys = ", ".join(map(str, keys_of_partitions(count)))
    return frame.repartition(
        count, F.expr(f"get(array({keys}), int(least({number}, {count - 1})))")
    )


def merged_values(batches: Iterable[pa.RecordBatch], merge: Callable[[list[T]], T]) -> list[T]:
    """Return the values in these pieces, merged into one; or into none, if there are none."""
    total: list[T] = []
    for run in gathered(_pickles(batches), len, _BYTES_HELD):
        total += (pickle.loads(run.pop(0)) for _ in range(len(run)))
        total = [merge(total)] if len(total) > 1 else total
    return total


def keys_of_partitions(count: int) -> list[int]:
    """Return an integer for each partition that `repartition(count, key)` sends to it.

    Spark deals by Murmur3 with the seed 42, so consecutive keys would pile up in some tasks.
    """

    def rotated(words: Any, bits: int) -> Any:
        return words << bits | words >> 32 - bits

    words = rotated(np.arange(50 * count, dtype=np.uint32) * 0xCC9E2D51, 15) * 0x1B873593
    words = (rotated(words ^ 42, 13) * 5 + 0xE6546B64) ^ 4
    words = (words ^ words >> 16) * 0x85EBCA6B
    words = (words ^ words >> 13) * 0xC2B2AE35
    return np.unique((words ^ words >> 16).view(np.int32) % count, return_index=True)[1].tolist()


def _merged_pieces(
    merge: Callable[[list[T]], T], finish: Callable[[T], T], batches: Iterator[pa.RecordBatch]
) -> Iterator[pa.RecordBatch]:
    for total in merged_values(batches, merge):
        yield from as_pieces(finish(total))


def _pickles(batches: Iterable[pa.RecordBatch]) -> Iterator[bytes]:
    def stretches() -> Iterator[tuple[int, pa.Buffer]]:
        for batch in filter(len, batches):
            runs, contents = pc.run_end_encode(batch["task"]), batch["content"]
            by_task = pa.ListArray.from_arrays(np.r_[0, runs.run_ends].astype(np.int32), contents)
            joined = pc.binary_join(by_task, pa.scalar(b"", contents.type))
            yield from zip(runs.values.to_pylist(), (x.as_buffer() for x in joined), strict=True)

    for _, parts in groupby(stretches(), lambda stretch: stretch[0]):
        yield b"".join(part for _, part in parts)
