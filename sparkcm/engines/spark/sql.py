"""Names and values as SQL text. One `expr` string is far quicker to build than nested Columns."""

import re
from collections.abc import Iterable

from pyspark.sql import Column
from pyspark.sql import functions as F

from sparkcm.core.labels import Label

# Begins the message of a `raise_error`, so that it reads like one of ours from a Python worker.
FAILURE_PREFIX = "sparkcm.core.errors.DataError: "


def quoted(name: str) -> str:
    """A user's name for a column, which may hold dots, spaces and backticks."""
    return "`" + name.replace("`", "``") + "`"


def column(name: str) -> Column:
    return F.col(quoted(name))


def literal(value: Label) -> str:
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, str):
        # A dollar is escaped too, or Spark would expand ${name}.
        return "'" + re.sub(r"[\\'$\x00-\x1f]", lambda char: f"\\u{ord(char[0]):04x}", value) + "'"
    return f"{value}L" if isinstance(value, int) else f"{float(value)!r}D"


def array_of(values: Iterable[Label]) -> str:
    return f"array({', '.join(map(literal, values))})"


def pick(values: Iterable[Label], index: str) -> str:
    """The value at `index`, or null. Brackets would raise on rows that a filter is yet to drop."""
    return f"get({array_of(values)}, {index})"


def is_finite(number: str) -> str:
    """Null for null. Spark sorts NaN above infinity, so one comparison covers both."""
    return f"abs({number}) < double('Infinity')"


def place_of(value: str, among: Iterable[Label]) -> str:
    """The index of `value` among the labels; −1 if it is not there."""
    return f"int(array_position({array_of(among)}, {value}) - 1)"
