"""Splits by time, which like all splits depend on the rows alone."""

from datetime import datetime, timezone
from functools import partial

import numpy as np
import pyarrow as pa

from sparkcm.core.arrays import Floats, Ints
from sparkcm.core.errors import DataError, OptionError
from sparkcm.core.inputs.invalid_rows import settle_faults
from sparkcm.rows import Rows, Table
from sparkcm.table import cells
from sparkcm.table.columns import PLACE, TIME, column_of, spelt_as_in, where, with_columns
from sparkcm.table.dates import DateOrder, seconds
from sparkcm.table.kernels import Summary, added

_TIME_FAULT = "The time is missing, or not a date or time in ISO 8601 (or a number among numbers),"
_BUCKETS, _ROUNDS = 4_096, 3
_NEAR_ENOUGH = 0.002


def with_times(
    name: str, takes_numbers: bool, batch: pa.RecordBatch, order: DateOrder | None = None
) -> pa.RecordBatch:
    """Add `TIME`, which is null where there is none."""
    column = column_of(batch, name, "time")
    kind = column.type
    if takes_numbers and cells.is_number(kind):
        values = cells.doubles(column)
    elif kind == pa.string() or pa.types.is_date(kind) or pa.types.is_timestamp(kind):
        values = seconds(column, order)
        if kind == pa.string() and not takes_numbers:  # a bare number is not taken for a year
            values[~np.isnan(cells.numbers(column, "."))] = np.nan
    else:
        raise DataError(f"The time column '{name}' is of type {kind}. Name one of dates or times.")
    return with_columns(batch, {TIME: pa.array(values, mask=~np.isfinite(values))})


def timed_for(table: Table, name: str, moment: str) -> tuple[Rows, float]:
    """Return the rows with `TIME`, and the moment on that scale.

    The column holds numbers or times.
    """
    decimal, is_number = table.decimal or ".", moment.lstrip("-").isdecimal()
    column = table.rows.select(spelt_as_in(table.rows.schema.names, [name], "time"))
    if column.reduce(added(partial(_lead_of_numbers, decimal))) > 0:
        if not is_number:
            raise OptionError(
                f"The time column '{name}' holds numbers, and --test-after is a date. "
                "Give a whole number, such as the last year to train on."
            )
        return table.rows.map(partial(_with_numbers, name, decimal)), float(moment)
    try:
        cut = _epoch_seconds(moment)
    except ValueError:
        raise OptionError(
            f"--test-after is {moment}, but the time column '{name}' does not hold numbers. "
            "Give a date or time, such as 2025-06-30."
        ) from None
    order = table.date_orders.get(name.casefold())
    return table.rows.map(partial(with_times, name, False, order=order)), cut


def settle_missing_times(rows: Rows, name: str, skip: bool) -> int:
    missing = rows.reduce(added(lambda batch: batch[TIME].null_count))
    return settle_faults({(_TIME_FAULT, where(name)): missing}, skip)


def split_at(rows: Rows, cut: float, name: str, moment: str) -> tuple[Rows, Rows]:
    """Return the rows up to a time, and those after it.

    `moment` is the cut as the user wrote it.
    """
    sides = []
    for is_after, when in ((False, "at or before"), (True, "after")):
        sides.append(rows.map(partial(_side, cut, is_after)))
        if sides[-1].is_empty():
            raise DataError(f"No row of column '{name}' is {when} {moment}. Move --test-after.")
    return sides[0], sides[1]


def latest_last(rows: Rows, holdout: float, name: str) -> tuple[Rows, float]:
    """Give about this share of the places to the latest rows. Return the true share too.

    Rows of one time stay together. An approximate quantile would move with the partitioning, so
    this narrows a histogram.
    """
    largest = np.finfo(float).max / 2
    (low,), (high,), (total,) = _histogram(rows, -largest, largest, 1)
    if low == high:
        raise DataError(f"Every row has the same time in {where(name)}, so none is the latest.")
    last, wanted, before = high, (1 - holdout) * total, 0
    cuts: dict[float, float] = {}  # the rows up to each
    for _ in range(_ROUNDS):
        lows, highs, sizes = _histogram(rows, low, high, _BUCKETS)
        reached = before + np.cumsum(sizes)
        cuts.update(zip(highs.tolist(), reached.tolist(), strict=True))
        at = int(np.searchsorted(reached, wanted))
        low, high, before = lows[at], highs[at], reached[at] - sizes[at]
        if low == high or sizes[at] < _NEAR_ENOUGH * total:
            break
    best = min((cut for cut in cuts if cut < last), key=lambda cut: abs(cuts[cut] - wanted))
    share = float(1 - cuts[best] / total)
    return rows.map(partial(_by_time, best, share)), share


def _lead_of_numbers(decimal: str, batch: pa.RecordBatch) -> int:
    """Count by how many the numbers in the one column outnumber its other filled cells."""
    if not cells.is_scalar(batch[0].type):
        return 0
    others = batch[0].filter(~np.isfinite(cells.numbers(batch[0], decimal)))
    return len(batch) - len(others) - int((~cells.is_missing(others)).sum())


def _with_numbers(name: str, decimal: str, batch: pa.RecordBatch) -> pa.RecordBatch:
    values = cells.numbers(column_of(batch, name, "time"), decimal)
    return with_columns(batch, {TIME: pa.array(values, mask=~np.isfinite(values))})


def _side(moment: float, is_after: bool, batch: pa.RecordBatch) -> pa.RecordBatch:
    times = cells.doubles(batch[TIME])
    return batch.filter(times > moment if is_after else times <= moment)


def _by_time(cut: float, holdout: float, batch: pa.RecordBatch) -> pa.RecordBatch:
    places, is_late = batch[PLACE].to_numpy(), batch[TIME].to_numpy() > cut
    moved = np.where(is_late, 1 - holdout + holdout * places, (1 - holdout) * places)
    return with_columns(batch, {PLACE: moved})


def _histogram(rows: Rows, low: float, high: float, buckets: int) -> tuple[Floats, Floats, Ints]:
    """Return the earliest and the latest time in each bucket that has rows, and how many it has."""

    def of(batch: pa.RecordBatch) -> Floats:
        times = batch[TIME].to_numpy()
        times = times[(times >= low) & (times <= high)]
        at = np.minimum((times - low) / (high - low) * buckets, buckets - 1).astype(np.intp)
        lows, highs = np.full(buckets, np.inf), np.full(buckets, -np.inf)
        np.minimum.at(lows, at, times)
        np.maximum.at(highs, at, times)
        return np.array([lows, highs, np.bincount(at, minlength=buckets)])

    def merge(parts: list[Floats]) -> Floats:
        lows, highs, sizes = np.stack(parts, axis=1)
        return np.array([lows.min(axis=0), highs.max(axis=0), sizes.sum(axis=0)])

    lows, highs, sizes = rows.reduce(Summary(of, merge))
    return lows[sizes > 0], highs[sizes > 0], sizes[sizes > 0].astype(np.int64)


def _epoch_seconds(moment: str) -> float:
    """Read a time in ISO 8601. Without a zone it is in UTC, as it is in the rows."""
    parsed = datetime.fromisoformat(moment)
    return parsed.replace(tzinfo=parsed.tzinfo or timezone.utc).timestamp()
