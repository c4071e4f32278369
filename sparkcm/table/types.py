"""Arrow's types, brought down to those that kernels expect, and named as Spark names them."""

import re

import pyarrow as pa

_SPARK_NAMES = {
    pa.bool_(): "boolean",
    pa.int8(): "byte",
    pa.int16(): "short",
    pa.int32(): "integer",
    pa.int64(): "long",
    pa.float32(): "float",
    pa.float64(): "double",
    pa.string(): "string",
}
_TEXTS = (pa.large_string(), pa.string_view())


def usual_type(kind: pa.DataType) -> pa.DataType:
    """Return the usual type of a column, such as plain strings for a pandas category."""
    if kind in _SPARK_NAMES:
        return kind
    if pa.types.is_dictionary(kind):
        return usual_type(kind.value_type)
    if pa.types.is_large_list(kind) or pa.types.is_fixed_size_list(kind):
        return pa.list_(usual_type(kind.value_type))
    if pa.types.is_struct(kind):
        return pa.struct([each.with_type(usual_type(each.type)) for each in kind])
    if kind == pa.float16():
        return pa.float32()
    return pa.string() if kind in _TEXTS else kind


def with_usual_types(columns: list[pa.Array], names: list[str]) -> pa.RecordBatch:
    return pa.RecordBatch.from_arrays(list(map(_with_usual_type, columns)), names)


def _with_usual_type(column: pa.Array) -> pa.Array:
    if pa.types.is_dictionary(column.type):  # Arrow cannot decode one of string views
        return _with_usual_type(column.dictionary).take(column.indices)
    return column if (kind := usual_type(column.type)) == column.type else column.cast(kind)


def spark_name(kind: pa.DataType) -> str:
    """Return Spark's name of a label's type, as it is saved."""
    if pa.types.is_decimal(kind):
        return f"decimal({kind.precision},{kind.scale})"
    if pa.types.is_unsigned_integer(kind):
        return "long"
    return _SPARK_NAMES.get(kind, "string")


def named_type(name: str) -> pa.DataType:
    if digits := re.fullmatch(r"decimal\((\d+), ?(\d+)\)", name):
        return pa.decimal128(int(digits[1]), int(digits[2]))
    return next((kind for kind, known in _SPARK_NAMES.items() if known == name), pa.string())
