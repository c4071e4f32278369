"""Names and values as SQL text. One `expr` string is far quicker to build than nested Columns."""

from collections.abc import Iterable

from pyspark.ml.linalg import VectorUDT
from pyspark.sql import Column
from pyspark.sql import functions as F
from pyspark.sql.types import StructField

from sparkcm.core.labels import Label
from sparkcm.core.rules.kinds.dialects import DIALECTS, number

# Begins the message of a `raise_error`, so that it reads like one of ours from a Python worker.
FAILURE_PREFIX = "sparkcm.core.errors.DataError: "


def quoted(name: str) -> str:
    """Quote a user's name for a column, which may hold dots, spaces and backticks."""
    return DIALECTS["spark"].name(name)


def column(name: str) -> Column:
    return F.col(quoted(name))


def literal(value: Label) -> str:
    """Write a value in its own type: a whole number as a long, and any other as a double."""
    if isinstance(value, bool | str):
        return DIALECTS["spark"].label(value)
    return f"{value}L" if isinstance(value, int) else number(value)


def array_of(values: Iterable[Label]) -> str:
    return f"array({', '.join(map(literal, values))})"


def pick(values: Iterable[Label], index: str) -> str:
    """Return the value at `index`, or null.

    Brackets would raise on rows that a filter is yet to drop.
    """
    return f"get({array_of(values)}, {index})"


def is_finite(number: str) -> str:
    """Test a number; null for null. Spark sorts NaN above infinity, so one comparison does."""
    return f"abs({number}) < double('Infinity')"


def place_of(value: str, among: Iterable[Label]) -> str:
    """Return the index of `value` among the labels; −1 if it is not there."""
    return f"int(array_position({array_of(among)}, {value}) - 1)"


def for_python(field: StructField) -> Column:
    """Unwrap a vector, which reaches Python many times as fast as the struct that stores it."""
    values = column(field.name)
    return F.unwrap_udt(values) if isinstance(field.dataType, VectorUDT) else values
