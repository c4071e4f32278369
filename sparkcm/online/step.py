"""One batch: decide it by the state as it stood, count that, and only then learn from it."""

from dataclasses import dataclass, replace

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from sparkcm.core.scores.class_order import LabelColumn
from sparkcm.core.notices import Notice
from sparkcm.engine.features import FEATURE_FAULT, FeatureInput, valid_vector
from sparkcm.engine.inputs import VALID_WEIGHT, LabelInput, weight_values
from sparkcm.engine.passes import Passes
from sparkcm.engine.scores import ScoredRows, SparkScores
from sparkcm.engine.sql import place_of
from sparkcm.engine.survey import Subject, Survey
from sparkcm.io.growth import still_empty
from sparkcm.io.intake import Intake
from sparkcm.io.tables import Table
from sparkcm.learners.adagrad import Coefficients
from sparkcm.learners.online import first_rows
from sparkcm.online import admission, outcomes
from sparkcm.online.absorbing import Absorbing
from sparkcm.online.job import Job
from sparkcm.online.state import Learned, State

_MOST_NOTICES = 30


def advance(job: Job, state: State, table: Table) -> State:
    with Passes() as passes:
        table = replace(table, frame=passes.keep(table.frame))
        if table.frame.isEmpty():
            return state
        if state.learned is not None:
            table = admission.with_absent_keys(state.learned, table)
            admission.require_first_columns(state.learned, table.frame)
        step = _Step(job, table, passes, list(table.notices))
        learned = step.run(state.learned)
    notices = list(dict.fromkeys([*state.notices, *step.notices]))[-_MOST_NOTICES:]
    return replace(state, learned=learned, skipped=state.skipped + step.skipped, notices=notices)


@dataclass(frozen=True, eq=False)
class _Batch:
    rows: DataFrame  # columns `label`, `w`, and `x` or `p`
    survey: Survey
    scored: ScoredRows | None  # if the scores are someone else's


@dataclass
class _Step:
    job: Job
    table: Table
    passes: Passes
    notices: list[Notice]
    skipped: int = 0

    def run(self, last: Learned | None) -> Learned | None:
        job, skips = self.job, self.job.stage._skips
        before = last and admission.with_new_features(job, last, self.table)
        intake = before.intake if before else admission.first_intake(job, self.table)
        self.notices += [*intake.check(self.table), *intake.label.notices]
        self.notices += intake.encoder.notices if intake.encoder else ()
        batch = self._surveyed(intake)
        survey, scored = batch.survey, batch.scored
        self.skipped = survey.skipped(skips)
        if self.skipped == survey.rows:
            return last

        labels = LabelColumn(survey.label_where, survey.valid_labels)
        before = admission.with_width(before or self._blank(intake, batch, labels), survey)
        if scored and (width := scored.width(survey, skips)) != before.sample.width:
            raise scored.scores.misfit(width, len(before.classes))
        learned = admission.with_new_classes(job, before, labels)
        class_counts = survey.class_counts(learned.classes, skips)
        self.skipped = class_counts.skipped
        if not (class_counts.rows.any() or (last and class_counts.weightless)):
            return last

        rows = batch.rows.withColumn("y", F.expr(place_of("label", learned.classes.labels)))
        rows = rows.where(f"y >= 0 AND {survey.subject.valid} AND {VALID_WEIGHT}")
        learned = replace(learned, outcomes=outcomes.with_batch(learned, before, rows, self.passes))
        if not class_counts.rows.any():
            return learned
        absorbing = Absorbing(job, learned, class_counts)
        if scored is None:
            learned, notices = absorbing.features(rows, self.passes)
        else:
            limits = absorbing.sample_rows, job.stage.getSeed()
            learned, notices = absorbing.scores(
                SparkScores(scored, survey, learned.classes, class_counts, *limits)
            )
        self.notices += notices
        return learned

    def _surveyed(self, intake: Intake) -> _Batch:
        frame, names = intake.inputs(intake.labelled(self.table))
        if not self.job.learns:
            scored = ScoredRows.of(frame, intake.label.column, names, intake.weight, self.passes)
            return _Batch(scored.frame, scored.survey(), scored)
        label, vectors = (
            LabelInput.of(frame, intake.label.column),
            FeatureInput.of(frame, names[0]).vectors,
        )
        weights = weight_values(frame, intake.weight).alias("w")
        rows = self.passes.keep(
            frame.select(label.values.alias("label"), vectors.alias("x"), weights)
        )
        rows = rows.withColumn("parts", F.unwrap_udt("x"))
        dense = ("max(IF(parts.type = 0, NULL, size(parts.values))) AS dense",)
        subject = Subject("the features", FEATURE_FAULT, valid_vector("parts"), sums=dense)
        return _Batch(rows, Survey.of(rows, self.passes, subject, label.where, intake.weight), None)

    def _blank(self, intake: Intake, batch: _Batch, labels: LabelColumn) -> Learned:
        job, frame = self.job, self.table.frame
        width = batch.scored.width(batch.survey, job.stage._skips) if batch.scored else 0
        classes, stand_in = admission.first_classes(job, labels, width)
        blank = Learned.blank(intake, frame.columns, classes, stand_in, width or len(classes))
        if intake.encoder is None:
            return blank
        valid = batch.rows.where(batch.survey.subject.valid)
        sample = first_rows(valid, F.xxhash64("x"), self.passes, job.stage.getMaxDriverRows() or 1)
        unused = [c for c in admission.inputs_of(job, frame) if c not in intake.encoder.columns]
        coefficients = Coefficients.blank(len(classes), sample)
        return replace(blank, coefficients=coefficients, waiting=still_empty(self.table, unused))
