"""Keep some of a table's rows apart, as a test."""

from collections.abc import Sequence
from dataclasses import replace

from pyspark.sql import Column
from pyspark.sql import functions as F
from pyspark.sql.types import (
    AtomicType,
    DateType,
    MapType,
    StringType,
    TimestampNTZType,
    TimestampType,
)

from sparkcm.core.errors import DataError
from sparkcm.core.invalid import settle_faults
from sparkcm.engine.columns import column, field, quoted, unused_name
from sparkcm.engine.passes import Passes
from sparkcm.engine.splits import STRATIFIED_ROWS, Placing
from sparkcm.engine.times import TIME_FAULT
from sparkcm.io import cells
from sparkcm.io.tables import Table

TIME = "sparkcm_time"


def content_key(table: Table, names: Sequence[str]) -> Column:
    """A hash of what the cells mean, so that the file's dialect and format move no row."""
    fields = sorted(
        (field(table.frame, n, "input") for n in names), key=lambda f: f.name.casefold()
    )
    plain = [quoted(f.name) for f in fields if isinstance(f.dataType, AtomicType)]
    keys = [column(f.name) for f in fields if not isinstance(f.dataType, AtomicType | MapType)]
    if plain:
        decimal = table.decimal if table.format in ("csv", "json") else "."
        word = f"IF({cells.is_missing('cell')}, '', lower({cells.trimmed('cell')}))"
        number = cells.number("cell", decimal)
        meaning = f"coalesce({number}, double(xxhash64({word})))"
        texts = ", ".join(f"string({name})" for name in plain)
        keys.append(F.expr(f"transform(array({texts}), cell -> {meaning})"))
    return F.xxhash64(*keys, F.lit(0))


def split(
    table: Table, placing: Placing, rows: int, share: float, passes: Passes
) -> tuple[Table, Table]:
    """The rows to fit on, and `share` of them to test on."""
    name = unused_name("place", table.frame.columns)
    placed = placing.apply(table.frame, rows, passes, name)
    if rows <= STRATIFIED_ROWS:
        placed = passes.keep(placed.coalesce(2))
    is_test = column(name) > 1 - share
    fit, test = (
        replace(table, frame=placed.where(side).drop(name)) for side in (~is_test, is_test)
    )
    return fit, test


def split_by_time(
    table: Table, name: str, after: str, skip: bool, passes: Passes
) -> tuple[Table, Table, int]:
    """The rows up to a time, with it typed as `TIME`; those after it; and how many had none."""
    source = field(table.frame, name, "time")
    if not isinstance(source.dataType, StringType | DateType | TimestampType | TimestampNTZType):
        raise DataError(
            f"The time column '{name}' is of type {source.dataType.simpleString()}. "
            "Name a column of dates or times."
        )
    text = cells.trimmed(f"string({quoted(name)})")
    # Spark would take a bare number for a year.
    iso = f"IF({text} RLIKE '^[0-9]{{4}}-', try_cast({text} AS TIMESTAMP), NULL)"
    day = f"IF(contains({text}, ':'), NULL, timestamp({cells.date(text, None)}))"
    time = F.expr(f"coalesce({iso}, {day})")
    is_test = time > F.lit(after).cast("timestamp")
    sizes = passes.fetch(table.frame.groupBy(is_test).count(), "count the rows before and after")
    rows = dict(zip(sizes[0].to_pylist(), sizes[1].to_pylist(), strict=True))
    skipped = settle_faults({(TIME_FAULT, f"column '{name}'"): rows.get(None, 0)}, skip)
    for side, when in ((True, "after"), (False, "at or before")):
        if side not in rows:
            raise DataError(f"No row of column '{name}' is {when} {after}. Move --test-after.")
    before = table.frame.where(~is_test).withColumn(TIME, time)
    return replace(table, frame=before), replace(table, frame=table.frame.where(is_test)), skipped
