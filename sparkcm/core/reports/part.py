"""The figures of the tuning rows or of the test rows, with the uncertainty of a sample."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from sparkcm.core.arrays import Floats, divide
from sparkcm.core.inputs.actions import REVIEWED, SPEND, Actions, outcome_of
from sparkcm.core.metrics.base import Metric, hits
from sparkcm.core.metrics.expression import parse_call
from sparkcm.core.metrics.fairness import Disparity
from sparkcm.core.metrics.ratios import RatioMetric
from sparkcm.core.problem.constraint import Constraint
from sparkcm.core.reports.counts import Counts, gain_of
from sparkcm.core.reports.data import Part, Verdict
from sparkcm.core.reports.evaluation import Evaluation
from sparkcm.core.reports.figure import Figure, Measured, measure
from sparkcm.core.reports.group_figures import GroupFigures
from sparkcm.core.reports.money import Savings, capacity_curve, decision_curve
from sparkcm.core.reports.ranking import auc_of_bins
from sparkcm.core.reports.thresholds import threshold_stops
from sparkcm.core.reports.verdicts import judge
from sparkcm.core.scores import calibration

_NO_FIGURE = Figure[Counts](value=lambda counts: counts.rule, is_defined=False)


def part_of(found: Evaluation) -> Part:
    """Return the report's entry for these rows."""
    metric, counts, baseline, actions = found.metric, found.counts, found.baseline, found.actions
    if baseline is not None and not np.isfinite(_of_baseline(found, counts).merit(baseline)):
        baseline = None  # a custom metric has no value there
    money, savings = _named(found, "cost", "utility"), _savings(found)
    metrics = [metric, *(each.metric for each in found.constraints)]
    main, has_gain = found.on_its_rows(metric)[0], found.is_test or found.comparison is not None
    of_gain = gain_of(metric, found.rival_metric or metric, main.units.seen)
    of_gain = of_gain if has_gain and baseline is not None else _NO_FIGURE
    of_savings = Figure(value=savings) if savings else _NO_FIGURE
    wanted = [(main.units, of_gain), (found.units, of_savings), *map(found.figure, metrics)]
    gain, saved, *rest = measure(wanted, found.seed)
    measured = dict(zip(metrics, rest, strict=True))
    own, optimism = measured[metric], found.optimism()
    is_same = main.comparison is not None and main.comparison.is_same and gain.value == 0
    sign, weight = 1 if metric.greater_is_better else -1, float(outcome_of(counts).sum())
    auc = found.auc if found.bins is None else auc_of_bins(found.bins)
    corrected = None
    if own.value is not None and optimism.merit is not None:
        corrected = own.value - sign * optimism.merit
    part: Part = {
        "rows": found.class_counts.valid_rows,
        "value": own.value,
        "corrected_value": corrected,
        "threshold_interval": optimism.threshold_interval,
        "baseline": None if baseline is None else _baseline_value(main),
        "interval": own.interval(),
        "gain_interval": [0.0, 0.0] if is_same else gain.interval(),
        "roc_auc": auc,
        "gini": None if auc is None else round(2 * auc - 1, 4),
        "confusion": plain(actions.automatic(counts)),
        "baseline_confusion": None if baseline is None else plain(_decided(found, baseline)),
        "per_class": _per_class(found),
        "calibration": None if found.calibration is None else calibration.points(found.calibration),
        "groups": list(_per_group(found, found.groups)) if found.groups else [],
        "constraints": [_verdict(found, x, measured[x.metric]) for x in found.constraints],
        "total": float(money(counts)) * weight if money else None,
        "total_interval": [x * weight for x in measured[money].interval() or ()] if money else None,
        "savings": saved.value,
        "savings_interval": saved.interval(),
        "best_constant": (actions.named or found.classes).shown[savings.decision]
        if savings
        else None,
        "reviewed": plain(counts[:, REVIEWED]) if actions.reviews else None,
        "review_rate": _review_rate(found.all_rows or found) if actions.reviews else None,
        "capacity": _capacity(found),
        "decision_curve": _decision_curve(found),
        "periods": found.periods,
    }
    if actions.spend is not None:
        part["spend"] = spend_in(actions, (found.all_rows or found).counts)
    if found.of_review is not None and actions.reviewer is not None:
        accuracy = float(actions.reviewer[0, 0])
        part["review"] = found.of_review.figures(metric, accuracy, money, savings)
    return part


def spend_in(actions: Actions, counts: Floats) -> float:
    """Return the total spend of one matrix."""
    if actions.is_wide:
        return float(counts[:, SPEND].sum())
    return float((counts * actions.prices[SPEND][0]).sum())


def thresholds(found: Evaluation) -> list[dict[str, Any]] | None:
    """List the slider's stops. The bins know nothing of a cap, so under one there are none."""
    if found.bins is None or found.actions.is_wide or found.periods:
        return None
    return threshold_stops(found.metric, found.constraints, found.bins, found.classes.scored)


def plain(counts: Floats) -> list[Any]:
    """Return the counts as lists, with whole ones as integers."""
    whole = (counts == np.round(counts)).all() and counts.max() < 2**53
    return list((counts.astype(np.int64) if whole else counts).tolist())


def _decided(found: Evaluation, baseline: Floats) -> Floats:
    """Return the baseline's final outcome; or its named actions, with any review beside them."""
    actions = found.outcomes.layout.of_baseline
    return actions.by_action(baseline) if actions.named else outcome_of(baseline)


def _of_baseline(found: Evaluation, counts: Floats) -> Metric:
    """Return the metric for the baseline, over the classes that count in the rule's matrix."""
    return (found.rival_metric or found.metric).over_classes_of(counts)


def _baseline_value(found: Evaluation) -> float | None:
    metric, counts = _of_baseline(found, found.counts), found.baseline
    return float(metric(counts)) if counts is not None and metric.is_defined(counts) else None


def _review_rate(found: Evaluation) -> float:
    return float(found.counts[:, REVIEWED].sum() / outcome_of(found.counts).sum())


def _named(found: Evaluation, *names: str) -> RatioMetric | None:
    """Return the metric if it is one of these, or else the first such that is bounded."""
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
    return Savings.of(cost, found.actions, found.units.seen.volumes.sum(axis=0))


def _capacity(found: Evaluation) -> list[dict[str, float]] | None:
    if found.by_gain is None:
        return None
    metric = found.metric
    if isinstance(metric, RatioMetric) and metric.is_review_rate:
        return None
    return capacity_curve(metric, found.by_gain, _review_rate(found))


def _decision_curve(found: Evaluation) -> list[dict[str, float | None]] | None:
    if (metric := _named(found, "net_benefit")) is None:
        return None
    treated = int(np.abs(metric.numerator).sum(axis=0).argmax())
    has_probabilities = found.are_probabilities and treated == found.classes.scored
    level = float(parse_call(metric.name)[1]["threshold"])
    return decision_curve(found.bins if has_probabilities else None, found.counts, treated, level)


def _verdict(found: Evaluation, constraint: Constraint, measured: Measured) -> Verdict:
    verdict, gap = judge(constraint, measured), constraint.metric
    groups = found.on_its_rows(gap)[0].groups
    if isinstance(gap, Disparity) and gap.assumes_class and groups:
        verdict["by_class"] = [
            {"class": found.classes.shown[each.decided[0]], "value": float(each(groups.counts))}
            for each in (gap, gap.of_other_class())
        ]
    return verdict


def _per_group(found: Evaluation, groups: GroupFigures) -> Iterator[dict[str, Any]]:
    for index in np.flatnonzero(groups.rows.any(axis=1)):
        counts, usual = groups.counts[index], groups.baseline[index]
        outcome, of_baseline = outcome_of(counts), _of_baseline(found, counts)
        true, predicted = outcome.sum(axis=1), outcome.sum(axis=0)
        rates = _rates(outcome) | {"fpr": divide(predicted - hits(outcome), true.sum() - true)}
        if (everyone := _unreviewed(found).groups) and groups.groups[index] in everyone.groups:
            own = everyone.counts[everyone.groups.index(groups.groups[index])]
            rates["predicted_rate"] = _rates(outcome_of(own))["predicted_rate"]
        changed = found.comparison.by_group if found.comparison else None
        yield {
            "group": groups.groups[index],
            "rows": int(groups.rows[index].sum()),
            "value": float(found.metric(counts)),
            "baseline": None if found.baseline is None else float(of_baseline(usual)),
            "confusion": plain(found.actions.automatic(counts)),
            **({"reviewed": plain(counts[:, REVIEWED])} if found.actions.reviews else {}),
            **{name: values.tolist() for name, values in rates.items() if not found.actions.named},
            **({} if changed is None else {"changed_rows": round(changed[index])}),
        }


def _per_class(found: Evaluation) -> list[dict[str, Any]]:
    columns: dict[str, list[Any]] = {
        "class": list(found.classes.shown),
        "rows": plain(found.class_counts.rows),
        "weight": plain(found.class_counts.weights),
    }
    everyone = _unreviewed(found)
    for prefix, counts, of_all in (
        ("", found.counts, everyone.counts),
        ("baseline_", found.baseline, everyone.baseline),
    ):
        rates = _rates(outcome_of(found.counts if counts is None else counts))
        if of_all is not None:
            rates["predicted_rate"] = _rates(outcome_of(of_all))["predicted_rate"]
        for name, values in () if found.actions.named else rates.items():
            columns[prefix + name] = [None] * len(values) if counts is None else values.tolist()
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def _unreviewed(found: Evaluation) -> Evaluation:
    """Return the rows of the decision rates: all rows, unless reviewers make them depend
    on labels.
    """
    layout = found.outcomes.layout
    if layout.actions.reviews or layout.of_baseline.reviews:
        return found
    return found.all_rows or found


def _rates(counts: Floats) -> dict[str, Floats]:
    true, predicted = counts.sum(axis=1), counts.sum(axis=0)
    return {
        "recall": divide(hits(counts), true),
        "precision": divide(hits(counts), predicted),
        "f1": divide(2 * hits(counts), true + predicted),
        "predicted_rate": divide(predicted, true.sum()),
    }
