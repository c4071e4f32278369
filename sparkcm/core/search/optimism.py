"""How much the choice of a rule flatters its figure on the rows that chose it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from sparkcm.core.arrays import Floats, divide
from sparkcm.core.metrics.base import Metric
from sparkcm.core.problem.constraint import Constraint
from sparkcm.core.rules.kinds.base import Atom
from sparkcm.core.scores.blocks import Block, confusions
from sparkcm.core.scores.curve import Bins
from sparkcm.core.scores.platt import fit_platt
from sparkcm.core.search.unconstrained.threshold import position

_DRAWS, _DRAWS_IF_CUSTOM = 400, 40
_CUTS_A_SIDE = 120


@dataclass(frozen=True)
class Optimism:
    merit: float | None = None  # by which the tuning figure is expected to be too good
    threshold_interval: list[float] | None = None


def of_threshold(
    metric: Metric,
    constraints: Sequence[Constraint],
    bins: Bins,
    scored: int,
    threshold: float,
    seed: int,
) -> Optimism:
    """Draw new labels from the calibrated scores, where the truth is known, and tune on each draw.

    Resampling the labels themselves would mislead, as a best cut converges at the cube root of n.
    """
    bins = _merged_about(bins, threshold)
    evidence = bins.evidence
    expected = fit_platt(bins, evidence).expected(bins)
    truth, typical = expected.confusions(scored), bins.weights.sum(axis=0) / evidence

    def best_cut(counts: Floats) -> int | None:
        allowed = np.all([np.full(len(counts), True), *(c.met(counts) for c in constraints)], 0)
        merits = np.where(allowed, metric.merit(counts[:, 0]), -np.inf)
        return int(merits.argmax()) if np.isfinite(merits.max()) else None

    random, cuts, gaps = np.random.default_rng(seed), [], []
    for _ in range(_DRAWS if metric.bounded_by_corners else _DRAWS_IF_CUSTOM):
        drawn = random.poisson(expected.weights / typical) * typical
        counts = Bins(bins.low, bins.high, drawn, bins.rows).confusions(scored)
        if drawn.any(axis=0).all() and (cut := best_cut(counts)) is not None:
            cuts.append(cut)
            gaps.append(float(metric.merit(counts[cut, 0]) - metric.merit(truth[cut, 0])))
    if not cuts or (best := best_cut(truth)) is None or not np.isfinite(gaps).all():
        return Optimism()
    # Distances between cuts are in rows, with the classes counting alike.
    ranks = np.r_[0, np.cumsum(divide(expected.weights, expected.weights.sum(axis=0)).sum(axis=1))]
    radius = np.quantile(np.abs(ranks[cuts] - ranks[best]), 0.95)
    here = ranks[np.searchsorted(bins.low, threshold)]
    low, high = ranks.searchsorted([here - radius, here + radius]).clip(0, len(bins)).tolist()
    ends = min(position(bins, low), threshold), max(position(bins, high), threshold)
    return Optimism(max(float(np.mean(gaps)), 0.0), list(ends))


def of_search(metric: Metric, rows: Block, tune: Callable[[Block], Atom], seed: int) -> Optimism:
    """Tune on each half of the rows and count on the other. The gap falls as n^−⅔."""
    # Shuffled from their order by score. A hash would turn on the last bits, which machines vary.
    own_scores = rows.scores[np.arange(len(rows)), rows.labels]
    order = np.lexsort([rows.weights, rows.hashes(seed), own_scores, rows.labels])
    order = np.random.default_rng(seed).permutation(order)
    order = order[np.argsort(rows.labels[order], kind="stable")]
    halves = rows[order[::2]], rows[order[1::2]]
    atoms = list(map(tune, halves))
    merits = np.array([metric.merit(confusions(atoms, half)) for half in halves])
    gap = (np.trace(merits) - np.trace(merits[::-1])) / 2
    return Optimism(max(float(gap), 0.0) * 0.5 ** (2 / 3) if np.isfinite(gap) else None)


def _merged_about(bins: Bins, threshold: float) -> Bins:
    """Return few bins: fine near the threshold, and ever wider further off."""
    steps = np.r_[0, np.geomspace(1, len(bins), _CUTS_A_SIDE).astype(int)]
    starts = np.searchsorted(bins.low, threshold) + np.r_[-steps, steps]
    return bins.merged(np.unique(np.r_[0, starts].clip(0, len(bins) - 1)))
