"""The two shapes of work on rows: one batch to another, and batches to a summary."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any, Generic, TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from sparkcm.core.arrays import Floats, Ints
from sparkcm.core.errors import DataError
from sparkcm.table.vectors import VECTOR, vectors_at

T = TypeVar("T")
Batch = TypeVar("Batch", pa.RecordBatch, pa.Table)

Kernel = Callable[[pa.RecordBatch], pa.RecordBatch]
"""It must take a batch of no rows too, which is how an engine learns the columns that it gives."""


def unchanged(value: T) -> T:
    return value


@dataclass(frozen=True)
class Summary(Generic[T]):
    """A value of bounded size for each batch, and the way to combine such values."""

    of: Callable[[pa.RecordBatch], T]
    merge: Callable[[list[T]], T]
    finish: Callable[[T], T] = unchanged  # cuts the total down before it goes to the driver


def added(of: Callable[[pa.RecordBatch], T]) -> Summary[T]:
    """Summarise by numbers or arrays, which add up."""
    return Summary(of, _total)


def together(*summaries: Summary[Any]) -> Summary[tuple[Any, ...]]:
    """Work out several summaries in one pass."""
    return Summary(
        lambda batch: tuple(each.of(batch) for each in summaries),
        lambda values: tuple(
            each.merge([value[at] for value in values]) for at, each in enumerate(summaries)
        ),
    )


def first_rows(by: list[str], most: int) -> Summary[pa.Table]:
    """Return the `most` rows that come first in the order of these columns."""
    first = partial(_first, by, most)
    return Summary(lambda batch: first([pa.table(batch)]), first)


def rows_at(rows: Batch, positions: Ints) -> Batch:
    """Take the rows at these positions. A run of rows is only sliced."""
    if (np.diff(positions) == 1).all():
        return rows.slice(positions[0] if len(positions) else 0, len(positions))
    if isinstance(rows, pa.Table) or VECTOR not in rows.schema.types:
        return rows.take(positions)
    columns = [
        vectors_at(each, positions) if each.type == VECTOR else each.take(positions)
        for each in rows.columns
    ]
    return pa.RecordBatch.from_arrays(columns, rows.schema.names)


def order_of(table: pa.Table, by: Sequence[str]) -> Ints:
    return pc.sort_indices(table, [(name, "ascending") for name in by]).to_numpy().astype(np.intp)


def sums_before(keys: NDArray[Any], sizes: Floats) -> Floats:
    """Return, for sorted keys, the sum of the sizes of each key's earlier entries."""
    import pandas as pd

    earlier = np.where(np.r_[True, keys[1:] != keys[:-1]][: len(keys)], 0, np.roll(sizes, 1))
    return np.asarray(pd.Series(earlier, dtype=float).groupby(keys, sort=False).cumsum())


def chained(kernels: Iterable[Kernel], batch: pa.RecordBatch) -> pa.RecordBatch:
    with naming_bad_text(batch):
        for kernel in kernels:
            batch = kernel(batch)
    return batch


@contextmanager
def naming_bad_text(batch: pa.RecordBatch) -> Iterator[None]:
    """If Arrow fails on text that is not UTF-8, which Parquet can hold, say in which column."""
    try:
        yield
    except (pa.ArrowInvalid, UnicodeDecodeError):
        for name, column in zip(batch.schema.names, batch.columns, strict=True):
            try:
                column.validate(full=True)
            except pa.ArrowInvalid:
                raise DataError(
                    f"Column '{name}' has text that is not valid UTF-8. Decode it from its true "
                    "encoding, and save it again."
                ) from None
        raise


def no_rows(schema: pa.Schema) -> pa.RecordBatch:
    return pa.RecordBatch.from_arrays([pa.nulls(0, each.type) for each in schema], schema.names)


def _total(values: list[Any]) -> Any:
    return sum(values[1:], values[0])


def _first(by: list[str], most: int, tables: list[pa.Table]) -> pa.Table:
    table = pa.concat_tables(tables)
    return rows_at(table, order_of(table, by)[:most])
