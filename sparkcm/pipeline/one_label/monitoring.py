"""The sums and figures of a monitored period, for rows that each have one class."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa

from sparkcm.core.arrays import Flags, Floats, Ints
from sparkcm.core.errors import DataError, OptionError, listing
from sparkcm.core.inputs.score_arrays import MAX_PROBABILITY, as_columns
from sparkcm.core.labels import Label
from sparkcm.core.notices import Notice
from sparkcm.core.problem.goal import Goal
from sparkcm.core.reports.estimates import Sums
from sparkcm.core.reports.period_figures import PeriodJudge
from sparkcm.pipeline.one_label.reference import Calibrate, saved_calibration
from sparkcm.pipeline.steps.deciding import Decider, actions_of
from sparkcm.pipeline.steps.drift import Usual, is_edited
from sparkcm.pipeline.steps.periods import Watching
from sparkcm.table import cells
from sparkcm.table.columns import SCORES
from sparkcm.table.labels import indices_among
from sparkcm.table.scores import score_matrix
from sparkcm.table.survey import amounts_of

_TO_COME, _UNKNOWN = -1, -2  # in place of the index of a label


@dataclass(frozen=True, eq=False)
class ClassPeriods:
    """This counts what the calibrated scores expect, and what any labels show."""

    decider: Decider
    judge: PeriodJudge
    calibration: Calibrate | None
    usual: Usual
    is_labelled: bool
    goal: Goal

    @staticmethod
    def of(watching: Watching) -> "ClassPeriods":
        """Prepare from the model's report."""
        model, report, goal, tuning = (
            watching.model,
            watching.report,
            watching.goal,
            watching.tuning,
        )
        classes = model.policy.classes
        if model.policy.is_ordered:
            raise OptionError(
                "This rule cuts one score into classes, so it has no probabilities to estimate "
                "from. Use evaluate once labels have come."
            )
        actions, calibration = (
            goal.actions(classes, model.policy.columns),
            saved_calibration(report, classes),
        )
        matrix = np.array(tuning["confusion"], float)
        if actions.reviews:
            matrix = np.c_[matrix, tuning.get("reviewed") or np.zeros(len(classes))]
        matrix *= tuning["rows"] / matrix.sum()
        is_fitted = bool(report.get("reference") and calibration) and len(classes) == 2
        judge = PeriodJudge(
            classes,
            actions,
            *goal.bind(classes, actions),
            matrix,
            is_fitted,
            is_edited(report),
            goal.seed,
        )
        return ClassPeriods(
            watching.decider, judge, calibration, Usual.of(model), watching.is_labelled, goal
        )

    @property
    def numbers_a_set(self) -> int:
        return Sums.numbers_a_set(self.judge.actions)

    def unknown_labels(self, batch: pa.RecordBatch) -> tuple[str, Flags]:
        known = listing(map(repr, self.decider.policy.classes.labels))
        return f"The label is neither empty nor a class ({known})", self._labels(batch) == _UNKNOWN

    def sums(self, batch: pa.RecordBatch, weights: Floats, sets: Ints, count: int) -> Sums:
        classes = len(self.decider.policy.classes)
        probabilities = self._probabilities(score_matrix(batch[SCORES], classes))
        rows = (
            actions_of(batch, self.judge.actions.choices),
            probabilities,
            weights,
            self._labels(batch),
        )
        return Sums.of(self.judge.actions, sets, count, *rows, amounts_of(batch))

    def figures(self, sums: Sums, groups: Sequence[Label]) -> tuple[dict[str, Any], list[Notice]]:
        _, constraints = self.goal.bind(self.judge.classes, self.judge.actions, groups)
        figures, notices = replace(self.judge, constraints=constraints).figures(sums)
        return figures, [*self.usual.of_decisions(sums.rows.sum(axis=(0, 2))), *notices]

    def _probabilities(self, scores: Floats) -> Floats:
        policy = self.decider.policy
        scored, scores = policy.classes.scored, policy.form.with_other(scores)
        if self.calibration is not None:
            return self.calibration(as_columns(scores, scored))
        if ((scores < 0) | (scores > MAX_PROBABILITY)).any():
            raise DataError(
                "Some scores lie outside [0, 1], and this model has no calibration to make them "
                "probabilities. Give scores like those that it was tuned on, or tune it again."
            )
        columns = as_columns(scores.clip(0, 1), scored) + 1e-300
        return columns / columns.sum(axis=1, keepdims=True)

    def _labels(self, batch: pa.RecordBatch) -> Ints:
        """Return the index of each row's class, or `_TO_COME`, or `_UNKNOWN`."""
        if not self.is_labelled:
            return np.full(len(batch), _TO_COME)
        label = self.decider.schema.label
        labels = label.read(batch, self.decider.schema.decimal or ".")
        indices = indices_among(labels, self.decider.policy.classes.labels).astype(np.intp)
        others = indices < 0
        indices[others] = np.where(cells.is_missing(labels.filter(others)), _TO_COME, _UNKNOWN)
        return indices
