"""`sparkcm tune` in one process, beside its rivals: `python -m benchmarks.local_tuning [CASE ...]`.

All but the last case are whole processes, which read the same Parquet files.
"""

import json
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import pyarrow.parquet as pq

import sparkcm
from benchmarks import scores
from benchmarks.harness import (
    COMPARISON,
    Timing,
    compared,
    machine,
    measure,
    measure_process,
    print_table,
)


def tune(path: str, metric: str, *more: object) -> tuple[Timing, float]:
    with TemporaryDirectory() as folder:
        flags = "--scores", "p", "--metric", metric, "--test-fraction", 0, "--overwrite", *more
        timing = measure_process("sparkcm", "tune", path, *flags, "--out", folder)
        (report,) = Path(folder).rglob("report.json")
        return timing, json.loads(report.read_text())["tuning"]["value"]


def many_classes(rows: int, classes: int, metric: str) -> list[str]:
    path = scores.many_classes(rows, classes)
    ours, value = tune(path, metric)
    theirs = measure_process("benchmarks.by_xcolumns", path, metric)
    work = f"{metric}, {rows:,} × {classes:,}; xcolumns"
    return compared(work, ours, theirs, value, float(theirs.result))


def exact_f1(rows: int) -> list[str]:
    path = scores.two_classes(rows)
    ours, value = tune(path, "f1")
    scan = measure_process("benchmarks.by_scan", path)
    return compared(f"f1, {rows:,} scores; one PyArrow scan", ours, scan, value)


def money(rows: int) -> list[str]:
    path = scores.with_amounts(rows)
    costs = "--cost", 1, 0, "amount", "--cost", 0, 1, 15, "--review-cost", 2
    ours, _ = tune(path, "cost", *costs, "--constraint", "review_rate <= 3%")
    plain, _ = tune(path, "f1", "--constraint", "precision >= 0.7")
    return compared(f"amounts and review, {rows:,} scores; f1 with one constraint", ours, plain)


def gmean_in_memory(rows: int, classes: int) -> list[str]:
    table = pq.read_table(scores.many_classes(rows, classes))
    matrix = table["p"].combine_chunks().flatten().to_numpy().reshape(rows, classes)
    run = partial(sparkcm.tune, matrix, table["label"].to_numpy())
    work = f"`sparkcm.tune`, gmean, {rows:,} × {classes:,}; its own macro_f1"
    return compared(work, measure(partial(run, "gmean")), measure(partial(run, "macro_f1")))


CASES: dict[str, Callable[[], list[str]]] = {
    "hundred": partial(many_classes, 1_000_000, 100, "macro_f1"),
    "thousand": partial(many_classes, 100_000, 1_000, "macro_f1"),
    "ten": partial(many_classes, 4_000_000, 10, "gmean"),
    "f1": partial(exact_f1, 100_000_000),
    "money": partial(money, 10_000_000),
    "in_memory": partial(gmean_in_memory, 10_000, 1_000),
}

if __name__ == "__main__":
    print(machine() + "\n")
    print_table(COMPARISON, (CASES[name]() for name in sys.argv[1:] or CASES))
