"""Vectors as trees take them: one column of codes for a category, and NaN for an empty cell."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from sparkcm.core.arrays import Floats, Ints
from sparkcm.learners.compaction import Compaction, fit_compaction
from sparkcm.learners.kept_features import KeptFeatures
from sparkcm.learners.training import NARROW, TrainingRows, between
from sparkcm.table.vectors import as_matrix

_MOST_SPARSE_FEATURES, _MOST_NGRAMS = 10_000, 2_000


@dataclass(frozen=True, eq=False)
class TreeColumns:
    """Each array has an entry for each feature that is read."""

    features: NDArray[np.int32]  # ascending
    codes: NDArray[np.int32]  # a category's number within its column, from 1; 0 for a number
    fills: Floats  # the value that stands for an empty cell; NaN if there is none
    is_dense: bool

    @staticmethod
    def of(training: TrainingRows, share: float) -> tuple["TreeColumns", Compaction | None]:
        """Choose the columns. Of many sparse features, they are the commonest."""
        kinds, compaction = training.kinds, None
        if training.is_sparse and column_count(training) > NARROW:
            most = _MOST_SPARSE_FEATURES if kinds.first_ngram is None else _MOST_NGRAMS
            compaction = fit_compaction(between(training.rows, 0, share), most)
        features = compaction.kept if compaction else np.arange(training.width)
        features = np.unique(np.concatenate([features, *kinds.categories, [0], list(kinds.fills)]))
        codes, fills = np.zeros(len(features), np.int32), np.full(len(features), np.nan)
        for each in kinds.categories:
            codes[features.searchsorted(each)] = np.arange(len(each)) + 1
        fills[features.searchsorted(list(kinds.fills))] = list(kinds.fills.values())
        return TreeColumns(features.astype(np.int32), codes, fills, not compaction), compaction

    @cached_property
    def firsts(self) -> Ints:
        """Where each column's entries start."""
        return np.flatnonzero(self.codes <= 1)

    @property
    def categorical(self) -> list[int]:
        return np.flatnonzero(self.codes[self.firsts]).tolist()

    def matrix(self, vectors: pa.StructArray) -> Any:
        """Return a dense or a sparse matrix. A category that is no feature has the code 0."""
        shape = len(vectors), len(self.firsts)
        is_plain = self.is_dense and shape[1] == len(self.features)
        if is_plain and (matrix := as_matrix(vectors)) is not None:
            return np.where(matrix == self.fills, np.nan, matrix)
        rows = self._kept.rows(vectors)
        values, columns = rows.values * self.codes[rows.indices].clip(1), self._owners[rows.indices]
        if self.is_dense:
            matrix = np.zeros(shape)
            matrix[rows.row_numbers(), columns] = values
            return np.where(matrix == self.fills[self.firsts], np.nan, matrix)
        from scipy.sparse import csr_matrix

        values[values == self.fills[rows.indices]] = np.nan
        return csr_matrix((values, columns, rows.offsets), shape)

    @cached_property
    def _owners(self) -> Ints:
        return np.cumsum(self.codes <= 1, dtype=np.int32) - 1

    @cached_property
    def _kept(self) -> KeptFeatures:
        return KeptFeatures(self.features)


def column_count(training: TrainingRows) -> int:
    """Count the features, of which those of a category are one."""
    return training.width - sum(len(each) - 1 for each in training.kinds.categories)
