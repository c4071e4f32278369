"""Dates and times, typed or as people write them. An instant is taken in UTC."""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import permutations
from typing import Any, Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from sparkcm.core.arrays import Floats, Ints
from sparkcm.table import cells

DateOrder = Literal["day_first", "month_first"]
Days = NDArray[np.datetime64]

_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_YEAR, _MONTH, _DAY = r"(?P<year>\d{4})", r"(?P<month>\d\d?)", r"(?P<day>\d\d?)"
_NAME = f"(?P<month>{'|'.join(_MONTHS)})[a-z]*"
_ANY_TIME = r"(?:,?[ t]+\d{1,2}:\d\d.*)?$"

# The first form that matches decides. Only the last leaves the order of day and month open.
_FORMS = (
    f"^{_YEAR}[-/.]{_MONTH}[-/.]{_DAY}{_ANY_TIME}",
    rf"^{_DAY}\.{_MONTH}\.{_YEAR}{_ANY_TIME}",
    f"^{_DAY}[- ]{_NAME}[- ]{_YEAR}{_ANY_TIME}",
    f"^{_NAME} {_DAY},? {_YEAR}{_ANY_TIME}",
    f"^{_DAY}[-/.]{_MONTH}[-/.]{_YEAR}{_ANY_TIME}",
)
_EITHER_FIRST = r"^\s*(\d\d?)[-/.](\d\d?)[-/.](\d{4})"
_OFFSET = r":\d\d(\.\d*)? ?[-+]\d\d?(:?\d\d)?$"
_HOUR = r"[ t](?P<hour>\d\d?):\d\d"
_ISO = (
    rf"^{_YEAR}(?:-{_MONTH}(?:-{_DAY}(?:[ t](?:(?P<hour>\d\d?)"
    r"(?::(?P<minute>\d\d?)(?::(?P<second>\d\d?(?:\.\d*)?) ?(?:z|utc|gmt)?)?z?)?"
    r"(?: ?(?P<sign>[-+])(?P<hours>\d\d?):?(?P<minutes>\d\d)?)?)?)?)?)?$"
)


@dataclass(frozen=True, eq=False)
class Dates:
    """Each cell's date under either reading of 01/02/2024; NaT where it is none."""

    certain: Days  # only those that are written in a form with one reading
    day_first: Days
    month_first: Days
    hours: Ints  # −1 without a time

    def under(self, order: DateOrder | None) -> Days:
        return self.certain if order is None else getattr(self, order)


def read_dates(values: pa.Array, in_utc: bool = True) -> Dates:
    """Read dates and times. Unless they are wanted `in_utc`, an offset in the text is ignored."""
    if pa.types.is_date(values.type) or pa.types.is_timestamp(values.type):
        moments = _moments(values)
        days = moments.astype("M8[D]")
        has_time = ~np.isnat(days) & pa.types.is_timestamp(values.type)
        hours = np.where(has_time, (moments - days).astype("m8[h]").astype(np.int64), -1)
        return Dates(days, days, days, hours)
    distinct = pc.ascii_lower(cells.trimmed(values)).dictionary_encode()
    rows = distinct.indices.to_numpy()
    *readings, hours = _written_dates(texts := distinct.dictionary)
    if in_utc and (has_offset := cells.flags(pc.match_substring_regex(texts, _OFFSET))).any():
        instants = np.full(len(texts), np.nan)
        instants[has_offset] = seconds(texts.filter(has_offset))
        day, second = np.divmod(instants[known := ~np.isnan(instants)].astype(np.int64), 86_400)
        for each in readings:
            each[known] = day.astype("M8[D]")
        hours[known] = second // 3_600
    return Dates(*(each[rows] for each in (*readings, hours)))


def date_orders(table: pa.Table, names: Iterable[str] | None = None) -> dict[str, DateOrder]:
    """Find each column's order of day and month, where its cells prove one. Keys are lower case.

    Only the columns of these `names` are read, if any are given.
    """
    orders: dict[str, DateOrder] = {}
    wanted = None if names is None else {name.casefold() for name in names}
    for name, column in zip(map(str.casefold, table.column_names), table.columns, strict=True):
        if column.type != pa.string() or (wanted is not None and name not in wanted):
            continue
        if not pc.any(pc.match_substring_regex(column[:100], _EITHER_FIRST)).as_py():
            continue
        dates = read_dates(pc.unique(column))
        by_day, by_month = ~np.isnat(dates.day_first), ~np.isnat(dates.month_first)
        is_open = np.isnat(dates.certain)
        day_first, month_first = (
            (x & ~y & is_open).any() for x, y in permutations([by_day, by_month])
        )
        if day_first != month_first:
            orders[name] = "day_first" if day_first else "month_first"
    return orders


def calendar(days: Days) -> tuple[Ints, Ints, Ints]:
    """Return the year, the month from 0 and the day from 0."""
    months = days.astype("M8[M]")
    years, month = np.divmod(months.astype(np.int64), 12)
    return years + 1970, month, (days - months).astype(np.int64)


def seconds(values: pa.Array, order: DateOrder | None = None) -> Floats:
    """Return seconds since 1970, or NaN. Text is in ISO 8601, in this `order`, or a bare date."""
    if values.type != pa.string():
        moments = _moments(values)
        return np.where(np.isnat(moments), np.nan, moments.astype(np.int64) / 1e6)
    texts = pc.ascii_lower(cells.trimmed(values))
    if order:
        as_iso = r"\3-\2-\1" if order == "day_first" else r"\3-\1-\2"
        texts = pc.replace_substring_regex(texts, _EITHER_FIRST, as_iso)
    parts = _extracted(texts, _ISO)
    days = _days(parts["year"], *(np.nan_to_num(parts[x], nan=1) for x in ("month", "day")))
    names = "hour", "minute", "second", "hours", "minutes"
    hour, minute, second, hours, minutes = (np.nan_to_num(parts[name]) for name in names)
    offset = np.where(parts["sign"] < 0, -1, 1) * (3600 * hours + 60 * minutes)
    is_time = (hour < 24) & (minute < 60) & (second < 60)
    clock = np.where(is_time, 3600 * hour + 60 * minute + second - offset, np.nan)
    is_other = np.isnat(days) & ~cells.flags(pc.match_substring(texts, ":"))
    days[is_other] = read_dates(texts.filter(is_other)).certain
    return np.where(np.isnat(days), np.nan, 86_400.0 * days.astype(np.int64) + clock)


def _moments(values: pa.Array) -> Days:
    return values.cast(pa.timestamp("us"), safe=False).to_numpy(zero_copy_only=False)


def _written_dates(texts: pa.Array) -> tuple[Days, Days, Days, Ints]:
    certain, day_first, month_first = np.full((3, len(texts)), "NaT", "M8[D]")
    unread = np.flatnonzero(cells.flags(pc.match_substring_regex(texts, r"\d{4}")))
    if not len(unread):
        return certain, day_first, month_first, np.full(len(texts), -1)
    for form in _FORMS:
        parts = _extracted(texts.take(unread), form)
        matches = ~np.isnan(parts["year"])
        year, month, day = (parts[name][matches] for name in ("year", "month", "day"))
        rows, unread = unread[matches], unread[~matches]
        day_first[rows] = _days(year, month, day)
        if form == _FORMS[-1]:
            month_first[rows] = _days(year, day, month)
        else:
            certain[rows] = month_first[rows] = day_first[rows]
    return certain, day_first, month_first, _written_hours(texts)


def _written_hours(texts: pa.Array) -> Ints:
    hours = _extracted(texts, _HOUR)["hour"]
    if not np.isnan(hours).all():
        am, pm = (cells.flags(pc.match_substring_regex(texts, rf"\d ?{x}m")) for x in "ap")
        hours = np.select([am, pm], [hours % 12, hours % 12 + 12], hours)
    return np.nan_to_num(hours, nan=-1).astype(np.int64)


def _extracted(texts: pa.Array, pattern: str) -> dict[str, Any]:
    """Return each named part as a number, or NaN.

    A month's name is its number, and a sign is ±1.
    """
    found, parts = pc.extract_regex(texts, pattern), {}
    for field, part in zip(found.type, found.flatten(), strict=True):
        if field.name == "month" and _NAME in pattern:
            parts["month"] = cells.doubles(pc.index_in(part, pa.array(_MONTHS))) + 1
        elif field.name == "sign":
            parts["sign"] = np.where(cells.flags(pc.equal(part, "-")), -1, 1)
        else:
            parts[field.name] = cells.doubles(pc.if_else(pc.equal(part, ""), None, part))
    return parts


def _days(year: Floats, month: Floats, day: Floats) -> Days:
    """Return days, with NaT where the calendar has no such day."""
    months = np.nan_to_num((year - 1970) * 12 + month - 1).astype(np.int64).astype("M8[M]")
    days = months.astype("M8[D]") + np.nan_to_num(day - 1).astype(np.int64)
    is_real = ~np.isnan(year) & (month >= 1) & (month <= 12) & (days.astype("M8[M]") == months)
    return np.where(is_real, days, np.datetime64("NaT"))
