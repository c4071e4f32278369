"""JSON: an object on each line, or one array of objects. Plain values stay as they were typed."""

import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import IO, Any

import pandas as pd
import pyarrow as pa

from sparkcm.core.errors import DataError
from sparkcm.files.text import chunks_of, stacked, whole_lines
from sparkcm.table.kernels import Summary


@dataclass(frozen=True)
class JsonFile:
    name: str
    is_array: bool
    keys: tuple[tuple[str, str | None], ...] = ()  # columns from its path, with their values

    def cut(self, stream: IO[bytes]) -> Iterator[bytes]:
        return iter([stream.read()]) if self.is_array else whole_lines(stream)

    def parse(self, chunk: bytes) -> pa.Table:
        """Parse JSON as text.

        Arrow's reader would respell numbers, and refuse a word among them.
        """
        rows = pd.DataFrame(self._objects(chunk, parse_int=str, parse_float=str), dtype=object)
        columns, typed = {}, None
        for name, values in rows.items():
            kind = pd.api.types.infer_dtype(values)
            if kind in ("string", "boolean", "empty", "floating"):  # the last two are all null
                columns[name] = pa.array(values, from_pandas=True).cast(pa.string())
                continue
            typed = pd.DataFrame(self._objects(chunk), dtype=object) if typed is None else typed
            columns[name] = _nested(typed[name], values)
        for name, value in self.keys:
            columns[name] = pa.repeat(pa.scalar(value, pa.string()), len(rows))
        return pa.table(columns)

    def _objects(self, chunk: bytes, **numbers: Any) -> list[dict[str, Any]]:
        try:
            text = chunk.decode("utf-8-sig").strip()
            if not self.is_array:
                text = "[" + re.sub(r"[\r\n]\s*", ",", text) + "]"
            rows = json.loads(text, parse_constant=str if numbers else None, **numbers)
            if set(map(type, rows)) <= {dict}:
                return rows
        except (ValueError, RecursionError):
            pass
        raise DataError(
            f"'{self.name}' has a line that is not a JSON object. Write one whole object on each "
            "line, or one array of objects, in UTF-8."
        )


def json_schema(files: Sequence[JsonFile]) -> Summary[pa.Schema]:
    """Collect the keys of all chunks. Any row may bring a new one, so this takes its own pass."""

    def of(batch: pa.RecordBatch) -> pa.Schema:
        tables = (files[number].parse(chunk) for number, chunk in chunks_of(batch))
        return _unified([pa.schema([]), *map(_filled_schema, tables)])

    return Summary(of, _unified, _with_text_for_null)


def parse_chunks(
    files: Sequence[JsonFile], schema: pa.Schema, batch: pa.RecordBatch
) -> pa.RecordBatch:
    tables = []
    for number, chunk in chunks_of(batch):
        table = files[number].parse(chunk)
        filled = {name for name in table.column_names if table[name].null_count < len(table)}
        columns = [
            table[each.name].cast(each.type)
            if each.name in filled
            else pa.nulls(len(table), each.type)
            for each in schema
        ]
        tables.append(pa.table(columns, schema=schema))
    return stacked(tables, schema)


def _nested(typed: pd.Series, as_written: pd.Series) -> pa.Array:
    """Return lists and objects with their types. Values of several kinds become text."""
    if set(map(type, typed.dropna())) in ({list}, {dict}):
        try:
            return pa.array(typed, from_pandas=True)
        except (pa.ArrowInvalid, pa.ArrowTypeError):
            pass
    is_text = as_written.map(type).eq(str) | as_written.isna()
    return pa.array(as_written.where(is_text, typed.map(json.dumps)), pa.string(), from_pandas=True)


def _filled_schema(table: pa.Table) -> pa.Schema:
    columns = zip(table.column_names, table.columns, strict=True)
    return pa.schema({name: pa.null() if x.null_count == len(x) else x.type for name, x in columns})


def _unified(schemas: list[pa.Schema]) -> pa.Schema:
    try:
        return pa.unify_schemas(schemas, promote_options="permissive")
    except (pa.ArrowInvalid, pa.ArrowTypeError) as error:
        raise DataError(
            f"A key of the JSON holds lists or objects in some rows only ({error}). Make it alike."
        ) from None


def _with_text_for_null(schema: pa.Schema) -> pa.Schema:
    return pa.schema({f.name: pa.string() if f.type == pa.null() else f.type for f in schema})
