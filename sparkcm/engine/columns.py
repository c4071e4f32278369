"""Users' column names, which may hold dots, spaces and backticks, or be the same as ours."""

from collections.abc import Iterable
from typing import Any

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql.types import StructField

from sparkcm.core.errors import DataError, listing, suggestion


def quoted(name: str) -> str:
    """A column's name as an SQL identifier."""
    return "`" + name.replace("`", "``") + "`"


def column(name: str) -> Column:
    """The column of exactly this name; a dot is part of the name."""
    return F.col(quoted(name))


def field(frame: DataFrame, name: str, role: str) -> StructField:
    """The schema's entry for the column that serves as `role`, in any letter case, as in Spark."""
    fields = frame.schema.fields
    matches = [each for each in fields if each.name.casefold() == name.casefold()]
    if len(matches) > 1:
        raise DataError(f"{len(matches)} columns are named '{name}'. Rename or drop all but one.")
    if not matches:
        names = [each.name for each in fields]
        raise DataError(
            f"There is no {role} column '{name}'.{suggestion(name, names)} "
            f"The columns are: {listing(names, most=20)}."
        )
    return matches[0]


def unused_name(stem: str, taken: Iterable[str]) -> str:
    """A name for a column of ours beside the user's."""
    folded = {name.casefold() for name in taken}
    while stem.casefold() in folded:
        stem += "_"
    return stem


def with_metadata(frame: DataFrame, name: str, metadata: dict[str, Any]) -> DataFrame:
    """Over Connect `withColumn` drops metadata, and `withMetadata` splits a name at dots."""
    plain = unused_name("sparkcm_plain", frame.columns)
    renamed = frame.withColumnRenamed(name, plain)
    return renamed.withMetadata(plain, metadata).withColumnRenamed(plain, name)
