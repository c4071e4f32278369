"""The learners that only Spark has: MLlib's boosted trees, and any classifier of the user's."""

from typing import Any

import numpy as np
from pyspark.ml.classification import GBTClassifier
from pyspark.sql import functions as F

from sparkcm.core.arrays import Floats
from sparkcm.core.errors import OptionError
from sparkcm.engines.spark.mllib import examples_of
from sparkcm.engines.spark.mllib_scorer import MllibScorer
from sparkcm.engines.spark.passes import side_by_side
from sparkcm.learners.compaction import fit_compaction
from sparkcm.learners.kept_features import KeptFeatures
from sparkcm.learners.training import Judge, Recipe, TrainingRows, between, weighted
from sparkcm.rows import Rows

_MOST_CLASSES = 100
_MOST_SPARSE_FEATURES = 500
_TREES: dict[str, Any] = {"maxIter": 40, "stepSize": 0.2, "maxDepth": 5, "minInstancesPerNode": 3}
_AT_ONCE, _MANY_ENTRIES = 4, 10_000_000


def gbt(training: TrainingRows, share: float, judge: Judge) -> Recipe:
    """Prepare MLlib's trees. They know two classes, so beyond that each is set against the rest."""
    classes, compaction = training.classes, None
    if classes > _MOST_CLASSES:
        raise OptionError(
            f"The learner gbt fits a model for each class, and takes at most {_MOST_CLASSES}. "
            f"For {classes:,} classes, use the default learner or xgboost."
        )
    if training.is_sparse:
        compaction = fit_compaction(between(training.rows, 0, share), _MOST_SPARSE_FEATURES)
    kept = KeptFeatures(compaction.kept) if compaction else None
    estimator = GBTClassifier(weightCol="weight", seed=training.seed, **_TREES)

    def fit(rows: Rows, class_weights: Floats) -> MllibScorer:
        rows = weighted(rows.map(kept.narrow) if kept else rows, class_weights)
        with examples_of(rows, classes, training.entries) as examples:

            def against_rest(label: int) -> Any:
                target = (F.col("label") == label).cast("double").alias("label")
                return estimator.copy().fit(examples.select(target, "features", "weight"))

            labels = [1] if classes == 2 else range(classes)
            at_once = 1 if training.entries > _MANY_ENTRIES else _AT_ONCE
            models = side_by_side(examples.sparkSession, against_rest, labels, at_once)
        weights = class_weights if classes == 2 else np.ones(classes)
        width = kept.width if kept else training.width
        return MllibScorer(lambda: models, len(models), width, weights, True, kept)

    summary = f"gradient-boosted trees from MLlib, {_TREES['maxIter']} rounds"
    if classes > 2:
        summary += " for each class against the rest"
    recipe = Recipe(fit, training.class_weights(False), summary, {"name": "gbt"}, needs_jvm=True)
    return recipe.after(compaction, "since MLlib's trees hold every feature of every row.")


def users_own(training: TrainingRows, share: float, judge: Judge, classifier: Any) -> Recipe:
    """Prepare a copy of the user's Spark classifier."""
    name = type(classifier).__name__

    def fit(rows: Rows, class_weights: Floats) -> MllibScorer:
        columns = {"featuresCol": "features", "labelCol": "label"}
        if training.class_counts.is_weighted or (class_weights != class_weights[0]).any():
            if not classifier.hasParam("weightCol"):
                raise OptionError(f"{name} takes no weights, for weightCol or for weighted_refit.")
            columns["weightCol"] = "weight"
        estimator = classifier.copy({classifier.getParam(key): to for key, to in columns.items()})
        rows = weighted(rows, class_weights)
        with examples_of(rows, training.classes, training.entries) as examples:
            model = estimator.fit(examples)
        return MllibScorer(lambda: [model], 1, training.width, class_weights)

    return Recipe(fit, training.class_weights(False), name, {"name": name}, needs_jvm=True)
