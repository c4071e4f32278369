"""The exact best threshold for two classes, by branch and bound on a histogram."""

import sys
from collections.abc import Sequence
from math import ceil, log10, nextafter
from typing import Protocol

import numpy as np

from sparkcm.core.arrays import Flags, Floats
from sparkcm.core.metrics.base import Metric
from sparkcm.core.metrics.ratios import RatioMetric
from sparkcm.core.rules.kinds.threshold import Threshold
from sparkcm.core.scores.curve import Bins, Curve, corners
from sparkcm.core.search.unconstrained.oracle_problem import TIE, CountedMixture

# Corners may not bound a user's own metric, so up to this many rows every cut is tried.
_EXHAUSTIVE_ROWS = 200_000


class Condition(Protocol):
    """Of matrices by group: shape (..., groups, true, predicted)."""

    def met(self, counts: Floats) -> Flags: ...

    def may_be_met(self, first: Floats, second: Floats) -> Flags:
        """Tell whether a cut between these two may meet it."""


def threshold(
    metric: Metric, curve: Curve, bins: Bins, scored: int, conditions: Sequence[Condition] = ()
) -> CountedMixture | None:
    """Return the best of all thresholds that meet the conditions, if any does.

    A cut inside a bin has TP and FP between those of the cuts at its two ends, so it is no better
    than the best corner of that box. Only bins whose corners can still win are looked into.
    Among equals the highest wins; or the lowest, if the metric is blind to missed positives.
    """
    exhaustive = not metric.bounded_by_corners and bins.rows.sum() <= _EXHAUSTIVE_ROWS
    lowest_wins = bool(conditions) and _ignores(metric, scored)
    while True:
        by_group = bins.confusions(scored)
        counts = by_group.sum(axis=1)
        allowed = np.all([np.full(len(counts), True), *(c.met(by_group) for c in conditions)], 0)
        merits = np.where(allowed, metric.merit(counts), -np.inf)
        top = merits.max()
        tie = TIE * max(1, abs(top)) if np.isfinite(top) else 0
        cut = int(np.flatnonzero(merits >= top - tie)[0 if lowest_wins else -1])

        live = bins.low < bins.high
        for condition in conditions:
            wide = np.flatnonzero(live)
            live[wide] = condition.may_be_met(by_group[wide], by_group[wide + 1])
        if live.any() and not exhaustive:
            wide = np.flatnonzero(live)
            bounds = metric.merit(corners(counts[wide], counts[wide + 1])).max(axis=0)
            live[wide] = bounds > np.where((wide >= cut) != lowest_wins, top - tie, top + tie)
        if not live.any():
            atom = Threshold(position(bins, cut), scored)
            return CountedMixture.pure(atom, counts[cut]) if allowed[cut] else None
        bins = bins.refined(live, curve)


def _ignores(metric: Metric, label: int) -> bool:
    return isinstance(metric, RatioMetric) and not (
        np.ptp(metric.numerator[label]) or np.ptp(metric.denominator[label])
    )


def position(bins: Bins, cut: int, any_score: bool = False) -> float:
    """Return a cut's threshold. At either end it gives new rows the same decision too."""
    probabilities = not any_score and bins.low[0] >= 0 and bins.high[-1] <= 1
    if cut == 0:
        return 0.0 if probabilities else -sys.float_info.max
    if cut == len(bins):
        return nextafter(1.0, 2.0) if probabilities else sys.float_info.max
    return between(float(bins.high[cut - 1]), float(bins.low[cut]))


def between(lower: float, upper: float) -> float:
    """Return a short decimal near the middle of two scores; or the upper, if no number
    parts them.
    """
    middle, slack = lower / 2 + upper / 2, upper / 4 - lower / 4
    short = round(middle, ceil(-log10(slack))) if slack > 1e-300 else middle
    with np.errstate(over="ignore"):
        narrowed = np.array([lower, short, upper], dtype=np.float32).tolist()
    # Float32 scores are often compared in float32, where the middle may fall back on the lower.
    collapses = narrowed[0] == narrowed[1] == lower and narrowed[2] == upper
    return short if lower < short <= upper and not collapses else upper
