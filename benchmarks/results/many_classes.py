"""The seven sets of Narasimhan et al. 2015, by that paper's protocol."""

import sys
from collections.abc import Iterator
from dataclasses import dataclass
from time import process_time

import numpy as np
from sklearn.model_selection import train_test_split

from benchmarks.by_xcolumns import xcolumns_mixture
from benchmarks.harness import table
from benchmarks.results.fits import Fit, tabular, value
from sparkcm.core.arrays import Floats

MEANS = {"gmean": "G", "hmean": "H", "qmean": "Q"}

# Frank-Wolfe's test G-, H- and Q-mean, as published.
PAPER = {
    "car": (0.945, 0.945, 0.930),
    "pageblocks": (0.908, 0.904, 0.877),
    "glass": (0.680, 0.632, 0.613),
    "satimage": (0.843, 0.836, 0.821),
    "yeast": (0.448, 0.412, 0.510),
    "abalone": (0.223, 0.197, 0.247),
    "covtype": (0.695, 0.686, 0.685),
}
_METHODS = ("paper's method", "`linear`", "`logistic`", "default", "`xcolumns`", "most probable")
_MACRO_METHODS = ("default", "`xcolumns`", "most probable")


@dataclass(frozen=True)
class Split:
    counts: dict[tuple[str, str], Floats]  # on the test rows, by method and metric
    seconds: list[float]


def run_split(name: str, seed: int) -> Split:
    features, labels = tabular(name)
    parts = train_test_split(features, labels, test_size=0.2, stratify=labels, random_state=seed)
    fits = {
        "paper's method": Fit.of(
            parts, "gmean", "frank_wolfe_classic", learner="linear", holdout=0.5
        ),
        "`linear`": Fit.of(parts, "gmean", learner="linear"),
        "`logistic`": Fit.of(parts, "gmean", learner="logistic"),
        "default": Fit.of(parts, "gmean"),
    }
    counts = {(method, m): fit.counts(m) for method, fit in fits.items() for m in MEANS}
    counts |= {("default", m): Fit.of(parts, m).counts(m) for m in ("hmean", "qmean")}
    macro = Fit.of(parts, "macro_f1")
    counts["default", "macro_f1"] = macro.counts("macro_f1")
    start = process_time()
    for metric in (*MEANS, "macro_f1"):
        fit = macro if metric == "macro_f1" else fits["default"]
        (shares, slopes, offsets), _ = xcolumns_mixture(
            fit.tuning.scores, fit.tuning.labels, metric
        )
        rules = (
            (fit.test.scores * a + b).argmax(axis=1) for a, b in zip(slopes, offsets, strict=True)
        )
        counts["`xcolumns`", metric] = np.tensordot(shares, list(map(fit.test.counts, rules)), 1)
        counts["most probable", metric] = macro.test.counts(macro.test.scores.argmax(axis=1))
    seconds = [*(fit.seconds for fit in fits.values()), (process_time() - start) / 4]
    print(
        name,
        seed,
        [round(value("gmean", counts[m, "gmean"]), 3) for m in _METHODS],
        [fit.learner for fit in fits.values()],
        np.round(seconds),
        file=sys.stderr,
    )
    return Split(counts, seconds)


def tables() -> Iterator[tuple[str, str]]:
    splits = {
        name: [run_split(name, seed) for seed in range(1 if name == "covtype" else 5)]
        for name in PAPER
    }

    def spread(name: str, method: str, metric: str) -> str:
        values = [value(metric, split.counts[method, metric]) for split in splits[name]]
        return f"{np.mean(values):.3f}" + (
            f" ± {np.std(values, ddof=1):.3f}" if len(values) > 1 else ""
        )

    def pooled(name: str, method: str) -> str:
        sums = {
            m: np.sum([split.counts[method, m] for split in splits[name]], axis=0) for m in MEANS
        }
        return " / ".join(f"{value(metric, counts):.3f}" for metric, counts in sums.items())

    means = (
        [
            name,
            MEANS[metric],
            f"{published:.3f}",
            *(spread(name, each, metric) for each in _METHODS),
        ]
        for name in PAPER
        for metric, published in zip(MEANS, PAPER[name], strict=True)
    )
    yield "means", table(["data", "mean", "paper", *_METHODS], means)
    yield (
        "pooled",
        table(["data", *_METHODS], ([n, *(pooled(n, each) for each in _METHODS)] for n in PAPER)),
    )
    seconds = {name: np.mean([split.seconds for split in splits[name]], axis=0) for name in PAPER}
    times = ([name, *(f"{each:.1f}" for each in seconds[name])] for name in PAPER)
    yield (
        "seconds",
        table(["data", *_METHODS[:4], "`xcolumns`, tuning alone"], times),
    )
    macros = ([n, *(spread(n, each, "macro_f1") for each in _MACRO_METHODS)] for n in PAPER)
    yield "macro_f1", table(["data", *_MACRO_METHODS], macros)
