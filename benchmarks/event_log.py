"""What a piece of work moved, by Spark's event log."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from uuid import uuid4

from pyspark.sql import SparkSession

# Every task reports its own metrics to the driver, whatever it computes, in about this many bytes.
TASK_STATUS_BYTES = 8 << 10


@dataclass
class Traffic:
    jobs: int = 0
    tasks: int = 0
    lost_executors: int = 0
    largest_input: int = 0  # of any task, from files, the cache and shuffles
    largest_shuffle: int = 0  # the same, from shuffles alone
    to_driver: int = 0  # the tasks' results, beyond their status
    spans: list[tuple[float, float]] = field(default_factory=list)  # of the tasks, in seconds

    @property
    def task_seconds(self) -> float:
        return sum(end - start for start, end in self.spans)

    @property
    def busy_seconds(self) -> float:
        """The time in which any task ran."""
        total = reached = 0.0
        for start, end in sorted(self.spans):
            total, reached = total + max(end - max(start, reached), 0), max(reached, end)
        return total


def logging_to(folder: Path) -> dict[str, str]:
    """Return the settings for a log that `measured` can read."""
    return {
        "spark.eventLog.enabled": "true",
        "spark.eventLog.dir": folder.as_uri(),
        "spark.eventLog.compress": "false",
        "spark.eventLog.rolling.enabled": "false",
    }


@contextmanager
def measured(spark: SparkSession, folder: Path) -> Iterator[Traffic]:
    """Yield the traffic of the block's jobs, which is known once the block has ended."""
    traffic, (log,) = Traffic(), folder.glob(f"{spark.sparkContext.applicationId}*")
    bus = spark.sparkContext._jsc.sc().listenerBus()
    spark.sparkContext.setLocalProperty("measured", name := uuid4().hex)
    start = log.stat().st_size
    yield traffic
    bus.waitUntilEmpty(600_000)
    with log.open("rb") as lines:
        lines.seek(start)
        stages: set[int] = set()
        for line in lines:
            if line.endswith(b"\n") and line.startswith(_WANTED):
                _count(json.loads(line), name, stages, traffic)


_WANTED = tuple(
    f'{{"Event":"SparkListener{kind}"'.encode()
    for kind in ("JobStart", "TaskEnd", "ExecutorRemoved")
)


def _count(event: dict[str, Any], name: str, stages: set[int], traffic: Traffic) -> None:
    if "Removed Reason" in event:
        traffic.lost_executors += 1
    elif event.get("Properties", {}).get("measured") == name:
        traffic.jobs += 1
        stages.update(event["Stage IDs"])
    elif event.get("Stage ID") in stages and (metrics := event.get("Task Metrics")):
        shuffled = sum(
            metrics["Shuffle Read Metrics"][f"{x} Bytes Read"] for x in ("Local", "Remote")
        )
        read = shuffled + metrics["Input Metrics"]["Bytes Read"]
        start, end = (event["Task Info"][f"{x} Time"] / 1e3 for x in ("Launch", "Finish"))
        traffic.spans.append((start, end))
        traffic.tasks += 1
        traffic.largest_input = max(traffic.largest_input, read)
        traffic.largest_shuffle = max(traffic.largest_shuffle, shuffled)
        traffic.to_driver += max(metrics["Result Size"] - TASK_STATUS_BYTES, 0)
