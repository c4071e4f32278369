"""A linear model of sparse features, held and saved as plain arrays."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from pyspark.sql import Column, DataFrame, SparkSession

from sparkcm.engine.versions import from_arrow, to_arrow
from sparkcm.learners.kept_features import KeptFeatures
from sparkcm.learners.linear import linear_probabilities

_FEATURES_A_ROW = 65_536


@dataclass(frozen=True, eq=False)
class LinearScorer:
    kept: NDArray[np.int32]
    coefficients: NDArray[np.float64]  # a column for each kept feature
    intercepts: NDArray[np.float64]
    unit_rows: bool
    slots: int | None = None  # indices are taken modulo this
    width: int | None = None  # if None, features that were not kept are ignored, however far out

    def score(self, frame: DataFrame, vectors: Column, output: str) -> DataFrame:
        score = partial(linear_probabilities, self.coefficients, self.intercepts)
        features = KeptFeatures(self.kept, self.unit_rows, self.slots)
        return features.with_scores(frame, vectors, output, score)

    def save(self, spark: SparkSession, path: str) -> dict[str, Any]:
        """Parquet, with each row a run of features and their coefficients, feature by feature."""
        bounds = np.r_[np.arange(0, len(self.kept), _FEATURES_A_ROW), len(self.kept)]
        runs = {
            "features": pa.ListArray.from_arrays(bounds.astype(np.int32), self.kept),
            "coefficients": pa.ListArray.from_arrays(
                (bounds * len(self.intercepts)).astype(np.int32), self.coefficients.T.ravel()
            ),
        }
        from_arrow(spark, pa.table(runs)).write.parquet(path)
        return {
            "kind": "linear",
            "features": len(self.kept),
            "intercepts": self.intercepts.tolist(),
            "unit_rows": self.unit_rows,
            "slots": self.slots,
            "width": self.width,
        }

    @staticmethod
    def load(spark: SparkSession, path: str, state: Mapping[str, Any]) -> "LinearScorer":
        runs = to_arrow(spark.read.parquet(path))
        kept, coefficients = (
            runs[name].combine_chunks().flatten().to_numpy()
            for name in ("features", "coefficients")
        )
        if len(kept) != state["features"]:
            raise ValueError(f"it has {len(kept):,} of its {state['features']:,} features")
        intercepts, order = np.array(state["intercepts"], dtype=float), np.argsort(kept)
        by_class = coefficients.reshape(len(kept), len(intercepts))[order].T.copy()
        return LinearScorer(
            kept[order],
            by_class,
            intercepts,
            bool(state["unit_rows"]),
            state.get("slots"),
            state.get("width"),
        )
