"""A user's own function of the confusion matrix."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from sparkcm.core.arrays import Floats
from sparkcm.core.errors import OptionError
from sparkcm.core.inputs.actions import outcome_of
from sparkcm.core.metrics.base import Metric


@dataclass(frozen=True, eq=False, kw_only=True)
class CustomMetric(Metric):
    """What `custom` returns, to be passed as `metric`. Its members are for the solvers alone."""

    function: Callable[[Floats], float]

    bounded_by_corners: ClassVar[bool] = False

    def merit(self, counts: Floats) -> Floats:
        """Return the merit. A matrix without a value is the worst, though the report says 0."""
        counts = outcome_of(counts)
        values = self._apply(counts / counts.sum(axis=(-2, -1), keepdims=True))
        return np.where(np.isfinite(values), self._sign * values, -np.inf)

    def smoothed(self, shares: Floats, smoothing: float) -> float:
        return float(self.merit(_off_the_edge(shares, smoothing)))

    def gradient(self, shares: Floats, smoothing: float) -> Floats:
        """Take differences along moves from each row's largest cell, which keep the
        priors fixed.
        """
        slopes = np.zeros(shares.shape)
        here = self.smoothed(shares, smoothing)
        for true, row in enumerate(shares):
            source, step = row.argmax(), 1e-7 * row.max()
            for predicted in range(len(row) if step else 0):
                moved = shares.copy()
                moved[true, source] -= step
                moved[true, predicted] += step
                slopes[true, predicted] = (self.smoothed(moved, smoothing) - here) / step
        return np.nan_to_num(slopes, posinf=0, neginf=0)

    def _value(self, shares: Floats) -> Floats:
        return np.nan_to_num(self._apply(shares), posinf=0, neginf=0)

    def _apply(self, shares: Floats) -> Floats:
        with np.errstate(all="ignore"):
            values = [self._one(each) for each in shares.reshape(-1, *shares.shape[-2:])]
        return np.reshape(values, shares.shape[:-2])

    def _one(self, shares: Floats) -> float:
        try:
            value = self.function(shares)
        except ZeroDivisionError:
            return np.nan
        if value is None or isinstance(value, str) or np.ndim(value) != 0:
            raise OptionError(f"The metric '{self.name}' must return one number, not {value!r}.")
        return float(value)


def _off_the_edge(shares: Floats, smoothing: float) -> Floats:
    """Move each row a little towards an even spread, with its sum unchanged."""
    priors = shares.sum(axis=1, keepdims=True)
    even = 2 * smoothing / shares.shape[1]
    return priors * (shares + even) / np.maximum(priors + 2 * smoothing, 1e-300)


def custom(
    fn: Callable[[Floats], float], *, name: str | None = None, greater_is_better: bool = True
) -> CustomMetric:
    """Make a metric from any function of the confusion matrix.

    `fn` gets a NumPy matrix of shares that sum to 1, true classes down and predicted classes
    across, in the order of the classes, and returns a number. It runs on the driver only.
    A saved model keeps `name` (by default the function's own) and not the function.
    """
    if not callable(fn):
        raise OptionError(f"custom() takes a function of the confusion matrix, not {fn!r}.")
    name = name or getattr(fn, "__name__", "custom").replace("<lambda>", "custom")
    return CustomMetric(name=name, greater_is_better=greater_is_better, function=fn)
