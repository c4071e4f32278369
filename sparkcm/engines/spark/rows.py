"""Rows on Spark: a DataFrame, and the kernels that Python workers are to run on its batches."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, TypeVar

import pyarrow as pa
from pyspark.sql import DataFrame, Window
from pyspark.sql import functions as F
from pyspark.sql.types import StructField, StructType

from sparkcm.core.runtime.batching import merged
from sparkcm.engines.local.engine import LocalEngine
from sparkcm.engines.local.rows import LocalRows
from sparkcm.engines.spark import ranking, tasks, tree
from sparkcm.engines.spark.packed_cache import PackedCache, spaced
from sparkcm.engines.spark.scores import SparkScoredRows
from sparkcm.engines.spark.sql import column, for_python
from sparkcm.engines.spark_types import arrow_schema, spark_schema
from sparkcm.files.locations import Location
from sparkcm.rows import Rows, ScoredRows
from sparkcm.table.columns import COPY, KEY
from sparkcm.table.kernels import Kernel, Summary, added, chained, no_rows, unchanged
from sparkcm.table.schema import InputSchema
from sparkcm.table.survey import Origins
from sparkcm.table.vectors import is_vector

if TYPE_CHECKING:
    from sparkcm.engines.spark.engine import SparkEngine

T = TypeVar("T")

_MOST_DRIVER_BYTES = 256 << 20
_MOST_JOINED_BYTES = 64 << 20


@dataclass(frozen=True, eq=False)
class SparkRows:
    engine: "SparkEngine"
    source: DataFrame
    source_schema: pa.Schema
    decode: tasks.Decode | None = None  # None: the source's columns are those of the rows
    kernels: tuple[Kernel, ...] = ()
    copy: LocalRows | None = None  # on the driver, where it answers all that it can
    fields: Mapping[str, StructField] = field(default_factory=dict)  # as Spark first had them
    scalars: "SparkRows | None" = None  # without the vectors, where those are cached apart
    partitions: int | None = None  # at most, of the source, where that is known

    @staticmethod
    def of(engine: "SparkEngine", frame: DataFrame) -> "SparkRows":
        schema = frame.schema
        return SparkRows(engine, frame, arrow_schema(schema), fields={f.name: f for f in schema})

    @cached_property
    def schema(self) -> pa.Schema:
        return chained(self.kernels, no_rows(self.source_schema)).schema

    @property
    def is_plain(self) -> bool:
        """Whether `frame` needs no Python worker."""
        return self.decode is None and not self.kernels

    @cached_property
    def task_count(self) -> int:
        return (
            self.engine.passes.partitions(self.source)
            if self.partitions is None
            else self.partitions
        )

    def frame(self) -> DataFrame:
        if self.is_plain:
            return self.source
        fields = spark_schema(self.schema, self.fields).fields
        # Numbered on the way, since Spark would take a dot in a name for a step into a struct.
        numbered = [
            StructField(f"c{at}", x.dataType, True, x.metadata) for at, x in enumerate(fields)
        ]
        return self._run(tasks.numbered, StructType(numbered)).toDF(*self.schema.names)

    def through(self, step: Callable[[DataFrame], DataFrame]) -> "SparkRows":
        """Return the rows after a step that only the JVM can take."""
        return SparkRows.of(self.engine, step(self.frame()))

    def select(self, names: Sequence[str]) -> "SparkRows":
        if self.scalars and set(names) <= set(self.scalars.schema.names):
            return self.scalars.select(names)
        if not self.is_plain:
            return self.map(lambda batch: batch.select(names))
        chosen = SparkRows.of(self.engine, self.source.select(*map(column, names)))
        return replace(
            chosen, copy=self.copy and self.copy.select(names), partitions=self.partitions
        )

    def map(self, kernel: Kernel) -> "SparkRows":
        copy = self.copy and self.copy.map(kernel)
        return replace(self, kernels=(*self.kernels, kernel), copy=copy, scalars=None)

    def is_empty(self) -> bool:
        if self.copy:
            return self.copy.is_empty()
        # A worker that is stopped in mid-stream takes Spark longer to end than a whole pass.
        first = replace(self, source=self.source.limit(1), partitions=1)
        return not any(each.reduce(added(len)) for each in (first, self))

    def reduce(self, summary: Summary[T]) -> T:
        if self.copy:
            return self.copy.reduce(summary)
        of = partial(tasks.summarised, summary, no_rows(self.schema))
        return self.fold(of, summary.merge, summary.finish)

    def fold(
        self,
        of: Callable[[Iterator[pa.RecordBatch]], T],
        merge: Callable[[list[T]], T],
        finish: Callable[[T], T] = unchanged,
        tasks: int | None = None,
    ) -> T:
        if self.copy:
            return self.copy.fold(of, merge, finish)
        rows = self
        if tasks is not None:
            rows = replace(self, source=self.source.coalesce(tasks), partitions=tasks)
        totals = rows._totals(of, merge, finish)
        return totals[0] if totals else finish(of(iter([])))

    def cache(self) -> "SparkRows":
        """Cache the rows as Arrow's bytes, which Spark stores without looking at the values."""
        if self.copy:
            return replace(self, copy=self.copy.cache())
        packed = PackedCache.of(self.packed(), self.engine.passes)
        cached = self.of_packed(packed.cells, packed.tasks)
        if packed.rows <= self.engine.driver_rows and packed.size <= _MOST_DRIVER_BYTES:
            return replace(cached, copy=self.fetched(packed.cells), scalars=None)
        return cached

    def fetched(self, cells: DataFrame | None = None) -> LocalRows:
        """Fetch all rows to the driver, so their size must be known. `cells` has them packed."""
        rows = self.of_packed(self.packed() if cells is None else cells)
        assert rows.decode is not None
        table = self.engine.passes.fetch(rows.source, "fetch the rows")
        batches = list(rows.decode(iter(table.to_batches())))
        whole = pa.Table.from_batches(batches).combine_chunks() if batches else None
        return LocalRows.of(LocalEngine(), whole or pa.table(no_rows(self.schema)))

    def packed(self) -> DataFrame:
        return self._run(partial(tasks.packed, self._halves), tasks.PACKED)

    def of_packed(self, cells: DataFrame, partitions: int | None = None) -> "SparkRows":
        def rows(positions: list[int], *columns: str) -> SparkRows:
            schema = pa.schema(map(self.schema.field, sorted(positions)))
            decode = partial(tasks.unpacked, positions)
            return SparkRows(
                self.engine,
                spaced(cells, *columns),
                schema,
                decode,
                fields=self.fields,
                partitions=partitions,
            )

        scalars, vectors = self._halves
        narrow = rows(scalars, "cell") if vectors else None
        return replace(rows(scalars + vectors, "cell", "vectors"), scalars=narrow)

    def nearest(self) -> Rows:
        return self.copy or self

    def sort(self, by: Sequence[str], tasks: int = 1) -> "SparkRows":
        ordered = self.through(lambda x: x.repartition(tasks, by[0]).sortWithinPartitions(*by))
        return replace(ordered, copy=self.copy and self.copy.sort(by), partitions=tasks)

    def number_copies(self, order: Sequence[str]) -> "SparkRows":
        number = F.row_number().over(Window.partitionBy(KEY).orderBy(KEY, *map(column, order)))
        numbered = self.through(lambda frame: frame.withColumn(COPY, number))
        return replace(numbered, copy=self.copy and self.copy.number_copies(order))

    def rank(self, order: Sequence[str], sizes: str | None = None) -> "SparkRows":
        packed = PackedCache.of(self.packed(), self.engine.passes, keep_order=True)
        cached, count = self.of_packed(packed.cells, packed.tasks), max(packed.tasks, 1)
        narrow = cached.select([KEY, *order, *filter(None, [sizes])])
        binned = cached.map(ranking.binning(narrow, order, sizes))
        ranked = binned.through(partial(ranking.ranked_in_bins, order, sizes, count))
        return replace(ranked, partitions=count)

    def scored(self, schema: InputSchema | None, origins: Origins) -> ScoredRows:
        if self.copy:
            return self.copy.scored(schema, origins)
        typed = self.map(schema.read_labelled) if schema else self
        if schema and self.is_plain and not (schema.id or schema.needs_parsing(self.schema)):
            return SparkScoredRows.of(
                self.source, schema, typed.schema, origins, self.engine.passes
            )
        return SparkScoredRows.of(typed.frame(), None, typed.schema, origins, self.engine.passes)

    def watch(self, summary: Summary[T]) -> tuple["SparkRows", Callable[[], T]]:
        nothing, context = summary.of(no_rows(self.schema)), self.engine.spark.sparkContext
        by_task = context.accumulator(dict[tuple[int, int], T](), tasks.ByTask(summary.merge))

        def result() -> T:
            # A partition that was computed twice counts once.
            once = {partition: value for (partition, _), value in by_task.value.items()}
            return summary.finish(merged([nothing, *once.values()], summary.merge)[0])

        return replace(self, copy=None).map(partial(tasks.watched, summary, by_task)), result

    def write_lines(self, file: Location, start: Sequence[bytes | Location]) -> None:
        parts = file.sibling("parts")
        with self.engine.writing():
            self.frame().write.text(parts.uri, compression="none", lineSep="\n")
        file.write([*start, *parts.files_below().values()])

    def write_parquet(self, folder: Location, join_if_small: bool) -> None:
        first = folder.sibling("parts") if join_if_small else folder
        with self.engine.writing():
            self.frame().write.parquet(first.uri)
            if not join_if_small:
                return
            files = list(first.files_below().values())
            if len(files) > 1 and sum(file.size() for file in files) <= _MOST_JOINED_BYTES:
                written = self.engine.read_columnar(first, files, "parquet").rows
                assert isinstance(written, SparkRows)
                written.frame().coalesce(1).write.parquet(folder.uri)
            else:
                first.rename(folder)

    @property
    def _halves(self) -> tuple[list[int], list[int]]:
        """Where the other columns and the vectors stand. Some passes need none of the vectors."""
        vectors = [at for at, each in enumerate(self.schema) if is_vector(each.type)]
        return [at for at in range(len(self.schema)) if at not in vectors], vectors

    def _totals(
        self,
        of: Callable[[Iterator[pa.RecordBatch]], T],
        merge: Callable[[list[T]], T],
        finish: Callable[[T], T],
    ) -> list[T]:
        """Return the merged values of the tasks: one, or none if there was no task."""
        values = self._run(partial(tasks.folded, of), tree.PIECES)
        # Even one value is merged on the cluster, so that the driver gets what `finish` leaves.
        total = tree.narrowed(values, max(self.task_count, 2), merge, finish)
        pieces = self.engine.passes.fetch(total, "summarise the rows")
        return tree.merged_values(pieces.to_batches(), merge)

    def _run(self, then: tasks.Decode, output: StructType | str) -> DataFrame:
        source, decode = self.source, self.decode
        if decode is None:
            source = source.select(*map(for_python, source.schema))
            source = source.toDF(*(f"c{at}" for at in range(len(self.source_schema))))
            decode = partial(tasks.named, self.source_schema.names)
        return source.mapInArrow(partial(tasks.run, decode, self.kernels, then), output)
