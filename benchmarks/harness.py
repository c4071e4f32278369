"""Time a piece of work, watch its memory, and print the results as a Markdown table."""

import ctypes
import gc
import os
import platform
import subprocess
import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from itertools import chain
from pathlib import Path
from statistics import median
from time import perf_counter
from typing import Any

import psutil
import pyarrow as pa
import pyspark
from pyspark.sql import DataFrame, SparkSession

from sparkcm.engines.reading import read_table
from sparkcm.engines.spark.engine import SparkEngine
from sparkcm.engines.spark.mllib import on_spark

DATA = Path(os.environ.get("SPARKCM_BENCHMARK_DATA", Path(__file__).parent / "data"))
PUBLIC = Path(os.environ.get("SPARKCM_DATA", Path(__file__).parents[2] / "shared" / "data"))
DOCS = Path(__file__).parents[1] / "docs"

COMPARISON = ["work", "seconds", "rival's", "times as fast", "GB", "rival's", "metric", "rival's"]

_REPEAT_UNDER_SECONDS = 30


@dataclass(frozen=True)
class Timing:
    seconds: float
    megabytes: float  # the most by which this process grew; or the peak of another and its children
    result: Any


def spark_settings() -> dict[str, Any]:
    """Return the settings in `conf/benchmarks.conf`."""
    lines = (DOCS.parent / "conf" / "benchmarks.conf").read_text().splitlines()
    return dict(line.split() for line in lines if line.startswith("spark."))


def start_spark(cores: int | str = "*") -> SparkSession:
    os.environ["PYSPARK_PYTHON"] = sys.executable
    return SparkSession.builder.master(f"local[{cores}]").config(map=spark_settings()).getOrCreate()


def read_libsvm(spark: SparkSession, path: str) -> DataFrame:
    """With sparkcm's own parser."""
    return on_spark(read_table(SparkEngine(spark, driver_rows=0), path).rows).frame()


def measure(work: Callable[[], Any], warm_up: Callable[[], Any] | None = None) -> Timing:
    """The median of three runs, or one run of slow work. `warm_up` is the same work, but small."""
    if warm_up is not None:
        warm_up()
    return _median(partial(once, work))


def measure_process(module: str, *arguments: object) -> Timing:
    """The same for `python -m MODULE`, from its start to its end. The result is its output."""
    return _median(partial(run_process, module, *arguments))


def run_process(module: str, *arguments: object) -> Timing:
    start, command = perf_counter(), [sys.executable, "-m", module, *map(str, arguments)]
    with (
        psutil.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as child,
        watched(partial(_tree_memory, child), every=0.1) as peak,
    ):
        output, errors = child.communicate()
        seconds = perf_counter() - start
    if child.returncode:
        sys.exit(f"{command} failed with status {child.returncode}:\n{errors}")
    return Timing(seconds, peak() / 1e6, output)


def _tree_memory(root: psutil.Process) -> int:
    total = 0
    with suppress(psutil.Error):
        for process in (root, *root.children(recursive=True)):
            with suppress(psutil.Error):
                total += process.memory_info().rss
    return total


def _median(run: Callable[[], Timing]) -> Timing:
    runs = [run()]
    if runs[0].seconds < _REPEAT_UNDER_SECONDS:
        runs += [run(), run()]
    seconds = median(run.seconds for run in runs)
    return Timing(seconds, max(run.megabytes for run in runs), runs[-1].result)


def once(work: Callable[[], Any]) -> Timing:
    _return_free_memory()
    process = psutil.Process()
    before = process.memory_info().rss
    with watched(lambda: process.memory_info().rss, every=0.02) as peak:
        start = perf_counter()
        result = work()
        seconds = perf_counter() - start
    return Timing(seconds, max(peak() - before, 0) / 1e6, result)


@contextmanager
def watched(gauge: Callable[[], int], every: float) -> Iterator[Callable[[], int]]:
    """Yields a function that tells the greatest reading so far."""
    readings, done = [gauge()], threading.Event()

    def watch() -> None:
        while not done.wait(every):
            readings.append(gauge())

    watcher = threading.Thread(target=watch, daemon=True)
    watcher.start()
    try:
        yield lambda: max(readings)
    finally:
        done.set()
        watcher.join()


def _return_free_memory() -> None:
    """Or the next run would grow into it unseen."""
    gc.collect()
    pa.default_memory_pool().release_unused()
    with suppress(OSError, AttributeError):
        ctypes.CDLL("libc.so.6").malloc_trim(0)


def compared(work: str, ours: Timing, theirs: Timing, *metrics: float) -> list[str]:
    """A line under `COMPARISON`."""
    times = ours.seconds, theirs.seconds, theirs.seconds / ours.seconds
    figures = [f"{x:.2f}" for x in (*times, ours.megabytes / 1e3, theirs.megabytes / 1e3)]
    return [work, *figures, *[*(f"{x:.4f}" for x in metrics), "", ""][:2]]


def print_table(header: list[str], rows: Iterable[list[str]]) -> None:
    """Each row as soon as it is known."""
    for line in _lines(header, rows):
        print(line, flush=True)


def table(header: list[str], rows: Iterable[list[str]]) -> str:
    return "\n".join(_lines(header, rows))


def _lines(header: list[str], rows: Iterable[list[str]]) -> Iterator[str]:
    for cells in chain([header, ["---"] * len(header)], rows):
        yield "| " + " | ".join(cells) + " |"


def machine() -> str:
    return (
        f"{os.cpu_count()} cores, {psutil.virtual_memory().total / 2**30:.0f} GiB, "
        f"Python {platform.python_version()}, PySpark {pyspark.__version__}"
    )
