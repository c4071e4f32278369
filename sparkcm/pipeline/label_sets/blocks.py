"""Typed rows as the blocks that the core counts. The kernels here run on executors."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from typing import TypeVar

import numpy as np
import pyarrow as pa

from sparkcm.core.arrays import Flags, Floats
from sparkcm.core.errors import DataError, listing
from sparkcm.core.inputs.groups import GROUP_FAULT, MAX_GROUPS
from sparkcm.core.inputs.invalid_rows import WEIGHT_FAULT
from sparkcm.core.inputs.score_arrays import SCORE_FAULT
from sparkcm.core.inputs.sparse_rows import SparseRows, ascending, of_matrix, rows_with
from sparkcm.core.labels import MAX_LABELS, Label, spelt
from sparkcm.core.metrics.label_sets import NO_AND_YES
from sparkcm.core.runtime.batching import merged
from sparkcm.core.scores.blocks import Block
from sparkcm.core.scores.sampling import Sampling
from sparkcm.core.scores.set_blocks import (
    INDICATOR_FAULT,
    PROBABILITY_FAULT,
    Fault,
    SetBlock,
    bad_weights,
    invalid_probabilities,
    passing_rows,
    row_ranges,
)
from sparkcm.core.scores.set_survey import uneven_scores
from sparkcm.core.scores.source import Scores
from sparkcm.learners.scorer import PlainScorer, are_invalid
from sparkcm.pipeline.steps.scores import Surveyed, groups_among
from sparkcm.rows import Rows, Table
from sparkcm.table import cells
from sparkcm.table.columns import (
    BASELINE,
    BASELINE_REVIEW,
    FEATURES,
    GROUP,
    ID,
    KEY,
    LABEL,
    SCORES,
    WEIGHT,
    with_columns,
)
from sparkcm.table.kernels import Summary, rows_at
from sparkcm.table.label_sets import SetLabelType, null_rows, true_labels
from sparkcm.table.labels import indices_among, require_group_type
from sparkcm.table.schema import InputSchema
from sparkcm.table.survey import Origins, group_counts, weights_of
from sparkcm.table.vectors import as_vectors, sparse_rows_of, widths_of, with_nulls

T = TypeVar("T")
Checks = dict[Fault, Flags]


@dataclass(frozen=True, eq=False)
class SetReader:
    """The reader turns the rows of `InputSchema.read_labelled` into blocks."""

    schema: InputSchema
    groups: tuple[Label, ...] = ()
    scorer: PlainScorer | None = None  # without it, rows of features have no scores, or the JVM's

    @property
    def labels(self) -> tuple[Label, ...]:
        """The known labels. If there are none, they are the places in the vectors of scores."""
        assert isinstance(self.schema.label, SetLabelType)
        return self.schema.label.labels

    def valid(self, typed: pa.RecordBatch) -> pa.RecordBatch:
        """Keep the rows that pass every check and have weight, and give each a `WEIGHT`."""
        valid, _ = passing_rows(self.scores(typed)[1] | self._checks(typed, len(self.labels)))
        typed = with_columns(typed, {WEIGHT: weights_of(typed)})
        return rows_at(typed, np.flatnonzero(valid & (weights_of(typed) > 0)))

    def blocks(self, typed: pa.RecordBatch) -> Iterator[SetBlock]:
        """Yield at least one block, of the valid rows and with counts of the others."""
        for piece in self.pieces(typed):
            names, width = piece.schema.names, len(self.labels) or _width(piece[SCORES])
            scores, checks = self.scores(piece, width)
            block = SetBlock(
                scores,
                true_labels(piece),
                np.ascontiguousarray(weights_of(piece)),
                width,
                next((piece[name].to_numpy() for name in (ID, KEY) if name in names), None),
                groups=indices_among(piece[GROUP], self.groups) if self.groups else None,
                rival=true_labels(piece, BASELINE) if BASELINE in names else None,
                rival_reviews=cells.flags(piece[BASELINE_REVIEW])
                if BASELINE_REVIEW in names
                else None,
            )
            yield block.without(checks | self._checks(piece, width))

    def pieces(self, typed: pa.RecordBatch) -> Iterator[pa.RecordBatch]:
        """Cut a batch short enough for a scorer, which gives every label a score."""
        entries_a_row = len(self.labels) if self.scorer else 1
        return (typed[rows] for rows in row_ranges(len(typed), entries_a_row))

    def scores(self, typed: pa.RecordBatch, width: int = 0) -> tuple[SparseRows, Checks]:
        """Return the rows' scores, and the rows whose inputs have each fault."""
        origins = self.schema.origins
        if SCORES in typed.schema.names:
            width, vectors = width or len(self.labels), as_vectors(typed[SCORES])
            rows = ascending(sparse_rows_of(vectors))
            misfits = (widths_of(vectors) != width) | null_rows(vectors)
            if rows.indices.max(initial=0) >= width or rows.indices.min(initial=0) < 0:
                misfits |= rows_with(rows, (rows.indices >= width) | (rows.indices < 0))
            fault = (
                origins.fault
                if self.schema.encoder
                else "There is not one probability for each label"
            )
            return rows, {
                (fault, origins.values): misfits,
                (PROBABILITY_FAULT, origins.values): invalid_probabilities(rows),
            }
        size = self.scorer.width if self.scorer else None
        is_bad = are_invalid(typed[FEATURES], size)
        fault = origins.fault + (f", or not {size:,} in number as in training," if size else "")
        matrix: Floats = np.zeros((len(typed), 0))
        if self.scorer:
            matrix = self.scorer.probabilities(with_nulls(typed[FEATURES], is_bad))
        return of_matrix(matrix), {(fault, origins.values): is_bad}

    def _checks(self, typed: pa.RecordBatch, width: int) -> Checks:
        truth, origins = true_labels(typed), self.schema.origins
        known = listing(map(spelt, self.labels)) or "the places in the vector, from 0"
        missing = INDICATOR_FAULT if self.schema.label.parts else "The list of labels is null"
        is_unknown = (truth.indices < 0) | (truth.indices >= width)
        checks = {
            (missing, origins.label): null_rows(typed[LABEL]),
            (f"A label is not one of those known ({known})", origins.label): rows_with(
                truth, is_unknown
            ),
            (WEIGHT_FAULT, origins.weight): bad_weights(weights_of(typed)),
        }
        if self.groups:
            checks[GROUP_FAULT, origins.group] = indices_among(typed[GROUP], self.groups) < 0
        return checks


@dataclass
class EngineBlocks:
    """The blocks of rows that an engine holds."""

    rows: Rows
    read: Callable[[pa.RecordBatch], Iterable[SetBlock]]  # at least one for each batch
    sampling: Sampling = field(default_factory=Sampling)
    passes: int = 0

    def reduce(self, of: Callable[[SetBlock], T], merge: Callable[[list[T]], T]) -> T:
        self.passes += 1
        return self.rows.reduce(Summary(partial(_of_batch, self.read, of, merge), merge))

    def mapped(self, change: Callable[[SetBlock], SetBlock]) -> "EngineBlocks":
        read = self.read
        return replace(self, read=lambda batch: map(change, read(batch)))

    def pairs(self, label: int | None, groups: tuple[Label, ...]) -> Scores:
        self.passes += 1
        origins = Origins("the labels", "the scores", SCORE_FAULT, "the weights", "the groups")
        rows = (
            self.rows.map(partial(_pairs, self.read, label, groups)).cache().scored(None, origins)
        )
        surveyed = Surveyed.of(rows, origins.group if groups else None, False, groups)
        return surveyed.scores(NO_AND_YES, self.sampling)


def groups_of(
    typed: Rows, schema: InputSchema, skip: bool, known: tuple[Label, ...] = ()
) -> tuple[Label, ...]:
    """Return a rule's `known` groups, or else those of the rows. With groups it takes a pass."""
    if schema.group is None:
        return ()
    require_group_type(typed.schema.field(GROUP).type, known, schema.origins.group)
    counts = typed.select([LABEL, GROUP]).reduce(group_counts(MAX_GROUPS))
    return groups_among(counts, known, schema.origins.group, skip)


def with_sets(table: Table) -> Table:
    """Return a LIBSVM table with a list of labels in each row, and any other as it is."""
    return (
        table
        if table.label_sets is None
        else replace(table, rows=table.label_sets, label_sets=None)
    )


def _of_batch(
    read: Callable[[pa.RecordBatch], Iterable[SetBlock]],
    of: Callable[[SetBlock], T],
    merge: Callable[[list[T]], T],
    batch: pa.RecordBatch,
) -> T:
    return merged(map(of, read(batch)), merge)[0]


def _pairs(
    read: Callable[[pa.RecordBatch], Iterable[SetBlock]],
    label: int | None,
    groups: tuple[Label, ...],
    batch: pa.RecordBatch,
) -> pa.RecordBatch:
    rows = Block.joined([each.pairs(label) for each in read(batch)])
    columns = {LABEL: rows.labels.astype(np.int64), SCORES: rows.scores[:, 0], WEIGHT: rows.weights}
    columns |= {} if rows.ids is None else {ID: rows.ids}
    return pa.record_batch(
        columns | ({GROUP: pa.array(groups).take(rows.groups)} if groups else {})
    )


def _width(vectors: pa.StructArray) -> int:
    """Return the one length of the vectors, or 0 if no row tells."""
    widths = widths_of(vectors)[~null_rows(vectors)]
    if len(widths) and widths.min() < widths.max():
        raise uneven_scores(int(widths.min()), int(widths.max()))
    if (width := int(widths.max(initial=0))) > MAX_LABELS:
        raise DataError(
            f"The vectors of scores have {width:,} entries, and the limit is {MAX_LABELS:,} "
            "labels. Give them the number of labels as their size."
        )
    return width
