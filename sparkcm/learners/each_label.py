"""Any learner of two classes, fitted once for each label. This is known as binary relevance."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from sparkcm.core.arrays import Floats, divide
from sparkcm.core.inputs.sparse_rows import rows_with
from sparkcm.core.scores.class_counts import ClassCounts
from sparkcm.core.scores.set_survey import SetSurvey
from sparkcm.learners.catalogue import Learner
from sparkcm.learners.linear import LinearScorer
from sparkcm.learners.scorer import (
    LabelsScorer,
    PlainScorer,
    Scorer,
    restored_together,
    saved_together,
)
from sparkcm.learners.training import LabelsRecipe, Recipe, TrainingRows, between
from sparkcm.table.columns import CLASS, LABEL, with_columns
from sparkcm.table.label_sets import true_labels

_FEWEST_ROWS = 2  # with and without a label; with fewer it gets a constant probability


@dataclass(frozen=True, eq=False)
class EachLabelScorer(LabelsScorer):
    """A scorer of two classes for each label."""

    scorers: tuple[PlainScorer, ...]

    @property
    def width(self) -> int | None:
        return next(filter(None, (each.width for each in self.scorers)), None)

    @property
    def parts(self) -> Sequence[PlainScorer]:
        return self.scorers

    def probabilities(self, vectors: pa.StructArray) -> Floats:
        return np.column_stack([each.probabilities(vectors)[:, 1] for each in self.scorers])

    def of_label(self, label: int) -> PlainScorer:
        return self.scorers[label]

    def saved(self) -> tuple[dict[str, Any], pa.Table]:
        states, table = saved_together(self.scorers)
        return {"kind": "each_label", "parts": states}, table

    @staticmethod
    def restored(state: Mapping[str, Any], table: pa.Table) -> "EachLabelScorer":
        return EachLabelScorer(tuple(restored_together(state["parts"], table)))


def for_each_label(
    training: TrainingRows,
    survey: SetSurvey,
    learner: Learner,
    prepare: Callable[[TrainingRows], Recipe],
    join: Callable[[list[Any]], Scorer],
) -> LabelsRecipe:
    """Prepare the learner for each label. `join` makes one scorer of those that it fits."""
    problems = [_of_label(training, survey, label) for label in range(survey.labels)]
    recipes = [
        prepare(each)
        if learner.needs_spark or each.class_counts.rows.min() >= _FEWEST_ROWS
        else _constant(each)
        for each in problems
    ]

    def fit(low: float, high: float) -> Scorer:
        parts = []
        for problem, recipe in zip(problems, recipes, strict=True):
            rows = problem.rows if recipe.needs_jvm else problem.rows.nearest()
            parts.append(recipe.fit(between(rows, low, high, inside=False), recipe.class_weights))
        return join(parts)

    notices = tuple(dict.fromkeys(notice for each in recipes for notice in each.notices))
    summary = f"{learner.name} for each of {survey.labels:,} labels"
    return LabelsRecipe(fit, summary, {"name": learner.name}, notices)


def _of_label(training: TrainingRows, survey: SetSurvey, label: int) -> TrainingRows:
    """Return the same rows, of class 1 where they have the label."""
    rows = np.array([training.count - survey.positive_rows[label], survey.positive_rows[label]])
    weights = np.array([survey.weight - survey.positives[label], survey.positives[label]]).clip(0)
    counts = ClassCounts(rows, weights, divide(weights**2, rows))
    return replace(
        training, rows=training.rows.map(partial(_with_class, label)), class_counts=counts
    )


def _with_class(label: int, batch: pa.RecordBatch) -> pa.RecordBatch:
    truth = true_labels(batch)
    has_label = rows_with(truth, truth.indices == label).astype(np.int32)
    return with_columns(batch.drop_columns([LABEL]), {CLASS: has_label})


def _constant(training: TrainingRows) -> Recipe:
    absent, present = training.class_counts.rows + 0.1
    scorer = LinearScorer(np.zeros(1, np.int32), np.zeros((1, 1)), np.log([present / absent]))
    return Recipe(lambda rows, class_weights: scorer, np.ones(2), "a constant", {})
