"""How surely some rows show that a constraint holds in the population.

Every rate is a share P / (P + N) of two weighted counts, and each count is given the gamma law
with its mean and variance, and one more row on the cautious side (Fay and Feuer 1997). For plain
counts that is the exact Clopper-Pearson bound. Where ids repeat, the counts are first divided by
the design effect (Korn and Graubard 1998). Gaps and means combine the rates' own bounds by the
root of a sum of squares (Zou and Donner 2008).
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import betaincinv

from sparkcm.core.arrays import Floats, divide
from sparkcm.core.inputs.actions import Actions, padded
from sparkcm.core.metrics.by_group import InGroup, MetricGap
from sparkcm.core.metrics.fairness import Disparity
from sparkcm.core.metrics.ratios import RatioMetric
from sparkcm.core.metrics.recalls import RecallMetric, is_minimum
from sparkcm.core.problem.constraint import Constraint

# Until so many clusters are on the rarer side, their rows are taken to move all as one.
_CLUSTERS_TO_TELL = 5


@dataclass(frozen=True, eq=False)
class Evidence:
    # Shape (3, buckets of ids, groups, true, action): the rows, their weights and the squares of
    # those. There is one bucket if the rows are independent.
    sums: Floats
    heaviest: Floats  # the weight of a heavy row of each class
    actions: Actions
    risk: float

    def margin(self, constraint: Constraint) -> float:
        """Return how far inside the bound it is, in lengths of its interval. From 1, it holds."""
        metric, bound = constraint.metric, constraint.bound
        if isinstance(metric, InGroup):
            if metric.group is None or not metric.sizes(self.sums[0].sum(axis=(0, 3))).all():
                return 0.0
            assert isinstance(metric.metric, RatioMetric | RecallMetric)
            own = replace(self, sums=self.sums[:, :, [metric.group]])
            return own.margin(replace(constraint, metric=metric.metric))
        if isinstance(metric, RatioMetric):
            excess = (metric.numerator - bound * metric.denominator) * (
                1 if constraint.at_least else -1
            )
            worth = self._by_action(excess)
            if (worth >= 0).all() and (bound <= metric.if_empty or not constraint.at_least):
                return np.inf
            share, low, _ = self._rates(np.maximum(worth, 0), np.maximum(-worth, 0), pooled=True)
            return _least(share - 0.5, share - low)
        if isinstance(metric, Disparity | MetricGap):
            return self._of_gap(metric, bound)
        assert isinstance(metric, RecallMetric)
        return self._of_mean(metric, bound)

    def _of_gap(self, gap: Disparity | MetricGap, bound: float) -> float:
        """Return the margin of a gap.

        Every pair of groups must pass, so the risk need not be divided.
        """
        exists = gap.sizes(self.sums[0].sum(axis=(0, 3))) > 0
        factor, margins = bound if gap.is_ratio else 1, [np.inf]
        for rates, present in zip(self._rates_of(gap), exists.T, strict=True):
            share, low, high = rates[..., 0]
            slack = share[:, None] - factor * share + (0 if gap.is_ratio else bound)
            error = np.hypot((share - low)[:, None], factor * (high - share))
            pairs = np.outer(present, present) & ~np.eye(len(share), dtype=bool)
            margins.append(_least(slack[pairs], error[pairs]))
        return min(margins)

    def _rates_of(self, gap: Disparity | MetricGap) -> list[Floats]:
        if isinstance(gap, MetricGap):
            ratio = gap.metric
            assert isinstance(ratio, RatioMetric)
            sides = ratio.numerator, ratio.denominator - ratio.numerator
            return [self._rates(self._by_action(sides[0]), self._by_action(sides[1]), pooled=False)]
        units = np.eye(self.actions.classes)[gap.decided]
        return [
            self._outcome_rates(among[:, None], is_decided, pooled=False)
            for among, is_decided in zip(gap.among, units, strict=True)
        ]

    def _of_mean(self, metric: RecallMetric, bound: float) -> float:
        recalls = self._outcome_rates(1.0, np.eye(self.actions.classes), pooled=True, by_class=True)
        share, low, _ = recalls[:, 0, self.sums[0].any(axis=(0, 1, 3))]
        if is_minimum(metric):
            return _least(share - bound, share - low)
        value = metric.mean.value(share)
        falls = value - metric.mean.value(np.where(np.eye(len(share), dtype=bool), low, share))
        return _least(value - bound, np.linalg.norm(falls))

    def _outcome_rates(
        self, among: Floats | float, is_decided: Floats, pooled: bool, by_class: bool = False
    ) -> Floats:
        hits, misses = (self._by_action(among * each) for each in (is_decided, 1 - is_decided))
        return self._rates(hits, misses, pooled, by_class)

    def _by_action(self, cells: Floats) -> Floats:
        worth = self.actions.losses(padded(cells, self.actions.width))[: self.actions.classes]
        return np.where(np.abs(worth) > 1e-12, worth, 0)

    def _rates(self, hits: Floats, misses: Floats, pooled: bool, by_class: bool = False) -> Floats:
        """Return an array of shape (3, groups, rates): the share, and its bounds.

        There is one rate, or one by class.

        `hits` and `misses` say what a row is worth, by its true class and its action.
        """
        rows, weights, squares = self.sums.sum(axis=2, keepdims=True) if pooled else self.sums

        def sums(counts: Floats, worth: Floats) -> Floats:
            each = np.einsum("bgta,ta->bgt", counts, worth)
            return each if by_class else each.sum(axis=-1, keepdims=True)

        def heaviest(worth: Floats) -> Floats:
            each = worth.max(axis=1) * self.heaviest
            return each if by_class else each.max(keepdims=True)

        by_bucket = sums(weights, hits), sums(weights, misses)
        good, bad = (each.sum(axis=0) for each in by_bucket)
        spreads = sums(squares, hits**2).sum(axis=0), sums(squares, misses**2).sum(axis=0)
        effect: Floats | float = 1.0
        if len(rows) > 1:
            sizes = sums(rows, (hits + misses > 0).astype(float))
            worst = np.maximum(divide(sizes.var(axis=0, ddof=1), sizes.mean(axis=0)), 1)
            residuals = (by_bucket[0] * bad - by_bucket[1] * good).var(axis=0, ddof=1) * len(rows)
            seen = divide(residuals, spreads[0] * bad**2 + spreads[1] * good**2)
            clusters = np.minimum(divide(good**2, spreads[0]), divide(bad**2, spreads[1])) / worst
            effect = (clusters * seen + _CLUSTERS_TO_TELL * worst) / (clusters + _CLUSTERS_TO_TELL)
            effect = np.maximum(effect, 1)
        sides = [
            (total / effect, spread / effect, heaviest(worth))
            for total, spread, worth in zip((good, bad), spreads, (hits, misses), strict=True)
        ]
        low, high = self._lower(*sides), 1 - self._lower(*sides[::-1])
        return np.stack([divide(good, good + bad), low, high])

    def _lower(self, good: tuple[Floats, ...], bad: tuple[Floats, ...]) -> Floats:
        total, spread = bad[0] + bad[2], bad[1] + bad[2] ** 2
        scales = divide(good[1], good[0]), divide(spread, total)
        shapes = divide(good[0], scales[0]), divide(total, scales[1])
        share = betaincinv(*np.maximum(shapes, 1e-9), self.risk)
        return divide(scales[0] * share, scales[0] * share + scales[1] * (1 - share))


def _least(slack: Floats, error: Floats | np.floating) -> float:
    return float(np.min(slack / np.maximum(error, 1e-12), initial=np.inf))
