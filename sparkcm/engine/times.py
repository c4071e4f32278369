"""Splits by time, which like all splits depend on the rows alone."""

import numpy as np
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql import types as T

from sparkcm.core.errors import DataError
from sparkcm.engine.columns import field, quoted
from sparkcm.engine.passes import Passes
from sparkcm.engine.sql import is_finite, literal

TIME_FAULT = "The time is missing, or not a date or time in ISO 8601,"

_BUCKETS, _ROUNDS = 4_096, 3
_NEAR_ENOUGH = 0.002


def seconds(frame: DataFrame, name: str) -> Column:
    """A number that rises with the time; null where there is none."""
    kind, source = field(frame, name, "time").dataType, quoted(name)
    if isinstance(kind, T.NumericType):
        return F.expr(f"IF({is_finite(f'double({source})')}, double({source}), NULL)")
    if isinstance(kind, T.StringType | T.DateType | T.TimestampType | T.TimestampNTZType):
        return F.expr(f"double(try_cast({source} AS TIMESTAMP))")
    raise DataError(
        f"The time column '{name}' is of type {kind.simpleString()}. Cast it to a time."
    )


def latest_to_learn(
    rows: DataFrame, holdout: float, passes: Passes, where: str
) -> tuple[float, float]:
    """A time in column `t` that about this share of the rows come after, and the true share.

    Spark's approximate quantiles move with the partitioning, so this narrows a histogram.
    """
    ends = passes.fetch(rows.selectExpr("min(t)", "max(t)", "count(1)"), "find the span of time")
    low, high, total = (each[0].as_py() for each in ends.columns)
    if low == high:
        raise DataError(f"Every row has the same time in {where}, so none is later than another.")
    last, wanted, before = high, (1 - holdout) * total, 0
    cuts: dict[float, int] = {}  # the rows up to each
    for _ in range(_ROUNDS):
        start, end = literal(low), literal(high)
        bucket = F.expr(f"width_bucket(t, {start}, {end}, {_BUCKETS})")
        cells = rows.where(f"t BETWEEN {start} AND {end}").groupBy(bucket)
        table = passes.fetch(cells.agg(F.min("t"), F.max("t"), F.count("*")), "bin the times")
        _, lows, highs, sizes = map(np.asarray, table.sort_by(table.column_names[1]).columns)
        reached = before + np.cumsum(sizes)
        cuts.update(zip(highs.tolist(), reached.tolist(), strict=True))
        at = int(np.searchsorted(reached, wanted))
        low, high, before = lows[at].item(), highs[at].item(), reached[at] - sizes[at]
        if low == high or sizes[at] < _NEAR_ENOUGH * total:
            break
    best = min((cut for cut in cuts if cut < last), key=lambda cut: abs(cuts[cut] - wanted))
    return best, 1 - cuts[best] / total
