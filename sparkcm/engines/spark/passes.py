"""The Spark jobs of one fit: counted, described in the Spark UI, and cleaned up after."""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from typing import TypeVar
from uuid import uuid4

import pyarrow as pa
from py4j.protocol import Py4JJavaError
from pyspark.errors import PySparkException
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from sparkcm.core.errors import DataError
from sparkcm.core.runtime.progress import log
from sparkcm.engines.spark.compat import (
    classic_context,
    in_callers_job_group,
    is_cheap,
    physical_plan,
    to_arrow,
)
from sparkcm.engines.spark.failures import explained

Item = TypeVar("Item")
Result = TypeVar("Result")


class Passes:
    """Frames are fetched and cached through this."""

    def __init__(self) -> None:
        self.count = 0
        self._cached: list[DataFrame] = []

    def release(self) -> None:
        while self._cached:
            with suppress(Exception):  # a dead session must not hide the error that killed it
                self._cached.pop().unpersist()

    def fetch(self, frame: DataFrame, purpose: str, most_rows: int | None = None) -> pa.Table:
        """Run one pass, and bring its bounded result to the driver."""
        self.count += 1
        log.debug("Pass %d: %s", self.count, purpose)
        with described(frame.sparkSession, f"pass {self.count}: {purpose}"), explained():
            return to_arrow(frame if most_rows is None else frame.limit(most_rows))

    def partitions(self, frame: DataFrame) -> int:
        """Return a number that none of the partitions with rows reaches."""
        # To plan what follows a shuffle, Spark would first run it, with all its columns.
        is_planned = is_cheap(frame) or "Exchange" not in physical_plan(frame)
        if classic_context(frame.sparkSession) and is_planned:
            with explained():
                return frame.rdd.getNumPartitions()
        numbers = frame.select(F.spark_partition_id().alias("task")).agg(F.max("task") + 1)
        return self.fetch(numbers, "count the partitions")[0][0].as_py() or 0

    def cache(self, frame: DataFrame) -> DataFrame | None:
        """Return the frame, cached; or None where the session refuses, as serverless ones do."""
        # Spark keys its cache by plan. The tag keeps ours apart from an equal plan of the user's.
        tagged = frame.withColumn("_sparkcm_cache", F.lit(uuid4().int >> 97))
        try:
            self._cached.append(tagged.persist())
        except (PySparkException, Py4JJavaError):
            return None
        return tagged.drop("_sparkcm_cache")

    def keep(self, frame: DataFrame) -> DataFrame:
        """Return the frame, cached where that is allowed."""
        cached = self.cache(frame)
        return frame if cached is None else cached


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


def side_by_side(
    spark: SparkSession, work: Callable[[Item], Result], items: Iterable[Item], at_once: int
) -> list[Result]:
    """Run the jobs in threads, since small Spark jobs are nearly all waiting."""
    with ThreadPoolExecutor(at_once) as pool:
        futures = [pool.submit(in_callers_job_group(spark, work), item) for item in items]
        return [future.result() for future in futures]


def changed_input() -> DataError:
    return DataError(
        "The rows changed between two passes, so the counts would not add up. Write the input "
        "to a file or checkpoint it, and tune on that."
    )
