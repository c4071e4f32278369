"""A bound on a metric. Matrices here have shape (..., groups, true, predicted)."""

from dataclasses import dataclass

import numpy as np

from sparkcm.core.arrays import Flags, Floats
from sparkcm.core.metrics.fairness import Disparity, OfGroups, Spread
from sparkcm.core.metrics.ratios import RatioMetric
from sparkcm.core.metrics.recalls import RecallMetric
from sparkcm.core.scores.curve import corners

_ROUNDING = 1e-12  # 9 in 10 meets 0.9, however it was added up


@dataclass(frozen=True, eq=False)
class Constraint:
    text: str
    name: str  # of the metric, as it was written
    metric: RatioMetric | RecallMetric | OfGroups
    at_least: bool
    bound: float
    is_firm: bool = False  # no margin moves it

    @property
    def across_groups(self) -> bool:
        return isinstance(self.metric, OfGroups)

    @property
    def is_gap(self) -> bool:
        return isinstance(self.metric, Spread)

    def value(self, counts: Floats) -> Floats:
        return self.metric(counts if self.across_groups else counts.sum(axis=-3))

    @property
    def is_review_cap(self) -> bool:
        metric = self.metric
        return isinstance(metric, RatioMetric) and metric.is_review_rate and not self.at_least

    def shortfall(self, counts: Floats) -> Floats:
        """Return how far the counts miss the bound; 0 where it is met."""
        return self.shortfall_at(self.value(counts))

    def met(self, counts: Floats) -> Flags:
        return self.shortfall(counts) == 0

    def may_be_met(self, first: Floats, second: Floats) -> Flags:
        """Tell whether a cut between these two may meet it. It is for two classes."""
        if isinstance(self.metric, Disparity):
            return self.may_be_met_among(np.stack([first, second]))
        if not self.across_groups:
            first, second = (each.sum(axis=-3, keepdims=True) for each in (first, second))
        return self.may_be_met_among(corners(first, second))

    def may_be_met_among(self, extremes: Floats) -> Flags:
        """Tell the same of rules whose values are bounded by those of the first axis."""
        if isinstance(self.metric, Spread):
            return self.shortfall_at(self.metric.best_among(extremes)) == 0
        return np.asarray(self.met(extremes).any(axis=0))

    def tightened(self, margin: float) -> float:
        """Return the bound, moved inwards by `margin` at ½, and by less towards 0 and 1."""
        bound, margin = self.bound, margin * (not self.is_firm)
        scale = 2 * np.sqrt(bound * (1 - bound)) if 0 <= bound <= 1 else abs(bound)
        return float(bound + margin * scale * (1 if self.at_least else -1))

    def shortfall_at(self, values: Floats) -> Floats:
        short = (self.bound - values if self.at_least else values - self.bound) / max(
            abs(self.bound), 1
        )
        return np.where(short > _ROUNDING, short, 0.0)
