"""Public sparse data beside scikit-learn, on one 80/20 split."""

import io
import json
import sys
from collections.abc import Iterator
from contextlib import redirect_stdout
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from sklearn.datasets import dump_svmlight_file, load_svmlight_file
from sklearn.linear_model import LogisticRegression

from benchmarks.harness import PUBLIC, table
from sparkcm.cli.main import main as sparkcm_command

NAMES = ("rcv1_binary", "news20_binary", "cora", "news20", "rcv1_multiclass")


def reference_accuracy(features: Any, labels: Any, is_test: Any) -> float:
    """C is chosen on a quarter of the training rows, and the model is then fitted on them all."""
    features = features[:, np.unique(features[~is_test].indices)]
    checks = ~is_test & (np.random.default_rng(1).random(len(labels)) < 0.25)

    def accuracy(c: float, learns: Any, judges: Any) -> float:
        model = LogisticRegression(C=c, max_iter=100).fit(features[learns], labels[learns])
        return float(model.score(features[judges], labels[judges]))

    best = max((0.1, 1, 10, 100, 1_000), key=lambda c: accuracy(c, ~is_test & ~checks, checks))
    return accuracy(best, ~is_test, is_test)


def lines(name: str, folder: Path) -> Iterator[list[str]]:
    features, labels = load_svmlight_file(PUBLIC / "sparse" / f"{name}.libsvm.gz")
    features.indices, features.indptr = features.indices.astype("i4"), features.indptr.astype("i4")
    is_test = np.random.default_rng(0).random(len(labels)) < 0.2
    is_test &= np.isin(labels, labels[~is_test])  # a class of one row goes to training
    train, test = str(folder / "train.libsvm"), str(folder / "test.libsvm")
    for path, rows in ((train, ~is_test), (test, is_test)):
        dump_svmlight_file(features[rows], labels[rows], path, zero_based=False)
    reference = reference_accuracy(features, labels, is_test)

    classes, sizes = np.unique(labels, return_counts=True)
    many = [f"micro_f1(default={classes[sizes.argmax()]:.0f})", "macro_f1"]
    for metric in ["f1"] if len(classes) == 2 else many:
        flags = ["--metric", metric, "--out", str(folder / "model"), "--overwrite", "--json"]
        with redirect_stdout(io.StringIO()) as output:
            sparkcm_command(["train", train, "--test", test, "--engine", "local", *flags])
        report = json.loads(output.getvalue())
        usual = np.array(report["test"]["baseline_confusion"])
        figures = report["test"]["baseline"], report["test"]["value"], usual.trace() / usual.sum()
        seconds = f"{report['diagnostics']['seconds']['total']:.1f}"
        print(name, metric, figures, reference, seconds, file=sys.stderr)
        yield [name, f"`{metric}`", *(f"{each:.4f}" for each in (*figures, reference)), seconds]


def tables() -> Iterator[tuple[str, str]]:
    header = ["data", "metric", "most probable", "tuned", "accuracy", "scikit-learn's", "seconds"]
    with TemporaryDirectory() as folder:
        yield "sparse", table(header, (row for name in NAMES for row in lines(name, Path(folder))))
