"""Logistic regression in one pass: each task learns its rows, and their updates are merged."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np
import pyarrow as pa

from sparkcm.core.arrays import Floats, tally
from sparkcm.core.inputs.sparse_rows import SparseRows
from sparkcm.core.scores.blocks import Block
from sparkcm.core.scores.reservoir import thinned
from sparkcm.learners.adagrad import USUAL_SLOTS, Coefficients, Learning
from sparkcm.learners.linear import LinearScorer, without_class_weights
from sparkcm.learners.training import FIXED_ORDER, Judge, Recipe, TrainingRows, between, weighted
from sparkcm.rows import Rows
from sparkcm.table.columns import CLASS, FEATURES, PLACE, WEIGHT
from sparkcm.table.kernels import Summary, added, first_rows, together
from sparkcm.table.vectors import sparse_rows_of

_CENTRING_ROWS = 2_000
_FEWEST_ROWS_A_TASK = 100_000  # averaging the work of tasks with fewer would waste their rows
_STRETCH, _SORTED = 1_000, 0.02
# Many features are learned in slots of their own, but only the strongest travel and are saved.
_MOST_SLOTS, _MOST_KEPT = 2**25, 2**22

Learned = tuple[Coefficients, list[Block]]


@dataclass(frozen=True)
class Layout:
    """What one pass needs to know of the rows beforehand."""

    is_by_class: bool  # a row's position tells much of its class, so the last would be learned last
    highest: int  # of the features' indices

    @staticmethod
    def of(training: TrainingRows) -> "Layout":
        summary = together(added(_squared_means), Summary[int](_highest_index, max))
        squares, highest = training.rows.reduce(summary)
        labels, shares = np.arange(training.classes), training.class_counts.rows / training.count
        mean = shares @ labels
        variance, between_stretches = (
            x - mean**2 for x in (shares @ labels**2, squares / training.count)
        )
        return Layout(bool(between_stretches > _SORTED * variance), highest)

    @property
    def slots(self) -> int:
        """The slots that it takes for each feature to have its own."""
        return 1 << self.highest.bit_length()


def online(training: TrainingRows, share: float, judge: Judge) -> Recipe:
    layout = Layout(False, 0) if training.is_sorted else Layout.of(training)
    sample = None
    if training.driver_rows and (training.is_sorted or not training.is_sparse):  # worth a pass
        early = between(training.rows, 0, min(share, 2 * _CENTRING_ROWS / training.count))
        sample = centring_rows(early, training.driver_rows)
    slots = min(max(layout.slots, USUAL_SLOTS), _MOST_SLOTS)
    blank = Coefficients.blank(training.outputs, sample, slots)
    return one_pass(training, blank, layout.is_by_class, judge.favours_balance, _MOST_KEPT)


def one_pass(
    training: TrainingRows, blank: Coefficients, must_shuffle: bool, balanced: bool, most: int = 0
) -> Recipe:
    tasks = min(training.rows.engine.cores, training.count // _FEWEST_ROWS_A_TASK + 1)

    def fit(rows: Rows, class_weights: Floats) -> LinearScorer:
        rows = weighted(rows.nearest(), class_weights)
        rows = rows.sort(FIXED_ORDER, tasks) if must_shuffle else rows
        learned, _ = learn_once(rows, blank, tasks, most=most)
        return as_scorer(learned, None if training.is_sparse else training.width, class_weights)

    summary = "logistic regression in one pass of AdaGrad"
    if balanced:
        summary += ", balanced class weights"
    choices = {"name": "online", "method": "AdaGrad", "balanced": balanced}
    return Recipe(fit, training.class_weights(balanced), summary, choices)


def learn_once(
    rows: Rows, start: Coefficients, tasks: int, a_class: int = 0, seed: int = 0, most: int = 0
) -> tuple[Coefficients, list[Block]]:
    """Learn in one pass over `CLASS`, `FEATURES`, `WEIGHT` and `PLACE`.

    Each task also keeps up to `a_class` rows of each class, with the scores that they had before
    they were learned from. Later rows weigh more, since their scores are more like the last.
    With `most`, no more features than that are kept.
    """
    most = most or start.slots
    learn, merge = partial(_learn, start, a_class, seed, most), partial(_merged, start, most)
    return rows.fold(learn, merge, tasks=tasks)


def as_scorer(
    learned: Coefficients, width: int | None = None, class_weights: Floats | None = None
) -> LinearScorer:
    weights, intercepts = learned.as_linear()
    if class_weights is not None:
        intercepts[:] = without_class_weights(intercepts, class_weights)
    return LinearScorer(learned.kept, weights, intercepts, False, learned.slots, width)


def centring_rows(rows: Rows, most: int) -> SparseRows:
    """Return a few vectors to standardise by."""
    table = rows.reduce(first_rows(FIXED_ORDER, min(most, _CENTRING_ROWS)))
    return sparse_rows_of(table[FEATURES].combine_chunks())


def random_for(batch: pa.RecordBatch, seed: int) -> np.random.Generator:
    """Return a stream of its own for each batch of rows that are in a fixed order."""
    return np.random.default_rng([seed, int(batch[PLACE][0].as_py() * 2**53)])


def _learn(
    start: Coefficients, a_class: int, seed: int, most: int, batches: Iterator[pa.RecordBatch]
) -> Learned:
    learning, seen = Learning(start), 0
    sample: list[Block] = []
    for batch in filter(len, batches):
        labels, weights = batch[CLASS].to_numpy(), batch[WEIGHT].to_numpy()
        scores = learning.learn(sparse_rows_of(batch[FEATURES]), labels, weights)
        if a_class:
            fresh = Block(
                scores, labels, weights * (start.sizes[0] + seen + np.arange(len(batch)) + 1)
            )
            sample = [thinned([*sample, fresh], a_class, random_for(batch, seed))]
        seen += len(batch)
    return learning.coefficients().strongest(most), sample


def _merged(start: Coefficients, most: int, parts: list[Learned]) -> Learned:
    learners, samples = zip(*parts, strict=True)
    return start.merged(learners).strongest(most), [block for each in samples for block in each]


def _squared_means(batch: pa.RecordBatch) -> float:
    stretches = np.arange(len(batch)) // _STRETCH
    return float((tally(stretches, batch[CLASS]) ** 2 / tally(stretches, None)).sum())


def _highest_index(batch: pa.RecordBatch) -> int:
    return int(sparse_rows_of(batch[FEATURES]).indices.max(initial=0))
