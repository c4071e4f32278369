"""An additive model: logistic regression on a piecewise-linear basis of each numeric feature."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from sparkcm.core.arrays import Floats
from sparkcm.core.inputs.sparse_rows import SparseRows
from sparkcm.learners.kept_features import KeptFeatures
from sparkcm.learners.linear import LinearScorer, as_runs, from_runs
from sparkcm.learners.scorer import PlainScorer
from sparkcm.table.columns import FEATURES, with_columns
from sparkcm.table.vectors import as_matrix, dense_vectors, sparse_rows_of, sparse_vectors

Knots = Mapping[int, Floats]
"""For each numeric feature, the ascending values at which its effect may bend."""


@dataclass(frozen=True, eq=False)
class Basis:
    """Term i is a ramp that rises by 1 as feature `features[i]` goes from `lows[i]` to `highs[i]`.

    With infinite bounds it is the feature as it is. Every term is 0 where its feature is 0, so
    sparse rows stay sparse.
    """

    features: NDArray[np.int32]  # ascending
    lows: Floats
    highs: Floats

    @staticmethod
    def of(kept: NDArray[np.int32], knots: Knots) -> "Basis":
        """Return a ramp between each two knots of the kept features, and one term for those with
        none.
        """
        bent = np.intersect1d(kept, np.array(list(knots), np.int32))
        counts = np.ones(len(kept), int)
        counts[kept.searchsorted(bent)] = [len(knots[each]) - 1 for each in bent]
        features = np.repeat(kept, counts)
        lows, highs = np.full(len(features), -np.inf), np.full(len(features), np.inf)
        for feature in bent:
            terms = slice(*features.searchsorted([feature, feature + 1]))
            lows[terms], highs[terms] = knots[feature][:-1], knots[feature][1:]
        return Basis(features, lows, highs)

    @property
    def width(self) -> int:
        return max(len(self.features), 1)  # MLlib refuses vectors of no size

    def narrow(self, batch: pa.RecordBatch) -> pa.RecordBatch:
        return with_columns(batch, {FEATURES: self.vectors(batch[FEATURES])})

    def vectors(self, vectors: pa.StructArray) -> pa.StructArray:
        """Return the terms of each row. Features that have none are ignored."""
        matrix = as_matrix(vectors)
        if matrix is not None and len(self.features) and self.features[-1] < matrix.shape[1]:
            return dense_vectors(self._ramps(matrix.take(self.features, axis=1), slice(None)))
        return sparse_vectors(self._of_sparse(self._kept.rows(vectors)), self.width)

    def matrix(self, features: Any) -> Any:
        """Return the terms of a dense or sparse matrix that has a column for each kept feature."""
        if isinstance(features, np.ndarray):
            columns = self._kept.kept.searchsorted(self.features)
            return self._ramps(features.take(columns, axis=1), slice(None))
        rows = self._of_sparse(SparseRows(features.indptr, features.indices, features.data))
        parts = rows.values, rows.indices, rows.offsets.astype(np.int32)
        return type(features)(parts, (len(rows), self.width))

    def _of_sparse(self, rows: SparseRows) -> SparseRows:
        firsts = self._firsts[rows.indices]
        counts = self._firsts[rows.indices + 1] - firsts
        starts = np.r_[0, np.cumsum(counts)]
        terms = (np.repeat(firsts - starts[:-1], counts) + np.arange(starts[-1])).astype(np.int32)
        values = self._ramps(np.repeat(rows.values, counts), terms)
        return SparseRows(starts[rows.offsets], terms, values).where(values != 0)

    def _ramps(self, values: Floats, terms: NDArray[np.int32] | slice) -> Floats:
        """Work out the ramps, overwriting `values`."""
        lows, highs = self.lows[terms], self.highs[terms]
        np.minimum(np.maximum(values, lows, out=values), highs, out=values)
        values -= np.clip(0, lows, highs)
        values /= np.where(np.isfinite(lows), highs - lows, 1)
        return values

    @cached_property
    def _kept(self) -> KeptFeatures:
        return KeptFeatures(np.unique(self.features))

    @cached_property
    def _firsts(self) -> NDArray[np.intp]:
        """Where each kept feature's terms start, and where the last one's end."""
        return np.r_[self.features.searchsorted(self._kept.kept), len(self.features)]


@dataclass(frozen=True, eq=False)
class AdditiveScorer(PlainScorer):
    """A linear model of the terms of a `Basis`. A feature's effect is the sum of its own terms."""

    features: NDArray[np.int32]
    lows: Floats
    highs: Floats
    coefficients: Floats  # as in `LinearScorer`, with a column for each term
    intercepts: Floats
    dense_width: int | None = None  # if None, features that have no term are ignored

    @property
    def width(self) -> int | None:
        return self.dense_width

    @cached_property
    def basis(self) -> Basis:
        return Basis(self.features, self.lows, self.highs)

    def probabilities(self, vectors: pa.StructArray) -> Floats:
        return self._linear.probabilities(self.basis.vectors(vectors))

    def terms(self, vectors: pa.StructArray) -> tuple[SparseRows, NDArray[np.int32]]:
        """Return what the coefficients multiply, and the feature behind each entry."""
        rows = sparse_rows_of(self.basis.vectors(vectors))
        return rows, self.features[rows.indices]

    @property
    def term_features(self) -> NDArray[np.int32]:
        return self.features

    def saved(self) -> tuple[dict[str, Any], pa.Table]:
        state = {
            "kind": "additive",
            "terms": len(self.features),
            "intercepts": self.intercepts.tolist(),
            "width": self.dense_width,
        }
        arrays = {"features": self.features, "lows": self.lows, "highs": self.highs}
        return state, as_runs(arrays | {"coefficients": self.coefficients.T})

    @staticmethod
    def restored(state: Mapping[str, Any], runs: pa.Table) -> "AdditiveScorer":
        features, lows, highs, coefficients = from_runs(
            runs, "features", "lows", "highs", "coefficients"
        )
        if len(features) != state["terms"]:
            raise ValueError(f"it has {len(features):,} of its {state['terms']:,} terms")
        intercepts, order = np.array(state["intercepts"], dtype=float), np.lexsort([lows, features])
        by_class = coefficients.reshape(len(features), len(intercepts))[order].T.copy()
        terms = features[order], lows[order], highs[order]
        return AdditiveScorer(*terms, by_class, intercepts, state["width"])

    @cached_property
    def _linear(self) -> LinearScorer:
        return LinearScorer.of_dense(self.coefficients, self.intercepts)
