"""The batch table of Koyejo's talk "Beyond Accuracy", with its baselines."""

import sys
from collections.abc import Callable, Iterator
from functools import partial
from time import process_time
from typing import Any

import numpy as np
from sklearn.datasets import load_svmlight_file
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import make_scorer
from sklearn.model_selection import GridSearchCV, TunedThresholdClassifierCV, train_test_split
from sklearn.preprocessing import StandardScaler

from benchmarks.baselines.rates import of_decisions
from benchmarks.baselines.tuned import BASELINES, Baseline, with_intercept
from benchmarks.harness import PUBLIC, table
from benchmarks.results.fits import Fit, Parts, tabular, value

METRICS = ("qmean", "hmean", "f1")

_HEADER = ["method", "Q-mean", "H-mean", "F1", "seconds", "the talk"]
_TALK = {
    ("credit_default", "linear", "threshold"): ".664 / .665 / .503",
    ("credit_default", "linear", "gradient"): ".667 / .668 / .497",
    ("credit_default", "xgboost", "threshold"): ".688 / .693 / .538",
    ("credit_default", "xgboost", "gradient"): ".701 / .708 / .538",
    ("news20_binary", "linear", "threshold"): "about .95",
    ("news20_binary", "xgboost", "threshold"): "about .87",
}


def credit_default() -> Iterator[tuple[str, str]]:
    features, labels = tabular("credit_default")
    parts = train_test_split(features, labels, train_size=21_000, random_state=0)
    lines = list(ours("credit_default", parts, ("linear", "additive", "xgboost"), refits=True))
    parts[:2] = map(StandardScaler().fit(parts[0]).transform, parts[:2])
    yield "credit_default", table(_HEADER, [*lines, *theirs(parts)])


def news20_binary() -> Iterator[tuple[str, str]]:
    parts = sparse_parts("news20_binary", 15_000)
    lines = ours("news20_binary", parts, ("linear", "xgboost"), refits=False)
    yield "news20_binary", table(_HEADER, [*lines, *theirs(parts)])


def sparse_parts(name: str, training_rows: int) -> Parts:
    features, labels = load_svmlight_file(PUBLIC / "sparse" / f"{name}.libsvm.gz")
    features.indices, features.indptr = features.indices.astype("i4"), features.indptr.astype("i4")
    return train_test_split(features, 1 * (labels > 0), train_size=training_rows, random_state=0)


def ours(name: str, parts: Parts, learners: tuple[str, ...], refits: bool) -> Iterator[list[str]]:
    for learner in learners:
        fit = Fit.of(parts, "f1", "threshold", learner=learner)
        for solver in ("threshold", "gradient"):
            values = {m: value(m, fit.counts(m, solver)) for m in METRICS}
            published = _TALK.get((name, learner, solver), "")
            yield _line(f"{learner}, `{solver}`", values, fit.seconds, published)
        if refits:
            fits = {m: Fit.of(parts, m, "weighted_refit", learner=learner) for m in METRICS}
            values = {m: value(m, each.counts(m)) for m, each in fits.items()}
            yield _line(f"{learner}, `weighted_refit`", values, fits["f1"].seconds)


def theirs(parts: Parts) -> Iterator[list[str]]:
    methods: dict[str, tuple[Callable[[Parts, str], Any], Any]] = {
        name: (partial(_by_baseline, each), each.metrics) for name, each in BASELINES.items()
    }
    methods["`TunedThresholdClassifierCV`"] = _by_scikit_learn, METRICS
    for name, (decide, metrics) in methods.items():
        start = process_time()
        values = {m: of_decisions(m, parts[3] == 1, decide(parts, m)) for m in metrics}
        yield _line(name, values, (process_time() - start) / len(metrics))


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
