"""The periods that `monitor` sums by: a column's values, or its days, weeks or months."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
import pyarrow as pa

from sparkcm.core.arrays import Flags, Floats, Ints
from sparkcm.core.errors import DataError, OptionError
from sparkcm.core.labels import Label, as_label, meaning
from sparkcm.core.notices import Notice
from sparkcm.core.problem.goal import Goal
from sparkcm.core.reports.data import Part, ReportData
from sparkcm.core.reports.estimates import Sums
from sparkcm.core.reports.set_periods import SetSums
from sparkcm.pipeline.steps.deciding import Decider
from sparkcm.pipeline.steps.inputs import field_of
from sparkcm.pipeline.steps.model import Model
from sparkcm.pipeline.steps.times import with_times
from sparkcm.rows import Table
from sparkcm.table import cells
from sparkcm.table.columns import TIME, where
from sparkcm.table.dates import DateOrder, read_dates

SPANS = ("day", "week", "month")
_ALL = "all"


@dataclass(frozen=True)
class Periods:
    column: str | None  # without one, all rows are one period
    every: str | None
    decimal: str
    order: DateOrder | None = None  # of day and month

    @staticmethod
    def of(table: Table, by: str | None, every: str | None, decimal: str) -> "Periods":
        if every is not None and every not in SPANS:
            raise OptionError(f"every must be day, week or month, not {every!r}.")
        if by is None:
            if every is not None:
                raise OptionError("--every needs --by, to name the column of dates or times.")
            return Periods(None, None, decimal)
        field = field_of(table, str(by), "period")
        if not cells.is_scalar(field.type):
            raise DataError(
                f"The period column '{field.name}' is of type {field.type}. "
                "Name one of dates, numbers or text."
            )
        every = every or ("day" if pa.types.is_timestamp(field.type) else None)
        return Periods(field.name, every, decimal, table.date_orders.get(field.name.casefold()))

    @property
    def fault(self) -> tuple[str, str]:
        what = (
            "time is missing, or not a date or time in ISO 8601,"
            if self.every
            else "period is missing"
        )
        return f"The {what}", where(self.column or "")

    def read(self, batch: pa.RecordBatch) -> tuple[Ints, list[str]]:
        """Return each row's place among some names of periods, which may repeat.

        An empty one is none.
        """
        if self.column is None:
            return np.zeros(len(batch), np.intp), [_ALL]
        if self.every is None:
            coded = batch[self.column].dictionary_encode(null_encoding="encode")
            names = cells.codes(coded.dictionary, self.decimal)
            return coded.indices.to_numpy().astype(np.intp), names.to_pylist()
        times = cells.doubles(with_times(self.column, False, batch, self.order)[TIME])
        days, places = np.unique(np.floor(times / 86_400), return_inverse=True)
        if self.every == "week":
            days -= (days + 3) % 7  # back to Monday; 1970 began on a Thursday
        dates = np.nan_to_num(days).astype(np.int64).astype("M8[D]")
        texts = np.datetime_as_string(dates, "M" if self.every == "month" else "D")
        return places, np.where(np.isnan(days), "", texts).tolist()


def in_order(names: Iterable[str]) -> list[tuple[str, Label]]:
    """Sort periods, each with its value in a report. 'run 2' precedes 'run 10'."""
    names = sorted(names, key=_natural)
    numbers = [meaning(name) for name in names]
    if not any(isinstance(each, str) for each in numbers):
        return sorted(zip(names, map(as_label, numbers), strict=True), key=lambda pair: pair[1])
    dates = read_dates(pa.array(names, pa.string()))
    orders = {
        tuple(np.argsort(days, kind="stable"))
        for days in (dates.day_first, dates.month_first)
        if not np.isnat(days).any()
    }
    if len(orders) > 1:
        raise DataError(
            f"Periods such as {names[0]!r} do not show whether day or month comes first, so their "
            "order is unknown. Write them as 2024-01-31."
        )
    return [(names[at], names[at]) for at in (orders.pop() if orders else range(len(names)))]


def _natural(name: str) -> list[Any]:
    return [int(part) if at % 2 else part for at, part in enumerate(re.split("([0-9]+)", name))]


class PeriodCounter(Protocol):
    """What monitoring needs of a task. Its sums have a first axis of periods and groups."""

    @property
    def numbers_a_set(self) -> int:
        """The size of the sums of one period and group."""

    def unknown_labels(self, batch: pa.RecordBatch) -> tuple[str, Flags]:
        """Describe a label that is neither blank nor known, and mark the rows that have one."""

    def sums(
        self, batch: pa.RecordBatch, weights: Floats, sets: Ints, count: int
    ) -> Sums | SetSums:
        """Sum valid and decided rows, each of which is in one of `count` sets."""

    def figures(self, sums: Any, groups: Sequence[Label]) -> tuple[dict[str, Any], list[Notice]]:
        """Return one period's figures and warnings, from the sums of these groups."""


@dataclass(frozen=True)
class Watching:
    """A model that is monitored."""

    model: Model
    report: ReportData  # the model's own
    decider: Decider
    goal: Goal
    is_labelled: bool  # the rows have the column of labels

    @property
    def tuning(self) -> Part:
        """The figures that the model's calibration came with."""
        part = self.report["tuning"] or self.report["test"]
        assert part is not None
        return part
