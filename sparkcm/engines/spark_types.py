"""Spark's types as Arrow's, and back. The local engine needs them too, for Parquet's footer."""

from collections.abc import Mapping
from inspect import signature
from typing import Any

import pyarrow as pa
from pyspark.errors import PySparkException
from pyspark.ml.linalg import VectorUDT
from pyspark.sql.pandas import types as arrow_types
from pyspark.sql.types import CharType, DataType, StructField, StructType, VarcharType

from sparkcm.table.vectors import VECTOR, is_ml_vector


def arrow_type(kind: DataType) -> pa.DataType:
    """Convert a type. A type that Arrow lacks passes for binary, which no kernel reads."""
    if isinstance(kind, VectorUDT):
        return VECTOR
    if isinstance(kind, CharType | VarcharType):
        return pa.string()
    try:
        return to_arrow_type(kind)
    except (PySparkException, TypeError):
        return pa.binary()


def arrow_schema(schema: StructType) -> pa.Schema:
    return pa.schema([(each.name, arrow_type(each.dataType)) for each in schema])


def spark_schema(schema: pa.Schema, known: Mapping[str, StructField] | None = None) -> StructType:
    """Convert a schema.

    A column that is `known`, and has not changed, keeps its own type and metadata.
    """
    fields = []
    for each in schema:
        before = (known or {}).get(each.name)
        if before is not None and arrow_type(before.dataType) == each.type:
            fields.append(StructField(each.name, before.dataType, True, before.metadata))
        elif is_ml_vector(each.type):
            fields.append(StructField(each.name, VectorUDT()))
        else:
            fields.append(StructField(each.name, from_arrow_type(each.type)))
    return StructType(fields)


def to_arrow_type(kind: DataType) -> pa.DataType:
    """Convert a type.

    Later versions must be told the zone of an instant, which earlier ones take to be UTC.
    """
    convert: Any = arrow_types.to_arrow_type
    has_zone = "timezone" in signature(convert).parameters
    return convert(kind, timezone="UTC") if has_zone else convert(kind)


def from_arrow_type(kind: pa.DataType) -> DataType:
    return arrow_types.from_arrow_type(kind, prefer_timestamp_ntz=True)
