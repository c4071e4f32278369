"""How a rule does on some rows: all that one pass finds, from which the figures are worked out."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from sparkcm.core.arrays import Floats
from sparkcm.core.errors import DataError
from sparkcm.core.inputs.actions import Actions, Review
from sparkcm.core.labels import Classes, find
from sparkcm.core.metrics.base import Metric
from sparkcm.core.metrics.by_group import InGroup
from sparkcm.core.metrics.fairness import Disparity, OfGroups
from sparkcm.core.notices import Notice
from sparkcm.core.problem.constraint import Constraint
from sparkcm.core.problem.goal import Goal
from sparkcm.core.reports import review, sums
from sparkcm.core.reports.buckets import bucket_count, bucket_units
from sparkcm.core.reports.comparison import Comparison
from sparkcm.core.reports.counts import Counts, figure_of, needs_labels
from sparkcm.core.reports.figure import Figure
from sparkcm.core.reports.group_figures import GroupFigures
from sparkcm.core.reports.outcomes import Layout, Outcomes, prior_kinds
from sparkcm.core.reports.ranking import auc_of_classes
from sparkcm.core.reports.tails import tails_of
from sparkcm.core.rules.policy import Policy
from sparkcm.core.scores import calibration
from sparkcm.core.scores.by_gain import GainGrid
from sparkcm.core.scores.class_counts import ClassCounts
from sparkcm.core.scores.curve import Bins
from sparkcm.core.scores.ids import do_repeat
from sparkcm.core.scores.resampling import Units
from sparkcm.core.scores.reweighted import under_priors, with_other
from sparkcm.core.scores.source import Scores
from sparkcm.core.search.optimism import Optimism
from sparkcm.core.search.tuning import Tuned

_GAIN_BINS = 2_048
_NUMBERED_ROWS = 200_000  # up to so many, rows are resampled alike however they are partitioned


@dataclass(frozen=True)
class Rival:
    """A baseline other than the most probable class."""

    name: str
    review: Review | None = None  # if it sends rows to reviewers of its own


@dataclass(frozen=True, eq=False)
class Evaluation:
    """Its matrices are wide if their actions say so."""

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
    are_probabilities: bool = True
    auc: float | None = None  # of more
    comparison: Comparison | None = None
    rival_metric: Metric | None = None  # the same metric, for a baseline with its own review
    buckets: Units[Counts] | None = None  # where ids repeat, or amounts come from columns
    by_gain: Floats | None = None  # for a rule with review, as is the next
    of_review: review.ReviewSums | None = None
    periods: list[dict[str, Any]] | None = None  # under a limit
    all_rows: "Evaluation | None" = None  # if some lack a label: for the figures that need none

    @staticmethod
    def of_tuning(tuned: Tuned, seed: int) -> "Evaluation":
        """Evaluate on the tuning rows.

        A plain rule on rows without groups or ids takes no further pass.
        """
        scores, actions = tuned.scores, tuned.actions
        typical = scores.class_counts.typical_weights[:, None]
        known = Evaluation(
            scores.classes,
            scores.class_counts,
            tuned.metric,
            tuned.constraints,
            Outcomes.of_cells(actions, actions.by_action(tuned.counts)[None], typical),
            tuned.counts,
            tuned.baseline,
            tuned.calibration,
            groups=None,
            is_test=False,
            seed=seed,
            optimism=tuned.optimism,
        )
        return known._completed(scores, sums.Judged(tuned.policy, Layout.of(actions)), {})

    @staticmethod
    def of_rule(
        scores: Scores,
        policy: Policy,
        goal: Goal,
        rival: Rival | None = None,
    ) -> "Evaluation":
        """Count the rule and its baseline side by side. The blocks hold any `rival`'s actions."""
        if not scores.class_counts.rows.any():
            raise DataError("No valid row has a weight above 0, so there is nothing to count.")
        scores, classes = with_other(under_priors(scores, goal.priors), policy.form), scores.classes
        theirs = goal.reviewed_by(rival.review) if rival else goal
        columns = amount_columns(policy, goal, rival)
        layout = Layout(goal.actions(classes, columns), theirs.actions(classes, columns))
        nothing = np.zeros((1, len(classes), len(layout.actions)))
        bare = Evaluation(
            classes,
            scores.class_counts,
            *goal.bind(classes, layout.actions, scores.groups),
            Outcomes.of_cells(layout.actions, nothing, nothing),
            nothing[0],
            baseline=None,
            calibration=None,
            groups=None,
            is_test=True,
            seed=goal.seed,
            auc=None if len(classes) == 2 or scores.one_score else auc_of_classes(scores),
            rival_metric=theirs.metric.bind(classes, layout.of_baseline) if rival else None,
        )
        parts: dict[str, sums.Sum] = {"compare": sums.compare, "by_score": sums.by_score}
        parts |= {"changes": sums.changes} if rival else {}
        if rival and scores.groups:
            parts["changed"] = partial(sums.changed_by_group, len(scores.groups))
        judged = sums.Judged(policy, layout)
        return bare._completed(scores, judged, parts, rival)

    def with_all_rows(
        self,
        scores: Scores,
        policy: Policy,
        goal: Goal,
        rival: Rival | None = None,
    ) -> "Evaluation":
        """Add these `scores` for the figures that need no label. Their own labels mean nothing.

        Known priors weigh a row by its class, so under them a row without a label cannot count.
        """
        if goal.priors or scores.class_counts.valid_rows == self.class_counts.valid_rows:
            return self
        return replace(self, all_rows=Evaluation.of_rule(scores, policy, goal, rival))

    def on_its_rows(self, metric: Metric | OfGroups) -> tuple["Evaluation", Metric | OfGroups]:
        """Return the rows to measure it on, and the metric for the groups that those have.

        They are all rows, labelled or not, if it needs no label.
        """
        if self.all_rows is None or needs_labels(metric, self.actions):
            return self, metric
        if isinstance(metric, InGroup) and metric.group is not None:
            assert self.groups is not None
            assert self.all_rows.groups is not None
            place = find(self.groups.groups[metric.group], self.all_rows.groups.groups)
            return self.all_rows, replace(metric, group=place)
        return self.all_rows, metric

    def without_baseline(self) -> "Evaluation":
        """Return the same figures, with none of a baseline."""
        return replace(self, baseline=None)

    @property
    def actions(self) -> Actions:
        return self.outcomes.layout.actions

    @cached_property
    def units(self) -> Units[Counts]:
        """What the resampler draws from, for a figure of all groups together."""
        return self._under_priors(self.buckets or self.outcomes.with_prior())

    def figure(self, metric: Metric | OfGroups) -> tuple[Units[Counts], Figure[Counts]]:
        """Return the metric as a figure, with the units that it is measured on."""
        rows, metric = self.on_its_rows(metric)
        units = rows._by_group if isinstance(metric, OfGroups) else rows.units
        return units, figure_of(metric, units.seen)

    @cached_property
    def _by_group(self) -> Units[Counts]:
        if self.buckets or self.groups is None:
            return self.units
        return self._under_priors(self.groups.outcomes(self.actions).with_prior())

    def _under_priors(self, units: Units[Counts]) -> Units[Counts]:
        """Hold the classes' shares fixed in every draw, if they are known."""
        if self.class_counts.factors is None:
            return units
        return units.mapped(lambda counts: counts.with_class_weights_of(units.seen))

    def _completed(
        self,
        scores: Scores,
        judged: sums.Judged,
        parts: dict[str, sums.Sum],
        rival: Rival | None = None,
    ) -> "Evaluation":
        actions, count = self.actions, len(self.classes)
        are_apart = any(each.across_groups for each in self.constraints)
        bins = scores.curve(by_group=are_apart).coarse if count == 2 else None
        ids_repeat = scores.has_ids and do_repeat(scores.oracle(), count)
        bucketed = replace(judged.layout, groups=len(scores.groups) if are_apart else 1)
        if ids_repeat or actions.columns:
            parts["buckets"] = partial(sums.by_bucket, bucket_count(bucketed), bucketed.groups)
            if not scores.has_ids and scores.class_counts.rows.sum() <= _NUMBERED_ROWS:
                scores = scores.with_own_ids()
        if actions.columns:
            parts["sizes"] = sums.by_size
        if scores.groups or (actions.is_wide and not parts):
            parts["groups"] = partial(sums.by_group, max(len(scores.groups), 1))
        if judged.policy.reviews:
            parts["by_gain"] = partial(sums.by_gain, GainGrid.fitting(actions, _GAIN_BINS))
            parts["waiting"] = partial(review.waiting, GainGrid(4 * _GAIN_BINS))
            parts["by_accuracy"] = review.by_accuracy
        found = judged.sums(scores.oracle(), parts)

        outcomes, by_group, buckets = self.outcomes, None, None
        if "compare" in found:
            outcomes = Outcomes.of_comparison(judged.layout, found["compare"])
        if "groups" in found:
            by_group = GroupFigures.of(scores.groups, found["groups"], actions.width)
        if "buckets" in found:
            buckets = self._buckets(bucketed, found)
        matrices = self.counts, self.baseline
        if buckets and actions.is_wide:
            matrices = buckets.seen.rule.sum(axis=0), buckets.seen.baseline.sum(axis=0)
        elif "compare" in found:
            seen = outcomes.counts(outcomes.weights)
            matrices = seen.rule[0], seen.baseline[0]
        elif by_group and actions.is_wide:
            matrices = by_group.counts.sum(axis=0), by_group.baseline.sum(axis=0)
        by_score = found.get("by_score", self.calibration)
        if by_score is None and bins is not None and not are_apart:
            by_score = calibration.of_bins(bins)
        return replace(
            self,
            outcomes=outcomes,
            counts=matrices[0],
            baseline=matrices[1] if rival or scores.are_probabilities else None,
            calibration=by_score if scores.are_probabilities else None,
            groups=by_group if scores.groups else None,
            optimism=Optimism if ids_repeat else self.optimism,  # it takes rows as independent
            bins=bins,
            are_probabilities=scores.are_probabilities,
            comparison=Comparison(rival.name, found["changes"], found.get("changed"))
            if rival
            else None,
            buckets=buckets,
            by_gain=found.get("by_gain"),
            of_review=review.ReviewSums(found["by_accuracy"], found["waiting"])
            if judged.policy.reviews
            else None,
        )

    def _buckets(self, layout: Layout, found: dict[str, Floats]) -> Units[Counts]:
        units = bucket_units(layout, found["buckets"])
        weights = units.seen.volumes[..., 0]
        right = self.actions.right_for(np.arange(len(self.classes)))
        tails = tails_of(found["sizes"], right) if "sizes" in found else None
        squares = weights * self.class_counts.typical_weights
        return units.joined(prior_kinds(layout, weights, squares, tails, is_compared=True).units())

    @property
    def notices(self) -> list[Notice]:
        part = "test" if self.is_test else "tuning"
        unjudged = [
            Notice(
                "unjudged_constraint",
                f"The {part} rows lack a class, a decision or a second group, so "
                f"'{each.text}' cannot be judged on them.",
            )
            for each in self.constraints
            if not self._can_tell(each.metric)
        ]
        small = self.groups.notices(self.constraints, part) if self.groups else ()
        assumed = [
            self._assumed_class(each)
            for each in self.constraints
            if isinstance(each.metric, Disparity) and each.metric.assumes_class
        ]
        return [*self.class_counts.notices(self.classes, part), *unjudged, *small, *assumed]

    def _can_tell(self, metric: Metric | OfGroups) -> bool:
        rows, metric = self.on_its_rows(metric)
        if not isinstance(metric, OfGroups):
            return metric.is_defined(rows.counts)
        return rows.groups is not None and metric.is_defined(rows.groups.counts)

    def _assumed_class(self, constraint: Constraint) -> Notice:
        yes, no = (self.classes.name(at) for at in (self.classes.scored, 1 - self.classes.scored))
        return Notice(
            "assumed_class",
            f"'{constraint.text}' names no class, so it is about the positive one, {yes}. If the "
            f"favourable decision is {no}, as an approval is where {yes} means a default, add "
            f"(class={no}). The report has the figure for each; (class={yes}) ends this warning.",
        )


def amount_columns(policy: Policy, goal: Goal, rival: Rival | None) -> tuple[str, ...]:
    """Return the columns that `Evaluation.of_rule` needs in the scores, in its order."""
    ours = goal.columns(policy.columns)
    return goal.reviewed_by(rival.review).columns(ours) if rival else ours
