"""The seams of learning: the rows that a learner gets, and what it must give back."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
from pyspark.sql import Column, DataFrame, SparkSession
from pyspark.sql import functions as F

from sparkcm.core.arrays import Floats, Ints, divide
from sparkcm.core.census import Census
from sparkcm.core.notices import Notice
from sparkcm.engine.passes import Passes
from sparkcm.engine.sql import pick

# Features are sparse if there are more than this many, and under this share of them are stored.
NARROW, _SPARSE_DENSITY = 256, 0.1


@dataclass(frozen=True, eq=False)
class TrainingRows:
    """Valid rows that have weight: class `y`, vector `x`, weight `w`, and `place` in [0, 1)."""

    frame: DataFrame
    census: Census
    width: int
    entries: float  # stored values, over all rows
    passes: Passes
    driver_rows: int

    @property
    def rows(self) -> int:
        return int(self.census.rows.sum())

    @property
    def classes(self) -> int:
        return len(self.census.rows)

    @property
    def is_sparse(self) -> bool:
        density = self.entries / self.rows / max(self.width, 1)
        return self.width > NARROW and density < _SPARSE_DENSITY

    def class_weights(self, balanced: bool) -> Floats:
        """What each class's rows are multiplied by; scaled so that the mean weight is 1."""
        weights = self.census.weights
        factors = divide(1, weights) if balanced else np.ones(len(weights))
        return factors * self.rows / (factors @ weights)

    def for_mllib(self, frame: DataFrame, balanced: bool) -> DataFrame:
        """Columns `label`, `features` and `weight`."""
        # A fold may lack a rare class, and MLlib would then fit fewer classes.
        nominal = {"ml_attr": {"type": "nominal", "num_vals": self.classes}}
        return frame.select(
            F.col("y").cast("double").alias("label", metadata=nominal),
            F.col("x").alias("features"),
            F.expr(f"w * {pick(self.class_weights(balanced).tolist(), 'y')}").alias("weight"),
        )


class Scorer(Protocol):
    """A fitted estimate of the class probabilities."""

    @property
    def width(self) -> int | None:
        """The length that vectors must have, if any."""

    def score(self, frame: DataFrame, vectors: Column, output: str) -> DataFrame:
        """Adds `output`, an array of probabilities; null where `vectors` is null."""

    def save(self, spark: SparkSession, path: str) -> dict[str, Any]:
        """Write what is large under `path`, and return the rest as plain data, with its `kind`."""


@dataclass(frozen=True)
class Recipe:
    """A learner with its choices made."""

    fit: Callable[[Column], Scorer]  # on the rows for which the Column is true
    summary: str
    choices: dict[str, Any]
    notices: tuple[Notice, ...] = ()
    fits_at_once: int = 1  # a small fit is nearly all waiting, so several may go side by side


@dataclass(frozen=True)
class Judge:
    """How a learner weighs its options: by the user's own metric, after tuning."""

    merit: Callable[[Floats, Ints, Floats], float]  # of probabilities, classes and weights
    favours_balance: bool  # many classes that count alike; for two, the threshold does that job
