"""Logistic regression in one pass: each task learns its rows, and their updates are merged."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import pyarrow as pa

from sparkcm.core.arrays import Floats, tally
from sparkcm.core.scores.blocks import Block
from sparkcm.core.scores.reservoir import thinned
from sparkcm.engines.rows import Rows
from sparkcm.learners.adagrad import Coefficients, Learning, Update
from sparkcm.learners.linear import LinearScorer, without_class_weights
from sparkcm.learners.training import FIXED_ORDER, Judge, Recipe, TrainingRows, between, weighted
from sparkcm.table.columns import CLASS, FEATURES, PLACE, WEIGHT
from sparkcm.table.kernels import added, first_rows
from sparkcm.table.sparse_rows import SparseRows

_CENTRING_ROWS = 2_000
_FEWEST_ROWS_A_TASK = 100_000  # averaging the work of tasks with fewer would waste their rows
_STRETCH, _SORTED = 1_000, 0.02

Learned = tuple[Update, list[Block]]


def online(training: TrainingRows, share: float, judge: Judge) -> Recipe:
    tasks = min(training.rows.engine.cores, training.count // _FEWEST_ROWS_A_TASK + 1)
    must_shuffle = not training.is_sorted and _is_sorted_by_class(training)
    sample = None
    if training.driver_rows and (training.is_sorted or not training.is_sparse):  # worth a pass
        early = between(training.rows, 0, min(share, 2 * _CENTRING_ROWS / training.count))
        sample = centring_rows(early, training.driver_rows)
    blank = Coefficients.blank(1 if training.classes == 2 else training.classes, sample)

    def fit(rows: Rows, class_weights: Floats) -> LinearScorer:
        rows = weighted(rows.nearest(), class_weights)
        learned, _ = learn_once(
            rows.sort(FIXED_ORDER, tasks) if must_shuffle else rows, blank, tasks
        )
        return as_scorer(learned, None if training.is_sparse else training.width, class_weights)

    summary = "logistic regression in one pass of AdaGrad"
    if judge.favours_balance:
        summary += ", balanced class weights"
    choices = {"name": "online", "balanced": judge.favours_balance}
    return Recipe(fit, training.class_weights(judge.favours_balance), summary, choices)


def learn_once(
    rows: Rows, start: Coefficients, tasks: int, a_class: int = 0, seed: int = 0
) -> tuple[Coefficients, list[Block]]:
    """Over `CLASS`, `FEATURES`, `WEIGHT` and `PLACE`.

    Each task also keeps up to `a_class` rows of each class, with the scores that they had before
    they were learned from. Later rows weigh more, since their scores are more like the last.
    """
    update, samples = rows.fold(partial(_learn, start, a_class, seed), _merged, tasks=tasks)
    return start.plus(update), samples


def as_scorer(
    learned: Coefficients, width: int | None = None, class_weights: Floats | None = None
) -> LinearScorer:
    weights, intercepts = learned.as_linear()
    if class_weights is not None:
        intercepts = without_class_weights(intercepts, class_weights)
    return LinearScorer(learned.kept, weights, intercepts, False, learned.slots, width)


def centring_rows(rows: Rows, most: int) -> SparseRows:
    """A few vectors to standardise by."""
    table = rows.reduce(first_rows(FIXED_ORDER, min(most, _CENTRING_ROWS)))
    return SparseRows.from_arrow(table[FEATURES].combine_chunks())


def random_for(batch: pa.RecordBatch, seed: int) -> np.random.Generator:
    """A stream of its own for each batch of rows that are in a fixed order."""
    return np.random.default_rng([seed, int(batch[PLACE][0].as_py() * 2**53)])


def _learn(
    start: Coefficients, a_class: int, seed: int, batches: Iterator[pa.RecordBatch]
) -> Learned:
    learning, seen = Learning(start), 0
    sample: list[Block] = []
    for batch in filter(len, batches):
        labels, weights = batch[CLASS].to_numpy(), batch[WEIGHT].to_numpy()
        scores = learning.learn(SparseRows.from_arrow(batch[FEATURES]), labels, weights)
        if a_class:
            fresh = Block(
                scores, labels, weights * (start.sizes[0] + seen + np.arange(len(batch)) + 1)
            )
            sample = [thinned([*sample, fresh], a_class, random_for(batch, seed))]
        seen += len(batch)
    return learning.update(), sample


def _merged(parts: list[Learned]) -> Learned:
    updates, samples = zip(*parts, strict=True)
    return Update.merged(updates), [block for each in samples for block in each]


def _is_sorted_by_class(training: TrainingRows) -> bool:
    """Does a row's position tell much of its class? Then the last class would be learned last."""

    def squared_means(batch: pa.RecordBatch) -> float:
        stretches = np.arange(len(batch)) // _STRETCH
        return float((tally(stretches, batch[CLASS]) ** 2 / tally(stretches, None)).sum())

    labels, shares = np.arange(training.classes), training.class_counts.rows / training.count
    between_stretches = training.rows.reduce(added(squared_means)) / training.count
    mean = shares @ labels
    return bool(between_stretches - mean**2 > _SORTED * (shares @ labels**2 - mean**2))
