"""The exact best threshold for two classes, by branch and bound on a histogram."""

import sys
from math import ceil, log10, nextafter

import numpy as np

from sparkcm.core.arrays import Floats
from sparkcm.core.atoms import Threshold
from sparkcm.core.curve import Bins, Curve
from sparkcm.core.metrics.base import Metric
from sparkcm.core.solvers.problem import TIE, Mixture

# Corners may not bound a user's own metric, so up to this many rows every cut is tried.
_EXHAUSTIVE_ROWS = 200_000


def threshold(metric: Metric, curve: Curve, scored: int) -> Mixture:
    """The best of all thresholds; among equals, the highest.

    A cut inside a bin has TP and FP between those of the cuts at its two ends, so it is no better
    than the best corner of that box. Only bins whose corners can still win are looked into.
    """
    bins = curve.coarse
    exhaustive = not metric.bounded_by_corners and bins.rows.sum() <= _EXHAUSTIVE_ROWS
    while True:
        below, above = _either_side(bins)
        counts = _confusions(below, above, scored)
        merits = metric.merit(counts)
        top = merits.max()
        tie = TIE * max(1, abs(top)) if np.isfinite(top) else 0
        cut = int(np.flatnonzero(merits >= top - tie)[-1])

        live = bins.low < bins.high
        if live.any() and not exhaustive:
            wide = np.flatnonzero(live)
            bounds = np.maximum(merits[wide], merits[wide + 1])
            for ends in (np.c_[wide, wide + 1], np.c_[wide + 1, wide]):
                corners = _confusions(below[ends, [0, 1]], above[ends, [0, 1]], scored)
                bounds = np.maximum(bounds, metric.merit(corners))
            live[wide] = bounds > np.where(wide >= cut, top - tie, top + tie)
        if not live.any():
            return Mixture.pure(Threshold(_position(bins, cut), scored), counts[cut])
        bins = Bins.joined([bins[~live], curve.refine(bins[live])])


def _either_side(bins: Bins) -> tuple[Floats, Floats]:
    """Each class's weight below and above every cut. Cut k lies just below bin k."""
    nothing = np.zeros((1, 2))
    below = np.vstack([nothing, np.cumsum(bins.weights, axis=0)])
    above = np.vstack([np.cumsum(bins.weights[::-1], axis=0)[::-1], nothing])
    return below, above


def _confusions(below: Floats, above: Floats, scored: int) -> Floats:
    counts = np.stack([below, above], axis=-1)
    return counts if scored else counts[:, ::-1, ::-1]


def _position(bins: Bins, cut: int) -> float:
    """At either end, a cut that gives new rows the same decision too."""
    probabilities = bins.low[0] >= 0 and bins.high[-1] <= 1
    if cut == 0:
        return 0.0 if probabilities else -sys.float_info.max
    if cut == len(bins):
        return nextafter(1.0, 2.0) if probabilities else sys.float_info.max
    return between(float(bins.high[cut - 1]), float(bins.low[cut]))


def between(lower: float, upper: float) -> float:
    """A short decimal near the middle of two scores; or the upper, if no number parts them."""
    middle, slack = lower / 2 + upper / 2, upper / 4 - lower / 4
    short = round(middle, ceil(-log10(slack))) if slack > 1e-300 else middle
    with np.errstate(over="ignore"):
        narrowed = np.array([lower, short, upper], dtype=np.float32).tolist()
    # Float32 scores are often compared in float32, where the middle may fall back on the lower.
    collapses = narrowed[0] == narrowed[1] == lower and narrowed[2] == upper
    return short if lower < short <= upper and not collapses else upper
