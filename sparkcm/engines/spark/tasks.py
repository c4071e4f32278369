"""What a Python worker does with a partition's batches."""

from collections.abc import Callable, Iterator, Sequence
from io import BufferedReader
from itertools import chain, groupby
from typing import Any, TypeVar
from urllib.parse import unquote, urlparse

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyspark import Accumulator, AccumulatorParam, TaskContext

from sparkcm.core.runtime.batching import merged
from sparkcm.engines.spark.byte_ranges import ByteRange, lines_between
from sparkcm.engines.spark.packing import as_cell, from_cell
from sparkcm.engines.spark.tree import as_pieces
from sparkcm.files.text import RAW_SEPARATOR, JoinedStream, TextFile, as_batch
from sparkcm.table.kernels import Kernel, Summary, chained
from sparkcm.table.types import with_usual_types
from sparkcm.table.vectors import DENSE, is_ml_vector

T = TypeVar("T")

Batches = Iterator[pa.RecordBatch]
Decode = Callable[[Batches], Batches]

PACKED = "cell binary, vectors binary, rows long, bytes long, task int, is_first boolean"
CUT = "path string, start long, content binary"
FILE, LINE, CHUNK = range(3)  # what a row of text holds


def run(decode: Decode, kernels: Sequence[Kernel], then: Decode, batches: Batches) -> Batches:
    return then(chained(kernels, batch) for batch in decode(batches))


def named(names: list[str], batches: Batches) -> Batches:
    return (with_usual_types(batch.columns, names) for batch in batches)


def numbered(batches: Batches) -> Batches:
    for batch in filter(len, batches):
        yield for_spark(batch.columns)


def for_spark(columns: list[pa.Array]) -> pa.RecordBatch:
    """Give every vector a `type`. Spark refuses one without it, even a null one."""

    def typed(column: pa.Array) -> pa.Array:
        if not (column.null_count and is_ml_vector(column.type)):
            return column
        kinds, *parts = column.flatten()
        parts = [kinds.fill_null(DENSE), *parts]
        return pa.StructArray.from_arrays(parts, fields=list(column.type), mask=column.is_null())

    names = [f"c{at}" for at in range(len(columns))]
    return pa.RecordBatch.from_arrays(list(map(typed, columns)), names)


def packed(halves: tuple[list[int], list[int]] | None, batches: Batches) -> Batches:
    """Pack each batch as a row of `PACKED`. `halves` are the positions of each cell's columns."""
    for number, batch in enumerate(filter(len, batches)):
        cell, wide = (as_cell(batch.select(x)) for x in halves or (batch.schema.names, []))
        sizes = {"rows": [len(batch)], "bytes": [cell.nbytes + wide.nbytes]}
        yield _row(cell=cell, vectors=wide, **sizes, task=_task(), is_first=[number == 0])


def unpacked(positions: Sequence[int], batches: Batches) -> Batches:
    """Unpack each row's cells into one batch, whose columns then go to these positions."""
    order = sorted(range(len(positions)), key=positions.__getitem__)
    filled = ((batch, np.flatnonzero(batch[0].is_valid())) for batch in batches)
    for cells in ([x[row] for x in batch.columns] for batch, rows in filled for row in rows):
        parts = [from_cell(cell.as_buffer()) for cell in cells]
        columns = [column for part in parts for column in part.columns]
        names = [name for part in parts for name in part.schema.names]
        yield pa.RecordBatch.from_arrays(columns, names).select(order)


def generated(make: Callable[[int], pa.RecordBatch], batches: Batches) -> Batches:
    return (make(block) for batch in batches for block in batch[0].to_pylist())


def chunked(files: Sequence[TextFile], batches: Batches) -> Batches:
    """Make chunks from the columns `path`, `form` and `content`."""
    numbers = {_path(file.uri): number for number, file in enumerate(files)}

    def pieces() -> Iterator[tuple[tuple[int, int], bytes]]:
        for batch in filter(len, batches):
            runs, start = pc.run_end_encode(batch["path"]), 0
            for path, end in zip(runs.values.to_pylist(), runs.run_ends.to_pylist(), strict=True):
                number, form = numbers[unquote(urlparse(path).path)], batch["form"][start].as_py()
                if form == LINE:
                    lines = pa.ListArray.from_arrays([start, end], batch["content"])
                    line_end = (files[number].line_end or RAW_SEPARATOR).encode()
                    joined = pc.binary_join(lines, pa.scalar(line_end, batch["content"].type))
                    yield (number, form), joined[0].as_py() + line_end
                else:
                    yield from (((number, form), x.as_py()) for x in batch["content"][start:end])
                start = end

    for (number, form), group in groupby(pieces(), lambda piece: piece[0]):
        file, contents = files[number], (content for _, content in group)
        if form == CHUNK:
            yield from (as_batch(number, chunk) for chunk in contents)
            continue
        is_cut_raw = form == LINE and file.line_end is None
        stream = JoinedStream(_first(file.size, contents) if is_cut_raw else contents)
        yield from file.chunks(number, BufferedReader(stream), is_raw=form == FILE or is_cut_raw)


def cut(file: TextFile, batches: Batches) -> Batches:
    """Turn all the lines of one file into rows of `CUT`, which hold whole records."""
    if (first := next(filter(len, batches), None)) is None:
        return
    start = 0
    for batch in chunked([file], chain([first], batches)):
        content = batch["chunk"].cast(pa.binary())
        yield _row(path=first["path"][:1].cast(pa.string()), start=[start], content=content)
        start += content.nbytes


def _first(size: int, pieces: Iterator[bytes]) -> Iterator[bytes]:
    """Join a file's pieces.

    The last piece got a separator too, whether the file ends in one or not.
    """
    for piece in pieces:
        yield piece[: max(size, 0)]
        size -= len(piece)


def read_ranges(
    files: Sequence[TextFile], ranges: Sequence[ByteRange], batches: Batches
) -> Batches:
    """Read the byte ranges whose numbers are in the one column, on the worker itself."""
    for at in (each for batch in batches for each in batch[0].to_pylist()):
        number, start, end = ranges[at]
        stream = BufferedReader(JoinedStream(lines_between(files[number].name, start, end)))
        yield from files[number].chunks(number, stream, is_raw=False)


def summarised(summary: Summary[T], nothing: pa.RecordBatch, batches: Batches) -> T:
    totals = merged(map(summary.of, batches), summary.merge)
    return totals[0] if totals else summary.of(nothing)


def folded(of: Callable[[Batches], T], batches: Batches) -> Batches:
    yield from as_pieces(of(batches))


def watched(
    summary: Summary[T], by_task: Accumulator[Any], batch: pa.RecordBatch
) -> pa.RecordBatch:
    if task := TaskContext.get():
        by_task.add({(task.partitionId(), task.taskAttemptId()): summary.of(batch)})
    return batch


class ByTask(AccumulatorParam[dict[tuple[int, int], Any]]):
    """A summary for each partition and attempt."""

    def __init__(self, merge: Callable[[list[Any]], Any]) -> None:
        self._merge = merge

    def zero(self, value: dict[tuple[int, int], Any]) -> dict[tuple[int, int], Any]:
        return {}

    def addInPlace(
        self, value1: dict[tuple[int, int], Any], value2: dict[tuple[int, int], Any]
    ) -> dict[tuple[int, int], Any]:
        for task, value in value2.items():
            value1[task] = self._merge([value1[task], value]) if task in value1 else value
        return value1


def _path(uri: str) -> str:
    """Return a path without its scheme and host. Nothing in it is escaped."""
    rest = uri.partition(":")[2]
    return "/" + rest[2:].partition("/")[2] if rest.startswith("//") else rest


def _task() -> pa.Array:
    context = TaskContext.get()
    return pa.array([context.partitionId() if context else 0], pa.int32())


def _row(**columns: Any) -> pa.RecordBatch:
    return pa.RecordBatch.from_pydict(columns)
