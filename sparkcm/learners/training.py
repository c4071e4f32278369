"""The seams of learning: the rows that a learner gets, and what it must give back."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Protocol

import numpy as np
import pyarrow as pa
from pyspark.sql import Column, DataFrame, SparkSession
from pyspark.sql import functions as F

from sparkcm.core.arrays import Flags, Floats, Ints, divide
from sparkcm.core.census import Census
from sparkcm.core.notices import Notice
from sparkcm.engine.passes import Passes
from sparkcm.engine.sql import pick
from sparkcm.learners.compaction import Compaction

# Features are sparse if there are more than this many, and under this share of them are stored.
NARROW, _SPARSE_DENSITY = 256, 0.1


@dataclass(frozen=True, eq=False)
class TrainingRows:
    """Valid rows that have weight: class `y`, vector `x`, weight `w`, and `place` in [0, 1).

    Any other column is carried along to the tuning rows.
    """

    frame: DataFrame
    census: Census
    width: int
    entries: float  # stored values, over all rows
    passes: Passes
    driver_rows: int
    seed: int
    is_shuffled: bool  # into a fixed order, which is done for all but the largest data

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
        return self.scaled(divide(1, self.census.weights) if balanced else np.ones(self.classes))

    def scaled(self, factors: Floats) -> Floats:
        return factors * self.rows / (factors @ self.census.weights)

    def for_mllib(self, frame: DataFrame, class_weights: Floats, *more: Column) -> DataFrame:
        """Columns `label`, `features` and `weight`."""
        # A fold may lack a rare class, and MLlib would then fit fewer classes.
        nominal = {"ml_attr": {"type": "nominal", "num_vals": self.classes}}
        return frame.select(
            F.col("y").cast("double").alias("label", metadata=nominal),
            F.col("x").alias("features"),
            F.expr(f"w * {pick(class_weights.tolist(), 'y')}").alias("weight"),
            *more,
        )


def unweighted(probabilities: Floats, class_weights: Floats) -> Floats:
    """The probabilities of a model that was fitted with these class weights, with them undone."""
    products = probabilities * divide(1, class_weights)
    return divide(products, products.sum(axis=1, keepdims=True))


class Scorer(Protocol):
    """A fitted estimate of the class probabilities."""

    @property
    def width(self) -> int | None:
        """The length that vectors must have, if any."""

    def score(self, frame: DataFrame, vectors: Column, output: str) -> DataFrame:
        """Adds `output`, an array of probabilities; null where `vectors` is null."""

    def save(self, spark: SparkSession, path: str) -> dict[str, Any]:
        """Write what is large under `path`, and return the rest as plain data, with its `kind`."""


@dataclass(frozen=True, eq=False)
class Rehearsal:
    """A recipe's own fit on the driver, for data so small that a pilot holds every row."""

    columns: pa.Table  # those of the rows, but for `x`
    score: Callable[[Flags, Floats], Floats]  # like `Recipe.fit`; it scores the other rows


@dataclass(frozen=True, eq=False)
class Recipe:
    """A learner with its choices made."""

    # On the rows for which the Column is true, with class weights that the Scorer then undoes.
    fit: Callable[[Column, Floats], Scorer]
    class_weights: Floats
    summary: str
    choices: dict[str, Any]
    notices: tuple[Notice, ...] = ()
    fits_at_once: int = 1  # a small fit is nearly all waiting, so several may go side by side
    rehearsal: Rehearsal | None = None

    def after(self, compaction: Compaction | None, why_limited: str) -> "Recipe":
        """The same recipe, saying which sparse features it kept."""
        if compaction is None:
            return self
        seen, kept = compaction.seen, len(compaction.kept)
        dropped = Notice(
            "dropped_features",
            f"Left out the {compaction.dropped:,} rarest of {seen:,} features, each in at most "
            f"{compaction.cutoff:,} rows, {why_limited}",
        )
        return replace(
            self,
            summary=f"{self.summary}, on {kept:,} of the {seen:,} features seen",
            choices=self.choices | {"features_seen": seen, "features_kept": kept},
            notices=(dropped,) * bool(compaction.dropped),
        )


@dataclass(frozen=True)
class Judge:
    """How a learner weighs its options: by the user's own metric, after tuning."""

    merit: Callable[[Floats, Ints, Floats], float]  # of probabilities, classes and weights
    favours_balance: bool  # many classes that count alike; for two, the threshold does that job


@dataclass(frozen=True)
class Learner:
    prepare: Callable[[TrainingRows, float, Judge], Recipe]  # given the share of rows that learn
    is_slow: bool = False  # even on small data, so that cross-fitting would take minutes
