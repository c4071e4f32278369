"""Rows in this process."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import chain
from threading import Lock
from time import perf_counter
from typing import TYPE_CHECKING, TypeVar

import numpy as np
import pyarrow as pa

from sparkcm.core.runtime.batching import merged
from sparkcm.core.runtime.progress import log
from sparkcm.core.runtime.threads import in_threads
from sparkcm.engines.local import columnar
from sparkcm.engines.local.scores import LocalScoredRows, with_coded_labels
from sparkcm.files.locations import Location
from sparkcm.table.columns import COPY, KEY
from sparkcm.table.kernels import (
    Kernel,
    Summary,
    chained,
    naming_bad_text,
    no_rows,
    order_of,
    rows_at,
    sums_before,
    unchanged,
)
from sparkcm.table.schema import InputSchema
from sparkcm.table.survey import Origins

if TYPE_CHECKING:
    from sparkcm.engines.local.engine import LocalEngine

T = TypeVar("T")

Source = Callable[[list[str]], Iterator[pa.RecordBatch]]
"""Gives the batches anew each time, with the named columns."""

_BATCH_BYTES, _BYTES_A_COLUMN = 4 << 20, 16 << 10
_SECONDS_BETWEEN_UPDATES = 5


@dataclass(frozen=True, eq=False)
class LocalRows:
    engine: "LocalEngine"
    source: Source
    source_schema: pa.Schema
    kernels: tuple[Kernel, ...] = ()

    @staticmethod
    def of(engine: "LocalEngine", table: pa.Table) -> "LocalRows":
        wanted = max(_BATCH_BYTES, table.num_columns * _BYTES_A_COLUMN)
        rows = len(table) * wanted // max(table.nbytes, 1) + 1
        return LocalRows.of_batches(engine, table.to_batches(rows), table.schema)

    @staticmethod
    def of_batches(
        engine: "LocalEngine", batches: list[pa.RecordBatch], schema: pa.Schema
    ) -> "LocalRows":
        def source(names: list[str]) -> Iterator[pa.RecordBatch]:
            return (each if len(names) == len(schema) else each.select(names) for each in batches)

        return LocalRows(engine, source, schema)

    @cached_property
    def schema(self) -> pa.Schema:
        return chained(self.kernels, no_rows(self.source_schema)).schema

    def select(self, names: Sequence[str]) -> "LocalRows":
        if self.kernels:
            return self.map(lambda batch: batch.select(names))
        fields = [each for each in self.source_schema if each.name in set(names)]
        return replace(self, source_schema=pa.schema(fields)).map(lambda x: x.select(names))

    def map(self, kernel: Kernel) -> "LocalRows":
        return replace(self, kernels=(*self.kernels, kernel))

    def batches(self) -> Iterator[pa.RecordBatch]:
        """Yield the batches in order, without those of no rows."""
        return filter(len, self._each(lambda batch: batch))

    def is_empty(self) -> bool:
        return next(self.batches(), None) is None

    def reduce(self, summary: Summary[T]) -> T:
        return self._finished(summary, merged(self._each(summary.of), summary.merge))

    def fold(
        self,
        of: Callable[[Iterator[pa.RecordBatch]], T],
        merge: Callable[[list[T]], T],
        finish: Callable[[T], T] = unchanged,
        tasks: int | None = None,
    ) -> T:
        return finish(of(self.batches()))

    def cache(self) -> "LocalRows":
        batches = list(self.batches())
        return LocalRows.of_batches(self.engine, batches, (batches[0] if batches else self).schema)

    def nearest(self) -> "LocalRows":
        return self

    def table(self) -> pa.Table:
        batches = list(self.batches())
        return pa.Table.from_batches(batches, None if batches else self.schema)

    def sort(self, by: Sequence[str], tasks: int = 1) -> "LocalRows":
        table = self.table()
        return LocalRows.of(self.engine, table.take(order_of(table, by)))

    def number_copies(self, order: Sequence[str]) -> "LocalRows":
        return self.rank(order)

    def rank(self, order: Sequence[str], sizes: str | None = None) -> "LocalRows":
        table = self.table()
        keyed = np.flatnonzero(table[KEY].is_valid())
        ranked = rows_at(table.select([KEY, *order]), keyed)
        rows = order_of(ranked, [KEY, *order])
        keys, copies = (
            np.asarray(ranked[KEY])[rows],
            np.zeros(len(table), float if sizes else np.int32),
        )
        if sizes:
            copies[keyed[rows]] = sums_before(keys, np.asarray(table[sizes])[keyed[rows]])
        else:
            copies[keyed[rows]] = np.arange(len(keys)) - np.searchsorted(keys, keys) + 1
        return LocalRows.of(self.engine, table.append_column(COPY, pa.array(copies)))

    def scored(self, schema: InputSchema | None, origins: Origins) -> LocalScoredRows:
        typed = self.map(schema.read_labelled) if schema else self
        return LocalScoredRows(typed.map(with_coded_labels).cache(), origins)

    def watch(self, summary: Summary[T]) -> tuple["LocalRows", Callable[[], T]]:
        totals, lock = list[T](), Lock()

        def watching(batch: pa.RecordBatch) -> pa.RecordBatch:
            value = summary.of(batch)
            with lock:
                totals[:] = merged([*totals, value], summary.merge)
            return batch

        return self.map(watching), partial(self._finished, summary, totals)

    def write_lines(self, file: Location, start: Sequence[bytes | Location]) -> None:
        cells = (cell.as_buffer() for batch in self.batches() for cell in batch[0])
        file.write(chain(start, (piece for cell in cells for piece in (cell, b"\n"))))

    def write_parquet(self, folder: Location, join_if_small: bool) -> None:
        columnar.write_parquet(self.batches(), self.schema, folder)

    def _finished(self, summary: Summary[T], totals: list[T]) -> T:
        return summary.finish(totals[0] if totals else summary.of(no_rows(self.schema)))

    def _each(self, last: Callable[[pa.RecordBatch], T]) -> Iterator[T]:
        def work(batch: pa.RecordBatch) -> tuple[int, T]:
            most = len(batch)  # text comes and goes as one cell for many rows
            with naming_bad_text(batch):
                for kernel in self.kernels:
                    most = max(most, len(batch := kernel(batch)))
                return most, last(batch)

        rows, told = 0, perf_counter()
        batches = self.source(self.source_schema.names)
        for size, result in in_threads(work, batches):
            rows += size
            if perf_counter() - told > _SECONDS_BETWEEN_UPDATES:
                log.info("  %s rows so far", f"{rows:,}", extra={"is_update": True})
                told = perf_counter()
            yield result
