"""OCMO beside the baselines on rcv1: the test metric against the time spent."""

from collections.abc import Callable, Iterator
from functools import partial
from time import perf_counter
from typing import Any

from matplotlib.figure import Figure

import sparkcm
from benchmarks.baselines.rates import of_decisions
from benchmarks.baselines.tuned import BASELINES, with_intercept
from benchmarks.harness import DOCS, table
from benchmarks.results.two_classes import METRICS, sparse_parts

_TRAINING_ROWS = 9_930  # four fifths
_SHARES = (0.02, 0.05, 0.15, 0.4, 1.0)  # of the rows for OCMO, and of the passes for the others

Points = list[tuple[float, float]]


def curves(metric: str) -> Iterator[tuple[str, Points]]:
    """The baselines' settings are chosen beforehand, off the clock. OCMO has none."""
    train, test, known, truth = sparse_parts("rcv1_binary", _TRAINING_ROWS)
    known, (wider, wider_test) = known == 1, with_intercept(train, test)

    def point(fit: Callable[[], Any], decide: Callable[[Any], Any]) -> tuple[float, float]:
        start = perf_counter()
        model = fit()
        return perf_counter() - start, of_decisions(metric, truth == 1, decide(model))

    sparkcm.OCMO(metric).fit(train, known)  # compiles the kernel
    sizes = (int(share * _TRAINING_ROWS) for share in _SHARES)
    fits = (partial(sparkcm.OCMO(metric).partial_fit, train[:n], known[:n]) for n in sizes)
    yield "OCMO", [point(fit, lambda model: model.predict(test)) for fit in fits]
    for name, baseline in BASELINES.items():
        if metric in baseline.metrics:
            fit = partial(
                baseline.train, wider, known, metric, baseline.best_strength(wider, known, metric)
            )
            passes = (max(int(share * baseline.passes), 1) for share in _SHARES)
            yield (
                name,
                [point(partial(fit, n), lambda model: wider_test @ model > 0) for n in passes],
            )


def tables() -> Iterator[tuple[str, str]]:
    results = {metric: dict(curves(metric)) for metric in METRICS}
    names = ["OCMO", *BASELINES]
    figure = Figure((8, 3), layout="constrained")
    for axes, (metric, methods) in zip(
        figure.subplots(1, 3, sharey=True), results.items(), strict=True
    ):
        for name, points in methods.items():
            axes.semilogx(
                *zip(*points, strict=True), ".-", color=f"C{names.index(name)}", label=name
            )
        axes.set(title=metric, xlabel="seconds", ylim=(0.8, 1))
        axes.legend(frameon=False, fontsize=8)
    figure.savefig(DOCS / "images" / "online.png", dpi=110)

    def cell(points: Points | None) -> str:
        return f"{points[-1][1]:.3f} in {points[-1][0]:.2f} s" if points else ""

    rows = ([name, *(cell(results[metric].get(name)) for metric in METRICS)] for name in names)
    yield "online", table(["method", "Q-mean", "H-mean", "F1"], rows)
