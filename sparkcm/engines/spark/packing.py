"""A batch as one cell of bytes, which Spark stores and hands back without reading its values."""

import pyarrow as pa

from sparkcm.core.inputs.sparse_rows import are_shared_ones, ones
from sparkcm.table.columns import OURS
from sparkcm.table.vectors import VECTOR, lists, offsets_of

# Sparse vectors whose values are all 1 leave them out, and are then a third of the size.
_BINARY_VECTOR = pa.struct([each.with_name(OURS + each.name) for each in list(VECTOR)[:-1]])


def as_cell(batch: pa.RecordBatch) -> pa.Array:
    batch = pa.RecordBatch.from_arrays(list(map(_without_ones, batch.columns)), batch.schema.names)
    with pa.ipc.new_stream(sink := pa.BufferOutputStream(), batch.schema) as writer:
        writer.write_batch(batch)
    content = sink.getvalue()
    bounds = pa.array([0, len(content)], pa.int32()).buffers()[1]
    return pa.Array.from_buffers(pa.binary(), 1, [None, bounds, content])


def from_cell(content: pa.Buffer) -> pa.RecordBatch:
    """Unpack the bytes of a cell, without a copy if they are aligned."""
    aligned = content.to_pybytes() if content.address % 8 else content
    batch = pa.ipc.open_stream(aligned).read_next_batch()
    return pa.RecordBatch.from_arrays(list(map(_with_ones, batch.columns)), batch.schema.names)


def _without_ones(column: pa.Array) -> pa.Array:
    if column.type != VECTOR or column.null_count:
        return column
    *parts, values = column.flatten()
    if parts[-1].null_count or not are_shared_ones(values.flatten().to_numpy(False)):
        return column
    return pa.StructArray.from_arrays(parts, fields=list(_BINARY_VECTOR))


def _with_ones(column: pa.Array) -> pa.Array:
    if column.type != _BINARY_VECTOR:
        return column
    parts = column.flatten()
    values = lists(offsets := offsets_of(parts[-1]), ones(offsets[-1]))
    return pa.StructArray.from_arrays([*parts, values], fields=list(VECTOR))
