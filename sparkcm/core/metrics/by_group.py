"""Any metric within one group, and its gap between groups."""

from dataclasses import dataclass, replace

import numpy as np

from sparkcm.core.arrays import Flags, Floats
from sparkcm.core.inputs.actions import outcome_of
from sparkcm.core.metrics.base import Metric
from sparkcm.core.metrics.fairness import OfGroups, Spread
from sparkcm.core.metrics.ratios import RatioMetric


@dataclass(frozen=True, eq=False)
class InGroup(OfGroups):
    """It is NaN, which meets any bound, where the group has no rows that the metric is about."""

    metric: Metric
    group: int | None  # its place; None if the rows have no such group

    def __call__(self, counts: Floats) -> Floats:
        if self.group is None:
            return np.full(counts.shape[:-3], np.nan)
        own = counts[..., self.group, :, :]
        return np.where(_rows_behind(self.metric, _totals(own)) > 0, self.metric(own), np.nan)

    def is_defined(self, counts: Floats) -> bool:
        return self.group is not None and self.metric.is_defined(counts[self.group])

    def sizes(self, totals: Floats) -> Floats:
        is_own = np.arange(totals.shape[-2]) == self.group
        return np.where(is_own, _rows_behind(self.metric, totals), np.inf)[..., None]


@dataclass(frozen=True, eq=False)
class MetricGap(Spread):
    """The greatest difference between two groups' values of a metric."""

    metric: Metric
    counted: Flags | bool = True  # the groups that may be compared

    is_ratio = False

    def rates(self, counts: Floats) -> Floats:
        return self.metric(counts)[..., None]

    def sizes(self, totals: Floats) -> Floats:
        return (_rows_behind(self.metric, totals) * self.counted)[..., None]

    def over_groups_of(self, counts: Floats) -> "MetricGap":
        """Leave out the groups for which these matrices give it no value, as with no alerts."""
        return replace(self, counted=np.array(list(map(self.metric.is_defined, counts))))


def pooled_form(metric: Metric | OfGroups) -> Metric | OfGroups:
    """Return the metric that is measured in the groups, if it is such; and else the same."""
    return metric.metric if isinstance(metric, InGroup | MetricGap) else metric


def _totals(counts: Floats) -> Floats:
    return outcome_of(counts).sum(axis=-1)


def _rows_behind(metric: Metric, totals: Floats) -> Floats:
    """Return, from the rows by class, those that a ratio can count; or else the scarcest class."""
    if isinstance(metric, RatioMetric):
        return totals @ metric.denominator.any(axis=1)
    return totals.min(axis=-1)
