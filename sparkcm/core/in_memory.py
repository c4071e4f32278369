"""`sparkcm.tune`: tuning on NumPy arrays or pandas objects, with no Spark."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from sparkcm.core.arrays import Floats, Ints, tally
from sparkcm.core.atoms import most_probable
from sparkcm.core.blocks import Block, confusions
from sparkcm.core.census import Census
from sparkcm.core.class_order import LabelColumn, class_order
from sparkcm.core.curve import ArrayCurve
from sparkcm.core.errors import DataError, listing
from sparkcm.core.goal import Goal
from sparkcm.core.group_figures import GroupFigures
from sparkcm.core.groups import GROUP_FAULT, read_groups, refuse_many_groups
from sparkcm.core.invalid import (
    LABEL_FAULT,
    WEIGHT_FAULT,
    settle_faults,
    skips,
    unknown_label_fault,
)
from sparkcm.core.label_arrays import factorised
from sparkcm.core.labels import (
    MAX_CLASSES,
    Classes,
    Label,
    refuse_non_classes,
    refuse_one_class,
)
from sparkcm.core.metrics.base import Metric
from sparkcm.core.metrics.catalogue import Costs
from sparkcm.core.notices import warn
from sparkcm.core.oracle import ArrayOracle
from sparkcm.core.rule import Rule
from sparkcm.core.score_arrays import (
    MAX_PROBABILITY,
    SCORE_FAULT,
    as_columns,
    as_scores,
    column_names,
    invalid_scores,
)
from sparkcm.core.tuning import tune_scores


def tune(
    probabilities: ArrayLike,
    labels: ArrayLike,
    metric: str | Metric,
    *,
    constraints: Iterable[str] = (),
    confidence: float | None = None,
    solver: str = "auto",
    randomized: bool | None = None,
    classes: Sequence[object] | None = None,
    positive_label: object = None,
    costs: Costs | None = None,
    weights: ArrayLike | None = None,
    groups: ArrayLike | None = None,
    group_rule: str | None = None,
    handle_invalid: str = "error",
    seed: int = 0,
) -> Rule:
    """The decision rule that is best for `metric` on these rows.

    `probabilities` has a column for each class, in the order of `classes` (by default the sorted
    labels, as in scikit-learn). For two classes it may be one score a row that rises with the
    positive label. `weights` says how many rows each row stands for, and `groups` has each row's
    group. The other options are those of `DecisionTuner`.
    """
    goal = replace(
        Goal.of(metric, costs, constraints),
        solver=solver,
        randomized=randomized,
        group_rule=group_rule,
        confidence=confidence,
        seed=seed,
    ).check(has_groups=groups is not None, has_learner=False)
    scores = read_arrays(
        probabilities, labels, weights, classes, positive_label, skips(handle_invalid), groups
    )
    tuned = tune_scores(scores, goal, order_given=classes is not None)
    warn(tuned.notices)
    if goal.by_group:
        warn(GroupFigures.of(scores, tuned.rule).notices(tuned.constraints, "tuning"))
    return tuned.rule


@dataclass(frozen=True, eq=False)
class ArrayScores:
    """Valid rows of positive weight. `scores` has one column, or one for each class."""

    scores: Floats
    labels: Ints
    weights: Floats
    classes: Classes
    census: Census
    groups: tuple[Label, ...] = ()
    group_places: Ints | None = None

    @staticmethod
    def of_valid(
        scores: Floats,
        labels: Ints,
        weights: Floats,
        classes: Classes,
        weightless: int = 0,
        skipped: int = 0,
    ) -> "ArrayScores":
        rows, totals, squares = (
            tally(labels, each, len(classes)) for each in (None, weights, weights**2)
        )
        census = Census(rows, totals, squares, weightless, skipped)
        return ArrayScores(scores, labels, weights, classes, census)

    @property
    def one_score(self) -> bool:
        return self.scores.shape[1] == 1

    @cached_property
    def are_probabilities(self) -> bool:
        return bool(self.scores.min() >= 0 and self.scores.max() <= MAX_PROBABILITY)

    def curve(self, by_group: bool = False) -> ArrayCurve:
        scored = self.classes.scored
        column = self.scores[:, 0 if self.one_score else scored]
        sides = (self.labels == scored).astype(np.int16)
        if not by_group or self.group_places is None:
            return ArrayCurve(column, sides, self.weights, 2)
        return ArrayCurve(column, 2 * self.group_places + sides, self.weights, 2 * len(self.groups))

    def baseline(self) -> Floats:
        return confusions([most_probable(2)], self.oracle().block)[0]

    def sample(self, by_group: bool = False) -> None:
        return None

    def oracle(self, many_passes: bool = False) -> ArrayOracle:
        columns = as_columns(self.scores, self.classes.scored)
        return ArrayOracle(Block(columns, self.labels, self.weights, self.group_places))


def read_arrays(
    probabilities: ArrayLike,
    labels: ArrayLike,
    weights: ArrayLike | None = None,
    given: Sequence[object] | None = None,
    positive_label: object = None,
    skip: bool = False,
    groups: ArrayLike | None = None,
) -> ArrayScores:
    scores = as_scores(probabilities)
    codes, seen = factorised(labels, len(scores), "`labels`", MAX_CLASSES)
    amounts = _as_weights(weights, len(scores))
    if len(seen) > scores.shape[1]:
        refuse_non_classes(seen, "`labels`", len(scores))
    refuse_one_class(seen, "`labels`")
    classes = class_order(
        LabelColumn("`labels`", seen),
        scores.shape[1],
        "`probabilities`",
        given,
        column_names(probabilities),
        sort_text=True,
    ).with_positive(positive_label)

    places = {label: index for index, label in enumerate(classes.labels)}
    indices = np.array([*(places.get(label, -1) for label in seen), -1], dtype=np.int16)[codes]
    strangers = listing(label for label in seen if label not in places)
    checks = {
        (LABEL_FAULT, "`labels`"): codes < 0,
        (unknown_label_fault(strangers, listing(classes.labels)), "`labels`"): indices < 0,
        (SCORE_FAULT, "`probabilities`"): invalid_scores(scores),
        (WEIGHT_FAULT, "`weights`"): ~(np.isfinite(amounts) & (amounts >= 0)),
    }
    if groups is not None:
        group_codes, group_labels = read_groups(groups, len(scores))
        refuse_many_groups(group_labels, "`groups`", len(classes))
        checks[GROUP_FAULT, "`groups`"] = group_codes < 0
    valid, faults = np.ones(len(scores), dtype=bool), {}
    for fault, rows in checks.items():
        faults[fault] = int(np.count_nonzero(rows & valid))
        valid &= ~rows
    skipped = settle_faults(faults, skip)

    counts = valid & (amounts > 0)
    if not counts.all():
        scores, indices, amounts = scores[counts], indices[counts], amounts[counts]
    weightless = int(valid.sum()) - len(indices)
    result = ArrayScores.of_valid(scores, indices, amounts, classes, weightless, skipped)
    refuse_one_class(result.census.present(classes), "`labels`")
    if groups is None:
        return result
    present, group_places = np.unique(group_codes[counts], return_inverse=True)
    return replace(
        result, groups=tuple(group_labels[i] for i in present), group_places=group_places
    )


def _as_weights(weights: ArrayLike | None, rows: int) -> Floats:
    try:
        amounts = np.ones(rows) if weights is None else np.asarray(weights, dtype=np.float64)
    except (TypeError, ValueError) as error:
        raise DataError(f"The weights must be numbers ({error}).") from error
    if amounts.shape != (rows,):
        raise DataError(f"There are {rows:,} rows, but `weights` has shape {amounts.shape}.")
    return amounts
