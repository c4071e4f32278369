"""The two-class curve on Spark: a histogram in SQL, then a closer look at the bins that matter."""

from functools import partial

import numpy as np
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from sparkcm.core.scores.curve import MOST_CELLS, Bins
from sparkcm.engines.spark import counting
from sparkcm.engines.spark.passes import Passes, changed_input
from sparkcm.engines.spark.sql import literal

_PIECES = 16_384
_MOST_SPANS = 8
_USUAL_BINS = 11_000  # that probabilities fill


def bin_number(s: str) -> str:
    """Return SQL for the coarse bin of a finite score.

    Only the bins' own extremes put them in order.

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


def grouped_bins(rows: DataFrame, groups: int, passes: Passes) -> Bins:
    """Return coarse bins with two sides for each group; the more groups, the coarser."""
    coarseness = 2 * groups * _USUAL_BINS * 4 // MOST_CELLS + 1
    keys = F.expr(f"{bin_number('s')} DIV {coarseness}"), F.col("side")
    weight = F.sum("w") if "w" in rows.columns else F.count("*")
    cells = rows.groupBy(*keys).agg(F.min("s"), F.max("s"), weight, F.count("*"))
    _, side, *sums = map(np.asarray, passes.fetch(cells, "bin each group's scores").columns)
    return Bins.of_cells(sums[0], sums[1], side, sums[2], sums[3], 2 * groups)


class SparkCurve:
    """The curve of valid rows with columns `s`, `side` (as in `Bins`) and perhaps `w`."""

    def __init__(self, rows: DataFrame, coarse: Bins, passes: Passes, driver_rows: int) -> None:
        self.coarse = coarse
        self._rows = rows
        self._known = coarse
        self._passes = passes
        self._driver_rows = driver_rows
        self._cached: tuple[Bins, DataFrame] | None = None  # the rows of some ranges

    def refine(self, bins: Bins) -> Bins:
        spans, rows = _spans(bins, self._known), self._rows
        if self._cached is not None and self._cached[0].holds(np.r_[bins.low, bins.high]).all():
            rows = self._cached[1]
        ranges = zip(spans.low.tolist(), spans.high.tolist(), strict=True)
        rows = rows.where(
            " OR ".join(f"s BETWEEN {literal(low)} AND {literal(high)}" for low, high in ranges)
        )
        size = self._known.rows[spans.holds(self._known.low)].sum()
        if size <= self._driver_rows:
            finer = self._by_row(rows, bins)
        else:
            if size < self._known.rows.sum() / 4 and self._known is self.coarse:
                rows = self._passes.keep(rows)  # later rounds mostly look only in here
                self._cached = spans, rows
            finer = self._by_piece(rows, bins)
        if not np.array_equal(finer.rows.sum(axis=0), bins.rows.sum(axis=0)):
            raise changed_input()
        self._known = Bins.joined([self._known[~bins.holds(self._known.low)], finer])
        return finer

    def _by_row(self, rows: DataFrame, bins: Bins) -> Bins:
        table = self._passes.fetch(rows, "fetch the scores near the best cut", self._driver_rows)
        scores, sides = np.asarray(table["s"]), np.asarray(table["side"])
        weights = np.asarray(table["w"]) if "w" in rows.columns else np.ones(len(scores))
        inside = bins.holds(scores)
        return bins.split_by(scores[inside], sides[inside], weights[inside])

    def _by_piece(self, rows: DataFrame, bins: Bins) -> Bins:
        sizes, width = bins.rows.sum(axis=1), bins.rows.shape[1]
        pieces = min(_PIECES, MOST_CELLS // width) * sizes / sizes.sum()
        split = partial(
            counting.split_bins, bins.low, bins.high, pieces.clip(2).astype(np.int64), width
        )
        sums = (
            rows.mapInArrow(split, counting.SUB_BINS)
            .groupBy("cell")
            .agg(F.min("low"), F.max("high"), F.sum("weight"), F.sum("rows"))
        )
        table = self._passes.fetch(sums, "bin the scores near the best cut")
        cell, low, high, weight, count = map(np.asarray, table.columns)
        return Bins.of_cells(low, high, cell % width, weight, count, width)


def _spans(bins: Bins, known: Bins) -> Bins:
    """Return a few ranges that cover the bins.

    Every row is tried on each, so small gaps are bridged.
    """
    below = np.r_[0, np.cumsum(known.rows.sum(axis=1))]
    places = np.searchsorted(known.low, bins.low)
    gaps = below[places[1:]] - below[places[:-1] + 1]
    widest = np.argsort(gaps)[::-1][: _MOST_SPANS - 1]
    kept = widest[gaps[widest] > bins.rows.sum() / 4]
    return bins.merged(np.r_[0, np.sort(kept) + 1])
