"""The two-class curve on Spark: a histogram in SQL, then a closer look at the bins that matter."""

from functools import partial

import numpy as np
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from sparkcm.core.curve import Bins
from sparkcm.engine import kernels
from sparkcm.engine.passes import Passes, changed_input
from sparkcm.engine.sql import literal

_PIECES = 16_384
_MOST_SPANS = 8


def bin_number(s: str) -> str:
    """SQL for the coarse bin of a finite score. Only the bins' own extremes put them in order.

    Bins narrow towards 0 and 1, where scores pile up. Roots serve for that, since Spark's
    logarithm is slow. The score ½ has a bin of its own, for the most probable class.
    """

    def tail(distance: str) -> str:
        return f"int(ceil(sqrt(sqrt(sqrt(sqrt({distance})))) * 2048))"

    return f"""CASE
        WHEN {s} > 0.001D AND {s} < 0.999D
            THEN int((sqrt({s}) - sqrt(1 - {s})) * 4096 + signum({s} - 0.5D))
        WHEN {s} >= 0 AND {s} < 0.5D THEN {tail(s)} - 100000
        WHEN {s} > 0 AND {s} <= 1 THEN {tail(f"1 - {s}")} + 100000
        ELSE int(signum({s}) * (1000000 + asinh(ln(abs({s}))) * 2048))
    END"""


class SparkCurve:
    """Over valid rows with columns `s`, `positive` (0 or 1) and perhaps `w`."""

    def __init__(self, rows: DataFrame, coarse: Bins, passes: Passes, driver_rows: int) -> None:
        self.coarse = coarse
        self._rows = rows
        self._known = coarse
        self._passes = passes
        self._driver_rows = driver_rows

    def refine(self, bins: Bins) -> Bins:
        spans = _spans(bins, self._known)
        ranges = zip(spans.low.tolist(), spans.high.tolist(), strict=True)
        rows = self._rows.where(
            " OR ".join(f"s BETWEEN {literal(low)} AND {literal(high)}" for low, high in ranges)
        )
        size = self._known.rows[spans.holds(self._known.low)].sum()
        if size <= self._driver_rows:
            finer = self._by_row(rows, bins)
        else:
            if size < self._known.rows.sum() / 4 and self._known is self.coarse:
                rows = self._rows = self._passes.keep(rows)  # later rounds look only in here
            finer = self._by_piece(rows, bins)
        if not np.array_equal(finer.rows.sum(axis=0), bins.rows.sum(axis=0)):
            raise changed_input()
        self._known = Bins.joined([self._known[~bins.holds(self._known.low)], finer])
        return finer

    def _by_row(self, rows: DataFrame, bins: Bins) -> Bins:
        table = self._passes.fetch(rows, "fetch the scores near the best cut", self._driver_rows)
        scores, positive = np.asarray(table["s"]), np.asarray(table["positive"]) == 1
        weights = np.asarray(table["w"]) if "w" in rows.columns else np.ones(len(scores))
        inside = bins.holds(scores)
        return Bins.of_rows(scores[inside], positive[inside], weights[inside])

    def _by_piece(self, rows: DataFrame, bins: Bins) -> Bins:
        sizes = bins.rows.sum(axis=1)
        pieces = np.maximum(_PIECES * sizes / sizes.sum(), 2).astype(np.int64)
        cells = rows.mapInArrow(
            partial(kernels.split_bins, bins.low, bins.high, pieces), kernels.SUB_BINS
        )
        sums = cells.groupBy("cell").agg(
            F.min("low"), F.max("high"), F.sum("weight"), F.sum("rows")
        )
        table = self._passes.fetch(sums, "bin the scores near the best cut")
        cell, low, high, weight, count = map(np.asarray, table.columns)
        return Bins.of_cells(low, high, cell % 2 == 1, weight, count.astype(float))


def _spans(bins: Bins, known: Bins) -> Bins:
    """A few ranges that cover the bins. Every row is tried on each, so small gaps are bridged."""
    below = np.r_[0, np.cumsum(known.rows.sum(axis=1))]
    places = np.searchsorted(known.low, bins.low)
    gaps = below[places[1:]] - below[places[:-1] + 1]
    widest = np.argsort(gaps)[::-1][: _MOST_SPANS - 1]
    kept = widest[gaps[widest] > bins.rows.sum() / 4]
    return bins.merged(np.r_[0, np.sort(kept) + 1])
