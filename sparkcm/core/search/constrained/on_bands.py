"""Two classes with review and constant costs: two thresholds, found exactly on the curve."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import product

import numpy as np

from sparkcm.core.arrays import Flags, Floats, Ints
from sparkcm.core.inputs.actions import REVIEWED, Actions, outcome_of
from sparkcm.core.metrics.base import Metric
from sparkcm.core.metrics.fairness import Disparity
from sparkcm.core.problem.constraint import Constraint
from sparkcm.core.rules.kinds.band import Band
from sparkcm.core.rules.kinds.threshold import Threshold
from sparkcm.core.rules.mixture import Mixture
from sparkcm.core.scores.curve import Bins, Curve, fine_bins
from sparkcm.core.search.constrained.confidence import are_within, exactly_certified
from sparkcm.core.search.constrained.on_curve import generate
from sparkcm.core.search.constrained.on_cutoffs import floors_of, suits_cutoffs
from sparkcm.core.search.constrained.programme import Programme
from sparkcm.core.search.constrained.selection import Candidates
from sparkcm.core.search.solution import Solution
from sparkcm.core.search.unconstrained.oracle_problem import TIE
from sparkcm.core.search.unconstrained.threshold import position

_EXACT_ROWS, _TOLERANCE = 1_000_000, 1e-5  # of the metric, beyond so many rows
_REVIEW_TIE_BREAK = 1e-8
_MOST_BOX_CELLS, _MOST_BOXES_IF_CUSTOM = 50_000, 100
_MOST_CUTS, _OPTION_CELLS, _FEW_ROWS = 140, 1_000_000, 50_000


@dataclass(frozen=True)
class BandSearch:
    curve: Callable[[], Curve]
    actions: Actions
    cut: Threshold  # the best for when nobody can review
    unit: float
    per_group: bool

    def best(
        self, metric: Metric, constraints: Sequence[Constraint], may_mix: bool
    ) -> Solution | None:
        curve = self.curve()
        if may_mix or self.per_group:
            return self._on_grid(fine_bins(curve, _FEW_ROWS), metric, constraints, may_mix)
        bins = curve.coarse
        while True:
            cuts = bins.confusions(self.cut.scored)
            best, live = self._branch_and_bound(bins, cuts, metric, constraints)
            if not live.any():
                break
            bins = bins.refined(live, curve)
        if best is None:
            return None
        counts = self._counts(cuts, best[:1], best[1:])[0].sum(axis=0)
        return Solution((Mixture((self._band(bins, *best.tolist()),)),), counts)

    def covers(self, metric: Metric, constraints: Sequence[Constraint], has_priors: bool) -> bool:
        return suits_cutoffs(metric, constraints) and not has_priors

    def guaranteed(
        self, metric: Metric, constraints: Sequence[Constraint], confidence: float
    ) -> Solution:
        """Return the narrowest band whose two ends are certified, each from its own side."""
        curve, scored, floors = self.curve(), self.cut.scored, floors_of(constraints)
        bins, risk, ranges = fine_bins(curve, _FEW_ROWS), (1 - confidence) / len(floors), {}
        for label, floor in floors.items():
            ranges[label], bins = exactly_certified(curve, bins, scored, label, floor, risk)
        cuts = bins.confusions(scored)
        sizes = cuts.sum(axis=(1, 2)).round()
        is_safe = np.full(sizes.shape, True)
        for label, certified in ranges.items():
            is_safe[:, label] = (sizes[:, label] == 0) | are_within(sizes[:, label], certified)
        lows, highs = np.flatnonzero(is_safe[:, 1 - scored]), np.flatnonzero(is_safe[:, scored])
        highs = highs[np.searchsorted(highs, lows)]
        counts = self._counts(cuts, lows, highs).sum(axis=1)
        best = np.lexsort([-np.einsum("kii->k", outcome_of(counts)), -metric.merit(counts)])[0]
        band = self._band(bins, int(lows[best]), int(highs[best]))
        return Solution((Mixture((band,)),), counts[best])

    def _branch_and_bound(
        self, bins: Bins, cuts: Floats, metric: Metric, constraints: Sequence[Constraint]
    ) -> tuple[Ints | None, Flags]:
        """Return the best pair of cuts, and the bins inside which a better one may lie.

        A box is a range of lower cuts and one of upper cuts. Each class's counts in it lie between
        those at its four corners, so the sixteen ways to pair those bound the metric.
        """
        total = cuts[0].sum()
        tolerance = TIE if bins.rows.sum() <= _EXACT_ROWS else _TOLERANCE
        most = (
            _MOST_BOX_CELLS // cuts.shape[1] if metric.bounded_by_corners else _MOST_BOXES_IF_CUSTOM
        )
        scale = max(float(np.nan_to_num(np.abs(metric(self._counts(cuts, [0], [0]).sum(1)))[0])), 1)

        def merit(counts: Floats) -> Floats:
            reviewed = counts[..., REVIEWED].sum(axis=-1) / total
            return metric.merit(counts) - _REVIEW_TIE_BREAK * scale * reviewed

        boxes = np.array([[[0, len(bins)], [0, len(bins)]]])
        best, top, leaves = None, -np.inf, []
        while len(boxes):
            lows, highs = boxes[:, 0, [0, 0, 1, 1]].T, boxes[:, 1, [0, 1, 0, 1]].T
            by_group = self._counts(cuts, lows, highs)
            pooled = by_group.sum(axis=-3)
            allowed = np.all([lows <= highs, *(each.met(by_group) for each in constraints)], axis=0)
            merits = np.where(allowed, merit(pooled), -np.inf)
            if merits.max() > top:
                at = merits.argmax()
                best, top = np.array([lows.flat[at], highs.flat[at]]), float(merits.max())

            pairs = _paired(pooled)
            bounds = merit(pairs).max(axis=0)
            for each in constraints:
                bounds[~_may_be_met(each, by_group, pairs)] = -np.inf
            enough = (
                top + tolerance * (scale if tolerance == TIE else abs(top))
                if best is not None
                else top
            )
            live = np.argsort(-bounds, kind="stable")[
                : min(np.count_nonzero(bounds > enough), most)
            ]
            is_leaf = (np.diff(boxes[live]) <= 1).all(axis=(1, 2))
            leaves.append((boxes[live[is_leaf], :, 0], bounds[live[is_leaf]]))
            boxes = _halves(_halves(boxes[live[~is_leaf]], 0), 1)
        doubtful = np.concatenate([places[bounds > enough].ravel() for places, bounds in leaves])
        return best, np.isin(np.arange(len(bins)), doubtful) & (bins.low < bins.high)

    def _on_grid(
        self, bins: Bins, metric: Metric, constraints: Sequence[Constraint], may_mix: bool
    ) -> Solution | None:
        cuts = bins.confusions(self.cut.scored)
        most = int(np.clip(np.sqrt(_OPTION_CELLS / cuts[0].size), 8, _MOST_CUTS))
        grid = np.r_[bins.starts(most), len(bins)]
        lows, highs = (grid[each] for each in np.triu_indices(len(grid)))
        counts = self._counts(cuts, lows, highs)
        totals = outcome_of(counts[0]).sum(axis=-1)
        width = self.actions.width
        programme = Programme(metric, constraints, totals, self.unit, self.per_group, 0, width)
        options = Candidates(counts, lambda at, _: self._band(bins, int(lows[at]), int(highs[at])))
        return options.pick(programme, may_mix, generate(programme, options)[0])

    def _counts(self, cuts: Floats, lows: Ints | list[int], highs: Ints | list[int]) -> Floats:
        """Return wide matrices by group, from the plain ones at each cut."""
        scored = self.cut.scored
        below, above = cuts[lows][..., 1 - scored], cuts[highs][..., scored]
        between = cuts[lows][..., scored] - above
        decided = (below, above) if scored else (above, below)
        return self.actions.matrices(np.stack([*decided, between], axis=-1))

    def _band(self, bins: Bins, low: int, high: int) -> Band:
        ends = position(bins, low), position(bins, high)
        return Band(*ends, Threshold(min(max(self.cut.value, ends[0]), ends[1]), self.cut.scored))


def _may_be_met(constraint: Constraint, corners: Floats, pairs: Floats) -> Flags:
    if isinstance(constraint.metric, Disparity):  # its rates fall as either cut rises
        return constraint.may_be_met_among(corners[[0, 3]])
    extremes = _paired(corners) if constraint.across_groups else pairs[..., None, :, :]
    return constraint.may_be_met_among(extremes)


def _paired(corners: Floats) -> Floats:
    """Return the first class's counts at each corner, beside the second's at each."""
    pairs = product(corners, corners)
    return np.stack([np.stack([a[..., 0, :], b[..., 1, :]], axis=-2) for a, b in pairs])


def _halves(boxes: Ints, side: int) -> Ints:
    """Halve the boxes, and drop those in which the lower cut is always above the upper."""
    is_long = boxes[:, side, 1] - boxes[:, side, 0] > 1
    first, second = boxes[is_long], boxes[is_long]
    first[:, side, 1] = second[:, side, 0] = first[:, side].sum(axis=1) // 2
    boxes = np.concatenate([boxes[~is_long], first, second])
    return boxes[boxes[:, 0, 0] <= boxes[:, 1, 1]]
