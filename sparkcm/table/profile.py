"""What each column holds: its cells by kind, and the range of its numbers."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from math import inf

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sparkcm.core.arrays import Floats
from sparkcm.table import cells
from sparkcm.table.columns import columns_of
from sparkcm.table.dates import calendar, read_dates
from sparkcm.table.kernels import Summary


@dataclass(frozen=True)
class Profile:
    """A column's cells by kind, with the sum and range of its numbers and of its dates' years.

    The kinds are missing, number, infinite, word and date; and, for dates like 01/02/2024,
    day_first, month_first and either_first.
    """

    kinds: Counter[str] = field(default_factory=Counter)
    total: float = 0.0
    low: float = inf
    high: float = -inf
    whole: bool = True
    years: float = 0.0
    timed: bool = False

    @property
    def filled(self) -> int:
        return self.kinds.total() - self.kinds["missing"]


def profiles(names: Sequence[str], decimal: str) -> Summary[dict[str, Profile]]:
    """Profile columns of scalars."""
    return Summary(partial(_of_batch, names, decimal), _merged)


def _of_batch(names: Sequence[str], decimal: str, batch: pa.RecordBatch) -> dict[str, Profile]:
    columns = columns_of(batch, names, "feature")
    each = map(_profile, columns, cells.number_columns(columns, decimal))
    return dict(zip(names, each, strict=True))


@np.errstate(over="ignore", invalid="ignore")
def _profile(column: pa.Array, values: Floats) -> Profile:
    is_finite = np.isfinite(values)
    finite = values if is_finite.all() else values[is_finite]
    profile = Profile(
        Counter(number=len(finite)),
        float(finite.sum()),
        float(finite.min(initial=inf)),
        float(finite.max(initial=-inf)),
        bool((finite == np.rint(finite)).all()),
    )
    if len(finite) == len(values):
        return profile
    is_other = np.isnan(values)
    infinite = Profile(Counter(infinite=int((~is_finite & ~is_other).sum())))
    return _sum([profile, infinite, _of_others(column.filter(is_other))])


def _of_others(column: pa.Array) -> Profile:
    """Profile the cells that are no numbers. Each distinct one is read once."""
    if column.null_count == len(column) or cells.is_number(column.type):
        return Profile(Counter(missing=len(column)))
    distinct, counts = pc.value_counts(column).flatten()
    counts, dates, is_missing = counts.to_numpy(), read_dates(distinct), cells.is_missing(distinct)
    is_certain, by_day, by_month = (
        ~np.isnat(days) for days in (dates.certain, dates.day_first, dates.month_first)
    )
    kinds = {
        "date": is_certain,
        "either_first": by_day & by_month & ~is_certain,
        "day_first": by_day & ~by_month,
        "month_first": by_month & ~by_day,
        "missing": is_missing,
        "word": ~(by_day | by_month | is_missing),
    }
    is_date = by_day | by_month
    years, _, _ = calendar(np.where(by_day, dates.day_first, dates.month_first)[is_date])
    return Profile(
        Counter({kind: int(counts[chosen].sum()) for kind, chosen in kinds.items()}),
        years=float(years @ counts[is_date]),
        timed=bool((dates.hours[is_date] > 0).any()),
    )


def _merged(parts: list[dict[str, Profile]]) -> dict[str, Profile]:
    return {name: _sum([part[name] for part in parts]) for name in parts[0]}


def _sum(parts: list[Profile]) -> Profile:
    kinds: Counter[str] = Counter()
    for part in parts:
        kinds.update(part.kinds)
    return Profile(
        kinds,
        sum(part.total for part in parts),
        min(part.low for part in parts),
        max(part.high for part in parts),
        all(part.whole for part in parts),
        sum(part.years for part in parts),
        any(part.timed for part in parts),
    )
