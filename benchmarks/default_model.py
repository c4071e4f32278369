"""`sparkcm train` with no options, beside what users have: `python -m benchmarks.default_model`.

Name cases to run only those. A path adds any other CSV file with a column `label`.
"""

import json
import sys
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd
from sklearn.model_selection import train_test_split

from benchmarks.harness import COMPARISON, PUBLIC, compared, machine, measure_process, print_table

TABLES = [
    "car",
    "glass",
    "yeast",
    "pageblocks",
    "abalone",
    "satimage",
    "credit_default",
    "churn",
    "credit",
    "covtype",
]
TEXTS = {
    "banking77": ["--metric", "macro_f1"],
    "clinc": ["--metric", "accuracy", "--other", "oos", "--priors", "oos=0.18"],
}
_FEWEST_ROWS = 5  # of a class, so that the rival's stratified splits can be drawn


def split_table(case: str, folder: Path) -> tuple[Path, Path, str]:
    """Write a random fifth for the test and the rest, and return them with the metric."""
    rows = pd.read_csv(next(PUBLIC.rglob(f"{case}.csv.gz")) if case in TABLES else case)
    rows = rows.drop(columns=[name for name in rows if name == "id" or name.startswith("cost_")])
    rows = rows[rows.groupby("label")["label"].transform("size") >= _FEWEST_ROWS]
    sizes = rows["label"].value_counts()
    if len(sizes) == 2:
        rows = rows.assign(label=(rows["label"] == sizes.index[-1]).astype(int))
    paths = folder / "train.csv", folder / "test.csv"
    parts = train_test_split(rows, test_size=0.2, random_state=0, stratify=rows["label"])
    for path, part in zip(paths, parts, strict=True):
        part.to_csv(path, index=False)
    return *paths, "gmean" if case == "covtype" else "f1" if len(sizes) == 2 else "macro_f1"


def line(case: str, folder: Path) -> list[str]:
    if case in TEXTS:
        train, test = (PUBLIC / "text" / f"{case}_{part}.csv.gz" for part in ("train", "test"))
        flags, rival = TEXTS[case], "benchmarks.by_tfidf"
    else:
        train, test, metric = split_table(case, folder)
        flags, rival = ["--metric", metric], "benchmarks.by_lightgbm"
    saving = ["--out", folder / "model", "--overwrite", "--json"]
    ours = measure_process("sparkcm", "train", train, "--test", test, *flags, *saving)
    theirs = measure_process(rival, train, test, flags[1])
    values = (json.loads(each.result)["test"]["value"] for each in (ours, theirs))
    return compared(f"{Path(case).name}, {flags[1]}", ours, theirs, *values)


def lines(cases: list[str]) -> Iterator[list[str]]:
    for case in cases:
        with TemporaryDirectory() as folder:
            yield line(case, Path(folder))


if __name__ == "__main__":
    print(machine() + "\n")
    print_table(COMPARISON, lines(sys.argv[1:] or [*TABLES, *TEXTS]))
