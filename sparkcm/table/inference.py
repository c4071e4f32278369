"""Which kind of feature each column is, judged from the training rows."""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sparkcm.core.errors import counted, listing
from sparkcm.core.labels import name_words
from sparkcm.core.notices import Notice
from sparkcm.table import cells
from sparkcm.table.dates import DateOrder
from sparkcm.table.encoder import Feature
from sparkcm.table.input_checks import stray_notice
from sparkcm.table.profile import Profile
from sparkcm.table.vectors import is_vector
from sparkcm.table.vocabulary import FEWEST_ROWS, Vocabulary

_MOST_CATEGORIES, _MOST_CATEGORIES_IN_ALL = 50_000, 200_000
# A stream writes its categories anew with every batch.
STREAMED_CATEGORIES, _STREAMED_CATEGORIES_IN_ALL = 1_000, 50_000

FEW = 20  # so few distinct values are categories, whatever else they look like
_JUDGED_TEXTS = 500
_MANY_PHRASES = 100  # more than these are free text, however often stock messages repeat

_ID_NAME = re.compile(r"(?i:(.*[\W_])?(id|key|index))|.*[a-z]I[dD]")
_ROW_NUMBERS = re.compile(r"_c0|unnamed: 0|index|level_\d", re.IGNORECASE)  # as pandas saves them
_PANDAS_INDEX = re.compile(r"__index_level_\d+__")
_ID_WORDS = {"id", "key", "uuid", "guid", "ref", "hash"}
_OUTCOME_WORDS = {"class", "decision", "label", "outcome", "result", "status", "target"}
_PERSONS = (
    "account|acct|applicant|borrower|buyer|cardholder|client|cust|customer|e?mail|employee|guest"
    "|household|member|participant|patient|person|policyholder|respondent|speaker|student|subject"
    "|subscriber|user|visitor|card|device|e?mail address|ip address|phone|session|(full|last) name"
)
_THINGS = (
    "airport|area|branch|brand|campaign|category|channel|city|class|country|county|department"
    "|district|item|location|merchant|model|plan|post|postal|postcode|product|region|segment|shop"
    "|site|sku|state|station|store|town|type|zip|zipcode|zone|diagnosis|icd|industry|job|language"
    "|occupation|procedure|sector|species|topic|(kind|type) of .*"
)
_SHORT_DATE = re.compile(r"\d\d?([-/.])(\d\d?|[A-Za-z]{3})\1\d\d( .*)?")
# Three words, or five characters in a row of a script that is written without spaces.
_SEVERAL_WORDS = (
    r"\pL\S*\s+\S+\s+\S|\S\s+\pL\S*\s+\S"
    r"|[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}]{5}"
)
_DATES = ("date", "day_first", "month_first", "either_first")


@dataclass(frozen=True)
class _LeftOut:
    code: str
    reason: str


_EMPTY = _LeftOut("empty_column", "no values")
_CONSTANT = _LeftOut("constant_column", "the same value in every row")
_ID = _LeftOut("id_column", "a different value in most rows, like an id (--text reads free text)")
_INDEX = _LeftOut("id_column", "the row numbers that pandas saves (--features keeps a column)")
_ONE_WORD = _LeftOut(
    "constant_column", "one value in several letter cases (--categorical tells them apart)"
)
_RARE = _LeftOut("rare_categories", f"no value that {FEWEST_ROWS} rows share")
_UNSUPPORTED = _LeftOut("unsupported_column", "a type that is not a number, text, date or vector")
_AMBIGUOUS = _LeftOut(
    "ambiguous_dates", "dates that do not show whether day or month comes first; write 2024-01-31"
)
_SHORT_YEARS = _LeftOut("ambiguous_dates", "dates whose years have two digits; write 2024-01-31")


@dataclass(frozen=True)
class Declared:
    """What the user has said of the columns."""

    are_chosen: bool = False  # then no number is taken for an id
    codes: Sequence[str] = ()  # categories, whatever they look like
    texts: Sequence[str] = ()
    may_vary: bool = False  # more rows are to come, so a column of one value is a feature too


class Inferred(NamedTuple):
    features: list[Feature]
    caveats: list[Notice]  # about the features
    left_out: list[Notice]  # about the other columns


def needs_vocabulary(name: str, profile: Profile, chosen: bool) -> bool:
    may_be_id = _may_be_id(name, profile) or (profile.whole and is_named_as_entity(name))
    return profile.filled > profile.kinds["number"] or (not chosen and may_be_id)


def is_named_as_entity(name: str) -> bool:
    """Tell whether the name is like `loan_id`, `customerID` or `account_no`."""
    last = name_words(name)[-1:]
    return bool(_ID_WORDS.intersection(last)) or (is_named_as_person(name) and not _is_bare(name))


def is_named_as_person(name: str) -> bool:
    """Tell whether the name is like `customer`, `userid` or `account_no`, and not
    `customer_age`.
    """
    suffix = "|".join([*_ID_WORDS, "no", "nr", "num", "number", "code", "name"])
    return bool(re.fullmatch(f"(.* )?({_PERSONS})( ?({suffix}))?", " ".join(name_words(name))))


def is_named_as_outcome(name: str) -> bool:
    """Tell whether the name is like `loan_status`, which is usually filled in after the label."""
    return bool(_OUTCOME_WORDS.intersection(name_words(name)))


def is_named_as_thing(name: str) -> bool:
    """Tell whether the name is like `postcode` or `store_id`, whose values new rows will share."""
    return bool(
        re.fullmatch(f"(.* )?({_THINGS})( ?(id|key|code|name))?", " ".join(name_words(name)))
    )


def _is_bare(name: str) -> bool:
    return bool(re.fullmatch(f"(.* )?({_PERSONS})", " ".join(name_words(name))))


def most_categories(columns: int, may_vary: bool) -> int:
    """Return how many categories each of so many columns may have."""
    if may_vary:
        return min(STREAMED_CATEGORIES, _STREAMED_CATEGORIES_IN_ALL // max(columns, 1))
    return min(_MOST_CATEGORIES, _MOST_CATEGORIES_IN_ALL // max(columns, 1))


def infer(
    fields: Sequence[pa.Field],
    profiles: Mapping[str, Profile],
    vocabularies: Mapping[str, Vocabulary],
    declared: Declared,
) -> Inferred:
    """Return the features among these columns, and what the user should know about the others.

    A text has no `terms` as yet.
    """
    chosen, may_vary = declared.are_chosen, declared.may_vary
    features: list[Feature] = []
    notices: list[Notice] = []
    left_out: dict[_LeftOut, list[str]] = {}
    for each in fields:
        name = each.name
        if name in declared.texts:
            verdict: Feature | _LeftOut = Feature(name, "text")
        elif name in declared.codes:
            verdict = _as_codes(name, vocabularies[name])
        elif not chosen and name in profiles and _is_index(name, profiles):
            verdict = _INDEX
        elif name in profiles:
            verdict = _judge(name, profiles[name], vocabularies.get(name), chosen, may_vary)
        elif is_vector(each.type):
            verdict = Feature(name, "vector")
        else:
            verdict = _EMPTY if each.type == pa.null() else _UNSUPPORTED
        if isinstance(verdict, Feature) and verdict.kind == "category" and not may_vary:
            verdict = verdict if verdict.categories else _RARE
        if isinstance(verdict, _LeftOut):
            left_out.setdefault(verdict, []).append(name)
            continue
        features.append(replace(verdict, is_normalised=True))
        if verdict.kind == "number" and not chosen and _is_repeating_id(name, profiles[name]):
            message = (
                f"Column '{name}' is named like an id, and is used as a number. "
                "If it is an id, pass it to --id or --ignore."
            )
            notices.append(Notice("id_column", message))
        if name in vocabularies and verdict.kind != "text":
            notices += _caveats(verdict, profiles[name], vocabularies[name])
    return Inferred(features, notices, [_notice(why, names) for why, names in left_out.items()])


def _notice(why: _LeftOut, names: list[str]) -> Notice:
    shown = listing(f"'{name}'" for name in names)
    return Notice(why.code, f"Left out {counted(len(names), 'column')} with {why.reason}: {shown}.")


def _is_index(name: str, profiles: Mapping[str, Profile]) -> bool:
    """Tell whether it is a frame's index, which repeats once frames have been joined end to end."""
    profile, has_no_header = profiles[name], "_c1" in profiles
    counts_rows = profile.whole and profile.low in (0, 1) and profile.high - profile.low > FEW
    is_named = bool(_ROW_NUMBERS.fullmatch(name)) and not has_no_header
    return bool(_PANDAS_INDEX.fullmatch(name)) or (is_named and counts_rows)


def _unreadable(feature: Feature, profile: Profile) -> int:
    """Return how many filled cells of a number or date column are taken as empty."""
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
    is_varied = words is not None and words.distinct > FEW
    # 2, 3, 4 and "5more" are categories; a measurement with "error" here and there is not.
    if share == 1 or (
        profile.low < profile.high and share >= (0.5 if is_varied or not profile.whole else 0.95)
    ):
        if profile.low == profile.high and profile.kinds["missing"] and _is_tick(profile, may_vary):
            return Feature(name, "number", fill=float(profile.low == 0))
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
        return _ONE_WORD if words.merged else _CONSTANT
    if (dates := sum(profile.kinds[kind] for kind in _DATES)) >= 0.9 * profile.filled:
        orders: list[DateOrder] = [o for o in ("day_first", "month_first") if profile.kinds[o]]
        if len(orders) == 2 or (profile.kinds["either_first"] and not orders):
            return _AMBIGUOUS
        order = orders[0] if orders else None
        return Feature(name, "date", profile.years / dates, order=order, timed=profile.timed)
    texts = [*words.commonest, *words.rare]
    texts = texts[:: len(texts) // _JUDGED_TEXTS + 1]
    if is_varied and np.mean([bool(_SHORT_DATE.fullmatch(text)) for text in texts]) >= 0.9:
        return _SHORT_YEARS
    are_many = words.distinct > _MANY_PHRASES and not is_named_as_thing(name)
    if (are_many or words.distinct > max(FEW, profile.filled / FEWEST_ROWS)) and not may_vary:
        are_several = pc.match_substring_regex(pa.array(texts, pa.string()), _SEVERAL_WORDS)
        if cells.flags(are_several).mean() >= 0.5:
            return Feature(name, "text")
    if words.distinct > max(FEW, profile.filled / 2):
        return _ID
    return Feature(name, "category", categories=tuple(words.commonest))


def _is_tick(profile: Profile, may_vary: bool) -> bool:
    """Tell whether the one value beside the blanks, such as yes, means that the blanks are no."""
    return not may_vary or (profile.low in (0, 1) and profile.filled >= FEWEST_ROWS)


def _as_codes(name: str, words: Vocabulary) -> Feature | _LeftOut:
    if words.distinct == 1:
        return _EMPTY if words.commonest == [""] else _CONSTANT
    return Feature(name, "category", categories=tuple(words.commonest), is_code=True)


def _may_be_id(name: str, profile: Profile) -> bool:
    """Tell whether these are whole numbers that could all differ, and look like ids or a count."""
    rows, span = profile.kinds["number"], profile.high - profile.low + 1
    counts_rows = rows >= 100 and span <= 2 * rows
    is_named = bool(_ID_NAME.fullmatch(name) or _ROW_NUMBERS.fullmatch(name))
    return profile.whole and span >= rows and (counts_rows or is_named)


def _is_repeating_id(name: str, profile: Profile) -> bool:
    return profile.whole and profile.high - profile.low > FEW and bool(_ID_NAME.fullmatch(name))


def _steady_mean(profile: Profile) -> float:
    """Return the mean without its last digits, which depend on the order of summation."""
    mean = profile.total / profile.kinds["number"]
    if not math.isfinite(mean):
        return profile.low / 2 + profile.high / 2
    return round(mean, 8 - math.ceil(math.log10(max(-profile.low, profile.high) or 1))) + 0.0


def _caveats(feature: Feature, profile: Profile, words: Vocabulary) -> list[Notice]:
    if feature.kind != "category":
        count = _unreadable(feature, profile)
        texts = pa.array(words.commonest, pa.string())
        is_word = np.isnan(cells.numbers(texts, ".", answers=True)) & ~cells.is_missing(texts)
        is_word &= np.isnan(cells.numbers(texts, ",")) & (feature.kind == "number")
        common = next(iter(texts.filter(is_word).to_pylist()), "")
        return [stray_notice(feature, count, common, bool(common))] if count else []
    notices = []
    if words.distinct > len(feature.categories) and not words.rare:
        message = (
            f"Column '{feature.column}' has {words.distinct:,} categories. The "
            f"{len(feature.categories):,} commonest are features, and the others count as unseen."
        )
        notices.append(Notice("many_categories", message))
    if words.merged:
        message = (
            f"In column '{feature.column}', {listing(map(repr, words.merged), most=3)} counts as a "
            "commoner spelling that differs only in letter case or the like. If they are different "
            "things, name the column in --categorical."
        )
        notices.append(Notice("similar_categories", message))
    return notices
