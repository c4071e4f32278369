"""How a rule does on some rows, with the uncertainty that comes from their being a sample."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from sparkcm.core.arrays import Floats, divide
from sparkcm.core.constraints.constraint import Constraint
from sparkcm.core.errors import DataError
from sparkcm.core.goal import Goal
from sparkcm.core.labels import Classes
from sparkcm.core.metrics.base import Metric, hits
from sparkcm.core.metrics.fairness import Disparity
from sparkcm.core.notices import Notice
from sparkcm.core.reports.comparison import Comparison
from sparkcm.core.reports.data import Part, Verdict
from sparkcm.core.reports.group_figures import GroupFigures
from sparkcm.core.reports.optimism import Optimism
from sparkcm.core.reports.ranking import auc_of_bins, auc_of_classes
from sparkcm.core.reports.resampling import Outcomes, intervals
from sparkcm.core.reports.thresholds import threshold_stops
from sparkcm.core.rules.policy import Policy
from sparkcm.core.scores import calibration
from sparkcm.core.scores.blocks import compare
from sparkcm.core.scores.class_counts import ClassCounts
from sparkcm.core.scores.curve import Bins
from sparkcm.core.scores.source import Scores
from sparkcm.core.tuning import Tuned


@dataclass(frozen=True, eq=False)
class Evaluation:
    classes: Classes
    class_counts: ClassCounts
    metric: Metric
    constraints: Sequence[Constraint]
    outcomes: Outcomes
    counts: Floats
    baseline: Floats | None
    calibration: Floats | None
    groups: GroupFigures | None
    is_test: bool
    seed: int
    optimism: Callable[[], Optimism] = Optimism
    bins: Bins | None = None  # of two classes
    auc: float | None = None  # of more
    comparison: Comparison | None = None

    @staticmethod
    def of_tuning(scores: Scores, tuned: Tuned, seed: int) -> "Evaluation":
        """From the counts that tuning made, with no further pass unless there are groups."""
        return Evaluation(
            scores.classes,
            scores.class_counts,
            tuned.metric,
            tuned.constraints,
            Outcomes.of_matrix(tuned.counts, scores.class_counts.typical_weights),
            tuned.counts,
            tuned.baseline,
            tuned.calibration,
            GroupFigures.of(scores, tuned.policy) if scores.groups else None,
            is_test=False,
            seed=seed,
            optimism=tuned.optimism,
            bins=_bins_of(scores, tuned.constraints),
        )

    @staticmethod
    def of_rule(scores: Scores, policy: Policy, goal: Goal) -> "Evaluation":
        """One pass counts the rule and the most probable class side by side."""
        classes = scores.classes
        metric, constraints = goal.metric.bind(classes), [c.bind(classes) for c in goal.constraints]
        if not scores.class_counts.rows.any():
            raise DataError("No valid row has a weight above 0, so there is nothing to count.")
        statistic = partial(calibration.after, partial(compare, policy.mixtures), classes.scored)
        sums, by_score = np.split(
            scores.oracle().total(statistic, "evaluate the rule"), [-calibration.SIZE]
        )
        outcomes = Outcomes.of_comparison(sums.reshape(2, -1, len(classes), len(classes)))
        counts, baseline = (outcomes.matrices(outcomes.weights, x) for x in (False, True))
        return Evaluation(
            scores.classes,
            scores.class_counts,
            metric,
            constraints,
            outcomes,
            counts,
            baseline if scores.are_probabilities else None,
            by_score if scores.are_probabilities else None,
            GroupFigures.of(scores, policy) if scores.groups else None,
            is_test=True,
            seed=goal.seed,
            bins=_bins_of(scores, constraints),
            auc=auc_of_classes(scores) if len(classes) > 2 else None,
        )

    def beside(self, comparison: Comparison) -> "Evaluation":
        """With other decisions as the baseline, in place of the most probable class."""
        groups = self.groups
        if groups is not None:
            groups = replace(groups, baseline=comparison.baselines(len(groups.groups)))
        return replace(self, baseline=comparison.baseline, groups=groups, comparison=comparison)

    def thresholds(self) -> list[dict[str, Any]] | None:
        if self.bins is None:
            return None
        return threshold_stops(self.metric, self.constraints, self.bins, self.classes.scored)

    @property
    def notices(self) -> list[Notice]:
        part = "test" if self.is_test else "tuning"
        counts = self.groups.counts if self.groups else self.counts[None]
        unjudged = [
            Notice(
                "unjudged_constraint",
                f"The {part} rows lack a class or a second group, so "
                f"'{each.text}' cannot be judged on them.",
            )
            for each in self.constraints
            if not each.can_be_judged(counts)
        ]
        small = self.groups.notices(self.constraints, part) if self.groups else ()
        assumed = [
            self._assumed_class(each)
            for each in self.constraints
            if isinstance(each.metric, Disparity) and each.metric.assumes_class
        ]
        return [*self.class_counts.notices(self.classes, part), *unjudged, *small, *assumed]

    def figures(self) -> Part:
        baseline = self.baseline
        if baseline is not None and not np.isfinite(self.metric.merit(baseline)):
            baseline = None  # a custom metric has no value there
        pooled = [x.metric for x in self.constraints if not isinstance(x.metric, Disparity)]
        (interval, gain), *others = intervals([self.metric, *pooled], self.outcomes, self.seed)
        spans = {metric: span for metric, (span, _) in zip(pooled, others, strict=True)}
        if self.comparison:
            ((_, gain),) = intervals([self.metric], self.comparison.outcomes, self.seed)
        has_gain = (self.is_test or self.comparison) and baseline is not None
        auc = self.auc if self.bins is None else auc_of_bins(self.bins)
        value, optimism = float(self.metric(self.counts)), self.optimism()
        sign = 1 if self.metric.greater_is_better else -1
        return {
            "rows": self.class_counts.valid_rows,
            "value": value,
            "corrected_value": None if optimism.merit is None else value - sign * optimism.merit,
            "threshold_interval": optimism.threshold_interval,
            "baseline": None if baseline is None else float(self.metric(baseline)),
            "interval": interval,
            "gain_interval": gain if has_gain else None,
            "roc_auc": auc,
            "gini": None if auc is None else round(2 * auc - 1, 4),
            "confusion": _plain(self.counts),
            "baseline_confusion": None if baseline is None else _plain(baseline),
            "per_class": self._per_class(),
            "calibration": None
            if self.calibration is None
            else calibration.points(self.calibration),
            "groups": list(self._per_group(self.groups)) if self.groups else [],
            "constraints": [self._verdict(each, spans) for each in self.constraints],
        }

    def _verdict(self, constraint: Constraint, spans: Mapping[Any, list[float]]) -> Verdict:
        if isinstance(constraint.metric, Disparity):
            assert self.groups is not None
            counts, interval = (
                self.groups.counts,
                self.groups.interval(constraint.metric, self.seed),
            )
        else:
            counts, interval = self.counts[None], spans[constraint.metric]
        verdict: Verdict = {
            "constraint": constraint.text,
            "value": float(constraint.value(counts)),
            "interval": interval,
            "met": bool(constraint.met(counts)) if constraint.can_be_judged(counts) else None,
        }
        if isinstance(gap := constraint.metric, Disparity) and gap.assumes_class:
            verdict["by_class"] = [
                {"class": self.classes.shown[each.decided[0]], "value": float(each(counts))}
                for each in (gap, gap.of_other_class())
            ]
        return verdict

    def _assumed_class(self, constraint: Constraint) -> Notice:
        yes, no = (self.classes.name(at) for at in (self.classes.scored, 1 - self.classes.scored))
        return Notice(
            "assumed_class",
            f"'{constraint.text}' names no class, so it is about the positive one, {yes}. If the "
            f"favourable decision is {no}, as an approval is where {yes} means a default, add "
            f"(class={no}). The report has the figure for each; (class={yes}) ends this warning.",
        )

    def _per_group(self, figures: GroupFigures) -> Iterator[dict[str, Any]]:
        for index in np.flatnonzero(figures.rows.any(axis=1)):
            counts, usual = figures.counts[index], figures.baseline[index]
            true, predicted = counts.sum(axis=1), counts.sum(axis=0)
            rates = _rates(counts) | {"fpr": divide(predicted - hits(counts), true.sum() - true)}
            yield {
                "group": figures.groups[index],
                "rows": int(figures.rows[index].sum()),
                "value": float(self.metric(counts)),
                "baseline": None if self.baseline is None else float(self.metric(usual)),
                "confusion": _plain(counts),
                **{name: values.tolist() for name, values in rates.items()},
            }

    def _per_class(self) -> list[dict[str, Any]]:
        columns: dict[str, list[Any]] = {
            "class": list(self.classes.shown),
            "rows": _plain(self.class_counts.rows),
            "weight": _plain(self.class_counts.weights),
        }
        for prefix, counts in (("", self.counts), ("baseline_", self.baseline)):
            for name, values in _rates(self.counts if counts is None else counts).items():
                columns[prefix + name] = [None] * len(values) if counts is None else values.tolist()
        return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def _bins_of(scores: Scores, constraints: Sequence[Constraint]) -> Bins | None:
    if len(scores.classes) != 2:
        return None
    return scores.curve(by_group=any(each.across_groups for each in constraints)).coarse


def _rates(counts: Floats) -> dict[str, Floats]:
    true, predicted = counts.sum(axis=1), counts.sum(axis=0)
    return {
        "recall": divide(hits(counts), true),
        "precision": divide(hits(counts), predicted),
        "f1": divide(2 * hits(counts), true + predicted),
        "predicted_rate": divide(predicted, true.sum()),
    }


def _plain(counts: Floats) -> list[Any]:
    """Whole counts as integers."""
    whole = (counts == np.round(counts)).all() and counts.max() < 2**53
    return (counts.astype(np.int64) if whole else counts).tolist()
