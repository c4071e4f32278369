"""One micro-batch: decide it by the state as it stood, count that, and only then learn from it."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from pyspark.sql import DataFrame, Window
from pyspark.sql import functions as F

from sparkcm.core.arrays import Floats, divide, tally
from sparkcm.core.atoms import Lottery, most_probable
from sparkcm.core.blocks import Block
from sparkcm.core.class_order import LabelColumn
from sparkcm.core.errors import DataError
from sparkcm.core.in_memory import ArrayScores
from sparkcm.core.labels import Classes, Label
from sparkcm.core.notices import Notice
from sparkcm.core.reservoir import thinned
from sparkcm.core.rule import Rule
from sparkcm.core.tuning import tune_scores
from sparkcm.engine.decisions import with_decisions
from sparkcm.engine.features import FEATURE_FAULT, FeatureInput, valid_vector
from sparkcm.engine.inputs import VALID_WEIGHT, LabelInput, ScoreInput, weight_values
from sparkcm.engine.passes import Passes
from sparkcm.engine.scores import ScoredRows, SparkScores
from sparkcm.engine.sql import place_of
from sparkcm.engine.survey import Subject, Survey
from sparkcm.io.growth import grown
from sparkcm.io.intake import Intake
from sparkcm.io.tables import Table
from sparkcm.learners.adagrad import Coefficients
from sparkcm.learners.online import as_scorer, first_rows
from sparkcm.learners.online_pass import learn_once
from sparkcm.online import admission
from sparkcm.online.job import Job
from sparkcm.online.state import Learned, State

_SAMPLE_ROWS, _SAMPLE_SCORES = 100_000, 4_000_000
_ROWS_A_TASK = 250_000
_MOST_NOTICES = 30


def advance(job: Job, state: State, table: Table) -> State:
    """The same state and rows give the same new state, however the rows are partitioned."""
    with Passes() as passes:
        table = replace(table, frame=passes.keep(table.frame))
        if table.frame.isEmpty():
            return state
        step = _Step(job, table, passes, [job.stage.getSeed(), state.batch], list(table.notices))
        learned = step.run(state.learned)
    notices = list(dict.fromkeys([*state.notices, *step.notices]))[-_MOST_NOTICES:]
    return replace(state, learned=learned, skipped=state.skipped + step.skipped, notices=notices)


@dataclass
class _Step:
    job: Job
    table: Table
    passes: Passes
    seeds: list[int]
    notices: list[Notice]
    skipped: int = 0

    def run(self, before: Learned | None) -> Learned | None:
        job, stage = self.job, self.job.stage
        if before is not None:
            admission.require_same_columns(before, self.table.frame)
        intake = before.intake if before else admission.first_intake(job, self.table)
        self.notices += [*intake.check(self.table), *intake.label.notices]
        if before is not None and intake.encoder is not None:
            before = self._with_new_features(before)
            intake = before.intake
        self.notices += intake.encoder.notices if intake.encoder else ()
        rows, survey, scored = self._surveyed(intake)
        self.skipped = survey.skipped(stage._skips)
        if self.skipped == survey.rows:
            return before

        labels = LabelColumn(survey.label_where, survey.labels)
        if before is None:
            width = scored.width(survey, stage._skips) if scored else 0
            classes, stand_in = admission.first_classes(job, labels, width)
            before = Learned.blank(
                intake, self.table.frame.columns, classes, stand_in, width or len(classes)
            )
        learned = admission.with_new_classes(job, before, labels)
        if scored and (width := scored.width(survey, stage._skips)) != learned.sample.width:
            raise scored.scores.misfit(width, len(learned.classes))
        census = survey.census(learned.classes, stage._skips)
        self.skipped = census.skipped
        if not census.rows.any():
            return before if len(before.outcomes) else None

        is_valid = f"y >= 0 AND {survey.subject.valid} AND {VALID_WEIGHT}"
        rows = rows.withColumn("y", F.expr(place_of("label", learned.classes.labels))).where(
            is_valid
        )
        if job.learns and learned.coefficients is None:
            sample = first_rows(rows, F.xxhash64("x"), self.passes, stage.getMaxDriverRows() or 1)
            before = learned = replace(
                learned, coefficients=Coefficients.blank(len(learned.classes), sample)
            )
        outcomes = _added(learned.outcomes, self._outcomes(rows, before, learned.classes))
        fading = 0.5 ** (census.rows.sum() / job.half_life) if job.half_life else 1.0
        learned = replace(
            learned, outcomes=outcomes, masses=learned.masses * fading + census.weights
        )
        if scored is None:
            return self._tuned(self._learn(learned, rows.where("w > 0"), census.rows.sum(), fading))
        scores = SparkScores(
            scored, survey, learned.classes, census, self._sample_rows(learned), self.seeds[0]
        )
        return self._tuned(self._sample(learned, scores, fading))

    def _with_new_features(self, learned: Learned) -> Learned:
        old, coefficients = learned.intake.encoder, learned.coefficients
        assert old is not None
        assert coefficients is not None
        columns = admission.input_columns(self.job, self.table.frame)
        new = grown(old, self.table, columns, chosen=bool(self.job.inputs))
        if places := {name: at for at, name in enumerate(new.layout())}:
            coefficients = coefficients.renumbered(
                np.array([places[name] for name in old.layout()])
            )
        return replace(
            learned, intake=replace(learned.intake, encoder=new), coefficients=coefficients
        )

    def _surveyed(self, intake: Intake) -> tuple[DataFrame, Survey, ScoredRows | None]:
        """Columns `label`, `w`, and `x` or `p`."""
        frame, names = intake.inputs(intake.labelled(self.table))
        if not self.job.learns:
            scored = ScoredRows.of(frame, intake.label.column, names, intake.weight, self.passes)
            return scored.frame, scored.survey(), scored
        label, features = (
            LabelInput.of(frame, intake.label.column),
            FeatureInput.of(frame, names[0]),
        )
        weights = weight_values(frame, intake.weight).alias("w")
        rows = self.passes.keep(
            frame.select(label.values.alias("label"), features.vectors.alias("x"), weights)
        )
        rows = rows.withColumn("parts", F.unwrap_udt("x"))
        subject = Subject("the features", FEATURE_FAULT, valid_vector("parts"))
        return rows, Survey.of(rows, self.passes, subject, label.where, intake.weight), None

    def _outcomes(self, rows: DataFrame, before: Learned, classes: Classes) -> Floats:
        if before.coefficients is not None:
            rows = as_scorer(before.coefficients).score(rows, F.col("x"), "p")
        scores, old = ScoreInput.of(rows, ["p"]), before.classes
        usual = Rule(old, (Lottery((most_probable(len(old)),)),))
        for rule, name in ((before.rule, "decided"), (usual, "usual")):
            rows = with_decisions(rows, rule, scores, None, False, name)
        sums = map(F.expr, ("count(1)", "sum(w)", "sum(w * w)"))
        cells = rows.groupBy("y", "decided", "usual", F.col("w") > 0).agg(*sums)
        table = self.passes.fetch(cells, "count the decisions")
        outcomes = np.column_stack([np.asarray(table[at], float) for at in (0, 1, 2, 4, 5, 6)])
        outcomes[:, 1:3] = np.array(list(_moves(old.labels, classes.labels)))[
            outcomes[:, 1:3].astype(int)
        ]
        return outcomes

    def _learn(self, learned: Learned, rows: DataFrame, count: float, fading: float) -> Learned:
        assert learned.coefficients is not None
        tasks, a_class = int(count // _ROWS_A_TASK) + 1, self._a_class(learned)
        # Equal rows hash alike, so their copies are numbered, or they would all come at once.
        rows = rows.withColumn("key", F.xxhash64("x", "y", "w"))
        copy = F.row_number().over(Window.partitionBy("key").orderBy("key"))
        rows = rows.withColumn("key", F.xxhash64("key", copy, F.lit(self.seeds[0])))
        rows = rows.withColumn(
            "w", F.col("w") / (learned.outcomes[:, 4].sum() / learned.outcomes[:, 3].sum())
        )
        shuffled = rows.repartition(tasks, "key").sortWithinPartitions("key")
        start = learned.coefficients.faded(fading) if fading < 1 else learned.coefficients
        coefficients, fresh = learn_once(
            shuffled, start, self.passes, a_class // tasks + 1, self.seeds[1] + 1
        )
        return replace(self._with_rows(learned, fresh, fading), coefficients=coefficients)

    def _sample(self, learned: Learned, scores: SparkScores, fading: float) -> Learned:
        if (drawn := scores.sample()) is None:
            raise DataError(
                "A stream tunes on a sample, and maxDriverRows leaves too few. Unset it."
            )
        block, scored = drawn.block, learned.classes.scored
        if scores.one_score:
            block = Block(block.scores[:, [scored]], block.labels, block.weights)
        learned = replace(
            learned, are_probabilities=learned.are_probabilities and scores.are_probabilities
        )
        return self._with_rows(learned, block, fading)

    def _with_rows(self, learned: Learned, fresh: Block, fading: float) -> Learned:
        old = Block(
            learned.sample.scores,
            learned.sample.labels,
            learned.sample.weights * max(fading, 1e-100),
        )
        random = np.random.default_rng([self.seeds[0], self.seeds[1] + 1])
        sample = thinned(
            [old[np.flatnonzero(old.weights > 1e-100)], fresh], self._a_class(learned), random
        )
        return replace(learned, sample=sample)

    def _tuned(self, learned: Learned) -> Learned:
        sample, count = learned.sample, len(learned.classes)
        factors = divide(learned.masses, tally(sample.labels, sample.weights, count))
        weights = sample.weights * factors[sample.labels]
        if len(np.unique(sample.labels[weights > 0])) < 2:
            return learned
        rows = np.flatnonzero(weights > 0)
        scores = ArrayScores.of_valid(
            sample.scores[rows], sample.labels[rows], weights[rows], learned.classes
        )
        stage = self.job.stage
        tuned = tune_scores(
            scores, stage._goal, stage.getClasses() is not None, trusted=self.job.learns
        )
        return replace(learned, rule=tuned.rule)

    def _sample_rows(self, learned: Learned) -> int:
        return min(
            self.job.stage.getMaxDriverRows(), _SAMPLE_ROWS, _SAMPLE_SCORES // len(learned.classes)
        )

    def _a_class(self, learned: Learned) -> int:
        return max(self._sample_rows(learned) // len(learned.classes), 1)


def _moves(old: tuple[Label, ...], new: tuple[Label, ...]) -> Iterator[int]:
    """Where each old class now stands. A stand-in has become the first of the new ones."""
    arrivals = [label for label in new if label not in old]
    return (new.index(label if label in new else arrivals[0]) for label in old)


def _added(*tables: Floats) -> Floats:
    """Rows of no weight stay apart, so that they count in no class's figures."""
    cells = np.vstack(tables)
    keys, places = np.unique(np.c_[cells[:, :3], cells[:, 4] > 0], axis=0, return_inverse=True)
    return np.column_stack([keys[:, :3], *(tally(places.ravel(), each) for each in cells[:, 3:].T)])
