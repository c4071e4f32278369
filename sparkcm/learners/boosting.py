"""XGBoost. Held-out log loss chooses the number of rounds."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import xgboost
from scipy.sparse import csr_matrix

from sparkcm.core.arrays import Flags, Floats, in_float32
from sparkcm.learners.booster_scorer import BoosterScorer, installed_release
from sparkcm.learners.compaction import fit_compaction
from sparkcm.learners.examples import Examples
from sparkcm.learners.kept_features import KeptFeatures
from sparkcm.learners.pilot import Pilot
from sparkcm.learners.training import Judge, Recipe, TrainingRows, between, weighted
from sparkcm.rows import Rows

# Small data can afford small steps. Big data has the rows for deeper trees.
_SMALL = {"learning_rate": 0.15, "max_depth": 6, "colsample_bynode": 0.6, "min_child_weight": 0.2}
_BIG = {"learning_rate": 0.3, "max_depth": 9, "colsample_bynode": 0.6}
_MOST_ROUNDS, _MOST_ROUNDS_IF_BIG, _PATIENCE = 400, 150, 12
_MOST_SPARSE_FEATURES = 10_000
_DEARNESS = 10  # of a boosted fit, beside a logistic one


@dataclass(frozen=True)
class BoosterFit:
    """The settings of one fit, which either engine can carry out."""

    classes: int
    width: int
    entries: float  # stored values, over all rows
    is_dense: bool  # to XGBoost, a sparse row's zeros are missing values
    trees: dict[str, float]
    rounds: int
    patience: int | None  # if set, it stops early, by the loss on some of the rows
    seed: int

    # A row is one of those if its place × the stride has a fraction below the share.
    STRIDE, STOPPING_SHARE = 997, 0.05

    @property
    def parameters(self) -> dict[str, Any]:
        many = {"objective": "multi:softprob", "num_class": self.classes}
        loss = {"objective": "binary:logistic"} if self.classes == 2 else many
        return {**self.trees, **loss, "seed": self.seed}

    def solve(self, blocks: Sequence[Examples]) -> bytes:
        examples = Examples.joined(blocks)
        stops: Flags = examples.places * self.STRIDE % 1 < self.STOPPING_SHARE
        if self.patience is None or stops.all() or not stops.any():
            return as_bytes(xgboost.train(self.parameters, self.matrix(examples), self.rounds))
        booster = xgboost.train(
            self.parameters,
            self.matrix(examples[~stops]),
            self.rounds,
            evals=[(self.matrix(examples[stops]), "held_out")],
            early_stopping_rounds=self.patience,
            verbose_eval=False,
        )
        return as_bytes(booster)

    def matrix(self, examples: Examples) -> xgboost.DMatrix:
        features = examples.features
        if examples.is_dense:
            features = in_float32(features)
        else:
            features = csr_matrix(features)  # XGBoost takes no csr_array
            features.data = in_float32(features.data)
            features = features.toarray() if self.is_dense else features
        return xgboost.DMatrix(features, examples.labels, weight=examples.weights)


def as_bytes(booster: xgboost.Booster) -> bytes:
    """Serialise the booster up to its best round."""
    if (best := booster.attr("best_iteration")) is not None:
        booster = booster[: int(best) + 1]
    return bytes(booster.save_raw("ubj"))


def boosted(training: TrainingRows, share: float, judge: Judge) -> Recipe:
    training.rows.nearest().engine.require_booster(training.entries)
    compaction = None
    if training.is_sparse:
        compaction = fit_compaction(between(training.rows, 0, share), _MOST_SPARSE_FEATURES)
    features = KeptFeatures(
        compaction.kept if compaction else np.arange(training.width, dtype="i4")
    )
    weights, pilot = training.class_weights(judge.favours_balance), Pilot.draw(training, share)

    def settings(trees: dict[str, float], rounds: int, patience: int | None) -> BoosterFit:
        shape = training.classes, features.width, training.entries, not compaction
        return BoosterFit(*shape, trees, rounds, patience, training.seed % 2**31)

    if pilot is not None and len(pilot.folds) > 0.9 * share * training.count:
        rounds = _best_rounds(pilot, settings(_SMALL, _MOST_ROUNDS, _PATIENCE), weights)
        wanted, summary = settings(_SMALL, rounds, None), f"XGBoost, {rounds} rounds"
    else:
        wanted = settings(_BIG, _MOST_ROUNDS_IF_BIG, _PATIENCE)
        summary = f"XGBoost, up to {_MOST_ROUNDS_IF_BIG} rounds"

    def fit(rows: Rows, class_weights: Floats) -> BoosterScorer:
        rows = weighted(rows.nearest(), class_weights)
        model = rows.engine.fit_booster(rows.map(features.narrow) if compaction else rows, wanted)
        return BoosterScorer(
            model, features.kept, not compaction, class_weights, installed_release()
        )

    if judge.favours_balance:
        summary += ", balanced class weights"
    recipe = Recipe(fit, weights, summary, {"name": "xgboost", "balanced": judge.favours_balance})
    return recipe.after(compaction, "since trees gain nothing from features so rare.")


def _best_rounds(pilot: Pilot, fit: BoosterFit, class_weights: Floats) -> int:
    examples = pilot.examples
    features = examples.features
    if not fit.is_dense and features.shape[1] > _MOST_SPARSE_FEATURES:
        commonest = np.argsort(-np.bincount(features.indices), kind="stable")
        features = features[:, np.sort(commonest[:_MOST_SPARSE_FEATURES])]
    weights = examples.weights * class_weights[examples.labels]
    losses = xgboost.cv(
        fit.parameters,
        fit.matrix(Examples(features, examples.labels, weights, examples.places)),
        fit.rounds,
        folds=[(np.flatnonzero(~rows), np.flatnonzero(rows)) for rows in pilot.held_out(_DEARNESS)],
        early_stopping_rounds=fit.patience,
    )
    return len(losses)
