"""Time and memory, by a CSV file's rows and columns: `python -m benchmarks.growth`."""

from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

from benchmarks.harness import machine, print_table
from benchmarks.kdd import run

SHAPES = ((100_000, 20), (1_000_000, 20), (5_000, 200), (5_000, 2_000))


def write(path: Path, rows: int, columns: int) -> None:
    """One column in ten is text."""
    random = np.random.default_rng(0)
    table = pd.DataFrame(random.normal(size=(rows, columns)).round(3)).add_prefix("x")
    labels = table["x1"] + table["x2"] + random.normal(size=rows) > 2
    for name in table.columns[::10]:
        table[name] = random.choice(["north", "south", "east", "west"], rows)
    pd.concat([table, labels.rename("label")], axis=1).to_csv(path, index=False)


def lines() -> Iterator[list[str]]:
    for rows, columns in SHAPES:
        with TemporaryDirectory() as folder:
            data, model, out = (Path(folder, name) for name in ("rows.csv", "model", "out.csv"))
            write(data, rows, columns)
            train, _ = run("sparkcm", "train", data, "--metric", "f1", "--out", model, "--json")
            predict, _ = run("sparkcm", "predict", model, data, "--out", out)
        yield [f"{rows:,} × {columns:,}", *train, *predict]


if __name__ == "__main__":
    print(machine() + "\n")
    print_table(["CSV", "`train`, seconds", "peak GB", "`predict`, seconds", "peak GB"], lines())
