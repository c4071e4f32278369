"""Regret against sample size, on three Gaussians whose best rules are known."""

from collections.abc import Iterator

import numpy as np
from matplotlib.figure import Figure
from scipy.stats import multivariate_normal
from sklearn.linear_model import LogisticRegression

import sparkcm
from benchmarks.harness import DOCS, table
from benchmarks.results.fits import value
from sparkcm.core.arrays import Floats, tally
from sparkcm.core.labels import Classes
from sparkcm.core.rules.policy import Policy
from sparkcm.rule import policy_of

_PRIORS, _MEANS = np.array([0.85, 0.1, 0.05]), np.array([[1, 1], [0, 0], [-1, -1]])
_COVARIANCE = np.array([[5, 1], [1, 5]])
_REPEATS = {100: 10, 1_000: 10, 10_000: 5, 100_000: 2, 1_000_000: 1}
_BEST = {"gmean": 0.47783, "min_recall": 0.47609, "micro_f1(default=0)": 0.22017}
_CASES = (
    ("gmean", "frank_wolfe"),
    ("gmean", "frank_wolfe_classic"),
    ("gmean", "soft_ascent"),
    ("gmean", None),
    ("min_recall", "frank_wolfe"),
    ("micro_f1(default=0)", "bisection"),
    ("micro_f1(default=0)", None),
)


def regrets(rows: int, seed: int, grid: Floats, masses: Floats) -> Iterator[float]:
    """Half the rows learn and half tune. The population's matrix is a sum over a grid."""
    random = np.random.default_rng([rows, seed])
    labels = np.r_[0:3, random.choice(3, rows - 6, p=_PRIORS), 0:3]
    points = _MEANS[labels] + random.multivariate_normal([0, 0], _COVARIANCE, rows)
    model = LogisticRegression().fit(points[: rows // 2], labels[: rows // 2])
    scores, everywhere = model.predict_proba(points[rows // 2 :]), model.predict_proba(grid)
    for metric, solver in _CASES:
        rule = sparkcm.Rule(Policy.most_probable(Classes((0, 1, 2))))
        if solver:
            rule = sparkcm.tune(
                scores, labels[rows // 2 :], metric, solver=solver, classes=[0, 1, 2]
            )
        (mixture,) = policy_of(rule).mixtures
        counts = [
            [tally(decided, mass, 3) for mass in masses]
            for decided in (a.decide(everywhere) for a in mixture.atoms)
        ]
        yield _BEST[metric] - value(metric, np.tensordot(mixture.shares, counts, 1))


def tables() -> Iterator[tuple[str, str]]:
    # Jitter keeps the grid's diagonals from lying along the rules' boundaries.
    grid = np.mgrid[-12:13:0.04, -12:13:0.04].reshape(2, -1).T
    grid += np.random.default_rng(0).uniform(-0.02, 0.02, grid.shape)
    masses = _PRIORS[:, None] * [multivariate_normal(m, _COVARIANCE).pdf(grid) for m in _MEANS]
    means = [
        np.mean([list(regrets(rows, seed, grid, masses)) for seed in range(repeats)], axis=0)
        for rows, repeats in _REPEATS.items()
    ]
    names = [
        f"{metric.partition('(')[0]}, {solver or 'most probable'}" for metric, solver in _CASES
    ]
    curves = dict(zip(names, np.transpose(means), strict=True))

    figure = Figure((7, 3.6), layout="constrained")
    axes = figure.subplots()
    for name, curve in curves.items():
        axes.loglog(
            list(_REPEATS),
            np.maximum(curve, 1e-4),
            ".--" if "probable" in name else ".-",
            label=name,
        )
    axes.set(xlabel="rows", ylabel="regret (floored at .0001)")
    figure.legend(loc="outside right center", frameon=False, fontsize=8)
    figure.savefig(DOCS / "images" / "consistency.png", dpi=110)
    rows = ([name, *(f"{each:.4f}" for each in curve)] for name, curve in curves.items())
    yield "consistency", table(["metric, solver", *(f"{rows:,}" for rows in _REPEATS)], rows)
