"""Which rows teach the learner, and which tune the rule."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial, reduce

import numpy as np
from pyspark import inheritable_thread_target
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from sparkcm.core.errors import DataError, OptionError
from sparkcm.learners.training import Recipe, Scorer, TrainingRows

_CROSS_FIT_ROWS = 100_000
_CROSS_FIT_ROWS_IF_RARE, _RARE_TUNING_ROWS = 2_000_000, 100
_ENOUGH_TUNING_ROWS = 500_000
_SLOW_SPARSE_WORK = 2_000_000  # stored values × classes, from which one fit takes a minute


@dataclass(frozen=True)
class Schedule:
    """Either a share of the rows is held out, or they are cross-fitted in folds."""

    holdout: float | None = None
    folds: int | None = None
    refit: bool = False  # after a holdout; folds are always followed by one

    def __post_init__(self) -> None:
        if self.holdout is not None and self.folds is not None:
            raise OptionError("Set holdout or folds, not both.")

    def settled(self, rows: TrainingRows) -> "Schedule":
        """Unless the user chose: cross-fit small data, and hold out a slice of big data."""
        if self.holdout is not None or self.folds is not None:
            return self
        if rows.rows <= _CROSS_FIT_ROWS:
            if rows.is_sparse and rows.entries * (rows.classes - 1) > _SLOW_SPARSE_WORK:
                return Schedule(holdout=0.25, refit=True)
            return Schedule(folds=5)
        share = round(float(np.clip(_ENOUGH_TUNING_ROWS / rows.rows, 0.05, 0.2)), 2)
        rarest = rows.census.rows[rows.census.rows > 0].min()
        if rarest * share < _RARE_TUNING_ROWS and rows.rows <= _CROSS_FIT_ROWS_IF_RARE:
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

    def run(self, recipe: Recipe, rows: TrainingRows) -> tuple[Scorer, DataFrame]:
        """The final model; and the tuning rows with `p`, from models that never saw them."""
        place, frame = F.col("place"), rows.frame

        def fit(part: Column) -> Scorer:
            if frame.where(part).isEmpty():
                raise DataError(
                    "The split leaves no row to learn from. Add rows, or if idCol (--id) has few "
                    "distinct values, unset it."
                )
            return recipe.fit(part)

        if self.folds is None:
            tuning = [place >= 1 - (self.holdout or 0)]
        else:
            tuning = [F.floor(place * self.folds) == k for k in range(self.folds)]
        parts = [~part for part in tuning] + [F.lit(True)] * (self.learning_share == 1)
        with ThreadPoolExecutor(recipe.fits_at_once) as pool:
            in_thread = partial(inheritable_thread_target, frame.sparkSession)
            futures = [pool.submit(in_thread()(fit), part) for part in parts]
            scorers = [future.result() for future in futures]
        scored = (
            scorer.score(frame.where(part), F.col("x"), "p")
            for scorer, part in zip(scorers, tuning, strict=False)
        )
        return scorers[-1], reduce(lambda above, below: above.union(below), scored)
