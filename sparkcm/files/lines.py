"""Rows as lines of CSV or LIBSVM. Each kernel gives one cell, with all of a batch's lines."""

import json

import pyarrow as pa
import pyarrow.compute as pc

from sparkcm.files.libsvm import unparse
from sparkcm.table import cells
from sparkcm.table.vectors import (
    is_ml_vector,
    is_sparse,
    is_vector,
    lists,
    offsets_of,
    sparse_rows_of,
)

_FORMULA = r"(?s:[-+=@\t\r].)"  # a sign alone is text to a spreadsheet
_NUMBER = r"^[-+](\d+\.?\d*|\.\d+)([eE][-+]?\d+)?$"


def csv_header(names: list[str], delimiter: str) -> bytes:
    return f"{delimiter.join(_quoted(pa.array(names), delimiter).to_pylist())}\n".encode()


def csv_lines(delimiter: str, theirs: int, batch: pa.RecordBatch) -> pa.RecordBatch:
    """Write CSV. The user's columns come back as they were, and text in the rest is guarded."""
    texts = [*map(_text, batch.columns[:theirs]), *map(_guarded, batch.columns[theirs:])]
    columns = [_quoted(each, delimiter) for each in texts]
    return _joined(pc.binary_join_element_wise(*columns, delimiter, null_handling="replace"))


def libsvm_lines(batch: pa.RecordBatch) -> pa.RecordBatch:
    """Write the columns `label` and `features` as lines of LIBSVM."""
    return _joined(unparse(batch["label"], sparse_rows_of(batch["features"])))


def size_of_lines(batch: pa.RecordBatch) -> int:
    """Return the bytes that the lines take, once each has its line end."""
    return (pc.sum(pc.binary_length(batch["lines"])).as_py() or 0) + len(batch)


def without_guards(values: pa.Array) -> pa.Array:
    """Return cells as they were before `csv_lines` guarded them."""
    if values.type != pa.string():
        return values
    return pc.replace_substring_regex(values, f"^'({_FORMULA})", r"\1")


def _guarded(column: pa.Array) -> pa.Array:
    """Put an apostrophe before text that a spreadsheet would take for a formula."""
    if column.type != pa.string():
        return _text(column)
    distinct = column.dictionary_encode()
    texts = distinct.dictionary
    is_formula = pc.and_not(
        pc.match_substring_regex(texts, f"^{_FORMULA}"), pc.match_substring_regex(texts, _NUMBER)
    )
    guarded = pc.if_else(is_formula, pc.binary_join_element_wise("'", texts, ""), texts)
    return guarded.take(distinct.indices)


def _joined(lines: pa.Array) -> pa.RecordBatch:
    whole = pa.ListArray.from_arrays([0, len(lines)] if len(lines) else [0], lines)
    return pa.record_batch({"lines": pc.binary_join(whole, "\n")})


def _quoted(texts: pa.Array, delimiter: str) -> pa.Array:
    """Quote cells only where it is needed, so that a file comes back as it was typed."""
    content, special = bytes(texts.buffers()[2] or b""), f'{delimiter}"\r\n'
    if not any(char.encode() in content for char in special):
        return texts
    quoted = pc.binary_join_element_wise('"', pc.replace_substring(texts, '"', '""'), '"', "")
    return pc.if_else(pc.match_substring_regex(texts, f"[{special}]"), quoted, texts)


def _text(column: pa.Array) -> pa.Array:
    """Return vectors as Spark prints them, and other nested values as JSON."""
    if is_ml_vector(column.type):
        _, sizes, indices, values = map(_text, column.flatten())
        sparse = pc.binary_join_element_wise("(", sizes, ",", indices, ",", values, ")", "")
        return pc.if_else(is_sparse(column), sparse, values)
    if is_vector(column.type):
        entries = cells.readable_text(column.flatten()).fill_null("null")
        rows = lists(offsets_of(column), entries, cells.flags(column.is_null()))
        return pc.binary_join_element_wise("[", pc.binary_join(rows, ","), "]", "")
    if cells.is_scalar(column.type) and not pa.types.is_duration(column.type):
        return cells.readable_text(column)
    return pa.array(map(_as_json, column.to_pylist()), pa.string(), size=len(column))


def _as_json(value: object) -> str | None:
    if isinstance(value, bytes):
        return value.decode(errors="replace")
    if isinstance(value, list | dict):
        return json.dumps(value, ensure_ascii=False, separators=(",", ":"), default=str)
    return None if value is None else str(value)
