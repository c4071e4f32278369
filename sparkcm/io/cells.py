"""What a cell's text means, as SQL that never raises under ANSI and needs no Python worker.

Each function takes an SQL expression of type string, and gives one that is NULL where the text is
something else. They build strings because a thousand Columns cost thousands of calls to the JVM.
"""

from collections.abc import Iterable
from typing import Literal

from sparkcm.engine.sql import FAILURE_PREFIX, literal

DateOrder = Literal["day_first", "month_first"]

# Only where numbers, booleans or dates are expected: among words, "None" and "NA" are words.
MISSING = ("", "na", "n/a", "#n/a", "<na>", "nan", "nat", "null", "none", "\\n", "?", "-", ".")

_SPACES = " \t\r\n\u00a0\ufeff\0"
_TIME = r"(?:,?[ T]+\d{1,2}:\d\d.*)?$"
_YEAR_FIRST = r"^(\d{4})[-/.](\d\d?)[-/.](\d\d?)" + _TIME
_YEAR_LAST = r"^(\d\d?)[-/.](\d\d?)[-/.](\d{4})" + _TIME
_DOTTED = r"^(\d\d?)\.(\d\d?)\.(\d{4})" + _TIME
_MONTHS = "jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec"
_DAY_AND_NAME = rf"(?i)^(\d\d?)[- ]({_MONTHS})[a-z]*[- ](\d{{4}})" + _TIME
_NAME_AND_DAY = rf"(?i)^({_MONTHS})[a-z]* (\d\d?),? (\d{{4}})" + _TIME


def literals(texts: Iterable[str]) -> str:
    return ", ".join(map(literal, texts))


def failure(*parts: str) -> str:
    """Fails the job with the joined parts, which `explain_failure` turns into a DataError."""
    return f"raise_error(concat({literal(FAILURE_PREFIX)}, {', '.join(parts)}))"


def trimmed(cell: str) -> str:
    """The text without the spaces around it; empty for NULL."""
    return f"btrim(coalesce({cell}, ''), {literal(_SPACES)})"


def is_missing(cell: str) -> str:
    return f"lower({trimmed(cell)}) IN ({literals(MISSING)})"


def number_pattern(decimal: str) -> str:
    """Numbers as people write them, such as -1,234.5, 12% or €3; for both Python and Java.

    Accounts write a negative as (3) or 3.00-. Without its decimals, 3- may be a grade.
    """
    thousands = ("," if decimal == "." else ".") + " \u00a0\u202f'’"
    whole = f"[1-9][0-9]{{0,2}}(?:[{thousands}][0-9]{{3}})+|[0-9]+"
    digits = f"(?:{whole})(?:[{decimal}][0-9]*)?|[{decimal}][0-9]+"
    amount = f"(?:{digits})(?:[eE][-+]?[0-9]+|[ \u00a0\u202f]?[%$€£])?"
    signed = f"(?:[-+−]?[$€£]?|[$€£][-−]){amount}"
    return rf"^(?:{signed}|\([$€£]?{amount}\)|(?:{whole})[{decimal}][0-9]+-)$"


def plain_number(cell: str, decimal: str) -> str:
    """The quick part of `number`. A bare cast would read '3d' as 3, and is slow where it fails."""
    plain = literal(rf"^-?\d++(?:[{decimal}]\d++)?(?:[eE][-+]?\d\d?)?$")
    pointed = cell if decimal == "." else f"replace({cell}, ',', '.')"
    return f"""CASE
        WHEN {cell} = '0' THEN 0D
        WHEN {cell} = '1' THEN 1D
        WHEN {cell} RLIKE {plain} THEN try_cast({pointed} AS DOUBLE)
    END"""


def number(cell: str, decimal: str) -> str:
    """A double, which may be infinite but is never NaN."""
    text = trimmed(cell)
    signed = f"regexp_replace({text}, '^[(](.*)[)]$|^(.*)-$', '-$1$2')"
    bare = f"regexp_replace({signed}, '[^-+−0-9eE%{decimal}]', '')"
    return f"""coalesce({plain_number(cell, decimal)}, CASE
        WHEN {text} RLIKE {literal(number_pattern(decimal))}
            THEN try_cast(replace(translate({bare}, ',−', '.-'), '%', 'e-2') AS DOUBLE)
        WHEN {text} RLIKE '(?i)^[-+]?inf(inity)?$' THEN try_cast({text} AS DOUBLE)
    END)"""


def boolean(cell: str) -> str:
    return f"CASE lower({trimmed(cell)}) WHEN 'true' THEN true WHEN 'false' THEN false END"


def quantity(cell: str, decimal: str) -> str:
    """A number, or 1 and 0 for true and false or yes and no."""
    answers = "map('true', 1D, 'yes', 1D, 'false', 0D, 'no', 0D)"
    return f"coalesce({number(cell, decimal)}, try_element_at({answers}, lower({trimmed(cell)})))"


def date(cell: str, order: DateOrder | None) -> str:
    """The date as it was written, whatever the time zone. 01/02/2024 needs an order."""
    text = trimmed(cell)

    def branch(pattern: str, iso: str) -> str:
        rewritten = f"regexp_replace({text}, {literal(pattern)}, {literal(iso)})"
        if _MONTHS in pattern:
            month = f"(instr('{_MONTHS}', lower(split_part({rewritten}, '-', 2))) + 3) DIV 4"
            rewritten = f"regexp_replace({rewritten}, '[A-Za-z]+', string({month}))"
        return f"WHEN {text} RLIKE {literal(pattern)} THEN {rewritten}"

    forms = {
        _YEAR_FIRST: "$1-$2-$3",
        _DOTTED: "$3-$2-$1",
        _DAY_AND_NAME: "$3-$2-$1",
        _NAME_AND_DAY: "$3-$1-$2",
    }
    if order:
        forms[_YEAR_LAST] = "$3-$2-$1" if order == "day_first" else "$3-$1-$2"
    return f"try_cast(CASE {' '.join(branch(*form) for form in forms.items())} END AS DATE)"


def hour(cell: str) -> str:
    """The hour, 0 to 23, of a date with a time."""
    pattern = literal(r"[ T](\d\d?):\d\d")
    written = f"try_cast(nullif(regexp_extract({cell}, {pattern}), '') AS INT)"
    return f"""CASE
        WHEN {cell} RLIKE '(?i)[0-9] ?am' THEN {written} % 12
        WHEN {cell} RLIKE '(?i)[0-9] ?pm' THEN {written} % 12 + 12
        ELSE {written}
    END"""
