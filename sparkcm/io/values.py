"""Labels, scores and weights: the columns that must have one type, whatever the file."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal
from unicodedata import normalize

from pyspark.sql import DataFrame
from pyspark.sql import functions as F
from pyspark.sql.types import BooleanType, DataType, IntegralType, NumericType, StringType

from sparkcm.core.errors import DataError, counted, listing
from sparkcm.core.notices import Notice
from sparkcm.engine import columns
from sparkcm.engine.sql import literal
from sparkcm.io import cells
from sparkcm.io.tables import Table

Kind = Literal["long", "double", "boolean", "string"]

_MAX_SPELLINGS = 10_000
_EXACT = 2**53  # beyond this, doubles confuse neighbouring whole numbers
_CODE = r"^0\d|[%$€£(]|-$"  # 007, 10% and (1) would lose their spelling as numbers
_NOUNS = {"long": "whole numbers", "double": "numbers", "boolean": "true and false"}


@dataclass(frozen=True)
class LabelType:
    """The type of the training file's labels, which every later file is held to."""

    column: str
    kind: Kind
    notices: tuple[Notice, ...] = field(default=(), compare=False)
    role: str = "label"  # or group

    @classmethod
    def fit(cls, table: Table, column: str, role: str = "label") -> "LabelType":
        """Decide from the distinct labels: one pass for text, none for other types."""
        label = columns.field(table.frame, column, role)
        if (kind := _kind_of(label.dataType)) != "string":
            return cls(label.name, kind, role=role)
        spellings = (
            table.frame.selectExpr(f"{cells.trimmed(_text(label.name))} AS text")
            .distinct()
            .orderBy("text")
            .limit(_MAX_SPELLINGS)
            .selectExpr(
                "left(text, 200) AS text",
                f"{cells.is_missing('text')} AS missing",
                f"{cells.boolean('text')} AS boolean",
                f"IF(text RLIKE {literal(_CODE)}, NULL, "
                f"{cells.number('text', table.decimal)}) AS number",
            )
            .collect()
        )
        filled = [each for each in spellings if not each.missing]
        if filled and table.format in ("csv", "json"):
            if all(each.boolean is not None for each in filled):
                return cls(label.name, "boolean", role=role)
            if all(each.number is not None and abs(each.number) < _EXACT for each in filled):
                whole = all(each.number.is_integer() for each in filled)
                return cls(label.name, "long" if whole else "double", role=role)
        texts = [each.text for each in spellings]
        notices = lookalikes(label.name, texts, f"similar_{role}s")
        if blanks := [repr(each.text) for each in spellings if each.missing and each.text]:
            message = (
                f"In column '{label.name}', {listing(blanks)} counts as a real {role}. "
                "If it means missing, empty those cells and pass --skip-invalid."
            )
            notices += (Notice(f"doubtful_{role}s", message),)
        return cls(label.name, "string", notices, role)

    def apply(self, table: Table) -> DataFrame:
        """The frame with its label typed. A label of another type fails the job that meets it."""
        label = columns.field(table.frame, self.column, self.role)
        found = _kind_of(label.dataType)
        if found == self.kind != "string":
            return table.frame
        text = _text(label.name)
        if self.kind == "string":
            return table.frame.withColumn(label.name, F.expr(f"nullif({cells.trimmed(text)}, '')"))
        number = cells.number(text, table.decimal if found == "string" else ".")
        if found == "double":
            number = f"nanvl({columns.quoted(label.name)}, NULL)"
        value = {
            "boolean": cells.boolean(text),
            "double": number,
            "long": f"CASE WHEN {number} % 1 = 0 THEN try_cast({number} AS BIGINT) END",
        }[self.kind]
        refusal = cells.failure(
            literal(f"Column '{label.name}' holds '"),
            f"left({cells.trimmed(text)}, 60)",
            literal(f"', but the training {self.role}s are {_NOUNS[self.kind]}. Spell them alike."),
        )
        typed = f"coalesce({value}, IF({cells.is_missing(text)}, NULL, {refusal}))"
        return table.frame.withColumn(label.name, F.expr(typed))

    def to_dict(self) -> dict[str, Any]:
        return {"column": self.column, "kind": self.kind}

    @classmethod
    def from_dict(cls, data: dict[str, Any], role: str = "label") -> "LabelType":
        return cls(data["column"], data["kind"], role=role)


def with_numbers(table: Table, names: Sequence[str], role: str) -> DataFrame:
    """The frame with these text columns as doubles, after one pass that looks for stray words.

    Columns of other types stay as they are and cost nothing. `role` names them in messages.
    """
    fields = [columns.field(table.frame, name, role) for name in names]
    texts = [each.name for each in fields if isinstance(each.dataType, StringType)]
    if not texts:
        return table.frame
    strays = (
        table.frame.selectExpr(f"posexplode(array({', '.join(map(_text, texts))})) AS (at, cell)")
        .where(f"{cells.number('cell', table.decimal)} IS NULL AND NOT {cells.is_missing('cell')}")
        .groupBy("at")
        .agg(F.count("*"), F.expr("min(left(cell, 60))"))
        .collect()
    )
    if strays:
        at, count, example = min(strays)
        raise DataError(
            f"The {role} column '{texts[at]}' has {counted(count, 'cell')} with something other "
            f"than a number, such as {example!r}. Mend or empty them; if the decimal mark is "
            f"not '{table.decimal}', pass --decimal."
        )
    return table.frame.withColumns(
        {name: F.expr(cells.number(columns.quoted(name), table.decimal)) for name in texts}
    )


def lookalikes(column: str, texts: Iterable[str], code: str) -> tuple[Notice, ...]:
    """A notice of the labels or categories that are probably one thing, spelled in two ways."""
    alike = defaultdict(list)
    for text in texts:
        plain = re.sub(r"(?<=\d)\.0+$", "", normalize("NFKC", text).casefold())
        alike[plain.rstrip(".") or text].append(text)
    clashes = [" and ".join(map(repr, group)) for group in alike.values() if len(group) > 1]
    message = (
        f"Column '{column}' has values that differ only in letter case or the like, and count as "
        f"different: {listing(clashes, most=3)}. Spell them alike if they are the same."
    )
    return (Notice(code, message),) if clashes else ()


def _text(name: str) -> str:
    return f"CAST({columns.quoted(name)} AS STRING)"


def _kind_of(data_type: DataType) -> Kind:
    if isinstance(data_type, BooleanType):
        return "boolean"
    if isinstance(data_type, NumericType):
        return "long" if isinstance(data_type, IntegralType) else "double"
    return "string"
