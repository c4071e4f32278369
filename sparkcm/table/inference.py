"""Which kind of feature each column is, judged from the training rows."""

import math
import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from sparkcm.core.errors import counted, listing
from sparkcm.core.notices import Notice
from sparkcm.table.dates import DateOrder
from sparkcm.table.encoder import Feature
from sparkcm.table.input_checks import stray_notice
from sparkcm.table.labels import lookalikes
from sparkcm.table.profile import Profile
from sparkcm.table.vectors import is_vector
from sparkcm.table.vocabulary import Vocabulary

MAX_CATEGORIES = 1_000
MAX_CATEGORIES_IN_ALL = 50_000

_FEW = 20  # so few distinct values are categories, whatever else they look like
_ID_NAME = re.compile(r"(?i:(.*[\W_])?(id|key|index))|.*[a-z]I[dD]")
_ROW_NUMBERS = re.compile(r"_c0|unnamed: \d+|__index_level_\d+__", re.IGNORECASE)  # as pandas saves
_SHORT_DATE = re.compile(r"\d\d?([-/.])(\d\d?|[A-Za-z]{3})\1\d\d( .*)?")
_DATES = ("date", "day_first", "month_first", "either_first")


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


def needs_vocabulary(name: str, profile: Profile, chosen: bool) -> bool:
    return profile.filled > profile.kinds["number"] or (not chosen and _may_be_id(name, profile))


def most_categories(columns: int) -> int:
    """For each of so many columns."""
    return min(MAX_CATEGORIES, MAX_CATEGORIES_IN_ALL // max(columns, 1))


def infer(
    fields: Sequence[pa.Field],
    profiles: Mapping[str, Profile],
    vocabularies: Mapping[str, Vocabulary],
    chosen: bool,
    may_vary: bool = False,
    codes: Collection[str] = (),
) -> tuple[list[Feature], list[Notice]]:
    """The features among these columns, and what the user should know about the others.

    If the user has `chosen` the columns, no number is taken for an id. With `may_vary`, more rows
    are to come, so a column of one value is a feature too. The `codes` are categories, whatever
    they look like.
    """
    features: list[Feature] = []
    notices: list[Notice] = []
    left_out: dict[_LeftOut, list[str]] = {}
    for each in fields:
        name = each.name
        if name in codes:
            verdict = _as_codes(name, vocabularies[name])
        elif name in profiles:
            verdict = _judge(name, profiles[name], vocabularies.get(name), chosen, may_vary)
        elif is_vector(each.type):
            verdict = Feature(name, "vector")
        else:
            verdict = _EMPTY if each.type == pa.null() else _UNSUPPORTED
        if isinstance(verdict, _LeftOut):
            left_out.setdefault(verdict, []).append(name)
            continue
        features.append(verdict)
        if verdict.kind == "number" and not chosen and _is_repeating_id(name, profiles[name]):
            message = (
                f"Column '{name}' is named like an id, and is used as a number. "
                "If it is an id, pass it to --id or --ignore."
            )
            notices.append(Notice("id_column", message))
        if name in vocabularies:
            notices += _caveats(verdict, profiles[name], vocabularies[name])
    for why, names in left_out.items():
        shown = listing(f"'{name}'" for name in names)
        message = f"Left out {counted(len(names), 'column')} with {why.reason}: {shown}."
        notices.append(Notice(why.code, message))
    return features, notices


def _unreadable(feature: Feature, profile: Profile) -> int:
    """How many filled cells of a number or date column are taken as empty."""
    if feature.kind == "number":
        return profile.filled - profile.kinds["number"]
    readable = ["date", feature.order, "either_first"] if feature.order else ["date"]
    return profile.filled - sum(profile.kinds[kind] for kind in readable)


def _judge(
    name: str, profile: Profile, words: Vocabulary | None, chosen: bool, may_vary: bool
) -> Feature | _LeftOut:
    if not profile.filled:
        return _EMPTY
    numbers = profile.kinds["number"]
    share = (numbers + profile.kinds["infinite"]) / profile.filled
    is_varied = words is not None and words.distinct > _FEW
    # 2, 3, 4 and "5more" are categories; a measurement with "error" here and there is not.
    if share == 1 or (
        profile.low < profile.high and share >= (0.5 if is_varied or not profile.whole else 0.95)
    ):
        if profile.low > profile.high or (profile.low == profile.high and not may_vary):
            return _CONSTANT
        if (
            words
            and words.distinct > 1
            and not chosen
            and _may_be_id(name, profile)
            and words.distinct >= numbers
        ):
            return _ID
        return Feature(name, "number", _steady_mean(profile))
    assert words is not None
    if words.distinct == 1 and not may_vary:
        return _CONSTANT
    if (dates := sum(profile.kinds[kind] for kind in _DATES)) >= 0.9 * profile.filled:
        orders: list[DateOrder] = [o for o in ("day_first", "month_first") if profile.kinds[o]]
        if len(orders) == 2 or (profile.kinds["either_first"] and not orders):
            return _AMBIGUOUS
        order = orders[0] if orders else None
        return Feature(name, "date", profile.years / dates, order=order, timed=profile.timed)
    if is_varied and np.mean([bool(_SHORT_DATE.fullmatch(t)) for t in words.commonest]) >= 0.9:
        return _SHORT_YEARS
    if words.distinct > max(_FEW, profile.filled / 2):
        return _ID
    return Feature(name, "category", categories=tuple(words.commonest))


def _as_codes(name: str, words: Vocabulary) -> Feature | _LeftOut:
    if words.distinct == 1:
        return _EMPTY if words.commonest == [""] else _CONSTANT
    return Feature(name, "category", categories=tuple(words.commonest), is_code=True)


def _may_be_id(name: str, profile: Profile) -> bool:
    """Whole numbers with room to be all different, that are named like an id or count the rows."""
    rows, span = profile.kinds["number"], profile.high - profile.low + 1
    counts_rows = rows >= 100 and span <= 2 * rows
    is_named = bool(_ID_NAME.fullmatch(name) or _ROW_NUMBERS.fullmatch(name))
    return profile.whole and span >= rows and (counts_rows or is_named)


def _is_repeating_id(name: str, profile: Profile) -> bool:
    return profile.whole and profile.high - profile.low > _FEW and bool(_ID_NAME.fullmatch(name))


def _steady_mean(profile: Profile) -> float:
    """The mean without its last digits, which depend on the order of summation."""
    mean = profile.total / profile.kinds["number"]
    if not math.isfinite(mean):
        return profile.low / 2 + profile.high / 2
    return round(mean, 8 - math.ceil(math.log10(max(-profile.low, profile.high) or 1))) + 0.0


def _caveats(feature: Feature, profile: Profile, words: Vocabulary) -> list[Notice]:
    if feature.kind != "category":
        count = _unreadable(feature, profile)
        return [stray_notice(feature, count, profile.word)] if count else []
    message = (
        f"Column '{feature.column}' has {words.distinct:,} categories. "
        f"The {len(feature.categories):,} commonest are features, and the others count as unseen."
    )
    cut = [Notice("many_categories", message)] if words.distinct > len(feature.categories) else []
    return [*cut, *lookalikes(feature.column, feature.categories, "similar_categories")]
