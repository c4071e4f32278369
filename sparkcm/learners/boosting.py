"""XGBoost, fitted by `xgboost.spark`. Held-out log loss chooses the number of rounds."""

import logging
from functools import partial
from typing import Any

import numpy as np
import xgboost
from pyspark.sql import Column
from pyspark.sql import functions as F
from scipy.sparse import csr_matrix
from xgboost.spark import SparkXGBClassifier

from sparkcm.core.arrays import Flags, Floats
from sparkcm.engine.passes import ON_DISK, cluster_cores
from sparkcm.learners.booster_scorer import BoosterScorer, as_probabilities, installed_release
from sparkcm.learners.compaction import fit_compaction
from sparkcm.learners.kept_features import KeptFeatures
from sparkcm.learners.pilot import Pilot
from sparkcm.learners.training import Judge, Recipe, Rehearsal, Scorer, TrainingRows, unweighted

# Small data can afford small steps. Big data has the rows for deeper trees.
_SMALL = {"learning_rate": 0.15, "max_depth": 6, "colsample_bynode": 0.6, "min_child_weight": 0.2}
_BIG = {"learning_rate": 0.3, "max_depth": 9, "colsample_bynode": 0.6}
_MOST_ROUNDS, _MOST_ROUNDS_IF_BIG, _PATIENCE = 400, 150, 12
_STOPPING_SHARE = 0.05
_MOST_SPARSE_FEATURES = 10_000
_DEARNESS = 10  # of a boosted fit, beside a logistic one


def boosted(rows: TrainingRows, share: float, judge: Judge) -> Recipe:
    if (chatter := logging.getLogger("XGBoost-PySpark")).level == logging.NOTSET:
        chatter.setLevel(logging.WARNING)
    learning, compaction = rows.frame.where(F.col("place") < share), None
    if rows.is_sparse:
        compaction = fit_compaction(learning, F.col("x"), _MOST_SPARSE_FEATURES)
        learning = KeptFeatures(compaction.kept).with_vectors(learning, F.col("x"), "x")
        learning = rows.passes.keep(learning, ON_DISK)
    weights = rows.class_weights(judge.favours_balance)

    pilot, rehearsal = Pilot.draw(rows, share), None
    if pilot is not None and len(pilot.folds) > 0.9 * share * rows.rows:
        local = _LocalFit(pilot, rows)
        rounds = local.best_rounds(weights)
        settings: dict[str, Any] = {**_SMALL, "n_estimators": rounds}
        length = f"{rounds} rounds"
        if pilot.is_whole:
            rehearsal = Rehearsal(pilot.columns, partial(local.rehearse, rounds))
    else:
        settings = {
            **_BIG,
            "n_estimators": _MOST_ROUNDS_IF_BIG,
            "early_stopping_rounds": _PATIENCE,
            "validation_indicator_col": "stops",
            "num_workers": cluster_cores(learning.sparkSession) or 1,
        }
        length = f"up to {_MOST_ROUNDS_IF_BIG} rounds"
    if compaction:
        settings |= {"enable_sparse_data_optim": True, "missing": 0.0}
    stops = (F.col("place") * 997 % 1 < _STOPPING_SHARE).alias("stops")

    def fit(part: Column, class_weights: Floats) -> Scorer:
        examples = rows.for_mllib(learning.where(part), class_weights, stops)
        # XGBoost counts the classes by the highest label, which a fold may lack.
        last = examples.limit(1).withColumns(
            {"label": F.lit(rows.classes - 1.0), "weight": F.lit(0.0), "stops": F.lit(False)}
        )
        estimator = SparkXGBClassifier(
            weight_col="weight",
            random_state=rows.seed % 2**31,
            verbose=False,
            force_repartition=True,  # its barrier stage cannot sit right on a union
            **settings,
        )
        booster = estimator.fit(examples.union(last)).get_booster()
        if (best := booster.attr("best_iteration")) is not None:
            booster = booster[: int(best) + 1]
        kept = compaction.kept if compaction else np.arange(rows.width, dtype=np.int32)
        model = bytes(booster.save_raw("ubj"))
        return BoosterScorer(model, kept, not compaction, class_weights, installed_release())

    summary = f"XGBoost, {length}" + ", balanced class weights" * judge.favours_balance
    choices = {"name": "xgboost", "balanced": judge.favours_balance}
    recipe = Recipe(fit, weights, summary, choices, rehearsal=rehearsal)
    return recipe.after(compaction, "since trees gain nothing from features so rare.")


class _LocalFit:
    """The same trees on the pilot's rows."""

    def __init__(self, pilot: Pilot, rows: TrainingRows) -> None:
        self._pilot, features = pilot, csr_matrix(pilot.features)  # XGBoost takes no csr_array
        if not rows.is_sparse:
            features = features.toarray()
        elif features.shape[1] > _MOST_SPARSE_FEATURES:
            commonest = np.argsort(-np.bincount(features.indices), kind="stable")
            features = features[:, np.sort(commonest[:_MOST_SPARSE_FEATURES])]
        self._features = features
        many = {"objective": "multi:softprob", "num_class": rows.classes}
        loss = {"objective": "binary:logistic"} if rows.classes == 2 else many
        self._settings = {**_SMALL, **loss, "seed": rows.seed % 2**31}

    def best_rounds(self, class_weights: Floats) -> int:
        held_out = self._pilot.held_out(self._features.size, _DEARNESS)
        losses = xgboost.cv(
            self._settings,
            self._matrix(np.full(len(held_out[0]), True), class_weights),
            _MOST_ROUNDS,
            folds=[(np.flatnonzero(~rows), np.flatnonzero(rows)) for rows in held_out],
            early_stopping_rounds=_PATIENCE,
        )
        return len(losses)

    def rehearse(self, rounds: int, learning: Flags, class_weights: Floats) -> Floats:
        booster = xgboost.train(self._settings, self._matrix(learning, class_weights), rounds)
        scores = as_probabilities(booster.inplace_predict(self._features[~learning]))
        return unweighted(scores, class_weights)

    def _matrix(self, chosen: Flags, class_weights: Floats) -> xgboost.DMatrix:
        labels = self._pilot.labels[chosen]
        weights = self._pilot.weights[chosen] * class_weights[labels]
        return xgboost.DMatrix(self._features[chosen], labels, weight=weights)
