"""Which kind of feature each column is, judged from the training rows."""

import math
import re
from dataclasses import dataclass
from typing import Literal
from unicodedata import normalize

import numpy as np
from pyspark.ml.linalg import VectorUDT
from pyspark.sql import DataFrame
from pyspark.sql.types import ArrayType, AtomicType, BinaryType, DataType, NumericType, StructField

from sparkcm.core.errors import counted, listing
from sparkcm.core.notices import Notice
from sparkcm.io import survey
from sparkcm.io.cells import DateOrder
from sparkcm.io.survey import Tally, Vocabulary
from sparkcm.io.values import lookalikes

MAX_CATEGORIES = 1_000
MAX_CATEGORIES_IN_ALL = 50_000

_FEW = 20  # so few distinct values are categories, whatever else they look like
_ID_NAME = re.compile(
    r"(?i:(.*[\W_])?(id|key|index)|_c0|unnamed: \d+|__index_level_\d+__)|.*[a-z]I[dD]"
)
_SHORT_DATE = re.compile(r"\d\d?([-/.])(\d\d?|[A-Za-z]{3})\1\d\d( .*)?")
_DATES = ("date", "day_first", "month_first", "either_first")


@dataclass(frozen=True)
class Feature:
    """How one column becomes numbers."""

    column: str
    kind: Literal["number", "category", "date", "vector"]
    fill: float = 0.0  # for an empty cell: the mean number, or the mean year
    categories: tuple[str, ...] = ()
    order: DateOrder | None = None
    timed: bool = False
    size: int | None = None  # of a vector that is joined to other features

    def recomposed(self) -> dict[str, str]:
        """The categories by their other encoding: é may be one character, or e and an accent."""
        known = set(self.categories)
        return {
            other: text
            for text in self.categories
            for other in {normalize("NFC", text), normalize("NFD", text)} - known
        }


@dataclass(frozen=True)
class _LeftOut:
    code: str
    reason: str


_EMPTY = _LeftOut("empty_column", "no values")
_CONSTANT = _LeftOut("constant_column", "the same value in every row")
_ID = _LeftOut("id_column", "a different value in most rows, like an id or free text")
_UNSUPPORTED = _LeftOut("unsupported_column", "a type that is not a number, text, date or vector")
_AMBIGUOUS = _LeftOut(
    "ambiguous_dates", "dates that do not show whether day or month comes first; write 2024-01-31"
)
_SHORT_YEARS = _LeftOut("ambiguous_dates", "dates whose years have two digits; write 2024-01-31")


def is_vector(data_type: DataType) -> bool:
    return isinstance(data_type, VectorUDT) or (
        isinstance(data_type, ArrayType) and isinstance(data_type.elementType, NumericType)
    )


def is_scalar(data_type: DataType) -> bool:
    return isinstance(data_type, AtomicType) and not isinstance(data_type, BinaryType)


def infer(
    frame: DataFrame, fields: list[StructField], decimal: str, chosen: bool, may_vary: bool = False
) -> tuple[list[Feature], list[Notice]]:
    """The features among these columns, and what the user should know about the others.

    With `may_vary`, more rows are to come, so a column of one value is a feature too.
    """
    tallies = survey.count_cells(
        frame, [each for each in fields if is_scalar(each.dataType)], decimal
    )
    doubtful = [
        name
        for name, tally in tallies.items()
        if tally.filled > tally.kinds["number"] or (not chosen and _may_be_id(name, tally))
    ]
    most = min(MAX_CATEGORIES, MAX_CATEGORIES_IN_ALL // max(len(doubtful), 1))
    vocabularies = survey.vocabularies(frame, doubtful, decimal, most)

    features: list[Feature] = []
    notices: list[Notice] = []
    left_out: dict[_LeftOut, list[str]] = {}
    for each in fields:
        name = each.name
        if name in tallies:
            verdict = _judge(name, tallies[name], vocabularies.get(name), chosen, may_vary)
        else:
            verdict = Feature(name, "vector") if is_vector(each.dataType) else _UNSUPPORTED
        if isinstance(verdict, _LeftOut):
            left_out.setdefault(verdict, []).append(name)
            continue
        features.append(verdict)
        if verdict.kind == "number" and not chosen and _is_repeating_id(name, tallies[name]):
            message = (
                f"Column '{name}' is named like an id, and is used as a number. "
                "If it is an id, pass it to --id or --ignore."
            )
            notices.append(Notice("id_column", message))
        if name in vocabularies:
            notices += _caveats(verdict, tallies[name], vocabularies[name])
    for why, names in left_out.items():
        shown = listing(f"'{name}'" for name in names)
        message = f"Left out {counted(len(names), 'column')} with {why.reason}: {shown}."
        notices.append(Notice(why.code, message))
    return features, notices


def unreadable(feature: Feature, tally: Tally) -> int:
    """How many filled cells of a number or date column are taken as empty."""
    if feature.kind == "number":
        return tally.filled - tally.kinds["number"]
    readable = ["date", feature.order, "either_first"] if feature.order else ["date"]
    return tally.filled - sum(tally.kinds[kind] for kind in readable)


def stray_notice(feature: Feature, count: int, example: str | None) -> Notice:
    noun = "finite numbers" if feature.kind == "number" else "dates"
    such_as = f", such as {example!r}" if example and feature.kind == "number" else ""
    return Notice(
        "stray_values",
        f"Column '{feature.column}' holds {noun}, but has {counted(count, 'other cell')}{such_as}. "
        "They count as empty.",
    )


def _judge(
    name: str, tally: Tally, words: Vocabulary | None, chosen: bool, may_vary: bool
) -> Feature | _LeftOut:
    if not tally.filled:
        return _EMPTY
    numbers = tally.kinds["number"]
    share = (numbers + tally.kinds["infinite"]) / tally.filled
    is_varied = words is not None and words.distinct > _FEW
    # 2, 3, 4 and "5more" are categories; a measurement with "error" here and there is not.
    if share == 1 or (
        tally.low < tally.high and share >= (0.5 if is_varied or not tally.whole else 0.95)
    ):
        if tally.low > tally.high or (tally.low == tally.high and not may_vary):
            return _CONSTANT
        if (
            words
            and words.distinct > 1
            and not chosen
            and _may_be_id(name, tally)
            and words.distinct >= numbers
        ):
            return _ID
        return Feature(name, "number", _steady_mean(tally))
    assert words is not None
    if words.distinct == 1 and not may_vary:
        return _CONSTANT
    if (dates := sum(tally.kinds[kind] for kind in _DATES)) >= 0.9 * tally.filled:
        orders: list[DateOrder] = [o for o in ("day_first", "month_first") if tally.kinds[o]]
        if len(orders) == 2 or (tally.kinds["either_first"] and not orders):
            return _AMBIGUOUS
        order = orders[0] if orders else None
        return Feature(name, "date", tally.years / dates, order=order, timed=tally.timed)
    if is_varied and np.mean([bool(_SHORT_DATE.fullmatch(t)) for t in words.commonest]) >= 0.9:
        return _SHORT_YEARS
    if words.distinct > max(_FEW, tally.filled / 2):
        return _ID
    return Feature(name, "category", categories=tuple(words.commonest))


def _may_be_id(name: str, tally: Tally) -> bool:
    """Whole numbers with room to be all different, that are named like an id or count the rows."""
    rows, span = tally.kinds["number"], tally.high - tally.low + 1
    counts_rows = rows >= 100 and span <= 2 * rows
    return tally.whole and span >= rows and (counts_rows or bool(_ID_NAME.fullmatch(name)))


def _is_repeating_id(name: str, tally: Tally) -> bool:
    return tally.whole and tally.high - tally.low > _FEW and bool(_ID_NAME.fullmatch(name))


def _steady_mean(tally: Tally) -> float:
    """The mean without its last digits, which depend on the order of summation."""
    mean = tally.total / tally.kinds["number"]
    if not math.isfinite(mean):
        return tally.low / 2 + tally.high / 2
    return round(mean, 8 - math.ceil(math.log10(max(-tally.low, tally.high) or 1))) + 0.0


def _caveats(feature: Feature, tally: Tally, words: Vocabulary) -> list[Notice]:
    if feature.kind != "category":
        count = unreadable(feature, tally)
        return [stray_notice(feature, count, words.word)] if count else []
    message = (
        f"Column '{feature.column}' has {words.distinct:,} categories. "
        f"The {len(feature.categories):,} commonest are features, and the others count as unseen."
    )
    cut = [Notice("many_categories", message)] if words.distinct > len(feature.categories) else []
    return [*cut, *lookalikes(feature.column, feature.categories, "similar_categories")]
