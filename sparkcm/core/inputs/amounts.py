"""Amounts of money, such as `0.75 * credit_line + 20`. They are parsed, and never run."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from math import isfinite
from typing import Any

from sparkcm.core.errors import OptionError
from sparkcm.core.wording import clipped

Costs = Mapping[Any, Mapping[Any, float | str]]
Spend = Mapping[Any, float | str]

MAX_COLUMNS = 64
_LONGEST = 2_000
_NOT_NAMES = {"nan", "inf", "infinity", "na", "null", "none", "true", "false"}

_NUMBER = r"(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?%?"
_NAME = r"""[^\W\d][\w.]*(?:\ +[\w.]+)* | "(?:[^"]|"")+" | `(?:[^`]|``)+`"""
_TERM = re.compile(
    rf"""\s*(?P<sign>[-+−]?)\s*
        (?: (?: (?P<before>{_NUMBER}) \s*[*×]\s* )? (?P<name>{_NAME})
            (?: \s*(?P<operator>[*×/])\s* (?P<after>{_NUMBER}) )?
          | (?P<number>{_NUMBER}) )\s*""",
    re.VERBOSE,
)


@dataclass(frozen=True)
class Amount:
    """A constant, plus a multiple of each of some columns."""

    constant: float = 0.0
    factors: tuple[tuple[str, float], ...] = ()

    def terms(self, columns: tuple[str, ...]) -> list[float]:
        """Return the constant, and the factor of each of these columns."""
        names = [name.casefold() for name in columns]
        terms = [self.constant, *[0.0] * len(names)]
        for name, factor in self.factors:
            terms[1 + names.index(name.casefold())] += factor
        return terms


def parse_amount(written: object, role: str) -> Amount:
    """Parse a number, or a sum of columns with factors. `role` says where it was written."""
    try:
        amount = _parsed(written) if isinstance(written, str) else Amount(float(written))  # type: ignore[arg-type]
        if all(map(isfinite, (amount.constant, *(factor for _, factor in amount.factors)))):
            return amount
    except (TypeError, ValueError, ZeroDivisionError):
        pass
    raise OptionError(
        f"{role} must be a finite number, a column's name, or a sum such as "
        f"'0.75 * credit_line + 20', not {clipped(repr(written), 200)}. A name with other signs "
        "than letters, digits, dots and spaces goes in double quotes."
    )


def amounts_in(costs: Costs | None) -> list[Amount]:
    cells = (cell for row in (costs or {}).values() for cell in row.values())
    return [parse_amount(cell, "Each amount in `costs`") for cell in cells]


def amounts_spent(spend: Spend | None) -> list[Amount]:
    return [parse_amount(each, "Each amount in `spend`") for each in (spend or {}).values()]


def columns_in(amounts: Iterable[Amount], first: Iterable[str] = ()) -> tuple[str, ...]:
    """List the columns that the amounts name, each once in whatever letter case."""
    columns: dict[str, str] = {}
    for name in (*first, *(name for each in amounts for name, _ in each.factors)):
        columns.setdefault(name.casefold(), name)
    if len(columns) > MAX_COLUMNS:
        raise OptionError(
            f"The costs name {len(columns):,} columns; the limit is {MAX_COLUMNS}. "
            "Add some up into one column."
        )
    return tuple(columns.values())


def _parsed(text: str) -> Amount:
    constant, factors, at = 0.0, [], 0
    while at < len(text) or not at:
        term = _TERM.match(text, at) if len(text) <= _LONGEST else None
        if (
            term is None
            or (at and not term["sign"])
            or str(term["name"] or "").lower() in _NOT_NAMES
        ):
            raise ValueError(text)
        value, at = _number(term["before"] or term["number"]), term.end()
        value *= 1 if term["sign"] in ("", "+") else -1
        after = _number(term["after"])
        value = value / after if term["operator"] == "/" else value * after
        if (name := term["name"]) is None:
            constant += value
        else:
            quote = name[0]
            factors.append((name[1:-1].replace(quote * 2, quote) if quote in '"`' else name, value))
    return Amount(constant, tuple(factors))


def _number(text: str | None) -> float:
    return 1.0 if text is None else float(text.rstrip("%")) / (100 if text.endswith("%") else 1)
