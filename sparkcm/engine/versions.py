"""One spelling for each call that differs between Spark's versions."""

from collections.abc import Callable, Iterator
from typing import Any, TypeVar, cast

import pyarrow as pa
import pyspark
from pyspark.sql import Column, DataFrame, SparkSession
from pyspark.sql import functions as F
from pyspark.sql.pandas.types import from_arrow_schema, to_arrow_schema
from pyspark.sql.types import DataType, StructField, StructType

from sparkcm.engine.columns import quoted

SPARK = tuple(map(int, pyspark.__version__.split(".")[:2]))

Work = TypeVar("Work", bound=Callable[..., Any])


def to_arrow(frame: DataFrame) -> pa.Table:
    if SPARK >= (4, 0):
        return frame.toArrow()
    batches = cast(Any, frame)._collect_as_arrow()
    return pa.Table.from_batches(batches, None if batches else to_arrow_schema(frame.schema))


def from_arrow(spark: SparkSession, table: pa.Table) -> DataFrame:
    if SPARK >= (4, 0):
        return spark.createDataFrame(table)
    schema = table.schema

    # As bytes, since by way of pandas each element of a list would pass through Python.
    def unpack(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        for batch in batches:
            for cell in batch[0].to_pylist():
                yield pa.ipc.read_record_batch(pa.py_buffer(cell), schema)

    cells = [(batch.serialize().to_pybytes(),) for batch in table.to_batches()]
    packed = spark.createDataFrame(cells, "batch binary").coalesce(1)
    return packed.mapInArrow(unpack, from_arrow_schema(schema))


def with_arrow_column(
    frame: DataFrame,
    output: str,
    kind: DataType,
    prepare: Callable[[], Callable[..., pa.Array]],
    *inputs: Column,
) -> DataFrame:
    """Adds a column that is worked out in Python, from an Arrow array of each input.

    Each task calls `prepare` once, for the function that does it.
    """
    if SPARK >= (4, 1):

        def apply(batches: Iterator[tuple[pa.Array, ...]]) -> Iterator[pa.Array]:
            compute = prepare()
            return (compute(*arrays) for arrays in batches)

        return frame.withColumn(output, F.arrow_udf(apply, kind)(*inputs))  # type: ignore[attr-defined]

    # There is no Arrow UDF yet, so the other columns must go along for the ride.
    others = [each for each in frame.schema if each.name != output]

    def extend(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        compute = prepare()
        for batch in batches:
            arrays = [*batch.columns[: len(others)], compute(*batch.columns[len(others) :])]
            yield pa.RecordBatch.from_arrays(arrays, batch.schema.names[: len(arrays)])

    sent = frame.select(*(quoted(each.name) for each in others), *inputs)
    sent = sent.toDF(*(f"c{at}" for at in range(len(sent.columns))))  # a dot would be misread
    return sent.mapInArrow(extend, StructType([*others, StructField(output, kind)]))


def physical_plan(frame: DataFrame) -> str:
    handle: Any = frame
    if hasattr(type(frame), "_explain_string"):  # Spark Connect
        return handle._explain_string()
    if SPARK < (4, 0):  # it fails on a thread without an active session, such as a grid search's
        handle.sparkSession._jvm.SparkSession.setActiveSession(handle._jdf.sparkSession())
    return handle._jdf.queryExecution().simpleString()


def in_callers_job_group(spark: SparkSession, work: Work) -> Work:
    """For another thread to run."""
    inheriting: Any = pyspark.inheritable_thread_target
    return inheriting(spark)(work) if SPARK >= (4, 0) else inheriting(work)


def ml_context(spark: SparkSession) -> Any:
    """What `pyspark.ml` reads and writes a stage's metadata with."""
    return spark if SPARK >= (4, 0) else spark.sparkContext
