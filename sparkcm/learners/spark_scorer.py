"""Probabilities from any fitted Spark classifier."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from pyspark.ml.functions import array_to_vector, vector_to_array
from pyspark.ml.util import DefaultParamsReader
from pyspark.sql import Column, DataFrame, SparkSession
from pyspark.sql import functions as F

from sparkcm.core.arrays import Floats
from sparkcm.engine.columns import column, quoted, unused_name
from sparkcm.engine.sql import array_of
from sparkcm.engine.versions import ml_context

_MOST_ZEROS = 100_000


@dataclass(frozen=True, eq=False)
class SparkScorer:
    model: Any
    width: int
    class_weights: tuple[float, ...] | None = None  # that it was fitted with; they are undone

    @staticmethod
    def of(model: Any, width: int, class_weights: Floats) -> "SparkScorer":
        is_plain = (class_weights == class_weights[0]).all()
        return SparkScorer(model, width, None if is_plain else tuple(class_weights.tolist()))

    def score(self, frame: DataFrame, vectors: Column, output: str) -> DataFrame:
        taken = [*frame.columns, output]
        names = {
            param: unused_name(f"sparkcm_{param}", taken)
            for param in ("featuresCol", "probabilityCol", "rawPredictionCol", "predictionCol")
            if self.model.hasParam(param)
        }
        model = self.model.copy({self.model.getParam(key): name for key, name in names.items()})
        scored = self._transformed(model, frame.withColumn(names["featuresCol"], vectors))
        scores = F.when(vectors.isNotNull(), vector_to_array(column(names["probabilityCol"])))
        scored = scored.withColumn(output, scores).drop(*names.values())
        if self.class_weights is None:
            return scored
        p, factors = quoted(output), array_of(1 / w if w else 0.0 for w in self.class_weights)
        scored = scored.withColumn(output, F.expr(f"zip_with({p}, {factors}, (x, y) -> x * y)"))
        return normalised(scored, output)

    def _transformed(self, model: Any, frame: DataFrame) -> DataFrame:
        """Spark's models fail on a null vector, so such a row gets zeros, or goes round."""
        name = model.getFeaturesCol()
        vectors = column(name)
        if self.width <= _MOST_ZEROS:
            zeros = array_to_vector(F.array_repeat(F.lit(0.0), self.width))
            return model.transform(frame.withColumn(name, F.coalesce(vectors, zeros)))
        scored = model.transform(frame.where(vectors.isNotNull()))
        return scored.unionByName(frame.where(vectors.isNull()), allowMissingColumns=True)

    def save(self, spark: SparkSession, path: str) -> dict[str, Any]:
        self.model.write().session(spark).save(path)
        return {"kind": "spark", "width": self.width, "class_weights": self.class_weights}

    @staticmethod
    def load(spark: SparkSession, path: str, state: Mapping[str, Any]) -> "SparkScorer":
        weights = state["class_weights"]
        model: Any = DefaultParamsReader.loadParamsInstance(path, ml_context(spark))
        return SparkScorer(model, int(state["width"]), weights and tuple(map(float, weights)))


def normalised(frame: DataFrame, name: str) -> DataFrame:
    """The frame with each array in this column scaled to sum to 1."""
    p = quoted(name)
    shares = f"total -> transform({p}, x -> try_divide(x, total))"
    return frame.withColumn(name, F.expr(f"aggregate({p}, 0D, (x, y) -> x + y, {shares})"))
