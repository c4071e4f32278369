"""Learn from a batch that has been counted, add it to the sample, and tune the rule again."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pyarrow as pa

from sparkcm.core.errors import InfeasibleError
from sparkcm.core.inputs.score_arrays import MAX_PROBABILITY
from sparkcm.core.notices import Notice
from sparkcm.core.runtime.hashing import SPLIT
from sparkcm.core.scores.blocks import Block
from sparkcm.core.scores.class_counts import ClassCounts
from sparkcm.core.scores.reservoir import thinned
from sparkcm.core.search.tuning import tune_scores
from sparkcm.learners.online import learn_once, random_for
from sparkcm.learners.training import FIXED_ORDER, weighted
from sparkcm.online.job import StreamJob
from sparkcm.online.sample import faded, fading, reweighted, rows_a_class, shifted
from sparkcm.online.state import Learned
from sparkcm.pipeline.steps.split import RowSplitter, with_own_keys
from sparkcm.rows import Rows
from sparkcm.table.columns import CLASS, FEATURES, SCORES, WEIGHT
from sparkcm.table.keys import with_keys
from sparkcm.table.scores import score_matrix
from sparkcm.table.survey import Survey, valid_rows

_ROWS_A_TASK = 250_000
_OF_THE_SCORES = ("class_order", "unnormalised_scores", "one_sided_metric")
_INFEASIBLE = Notice(
    "infeasible",
    "After some batch, no rule met the constraints on the recent rows, so the last rule was kept. "
    "See the report's verdicts, and loosen a bound if they are missed.",
)


@dataclass(frozen=True, eq=False)
class Update:
    job: StreamJob
    learned: Learned
    class_counts: ClassCounts  # of the batch

    def run(self, rows: Rows, survey: Survey) -> tuple[Learned, list[Notice]]:
        """Learn from the rows that `InputSchema.read_labelled` gave, and tune again."""
        learned, classes = self.learned, self.learned.classes
        tasks = int(self.class_counts.rows.sum() // _ROWS_A_TASK) + 1
        rows = with_places(rows.map(partial(valid_rows, classes)), self._seed)
        rows, a_task = rows.sort(FIXED_ORDER, tasks), self._a_class // tasks + 1
        if (start := learned.coefficients) is not None:
            # Float32 drops the last bits of the sum, which vary with the partitioning.
            mean_weight = np.float32(learned.outcomes[:, 4].sum() / learned.outcomes[:, 3].sum())
            rows = weighted(rows, np.full(len(classes), 1 / float(mean_weight)))
            start = start.faded(self._fading) if self.job.spec.half_life else start
            coefficients, fresh = learn_once(rows, start, tasks, a_task, self._seed)
            sample = shifted(learned.sample, coefficients.intercepts[0] - start.intercepts[0])
            return self._retuned(replace(learned, coefficients=coefficients, sample=sample), fresh)
        cells, _ = survey.counted(classes)
        if "low" in cells and (cells["low"].min() < 0 or cells["high"].max() > MAX_PROBABILITY):
            learned = replace(learned, are_probabilities=False)
        sampled = partial(_sampled, len(classes), a_task, self._seed)
        return self._retuned(learned, rows.fold(sampled, _joined, tasks=tasks))

    def _retuned(self, learned: Learned, fresh: list[Block]) -> tuple[Learned, list[Notice]]:
        spec, old = self.job.spec, faded(learned.sample, self._fading)
        sample = thinned([old, *fresh], self._a_class, np.random.default_rng(self._seed))
        masses = learned.masses * self._fading + self.class_counts.weights
        learned = replace(learned, sample=sample, masses=masses)
        if (scores := reweighted(sample, masses, learned.classes)) is None:
            return learned, []
        if (goal := self.job.goal_for(learned.classes, masses)) is None:
            return learned, []
        try:
            tuned = tune_scores(scores, goal, bool(spec.classes), trusted=spec.learns)
        except InfeasibleError:
            return learned, [_INFEASIBLE]
        notices = [each for each in tuned.notices if each.code in _OF_THE_SCORES]
        return replace(learned, policy=tuned.policy, solver=tuned.solver), notices

    @property
    def _fading(self) -> float:
        return fading(self.class_counts.rows.sum(), self.job.spec.half_life)

    @property
    def _seed(self) -> int:
        """A seed from the rows so far, since a crash can change which batch a file comes in."""
        return (self.job.spec.seed + int(self.learned.outcomes[:, 3].sum())) % 2**63

    @property
    def _a_class(self) -> int:
        return rows_a_class(len(self.learned.classes), self.job.spec.driver_rows())


def with_places(rows: Rows, seed: int) -> Rows:
    """Return a random order that depends on the rows alone, and in which equal rows are
    spread out.
    """
    inputs = [FEATURES if FEATURES in rows.schema.names else SCORES]
    rows = with_own_keys(rows.map(partial(with_keys, inputs, None, ".")), [CLASS, WEIGHT])
    return RowSplitter(seed, SPLIT, by_id=True).place(rows)


def _sampled(
    classes: int, a_class: int, seed: int, batches: Iterator[pa.RecordBatch]
) -> list[Block]:
    sample: list[Block] = []
    for batch in filter(len, batches):
        scores = score_matrix(batch[SCORES], classes)
        fresh = Block(scores, batch[CLASS].to_numpy(), batch[WEIGHT].to_numpy())
        sample = [thinned([*sample, fresh], a_class, random_for(batch, seed))]
    return sample


def _joined(samples: list[list[Block]]) -> list[Block]:
    return [block for each in samples for block in each]
