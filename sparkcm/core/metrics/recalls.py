"""Concave means of the classes' recalls. A class with no true rows is left out."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from sparkcm.core.arrays import Floats, divide
from sparkcm.core.metrics.base import Metric, hits


@dataclass(frozen=True)
class Mean:
    """A mean over the last axis, its gradient, and a smooth stand-in if it has a kink.

    All but the minimum rise with Σ term(recall), for a concave `term`.
    """

    value: Callable[[Floats], Floats]
    slope: Callable[[Floats], Floats]
    term: Callable[[Floats], Floats] | None = None
    rounded: Callable[[Floats], Floats] | None = None


@dataclass(frozen=True, eq=False, kw_only=True)
class RecallMetric(Metric):
    mean: Mean

    def smoothed(self, shares: Floats, smoothing: float) -> float:
        priors = shares.sum(axis=1)
        recalls = divide(hits(shares) + smoothing, priors + 2 * smoothing)
        return float((self.mean.rounded or self.mean.value)(recalls[priors > 0]))

    def gradient(self, shares: Floats, smoothing: float) -> Floats:
        priors = shares.sum(axis=1)
        present = priors > 0
        sizes = priors[present] + 2 * smoothing
        slopes = np.zeros(len(priors))
        slopes[present] = self.mean.slope((hits(shares)[present] + smoothing) / sizes) / sizes
        return np.diag(slopes)

    def _value(self, shares: Floats) -> Floats:
        priors = shares.sum(axis=-1)
        present = priors.reshape(-1, priors.shape[-1]).any(axis=0)
        return self.mean.value(divide(hits(shares), priors)[..., present])


def is_minimum(metric: Metric) -> bool:
    return isinstance(metric, RecallMetric) and metric.mean is MINIMUM


def _geometric(recalls: Floats) -> Floats:
    with np.errstate(divide="ignore"):
        return np.exp(np.log(recalls).mean(axis=-1))


def _harmonic(recalls: Floats) -> Floats:
    with np.errstate(divide="ignore", over="ignore"):
        return 1 / (1 / recalls).mean(axis=-1)


def _quadratic_miss(recalls: Floats) -> Floats:
    return np.sqrt(((1 - recalls) ** 2).mean(axis=-1))


def minimum(softness: float) -> Mean:
    """The least recall. Its stand-in is at most ln(classes) × softness below it."""

    def closeness(recalls: Floats) -> Floats:
        return np.exp((recalls.min() - recalls) / softness)

    return Mean(
        lambda r: r.min(axis=-1),
        lambda r: closeness(r) / closeness(r).sum(),
        rounded=lambda r: r.min() - softness * np.log(closeness(r).sum()),
    )


ARITHMETIC = Mean(lambda r: r.mean(axis=-1), lambda r: np.full(len(r), 1 / len(r)), lambda r: r)
GEOMETRIC = Mean(_geometric, lambda r: _geometric(r) / (len(r) * r), np.log)
HARMONIC = Mean(_harmonic, lambda r: (_harmonic(r) / r) ** 2 / len(r), lambda r: -1 / r)
QUADRATIC = Mean(
    lambda r: 1 - _quadratic_miss(r),
    lambda r: divide(1 - r, len(r) * _quadratic_miss(r)),
    lambda r: -((1 - r) ** 2),
)
MINIMUM = minimum(softness=0.002)
