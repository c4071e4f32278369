"""Columns in which each row has a set of labels, and columns of their sparse scores."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sparkcm.core.arrays import Flags, Ints
from sparkcm.core.errors import DataError, OptionError
from sparkcm.core.inputs.sparse_rows import SparseRows, ascending, label_sets, of_matrix
from sparkcm.core.labels import MAX_LABELS, Label
from sparkcm.table import cells
from sparkcm.table.columns import LABEL, column_of, columns_of
from sparkcm.table.kernels import Summary
from sparkcm.table.labels import LabelType, indices_among, kind_of, plain_labels
from sparkcm.table.scores import read_scores
from sparkcm.table.vectors import as_vectors, is_vector, lists, offsets_of

_APART = "\x1f"
_QUOTED, _NUMBERS = r"""^\[\s*["']""", r"^\[[-\d\s,.]*\]$"


@dataclass(frozen=True)
class SetLabelType(LabelType):
    """A column of sets; or, with `parts`, a column of 0 and 1 for each label."""

    labels: tuple[Label, ...] = ()  # if empty, they are the places in the vectors of scores

    has_sets = True

    @staticmethod
    def of(columns: Sequence[str], labels: Sequence[Label] = ()) -> "SetLabelType":
        """Return the type that reads these labels from these columns."""
        if len(columns) > 1:
            if len(columns) != len(labels):
                raise OptionError(f"There are {len(labels):,} labels, so name a column for each.")
            if {name.casefold() for name in columns} == {str(each).casefold() for each in labels}:
                columns = list(map(str, labels))  # which are in the order of the scores
        parts = tuple(columns) if len(columns) > 1 else ()
        return SetLabelType(columns[0], "string", parts=parts, labels=tuple(labels))

    def read(self, batch: pa.RecordBatch, decimal: str) -> pa.ListArray:
        """Return the places of each row's labels, in order; −1 if unknown, and null if missing."""
        columns = columns_of(batch, self.columns, self.role)
        if self.parts:
            matrix = np.column_stack(cells.number_columns(columns, decimal))
            is_bad = ((matrix != 0) & (matrix != 1)).any(axis=1)
            rows = of_matrix((matrix == 1) & ~is_bad[:, None])
            return lists(rows.offsets, rows.indices, is_bad)
        sets = as_sets(columns[0], self.column)
        rows = ascending(label_sets(offsets_of(sets), self.places(sets.flatten())))
        return lists(rows.offsets, rows.indices, null_rows(sets))

    def places(self, values: pa.Array) -> Ints:
        """Return the place of each single label, or −1."""
        if not self.labels:
            numbers = cells.numbers(values, ".")
            return np.where((numbers >= 0) & (numbers < 2**31), numbers, -1).astype(np.int32)
        kind = LabelType(LABEL, kind_of(self._known.type))
        return indices_among(kind.read(pa.record_batch({LABEL: values}), "."), self._known)

    def is_as_read(self, found: pa.DataType) -> bool:
        return True  # any text is a set, so no cell is passed over

    def to_dict(self) -> dict[str, Any]:
        return {"column": self.column, "kind": self.kind}  # the options and the rule tell the rest

    @cached_property
    def _known(self) -> pa.Array:
        return pa.array(self.labels)


def as_sets(column: pa.Array, name: str) -> pa.ListArray:
    """Return a list of labels for each row. Text has commas between them, or is a printed list."""
    if pa.types.is_list(column.type):
        if column.type.value_type == pa.string():
            return lists(offsets_of(column), cells.trimmed(column.flatten()), null_rows(column))
        values = plain_labels(column.flatten(), name, "label")
        return lists(offsets_of(column), values, null_rows(column))
    if column.type != pa.string():
        values = plain_labels(column, name, "label")
        return lists(np.r_[0, np.cumsum(~null_rows(values))], values.drop_null(), null_rows(values))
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
    """Collect the labels in a column of sets. It stops at one more than the limit."""

    def first(parts: list[pa.Array]) -> pa.Array:
        return pc.unique(pa.concat_arrays(parts)).drop_null().sort()[: MAX_LABELS + 1]

    return Summary(lambda x: first([as_sets(column_of(x, name, "label"), name).flatten()]), first)


def read_label_scores(
    batch: pa.RecordBatch, names: Sequence[str], decimal: str | None
) -> pa.StructArray:
    """Return each row's probabilities as a vector, which is sparse if they came so."""
    if len(names) > 1:
        return as_vectors(read_scores(batch, names, decimal))
    column = column_of(batch, names[0], "score")
    if not (is_vector(column.type) or column.type == pa.null()):
        raise DataError(
            f"The score column '{names[0]}' is of type {column.type}. Several labels a row need a "
            "column for each label, or one column of vectors or arrays."
        )
    return as_vectors(column)


def true_labels(batch: pa.RecordBatch, name: str = LABEL) -> SparseRows:
    """Return a column that `SetLabelType.read` gave, as sparse rows."""
    return label_sets(offsets_of(batch[name]), batch[name].flatten().to_numpy())


def joined(sets: pa.ListArray) -> pa.Array:
    """Write each list as text with commas between its entries, for CSV."""
    texts = lists(offsets_of(sets), sets.flatten().cast(pa.string()), null_rows(sets))
    return pc.binary_join(texts, ",")


def null_rows(column: pa.Array) -> Flags:
    """Mark the rows that are null."""
    return cells.flags(column.is_null())
