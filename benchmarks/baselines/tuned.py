"""Each baseline with its one setting chosen on held-out rows, as our own learners' are."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from benchmarks.baselines.rates import of_decisions
from benchmarks.baselines.stochastic import spade, stamp
from benchmarks.baselines.svmperf import svmperf
from sparkcm.core.arrays import Flags, Floats


@dataclass(frozen=True)
class Baseline:
    train: Callable[[sparse.csr_array, Flags, str, float, int], Floats]
    metrics: tuple[str, ...]
    strengths: tuple[float, ...]
    passes: int

    def best_strength(self, features: sparse.csr_array, labels: Flags, metric: str) -> float:
        checks = np.random.default_rng(0).random(len(labels)) < 0.25

        def value(strength: float) -> float:
            model = self.train(features[~checks], labels[~checks], metric, strength, self.passes)
            return of_decisions(metric, labels[checks], features[checks] @ model > 0)

        return max(self.strengths, key=value)

    def fit(self, features: sparse.csr_array, labels: Flags, metric: str) -> Floats:
        strength = self.best_strength(features, labels, metric)
        return self.train(features, labels, metric, strength, self.passes)


_STEPS = (0.01, 0.1, 1, 10, 100)

BASELINES = {
    "SPADE": Baseline(spade, ("hmean", "qmean"), _STEPS, passes=25),
    "STAMP": Baseline(stamp, ("f1",), _STEPS, passes=25),
    "SVMperf": Baseline(svmperf, ("f1", "hmean", "qmean"), (1, 30, 1e3, 3e4), passes=80),
}


def with_intercept(*parts: sparse.csr_array | Floats) -> list[sparse.csr_array]:
    """A last column as large as a typical value, or the intercept would learn at another pace."""
    tables = list(map(sparse.csr_array, parts))
    size = np.sqrt(np.mean(tables[0].data ** 2))
    columns = (sparse.csr_array(np.full((each.shape[0], 1), size)) for each in tables)
    return [sparse.hstack(pair, format="csr") for pair in zip(tables, columns, strict=True)]
