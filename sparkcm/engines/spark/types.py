"""Spark's types as Arrow's, and back."""

from collections.abc import Mapping

import pyarrow as pa
from pyspark.errors import PySparkException
from pyspark.ml.linalg import VectorUDT
from pyspark.sql import Column
from pyspark.sql import functions as F
from pyspark.sql.types import CharType, DataType, StructField, StructType, VarcharType

from sparkcm.engines.spark import compat
from sparkcm.engines.spark.sql import column
from sparkcm.table.vectors import VECTOR, is_ml_vector


def arrow_type(kind: DataType) -> pa.DataType:
    """A type that Arrow lacks passes for binary, which no kernel reads."""
    if isinstance(kind, VectorUDT):
        return VECTOR
    if isinstance(kind, CharType | VarcharType):
        return pa.string()
    try:
        return compat.to_arrow_type(kind)
    except (PySparkException, TypeError):
        return pa.binary()


def arrow_schema(schema: StructType) -> pa.Schema:
    return pa.schema([(each.name, arrow_type(each.dataType)) for each in schema])


def spark_schema(schema: pa.Schema, known: Mapping[str, StructField] | None = None) -> StructType:
    """A column that is `known`, and has not changed, keeps its own type and metadata."""
    fields = []
    for each in schema:
        before = (known or {}).get(each.name)
        if before is not None and arrow_type(before.dataType) == each.type:
            fields.append(StructField(each.name, before.dataType, True, before.metadata))
        elif is_ml_vector(each.type):
            fields.append(StructField(each.name, VectorUDT()))
        else:
            fields.append(StructField(each.name, compat.from_arrow_type(each.type)))
    return StructType(fields)


def for_python(field: StructField) -> Column:
    """A vector reaches Python many times as fast as the struct that stores it."""
    values = column(field.name)
    return F.unwrap_udt(values) if isinstance(field.dataType, VectorUDT) else values
