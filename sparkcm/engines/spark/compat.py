"""Calls that differ between Spark's versions, or that PySpark has no public way to make."""

import re
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any, TypeVar, cast

import pyarrow as pa
import pyspark
from py4j.protocol import Py4JJavaError
from pyspark import SparkConf, SparkContext
from pyspark.errors import PySparkException
from pyspark.sql import Column, DataFrame, SparkSession
from pyspark.sql import functions as F
from pyspark.sql.pandas import types as arrow_types
from pyspark.sql.types import DataType, StructField, StructType

from sparkcm.engines.spark.sql import quoted

SPARK = tuple(map(int, pyspark.__version__.split(".")[:2]))

Work = TypeVar("Work", bound=Callable[..., Any])

_PATIENCE_SECONDS = 5
_ASSUMED_CORES = 64  # Spark Connect does not tell
_CHEAP_STEP = re.compile(
    r"AdaptiveSparkPlan|Project|Filter|ColumnarToRow|Union|Coalesce|LocalTableScan|Range"
    r"|FileScan (parquet|orc)|InMemoryTableScan|Scan In-memory"
)
_COSTLY_CALL = re.compile(r"UDF|udf|\b(rand|randn|uuid|shuffle|lambdafunction)\(")


def to_arrow(frame: DataFrame) -> pa.Table:
    if SPARK >= (4, 0):
        return frame.toArrow()
    batches = cast(Any, frame)._collect_as_arrow()
    schema = None if batches else arrow_types.to_arrow_schema(frame.schema)
    return pa.Table.from_batches(batches, schema)


def with_arrow_column(
    frame: DataFrame, output: str, kind: DataType, compute: Callable[..., pa.Array], *inputs: Column
) -> DataFrame:
    """Add a column that is worked out in Python, from an Arrow array of each input."""
    if SPARK >= (4, 1):

        def apply(batches: Iterator[tuple[pa.Array, ...]]) -> Iterator[pa.Array]:
            return (compute(*arrays) for arrays in batches)

        return frame.withColumn(output, F.arrow_udf(apply, kind)(*inputs))  # type: ignore[attr-defined]

    # Before 4.1 there is no Arrow UDF, so the other columns must pass through Python too.
    others = list(frame.schema)

    def extend(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        for batch in batches:
            arrays = [*batch.columns[: len(others)], compute(*batch.columns[len(others) :])]
            yield pa.RecordBatch.from_arrays(arrays, batch.schema.names[: len(arrays)])

    sent = frame.select(*(quoted(each.name) for each in others), *inputs)
    sent = sent.toDF(*(f"c{at}" for at in range(len(sent.columns))))  # a dot would be misread
    return sent.mapInArrow(extend, StructType([*others, StructField(output, kind)]))


def is_cheap(frame: DataFrame) -> bool:
    """Tell whether reading the frame again is about as quick as a cache, and sure to agree.

    Only the printed plan tells, in every version.
    """
    cached_at = None  # the depth of a cached frame, whose own plan is printed beneath it
    # Only a line that begins a branch is a step: a literal may hold a line break.
    for line in re.split(r"\n(?=[ :|]*[+:]- )", physical_plan(frame).strip().partition("\n")[2]):
        step = re.sub(r"^[\s:+|-]*(\*\(\d+\) )?", "", line)
        depth = len(line) - len(line.lstrip(" :+|-"))
        if cached_at is not None and depth > cached_at:
            continue
        cached_at = depth if step.startswith(("InMemoryTableScan", "Scan In-memory")) else None
        if not _CHEAP_STEP.match(step) or _COSTLY_CALL.search(step):
            return False
    return True


def physical_plan(frame: DataFrame) -> str:
    """Return the physical plan as text, which `explain` only prints."""
    handle: Any = frame
    if hasattr(type(frame), "_explain_string"):  # Spark Connect
        return handle._explain_string()
    if SPARK < (4, 0):  # it fails on a thread without an active session, such as a grid search's
        jvm(frame.sparkSession).SparkSession.setActiveSession(handle._jdf.sparkSession())
    return handle._jdf.queryExecution().simpleString()


def in_callers_job_group(spark: SparkSession, work: Work) -> Work:
    """Wrap a function so that another thread runs it in this thread's job group."""
    inheriting: Any = pyspark.inheritable_thread_target
    if SPARK < (4, 0):
        return inheriting(work)
    decorator = inheriting(spark)  # with PYSPARK_PIN_THREAD=false, it gives the session back
    return work if decorator is spark else decorator(work)


def setting(spark: SparkSession, key: str) -> str | None:
    """Return a setting; None if it is unset, or withheld as on serverless compute."""
    with suppress(PySparkException, Py4JJavaError):
        return spark.conf.get(key)
    return None


def cores_of(spark: SparkSession) -> int:
    context = classic_context(spark)
    return context.defaultParallelism if context else _ASSUMED_CORES


def task_slots(context: SparkContext) -> int:
    """Return how many tasks the executors can run at once."""
    inner = cast(Any, context)._jsc.sc()
    return inner.maxNumConcurrentTasks(inner.resourceProfileManager().defaultResourceProfile())


def ml_context(spark: SparkSession) -> Any:
    """Return what `pyspark.ml` reads and writes a stage's metadata with."""
    return spark if SPARK >= (4, 0) else spark.sparkContext


def classic_context(spark: SparkSession) -> Any:
    """Return the SparkContext; None on Spark Connect."""
    return spark.sparkContext if isinstance(spark, SparkSession) else None


def jvm(spark: SparkSession) -> Any:
    """Return the JVM, for Hadoop's file systems, the heap's size and its standard error."""
    return spark._jvm


def machine_zone(spark: SparkSession) -> str:
    """Return the JVM's own time zone.

    Spark Connect tells only the session's, which starts as that.
    """
    if classic_context(spark) is None:
        return setting(spark, "spark.sql.session.timeZone") or "UTC"
    return jvm(spark).java.util.TimeZone.getDefault().getID()


def hadoop_configuration(spark: SparkSession) -> Any:
    """Return Hadoop's configuration with the session's settings, such as its credentials."""
    return spark._jsparkSession.sessionState().newHadoopConf()


def full_text(error: Exception) -> str:
    """Return an error's text with its causes, which some versions keep out of the message."""
    return f"{error}\n\n{getattr(error, '_stackTrace', None) or ''}"


def await_tasks(spark: SparkSession) -> None:
    """Wait for tasks. They outlive a failed or cancelled job, and would remake their folders."""
    tracker = classic_context(spark)._jsc.sc().statusTracker()
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while time.monotonic() < deadline:
        if not any(each.numRunningTasks() for each in tracker.getExecutorInfos()):
            return
        time.sleep(0.05)


def has_context() -> bool:
    return SparkContext._active_spark_context is not None


def has_jvm() -> bool:
    return SparkContext._gateway is not None


def launch_jvm(conf: SparkConf, streams: dict[str, Any]) -> None:
    """Start the JVM. The public way cannot keep its first lines off the terminal."""
    from pyspark.java_gateway import launch_gateway

    SparkContext._ensure_initialized(gateway=launch_gateway(conf, streams))


def close_own_connection(context: SparkContext) -> None:
    """Close this thread's connection, or Py4J would have the JVM close all the others too."""
    with suppress(AttributeError):  # this thread has no connection of its own
        cast(Any, context._gateway)._gateway_client.get_thread_connection().close()
