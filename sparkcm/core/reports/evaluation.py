"""How a rule does on some rows: all that one pass finds, from which the figures are worked out."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from sparkcm.core.actions import REVIEWED, Actions
from sparkcm.core.arrays import Floats
from sparkcm.core.constraints.constraint import Constraint
from sparkcm.core.errors import DataError
from sparkcm.core.goal import Goal
from sparkcm.core.labels import Classes
from sparkcm.core.metrics.base import Metric
from sparkcm.core.metrics.fairness import Disparity
from sparkcm.core.notices import Notice
from sparkcm.core.reports import sums
from sparkcm.core.reports.buckets import Buckets
from sparkcm.core.reports.comparison import Comparison
from sparkcm.core.reports.group_figures import GroupFigures
from sparkcm.core.reports.optimism import Optimism
from sparkcm.core.reports.ranking import auc_of_classes
from sparkcm.core.reports.resampling import Outcomes
from sparkcm.core.rules.policy import Policy
from sparkcm.core.scores import calibration
from sparkcm.core.scores.by_gain import GainGrid
from sparkcm.core.scores.class_counts import ClassCounts
from sparkcm.core.scores.curve import Bins
from sparkcm.core.scores.ids import do_repeat
from sparkcm.core.scores.reweighted import under_priors
from sparkcm.core.scores.source import Scores
from sparkcm.core.tuning import Tuned

_GAIN_BINS = 2_048
_NUMBERED_ROWS = 200_000  # up to so many, rows are resampled alike however they are partitioned


@dataclass(frozen=True, eq=False)
class Evaluation:
    """Its matrices are wide if `actions` says so."""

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
    actions: Actions
    optimism: Callable[[], Optimism] = Optimism
    bins: Bins | None = None  # of two classes
    are_probabilities: bool = True
    auc: float | None = None  # of more
    comparison: Comparison | None = None
    buckets: Buckets | None = None  # where ids repeat, or amounts come from columns
    by_gain: Floats | None = None  # for a rule with review
    periods: list[dict[str, Any]] | None = None  # under a limit

    @staticmethod
    def of_tuning(tuned: Tuned, seed: int) -> "Evaluation":
        """A plain rule on rows without groups or ids takes no further pass."""
        scores, actions, counts = tuned.scores, tuned.actions, tuned.counts
        if actions.reviews:
            counts = np.c_[actions.automatic(counts), counts[:, REVIEWED]]
        outcomes = Outcomes.of_matrix(
            counts[:, : len(actions)], scores.class_counts.typical_weights
        )
        known = Evaluation(
            scores.classes,
            scores.class_counts,
            tuned.metric,
            tuned.constraints,
            outcomes,
            tuned.counts,
            tuned.baseline,
            tuned.calibration,
            groups=None,
            is_test=False,
            seed=seed,
            actions=actions,
            optimism=tuned.optimism,
        )
        return known._completed(scores, sums.Judged(tuned.policy, actions), {})

    @staticmethod
    def of_rule(
        scores: Scores, policy: Policy, goal: Goal, is_given: bool = False, other: str | None = None
    ) -> "Evaluation":
        """One pass counts the rule and the most probable class side by side.

        After the scores' amounts come the rule's own actions, if they are given; and then the
        decisions of any `other` baseline, which this names.
        """
        if not scores.class_counts.rows.any():
            raise DataError("No valid row has a weight above 0, so there is nothing to count.")
        scores, classes = under_priors(scores, goal.priors), scores.classes
        actions = goal.actions(classes, policy.columns)
        given = len(actions.columns) if is_given else None
        judged = sums.Judged(
            policy, actions, given, len(actions.columns) + is_given if other else None
        )
        nothing = np.zeros((len(classes), actions.width))
        bare = Evaluation(
            classes,
            scores.class_counts,
            *goal.bind(classes, actions),
            Outcomes.of_matrix(nothing, nothing[:, 0]),
            nothing,
            baseline=None,
            calibration=None,
            groups=None,
            is_test=True,
            seed=goal.seed,
            actions=actions,
            auc=None if len(classes) == 2 or scores.one_score else auc_of_classes(scores),
        )
        parts: dict[str, sums.Sum] = {"compare": sums.compare, "by_score": sums.by_score}
        return bare._completed(
            scores, judged, parts | ({"changes": sums.changes} if other else {}), other
        )

    def _completed(
        self,
        scores: Scores,
        judged: sums.Judged,
        parts: dict[str, sums.Sum],
        other: str | None = None,
    ) -> "Evaluation":
        actions, count = self.actions, len(self.classes)
        are_apart = any(each.across_groups for each in self.constraints)
        bins = scores.curve(by_group=are_apart).coarse if count == 2 else None
        ids_repeat = scores.has_ids and do_repeat(scores.oracle(), count)
        if ids_repeat or actions.columns:
            groups = len(scores.groups) if are_apart else 1
            parts["buckets"] = partial(sums.by_bucket, Buckets.how_many(actions, groups), groups)
            if not scores.has_ids and scores.class_counts.rows.sum() <= _NUMBERED_ROWS:
                scores = scores.with_own_ids()
        if scores.groups or (actions.is_wide and not parts):
            parts["groups"] = partial(sums.by_group, max(len(scores.groups), 1))
        if judged.policy.reviews:
            parts["by_gain"] = partial(sums.by_gain, GainGrid.fitting(actions, _GAIN_BINS))
        found = judged.sums(scores.oracle(), parts)

        has_priors, matrices = scores.class_counts.factors is not None, (self.counts, self.baseline)
        outcomes = Outcomes.of_comparison(found["compare"]) if "compare" in found else self.outcomes
        outcomes = replace(outcomes, actions=actions, has_priors=has_priors)
        by_group = GroupFigures.of(scores.groups, found["groups"]) if "groups" in found else None
        buckets = (
            Buckets(found["buckets"], actions, has_priors, self.seed)
            if "buckets" in found
            else None
        )
        if buckets and actions.is_wide:
            matrices = buckets.seen.rule.sum(axis=0), buckets.seen.usual.sum(axis=0)
        elif "compare" in found:
            matrices = (
                outcomes.matrices(outcomes.weights),
                outcomes.matrices(outcomes.weights, True),
            )
        elif by_group and actions.is_wide:
            matrices = by_group.counts.sum(axis=0), by_group.baseline.sum(axis=0)
        by_score = found.get("by_score", self.calibration)
        if by_score is None and bins is not None and not are_apart:
            by_score = calibration.of_bins(bins)
        return replace(
            self,
            outcomes=outcomes,
            counts=matrices[0],
            baseline=matrices[1] if other or scores.are_probabilities else None,
            calibration=by_score if scores.are_probabilities else None,
            groups=by_group if scores.groups else None,
            optimism=Optimism if ids_repeat else self.optimism,  # it takes rows as independent
            bins=bins,
            are_probabilities=scores.are_probabilities,
            comparison=Comparison(other, found["changes"]) if other else None,
            buckets=buckets,
            by_gain=found.get("by_gain"),
        )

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

    def _assumed_class(self, constraint: Constraint) -> Notice:
        yes, no = (self.classes.name(at) for at in (self.classes.scored, 1 - self.classes.scored))
        return Notice(
            "assumed_class",
            f"'{constraint.text}' names no class, so it is about the positive one, {yes}. If the "
            f"favourable decision is {no}, as an approval is where {yes} means a default, add "
            f"(class={no}). The report has the figure for each; (class={yes}) ends this warning.",
        )
