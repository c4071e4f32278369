"""LightGBM, fitted in this process. Held-out log loss chooses the kind of tree and the rounds."""

from dataclasses import dataclass, replace
from functools import partial
from math import ceil
from typing import Any

import numpy as np
import pyarrow as pa

from sparkcm.core.arrays import Floats
from sparkcm.core.errors import OptionError
from sparkcm.core.runtime import machine
from sparkcm.core.runtime.threads import in_threads
from sparkcm.learners.lightgbm_scorer import LightgbmScorer, library
from sparkcm.learners.training import (
    FIXED_ORDER,
    Judge,
    Recipe,
    TrainingRows,
    Trial,
    between,
    first_between,
)
from sparkcm.learners.tree_columns import TreeColumns
from sparkcm.rows import Rows
from sparkcm.table.columns import CLASS, FEATURES, WEIGHT
from sparkcm.table.kernels import first_rows

_MOST_ROUNDS, _PATIENCE, _ROUNDS_WITHOUT_TRIAL = 1_000, 20, 50
_LEAST_GAIN = 2e-4  # in log loss, within so many rounds
_MOST_DRIVER_ENTRIES = 30_000_000

# Work is rows × (columns + 10) × trees. Up to the first figure for each round, a fit takes one
# thread; and up to the second in all, five folds can be afforded.
_SMALL_ROUND, _CHEAP_FIT, _LARGE_ROUND = 3_000_000, 60_000_000, 30_000_000


@dataclass(frozen=True, eq=False)
class _Fit:
    columns: TreeColumns
    parameters: dict[str, Any]

    def dataset(self, rows: pa.Table, class_weights: Floats, reference: Any = None) -> Any:
        labels = rows[CLASS].to_numpy()
        return library().Dataset(
            self.columns.matrix(rows[FEATURES].combine_chunks()),
            labels,
            weight=rows[WEIGHT].to_numpy() * class_weights[labels],
            reference=reference,
            categorical_feature=self.columns.categorical,
        )

    def with_settings(self, **settings: object) -> "_Fit":
        return replace(self, parameters=self.parameters | settings)

    def stopped_early(self, rows: pa.Table, held_out: pa.Table, class_weights: Floats) -> Any:
        lightgbm, learning = library(), self.dataset(rows, class_weights)
        return lightgbm.train(
            self.parameters,
            learning,
            _MOST_ROUNDS,
            valid_sets=[self.dataset(held_out, class_weights, learning)],
            callbacks=[lightgbm.early_stopping(_PATIENCE, verbose=False, min_delta=_LEAST_GAIN)],
            keep_training_booster=True,  # or it is written out as text and read again
        )

    def scorer(self, rows: pa.Table, class_weights: Floats, rounds: int) -> LightgbmScorer:
        learning = self.dataset(rows, class_weights)
        booster = library().train(self.parameters, learning, rounds, keep_training_booster=True)
        return LightgbmScorer.of(booster.model_to_string(), self.columns, class_weights)


def boosted(training: TrainingRows, share: float, judge: Judge) -> Recipe:
    """Prepare boosted trees. On a cluster they learn from the rows that the driver may have."""
    library()
    if not (most := most_rows(training)):
        raise OptionError("LightGBM is fitted on the driver, and maxDriverRows is 0. Raise it.")
    columns, compaction = TreeColumns.of(training, share)
    weights, count = (
        training.class_weights(judge.favours_balance),
        min(share * training.count, most),
    )
    breadth = min(len(columns.firsts), training.entries_a_row) + 10
    work = count * breadth * training.outputs
    wanted = _Fit(columns, _parameters(training, count, work))
    rounds, trial, (low, high) = _ROUNDS_WITHOUT_TRIAL, None, training.stopping_range(share)
    learning = first_between(training, 0, low, most)
    held_out = first_between(training, low, high, min(most, 50_000))
    if len(learning) and len(held_out):
        kinds = [wanted]
        if work <= _SMALL_ROUND:  # random cuts give smoother probabilities, if they get there
            kinds.append(wanted.with_settings(extra_trees=True, feature_fraction_bynode=1.0))
        boosters = in_threads(lambda each: each.stopped_early(learning, held_out, weights), kinds)
        wanted, booster = min(zip(kinds, boosters, strict=True), key=lambda pair: _loss(pair[1]))
        rounds = ceil(booster.best_iteration * 1.1)  # the final model has more rows
        scorer = LightgbmScorer.of(booster.model_to_string(), columns, weights)
        trial = Trial(scorer, low, is_dear=work * rounds > _CHEAP_FIT)
        if trial.is_dear:
            wanted = wanted.with_settings(num_threads=machine.cores())
            rounds = rounds if share == 1 else booster.best_iteration
    fit = partial(_fitted, wanted, rounds, most, 1.3 * most / training.count)
    summary = f"LightGBM, {rounds:,} rounds"
    choices = {"name": "lightgbm", "rounds": rounds, "balanced": judge.favours_balance}
    if judge.favours_balance:
        summary += ", balanced class weights"
    if most < share * training.count:
        summary += f", on a sample of {most:,} rows"
        choices["sample_rows"] = most
    is_serial = wanted.parameters["num_threads"] == 1
    recipe = Recipe(fit, weights, summary, choices, trial=trial, is_serial=is_serial)
    return recipe.after(compaction, "since trees gain nothing from features so rare.")


def most_rows(training: TrainingRows) -> int:
    """Return how many rows this process may hold for a fit."""
    if not training.rows.engine.has_own_solver:
        return training.count
    return min(training.driver_rows, int(_MOST_DRIVER_ENTRIES / training.entries_a_row))


def _fitted(
    wanted: _Fit, rounds: int, most: int, end: float, rows: Rows, class_weights: Floats
) -> LightgbmScorer:
    rows = rows.nearest().select([*FIXED_ORDER, FEATURES])
    first = between(rows, 0, end).reduce(first_rows(FIXED_ORDER, most))
    if end < 1 and len(first) < most:  # a fold has taken the first places
        first = rows.reduce(first_rows(FIXED_ORDER, most))
    return wanted.scorer(first, class_weights, rounds)


def _parameters(training: TrainingRows, rows: float, work: float) -> dict[str, Any]:
    """Give more rows larger trees, and dearer rounds longer steps."""
    many = {"objective": "multiclass", "num_class": training.classes}
    return {
        **({"objective": "binary"} if training.classes == 2 else many),
        "learning_rate": 0.1 if work <= _SMALL_ROUND else 0.15 if work <= _LARGE_ROUND else 0.2,
        "num_leaves": int(np.clip(rows / 1_500, 31, 255)),
        "min_data_in_leaf": int(np.clip(rows / 500, 3, 20)),
        "min_data_per_group": int(np.clip(rows / 200, 5, 100)),
        "feature_fraction_bynode": 0.6,
        "lambda_l2": 0.3 if work <= _LARGE_ROUND else 10,
        "max_delta_step": 3,  # or a rare class's first steps throw its margin far off
        "num_threads": 1 if work <= _SMALL_ROUND else machine.cores(),
        "seed": training.seed % 2**31,
        "deterministic": True,
        "force_col_wise": True,
        "verbosity": -1,
    }


def _loss(booster: Any) -> float:
    (loss,) = booster.best_score["valid_0"].values()
    return loss
