"""A file of costs: one row for each pair of a true and a predicted class."""

from math import isfinite

from sparkcm.core.errors import DataError
from sparkcm.core.labels import MAX_CLASSES
from sparkcm.engines.reading import read_table
from sparkcm.engines.rows import Engine, collect
from sparkcm.files.formats import ReadOptions
from sparkcm.table import cells
from sparkcm.table.columns import spelt_as_in


def read_costs(
    engine: Engine, path: str, decimal: str | None = None
) -> dict[str, dict[str, float]]:
    table = read_table(engine, path, ReadOptions(usual_decimal=decimal))
    names = spelt_as_in(table.rows.schema.names, ("true", "predicted", "cost"), f"'{path}'")
    rows = collect(table.rows.select(names), MAX_CLASSES**2)
    labels, decisions, written = (
        cells.trimmed(rows[x].combine_chunks()).to_pylist() for x in names
    )
    amounts = cells.numbers(rows[names[2]].combine_chunks(), table.decimal or ".").tolist()
    costs: dict[str, dict[str, float]] = {}
    for label, decision, text, amount in zip(labels, decisions, written, amounts, strict=True):
        pair = f"true '{label}' and predicted '{decision}'"
        if not isfinite(amount):
            found = f", but {text!r}" if text else ""
            raise DataError(
                f"'{path}' has no cost for {pair}{found}. Fill it in, or remove the row."
            )
        if decision in costs.setdefault(label, {}):
            raise DataError(f"'{path}' has two rows for {pair}. Keep one.")
        costs[label][decision] = amount
    return costs
