"""Multiclass SVMperf beside Frank-Wolfe: `python -m benchmarks.svmperf`.

It prints its tables of benchmarks/README.md and draws its plot.
"""

import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from time import process_time

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from sklearn.metrics import confusion_matrix
from sklearn.model_selection import train_test_split
from sklearn.preprocessing import StandardScaler
from threadpoolctl import threadpool_limits

import sparkcm
from benchmarks.baselines.multiclass_svmperf import multiclass_svmperf
from benchmarks.baselines.tuned import BASELINES
from benchmarks.harness import DOCS, machine, print_table
from benchmarks.results.fits import Scored, tabular, value
from sparkcm.core.arrays import Floats, Ints
from sparkcm.pipeline.synthetic import COVARIANCE, MEANS, PRIORS

_TRAINING_ROWS = {"Gaussian": 1_000, "car": 250, "glass": 70}
_SAMPLES, _TEST_ROWS = 3, 50_000
_ROWS_A_CLASS, _CLASSES = 10, range(2, 8)
_MOST_PLANES = 3_000


@dataclass(frozen=True)
class Split:
    train: Floats
    test: Floats
    known: Ints
    truth: Ints

    @staticmethod
    def of(features: Floats, labels: Ints, training: float, seed: int) -> "Split":
        """Stratified, with so many training rows or such a share, which standardise both parts."""
        train, test, known, truth = train_test_split(
            features, labels, train_size=training, stratify=labels, random_state=seed
        )
        scaler = StandardScaler().fit(train)
        return Split(scaler.transform(train), scaler.transform(test), known, truth)

    @property
    def diagonals(self) -> int:
        return int(np.prod(np.bincount(self.known) + 1))


Tester = Callable[[], Floats]
"""Counts a fitted model's matrix on the test rows, off the clock."""


def by_svmperf(split: Split, metric: str) -> Tester:
    inner = Split.of(split.train, split.known, 0.75, seed=0)
    strengths = BASELINES["SVMperf"].strengths
    best = max(strengths, key=lambda each: value(metric, _svmperf(inner, metric, each)()))
    return _svmperf(split, metric, best)


def _svmperf(split: Split, metric: str, strength: float) -> Tester:
    train, test = (np.c_[part, np.ones(len(part))] for part in (split.train, split.test))
    model, converged = multiclass_svmperf(train, split.known, metric, strength, _MOST_PLANES)
    if not converged:
        raise RuntimeError(f"SVMperf needs over {_MOST_PLANES} planes at strength {strength}.")
    return lambda: confusion_matrix(split.truth, (test @ model).argmax(axis=1))


def by_frank_wolfe(split: Split, metric: str) -> Tester:
    train, test = (pd.DataFrame(part).add_prefix("x") for part in (split.train, split.test))
    model = sparkcm.train(
        train.assign(label=split.known),
        metric,
        learner="logistic",
        solver="frank_wolfe",
        test_fraction=0,
    )
    return lambda: Scored(model.predict_proba(test), split.truth).expected(model.rule)


METHODS = {"SVMperf": by_svmperf, "Frank-Wolfe": by_frank_wolfe}


def run(method: str, split: Split, metric: str) -> tuple[float, float]:
    """The test metric, and the CPU seconds of the fit with its choice of regulariser."""
    start = process_time()
    tester = METHODS[method](split, metric)
    seconds = process_time() - start
    return value(metric, tester()), seconds


def gaussian() -> tuple[Floats, Ints]:
    random, rows = np.random.default_rng(0), _TRAINING_ROWS["Gaussian"] + _TEST_ROWS
    labels = random.choice(len(PRIORS), rows, p=PRIORS)
    return MEANS[labels] + random.multivariate_normal([0, 0], COVARIANCE, rows), labels


def even_classes(classes: int) -> Split:
    """Unit Gaussians, each 2 along an axis of its own."""
    labels = np.repeat(np.arange(classes), 2 * _ROWS_A_CLASS)
    noise = np.random.default_rng(0).normal(size=(len(labels), max(_CLASSES)))
    return Split.of(noise + 2 * np.eye(max(_CLASSES))[labels], labels, 0.5, seed=0)


def quality() -> Iterator[list[str]]:
    for name, rows in _TRAINING_ROWS.items():
        data = gaussian() if name == "Gaussian" else tabular(name)
        splits = [Split.of(*data, rows, seed) for seed in range(_SAMPLES)]
        for metric in ("gmean", "hmean", "qmean"):
            runs = np.array([[run(method, each, metric) for each in splits] for method in METHODS])
            yield [
                *(name, f"{rows:,}", f"{splits[0].diagonals:,}", metric[0].upper()),
                *(f"{each.mean():.3f} ± {each.std(ddof=1):.3f}" for each in runs[..., 0]),
                *(f"{each.mean():.1f}" for each in runs[..., 1]),
            ]


def growth() -> Iterator[list[str]]:
    splits = [even_classes(classes) for classes in _CLASSES]
    figure = Figure((4.5, 2.8), layout="constrained")
    axes = figure.subplots()
    for method in METHODS:
        seconds = [run(method, each, "gmean")[1] for each in splits]
        axes.semilogy(_CLASSES, seconds, ".-", label=method)
        yield [method, *(f"{each:.2f}" for each in seconds)]
    axes.set(xlabel=f"classes, of {_ROWS_A_CLASS} rows each", ylabel="CPU seconds")
    axes.legend(frameon=False, fontsize=8)
    figure.savefig(DOCS / "images" / "svmperf.png", dpi=110)


def main() -> None:
    warnings.simplefilter("ignore")
    print(machine() + "\n")
    by_frank_wolfe(even_classes(3), "gmean")  # loads the solvers, and their BLAS
    with threadpool_limits(1):
        seconds = (f"{method}, seconds" for method in METHODS)
        print_table(["data", "rows", "diagonals", "mean", *METHODS, *seconds], quality())
        print()
        print_table(["classes", *map(str, _CLASSES)], growth())


if __name__ == "__main__":
    main()
