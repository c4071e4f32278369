"""The seams of learning: the rows that a learner gets, and what it must give back."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from sparkcm.core.arrays import Floats, Ints, divide
from sparkcm.core.errors import DataError, counted
from sparkcm.core.notices import Notice
from sparkcm.core.scores.class_counts import ClassCounts
from sparkcm.learners.compaction import Compaction
from sparkcm.learners.feature_kinds import FeatureKinds
from sparkcm.learners.linear import LinearScorer
from sparkcm.learners.scorer import PlainScorer, Scorer
from sparkcm.rows import Rows
from sparkcm.table.columns import CLASS, FEATURES, KEY, PLACE, WEIGHT, with_columns
from sparkcm.table.kernels import first_rows, rows_at

# Features are sparse if there are more than this many, and under this share of them are stored.
NARROW, _SPARSE_DENSITY = 256, 0.1
_STOPPING_ROWS, _STOPPING_ROWS_A_CLASS = 20_000, 100

FIXED_ORDER = [PLACE, KEY, CLASS, WEIGHT]
"""In this order, a fit does not depend on how the rows came."""


@dataclass(frozen=True, eq=False)
class TrainingRows:
    """Valid rows that have weight, with `CLASS`, `FEATURES`, `WEIGHT`, `KEY` and `PLACE`.

    Any other column is carried along to the tuning rows.
    """

    rows: Rows
    class_counts: ClassCounts
    width: int
    entries: float  # stored values, over all rows
    driver_rows: int
    seed: int
    is_sorted: bool  # in `FIXED_ORDER`, which is done while they are few
    kinds: FeatureKinds = field(default_factory=FeatureKinds)

    @property
    def count(self) -> int:
        return int(self.class_counts.rows.sum())

    @property
    def classes(self) -> int:
        return len(self.class_counts.rows)

    @property
    def outputs(self) -> int:
        """The outputs of a linear model. Two classes need only the log-odds of the second."""
        return 1 if self.classes == 2 else self.classes

    @property
    def is_sparse(self) -> bool:
        density = self.entries / self.count / max(self.width, 1)
        return self.width > NARROW and density < _SPARSE_DENSITY

    @property
    def entries_a_row(self) -> float:
        return max(self.entries / self.count if self.is_sparse else self.width, 1)

    def stopping_range(self, share: float) -> tuple[float, float]:
        """Return the places that a trial holds out, which are the last of those below `share`."""
        sizes = self.class_counts.rows
        needed = max(_STOPPING_ROWS / self.count, _STOPPING_ROWS_A_CLASS / sizes[sizes > 0].min())
        return share * (1 - min(needed, 0.2)), share

    def class_weights(self, balanced: bool) -> Floats:
        """Return what each class's rows are multiplied by; scaled so that the mean weight is 1."""
        totals = self.class_counts.weights
        return self.scaled(divide(1, totals) if balanced else np.ones(self.classes))

    def scaled(self, factors: Floats) -> Floats:
        return factors * self.count / (factors @ self.class_counts.weights)


def between(rows: Rows, low: float, high: float, inside: bool = True) -> Rows:
    """Return the rows with a place from `low` to below `high`; or all the others."""
    return (
        rows if inside and low <= 0 and high >= 1 else rows.map(partial(_part, low, high, inside))
    )


def first_between(training: TrainingRows, low: float, high: float, most: int) -> pa.Table:
    """Fetch the first rows of these places, in `FIXED_ORDER`."""
    high = min(high, low + 1.1 * most / training.count + 10 / training.count**0.5)
    rows = between(training.rows.select([*FIXED_ORDER, FEATURES]), low, high)
    return rows.reduce(first_rows(FIXED_ORDER, most))


def weighted(rows: Rows, class_weights: Floats) -> Rows:
    return rows.map(partial(_weighted, class_weights))


def _part(low: float, high: float, inside: bool, batch: pa.RecordBatch) -> pa.RecordBatch:
    places = batch[PLACE].to_numpy()
    return rows_at(batch, np.flatnonzero(((places >= low) & (places < high)) == inside))


def _weighted(class_weights: Floats, batch: pa.RecordBatch) -> pa.RecordBatch:
    return with_columns(batch, {WEIGHT: batch[WEIGHT].to_numpy() * class_weights[batch[CLASS]]})


@dataclass(frozen=True, eq=False)
class Trial:
    """A model that was fitted while a learner made its choices."""

    scorer: PlainScorer
    end: float  # it learned from the places below this
    is_dear: bool  # too slow to fit once for each of five folds

    def stands_for(self, low: float, high: float) -> bool:
        """Tell whether it may serve as the model from which these places are held out."""
        return low < high == 1 and (self.end == low or (self.is_dear and self.end < low))


@dataclass(frozen=True, eq=False)
class Recipe:
    """A learner with its choices made."""

    fit: Callable[[Rows, Floats], Scorer]  # with class weights, which the scorer then undoes
    class_weights: Floats
    summary: str
    choices: dict[str, Any]
    notices: tuple[Notice, ...] = ()
    needs_jvm: bool = False  # even for a fold of rows that the driver has a copy of
    keeps_all_features: bool = False  # of sparse rows; only the fit finds how many they are
    prior_factors: Floats | None = None
    trial: Trial | None = None
    is_serial: bool = False  # a fit takes one thread, so folds may be fitted side by side

    def of_model(self, scorer: Scorer) -> "Recipe":
        """Return the same recipe, saying what its final model came to."""
        if not (self.keeps_all_features and isinstance(scorer, LinearScorer)):
            return self
        return self._keeping(len(scorer.kept), len(scorer.kept))

    def under_priors(self, factors: Floats) -> "Recipe":
        """Return the same fit, whose probabilities are as if the classes had these more weight."""

        def fit(rows: Rows, class_weights: Floats) -> Scorer:
            return self.fit(weighted(rows, factors), divide(class_weights, factors))

        return replace(self, fit=fit, prior_factors=factors, trial=None)

    def after(self, compaction: Compaction | None, why_limited: str) -> "Recipe":
        """Return the same recipe, saying which sparse features it kept."""
        if compaction is None:
            return self
        seen = compaction.seen
        dropped = Notice(
            "dropped_features",
            f"Left out the {compaction.dropped:,} rarest of {seen:,} features, each in at most "
            f"{compaction.cutoff:,} rows, {why_limited}",
        )
        recipe = self._keeping(len(compaction.kept), seen)
        return replace(recipe, notices=(dropped,) if compaction.dropped else ())

    def _keeping(self, kept: int, seen: int) -> "Recipe":
        return replace(
            self,
            summary=f"{self.summary}, on {kept:,} of the {seen:,} features seen",
            choices=self.choices | {"features_seen": seen, "features_kept": kept},
        )


@dataclass(frozen=True)
class Judge:
    """How a learner weighs its options: by the user's own metric, after tuning."""

    name: str  # of the metric
    merit: Callable[[Floats, Ints, Floats], float]  # of probabilities, classes and weights
    favours_balance: bool  # many classes that count alike; for two, the threshold does that job


@dataclass(frozen=True, eq=False)
class LabelsRecipe:
    """A learner for label sets, with its choices made."""

    fit: Callable[[float, float], Scorer]  # on the rows whose places are outside this range
    summary: str
    choices: dict[str, Any]
    notices: tuple[Notice, ...] = ()


def too_few_rows(count: int) -> DataError:
    """Return the error for a split that leaves nothing to learn from."""
    return DataError(
        f"After the split of {counted(count, 'row')}, none is left to learn from. Add rows that "
        "differ in their features or in idCol, or lower holdout."
    )
