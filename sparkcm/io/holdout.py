"""Keep some of a table's rows apart, as a test."""

from collections.abc import Sequence
from dataclasses import replace

from pyspark.sql import Column
from pyspark.sql import functions as F
from pyspark.sql.types import AtomicType, MapType

from sparkcm.engine.columns import column, field, quoted, unused_name
from sparkcm.engine.passes import Passes
from sparkcm.engine.splits import STRATIFIED_ROWS, Placing
from sparkcm.io import cells
from sparkcm.io.tables import Table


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
