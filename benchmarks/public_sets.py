"""`sparkcm train` on public data, beside its rivals: `python -m benchmarks.public_sets [CASE ...]`.

Both get the same two files, of which the test file has a random fifth of the rows.
"""

import gzip
import json
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from benchmarks.harness import (
    COMPARISON,
    DATA,
    PUBLIC,
    compared,
    machine,
    measure_process,
    print_table,
)
from sparkcm.learners.booster_scorer import BoosterScorer
from sparkcm.pipeline.saving import load

CASES = {
    "rcv1_binary": ("rcv1_binary.libsvm", "f1", None),
    "news20_binary": ("news20_binary.libsvm", "f1", None),
    "news20": ("news20.libsvm", "macro_f1", None),
    "covtype_logistic": ("covtype.csv", "gmean", "logistic"),
    "covtype_xgboost": ("covtype.csv", "gmean", "xgboost"),
}


def split_files(name: str) -> tuple[Path, Path]:
    train, test = DATA / f"train-{name}", DATA / f"test-{name}"
    if not test.exists():
        lines = gzip.decompress(next(PUBLIC.rglob(f"{name}.gz")).read_bytes()).splitlines(True)
        header = [lines.pop(0)] if name.endswith(".csv") else []
        is_test = np.random.default_rng(0).random(len(lines)) < 0.2
        DATA.mkdir(parents=True, exist_ok=True)
        for path, chosen in ((train, ~is_test), (test, is_test)):
            path.write_bytes(b"".join([*header, *(lines[at] for at in np.flatnonzero(chosen))]))
    return train, test


def line(case: str) -> list[str]:
    name, metric, learner = CASES[case]
    train, test = split_files(name)
    with TemporaryDirectory() as folder:
        flags = ["--metric", metric, "--out", folder, "--overwrite", "--json"]
        flags += ["--learner", learner] if learner else []
        ours = measure_process("sparkcm", "train", train, "--test", test, *flags)
        scorer = load(folder).scorer
    rounds = [scorer.rounds] if isinstance(scorer, BoosterScorer) else []
    rival = "by_dense_learner" if name.endswith(".csv") else "by_sparse_logistic"
    theirs = measure_process(f"benchmarks.{rival}", train, test, *rounds)
    values = (json.loads(each.result)["test"]["value"] for each in (ours, theirs))
    return compared(f"{case}, {metric}", ours, theirs, *values)


if __name__ == "__main__":
    print(machine() + "\n")
    print_table(COMPARISON, map(line, sys.argv[1:] or CASES))
