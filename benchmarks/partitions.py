"""What grows with the cluster: `python -m benchmarks.partitions [WORK ...] [--partitions 2 200]`.

The same rows are cut into more and more files, and Spark is told that it has a core for each.
`--kill` runs each work on two executors instead, and again with one of them killed half-way.
"""

import io
import json
import os
import sys
import threading
import time
from argparse import ArgumentParser
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

import numpy as np
import psutil
import pyarrow as pa
import pyarrow.parquet as pq
import pyspark
from pyspark.sql import SparkSession
from scipy.special import expit, softmax

from benchmarks.event_log import Traffic, logging_to, measured
from benchmarks.harness import machine, print_table, spark_settings
from sparkcm.cli.main import main as sparkcm_main

HEADER = ["work", "partitions", "jobs", "tasks", "largest input, MB", "of a shuffle", "driver MB"]
ROWS = 200_000
_SAMPLE_SHARE = 0.1  # or the driver would take all the rows, and Spark do nothing


def features(rows: int) -> pa.Table:
    random = np.random.default_rng(0)
    values = random.normal(size=(10, rows))
    labels = values[0] + values[1] + random.normal(size=rows) > 1.5
    return pa.table({f"x{at}": each for at, each in enumerate(values)} | {"label": labels * 1})


def scores(classes: int, rows: int) -> pa.Table:
    random, rows = np.random.default_rng(0), rows // (4 if classes > 100 else 1)
    margins = random.normal(0, 2, (rows, classes)) - np.linspace(0, 2, classes)
    labels, values = (margins + random.gumbel(size=margins.shape)).argmax(1), softmax(margins, 1)
    days = {"day": random.integers(3, size=rows).astype(str)}
    return pa.table({"label": labels, "p": values[:, 1] if classes == 2 else list(values)} | days)


def label_sets(rows: int) -> pa.Table:
    random = np.random.default_rng(0)
    values = expit(random.normal(-2, 1.5, (10, rows)))
    labels = {f"y{at}": (random.random(rows) < each) * 1 for at, each in enumerate(values)}
    return pa.table(labels | {f"p{at}": each for at, each in enumerate(values)})


def _listed(prefix: str) -> str:
    return ",".join(f"{prefix}{at}" for at in range(10))


_TUNE = "tune {data} --out {out} --json --scores "
WORKS: dict[str, tuple[Callable[[int], pa.Table], str]] = {
    "train": (
        features,
        "train {data} --metric f1 --learner linear --holdout 0.3 --out {out} --json",
    ),
    "tune-2": (partial(scores, 2), _TUNE + "p --metric f1"),
    "tune-100": (partial(scores, 100), _TUNE + "p --metric gmean"),
    "tune-1000": (partial(scores, 1_000), _TUNE + "p --metric macro_f1"),
    "label-sets": (label_sets, _TUNE + f"{_listed('p')} --labels {_listed('y')} --metric macro_f1"),
    "limit": (
        partial(scores, 2),
        "predict {model} {data} --limit 500 --per day --out {out}.parquet",
    ),
    "monitor": (partial(scores, 2), "monitor {model} {data} --by day --json"),
}


@dataclass(frozen=True)
class Cluster:
    spark: SparkSession
    folder: Path
    partitions: int

    def run(self, work: str, rows: int) -> tuple[Traffic, object]:
        """Return what the work moved, and its result."""
        make, command = WORKS[work]
        with TemporaryDirectory(dir=self.folder) as name:
            places = {each: Path(name, each) for each in ("data", "model", "out")}
            _write(table := make(rows), places["data"], self.partitions)
            if "{model}" in command:
                tune = "tune {data} --scores p --metric f1 --engine local --out {model}"
                run_command(tune.format(**places))
            sample = int(max(_SAMPLE_SHARE, 0.5 * (work == "tune-1000")) * len(table))
            with (
                patch("sparkcm.cli.inputs.DRIVER_ROWS", sample),
                patch("sparkcm.options.spec.DRIVER_ROWS", sample),
                measured(self.spark, self.folder) as traffic,
            ):
                output = run_command(command.format(**places) + " --engine spark")
            if work == "limit":
                decided = pq.read_table(f"{places['out']}.parquet").sort_by("p")
                return traffic, decided["prediction"].to_pylist()
        report = json.loads(output)
        return traffic, [report.get(key) for key in ("rule", "tuning", "test", "periods")]


@contextmanager
def cluster_of(partitions: int, master: str = "local[*]") -> Iterator[Cluster]:
    """Start a session that deals out its work as a cluster with so many cores would."""
    home = {"SPARK_HOME": str(Path(pyspark.__file__).parent), "SPARK_LOCAL_IP": "127.0.0.1"}
    os.environ.update(home, PYSPARK_PYTHON=sys.executable)
    os.environ["SPARK_SCALA_VERSION"] = "2.12" if pyspark.__version__ < "4" else "2.13"
    with TemporaryDirectory() as name:
        settings = spark_settings() | logging_to(Path(name))
        settings |= {
            "spark.default.parallelism": str(partitions),
            "spark.sql.shuffle.partitions": str(partitions),
            "spark.scheduler.listenerbus.eventqueue.capacity": "1000000",
            "spark.ui.enabled": "false",
            "spark.log.level": "OFF",
        }
        spark = SparkSession.builder.master(master).config(map=settings).getOrCreate()
        try:
            yield Cluster(spark, Path(name), partitions)
        finally:
            spark.stop()


def growth(works: list[str], sizes: list[int], rows: int) -> Iterator[list[str]]:
    for partitions in sizes:
        with cluster_of(partitions) as cluster:
            for work in works:
                moved, _ = cluster.run(work, rows)
                counts = (f"{each:,}" for each in (partitions, moved.jobs, moved.tasks))
                sizes_in_bytes = moved.largest_input, moved.largest_shuffle, moved.to_driver
                yield [work, *counts, *(f"{each / 1e6:.3f}" for each in sizes_in_bytes)]


def kills(works: list[str], rows: int) -> Iterator[list[str]]:
    with cluster_of(12, "local-cluster[2,1,2048]") as cluster:
        for work in works:
            whole, expected = cluster.run(work, rows)
            killer = threading.Thread(target=_kill_an_executor, args=(cluster, whole.jobs // 2))
            killer.start()
            moved, found = cluster.run(work, rows)
            killer.join()
            yield [work, str(moved.lost_executors), "yes" if found == expected else "NO"]


def _kill_an_executor(cluster: Cluster, after_jobs: int) -> None:
    tracker = cluster.spark.sparkContext.statusTracker()
    last = max(tracker.getJobIdsForGroup()) + after_jobs
    while max(tracker.getJobIdsForGroup()) < last:
        time.sleep(0.05)
    ours = psutil.Process().children(recursive=True)
    next(x for x in ours if x.name() == "java" and "--executor-id" in x.cmdline()).kill()


def _write(table: pa.Table, folder: Path, files: int) -> None:
    folder.mkdir()
    for at in range(files):
        start, end = (len(table) * each // files for each in (at, at + 1))
        pq.write_table(table[start:end], folder / f"part-{at:05}.parquet")


def run_command(command: str) -> str:
    """Run a command of sparkcm on the active session, and return its output."""
    with redirect_stdout(io.StringIO()) as output, redirect_stderr(io.StringIO()) as errors:
        status = sparkcm_main(command.split())
    if status:
        sys.exit(f"`{command}` failed:\n{errors.getvalue()}")
    return output.getvalue()


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("works", nargs="*", metavar="WORK", help=f"default: all of {list(WORKS)}")
    parser.add_argument("--partitions", nargs="+", type=int, default=[2, 200, 2_000])
    parser.add_argument("--rows", type=int, default=ROWS)
    parser.add_argument("--kill", action="store_true")
    args = parser.parse_args()
    works = args.works or list(WORKS)
    print(machine() + "\n")
    if args.kill:
        print_table(["work", "executors lost", "the same result"], kills(works, args.rows))
    else:
        print_table(HEADER, growth(works, args.partitions, args.rows))


if __name__ == "__main__":
    main()
