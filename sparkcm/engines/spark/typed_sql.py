"""The fast path for columns that need no parsing: what the kernels do to them, in SQL.

A pass in SQL is several times as quick as one through Python. Tests hold the two equal.
"""

from collections.abc import Sequence

import pyarrow as pa
from pyspark.ml.functions import vector_to_array
from pyspark.ml.linalg import VectorUDT
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql.types import ArrayType

from sparkcm.core.inputs.score_arrays import MAX_PROBABILITY
from sparkcm.engines.spark.sql import column, is_finite, quoted
from sparkcm.table.columns import positions
from sparkcm.table.survey import BAD_AMOUNT, BAD_VALUES, BAD_WEIGHT, NO_LABEL, WEIGHTLESS

VALID_WEIGHT = f"w >= 0 AND {is_finite('w')}"
# `array_contains` gives null if an element is null and none matches; NaN is the greatest.
VALID_AMOUNTS = f"{is_finite('array_max(x)')} AND NOT array_contains(x, double('-Infinity'))"

_SQL_TYPES = {pa.int64(): "bigint", pa.float64(): "double", pa.bool_(): "boolean"}


def label_values(name: str, plain_type: pa.DataType) -> Column:
    """Return the labels as a Column, which is null where one is missing or not finite."""
    value = f"CAST({quoted(name)} AS {_SQL_TYPES.get(plain_type, 'string')})"
    if plain_type == pa.float64():
        value = f"IF({is_finite(value)}, {value} + 0.0D, NULL)"  # + 0 turns −0 into 0
    return F.expr(value)


def weight_values(name: str | None) -> Column:
    return F.lit(1.0) if name is None else column(name).cast("double")


def number_lists(names: Sequence[str]) -> Column:
    return F.expr(f"array({', '.join(f'double({quoted(name)})' for name in names)})")


def score_values(frame: DataFrame, names: Sequence[str]) -> Column:
    """Return one double, or an array of them."""
    if len(names) > 1:
        return number_lists(names)
    kind = frame.schema[positions(frame.columns, names, "probability")[0]].dataType
    source = column(names[0])
    if isinstance(kind, VectorUDT):
        return F.when(source.isNotNull(), vector_to_array(source))
    return source.cast("array<double>" if isinstance(kind, ArrayType) else "double")


def valid_scores(p: str, one_score: bool) -> str:
    """Return SQL that is true for valid scores, and false or null for others."""
    if one_score:
        return is_finite(p)
    # `array_contains` gives null if an element is null; `array_max` gives NaN if one is NaN.
    return (
        f"array_min({p}) >= 0 AND array_max({p}) <= {MAX_PROBABILITY}D "
        f"AND NOT array_contains({p}, -1D)"
    )


def survey_in_sql(
    rows: DataFrame, valid: str, status: str, keys: list[str], sums: list[str], is_weighted: bool
) -> DataFrame:
    """Return the cells of a `Survey`, over `label`, `w` and any `x`.

    `status` is of a row that counts.
    """
    cases = f"WHEN label IS NULL THEN {NO_LABEL} WHEN ({valid}) IS NOT TRUE THEN {BAD_VALUES}"
    if "x" in rows.columns:
        cases += f" WHEN ({VALID_AMOUNTS}) IS NOT TRUE THEN {BAD_AMOUNT}"
    weights = ["double(count(1)) AS weight", "double(count(1)) AS squares"]
    if is_weighted:
        cases += (
            f" WHEN ({VALID_WEIGHT}) IS NOT TRUE THEN {BAD_WEIGHT} WHEN w = 0 THEN {WEIGHTLESS}"
        )
        weights = ["sum(w) AS weight", "sum(w * w) AS squares"]
    keys = ["label", f"CASE {cases} ELSE {status} END AS status", *keys]
    sums = ["count(1) AS rows", *weights, *sums]
    return rows.groupBy(*map(F.expr, keys)).agg(*map(F.expr, sums))
