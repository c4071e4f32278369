"""Metrics of the form ⟨A, C⟩ / ⟨B, C⟩. Linear metrics are those whose B depends on priors alone."""

from dataclasses import dataclass

import numpy as np

from sparkcm.core.arrays import Flags, Floats, divide
from sparkcm.core.inputs.actions import MONEY, REVIEWED, Actions, outcome_of, padded
from sparkcm.core.metrics.base import Metric, inner

Fraction = tuple[Floats, Floats]


@dataclass(frozen=True, eq=False, kw_only=True)
class RatioMetric(Metric):
    numerator: Floats
    denominator: Floats
    is_automatic: bool = False  # it leaves reviewed rows out
    if_empty: float = 0.0  # its value then, where no row is left
    is_spend: bool = False

    @property
    def is_wide(self) -> bool:
        return self.numerator.shape[1] > len(self.numerator)

    @property
    def is_money(self) -> bool:
        return self.is_wide and bool(self.numerator[:, MONEY].any())

    @property
    def is_review_rate(self) -> bool:
        cells = self.numerator
        is_all = self.is_wide and bool(cells[:, REVIEWED].all())
        return is_all and self.is_linear and np.count_nonzero(cells) == len(cells)

    @property
    def is_linear(self) -> bool:
        bottom = outcome_of(self.denominator)
        is_of_actions = self.is_automatic or self.denominator[:, len(bottom) :].any()
        return not is_of_actions and bool((bottom == bottom[:, :1]).all())

    @property
    def is_rate(self) -> bool:
        """Whether every matrix gives a value from 0 to 1."""
        if self.is_review_rate:
            return True
        top, bottom = outcome_of(self.numerator), outcome_of(self.denominator)
        return not (self.is_money or self.is_spend) and bool(((top >= 0) & (top <= bottom)).all())

    def is_defined(self, counts: Floats) -> bool:
        return not self._is_empty(counts, inner(self.denominator, counts))

    def loss_at(self, level: float) -> Floats:
        """Return the loss matrix whose plug-in rule reaches `level` if any rule does."""
        return self._sign * (level * self.denominator - self.numerator)

    def gradient(self, shares: Floats, smoothing: float) -> Floats:
        bottom = max(float(inner(self.denominator, shares)), smoothing)
        return -divide(self.loss_at(float(self(shares))), bottom)

    def __call__(self, counts: Floats) -> Floats:
        return self._value(counts)  # a ratio has no scale

    def _value(self, shares: Floats) -> Floats:
        top, bottom = inner(self.numerator, shares), inner(self.denominator, shares)
        if not self.is_automatic:
            return divide(top, bottom)
        return np.where(self._is_empty(shares, bottom), self.if_empty, divide(top, bottom))

    def _is_empty(self, shares: Floats, bottom: Floats) -> Flags:
        """Tell whether the denominator is 0, but for the rounding left by taking out reviews."""
        return bottom <= 1e-11 * inner(np.abs(self.denominator), shares)


def one_against_rest(count: int, chosen: int) -> tuple[Floats, Floats, Floats, Floats]:
    """Return the cells that are TP, FN, FP and TN when `chosen` is the positive class."""
    yes = (np.arange(count) == chosen).astype(float)
    no = 1 - yes
    return np.outer(yes, yes), np.outer(yes, no), np.outer(no, yes), np.outer(no, no)


def per_row(cells: Floats) -> Fraction:
    """Return the mean per row of some cells of a matrix that may be wide."""
    bottom = np.zeros(cells.shape)
    bottom[:, : len(cells)] = 1
    return cells, bottom


def of_column(actions: Actions, column: int) -> Fraction:
    """Return the mean per row of one of a wide matrix's last columns."""
    cells = np.zeros((actions.classes, actions.width))
    cells[:, column] = 1
    return per_row(cells)


def without_reviewed(cells: Floats, actions: Actions) -> Floats:
    """Return weights for a wide matrix that count only the rows that were not reviewed."""
    assert actions.reviewer is not None
    wide = padded(cells, actions.width)
    wide[:, REVIEWED] = -(cells * actions.reviewer).sum(axis=1)
    return wide


def micro_f1(count: int, default: int) -> Fraction:
    """Return 2 Σ_{i≠d} C_ii / (2 − Σ_j C_dj − Σ_i C_id), with d the default class."""
    others = (np.arange(count) != default).astype(float)
    return 2 * np.diag(others), np.add.outer(others, others)


def micro_f1_parambath(count: int, default: int) -> Fraction:
    """Return 2 Σ_{i≠d} C_ii / (1 + Σ_{i≠d} C_ii − C_dd) (Parambath et al. 2014)."""
    others = (np.arange(count) != default).astype(float)
    return 2 * np.diag(others), 1 + np.diag(2 * others - 1)
