"""Columns of vectors, in the form in which Spark stores an ML vector. A row is dense or sparse."""

from collections.abc import Callable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sparkcm.core.arrays import Flags, Floats, Ints, tally
from sparkcm.core.inputs.sparse_rows import SparseRows, are_shared_ones, ones
from sparkcm.table import cells

SPARSE, DENSE = 0, 1  # in the field `type`

VECTOR = pa.struct(
    {
        "type": pa.int8(),
        "size": pa.int32(),
        "indices": pa.list_(pa.int32()),
        "values": pa.list_(pa.float64()),
    }
)


def is_ml_vector(kind: pa.DataType) -> bool:
    return pa.types.is_struct(kind) and [each.name for each in kind] == [f.name for f in VECTOR]


def is_vector(kind: pa.DataType) -> bool:
    """Tell whether the type is an ML vector, or a list of numbers."""
    return is_ml_vector(kind) or (pa.types.is_list(kind) and cells.is_number(kind.value_type))


def as_vectors(column: pa.Array) -> pa.StructArray:
    """Convert to vectors. A list becomes a dense one, in which a null is NaN."""
    if is_ml_vector(column.type):
        return column
    if column.type == pa.null():
        return pa.nulls(len(column), VECTOR)
    values = lists(offsets_of(column), cells.doubles(column.flatten()))
    return _dense(values, column.is_null())


def dense_vectors(matrix: Floats, null: Flags | None = None) -> pa.StructArray:
    return _dense(matrix_lists(matrix), None if null is None else pa.array(null))


def lists(offsets: Ints, values: Ints | Floats, null: Flags | None = None) -> pa.ListArray:
    mask = pa.array(null) if null is not None and null.any() else None
    return pa.ListArray.from_arrays(offsets.astype(np.int32, copy=False), values, mask=mask)


def matrix_lists(matrix: Floats, null: Flags | None = None) -> pa.ListArray:
    """Return a list for each row of the matrix."""
    if null is None or not null.any():
        return lists(np.arange(len(matrix) + 1) * matrix.shape[1], matrix.ravel())
    return lists(np.r_[0, np.cumsum(~null)] * matrix.shape[1], matrix[~null].ravel(), null)


def lengths_of(column: pa.ListArray) -> Ints:
    """Return each list's length, or 0 for null."""
    lengths = pc.list_value_length(column)
    return (lengths.fill_null(0) if lengths.null_count else lengths).to_numpy()


def offsets_of(column: pa.ListArray) -> Ints:
    """Return where each row starts within `column.flatten()`, and where the last ends."""
    return np.concatenate([[0], np.cumsum(lengths_of(column))])


def stored_values(vectors: pa.StructArray) -> pa.ListArray:
    return vectors.flatten()[-1]


def is_sparse(vectors: pa.StructArray) -> Flags:
    return cells.doubles(vectors.flatten()[0]) == SPARSE


def widths_of(vectors: pa.StructArray) -> Ints:
    _, sizes, _, values = vectors.flatten()
    if sizes.null_count == len(sizes):
        return lengths_of(values)
    return np.where(is_sparse(vectors), sizes.fill_null(0).to_numpy(), lengths_of(values))


def are_finite(vectors: pa.StructArray) -> Flags:
    """Mark the vectors that are not null, and hold no NaN or infinity."""
    values, present = stored_values(vectors), cells.flags(vectors.is_valid())
    numbers = cells.doubles(values.flatten())
    if are_shared_ones(numbers) or (is_finite := np.isfinite(numbers)).all():
        return present
    owners = np.repeat(np.arange(len(values)), lengths_of(values))
    return present & (tally(owners, ~is_finite, len(values)) == 0)


def as_matrix(vectors: pa.StructArray) -> Floats | None:
    """Return a view of the rows, if all of them are dense and of one length."""
    _, sizes, _, values = vectors.flatten()
    lengths = lengths_of(values)
    if not len(vectors) or values.null_count or sizes.null_count < len(sizes) or np.ptp(lengths):
        return None
    return cells.doubles(values.flatten()).reshape(len(vectors), lengths[0])


def with_nulls(column: pa.Array, null: Flags) -> pa.Array:
    """Return the column, with these rows null."""
    return column.take(pa.array(np.arange(len(column)), mask=null)) if null.any() else column


def vectors_at(vectors: pa.StructArray, positions: Ints) -> pa.StructArray:
    """Take vectors. Arrow's own `take` copies number by number, and would not share the ones."""
    kinds, sizes, indices, values = vectors.flatten()
    if indices.null_count or values.flatten().null_count:
        return vectors.take(positions)
    index_lists, numbers = _lists_at(indices, positions), values.flatten().to_numpy()
    if are_shared_ones(numbers):
        offsets = index_lists.offsets.to_numpy()
        value_lists = lists(offsets, ones(offsets[-1]))
    else:
        value_lists = _lists_at(values, positions)
    parts = [kinds.take(positions), sizes.take(positions), index_lists, value_lists]
    return pa.StructArray.from_arrays(parts, fields=list(VECTOR))


def _lists_at(column: pa.ListArray, positions: Ints) -> pa.ListArray:
    """Take lists, by way of a string of bytes for each."""
    numbers = column.flatten().to_numpy()
    buffers = [None, *map(pa.py_buffer, (offsets_of(column) * numbers.itemsize, numbers))]
    taken = pa.Array.from_buffers(pa.large_binary(), len(column), buffers).take(positions)
    _, bounds, data = taken.buffers()
    offsets = np.frombuffer(bounds, np.int64, len(positions) + 1) // numbers.itemsize
    return lists(offsets, np.frombuffer(data, numbers.dtype, offsets[-1]))


def _dense(values: pa.ListArray, null: pa.BooleanArray | None) -> pa.StructArray:
    rows = len(values)
    sizes, indices = (pa.nulls(rows, VECTOR.field(name).type) for name in ("size", "indices"))
    parts = [pa.array(np.full(rows, DENSE, np.int8)), sizes, indices, values]
    return pa.StructArray.from_arrays(parts, fields=list(VECTOR), mask=null)


def with_values(vectors: pa.StructArray, change: Callable[[Floats], np.ndarray]) -> pa.StructArray:
    """Return the same vectors, with `change` applied to every stored value."""
    *others, values = vectors.flatten()
    changed = change(values.flatten().to_numpy(zero_copy_only=False)).astype(np.float64)
    values = lists(offsets_of(values), changed).cast(values.type)
    return pa.StructArray.from_arrays(
        [*others, values], fields=list(vectors.type), mask=vectors.is_null()
    )


def sparse_rows_of(vectors: pa.StructArray) -> SparseRows:
    """Return the non-zero entries of sparse or dense vectors; a null vector has none."""
    _, _, index_lists, value_lists = vectors.flatten()
    offsets, indices = offsets_of(value_lists), index_lists.flatten().to_numpy()
    values = cells.doubles(value_lists.flatten())
    if len(indices) < len(values):
        # A dense vector stores no indices: they are its positions.
        lengths = np.diff(offsets)
        positions = (np.arange(len(values)) - np.repeat(offsets[:-1], lengths)).astype(np.int32)
        positions[np.repeat(is_sparse(vectors), lengths)] = indices
        indices = positions
    rows = SparseRows(offsets, indices, values)
    return rows if are_shared_ones(values) else rows.where(values != 0)


def sparse_vectors(rows: SparseRows, size: int, null: Flags | None = None) -> pa.StructArray:
    """Return the rows as sparse vectors of this size."""
    parts = [
        pa.array(np.full(len(rows), SPARSE, np.int8)),
        pa.array(np.full(len(rows), size, np.int32)),
        lists(rows.offsets, rows.indices),
        lists(rows.offsets, rows.values),
    ]
    mask = None if null is None else pa.array(null)
    return pa.StructArray.from_arrays(parts, fields=list(VECTOR), mask=mask)
