"""A projection to a cluster, from a run on this machine: `python -m benchmarks.projection`.

Nothing here runs on a cluster. The tasks' time is shared out among its cores, and the driver's own
time stays. Each job also climbs a tree, whose every level waits for its stage and its inputs.
"""

import sys
from collections.abc import Callable, Iterator
from math import ceil, log
from time import perf_counter

from benchmarks import scores
from benchmarks.event_log import Traffic, measured
from benchmarks.harness import DATA, machine, print_table
from benchmarks.partitions import cluster_of, run_command
from sparkcm.core.runtime.machine import cores
from sparkcm.engines.spark.tree import FAN_IN

MACHINES, CORES_A_MACHINE = (10, 100), 8
SECONDS_A_STAGE, BYTES_A_SECOND = 0.2, 1e9


def kddb() -> str:
    if not (path := DATA / "kddb-full.libsvm").exists():
        run_command(f"generate kddb --out {path} --engine local")
    return f"train {path} --metric hmean"


def billion() -> str:
    return f"tune {scores.two_classes(10**9)} --scores p --metric f1"


WORKS: dict[str, Callable[[], str]] = {"kddb": kddb, "billion": billion}


def projected(traffic: Traffic, driver_seconds: float, machines: int) -> float:
    """Return the seconds that the work would take on so many machines."""
    slots = machines * CORES_A_MACHINE
    a_level = SECONDS_A_STAGE + FAN_IN * traffic.to_driver / traffic.jobs / BYTES_A_SECOND
    trees = traffic.jobs * ceil(log(slots, FAN_IN)) * a_level
    return driver_seconds + traffic.task_seconds / slots + trees


def lines(works: list[str]) -> Iterator[list[str]]:
    for work in works:
        command = WORKS[work]()
        with cluster_of(cores()) as cluster, measured(cluster.spark, cluster.folder) as traffic:
            start = perf_counter()
            run_command(f"{command} --engine spark --out {cluster.folder / 'model'}")
            seconds = perf_counter() - start
        alone = seconds - traffic.busy_seconds
        counts = seconds, traffic.task_seconds, alone, traffic.jobs, traffic.to_driver / 1e6
        projections = (projected(traffic, alone, each) for each in MACHINES)
        yield [work, *(f"{each:,.0f}" for each in (*counts, *projections))]


if __name__ == "__main__":
    print(machine() + "\n")
    here = ["work", "seconds here", "of all tasks", "of the driver alone", "jobs", "driver MB"]
    there = [f"projected seconds, {each} machines" for each in MACHINES]
    print_table(here + there, lines(sys.argv[1:] or list(WORKS)))
