"""Which rows learn and which tune: a held-out slice, or cross-fitting and a refit."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from sparkcm.core.runtime.threads import in_threads
from sparkcm.learners.scorer import Scorer
from sparkcm.learners.training import Recipe, TrainingRows, between, too_few_rows
from sparkcm.options.spec import Spec
from sparkcm.rows import Rows
from sparkcm.table.columns import FEATURES

_CROSS_FIT_ROWS = 100_000
_CROSS_FIT_ROWS_IF_RARE, _RARE_TUNING_ROWS = 2_000_000, 100
_ENOUGH_TUNING_ROWS = 500_000
_SLOW_SPARSE_WORK = 2_000_000  # stored values × classes, from which five more fits are felt


@dataclass(frozen=True)
class Schedule:
    """A schedule has either `holdout` or `folds`."""

    holdout: float | None = None
    folds: int | None = None
    refit: bool = False  # after a holdout; folds are always followed by one

    @staticmethod
    def of(spec: Spec, training: TrainingRows) -> "Schedule":
        """Choose, unless the user has.

        Halving small data costs quality; refitting big data, time.
        """
        if spec.holdout is not None or spec.folds is not None:
            return Schedule(spec.holdout, spec.folds)
        count, may_refit = training.count, not (spec.constraints or spec.time_col)
        if count <= _CROSS_FIT_ROWS:
            if not may_refit:
                return Schedule(holdout=0.3)
            work = training.entries * (training.classes - 1) if training.is_sparse else 0
            if (
                spec.solver == "weighted_refit"
                or any(each.name == "gbt" for each in spec.learners)
                or work > _SLOW_SPARSE_WORK
            ):
                return Schedule(holdout=0.25, refit=True)
            return Schedule(folds=5)
        share = round(float(np.clip(_ENOUGH_TUNING_ROWS / count, 0.05, 0.2)), 2)
        sizes = training.class_counts.rows
        is_rare = sizes[sizes > 0].min() * share < _RARE_TUNING_ROWS
        if is_rare and may_refit and count <= _CROSS_FIT_ROWS_IF_RARE:
            return Schedule(folds=3)
        return Schedule(holdout=share)

    def for_dear_fits(self, spec: Spec, training: TrainingRows) -> "Schedule":
        """Give up five folds, unless the user asked for them, for the one that a trial fitted."""
        is_ours = spec.folds is None and training.count <= _CROSS_FIT_ROWS
        return Schedule(holdout=0.2, refit=True) if is_ours and self.learning_share == 1 else self

    @property
    def learning_share(self) -> float:
        """The final model learns from the rows with a place below this."""
        return 1 if self.refit else 1 - (self.holdout or 0)

    def __str__(self) -> str:
        if self.folds:
            return f"tuned on scores cross-fitted in {self.folds} folds, then refitted on all rows"
        held_out = f"tuned on the {100 * (self.holdout or 0):.3g}% of rows that were held out"
        return f"{held_out}, then refitted on all rows" if self.refit else held_out

    def fit(self, recipe: Recipe, training: TrainingRows, is_chosen: bool) -> list[Scorer]:
        """Return a model for each part of `held_out`, which it never saw.

        If the recipe `is_chosen` already and a core may be idle, the final model comes first.
        Where the driver has a copy of the rows, only the final model is fitted on the cluster.
        """
        near = _near(recipe, training)

        def without(places: tuple[float, float]) -> Scorer:
            if recipe.trial and recipe.trial.stands_for(*places):
                return recipe.trial.scorer
            if between(near, *places, inside=False).is_empty():
                raise too_few_rows(training.count)
            rows = near if self.learning_share == 1 else training.rows
            return recipe.fit(between(rows, *places, inside=False), recipe.class_weights)

        is_here = recipe.is_serial and not near.engine.has_own_solver
        is_refit_here = self.learning_share == 1 and not training.rows.engine.has_own_solver
        refit = [(1.0, 1.0)] if is_chosen and is_here and is_refit_here else []
        return list((in_threads if is_here else map)(without, [*refit, *self.ranges]))

    def held_out(self, recipe: Recipe, training: TrainingRows) -> list[Rows]:
        return [between(_near(recipe, training), low, high) for low, high in self.ranges]

    def tuning_rows(self, recipe: Recipe, scorers: list[Scorer], training: TrainingRows) -> Rows:
        """Return the held-out rows, with `SCORES` from the models that `fit` gave."""
        parts = [
            scorer.score_rows(rows).map(lambda batch: batch.drop_columns([FEATURES]))
            for scorer, rows in zip(scorers, self.held_out(recipe, training), strict=True)
        ]
        return parts[0].engine.stack(parts)

    def facts(self, summary: str, is_by_time: bool) -> dict[str, Any]:
        """Return what a report says of it, after the learner's `summary`."""
        summary = f"{summary}; {self}, the latest" if is_by_time else f"{summary}; {self}"
        return {"holdout": self.holdout, "folds": self.folds, "summary": summary}

    @property
    def ranges(self) -> list[tuple[float, float]]:
        if self.folds:
            return [(k / self.folds, (k + 1) / self.folds) for k in range(self.folds)]
        return [(1 - (self.holdout or 0), 1.0)]


def _near(recipe: Recipe, training: TrainingRows) -> Rows:
    return training.rows if recipe.needs_jvm else training.rows.nearest()
