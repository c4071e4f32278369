"""How a rule for label sets does on some rows, by the same figures and verdicts as any other."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, cast

import numpy as np

from sparkcm.core.arrays import Flags, Floats, tally
from sparkcm.core.errors import counted, listing
from sparkcm.core.inputs.priors import label_factors
from sparkcm.core.inputs.sparse_rows import are_among, rows_with
from sparkcm.core.labels import Classes, Label
from sparkcm.core.metrics.fairness import Disparity
from sparkcm.core.metrics.label_sets import SetMetric, of_one_label
from sparkcm.core.notices import Notice
from sparkcm.core.problem.goal import Goal
from sparkcm.core.problem.label_bounds import LabelBound
from sparkcm.core.reports.data import Part
from sparkcm.core.reports.evaluation import Rival
from sparkcm.core.reports.figure import Extreme, Figure, Gap, measure
from sparkcm.core.reports.part import plain
from sparkcm.core.reports.verdicts import judge
from sparkcm.core.rules.kinds.top_k import TopK
from sparkcm.core.rules.plug_in import most_probable_labels
from sparkcm.core.rules.policy import Policy
from sparkcm.core.scores.resampling import Units
from sparkcm.core.scores.set_blocks import SetBlock, SetBlocks
from sparkcm.core.scores.set_counts import CountedRule, SetCounts, count_in_bags
from sparkcm.core.scores.set_survey import SetSurvey
from sparkcm.core.search.set_problem import SetRows
from sparkcm.core.search.set_tuning import TunedSets

Pair = tuple[SetCounts, SetCounts]
"""The counts of the rule and of its baseline. Their last first axis is the group."""

_MOST_CHANGES = 200


@dataclass(frozen=True, eq=False)
class SetEvaluation:
    """The counts of a rule and of its baseline, by bag and group."""

    policy: Policy
    goal: Goal
    survey: SetSurvey
    groups: tuple[Label, ...]
    counts: SetCounts
    baseline: SetCounts
    is_test: bool
    comparison: dict[str, Any] | None = None  # the report's entry, for a baseline of the user's
    rival: Rival | None = None
    shows_baseline: bool = True

    @staticmethod
    def of_tuning(tuned: TunedSets, rows: SetRows, goal: Goal) -> "SetEvaluation":
        """Take the counts that the tuning made."""
        counts = tuned.counts, tuned.baseline
        return SetEvaluation(tuned.policy, goal, rows.survey, rows.groups, *counts, is_test=False)

    @staticmethod
    def of_rule(
        blocks: SetBlocks,
        groups: tuple[Label, ...],
        policy: Policy,
        goal: Goal,
        skip: bool,
        rival: Rival | None = None,
    ) -> "SetEvaluation":
        """Count the rule and its baseline in one pass. The blocks hold any `rival`'s decisions."""
        atom, labels = policy.first_atom, policy.classes
        goal.bind_sets(labels)
        usual = most_probable_labels(len(labels), atom.fill if isinstance(atom, TopK) else None)
        ours = CountedRule(policy, goal.review.accuracy if goal.review else 1.0)
        theirs = CountedRule(usual)
        if rival:
            theirs = CountedRule(None, rival.review.accuracy if rival.review else 1.0)
        survey, found = count_in_bags(blocks, [ours, theirs], len(labels), max(len(groups), 1))
        factors = label_factors(goal.priors, labels, survey.checked(skip).positives / survey.weight)
        counts, baseline = (each.scaled(factors) for each in found)
        comparison = _comparison(blocks, ours, theirs, labels, rival.name) if rival else None
        return SetEvaluation(
            policy, goal, survey, groups, counts, baseline, True, comparison, rival
        )

    def without_baseline(self) -> "SetEvaluation":
        """Return the same figures, with none of a baseline."""
        return replace(self, shows_baseline=False)

    @cached_property
    def metric(self) -> SetMetric:
        """The goal's metric, for these labels."""
        return self.goal.bind_sets(self.policy.classes)[0]

    def part(self) -> Part:
        """Return the report's entry for these rows."""
        goal, counts, usual = self.goal, self.counts.total(), self.baseline.total()
        metric, bounds = self.metric, goal.bind_sets(self.policy.classes)[1]
        theirs = goal.reviewed_by(self.rival.review if self.rival else None).bind_sets(
            self.policy.classes
        )[0]
        units = bag_units(
            self.counts, self.baseline, any(x.across_groups for x in goal.constraints)
        )
        figures = [
            set_figure(metric),
            Figure[Pair](
                value=lambda x: x[0].summed(-1).value(metric) - x[1].summed(-1).value(theirs),
                is_curved=metric.over == "labels",
            ),
            *(bound_figure(each, units.seen[0]) for each in bounds),
        ]
        own, gain, *bounded = measure([(units, each) for each in figures], goal.seed)
        is_same = self.comparison is not None and not self.comparison["changed_rows"]
        has_gain, weight = self.is_test or self.comparison is not None, float(counts.weight)
        part = dict.fromkeys(Part.__annotations__) | {  # None: for one class a row alone
            "rows": self.survey.rows,
            "value": own.value,
            "baseline": float(usual.value(theirs)) if self.shows_baseline else None,
            "interval": own.interval(),
            "gain_interval": [0.0, 0.0] if is_same else gain.interval() if has_gain else None,
            "confusion": [],  # each label has its own, in `per_class`
            "per_class": self._per_label(counts.matrices, usual.matrices),
            "groups": list(self._per_group(theirs)),
            "constraints": list(map(judge, (each.constraint for each in bounds), bounded)),
            "review_rate": float(counts.review_rate) if self.policy.reviews else None,
        }
        if metric.costs is not None:
            part["total"] = float(counts.value(metric)) * weight
            part["total_interval"] = [end * weight for end in own.interval() or ()]
        return cast(Part, part)

    @property
    def notices(self) -> list[Notice]:
        """What a user should know of these figures."""
        part, labels, notices = "test" if self.is_test else "tuning", self.policy.classes, []
        absent, name = np.flatnonzero(self.survey.positives == 0), self.metric.name
        if len(absent) and self.metric.over == "labels":
            message = (
                f"The {part} rows lack {counted(len(absent), 'label')} "
                f"({listing(map(labels.name, absent))}). Each counts as 0 in {name}."
            )
            notices.append(Notice("absent_labels", message))
        is_free = not (self.goal.top or self.goal.constraints or self.is_test)
        if is_free and name in ("macro_recall", "macro_precision"):
            message = (
                f"By itself {name} is best with nearly all labels, or nearly none. Set top, or add "
                "a constraint such as 'precision >= 0.5' or 'recall >= 0.5'."
            )
            notices.append(Notice("trivial_rule", message))
        return notices

    def _per_label(self, counts: Floats, usual: Floats) -> list[dict[str, Any]]:
        columns: dict[str, list[Any]] = {
            "class": list(self.policy.classes.labels),
            "rows": self.survey.positive_rows.astype(np.int64).tolist(),
            "weight": counts[:, 1].sum(axis=-1).tolist(),
            "confusion": plain(counts),
        }
        for prefix, matrices in (("", counts), ("baseline_", usual)):
            for name in ("recall", "precision", "f1"):
                columns[prefix + name] = of_one_label(name)(matrices).tolist()
        return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]

    def _per_group(self, of_baseline: SetMetric) -> Iterator[dict[str, Any]]:
        counts, usual = self.counts.summed(0), self.baseline.summed(0)
        values, baselines = counts.value(self.metric), usual.value(of_baseline)
        for at in np.flatnonzero(counts.weight) if self.groups else ():
            rates = ("recall", "precision", "f1", "predicted_rate", "fpr")
            yield {
                "group": self.groups[at],
                "rows": int(counts.row_sums[at, -1]),
                "value": float(values[at]),
                "baseline": float(baselines[at]),
                **{name: of_one_label(name)(counts.matrices[at]).tolist() for name in rates},
            }


def bag_units(counts: SetCounts, baseline: SetCounts, by_group: bool) -> Units[Pair]:
    """Return the bags as the resampler's units, and as its prior a unit for each cell."""
    if not by_group:
        counts, baseline = (
            SetCounts(x.matrices.sum(1, keepdims=True), x.row_sums.sum(1, keepdims=True))
            for x in (counts, baseline)
        )
    (bags, groups, labels), total = counts.matrices.shape[:3], counts.total()
    typical = total.weight / total.row_sums[-1]

    def count(sizes: Floats) -> Pair:
        unseen = typical * sizes[..., bags:].reshape(*sizes.shape[:-1], groups, labels, 2, 2)
        ours, theirs = (each.resized(sizes[..., :bags]) for each in (counts, baseline))
        return (
            replace(ours, matrices=ours.matrices + unseen),
            replace(theirs, matrices=theirs.matrices + unseen),
        )

    is_bag = np.arange(bags + 4 * groups * labels) < bags
    return Units(1.0 * is_bag, count, 8 * groups * labels, 0.5 * ~is_bag, 1 / labels, bags)


def set_figure(metric: SetMetric) -> Figure[Pair]:
    """Return the rule's metric as a figure."""
    return Figure(
        value=lambda pair: pair[0].summed(-1).value(metric),
        is_rate=metric.costs is None,
        is_curved=metric.over == "labels",
    )


def bound_figure(bound: LabelBound, seen: SetCounts) -> Figure[Pair]:
    """Return a bound's figure, given counts by group. One on every label is about the worst."""
    constraint, pooled = bound.constraint, seen.total().matrices
    if constraint.is_review_cap:
        return Figure(value=lambda pair: pair[0].summed(-1).review_rate, is_rate=True)
    if isinstance(constraint.metric, Disparity):
        return _gap_figure(constraint.metric, bound.covers(len(pooled)), seen)
    if not bound.is_for_every:

        def matrix(matrices: Floats) -> Floats:
            return matrices.sum(axis=-3) if bound.is_overall else matrices[..., bound.label, :, :]

        return Figure(
            value=lambda pair: bound.ratio(matrix(pair[0].summed(-1).matrices)),
            is_defined=bound.ratio.is_defined(matrix(pooled)),
            is_rate=True,
            is_of_one_class=not bound.is_overall,
        )
    applies, worst = bound.applies(pooled), np.min if constraint.at_least else np.max

    def rates(pair: Pair) -> Floats:
        return bound.ratio(pair[0].summed(-1).matrices[..., applies, :, :])

    return Extreme(
        value=lambda pair: worst(rates(pair), axis=-1),
        rates=rates,
        is_defined=bool(applies.any()),
        is_least=constraint.at_least,
        is_of_one_class=True,
    )


def _gap_figure(gap: Disparity, chosen: Flags, seen: SetCounts) -> Figure[Pair]:
    exists = gap.sizes(seen.matrices[:, chosen].sum(axis=-1)) > 0
    worst = np.min if gap.is_ratio else np.max

    def rates(pair: Pair) -> Floats:
        values = np.where(exists, gap.rates(pair[0].matrices[..., chosen, :, :]), np.nan)
        return values.reshape(*values.shape[:-2], -1)

    return Gap(
        value=lambda pair: worst(
            gap(pair[0].matrices[..., chosen, :, :].swapaxes(-4, -3)), axis=-1
        ),
        rates=rates,
        is_defined=bool((exists.sum(axis=0) > 1).any()),
        is_ratio=gap.is_ratio,
        is_of_one_class=True,
    )


def _comparison(
    blocks: SetBlocks, ours: CountedRule, theirs: CountedRule, labels: Classes, name: str
) -> dict[str, Any]:
    """Count, in one pass, the rows that gain or lose each label against the baseline."""

    def changes(block: SetBlock) -> Floats:
        sides, sums = (ours.given(block), theirs.given(block)), []
        reviews = [np.full(len(block), False) if x is None else x for _, _, x in sides]
        is_changed = reviews[0] != reviews[1]
        for (given, is_hit, _), (other, _, _) in (sides, sides[::-1]):
            is_own = ~are_among(given, other)
            is_changed |= rows_with(given, is_own)
            sums += [tally(given.indices, x, len(labels)) for x in (is_own, is_own & is_hit)]
        return np.r_[np.ravel(sums), is_changed.sum()]

    sums = blocks.reduce(changes, lambda parts: np.sum(parts, axis=0)).astype(int)
    entries: list[tuple[Label, Label, int, int, int]] = []
    for at, (added, found, dropped, lost) in enumerate(sums[:-1].reshape(4, -1).T.tolist()):
        present, absent = labels.shown[at], f"not {labels.name(at)}"
        entries += [(absent, present, added, added - found, found)]
        entries += [(present, absent, dropped, lost, dropped - lost)]
    commonest = sorted((x for x in entries if x[2]), key=lambda entry: -entry[2])[:_MOST_CHANGES]
    keys = "from", "to", "rows", "right_before", "right_now"
    return {
        "with": name,
        "changed_rows": int(sums[-1]),
        "changes": [dict(zip(keys, each, strict=True)) for each in commonest],
    }
