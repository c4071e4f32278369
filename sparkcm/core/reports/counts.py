"""The counts of one class a row, and the figures that metrics and constraints make of them."""

from dataclasses import dataclass, replace

import numpy as np

from sparkcm.core.arrays import Flags, Floats, divide
from sparkcm.core.inputs.actions import Actions, outcome_of, padded
from sparkcm.core.metrics.base import Metric
from sparkcm.core.metrics.by_group import InGroup, MetricGap, pooled_form
from sparkcm.core.metrics.expression import parse_call
from sparkcm.core.metrics.fairness import Disparity, OfGroups, Spread
from sparkcm.core.metrics.general import MeanF1
from sparkcm.core.metrics.ratios import RatioMetric
from sparkcm.core.metrics.recalls import RecallMetric, is_minimum
from sparkcm.core.reports.figure import Extreme, Figure, GainInLeast, Gap, OfRates


@dataclass(frozen=True, eq=False)
class Counts:
    """Each array has shape (..., groups, true, ·)."""

    rule: Floats  # its matrices
    baseline: Floats
    volumes: Floats  # the weight, and then the sum of each amount

    def __add__(self, other: "Counts") -> "Counts":
        return Counts(
            self.rule + other.rule, self.baseline + other.baseline, self.volumes + other.volumes
        )

    def of_group(self, group: int) -> "Counts":
        return Counts(*(x[..., [group], :, :] for x in (self.rule, self.baseline, self.volumes)))

    def with_class_weights_of(self, other: "Counts") -> "Counts":
        """Scale each class to the weight that it has in `other`, as known priors require."""
        wanted, own = (x.volumes[..., :1].sum(axis=-3, keepdims=True) for x in (other, self))
        factors = divide(wanted, own)
        return Counts(self.rule * factors, self.baseline * factors, self.volumes * factors)


def figure_of(metric: Metric | OfGroups, seen: Counts) -> Figure[Counts]:
    """Return the metric as a figure, over the classes and groups that the `seen` rows have."""
    if isinstance(metric, InGroup):
        return _in_group(metric, seen)
    if isinstance(metric, Spread):
        return _gap(
            metric.over_groups_of(seen.rule) if isinstance(metric, MetricGap) else metric, seen
        )
    assert isinstance(metric, Metric)
    fixed = metric.over_classes_of(_pooled(seen.rule))
    figure = Figure[Counts](
        value=lambda counts: fixed(_pooled(counts.rule)),
        is_defined=metric.is_defined(_pooled(seen.rule)),
    )
    if isinstance(fixed, RatioMetric):
        is_named = "class" in parse_call(fixed.name)[1]
        return replace(figure, is_rate=fixed.is_rate, is_of_one_class=is_named)
    if isinstance(fixed, RecallMetric) and is_minimum(fixed):
        return Extreme(
            value=figure.value,
            rates=lambda counts: fixed.recalls(_pooled(counts.rule)),
            is_defined=figure.is_defined,
            is_of_one_class=True,
        )
    return replace(figure, is_rate=True, is_curved=True) if _is_mean(fixed) else figure


def _in_group(metric: InGroup, seen: Counts) -> Figure[Counts]:
    if (group := metric.group) is None or not metric.is_defined(seen.rule):
        return Figure(value=lambda counts: counts.rule, is_defined=False)
    own = figure_of(metric.metric, seen.of_group(group))
    figure = replace(own, value=lambda counts: own.value(counts.of_group(group)))
    if isinstance(own, OfRates) and isinstance(figure, OfRates):
        return replace(figure, rates=lambda counts: own.rates(counts.of_group(group)))
    return figure


def _gap(metric: Spread, seen: Counts) -> Figure[Counts]:
    exists, own = metric.sizes(seen.volumes[..., 0]) > 0, pooled_form(metric)
    return Gap(
        value=lambda counts: metric(counts.rule),
        rates=lambda counts: np.where(exists, metric.rates(counts.rule), np.nan),
        is_defined=metric.is_defined(seen.rule),
        is_ratio=metric.is_ratio,
        is_rate=isinstance(own, Disparity) or figure_of(own, seen).is_rate,
    )


def gain_of(metric: Metric, of_baseline: Metric, seen: Counts) -> Figure[Counts]:
    """Return the rule's value less the baseline's, with both averaged over the rule's classes.

    `of_baseline` is the same metric, for the baseline's own review.
    """
    ours, theirs = (each.over_classes_of(_pooled(seen.rule)) for each in (metric, of_baseline))
    is_defined = ours.is_defined(_pooled(seen.rule)) and theirs.is_defined(_pooled(seen.baseline))

    def gain(counts: Counts) -> Floats:
        return ours(_pooled(counts.rule)) - theirs(_pooled(counts.baseline))

    if not (isinstance(ours, RecallMetric) and is_minimum(ours)):
        return Figure(value=gain, is_defined=is_defined, is_curved=_is_mean(ours))

    def recalls(counts: Counts) -> Floats:
        return np.stack([ours.recalls(_pooled(x)) for x in (counts.rule, counts.baseline)], axis=-2)

    return GainInLeast(value=gain, rates=recalls, is_defined=is_defined, is_of_one_class=True)


def needs_labels(metric: Metric | OfGroups, actions: Actions) -> bool:
    """Tell whether the figure needs labels. One of the decisions, such as review_rate, does not."""
    if isinstance(metric := pooled_form(metric), Disparity):
        return actions.reviews or not metric.among.all()
    if not isinstance(metric, RatioMetric):
        return True
    worths = _by_action(metric, actions)
    return not np.allclose(worths, worths[..., :1, :])


def actions_behind(metric: Metric | OfGroups, actions: Actions) -> Flags:
    """Return the actions whose rows the figure is about.

    For npv, that is the negative decision alone.
    """
    if not isinstance(metric := pooled_form(metric), RatioMetric):
        return np.full(len(actions), True)
    return np.asarray((np.abs(_by_action(metric, actions)) > 1e-12).any(axis=(0, 1, 2)))


def _is_mean(metric: Metric) -> bool:
    return isinstance(metric, RecallMetric | MeanF1)


def _by_action(metric: RatioMetric, actions: Actions) -> Floats:
    """Return what a row adds to the numerator and to the denominator: shape (2, terms, true,
    action).
    """
    cells = padded(np.stack([metric.numerator, metric.denominator]), actions.width)
    return actions.losses(cells).reshape(2, -1, actions.classes, len(actions))


def _pooled(matrices: Floats) -> Floats:
    return matrices[..., 0, :, :] if matrices.shape[-3] == 1 else matrices.sum(axis=-3)


def volumes_of(matrices: Floats, amounts: Floats) -> Floats:
    """Return `Counts.volumes`, from the matrices and each class's sum of each amount."""
    return np.concatenate([outcome_of(matrices).sum(axis=-1, keepdims=True), amounts], axis=-1)
