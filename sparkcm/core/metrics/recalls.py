"""Concave means of the classes' recalls. A class with no true rows is left out."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from sparkcm.core.arrays import Flags, Floats, divide
from sparkcm.core.inputs.actions import outcome_of
from sparkcm.core.metrics.base import Metric, has_two_classes, hits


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
    counted: Flags | None = None  # the classes of the mean; by default, those that have rows

    def is_defined(self, counts: Floats) -> bool:
        return has_two_classes(counts)

    def over_classes_of(self, counts: Floats) -> "RecallMetric":
        return replace(self, counted=outcome_of(counts).sum(axis=1) > 0)

    def recalls(self, counts: Floats) -> Floats:
        """Return the recalls of the classes that count, on the last axis."""
        priors, present = outcome_of(counts).sum(axis=-1), self.counted
        if present is None:
            present = priors.reshape(-1, priors.shape[-1]).any(axis=0) | (priors.size == 0)
        return divide(np.maximum(hits(counts), 0), priors)[..., present]

    def smoothed(self, shares: Floats, smoothing: float) -> float:
        return self.by_hits(hits(shares), shares.sum(axis=1), smoothing)[0]

    def gradient(self, shares: Floats, smoothing: float) -> Floats:
        return np.diag(self.by_hits(hits(shares), shares.sum(axis=1), smoothing)[1])

    @np.errstate(divide="ignore", invalid="ignore")
    def by_hits(self, right: Floats, priors: Floats, smoothing: float) -> tuple[float, Floats]:
        """Return `smoothed` and its slopes, from a matrix's diagonal and its rows' sums."""
        present, slopes = priors > 0, np.zeros(len(priors))
        sizes = priors[present] + 2 * smoothing
        recalls = (right[present] + smoothing) / sizes
        slopes[present] = self.mean.slope(recalls) / sizes
        return float((self.mean.rounded or self.mean.value)(recalls)), slopes

    def __call__(self, counts: Floats) -> Floats:
        return self._value(outcome_of(counts))  # recalls have no scale

    def _value(self, shares: Floats) -> Floats:
        return self.mean.value(self.recalls(shares))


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
    """Return the least recall. Its stand-in is at most ln(classes) × softness below it."""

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
