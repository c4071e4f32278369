"""The Spark jobs of one fit: counted, described in the Spark UI, and cleaned up after."""

import re
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from typing import Any, TypeVar
from uuid import uuid4

import pyarrow as pa
from py4j.protocol import Py4JJavaError
from pyspark import StorageLevel
from pyspark.errors import PySparkException
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from sparkcm.core.errors import DataError
from sparkcm.core.progress import log
from sparkcm.engine.versions import in_callers_job_group, physical_plan, to_arrow

IN_MEMORY, ON_DISK = StorageLevel.MEMORY_AND_DISK_DESER, StorageLevel.DISK_ONLY

_CHEAP_STEP = re.compile(
    r"AdaptiveSparkPlan|Project|Filter|ColumnarToRow|Union|Coalesce|LocalTableScan|Range"
    r"|FileScan (parquet|orc)|InMemoryTableScan|Scan In-memory"
)
_COSTLY_CALL = re.compile(r"UDF|udf|\b(rand|randn|uuid|shuffle|lambdafunction)\(")

Item = TypeVar("Item")
Result = TypeVar("Result")


class Passes:
    """A context in which frames are fetched and cached. Leaving it releases what it cached."""

    def __init__(self) -> None:
        self.count = 0
        self._cached: list[DataFrame] = []

    def __enter__(self) -> "Passes":
        return self

    def __exit__(self, *error: object) -> None:
        while self._cached:
            with suppress(Exception):  # a dead session must not hide the error that killed it
                self._cached.pop().unpersist()

    def fetch(self, frame: DataFrame, purpose: str, most_rows: int | None = None) -> pa.Table:
        """Run one pass, and bring its bounded result to the driver."""
        self.count += 1
        log.debug("Pass %d: %s", self.count, purpose)
        with described(frame.sparkSession, f"pass {self.count}: {purpose}"):
            return to_arrow(frame if most_rows is None else frame.limit(most_rows))

    def cache(self, frame: DataFrame, level: StorageLevel = IN_MEMORY) -> DataFrame | None:
        """The frame, cached; or None where the session refuses, as serverless ones do."""
        # Spark keys its cache by plan. The tag keeps ours apart from an equal plan of the user's.
        tagged = frame.withColumn("_sparkcm_cache", F.lit(uuid4().int >> 97))
        try:
            self._cached.append(tagged.persist(level))
        except (PySparkException, Py4JJavaError):
            return None
        return tagged.drop("_sparkcm_cache")

    def keep(self, frame: DataFrame, level: StorageLevel = IN_MEMORY) -> DataFrame:
        """The frame, cached where that is allowed."""
        cached = self.cache(frame, level)
        return frame if cached is None else cached


def is_cheap(frame: DataFrame) -> bool:
    """Is reading the frame again about as quick as reading a cached copy, and sure to agree?"""
    plan = physical_plan(frame)
    cached_at = None  # the depth of a cached frame, whose own plan is printed beneath it
    # Only a line that begins a branch is a step: a literal may hold a line break.
    for line in re.split(r"\n(?=[ :|]*[+:]- )", plan.strip().partition("\n")[2]):
        step = re.sub(r"^[\s:+|-]*(\*\(\d+\) )?", "", line)
        depth = len(line) - len(line.lstrip(" :+|-"))
        if cached_at is not None and depth > cached_at:
            continue
        cached_at = depth if step.startswith(("InMemoryTableScan", "Scan In-memory")) else None
        if not _CHEAP_STEP.match(step) or _COSTLY_CALL.search(step):
            return False
    return True


@contextmanager
def described(spark: SparkSession, description: str) -> Iterator[None]:
    """Name this thread's jobs in the Spark UI. Spark Connect has no such thing."""
    if (context := classic_context(spark)) is None:
        yield
        return
    before = context.getLocalProperty("spark.job.description")
    context.setJobDescription(f"sparkcm {description}")
    try:
        yield
    finally:
        with suppress(Exception):
            context.setJobDescription(before)


def cluster_cores(spark: SparkSession) -> int | None:
    """None on Spark Connect, which does not tell."""
    context = classic_context(spark)
    return context and context.defaultParallelism


def classic_context(spark: SparkSession) -> Any:
    """The SparkContext; None on Spark Connect."""
    return vars(spark).get("_sc")


def side_by_side(
    spark: SparkSession, work: Callable[[Item], Result], items: Iterable[Item], at_once: int
) -> list[Result]:
    """Small Spark jobs are nearly all waiting."""
    with ThreadPoolExecutor(at_once) as pool:
        futures = [pool.submit(in_callers_job_group(spark, work), item) for item in items]
        return [future.result() for future in futures]


def changed_input() -> DataError:
    return DataError(
        "The rows changed between two passes, so the counts would not add up. Write the input "
        "to a file or checkpoint it, and tune on that."
    )
