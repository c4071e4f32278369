"""A linear model, held and saved as plain arrays."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from math import prod
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from sparkcm.core.arrays import Floats
from sparkcm.core.inputs.sparse_rows import SparseRows
from sparkcm.learners.kept_features import KeptFeatures
from sparkcm.learners.scorer import PlainScorer
from sparkcm.table.vectors import as_matrix, lists

_FEATURES_A_ROW, _FEW_CLASSES = 65_536, 8


@dataclass(frozen=True, eq=False)
class Linear:
    """As in MLlib, two classes have one row: the first class's margin is 0."""

    coefficients: Floats  # a row for each class, and a column for each feature
    intercepts: Floats

    def log_probabilities(self, features: Any) -> Floats:
        """Return a row for each class, and a column for each row of `features`."""
        margins = self.margins(features)
        if len(margins) == 1:
            margins = np.vstack([np.zeros_like(margins), margins])
        margins -= margins.max(axis=0)
        return margins - np.log(np.exp(margins).sum(axis=0))

    def margins(self, features: Any) -> Floats:
        return np.add(self.coefficients @ features.T, self.intercepts[:, None], order="C")


@dataclass(frozen=True, eq=False)
class LinearScorer(PlainScorer):
    """As in MLlib, a single row of coefficients is the log-odds of the second of two classes."""

    kept: NDArray[np.int32]
    coefficients: Floats  # a row for each class, and a column for each kept feature
    intercepts: Floats
    unit_rows: bool = False
    slots: int | None = None  # indices are taken modulo this
    dense_width: int | None = None  # if None, features that were not kept are ignored

    @property
    def width(self) -> int | None:
        return self.dense_width

    @np.errstate(invalid="ignore", over="ignore")
    def probabilities(self, vectors: pa.StructArray) -> Floats:
        # `bincount` and `cumsum` add strictly in order. BLAS and `sum` choose an order by the
        # batch's shape, which would move a row's last bit with its neighbours.
        matrix = as_matrix(vectors) if self._takes_every_feature else None
        if matrix is not None:
            sums = [np.cumsum(matrix * weights, axis=1)[:, -1] for weights in self.coefficients]
        elif len(self.intercepts) > _FEW_CLASSES:
            from scipy.sparse import csr_array  # which also adds in order, to all classes at once

            rows = self._features.rows(vectors)
            shape = len(rows), len(self.kept)
            sums = (
                csr_array((rows.values, rows.indices, rows.offsets), shape) @ self._by_feature
            ).T
        else:
            rows = self._features.rows(vectors)
            owners, indices = rows.row_numbers(), rows.indices
            products = (rows.values * weights[indices] for weights in self.coefficients)
            sums = [np.bincount(owners, each, len(rows)) for each in products]
        margins = np.array(sums) + self.intercepts[:, None]
        if len(margins) == 1:
            margins = np.concatenate([np.zeros_like(margins), margins])
        odds = np.exp(margins - margins.max(axis=0))
        return (odds / np.cumsum(odds, axis=0)[-1]).T

    def terms(self, vectors: pa.StructArray) -> tuple[SparseRows, NDArray[np.int32]]:
        """Return what the coefficients multiply, and the feature behind each entry."""
        return self._features.rows(vectors), self._features.origins(vectors)

    @property
    def term_features(self) -> NDArray[np.int32]:
        return self.kept

    def saved(self) -> tuple[dict[str, Any], pa.Table]:
        state = {
            "kind": "linear",
            "features": len(self.kept),
            "intercepts": self.intercepts.tolist(),
            "unit_rows": self.unit_rows,
            "slots": self.slots,
            "width": self.dense_width,
        }
        return state, as_runs({"features": self.kept, "coefficients": self.coefficients.T})

    @staticmethod
    def restored(state: Mapping[str, Any], runs: pa.Table) -> "LinearScorer":
        kept, coefficients = from_runs(runs, "features", "coefficients")
        if len(kept) != state["features"]:
            raise ValueError(f"it has {len(kept):,} of its {state['features']:,} features")
        intercepts, order = np.array(state["intercepts"], dtype=float), np.argsort(kept)
        by_class = coefficients.reshape(len(kept), len(intercepts))[order].T.copy()
        unit_rows, slots, width = bool(state["unit_rows"]), state.get("slots"), state.get("width")
        return LinearScorer(kept[order], by_class, intercepts, unit_rows, slots, width)

    @staticmethod
    def of_dense(coefficients: Floats, intercepts: Floats) -> "LinearScorer":
        width = coefficients.shape[1]
        kept = np.arange(width, dtype=np.int32)
        return LinearScorer(kept, coefficients, intercepts, dense_width=width)

    @property
    def _takes_every_feature(self) -> bool:
        return self.dense_width == len(self.kept) > 0 and not self.unit_rows

    @cached_property
    def _by_feature(self) -> Floats:
        return np.ascontiguousarray(self.coefficients.T)

    @cached_property
    def _features(self) -> KeptFeatures:
        return KeptFeatures(self.kept, self.unit_rows, self.slots)


def as_runs(arrays: Mapping[str, NDArray[Any]]) -> pa.Table:
    """Store arrays with a row for each feature as a table with a flattened run in each row."""
    count = len(arrays["features"])
    bounds = np.r_[np.arange(0, count, _FEATURES_A_ROW), count]
    return pa.table(
        {name: lists(bounds * prod(x.shape[1:]), x.ravel()) for name, x in arrays.items()}
    )


def from_runs(runs: pa.Table, *names: str) -> list[NDArray[Any]]:
    """Read the runs flat, and in the order of the table's rows, which Spark may have changed."""
    return [runs[name].combine_chunks().flatten().to_numpy() for name in names]


def prior_intercepts(priors: Floats) -> Floats:
    odds = np.log(priors + 1e-9)
    return odds[1:] - odds[0] if len(priors) == 2 else odds - odds.mean()


def without_class_weights(intercepts: Floats, class_weights: Floats) -> Floats:
    """Return the intercepts that undo the class weights with which a model was fitted."""
    logs = np.log(np.where(class_weights > 0, class_weights, 1e300))
    return intercepts - (logs if len(intercepts) > 1 else logs[1:] - logs[0])
