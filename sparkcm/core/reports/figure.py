"""A figure is a function of counts. `measure` gives any figure its value and its interval.

Most intervals are the middle of the resampled values. That fails for the least or the greatest of
several rates, which noise pushes one way only, so those intervals are built from the rates' own.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from statistics import NormalDist
from typing import Generic

import numpy as np

from sparkcm.core.arrays import Floats, divide
from sparkcm.core.scores.resampling import DRAWS, C, Units, resample

RISK = 0.025  # that the truth lies beyond one end of a 95% interval


@dataclass(frozen=True, eq=False)
class Draws:
    """The resampled values of a figure, with the draws on the first axis."""

    values: Floats
    widening: float
    seen: float  # the figure on the rows as they are

    def of_rates(self, level: float) -> Floats:
        """Return the quantiles of the beta laws that have the draws' means and variances.

        A law reaches further into the tails than the draws do, as many rates at once require.
        """
        from scipy.special import betaincinv

        mean = self.values.mean(axis=0).clip(1e-15, 1 - 1e-15)
        variance = self.values.var(axis=0) * self.widening**2
        rows = np.maximum(divide(mean * (1 - mean), variance) - 1, 0.1)
        return np.where(variance > 1e-24, betaincinv(mean * rows, (1 - mean) * rows, level), mean)

    def of_numbers(self, level: float) -> Floats:
        """Return the quantiles of the normal laws that have the draws' means and variances."""
        return self.values.mean(axis=0) + _z(level) * self.widening * self.values.std(axis=0)

    def of_number(self, level: float) -> float:
        """Return an end of the middle 95% of the draws, moved outwards in proportion for other
        levels.
        """
        middle, end = np.quantile(self.values, [0.5, RISK if level < 0.5 else 1 - RISK])
        return float(middle + (end - middle) * self.widening * abs(_z(level) / _z(RISK)))


@dataclass(frozen=True, eq=False, kw_only=True)
class Figure(Generic[C]):
    """A number that follows from counts, such as a metric, its gain, or the savings."""

    value: Callable[[C], Floats]
    is_defined: bool = True  # False where the rows leave its denominator empty
    is_rate: bool = False  # it lies from 0 to 1
    is_of_one_class: bool = False  # it then takes the whole prior, however many classes there are
    is_curved: bool = False  # it averages many noisy rates in a way that biases it, as G-mean does

    def parts(self, counts: C) -> Floats:
        """Return what is resampled."""
        return self.value(counts)

    def ends(self, draws: Draws, below: float, above: float) -> tuple[float, float]:
        """Return the interval that the truth lies below, or above, with at most these
        probabilities.
        """
        quantile = draws.of_rates if self.is_rate else draws.of_number
        low, high = float(quantile(below)), float(quantile(1 - above))
        if not self.is_curved:
            return low, high
        # The draws lie as far from the figure as the figure does from the truth, on the same side.
        shift = 2 * (draws.seen - float(np.median(draws.values)))
        low, high = low + min(shift, 0), high + max(shift, 0)
        return (max(low, 0.0), min(high, 1.0)) if self.is_rate else (low, high)


@dataclass(frozen=True, eq=False, kw_only=True)
class OfRates(Figure[C]):
    """A figure whose interval is built from those of several rates."""

    rates: Callable[[C], Floats]

    def parts(self, counts: C) -> Floats:
        return self.rates(counts)


@dataclass(frozen=True, eq=False, kw_only=True)
class Extreme(OfRates[C]):
    """The least, or the greatest, of rates of shape (..., rates).

    The least lies from the least of the rates' lower bounds to the least of their simultaneous
    upper bounds.
    """

    is_least: bool = True

    def ends(self, draws: Draws, below: float, above: float) -> tuple[float, float]:
        count = draws.values.shape[-1]
        if self.is_least:
            low, high = draws.of_rates(below), draws.of_rates(1 - _shared(above, count))
            return float(low.min()), float(high.min())
        low, high = draws.of_rates(_shared(below, count)), draws.of_rates(1 - above)
        return float(low.max()), float(high.max())


@dataclass(frozen=True, eq=False, kw_only=True)
class GainInLeast(OfRates[C]):
    """The gain in a least rate: min a − min b = minᵢ maxⱼ (aᵢ − bⱼ), of shape (..., 2, rates)."""

    def ends(self, draws: Draws, below: float, above: float) -> tuple[float, float]:
        means, count = draws.values.mean(axis=0), draws.values.shape[-1]
        ours, theirs = np.moveaxis(draws.values - means, 1, 0)
        variances = ours.var(axis=0)[:, None] + theirs.var(axis=0) - 2 * ours.T @ theirs / len(ours)
        errors, gains = np.sqrt(variances.clip(0)) * draws.widening, np.subtract.outer(*means)
        low = gains + _z(_shared(below, count)) * errors
        high = gains - _z(_shared(above, count)) * errors
        return float(low.max(axis=1).min()), float(high.max(axis=1).min())


@dataclass(frozen=True, eq=False, kw_only=True)
class Gap(OfRates[C]):
    """The largest difference between two groups' rates, or the least ratio of two.

    The rates have shape (..., groups, rates), and are NaN for a group that lacks one. The lower
    end rests on simultaneous intervals of all the differences, so it can reach 0.
    """

    is_ratio: bool

    def ends(self, draws: Draws, below: float, above: float) -> tuple[float, float]:
        groups = np.isfinite(draws.values[0]).sum(axis=0)
        pairs = int((groups * (groups - 1) // 2).sum())
        if not self.is_ratio:
            low = self._largest(draws, _shared(below, pairs))
            return max(low, 0.0), min(
                self._largest(draws, 1 - above), 1.0 if self.is_rate else np.inf
            )
        least, most = self._largest(draws, _shared(above, pairs)), self._largest(draws, 1 - below)
        return float(np.exp(-most)), float(np.exp(-max(least, 0.0)))

    def _largest(self, draws: Draws, level: float) -> float:
        """Return the largest of the pairs' bounds, each from its rates' own (Zou and
        Donner 2008).
        """
        quantile = draws.of_rates if self.is_rate else draws.of_numbers
        bounds = np.stack([quantile(each) for each in (0.5, level, 1 - level)])
        bounds = np.log(np.maximum(bounds, 1e-300)) if self.is_ratio else bounds
        largest, sign = -np.inf, 1 if level > 0.5 else -1
        for rate, exists in zip(bounds.T, np.isfinite(draws.values[0]).T, strict=True):
            middle, first, second = rate[exists].T
            reach = np.hypot((first - middle)[:, None], second - middle)
            ends = middle[:, None] - middle + sign * reach
            np.fill_diagonal(ends, -np.inf)
            largest = max(largest, ends.max(initial=-np.inf))
        return float(largest)


@dataclass(frozen=True, eq=False)
class Measured:
    """A figure on some rows. Where they cannot tell it, it has no value and no interval."""

    value: float | None = None
    ends: Callable[[float, float], tuple[float, float]] | None = None

    def interval(self, below: float = RISK, above: float = RISK) -> list[float] | None:
        """Return the interval, by default at 95%. It always holds the value."""
        if self.value is None or self.ends is None:
            return None
        low, high = self.ends(below, above)
        return [min(low, self.value), max(high, self.value)]


def measure(
    wanted: Sequence[tuple[Units[C], Figure[C]]], seed: int, most_draws: int = DRAWS
) -> list[Measured]:
    """Return each figure's value on its units, with its interval. Like units share their draws."""
    alike: dict[tuple[Units[C], float], list[Figure[C]]] = {}
    for units, figure in wanted:
        if figure.is_defined:
            prior_share = 1.0 if figure.is_of_one_class else units.prior_share
            alike.setdefault((units, prior_share), []).append(figure)
    found: dict[Figure[C], Measured] = {}
    for (units, prior_share), figures in alike.items():
        drawn = resample(units, [each.parts for each in figures], seed, prior_share, most_draws)
        for figure, values in zip(figures, drawn, strict=True):
            draws = Draws(values, units.widening, float(figure.value(units.seen)))
            found[figure] = Measured(draws.seen, partial(figure.ends, draws))
    return [found.get(figure, Measured()) for _, figure in wanted]


def _shared(risk: float, count: int) -> float:
    """Return the risk that each of `count` bounds may run, for all of them to run `risk`
    (Šidák).
    """
    return float(-np.expm1(np.log1p(-risk) / max(count, 1)))


def _z(level: float) -> float:
    return NormalDist().inv_cdf(level)
