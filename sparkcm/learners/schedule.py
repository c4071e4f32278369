"""Which rows learn and which tune: a held-out slice, or cross-fitting and a refit."""

from dataclasses import dataclass
from functools import reduce
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from sparkcm.core.arrays import Floats
from sparkcm.core.errors import DataError, OptionError, counted
from sparkcm.engine.passes import side_by_side
from sparkcm.engine.versions import from_arrow
from sparkcm.learners.training import Recipe, Scorer, TrainingRows

_CROSS_FIT_ROWS = 100_000
_CROSS_FIT_ROWS_IF_RARE, _RARE_TUNING_ROWS = 2_000_000, 100
_ENOUGH_TUNING_ROWS = 500_000
_SLOW_SPARSE_WORK = 2_000_000  # stored values × classes, from which one fit takes a minute

Places = TypeVar("Places", Column, Floats)


@dataclass(frozen=True)
class Schedule:
    """At most one of `holdout` and `folds` is set; with neither, `settled` chooses by size."""

    holdout: float | None = None
    folds: int | None = None
    refit: bool = False  # after a holdout; folds are always followed by one

    def __post_init__(self) -> None:
        if self.holdout is not None and self.folds is not None:
            raise OptionError("Set holdout or folds, not both.")

    def settled(self, rows: TrainingRows, is_slow: bool, may_refit: bool) -> "Schedule":
        """Halving small data costs quality, and refitting big data costs time."""
        if self.holdout is not None or self.folds is not None:
            return self
        if rows.rows <= _CROSS_FIT_ROWS:
            if not may_refit:
                return Schedule(holdout=0.3)
            work = rows.is_sparse * rows.entries * (rows.classes - 1)
            if is_slow or work > _SLOW_SPARSE_WORK:
                return Schedule(holdout=0.25, refit=True)
            return Schedule(folds=5)
        share = round(float(np.clip(_ENOUGH_TUNING_ROWS / rows.rows, 0.05, 0.2)), 2)
        is_rare = rows.census.rows[rows.census.rows > 0].min() * share < _RARE_TUNING_ROWS
        if is_rare and may_refit and rows.rows <= _CROSS_FIT_ROWS_IF_RARE:
            return Schedule(folds=3)
        return Schedule(holdout=share)

    @property
    def learning_share(self) -> float:
        """The final model learns from the rows with a place below this."""
        return 1 if self.refit else 1 - (self.holdout or 0)

    def __str__(self) -> str:
        if self.folds:
            return f"tuned on scores cross-fitted in {self.folds} folds, then refitted on all rows"
        held_out = f"tuned on the {100 * (self.holdout or 0):.3g}% of rows that were held out"
        return held_out + ", then refitted on all rows" * self.refit

    def tuning_rows(self, recipe: Recipe, rows: TrainingRows) -> tuple[DataFrame, Scorer | None]:
        """With `p`, from models that never saw them; and the final model, unless it is a refit."""
        refits, spark = self.learning_share == 1, rows.frame.sparkSession
        if refits and (rehearsal := recipe.rehearsal) is not None:
            tables = []
            for part in self._tuning_parts(np.asarray(rehearsal.columns["place"])):
                if part.all():
                    raise _too_few(rows)
                if part.any():
                    scores = rehearsal.score(~part, recipe.class_weights)
                    tables.append(rehearsal.columns.filter(part).append_column("p", _lists(scores)))
            if tables:
                return from_arrow(spark, pa.concat_tables(tables)).coalesce(1), None

        def fit(part: Column) -> Scorer:
            if rows.frame.where(~part).isEmpty():
                raise _too_few(rows)
            return recipe.fit(~part, recipe.class_weights)

        parts = self._tuning_parts(F.col("place"))
        scorers = side_by_side(spark, fit, parts, recipe.fits_at_once)
        scored = (
            scorer.score(rows.frame.where(part), F.col("x"), "p").drop("x")
            for scorer, part in zip(scorers, parts, strict=True)
        )
        stacked = reduce(lambda above, below: above.union(below), scored)
        return stacked, None if refits else scorers[0]

    def _tuning_parts(self, place: Places) -> list[Any]:
        if self.folds is None:
            return [place >= 1 - (self.holdout or 0)]
        scaled = place * self.folds
        return [(scaled >= k) & (scaled < k + 1) for k in range(self.folds)]


def _lists(matrix: Floats) -> pa.ListArray:
    offsets = np.arange(len(matrix) + 1, dtype=np.int32) * matrix.shape[1]
    return pa.ListArray.from_arrays(offsets, matrix.ravel())


def _too_few(rows: TrainingRows) -> DataError:
    return DataError(
        f"After the split of {counted(rows.rows, 'row')}, none is left to learn from. "
        "Add rows that differ in their features or in idCol, or lower holdout."
    )
