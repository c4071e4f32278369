"""MLlib's gradient-boosted trees, which know two classes: beyond, one against the rest."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from pyspark.ml.classification import GBTClassifier
from pyspark.sql import Column, DataFrame, SparkSession
from pyspark.sql import functions as F

from sparkcm.core.arrays import Floats
from sparkcm.core.errors import OptionError
from sparkcm.engine.columns import column, unused_name
from sparkcm.engine.passes import side_by_side
from sparkcm.learners.compaction import fit_compaction
from sparkcm.learners.kept_features import KeptFeatures
from sparkcm.learners.spark_scorer import SparkScorer, normalised
from sparkcm.learners.training import Judge, Recipe, Scorer, TrainingRows

MOST_CLASSES = 100
_MOST_SPARSE_FEATURES = 500
_SETTINGS: dict[str, Any] = {
    "maxIter": 40,
    "stepSize": 0.2,
    "maxDepth": 5,
    "minInstancesPerNode": 3,
}
_AT_ONCE, _MANY_ENTRIES = 4, 10_000_000


def gbt(rows: TrainingRows, share: float, judge: Judge) -> Recipe:
    if rows.classes > MOST_CLASSES:
        raise OptionError(
            f"The learner gbt fits a model for each class, and takes at most {MOST_CLASSES}. "
            f"For {rows.classes:,} classes, use logistic or xgboost."
        )
    learning, width, compaction = rows.frame.where(F.col("place") < share), rows.width, None
    if rows.is_sparse:
        compaction = fit_compaction(learning, F.col("x"), _MOST_SPARSE_FEATURES)
        learning = rows.passes.keep(
            KeptFeatures(compaction.kept).with_vectors(learning, F.col("x"), "x")
        )
        width = max(len(compaction.kept), 1)
    estimator = GBTClassifier(weightCol="weight", seed=rows.seed, **_SETTINGS)

    def fit(part: Column, class_weights: Floats) -> Scorer:
        examples = rows.for_mllib(learning.where(part), class_weights)

        def against_rest(label: int) -> SparkScorer:
            target = (F.col("label") == label).cast("double").alias("label")
            model = estimator.copy().fit(examples.select(target, "features", "weight"))
            return SparkScorer.of(model, width, class_weights if rows.classes == 2 else np.ones(2))

        labels = [1] if rows.classes == 2 else range(rows.classes)
        at_once = 1 if rows.entries > _MANY_ENTRIES else _AT_ONCE
        models = side_by_side(learning.sparkSession, against_rest, labels, at_once)
        return TreesScorer(tuple(models), tuple(compaction.kept.tolist()) if compaction else None)

    summary = f"gradient-boosted trees from MLlib, {_SETTINGS['maxIter']} rounds"
    summary += " for each class against the rest" * (rows.classes > 2)
    recipe = Recipe(fit, rows.class_weights(balanced=False), summary, {"name": "gbt"})
    return recipe.after(compaction, "since MLlib's trees hold every feature of every row.")


@dataclass(frozen=True, eq=False)
class TreesScorer:
    models: tuple[SparkScorer, ...]  # one for each class; or just one, for two
    kept: tuple[int, ...] | None  # of sparse features

    @property
    def width(self) -> int | None:
        return self.models[0].width if self.kept is None else None

    def score(self, frame: DataFrame, vectors: Column, output: str) -> DataFrame:
        features, *names = (
            unused_name(f"sparkcm_trees{index}", [*frame.columns, output])
            for index in range(len(self.models) + 1)
        )
        if self.kept is None:
            frame = frame.withColumn(features, vectors)
        else:
            kept = KeptFeatures(np.array(self.kept, np.int32))
            frame = kept.with_vectors(frame, vectors, features)
        if len(self.models) == 1:
            return self.models[0].score(frame, column(features), output).drop(features)
        for model, name in zip(self.models, names, strict=True):
            frame = model.score(frame, column(features), name)
        scores = F.when(column(features).isNotNull(), F.array([column(n)[1] for n in names]))
        return normalised(frame.withColumn(output, scores), output).drop(features, *names)

    def save(self, spark: SparkSession, path: str) -> dict[str, Any]:
        models = [model.save(spark, f"{path}/{index}") for index, model in enumerate(self.models)]
        return {"kind": "trees", "models": models, "kept": self.kept}

    @staticmethod
    def load(spark: SparkSession, path: str, state: Mapping[str, Any]) -> "TreesScorer":
        models = (SparkScorer.load(spark, f"{path}/{i}", m) for i, m in enumerate(state["models"]))
        kept = state["kept"]
        return TreesScorer(tuple(models), None if kept is None else tuple(map(int, kept)))
