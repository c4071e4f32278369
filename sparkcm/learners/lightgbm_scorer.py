"""A LightGBM model, held and saved as its own text."""

import re
import threading
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from types import ModuleType
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from sparkcm.core.arrays import Floats, Ints
from sparkcm.core.errors import SetupError
from sparkcm.learners.scorer import TreeScorer, as_pieces, from_pieces, unweighted
from sparkcm.learners.tree_columns import TreeColumns

_WORTH_THREADS = 2_000_000  # rows × trees


def library() -> ModuleType:
    """Import LightGBM, which takes a second."""
    try:
        import lightgbm
    except OSError as error:
        raise SetupError(
            "LightGBM needs the system's OpenMP library. Install it with: apt install libgomp1, "
            "dnf install libgomp or brew install libomp."
        ) from error
    return lightgbm


@dataclass(frozen=True, eq=False)
class LightgbmScorer(TreeScorer):
    model: bytes
    features: NDArray[np.int32]  # these four are the fields of `TreeColumns`
    codes: NDArray[np.int32]
    fills: Floats
    is_dense: bool
    class_weights: Floats

    @staticmethod
    def of(text: str, columns: TreeColumns, class_weights: Floats) -> "LightgbmScorer":
        parts = columns.features, columns.codes, columns.fills, columns.is_dense
        return LightgbmScorer(text.encode(), *parts, class_weights)

    @property
    def width(self) -> int | None:
        return len(self.features) if self.is_dense else None

    @property
    def kept(self) -> NDArray[np.int32]:  # type: ignore[override]
        return self.features[self._columns.firsts]

    @property
    def trees(self) -> int:
        return self._booster.num_trees()

    def probabilities(self, vectors: pa.StructArray) -> Floats:
        if not len(vectors):
            return np.zeros((0, len(self.class_weights)))
        outputs = self._predicted(vectors)
        if outputs.ndim == 1:  # for two classes LightGBM gives just the second's
            outputs = np.column_stack([1 - outputs, outputs])
        return unweighted(outputs, self.class_weights)

    def contributions(self, vectors: pa.StructArray, is_rough: bool) -> Floats:
        """Return SHAP values; or, if rough, the far quicker changes along each tree's path."""
        shape = len(vectors), self._booster.num_model_per_iteration(), -1
        if is_rough:
            return self._along_paths(vectors).reshape(shape)
        values = self._predicted(vectors, pred_contrib=True)
        if not self.is_dense:  # there is a sparse matrix for each output
            values = np.hstack([x.toarray() for x in (values if shape[1] > 1 else [values])])
        return values.reshape(shape)[..., :-1]

    def saved(self) -> tuple[dict[str, Any], pa.Table]:
        state = {
            "kind": "lightgbm",
            "bytes": len(self.model),
            "features": self.features.tolist(),
            "codes": self.codes.tolist(),
            "fills": [None if np.isnan(each) else each for each in self.fills.tolist()],
            "is_dense": self.is_dense,
            "class_weights": self.class_weights.tolist(),
        }
        return state, as_pieces(self.model)

    @staticmethod
    def restored(state: Mapping[str, Any], pieces: pa.Table) -> "LightgbmScorer":
        return LightgbmScorer(
            from_pieces(pieces, state["bytes"]),
            np.array(state["features"], np.int32),
            np.array(state["codes"], np.int32),
            np.array(state["fills"], float),
            bool(state["is_dense"]),
            np.array(state["class_weights"], float),
        )

    def _predicted(self, vectors: pa.StructArray, **options: bool) -> Any:
        # Any other thread is one of a pool, which has the cores busy already.
        is_alone = threading.current_thread() is threading.main_thread()
        is_long = len(vectors) * self.trees > _WORTH_THREADS
        threads = 0 if is_alone and is_long else 1  # 0 is as many as OpenMP may use
        return self._booster.predict(self._columns.matrix(vectors), num_threads=threads, **options)

    def _along_paths(self, vectors: pa.StructArray) -> Floats:
        from scipy.sparse import csr_array

        firsts, changes = self._paths
        leaves = self._predicted(vectors, pred_leaf=True).reshape(len(vectors), -1) + firsts
        offsets = np.arange(len(leaves) + 1) * len(firsts)
        parts = np.ones(leaves.size), leaves.ravel(), offsets
        return (csr_array(parts, (len(leaves), changes.shape[0])) @ changes).toarray()

    @cached_property
    def _paths(self) -> tuple[Ints, Any]:
        """Each tree's first leaf; and what each output gains by each column, for each leaf."""
        from scipy.sparse import csr_array

        def field(name: str) -> Floats:
            lines = re.findall(rf"\n{name}=(.*)".encode(), self.model)
            return np.array(b" ".join(lines).split(), float)

        sizes, outputs = field("num_leaves").astype(int), self._booster.num_model_per_iteration()
        leaves, firsts = sizes.sum(), np.cumsum(sizes) - sizes
        trees = np.repeat(
            np.arange(len(sizes)), sizes - 1
        )  # of the splits, which follow the leaves
        values = np.r_[field("leaf_value"), field("internal_value")]
        parents = np.full(len(values), -1)
        for children in (field("left_child").astype(int), field("right_child").astype(int)):
            nodes = firsts[trees] + np.where(children < 0, ~children, leaves - trees + children)
            parents[nodes] = leaves + np.arange(len(trees))
        cells = trees % outputs * len(self.kept) + field("split_feature").astype(int)
        changes = csr_array((leaves, outputs * len(self.kept)))
        owners = nodes = np.flatnonzero(parents[:leaves] >= 0)
        while len(nodes):
            above = parents[nodes]
            steps = values[nodes] - values[above], (owners, cells[above - leaves])
            changes += csr_array(steps, changes.shape)
            owners, nodes = owners[parents[above] >= 0], above[parents[above] >= 0]
        return firsts, changes

    @cached_property
    def _columns(self) -> TreeColumns:
        return TreeColumns(self.features, self.codes, self.fills, self.is_dense)

    @cached_property
    def _booster(self) -> Any:
        return library().Booster(model_str=self.model.decode())
