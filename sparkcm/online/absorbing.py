"""Learn from a batch that has been counted, add it to the sample, and tune the rule again."""

from dataclasses import dataclass, replace

import numpy as np
from pyspark.sql import DataFrame, Window
from pyspark.sql import functions as F

from sparkcm.core.arrays import divide, tally
from sparkcm.core.scores.blocks import Block
from sparkcm.core.scores.class_counts import ClassCounts
from sparkcm.core.errors import OptionError
from sparkcm.core.in_memory import ArrayScores
from sparkcm.core.notices import Notice
from sparkcm.core.scores.reservoir import thinned
from sparkcm.core.tuning import tune_scores
from sparkcm.engine.passes import Passes
from sparkcm.engine.scores import SparkScores
from sparkcm.learners.online_pass import learn_once
from sparkcm.online.job import Job
from sparkcm.online.state import Learned

_SAMPLE_ROWS, _SAMPLE_SCORES = 100_000, 4_000_000
_ROWS_A_TASK = 250_000
_FORGOTTEN = 1e-100
_OF_THE_SCORES = ("class_order", "unnormalised_scores", "one_sided_metric")


@dataclass(frozen=True, eq=False)
class Absorbing:
    job: Job
    learned: Learned
    class_counts: ClassCounts  # of the batch

    @property
    def sample_rows(self) -> int:
        affordable = min(_SAMPLE_ROWS, _SAMPLE_SCORES // len(self.learned.classes))
        return min(self.job.stage.getMaxDriverRows(), affordable)

    def features(self, rows: DataFrame, passes: Passes) -> tuple[Learned, list[Notice]]:
        start, outcomes = self.learned.coefficients, self.learned.outcomes
        assert start is not None
        tasks = int(self.class_counts.rows.sum() // _ROWS_A_TASK) + 1
        # Equal rows hash alike, so their copies are numbered, or they would all come at once.
        rows = rows.where("w > 0").withColumn("key", F.xxhash64("x", "y", "w"))
        copy = F.row_number().over(Window.partitionBy("key").orderBy("key"))
        # Float32 drops the last bits of the sum, which vary with the partitioning.
        mean_weight = float(np.float32(outcomes[:, 4].sum() / outcomes[:, 3].sum()))
        rows = rows.withColumns(
            {"key": F.xxhash64("key", copy, F.lit(self._seed)), "w": F.col("w") / mean_weight}
        )
        coefficients, fresh = learn_once(
            rows.repartition(tasks, "key").sortWithinPartitions("key"),
            start.faded(self._fading) if self.job.half_life else start,
            passes,
            self._a_class // tasks + 1,
            self._seed,
        )
        return self._retuned(replace(self.learned, coefficients=coefficients), fresh)

    def scores(self, scores: SparkScores) -> tuple[Learned, list[Notice]]:
        if (drawn := scores.sample()) is None:
            raise OptionError("A stream tunes on a sample, and maxDriverRows is too few. Unset it.")
        learned, block = self.learned, drawn.block
        if scores.one_score:
            block = Block(block.scores[:, [learned.classes.scored]], block.labels, block.weights)
        are_probabilities = learned.are_probabilities and scores.are_probabilities
        return self._retuned(replace(learned, are_probabilities=are_probabilities), block)

    def _retuned(self, learned: Learned, fresh: Block) -> tuple[Learned, list[Notice]]:
        stage, old = self.job.stage, learned.sample
        old = Block(old.scores, old.labels, old.weights * self._fading)
        old = old[np.flatnonzero(old.weights > _FORGOTTEN)]
        sample = thinned([old, fresh], self._a_class, np.random.default_rng(self._seed))
        masses = learned.masses * self._fading + self.class_counts.weights
        learned = replace(learned, sample=sample, masses=masses)
        factors = divide(masses, tally(sample.labels, sample.weights, len(masses)))
        if np.count_nonzero(factors) < 2:
            return learned, []
        weights = sample.weights * factors[sample.labels]
        scores = ArrayScores.of_valid(sample.scores, sample.labels, weights, learned.classes)
        tuned = tune_scores(scores, stage._goal, bool(stage.getClasses()), trusted=self.job.learns)
        return replace(learned, rule=tuned.rule), [
            n for n in tuned.notices if n.code in _OF_THE_SCORES
        ]

    @property
    def _fading(self) -> float:
        return 0.5 ** float(self.class_counts.rows.sum() / (self.job.half_life or np.inf))

    @property
    def _seed(self) -> int:
        """From the rows so far, since a crash can change which batch a file comes in."""
        return (self.job.stage.getSeed() + int(self.learned.outcomes[:, 3].sum())) % 2**63

    @property
    def _a_class(self) -> int:
        return max(self.sample_rows // len(self.learned.classes), 1)
