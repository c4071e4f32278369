"""Learn each label's probability, and score every tuning row by a model that never saw it."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from sparkcm.core.errors import DataError, counted
from sparkcm.core.notices import Notice
from sparkcm.engines.rows import Rows
from sparkcm.files.libsvm import VECTOR_SIZE
from sparkcm.learners.compaction import fit_compaction
from sparkcm.learners.kept_features import KeptFeatures
from sparkcm.learners.linear import Linear, LinearScorer
from sparkcm.learners.training import NARROW, between
from sparkcm.multilabel.blocks import Block, EngineBlocks
from sparkcm.multilabel.columns import Reader
from sparkcm.multilabel.counting import Survey
from sparkcm.multilabel.logistic import Marginals, Objective
from sparkcm.pipeline.schedule import Schedule
from sparkcm.pipeline.spec import DRIVER_ROWS, Spec
from sparkcm.pipeline.split import RowSplitter
from sparkcm.pipeline.times import latest_last
from sparkcm.table.columns import CLASS, FEATURES, LABEL, PLACE, TIME, WEIGHT, with_columns
from sparkcm.table.hashing import SPLIT
from sparkcm.table.kernels import Summary, rows_at
from sparkcm.table.keys import content_keys
from sparkcm.table.vectors import dense_vectors, lists, offsets_of, widths_of

MAX_LEARNED_LABELS = 2_000
SET = LABEL + "_hash"  # puts copies of a row that differ in their labels in an order
_CONTENT = FEATURES + "_hash"  # and this, the rows of one id

_CROSS_FIT_ROWS, _ENOUGH_TUNING_ROWS = 100_000, 500_000
_WORK_FOR_FIVE_FOLDS = 10_000_000
_PILOT_WORK, _FEWEST_PILOT_ROWS = 200_000_000, 2_000  # work is stored values × labels
_FIRST_STRENGTH, _STEP, _MOST_STEPS = 30.0, 10**0.5, 9
_ITERATIONS, _PATH_ITERATIONS = 60, 20
_DENSE_SHARE = 0.3


@dataclass(frozen=True)
class Learned:
    scorer: LinearScorer
    held_out: EngineBlocks
    facts: dict[str, Any]
    notices: list[Notice]


def learn(typed: Rows, reader: Reader, survey: Survey, spec: Spec) -> Learned:
    """`typed` has keys, and `survey` is of its valid rows."""
    labels, rows = len(reader.labels), typed.map(reader.valid)
    limit, way_out = rows.engine.coefficient_limit()
    widths = rows.reduce(Summary(_widths, lambda parts: set(sorted(set().union(*parts))[:2])))
    if len(widths) > 1:
        raise DataError(
            f"The vectors of features differ in length, such as {min(widths):,} and "
            f"{max(widths):,}. Make them alike."
        )
    compaction, width = fit_compaction(rows, max(limit // labels, 1)), widths.pop()
    features, entries = KeptFeatures(compaction.kept), int(compaction.counts.sum())
    is_dense = entries >= _DENSE_SHARE * survey.rows * features.width
    rows, schedule = _placed(rows, spec, survey, entries * labels)
    scale = survey.rows / survey.weight  # so that a penalty means the same whatever the weights
    examples = rows.map(partial(_examples, features, is_dense, scale)).cache()
    fit = partial(Objective.of, width=features.width, labels=labels)

    share = min(max(_PILOT_WORK / max(entries * labels, 1), _FEWEST_PILOT_ROWS / survey.rows), 1)
    pilot = between(examples, 0, share).cache() if share < 1 else examples
    parts = [between(pilot.nearest(), share * 2 / 3, 1, inside) for inside in (False, True)]
    start, standardised = None, is_dense or features.width <= NARROW
    if spec.reg_param is not None:
        strength, standardised = spec.reg_param * survey.rows, True
    elif any(part.is_empty() for part in parts):
        raise _too_few(survey)
    else:
        path = (fit(part, standardised=standardised) for part in parts)
        strength, start = _best_strength(*path)

    def fitted(part: Rows, start: Linear | None) -> tuple[Linear, LinearScorer]:
        if part.is_empty():
            raise _too_few(survey)
        found = fit(part, standardised=standardised).minimum(strength, _ITERATIONS, start)
        coefficients, size = found.coefficients[:, : len(features.kept)], width % VECTOR_SIZE
        return found, LinearScorer(
            features.kept, coefficients, found.intercepts, dense_width=size or None
        )

    # A fold never starts from a model that saw its rows, which would leak their labels.
    ranges, near, readers = schedule.ranges, examples.nearest(), []
    for low, high in ranges:
        is_unseen = low >= share * 2 / 3
        found, scorer = fitted(between(near, low, high, False), start if is_unseen else None)
        readers.append((low, high, replace(reader, scorer=Marginals(scorer))))
    if schedule.folds:
        _, scorer = fitted(near, found)
    notices = []
    if compaction.dropped:
        message = (
            f"Left out the {compaction.dropped:,} rarest of {compaction.seen:,} features, since "
            f"{labels:,} labels have a coefficient for each. {way_out}"
        )
        notices.append(Notice("dropped_features", message))
    summary = f"logistic regression for each of {labels:,} labels, penalty {strength:.3g}"
    facts = {
        "name": "linear",
        "penalty": strength,
        "standardised": standardised,
        "features_seen": compaction.seen,
        "features_kept": len(features.kept),
        "holdout": schedule.holdout,
        "folds": schedule.folds,
        "summary": f"{summary}; {schedule}",
    }
    return Learned(scorer, EngineBlocks(rows, partial(_held_out, readers)), facts, notices)


def with_strata(sets: pa.ListArray, batch: pa.RecordBatch) -> pa.RecordBatch:
    """What `RowSplitter` needs. Sets are too many to keep each in proportion."""
    hashes = content_keys([LABEL], ".", pa.record_batch({LABEL: _from_one(sets)}))
    return with_columns(batch, {CLASS: np.zeros(len(batch), np.int32), SET: hashes})


def _from_one(sets: pa.ListArray) -> pa.ListArray:
    """A vector's hash passes over its zeros."""
    return lists(offsets_of(sets), sets.flatten().to_numpy() + 2.0)


def _placed(rows: Rows, spec: Spec, survey: Survey, work: int) -> tuple[Rows, Schedule]:
    order = [SET, WEIGHT, *([TIME] if spec.time_col else [])]
    rows = rows.map(lambda batch: with_strata(batch[LABEL], batch))
    rows = RowSplitter(spec.seed, SPLIT, bool(spec.id_col), order, label=SET).place(rows)
    if survey.rows <= DRIVER_ROWS:  # then the fit does not depend on how the rows came
        rows = rows.map(_with_content).sort([PLACE, _CONTENT, *order]).cache()
    schedule = Schedule(spec.holdout, spec.folds)
    if spec.holdout is None and spec.folds is None:
        # A refitted model's scores might miss the constraints.
        may_refit = not (spec.constraints or spec.time_col)
        if survey.rows <= _CROSS_FIT_ROWS:
            folds = 5 if work <= _WORK_FOR_FIVE_FOLDS else 3
            schedule = Schedule(folds=folds) if may_refit else Schedule(holdout=0.3)
        else:
            share = np.clip(_ENOUGH_TUNING_ROWS / survey.rows, 0.05, 0.2)
            schedule = Schedule(holdout=round(float(share), 2))
    if spec.time_col:
        rows, holdout = latest_last(rows, schedule.holdout or 0, spec.time_col)
        schedule = Schedule(holdout)
    return rows, schedule


def _with_content(batch: pa.RecordBatch) -> pa.RecordBatch:
    return with_columns(batch, {_CONTENT: content_keys([FEATURES], ".", batch)})


def _best_strength(learning: Objective, judging: Objective) -> tuple[float, Linear]:
    """Down a path of penalties, or else up it, for as long as the held-out log loss falls."""

    def tried(strength: float, start: Linear | None) -> tuple[float, float, Linear]:
        found = learning.minimum(strength, _PATH_ITERATIONS, start)
        return judging.loss(found), strength, found

    best = tried(_FIRST_STRENGTH, None)
    for step in (1 / _STEP, _STEP):
        for _ in range(_MOST_STEPS):
            if not (other := tried(best[1] * step, best[2]))[0] < best[0]:
                break
            best = other
        if best[1] != _FIRST_STRENGTH:
            break
    return best[1:]


def _held_out(readers: list[tuple[float, float, Reader]], batch: pa.RecordBatch) -> Iterator[Block]:
    places = batch[PLACE].to_numpy()
    for low, high, reader in readers:
        yield from reader.blocks(rows_at(batch, np.flatnonzero((places >= low) & (places < high))))


def _examples(
    features: KeptFeatures, is_dense: bool, scale: float, batch: pa.RecordBatch
) -> pa.RecordBatch:
    rows, width = features.rows(batch[FEATURES]), features.width
    vectors = dense_vectors(rows.to_matrix(width)) if is_dense else rows.to_arrow(width)
    columns = {FEATURES: vectors, WEIGHT: batch[WEIGHT].to_numpy() * scale}
    return with_columns(batch.select([LABEL, PLACE]), columns)


def _widths(batch: pa.RecordBatch) -> set[int]:
    return set(np.unique(widths_of(batch[FEATURES]))[:2].tolist())


def _too_few(survey: Survey) -> DataError:
    return DataError(
        f"After the split of {counted(survey.rows, 'row')}, none is left to learn from or to "
        "judge by. Add rows that differ in their features or in idCol."
    )
