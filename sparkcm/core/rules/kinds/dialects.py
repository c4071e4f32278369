"""How each dialect of SQL writes a name and a label."""

import re
from dataclasses import dataclass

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


@dataclass(frozen=True)
class Dialect:
    quote: str = '"'
    greatest: str | None = None  # without it, a rule grows with the square of the classes
    backslash_escapes: bool = False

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


DIALECTS = {
    "standard": Dialect(),
    "spark": Dialect("`", "GREATEST", backslash_escapes=True),
    "duckdb": Dialect(greatest="GREATEST"),
    "sqlite": Dialect("`", "MAX"),  # it takes a misspelt "name" for a string
}
