"""An XGBoost model, held and saved in XGBoost's own portable format."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from sparkcm.core.arrays import Floats, in_float32
from sparkcm.core.errors import SetupError
from sparkcm.core.runtime.extras import require_extra
from sparkcm.learners.kept_features import KeptFeatures
from sparkcm.learners.scorer import TreeScorer, as_pieces, from_pieces, unweighted
from sparkcm.table.vectors import as_matrix


@dataclass(frozen=True, eq=False)
class BoosterScorer(TreeScorer):
    model: bytes
    kept: NDArray[np.int32]
    is_dense: bool  # to XGBoost, a sparse row's zeros are missing values
    class_weights: Floats  # that it was fitted with; they are undone
    release: tuple[int, ...]  # of the XGBoost that fitted it

    @property
    def width(self) -> int | None:
        return len(self.kept) if self.is_dense else None

    @property
    def rounds(self) -> int:
        return self._booster.num_boosted_rounds()

    @property
    def trees(self) -> int:
        return self.rounds * (len(self.class_weights) if len(self.class_weights) > 2 else 1)

    def probabilities(self, vectors: pa.StructArray) -> Floats:
        booster = self._booster
        if not len(vectors):
            return np.zeros((0, len(self.class_weights)))
        outputs = booster.inplace_predict(self._matrix(vectors)).astype(np.float64)
        if outputs.ndim == 1:  # for two classes XGBoost gives just the second's
            outputs = np.column_stack([1 - outputs, outputs])
        return unweighted(outputs, self.class_weights)

    def contributions(self, vectors: pa.StructArray, is_rough: bool) -> Floats:
        """Return XGBoost's contributions: (rows, outputs, kept features).

        Two classes have 1 output.

        They are SHAP values; or, if rough, the far quicker changes along each tree's path.
        """
        booster = self._booster
        from xgboost import DMatrix

        options = {"pred_contribs": True, "approx_contribs": is_rough, "strict_shape": True}
        values = booster.predict(DMatrix(self._matrix(vectors), nthread=1), **options)
        return values[..., : len(self.kept)].astype(np.float64)

    def saved(self) -> tuple[dict[str, Any], pa.Table]:
        state = {
            "kind": "booster",
            "bytes": len(self.model),
            "kept": self.kept.tolist(),
            "is_dense": self.is_dense,
            "class_weights": self.class_weights.tolist(),
            "release": self.release,
        }
        return state, as_pieces(self.model)

    @staticmethod
    def restored(state: Mapping[str, Any], pieces: pa.Table) -> "BoosterScorer":
        model = from_pieces(pieces, state["bytes"])
        kept, weights = np.array(state["kept"], np.int32), np.array(state["class_weights"], float)
        return BoosterScorer(
            model, kept, bool(state["is_dense"]), weights, tuple(map(int, state["release"]))
        )

    def _matrix(self, vectors: pa.StructArray) -> Any:
        if self.is_dense and (matrix := as_matrix(vectors)) is not None:
            return in_float32(matrix)
        from scipy.sparse import csr_matrix

        rows, width = self._features.rows(vectors), self._features.width
        if self.is_dense:
            return in_float32(rows.to_matrix(width))
        return csr_matrix((in_float32(rows.values), rows.indices, rows.offsets), (len(rows), width))

    @cached_property
    def _features(self) -> KeptFeatures:
        return KeptFeatures(self.kept)

    @cached_property
    def _booster(self) -> Any:
        """An older XGBoost may open a newer one's model, and give wrong scores without a word."""
        require_extra("xgboost", "This model")
        if installed_release() < self.release:
            wanted = ".".join(map(str, self.release))
            raise SetupError(
                f"This model was fitted by XGBoost {wanted}, and an older one would misread it. "
                f"Install it with: pip install 'xgboost>={wanted}'"
            )
        from xgboost import Booster

        return Booster({"nthread": 1}, model_file=bytearray(self.model))


def installed_release() -> tuple[int, ...]:
    import xgboost

    return tuple(map(int, xgboost.__version__.split(".")[:2]))
