"""How each dialect of SQL writes a name, a label, and the functions that differ."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field

from sparkcm.core.errors import OptionError, listing, suggestion
from sparkcm.core.labels import Label

# Spark takes "name" for a string, so standard SQL leaves a name bare unless it must be quoted.
_PLAIN_NAME = re.compile(r"[A-Za-z_]\w*", re.ASCII)
_RESERVED = re.compile(
    "add|all|alter|and|any|array|as|asc|between|both|by|case|cast|check|collate|column|commit"
    "|constraint|create|cross|current_.*|default|delete|desc|distinct|do|drop|else|end|escape"
    "|except|exists|false|fetch|for|foreign|from|full|grant|group|having|in|index|inner|insert"
    "|intersect|into|is|join|left|like|limit|natural|not|null|offset|on|only|or|order|outer"
    "|primary|references|right|select|set|show|some|table|then|to|transaction|true|union|unique"
    "|update|user|using|values|when|where|window|with",
    re.IGNORECASE,
)


def number(value: float) -> str:
    """Write a number with an exponent, which makes it a double in most engines."""
    text = repr(float(value))
    return text if "e" in text else f"{text}e0"


@dataclass(frozen=True)
class Dialect:
    quote: str = '"'
    greatest: str | None = None  # without it, a rule grows with the square of the classes
    backslash_escapes: bool = False
    lookups: Mapping[str, str] = field(default_factory=dict)  # of a named score, by the layout
    is_strict: bool = False  # overflow and underflow may be errors, as they are in PostgreSQL
    casts: bool = False  # numbers to doubles, since its decimals and floats do not widen to them

    @staticmethod
    def named(name: str) -> "Dialect":
        if name not in DIALECTS:
            raise OptionError(
                f"There is no dialect '{name}'.{suggestion(name, DIALECTS)} "
                f"The dialects are: {listing(DIALECTS)}."
            )
        return DIALECTS[name]

    def name(self, column: str) -> str:
        if (
            self.greatest is None
            and _PLAIN_NAME.fullmatch(column)
            and not _RESERVED.fullmatch(column)
        ):
            return column
        return self.quote + column.replace(self.quote, self.quote * 2) + self.quote

    def double(self, column: str) -> str:
        """Read a quoted column of numbers. One so small that a product would underflow is 0."""
        if not self.casts:
            return column
        cast = f"CAST({column} AS DOUBLE PRECISION)"
        return f"CASE WHEN ABS({cast}) < 1e-290 THEN 0 ELSE {cast} END"

    def exp(self, value: str) -> str:
        if not self.is_strict:
            return f"EXP({value})"
        if self.greatest:
            return f"EXP(LEAST(GREATEST({value}, -600), 600))"
        return f"EXP(CASE WHEN ABS({value}) > 600 THEN SIGN({value}) * 6e2 ELSE {value} END)"

    def power(self, base: str, exponent: float) -> str:
        """Raise a probability to a positive power."""
        if not self.is_strict:
            return f"POWER({base}, {number(exponent)})"
        least = number(10 ** (-260 / max(exponent, 1)))
        return f"CASE WHEN {base} < {least} THEN 0e0 ELSE POWER({base}, {number(exponent)}) END"

    def label(self, label: Label) -> str:
        if isinstance(label, bool):
            return str(label).upper()
        if not isinstance(label, str):
            return repr(label)
        if self.backslash_escapes:  # a dollar too, or Spark would expand ${name}
            return (
                "'" + re.sub(r"[\\'$\x00-\x1f]", lambda char: f"\\u{ord(char[0]):04x}", label) + "'"
            )
        return "'" + label.replace("'", "''") + "'"

    def equals(self, column: str, text: str) -> str:
        """Test a column against a value that is written as text.

        A boolean may be typed, or text in any case, or 0 and 1 as SQLite stores it.
        """
        if text not in ("true", "false"):
            return f"{column} = {self.label(text)}"
        return f"LOWER(CAST({column} AS VARCHAR(6))) IN ('{text}', '{int(text == 'true')}')"

    def look_up(self, layout: str, scores: str, labels: str, name: str) -> str:
        """Give the score that has this name, or NULL."""
        if not self.lookups:
            raise OptionError(
                "This dialect reads no maps, structs or lists. Name the dialect spark, duckdb or "
                "sqlite; or name a column of scores for each class."
            )
        return self.lookups[layout].format(scores=scores, labels=labels, key=self.label(name))


# A struct is read in a way that suits a map too, since a dict in Python may stand for either.
# "optional" is the slow way to read a field that the struct may lack.
_IN_SPARK = {
    "map": "try_element_at(CAST({scores} AS MAP<STRING, DOUBLE>), {key})",
    "struct": "{scores}[{key}]",
    "optional": "try_element_at(from_json(to_json({scores}), 'MAP<STRING, DOUBLE>'), {key})",
    "pairs": "get({scores}.score, int(array_position(CAST({scores}.label AS ARRAY<STRING>), {key}))"
    " - 1)",
    "lists": "get({scores}, int(array_position(CAST({labels} AS ARRAY<STRING>), {key})) - 1)",
}
_IN_DUCKDB = {
    "map": "map_extract(CAST({scores} AS MAP(VARCHAR, DOUBLE)), {key})[1]",
    "struct": "{scores}[{key}]",
    "optional": "CAST(to_json({scores}) AS MAP(VARCHAR, DOUBLE))[{key}]",
    "pairs": "{scores}[list_position([CAST(p.label AS VARCHAR) FOR p IN {scores}], {key})].score",
    "lists": "{scores}[list_position(CAST({labels} AS VARCHAR[]), {key})]",
}
_BY_KEY = "(SELECT j.value FROM (SELECT {scores} AS t) s, json_each(s.t) j WHERE j.key = {key})"
_IN_SQLITE = {  # which holds them as JSON
    "map": _BY_KEY,
    "struct": _BY_KEY,
    "optional": _BY_KEY,
    "pairs": "(SELECT json_extract(j.value, '$.score') FROM (SELECT {scores} AS t) s, "
    "json_each(s.t) j WHERE CAST(json_extract(j.value, '$.label') AS TEXT) = {key})",
    "lists": "(SELECT json_extract(s.t, j.fullkey) FROM (SELECT {scores} AS t, {labels} AS n) s, "
    "json_each(s.n) j WHERE CAST(j.value AS TEXT) = {key})",
}

DIALECTS = {
    "standard": Dialect(is_strict=True),
    "postgresql": Dialect(greatest="GREATEST", is_strict=True, casts=True),
    "spark": Dialect("`", "GREATEST", backslash_escapes=True, lookups=_IN_SPARK),
    "duckdb": Dialect(greatest="GREATEST", lookups=_IN_DUCKDB),
    "sqlite": Dialect("`", "MAX", lookups=_IN_SQLITE),  # it takes a misspelt "name" for a string
}
