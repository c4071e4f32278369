"""A table's columns as sets of labels and sparse scores. All of it runs on executors."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sparkcm.core.arrays import Flags, Floats, Ints
from sparkcm.core.errors import DataError, listing
from sparkcm.core.invalid import WEIGHT_FAULT
from sparkcm.core.labels import Label, spelt
from sparkcm.learners.scorer import are_invalid
from sparkcm.multilabel.blocks import (
    INDICATOR_FAULT,
    MAX_LABELS,
    SCORE_FAULT,
    Block,
    Fault,
    ascending,
    bad_weights,
    invalid_scores,
    label_sets,
    of_matrix,
    row_ranges,
    rows_with,
    valid_rows,
)
from sparkcm.multilabel.counting import uneven_scores
from sparkcm.multilabel.logistic import Marginals, true_labels
from sparkcm.table import cells
from sparkcm.table.columns import (
    FEATURES,
    KEY,
    LABEL,
    SCORES,
    TIME,
    WEIGHT,
    column_of,
    columns_of,
    where,
)
from sparkcm.table.kernels import Summary, rows_at
from sparkcm.table.labels import LabelType, indices_among, kind_of, plain_labels
from sparkcm.table.schema import InputSchema
from sparkcm.table.scores import read_numbers, read_scores
from sparkcm.table.sparse_rows import SparseRows
from sparkcm.table.vectors import as_vectors, is_vector, lists, offsets_of, widths_of, with_nulls

_APART = "\x1f"
_QUOTED, _NUMBERS = r"""^\[\s*["']""", r"^\[[-\d\s,.]*\]$"

Checks = dict[Fault, Flags]


def as_sets(column: pa.Array, name: str) -> pa.ListArray:
    """A list of labels for each row. Text has commas between them, or is a printed list."""
    if pa.types.is_list(column.type):
        if column.type.value_type == pa.string():
            return lists(offsets_of(column), cells.trimmed(column.flatten()), _nulls(column))
        values = plain_labels(column.flatten(), name, "label")
        return lists(offsets_of(column), values, _nulls(column))
    if column.type != pa.string():
        values = plain_labels(column, name, "label")
        return lists(np.r_[0, np.cumsum(~_nulls(values))], values.drop_null(), _nulls(values))
    distinct = cells.trimmed(column).dictionary_encode()
    texts = distinct.dictionary

    def split(ends: str, between: str) -> pa.Array:
        return pc.replace_substring_regex(
            pc.replace_substring_regex(texts, ends, ""), between, _APART
        )

    quoted = split(rf"""{_QUOTED}|["']\s*\]$""", r"""["'](\s*,\s*|\s+)["']""")
    numbers, plain = split(r"^\[|\]$", r"[\s,]"), pc.replace_substring(texts, ",", _APART)
    plain = pc.replace_substring_regex(plain, r"^\[([^\[\]]*)\]$", r"\1")
    texts = pc.if_else(
        pc.match_substring_regex(texts, _QUOTED),
        quoted,
        pc.if_else(pc.match_substring_regex(texts, _NUMBERS), numbers, plain),
    )
    parts = pc.split_pattern(texts, _APART)
    words = cells.trimmed(parts.flatten())
    kept = np.flatnonzero(cells.flags(pc.not_equal(words, "")))
    return lists(kept.searchsorted(offsets_of(parts)), words.take(kept)).take(distinct.indices)


def distinct_labels(name: str) -> Summary[pa.Array]:
    """Of a column of sets. It stops at one more than the limit."""

    def first(parts: list[pa.Array]) -> pa.Array:
        return pc.unique(pa.concat_arrays(parts)).drop_null().sort()[: MAX_LABELS + 1]

    return Summary(lambda x: first([as_sets(column_of(x, name, "label"), name).flatten()]), first)


@dataclass(frozen=True, eq=False)
class Reader:
    """Raw rows become typed ones, and those become blocks."""

    schema: InputSchema
    columns: Sequence[str]  # one of sets, or one of 0 and 1 for each label
    labels: Sequence[Label]  # if empty, they are the places in the vectors of scores
    scorer: Marginals | None = None

    def inputs(self, batch: pa.RecordBatch) -> dict[str, pa.Array]:
        """`FEATURES` or `SCORES`, as vectors."""
        schema = self.schema
        if schema.encoder:
            return schema.read_inputs(batch)
        if len(schema.scores) > 1:
            return {SCORES: as_vectors(read_scores(batch, schema.scores, schema.decimal))}
        column = column_of(batch, schema.scores[0], "score")
        if not (is_vector(column.type) or column.type == pa.null()):
            raise DataError(
                f"The score column '{schema.scores[0]}' is of type {column.type}. Several labels "
                "a row need a column for each label, or one column of vectors or arrays."
            )
        return {SCORES: as_vectors(column)}

    def typed(self, batch: pa.RecordBatch) -> pa.RecordBatch:
        """Only our own columns are left. `LABEL` lists places, with −1 for an unknown label."""
        weights: Floats = np.ones(len(batch))
        if weight := self.schema.weight:
            column = column_of(batch, weight, "weight")
            weights = read_numbers(column, weight, "weight", self.schema.decimal)
        columns = {LABEL: self.sets(batch), WEIGHT: pa.array(weights)} | self.inputs(batch)
        return pa.record_batch(
            columns | {x: batch[x] for x in (KEY, TIME) if x in batch.schema.names}
        )

    def sets(self, batch: pa.RecordBatch) -> pa.ListArray:
        """The places of each row's labels, in order and each once; null if they are missing."""
        columns = columns_of(batch, self.columns, "label")
        if len(columns) > 1:
            matrix = np.column_stack(cells.number_columns(columns, self.schema.decimal or "."))
            is_bad = ((matrix != 0) & (matrix != 1)).any(axis=1)
            rows = of_matrix((matrix == 1) & ~is_bad[:, None])
            return lists(rows.offsets, rows.indices, is_bad)
        sets = as_sets(columns[0], self.columns[0])
        rows = ascending(label_sets(offsets_of(sets), self._places(sets.flatten())))
        return lists(rows.offsets, rows.indices, _nulls(sets))

    def valid(self, typed: pa.RecordBatch) -> pa.RecordBatch:
        """The rows that pass every check, and have weight."""
        valid, _ = valid_rows(self._checks(typed, self.scores(typed)[1], len(self.labels)))
        return rows_at(typed, np.flatnonzero(valid & (typed[WEIGHT].to_numpy() > 0)))

    def blocks(self, typed: pa.RecordBatch) -> Iterator[Block]:
        for piece in self.pieces(typed):
            width = len(self.labels) or _width(piece[SCORES])
            scores, checks = self.scores(piece, width)
            ids = piece[KEY].to_numpy() if KEY in piece.schema.names else None
            block = Block(scores, true_labels(piece), piece[WEIGHT].to_numpy(), width, ids)
            yield block.without(self._checks(piece, checks, width))

    def pieces(self, typed: pa.RecordBatch) -> Iterator[pa.RecordBatch]:
        """A scorer gives every label a score, so it takes few rows at a time."""
        entries_a_row = len(self.labels) if self.scorer else 1
        return (typed[rows] for rows in row_ranges(len(typed), entries_a_row))

    def scores(self, typed: pa.RecordBatch, width: int = 0) -> tuple[SparseRows, Checks]:
        """Rows of features have no scores until there is a scorer."""
        origins = self.schema.origins
        if not self.schema.encoder:
            width = width or len(self.labels)
            rows = ascending(SparseRows.from_arrow(typed[SCORES]))
            misfits = (widths_of(typed[SCORES]) != width) | _nulls(typed[SCORES])
            if rows.indices.max(initial=0) >= width or rows.indices.min(initial=0) < 0:
                misfits |= rows_with(rows, (rows.indices >= width) | (rows.indices < 0))
            return rows, {
                ("There is not one probability for each label", origins.values): misfits,
                (SCORE_FAULT, origins.values): invalid_scores(rows),
            }
        size = self.scorer.linear.width if self.scorer else None
        is_bad = are_invalid(typed[FEATURES], size)
        fault = origins.fault + (f", or not {size:,} in number as in training," if size else "")
        matrix: Floats = np.zeros((len(typed), 0))
        if self.scorer:
            matrix = self.scorer(with_nulls(typed[FEATURES], is_bad))
        return of_matrix(matrix), {(fault, origins.values): is_bad}

    def _checks(self, typed: pa.RecordBatch, of_inputs: Checks, width: int) -> Checks:
        truth, place = true_labels(typed), where(*self.columns)
        known = listing(map(spelt, self.labels)) or "the places in the vector, from 0"
        missing = INDICATOR_FAULT if len(self.columns) > 1 else "The list of labels is null"
        is_unknown = (truth.indices < 0) | (truth.indices >= width)
        return of_inputs | {
            (missing, place): _nulls(typed[LABEL]),
            (f"A label is not one of those known ({known})", place): rows_with(truth, is_unknown),
            (WEIGHT_FAULT, self.schema.origins.weight): bad_weights(typed[WEIGHT].to_numpy()),
        }

    def _places(self, values: pa.Array) -> Ints:
        if not self.labels:
            numbers = cells.doubles(values)
            return np.where((numbers >= 0) & (numbers < 2**31), numbers, -1).astype(np.int32)
        kind = LabelType(LABEL, kind_of(self._known.type))
        return indices_among(kind.read(pa.record_batch({LABEL: values}), "."), self._known)

    @cached_property
    def _known(self) -> pa.Array:
        return pa.array(self.labels)


def _nulls(column: pa.Array) -> Flags:
    return cells.flags(column.is_null())


def _width(vectors: pa.StructArray) -> int:
    """0 if no row tells."""
    widths = widths_of(vectors)[~_nulls(vectors)]
    if len(widths) and widths.min() < widths.max():
        raise uneven_scores(int(widths.min()), int(widths.max()))
    if (width := int(widths.max(initial=0))) > MAX_LABELS:
        raise DataError(
            f"The vectors of scores have {width:,} entries, and the limit is {MAX_LABELS:,} "
            "labels. Give them the number of labels as their size."
        )
    return width
