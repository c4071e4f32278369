"""The figures of the tuning rows or of the test rows, with the uncertainty of a sample."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from sparkcm.core.actions import REVIEWED, outcome_of
from sparkcm.core.arrays import Floats, divide
from sparkcm.core.constraints.constraint import Constraint
from sparkcm.core.metrics.base import Metric, hits
from sparkcm.core.metrics.expression import parse_call
from sparkcm.core.metrics.fairness import Disparity
from sparkcm.core.metrics.ratios import RatioMetric
from sparkcm.core.reports.buckets import Resampled
from sparkcm.core.reports.data import Part, Verdict
from sparkcm.core.reports.evaluation import Evaluation
from sparkcm.core.reports.group_figures import GroupFigures, about
from sparkcm.core.reports.money import Savings, capacity_curve, decision_curve
from sparkcm.core.reports.ranking import auc_of_bins
from sparkcm.core.reports.resampling import Intervals, intervals
from sparkcm.core.reports.thresholds import threshold_stops
from sparkcm.core.scores import calibration


def figures(found: Evaluation) -> Part:
    metric, counts, baseline, actions = found.metric, found.counts, found.baseline, found.actions
    if baseline is not None and not np.isfinite(metric.merit(baseline)):
        baseline = None  # a custom metric has no value there
    money, savings = _named(found, "cost", "utility"), _savings(found)
    pooled = [metric, *(x.metric for x in found.constraints if not isinstance(x.metric, Disparity))]
    pooled += [savings.of_matrices] if savings and not actions.columns else []
    spans = dict(zip(pooled, spans_of(found, pooled), strict=True))
    (interval, gain), value, optimism = spans[metric], float(metric(counts)), found.optimism()
    sign, weight = 1 if metric.greater_is_better else -1, float(outcome_of(counts).sum())
    auc = found.auc if found.bins is None else auc_of_bins(found.bins)
    saved, saved_interval = None, None
    if savings and actions.columns and found.buckets:
        saved, saved_interval = float(savings(found.buckets.seen)), found.buckets.interval(savings)
    elif savings:
        saved, saved_interval = float(pooled[-1](counts)), spans[pooled[-1]][0]
    has_gain = (found.is_test or found.comparison) and baseline is not None
    return {
        "rows": found.class_counts.valid_rows,
        "value": value,
        "corrected_value": None if optimism.merit is None else value - sign * optimism.merit,
        "threshold_interval": optimism.threshold_interval,
        "baseline": None if baseline is None else float(metric(baseline)),
        "interval": interval,
        "gain_interval": gain if has_gain else None,
        "roc_auc": auc,
        "gini": None if auc is None else round(2 * auc - 1, 4),
        "confusion": plain(actions.automatic(counts)),
        "baseline_confusion": None if baseline is None else plain(outcome_of(baseline)),
        "per_class": _per_class(found),
        "calibration": None if found.calibration is None else calibration.points(found.calibration),
        "groups": list(_per_group(found, found.groups)) if found.groups else [],
        "constraints": [_verdict(found, each, spans) for each in found.constraints],
        "total": float(money(counts)) * weight if money else None,
        "total_interval": [each * weight for each in spans[money][0]] if money else None,
        "savings": saved,
        "savings_interval": saved_interval,
        "best_constant": found.classes.shown[savings.decision] if savings else None,
        "reviewed": plain(counts[:, REVIEWED]) if actions.reviews else None,
        "capacity": _capacity(found),
        "decision_curve": _decision_curve(found),
        "periods": found.periods,
    }


def thresholds(found: Evaluation) -> list[dict[str, Any]] | None:
    if found.bins is None or found.actions.is_wide:
        return None
    return threshold_stops(found.metric, found.constraints, found.bins, found.classes.scored)


def spans_of(found: Evaluation, metrics: Sequence[Metric]) -> list[Intervals]:
    """Of each value and of its gain. Buckets of ids miss what was never seen, and cells miss
    what ids share, so each interval holds those of both.
    """
    spans, buckets = intervals(metrics, found.outcomes, found.seed), found.buckets
    for at, metric in enumerate(metrics) if buckets else ():
        assert buckets is not None
        value, gain = (buckets.interval(partial(each, metric)) for each in (_value, _gain))
        if not (isinstance(metric, RatioMetric) and metric.is_money and found.actions.columns):
            value, gain = _hull(value, spans[at][0]), _hull(gain, spans[at][1])
        spans[at] = value, gain
    return spans


def plain(counts: Floats) -> list[Any]:
    """Whole counts as integers."""
    whole = (counts == np.round(counts)).all() and counts.max() < 2**53
    return list((counts.astype(np.int64) if whole else counts).tolist())


def _value(metric: Metric, rows: Resampled) -> Floats:
    return metric(rows.rule.sum(axis=-3))


def _gain(metric: Metric, rows: Resampled) -> Floats:
    return _value(metric, rows) - metric(rows.usual.sum(axis=-3))


def _hull(one: list[float], other: list[float]) -> list[float]:
    return [min(one[0], other[0]), max(one[1], other[1])]


def _named(found: Evaluation, *names: str) -> RatioMetric | None:
    """The metric if it is one of these, or else the first such that is bounded."""
    for each in (found.metric, *(x.metric for x in found.constraints)):
        if (
            isinstance(each, RatioMetric)
            and not each.is_automatic
            and parse_call(each.name)[0] in names
        ):
            return each
    return None


def _savings(found: Evaluation) -> Savings | None:
    if (cost := _named(found, "cost")) is None:
        return None
    volumes = found.class_counts.weights[:, None]
    if found.buckets and found.actions.columns:
        volumes = found.buckets.seen.volumes.sum(axis=0)
    return Savings.of(cost, found.actions, volumes)


def _capacity(found: Evaluation) -> list[dict[str, float]] | None:
    if found.by_gain is None:
        return None
    metric, rate = found.metric, found.counts[:, REVIEWED].sum() / outcome_of(found.counts).sum()
    if isinstance(metric, RatioMetric) and metric.is_review_rate:
        return None
    return capacity_curve(metric, found.by_gain, float(rate))


def _decision_curve(found: Evaluation) -> list[dict[str, float | None]] | None:
    if (metric := _named(found, "net_benefit")) is None:
        return None
    treated = int(np.abs(metric.numerator).sum(axis=0).argmax())
    has_chances = found.are_probabilities and treated == found.classes.scored
    level = float(parse_call(metric.name)[1]["threshold"])
    return decision_curve(found.bins if has_chances else None, found.counts, treated, level)


def _verdict(found: Evaluation, constraint: Constraint, spans: Mapping[Any, Intervals]) -> Verdict:
    counts, gap = found.counts[None], constraint.metric
    if isinstance(gap, Disparity):
        assert found.groups is not None
        counts, interval = found.groups.counts, found.groups.interval(gap, found.seed)
        if found.buckets:
            ends = found.buckets.interval(lambda rows: constraint.value(rows.rule))
            interval = _hull(interval, about(float(gap(counts)), ends))
    else:
        interval = spans[gap][0]
    verdict: Verdict = {
        "constraint": constraint.text,
        "value": float(constraint.value(counts)),
        "interval": interval,
        "met": bool(constraint.met(counts)) if constraint.can_be_judged(counts) else None,
    }
    if isinstance(gap, Disparity) and gap.assumes_class:
        verdict["by_class"] = [
            {"class": found.classes.shown[each.decided[0]], "value": float(each(counts))}
            for each in (gap, gap.of_other_class())
        ]
    return verdict


def _per_group(found: Evaluation, groups: GroupFigures) -> Iterator[dict[str, Any]]:
    for index in np.flatnonzero(groups.rows.any(axis=1)):
        counts, usual = groups.counts[index], groups.baseline[index]
        outcome = outcome_of(counts)
        true, predicted = outcome.sum(axis=1), outcome.sum(axis=0)
        rates = _rates(outcome) | {"fpr": divide(predicted - hits(outcome), true.sum() - true)}
        yield {
            "group": groups.groups[index],
            "rows": int(groups.rows[index].sum()),
            "value": float(found.metric(counts)),
            "baseline": None if found.baseline is None else float(found.metric(usual)),
            "confusion": plain(found.actions.automatic(counts)),
            **({"reviewed": plain(counts[:, REVIEWED])} if found.actions.reviews else {}),
            **{name: values.tolist() for name, values in rates.items()},
        }


def _per_class(found: Evaluation) -> list[dict[str, Any]]:
    columns: dict[str, list[Any]] = {
        "class": list(found.classes.shown),
        "rows": plain(found.class_counts.rows),
        "weight": plain(found.class_counts.weights),
    }
    for prefix, counts in (("", found.counts), ("baseline_", found.baseline)):
        for name, values in _rates(outcome_of(found.counts if counts is None else counts)).items():
            columns[prefix + name] = [None] * len(values) if counts is None else values.tolist()
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def _rates(counts: Floats) -> dict[str, Floats]:
    true, predicted = counts.sum(axis=1), counts.sum(axis=0)
    return {
        "recall": divide(hits(counts), true),
        "precision": divide(hits(counts), predicted),
        "f1": divide(2 * hits(counts), true + predicted),
        "predicted_rate": divide(predicted, true.sum()),
    }
