"""An XGBoost model, held and saved in XGBoost's own portable format."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from pyspark.sql import Column, DataFrame, SparkSession

from sparkcm.core.arrays import Floats, divide
from sparkcm.core.errors import SetupError
from sparkcm.core.extras import require_extra
from sparkcm.engine.versions import from_arrow, to_arrow
from sparkcm.learners.kept_features import KeptFeatures
from sparkcm.learners.sparse_rows import SparseRows

_BYTES_A_ROW = 1 << 20


@dataclass(frozen=True, eq=False)
class BoosterScorer:
    model: bytes
    kept: NDArray[np.int32]
    is_dense: bool  # to XGBoost, a sparse row's zeros are missing values
    class_weights: Floats  # that it was fitted with; they are undone
    release: tuple[int, ...]  # of the XGBoost that fitted it

    @property
    def width(self) -> int | None:
        return len(self.kept) if self.is_dense else None

    def score(self, frame: DataFrame, vectors: Column, output: str) -> DataFrame:
        self._require_release()
        return KeptFeatures(self.kept).with_scores(frame, vectors, output, replace(self)._scores)

    def _scores(self, rows: SparseRows) -> Floats:
        from scipy.sparse import csr_matrix

        shape = len(rows), max(len(self.kept), 1)
        matrix = csr_matrix((rows.values, rows.indices, rows.offsets), shape)
        outputs = self._booster.inplace_predict(matrix.toarray() if self.is_dense else matrix)
        products = as_probabilities(outputs) * divide(1, self.class_weights)
        return divide(products, reduce(np.add, products.T)[:, None])  # in a fixed order

    @cached_property
    def _booster(self) -> Any:
        self._require_release()  # an executor may have another than the driver
        from xgboost import Booster

        return Booster({"nthread": 1}, model_file=bytearray(self.model))

    def _require_release(self) -> None:
        """An older XGBoost may open a newer one's model, and give wrong scores without a word."""
        require_extra("xgboost", "This model")
        if installed_release() < self.release:
            wanted = ".".join(map(str, self.release))
            raise SetupError(
                f"This model was fitted by XGBoost {wanted}, and an older one would misread it. "
                f"Install it with: pip install 'xgboost>={wanted}'"
            )

    def save(self, spark: SparkSession, path: str) -> dict[str, Any]:
        """Parquet, with each row a piece of the model."""
        starts = list(range(0, len(self.model), _BYTES_A_ROW))
        pieces = [self.model[start : start + _BYTES_A_ROW] for start in starts]
        from_arrow(spark, pa.table({"start": starts, "piece": pieces})).write.parquet(path)
        return {
            "kind": "booster",
            "bytes": len(self.model),
            "kept": self.kept.tolist(),
            "is_dense": self.is_dense,
            "class_weights": self.class_weights.tolist(),
            "release": self.release,
        }

    @staticmethod
    def load(spark: SparkSession, path: str, state: Mapping[str, Any]) -> "BoosterScorer":
        model = b"".join(to_arrow(spark.read.parquet(path)).sort_by("start")["piece"].to_pylist())
        if len(model) != state["bytes"]:
            raise ValueError(f"it has {len(model):,} of its {state['bytes']:,} bytes")
        kept, weights = np.array(state["kept"], np.int32), np.array(state["class_weights"], float)
        return BoosterScorer(
            model, kept, bool(state["is_dense"]), weights, tuple(map(int, state["release"]))
        )


def installed_release() -> tuple[int, ...]:
    import xgboost

    return tuple(map(int, xgboost.__version__.split(".")[:2]))


def as_probabilities(outputs: Floats) -> Floats:
    """For two classes XGBoost gives just the second's."""
    outputs = outputs.astype(np.float64)
    return np.column_stack([1 - outputs, outputs]) if outputs.ndim == 1 else outputs
