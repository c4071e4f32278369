"""The engine of a Spark session."""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial, reduce
from math import ceil
from typing import TYPE_CHECKING

import pyarrow as pa
from pyspark.sql import DataFrame, SparkSession

from sparkcm.engines.local.rows import LocalRows
from sparkcm.engines.spark import boosting, compat, mllib, sources, tasks
from sparkcm.engines.spark.byte_ranges import byte_ranges_of
from sparkcm.engines.spark.catalogue import SparkCatalogue
from sparkcm.engines.spark.failures import explained
from sparkcm.engines.spark.hadoop import location_of
from sparkcm.engines.spark.packing import as_cell
from sparkcm.engines.spark.passes import Passes
from sparkcm.engines.spark.rows import SparkRows
from sparkcm.files.locations import Location
from sparkcm.files.text import CHUNKS, TextFile
from sparkcm.learners.linear import Linear
from sparkcm.learners.logistic_solver import LogisticFit
from sparkcm.rows import Rows, Table

if TYPE_CHECKING:
    from sparkcm.learners.boosting import BoosterFit

# L-BFGS keeps some thirty dense copies of the coefficients, and the JVM needs as much room again.
_BYTES_A_COEFFICIENT = 500
_BLOCKS_A_TASK = 50


class SparkEngine:
    """A context for one job. Leaving it releases what it cached."""

    name = "spark"
    has_own_solver = True

    def __init__(self, spark: SparkSession, driver_rows: int) -> None:
        self.spark, self.driver_rows, self.passes = spark, driver_rows, Passes()

    def __enter__(self) -> "SparkEngine":
        return self

    def __exit__(self, *error: object) -> None:
        self.passes.release()

    @property
    def cores(self) -> int:
        return compat.cores_of(self.spark)

    def location(self, path: str) -> Location:
        return location_of(self.spark, path)

    def table_of(self, frame: DataFrame, format: str = "table") -> Table:
        metadata = {each.name: each.metadata for each in frame.schema if each.metadata}
        return Table(SparkRows.of(self, frame), format, metadata=metadata)

    def rows_of(self, table: pa.Table) -> SparkRows:
        """Send rows in memory to Spark: those of a user who asked for it, or a model's
        own arrays.
        """
        cells = [(as_cell(batch)[0].as_py(),) for batch in table.to_batches(10_000)]
        frame = self.spark.createDataFrame(cells, "cell binary")
        count, decode = max(min(len(cells), self.cores), 1), range(table.num_columns)
        unpack = partial(tasks.unpacked, decode)
        return SparkRows(self, frame.coalesce(count), table.schema, unpack, partitions=count)

    def read_chunks(self, files: Sequence[TextFile]) -> SparkRows:
        # Behind Spark Connect, the workers may be barred from files that the JVM can read.
        if compat.classic_context(self.spark) and (ranges := byte_ranges_of(files, self.cores)):
            numbers = self.spark.range(0, len(ranges), 1, len(ranges))
            read = partial(tasks.read_ranges, files, ranges)
            return SparkRows(self, numbers, CHUNKS, read, partitions=len(ranges))
        frame = sources.text_frame(self.spark, files)
        return SparkRows(self, frame, CHUNKS, partial(tasks.chunked, files))

    def read_columnar(self, root: Location, files: Sequence[Location], format: str) -> Table:
        return self.table_of(sources.columnar_frame(self.spark, root, files, format), format)

    def generate(self, make: Callable[[int], pa.RecordBatch], blocks: int) -> SparkRows:
        numbers = self.spark.range(0, blocks, 1, ceil(blocks / _BLOCKS_A_TASK))
        return SparkRows(self, numbers, make(0).schema, partial(tasks.generated, make))

    def stack(self, parts: Sequence[Rows]) -> SparkRows:
        ours = [
            self.rows_of(each.table()) if isinstance(each, LocalRows) else mllib.on_spark(each)
            for each in parts
        ]
        cells = reduce(lambda a, b: a.union(b), (each.packed() for each in ours))
        return ours[0].of_packed(cells, sum(each.task_count for each in ours))

    def catalogue(self) -> SparkCatalogue:
        return SparkCatalogue(self)

    def coefficient_limit(self) -> tuple[int, str]:
        way_out = (
            f"Each takes {_BYTES_A_COEFFICIENT} bytes of spark.driver.memory, so raise that "
            "(--driver-memory 16g, or SPARK_DRIVER_MEMORY=16g for a local run)."
        )
        return self._driver_heap() // _BYTES_A_COEFFICIENT, way_out

    def fit_logistic(self, rows: Rows, fit: LogisticFit) -> Linear:
        return mllib.fit_logistic(rows, fit)

    def fit_booster(self, rows: Rows, fit: "BoosterFit") -> bytes:
        return boosting.fit_booster(rows, fit)

    def require_booster(self, entries: float) -> None:
        boosting.workers_for(self, entries)

    @contextmanager
    def writing(self) -> Iterator[None]:
        """Guard a write, so that after a failure no task is still writing when this ends."""
        try:
            with explained():
                yield
        except BaseException:
            with suppress(Exception):
                compat.await_tasks(self.spark)
            raise

    def _driver_heap(self) -> int:
        if compat.classic_context(self.spark) is not None:
            return int(compat.jvm(self.spark).Runtime.getRuntime().maxMemory())
        setting = compat.setting(self.spark, "spark.driver.memory") or "1g"  # Spark's own default
        size = re.match(r"(\d+)([kmgt]?)", setting.lower())
        return int(size[1]) * 1024 ** ("kmgt".index(size[2] or "m") + 1) if size else 2**30
