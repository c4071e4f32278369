"""What every metric offers to reports and to solvers."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from sparkcm.core.arrays import Floats
from sparkcm.core.inputs.actions import outcome_of, padded


@dataclass(frozen=True, eq=False, kw_only=True)
class Metric(ABC):
    """A function ψ of the confusion matrix, for a known list of classes.

    Reports use the exact value. Solvers maximise `merit`, and follow the gradient of its smoothed
    form. No rule changes the priors, so a gradient is defined up to a constant in each row.
    """

    name: str
    greater_is_better: bool = True

    # For two classes: is no cut inside a range of scores better than the range's four corners?
    bounded_by_corners: ClassVar[bool] = True

    def __call__(self, counts: Floats) -> Floats:
        """Return the exact value of each matrix in a stack of shape (..., true, predicted)."""
        counts = outcome_of(counts)
        totals = counts.sum(axis=(-2, -1), keepdims=True)
        return self._value(counts / np.where(totals == 0, np.inf, totals))

    def merit(self, counts: Floats) -> Floats:
        """Return the exact value, with its sign turned so that more is better."""
        return self._sign * self(counts)

    def is_defined(self, counts: Floats) -> bool:
        """Tell whether the matrix has a denominator. If it has none, its value is 0."""
        return bool(outcome_of(counts).any())

    def over_classes_of(self, counts: Floats) -> "Metric":
        """Return the metric that averages any matrix over the classes that count in this one."""
        return self

    def smoothed(self, shares: Floats, smoothing: float) -> float:
        """Return the merit of one matrix of shares, smoothed where the metric has an edge."""
        return float(self.merit(shares))

    def slopes(self, counts: Floats, unit: float) -> Floats:
        """Return the gradient at a matrix that may be wide. `unit` is the weight of one row."""
        total = outcome_of(counts).sum()
        seen = counts if self.is_wide else outcome_of(counts)
        return padded(self.gradient(seen / total, unit / 2 / total), counts.shape[-1])

    @property
    def is_wide(self) -> bool:
        """Whether it needs the last columns of a wide matrix."""
        return False

    @abstractmethod
    def gradient(self, shares: Floats, smoothing: float) -> Floats:
        """Return the gradient of `smoothed`."""

    @abstractmethod
    def _value(self, shares: Floats) -> Floats: ...

    @property
    def _sign(self) -> int:
        return 1 if self.greater_is_better else -1


def hits(matrices: Floats) -> Floats:
    return np.diagonal(matrices, axis1=-2, axis2=-1)


def has_two_classes(counts: Floats) -> bool:
    """Tell whether the rows of one matrix are of more than one true class."""
    return int(outcome_of(counts).any(axis=1).sum()) > 1


def inner(weights: Floats, matrices: Floats) -> Floats:
    """Return ⟨weights, C⟩ for each C in a stack. Square weights see only the final outcome."""
    return np.tensordot(matrices[..., : weights.shape[-1]], weights, axes=2)
