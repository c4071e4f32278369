"""Split the rows for learning, and score every tuning row by a model that never saw it."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from sparkcm.core.arrays import Ints
from sparkcm.core.errors import DataError, OptionError
from sparkcm.core.metrics.label_sets import NO_AND_YES
from sparkcm.core.problem.goal import Goal
from sparkcm.core.runtime.hashing import SPLIT
from sparkcm.core.runtime.limits import DRIVER_ROWS
from sparkcm.core.scores.class_counts import ClassCounts
from sparkcm.core.scores.sampling import Sampling
from sparkcm.core.scores.set_blocks import SetBlock
from sparkcm.core.scores.set_survey import SetSurvey
from sparkcm.learners.catalogue import Learner
from sparkcm.learners.each_label import EachLabelScorer, for_each_label
from sparkcm.learners.marginals import marginal_regressions
from sparkcm.learners.scorer import PlainScorer, Scorer
from sparkcm.learners.training import LabelsRecipe, TrainingRows, between, too_few_rows
from sparkcm.options.spec import Spec
from sparkcm.pipeline.label_sets.blocks import EngineBlocks, SetReader
from sparkcm.pipeline.label_sets.vocabulary import with_hashes
from sparkcm.pipeline.steps.deciding import without_features
from sparkcm.pipeline.steps.job import Fitting
from sparkcm.pipeline.steps.learners import judge_by
from sparkcm.pipeline.steps.schedule import Schedule
from sparkcm.pipeline.steps.split import RowSplitter
from sparkcm.pipeline.steps.times import latest_last, settle_missing_times
from sparkcm.rows import Rows
from sparkcm.table.columns import (
    FEATURES,
    GROUP,
    LABEL,
    LABEL_HASH,
    PLACE,
    TIME,
    WEIGHT,
    with_columns,
)
from sparkcm.table.kernels import Summary, added, rows_at, together
from sparkcm.table.keys import content_keys
from sparkcm.table.vectors import sparse_rows_of, widths_of

_CONTENT = FEATURES + "_hash"  # puts the rows of one id in an order
_MOST_MODELS = 200  # of a learner that is fitted once for each label
_CROSS_FIT_ROWS, _ENOUGH_TUNING_ROWS = 100_000, 500_000
_WORK_FOR_FIVE_FOLDS = 10_000_000  # stored values × labels


@dataclass(frozen=True)
class SetExamples:
    """Valid rows with their places, and the schedule by which they learn and tune."""

    training: TrainingRows  # of one class, with each row's labels in `LABEL`
    survey: SetSurvey
    schedule: Schedule

    @staticmethod
    def of(rows: Rows, survey: SetSurvey, fitting: Fitting) -> "SetExamples":
        """Place the valid rows, of which `survey` is."""
        spec, summary = fitting.spec, together(Summary(_widths, _first_two), added(_sizes))
        widths, (count, entries) = rows.reduce(summary)
        if spec.time_col:
            settle_missing_times(rows, spec.time_col, skip=False)
        if len(widths) > 1:
            raise DataError(
                f"The vectors of features differ in length, such as {min(widths):,} and "
                f"{max(widths):,}. Make them alike."
            )
        order = [LABEL_HASH, WEIGHT, *(name for name in (GROUP, TIME) if name in rows.schema.names)]
        splitter = RowSplitter(
            spec.seed, SPLIT, bool(spec.id_col), order, fitting.possible_rows, label=LABEL_HASH
        )
        rows = splitter.place(rows.map(lambda batch: with_hashes(batch[LABEL], batch)))
        if is_few := count <= DRIVER_ROWS:  # then the fit does not depend on how the rows came
            rows = rows.map(_with_content).sort([PLACE, _CONTENT, *order]).cache()
        schedule = _schedule(spec, count, entries * survey.labels)
        if spec.time_col:
            rows, holdout = latest_last(rows, schedule.holdout or 0, spec.time_col)
            schedule = Schedule(holdout)
        counts = ClassCounts(*np.array([[count], [survey.weight], [survey.weight**2 / count]]))
        training = TrainingRows(
            rows, counts, widths.pop(), entries, spec.driver_rows(), spec.seed, bool(is_few)
        )
        training = replace(training, kinds=fitting.feature_kinds)
        return SetExamples(training, survey, schedule)

    def recipe(self, learner: Learner, spec: Spec) -> LabelsRecipe:
        """Prepare a learner. Linear models are fitted side by side, and others label by label."""
        labels = self.survey.labels
        if learner.name in ("logistic", "linear"):
            return marginal_regressions(self.training, labels, spec.reg_param)
        if labels > _MOST_MODELS:
            raise OptionError(
                f"The learner {learner.name} fits a model for each label, and takes at most "
                f"{_MOST_MODELS}. For {labels:,} labels, use the default learner."
            )
        judge, share = judge_by(Goal.of("f1"), NO_AND_YES), self.schedule.learning_share
        return for_each_label(
            self.training,
            self.survey,
            learner,
            lambda rows: learner.prepare(rows, share, judge, spec),
            _joined,
        )

    def fit(self, recipe: LabelsRecipe) -> list[Scorer]:
        """Return a model for each part of the held-out rows, which it never saw."""
        for low, high in self.schedule.ranges:
            if between(self.training.rows.nearest(), low, high, inside=False).is_empty():
                raise too_few_rows(self.training.count)
        return [recipe.fit(low, high) for low, high in self.schedule.ranges]

    def held_out(
        self, reader: SetReader, scorers: list[Scorer], sampling: Sampling
    ) -> EngineBlocks:
        """Return the held-out rows, each scored by the model that never saw it."""
        rows, folds = self.training.rows, list(zip(self.schedule.ranges, scorers, strict=True))
        readers = [(x, replace(reader, scorer=y)) for x, y in folds if isinstance(y, PlainScorer)]
        if readers:
            return EngineBlocks(rows, partial(_held_out, readers), sampling)
        parts = [
            scorer.score_rows(between(rows, *span)).map(without_features) for span, scorer in folds
        ]
        return EngineBlocks(rows.engine.stack(parts).cache(), reader.blocks, sampling)


def _schedule(spec: Spec, rows: int, work: int) -> Schedule:
    if spec.holdout is not None or spec.folds is not None:
        return Schedule(spec.holdout, spec.folds)
    if rows > _CROSS_FIT_ROWS:
        return Schedule(holdout=round(float(np.clip(_ENOUGH_TUNING_ROWS / rows, 0.05, 0.2)), 2))
    # A refitted model's scores might miss the constraints, and the JVM's fits are slow.
    if spec.constraints or spec.time_col or any(each.needs_spark for each in spec.learners):
        return Schedule(holdout=0.3)
    return Schedule(folds=5 if work <= _WORK_FOR_FIVE_FOLDS else 3)


def _joined(parts: list[Any]) -> Scorer:
    is_plain = isinstance(parts[0], PlainScorer)
    return EachLabelScorer(tuple(parts)) if is_plain else type(parts[0]).of_labels(parts)


def _held_out(
    readers: list[tuple[tuple[float, float], SetReader]], batch: pa.RecordBatch
) -> Iterator[SetBlock]:
    places = batch[PLACE].to_numpy()
    for (low, high), reader in readers:
        yield from reader.blocks(rows_at(batch, np.flatnonzero((places >= low) & (places < high))))


def _with_content(batch: pa.RecordBatch) -> pa.RecordBatch:
    return with_columns(batch, {_CONTENT: content_keys([FEATURES], ".", batch)})


def _widths(batch: pa.RecordBatch) -> set[int]:
    return set(np.unique(widths_of(batch[FEATURES]))[:2].tolist())


def _first_two(parts: list[set[int]]) -> set[int]:
    return set(sorted(set().union(*parts))[:2])


def _sizes(batch: pa.RecordBatch) -> Ints:
    """Count the rows, and their features that are not 0."""
    return np.array([len(batch), len(sparse_rows_of(batch[FEATURES]).values)])
