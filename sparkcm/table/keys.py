"""What a row's splits are drawn from: its id, or else what its cells mean."""

from collections.abc import Sequence
from contextlib import suppress
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sparkcm.core.arrays import Floats, Ints
from sparkcm.core.errors import DataError
from sparkcm.core.inputs.sparse_rows import SparseRows, are_shared_ones
from sparkcm.core.runtime.hashing import Hashes, hashed, start
from sparkcm.table import cells
from sparkcm.table.columns import KEY, column_of, columns_of, with_columns
from sparkcm.table.dates import calendar, read_dates
from sparkcm.table.named_scores import NamedScores, layout_of
from sparkcm.table.text_hashing import hashed_texts
from sparkcm.table.vectors import as_vectors, is_vector, sparse_rows_of

_MISSING, _MIXER = np.uint64(2**64 - 1), np.uint64(0x9E3779B97F4A7C15)
_PIECE = 100_000  # entries


def with_keys(
    inputs: Sequence[str], id_column: str | None, decimal: str, batch: pa.RecordBatch
) -> pa.RecordBatch:
    """Add `KEY`. Neither the order of the columns nor the spelling of a cell changes it."""
    if id_column is None:
        return with_columns(batch, {KEY: content_keys(inputs, decimal, batch)})
    ids = _ids(column_of(batch, id_column, "id"))
    keys, is_blank = hashed_texts(ids).view(np.int64), cells.flags(pc.equal(ids, ""))
    keys[is_blank] = content_keys(inputs, decimal, batch.filter(is_blank))
    return with_columns(batch, {KEY: keys})


def content_keys(inputs: Sequence[str], decimal: str, batch: pa.RecordBatch) -> Ints:
    columns = columns_of(batch, sorted(inputs, key=str.casefold), "input")
    scalars = [each for each in columns if cells.is_scalar(each.type) or each.type == pa.null()]
    parts = cells.read_columns(partial(meanings, decimal), scalars)
    vectors = (as_vectors(each) for each in columns if is_vector(each.type))
    parts += [_vector_meanings(sparse_rows_of(each)) for each in vectors]
    parts += [_named_meanings(each) for each in columns if layout_of(each.type, None)]
    factors = hashed(np.arange(len(parts)), start()) | np.uint64(1)
    total = sum(map(np.multiply, parts, factors), start(len(batch)))
    return hashed(total, start()).view(np.int64)


def _ids(column: pa.Array) -> pa.Array:
    """Spell ids alike: 7, 7.0 and 007 are one id. A missing one is empty."""
    if pa.types.is_floating(column.type):
        values = cells.doubles(column)
        whole = pa.array(values, mask=~((values == np.rint(values)) & (np.abs(values) < 2.0**63)))
        other = pa.array(values, mask=np.isnan(values)).cast(pa.string())
        return pc.coalesce(whole.cast(pa.int64(), safe=False).cast(pa.string()), other, "")
    return pc.replace_substring_regex(cells.trimmed(column), r"^\+?0*(\d+)(?:[.,]0+)?$", r"\1")


def meanings(decimal: str, column: pa.Array) -> Hashes:
    """Return a number for each cell, which is the same for every spelling of its value."""
    values = cells.numbers(column, decimal, answers=True)
    bits = _number_bits(values)
    if (is_other := np.isnan(values)).any():
        others = column.filter(is_other)
        is_blank = cells.is_number(column.type) or others.null_count == len(others)
        bits[is_other] = _MISSING if is_blank else cells.by_distinct(_other_meanings, others)
    return bits


@np.errstate(over="ignore")
def _number_bits(values: Floats) -> Hashes:
    """Take the bits in float32, as parsers differ in a double's last bit and files in precision."""
    return (values.astype(np.float32) + np.float32(0)).view(np.uint32).astype(np.uint64)


def _other_meanings(values: pa.Array) -> Hashes:
    dates = read_dates(values)
    days = np.where(np.isnat(dates.day_first), dates.month_first, dates.day_first)
    # Day and month may change places, since one cell cannot tell which of 01/02/2024 is which.
    year, month, day = calendar(days)
    moments = (year * 32 + np.minimum(month, day)) * 32 + np.maximum(month, day)
    bits = (moments * 128 + np.maximum(dates.hours, 0) + 2**40).view(np.uint64)
    words = values.filter(is_word := np.isnat(days))
    folded = cells.folded(cells.categories(words))
    bits[is_word] = np.where(cells.is_missing(words), _MISSING, hashed_texts(folded))
    return bits


def _named_meanings(column: pa.Array) -> Hashes:
    """Return a sum over scores that carry names; 0 for a column of the kind that holds none."""
    sums = np.zeros(len(column), np.uint64)
    with suppress(DataError):
        named = NamedScores.of(column, None, "", ".")
        np.add.at(sums, named.rows, hashed_texts(named.names) * _odd_bits(named.values))
    return sums


def _vector_meanings(rows: SparseRows) -> Hashes:
    """Return a sum over the non-zero entries, so that dense and sparse storage agree."""
    sums, is_binary = np.zeros(len(rows), np.uint64), are_shared_ones(rows.values)
    filled = np.flatnonzero(np.diff(rows.offsets))
    # A piece at a time, which stays in the processor's cache.
    for piece in filter(len, np.array_split(filled, len(rows.indices) // _PIECE + 1)):
        span = slice(rows.offsets[piece[0]], rows.offsets[piece[-1] + 1])
        terms = rows.indices[span].astype(np.uint64) + np.uint64(1)
        terms *= _MIXER
        terms ^= terms >> np.uint64(32)
        if not is_binary:
            terms *= _odd_bits(rows.values[span])
        sums[piece] = np.add.reduceat(terms, rows.offsets[piece] - span.start)
    return sums * _odd_bits(np.ones(1)) if is_binary else sums


def _odd_bits(values: Floats) -> Hashes:
    """Return odd bits, since an odd factor loses none of the other's."""
    return _number_bits(values) * np.uint64(2) + np.uint64(1)
