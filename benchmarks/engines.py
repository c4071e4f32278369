"""Whole commands on a CSV file, beside their rivals: `python -m benchmarks.engines [CASE ...]`."""

import json
import sys
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

import joblib
import numpy as np
import pandas as pd

import sparkcm
from benchmarks.harness import (
    COMPARISON,
    DATA,
    compared,
    machine,
    measure,
    measure_process,
    print_table,
)

CASES = {
    "local": ("local", 100_000, 20),
    "long": ("local", 1_000_000, 20),
    "wide": ("local", 5_000, 2_000),
    "spark": ("spark", 100_000, 20),
}
_RIVALS = {"local": "benchmarks.by_scikit_learn", "spark": "benchmarks.by_pyspark"}
_REQUESTS = 300


def csv_file(rows: int, columns: int) -> Path:
    """One column in ten is text."""
    if not (path := DATA / f"table-{rows}-{columns}.csv").exists():
        random = np.random.default_rng(0)
        table = pd.DataFrame(random.normal(size=(rows, columns)).round(3)).add_prefix("x")
        labels = table["x1"] + table["x2"] + random.normal(size=rows) > 2
        for name in table.columns[::10]:
            table[name] = random.choice(["north", "south", "east", "west"], rows)
        DATA.mkdir(parents=True, exist_ok=True)
        pd.concat([table, labels.rename("label")], axis=1).to_csv(f"{path}.partial", index=False)
        Path(f"{path}.partial").rename(path)
    return path


def lines(case: str, folder: Path) -> Iterator[list[str]]:
    engine, rows, columns = CASES[case]
    data, rival, work = (
        csv_file(rows, columns),
        _RIVALS[engine],
        f"{rows:,} × {columns:,}, {engine}",
    )
    model, rivals_model = folder / "model", folder / "rival"
    flags = ["--metric", "f1", "--out", model, "--overwrite", "--json", "--engine", engine]
    ours = measure_process("sparkcm", "train", data, *flags)
    theirs = measure_process(rival, "train", data, rivals_model)
    values = (json.loads(each.result)["test"]["value"] for each in (ours, theirs))
    yield compared(f"`train`, {work}", ours, theirs, *values)

    flags = ["--out", folder / "out.csv", "--mode", "overwrite", "--engine", engine]
    ours = measure_process("sparkcm", "predict", model, data, *flags)
    theirs = measure_process(rival, "predict", rivals_model, data, folder / "rival.csv")
    yield compared(f"`predict`, {work}", ours, theirs)

    if case == "local":
        requests = pd.read_csv(data, nrows=_REQUESTS).to_dict("records")
        loaded, pipeline = sparkcm.load(model), joblib.load(rivals_model)
        ours = measure(lambda: [loaded.predict([row]) for row in requests])
        frames = [pd.DataFrame([row]) for row in requests]  # made off the clock
        theirs = measure(lambda: [pipeline.predict(frame) for frame in frames])
        yield compared(f"{_REQUESTS} requests of one row", ours, theirs)


def all_lines(cases: list[str]) -> Iterator[list[str]]:
    for case in cases:
        with TemporaryDirectory() as folder:
            yield from lines(case, Path(folder))


if __name__ == "__main__":
    print(machine() + "\n")
    print_table(COMPARISON, all_lines(sys.argv[1:] or list(CASES)))
