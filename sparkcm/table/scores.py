"""Columns of scores in any layout, brought to one double or one list of doubles a row."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from sparkcm.core.arrays import Flags, Floats, Ints
from sparkcm.core.errors import DataError, OptionError
from sparkcm.core.inputs.score_arrays import invalid_scores
from sparkcm.core.inputs.score_form import Layout, ScoreForm
from sparkcm.core.labels import Classes
from sparkcm.table import cells
from sparkcm.table.columns import column_of, columns_of, where
from sparkcm.table.named_scores import NamedScores, layout_of
from sparkcm.table.vectors import (
    as_vectors,
    is_sparse,
    is_vector,
    lengths_of,
    lists,
    matrix_lists,
    sparse_rows_of,
    stored_values,
    widths_of,
)


@dataclass(frozen=True)
class ScoreReading:
    """How scores that are not plain probabilities are converted. It follows from the rule."""

    form: ScoreForm
    classes: Classes

    def read(
        self, batch: pa.RecordBatch, names: Sequence[str], labels: str | None, decimal: str | None
    ) -> pa.Array:
        form, classes = self.form, self.classes
        if named := named_scores(batch, names, labels, decimal):
            return matrix_lists(named.probabilities(classes, form.other, form.logits))
        scores = read_scores(batch, names, decimal)
        if is_one_score(scores.type):
            return pa.array(form.probabilities(score_matrix(scores, 1), len(classes))[:, 0])
        matrix, widths = np.full((len(batch), len(classes)), np.nan), lengths_of(scores)
        for width in {len(classes), len(classes) - (form.other is not None)}:
            given = score_matrix(scores.filter(widths == width), width)
            matrix[widths == width] = form.probabilities(given, len(classes))
        return matrix_lists(matrix)


def named_scores(
    batch: pa.RecordBatch, names: Sequence[str], labels: str | None, decimal: str | None
) -> NamedScores | None:
    """Return the scores with their names, or None if they have none."""
    if given_layout(batch, names, labels) is None:
        return None
    beside = column_of(batch, labels, "score label") if labels else None
    return NamedScores.of(
        column_of(batch, names[0], "score"), beside, where(*names), decimal or "."
    )


def given_layout(batch: pa.RecordBatch, names: Sequence[str], labels: str | None) -> Layout | None:
    if labels and len(names) > 1:
        raise OptionError("score_labels goes with one column of scores. Name just that one.")
    kind = column_of(batch, names[0], "score").type
    beside = column_of(batch, labels, "score label").type if labels else None
    return layout_of(kind, beside) if len(names) == 1 else None


def read_scores(batch: pa.RecordBatch, names: Sequence[str], decimal: str | None) -> pa.Array:
    """Read the scores. Without a `decimal` mark, text is refused."""
    columns = columns_of(batch, names, "probability" if decimal is None else "score")
    if len(columns) == 1 and is_vector(columns[0].type):
        return _as_lists(as_vectors(columns[0]))
    values = [
        read_numbers(column, name, "probability", decimal)
        for name, column in zip(names, columns, strict=True)
    ]
    return pa.array(values[0]) if len(values) == 1 else matrix_lists(np.column_stack(values))


def read_numbers(column: pa.Array, name: str, role: str, decimal: str | None) -> Floats:
    is_text = column.type == pa.string() and decimal is not None
    if not (is_text or cells.is_number(column.type) or column.type == pa.null()):
        raise DataError(
            f"The {role} column '{name}' is of type {column.type}. Cast it to a number."
        )
    return cells.numbers(column, decimal or ".")


def is_one_score(kind: pa.DataType) -> bool:
    return not pa.types.is_list(kind)


def score_widths(scores: pa.Array) -> Ints:
    return np.ones(len(scores), np.int32) if is_one_score(scores.type) else lengths_of(scores)


def score_matrix(scores: pa.Array, width: int) -> Floats:
    """Return the scores as a matrix. A row that is null or of another width is all NaN."""
    if is_one_score(scores.type):
        return cells.doubles(scores)[:, None]
    if (fits := lengths_of(scores) == width).all():
        return cells.doubles(scores.flatten()).reshape(len(scores), width)
    matrix = np.full((len(scores), width), np.nan)
    matrix[fits] = score_matrix(scores.filter(fits), width)
    return matrix


def are_valid(scores: pa.Array) -> Flags:
    """Mark the rows whose scores are valid, whatever their width."""
    if is_one_score(scores.type):
        return ~invalid_scores(score_matrix(scores, 1))
    widths, valid = score_widths(scores), np.full(len(scores), False)
    for width in np.flatnonzero(np.bincount(widths)[1:]) + 1:
        chosen = widths == width
        rows = scores if chosen.all() else scores.filter(chosen)
        valid[chosen] = ~invalid_scores(score_matrix(rows, int(width)))
    return valid


def _as_lists(vectors: pa.StructArray) -> pa.ListArray:
    """Make the vectors dense. They have a probability for each class, so they are short."""
    if not is_sparse(vectors).any():
        return stored_values(vectors).cast(pa.list_(pa.float64()))
    rows, widths = sparse_rows_of(vectors), widths_of(vectors)
    if widths.sum(dtype=np.int64) >= 2**31:
        raise DataError(
            f"The vectors of scores have up to {widths.max():,} entries, so they are not the "
            "probabilities of classes. Name the column that holds those."
        )
    offsets = np.r_[0, np.cumsum(widths)]
    values = np.zeros(offsets[-1])
    values[offsets[rows.row_numbers()] + rows.indices] = rows.values
    return lists(offsets, values, cells.flags(vectors.is_null()))
