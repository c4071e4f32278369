"""A file of costs: one row for each pair of a true and a predicted class."""

from math import isfinite

from pyspark.sql import SparkSession

from sparkcm.core.errors import DataError
from sparkcm.core.labels import MAX_CLASSES
from sparkcm.engine.columns import field, quoted
from sparkcm.io import cells
from sparkcm.io.tables import ReadOptions, read_table
from sparkcm.io.values import with_numbers


def read_costs(
    spark: SparkSession, path: str, decimal: str | None = None
) -> dict[str, dict[str, float]]:
    table = read_table(spark, path, ReadOptions(usual_decimal=decimal))
    true, predicted, cost = (
        field(table.frame, name, f"'{path}'").name for name in ("true", "predicted", "cost")
    )
    labels = (cells.trimmed(f"string({quoted(name)})") for name in (true, predicted))
    rows = with_numbers(table, [cost], "cost").selectExpr(*labels, f"double({quoted(cost)})")
    costs: dict[str, dict[str, float]] = {}
    for label, decision, amount in rows.limit(MAX_CLASSES**2 + 1).collect():
        pair = f"true '{label}' and predicted '{decision}'"
        if amount is None or not isfinite(amount):
            raise DataError(f"'{path}' has no cost for {pair}. Fill it in, or remove the row.")
        if decision in costs.setdefault(label, {}):
            raise DataError(f"'{path}' has two rows for {pair}. Keep one.")
        costs[label][decision] = amount
    return costs
