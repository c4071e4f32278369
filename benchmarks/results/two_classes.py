"""The batch table of Koyejo's talk "Beyond Accuracy", with its baselines."""

import sys
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter
from typing import Any

import numpy as np
from pyspark.sql import DataFrame, SparkSession
from sklearn.datasets import dump_svmlight_file, load_svmlight_file
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import make_scorer
from sklearn.model_selection import GridSearchCV, TunedThresholdClassifierCV, train_test_split
from sklearn.preprocessing import StandardScaler

from benchmarks.baselines.rates import of_decisions
from benchmarks.baselines.tuned import BASELINES, Baseline, with_intercept
from benchmarks.harness import PUBLIC, read_libsvm, table
from benchmarks.results.fits import Fit, as_frame, keeping_tuning_rows, tabular, value

METRICS = ("qmean", "hmean", "f1")

_HEADER = ["method", "Q-mean", "H-mean", "F1", "seconds", "the talk"]
_TALK = {
    ("credit_default", "logistic", "threshold"): ".664 / .665 / .503",
    ("credit_default", "logistic", "gradient"): ".667 / .668 / .497",
    ("credit_default", "xgboost", "threshold"): ".688 / .693 / .538",
    ("credit_default", "xgboost", "gradient"): ".701 / .708 / .538",
    ("news20_binary", "logistic", "threshold"): "about .95",
    ("news20_binary", "xgboost", "threshold"): "about .87",
}

Parts = list[Any]  # training features, test features, training labels, test labels


def credit_default(spark: SparkSession) -> Iterator[tuple[str, str]]:
    features, labels = tabular("credit_default")
    parts = train_test_split(features, labels, train_size=21_000, random_state=0)
    frames = [as_frame(spark, parts[side], parts[2 + side]) for side in (0, 1)]
    parts[:2] = map(StandardScaler().fit(parts[0]).transform, parts[:2])
    yield (
        "credit_default",
        table(_HEADER, [*ours("credit_default", frames, refits=True), *theirs(parts)]),
    )


def news20_binary(spark: SparkSession) -> Iterator[tuple[str, str]]:
    parts = sparse_parts("news20_binary", 15_000)
    with TemporaryDirectory() as folder:
        frames = [
            _through_file(spark, Path(folder, f"{s}.libsvm"), parts[s], parts[2 + s])
            for s in (0, 1)
        ]
        yield (
            "news20_binary",
            table(_HEADER, [*ours("news20_binary", frames, refits=False), *theirs(parts)]),
        )


def sparse_parts(name: str, training_rows: int) -> Parts:
    features, labels = load_svmlight_file(PUBLIC / "sparse" / f"{name}.libsvm.gz")
    features.indices, features.indptr = features.indices.astype("i4"), features.indptr.astype("i4")
    return train_test_split(features, 1 * (labels > 0), train_size=training_rows, random_state=0)


def _through_file(spark: SparkSession, path: Path, features: Any, labels: Any) -> DataFrame:
    dump_svmlight_file(features, labels, str(path))
    return read_libsvm(spark, str(path)).localCheckpoint()


def ours(name: str, frames: list[DataFrame], refits: bool) -> Iterator[list[str]]:
    with keeping_tuning_rows():
        for learner in ("logistic", "xgboost"):
            fit = Fit.of(*frames, metric="f1", learner=learner, solver="threshold")
            for solver in ("threshold", "gradient"):
                values = {m: value(m, fit.counts(m, solver)) for m in METRICS}
                yield _line(
                    f"{learner}, `{solver}`",
                    values,
                    fit.seconds,
                    _TALK.get((name, learner, solver), ""),
                )
            if refits:
                fits = {
                    m: Fit.of(*frames, metric=m, learner=learner, solver="weighted_refit")
                    for m in METRICS
                }
                values = {m: value(m, each.counts(m)) for m, each in fits.items()}
                yield _line(f"{learner}, `weighted_refit`", values, fits["f1"].seconds)


def theirs(parts: Parts) -> Iterator[list[str]]:
    methods: dict[str, tuple[Callable[[Parts, str], Any], Any]] = {
        name: (partial(_by_baseline, each), each.metrics) for name, each in BASELINES.items()
    }
    methods["`TunedThresholdClassifierCV`"] = _by_scikit_learn, METRICS
    for name, (decide, metrics) in methods.items():
        start = perf_counter()
        values = {m: of_decisions(m, parts[3] == 1, decide(parts, m)) for m in metrics}
        yield _line(name, values, (perf_counter() - start) / len(metrics))


def _by_baseline(baseline: Baseline, parts: Parts, metric: str) -> Any:
    train, test = with_intercept(*parts[:2])
    return test @ baseline.fit(train, parts[2] == 1, metric) > 0


def _by_scikit_learn(parts: Parts, metric: str) -> Any:
    train, test, labels, _ = parts
    learner = LogisticRegression(solver="liblinear", dual=train.shape[1] > train.shape[0])
    search = GridSearchCV(
        learner, {"C": [0.1, 10, 1_000]}, scoring="neg_log_loss", cv=3, refit=False
    )
    learner.set_params(**search.fit(train, labels).best_params_)
    scorer = make_scorer(
        lambda true, decided: of_decisions(metric, true == 1, np.asarray(decided) == 1)
    )
    return TunedThresholdClassifierCV(learner, scoring=scorer).fit(train, labels).predict(test) == 1


def _line(method: str, values: dict[str, float], seconds: float, published: str = "") -> list[str]:
    cells = [
        method,
        *(f"{values[m]:.3f}" if m in values else "" for m in METRICS),
        f"{seconds:.0f}",
        published,
    ]
    print(cells, file=sys.stderr)
    return cells
