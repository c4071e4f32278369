"""Metrics that are neither concave nor a fixed ratio, defined as in scikit-learn."""

from dataclasses import dataclass, replace

import numpy as np

from sparkcm.core.arrays import Flags, Floats, divide
from sparkcm.core.inputs.actions import outcome_of
from sparkcm.core.metrics.base import Metric, has_two_classes, hits, inner


@dataclass(frozen=True, eq=False, kw_only=True)
class MeanF1(Metric):
    """The mean of the classes' F1: by their priors, or evenly over those that occur."""

    by_prior: bool
    counted: Flags | None = None  # the classes of an even mean, whether they occur or not

    def over_classes_of(self, counts: Floats) -> "MeanF1":
        return replace(self, counted=self._occurs(outcome_of(counts)))

    def gradient(self, shares: Floats, smoothing: float) -> Floats:
        sizes = shares.sum(axis=1) + shares.sum(axis=0)
        slopes = divide(self._weights(shares), sizes)
        return 2 * (np.diag(slopes) - slopes * divide(hits(shares), sizes))

    def _value(self, shares: Floats) -> Floats:
        f1 = divide(2 * hits(shares), shares.sum(axis=-1) + shares.sum(axis=-2))
        return (self._weights(shares) * f1).sum(axis=-1)

    def _weights(self, shares: Floats) -> Floats:
        priors = shares.sum(axis=-1)
        if self.by_prior:
            return priors
        occurs = self._occurs(shares)
        return divide(occurs, occurs.sum(axis=-1, keepdims=True))

    def _occurs(self, shares: Floats) -> Flags:
        if self.counted is not None:
            return self.counted
        return shares.sum(axis=-1) + shares.sum(axis=-2) > 0


@dataclass(frozen=True, eq=False, kw_only=True)
class Matthews(Metric):
    """The Matthews correlation is (Σ C_ii − π·q) / sqrt((1 − π·π)(1 − q·q)); q is predicted."""

    def is_defined(self, counts: Floats) -> bool:
        return has_two_classes(counts)

    def gradient(self, shares: Floats, smoothing: float) -> Floats:
        priors, predicted = shares.sum(axis=1), shares.sum(axis=0)
        spread = max(float(_spread(predicted)), smoothing)
        through_top = divide(np.eye(len(priors)) - priors, np.sqrt(_spread(priors) * spread))
        return through_top + self(shares) * divide(predicted, spread)

    def _value(self, shares: Floats) -> Floats:
        priors, predicted = shares.sum(axis=-1), shares.sum(axis=-2)
        top = hits(shares).sum(axis=-1) - (priors * predicted).sum(axis=-1)
        return divide(top, np.sqrt(_spread(priors) * _spread(predicted)))


def _spread(shares: Floats) -> Floats:
    """Return 1 − Σ s², in a form that is exactly 0 when one class has everything."""
    spread = (shares * (shares.sum(axis=-1, keepdims=True) - shares)).sum(axis=-1)
    return np.maximum(spread, 0)  # a difference of weighted counts may round to just below 0


@dataclass(frozen=True, eq=False, kw_only=True)
class Kappa(Metric):
    """Cohen's kappa is 1 − the disagreement seen / the disagreement expected by chance."""

    disagreement: Floats

    def is_defined(self, counts: Floats) -> bool:
        return has_two_classes(counts)

    def gradient(self, shares: Floats, smoothing: float) -> Floats:
        by_prediction = shares.sum(axis=1) @ self.disagreement
        chance = by_prediction @ shares.sum(axis=0)
        return divide((1 - self(shares)) * by_prediction - self.disagreement, chance)

    def _value(self, shares: Floats) -> Floats:
        chance = ((shares.sum(axis=-1) @ self.disagreement) * shares.sum(axis=-2)).sum(axis=-1)
        return divide(chance - inner(self.disagreement, shares), chance)
