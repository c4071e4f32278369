"""A user's matrix of probabilities and matrix of 0 and 1, checked and brought to blocks."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from sparkcm.core.arrays import Ints
from sparkcm.core.errors import DataError, counted
from sparkcm.core.inputs.class_order import require_named_order
from sparkcm.core.inputs.groups import GROUP_FAULT, read_groups
from sparkcm.core.inputs.invalid_rows import WEIGHT_FAULT
from sparkcm.core.inputs.score_arrays import as_numbers, column_names
from sparkcm.core.inputs.sparse_rows import SparseRows, of_matrix, rows_with, stacked
from sparkcm.core.labels import Classes, Label
from sparkcm.core.rules.policy import GivenSets, Policy
from sparkcm.core.runtime.threads import in_threads
from sparkcm.core.scores.set_blocks import (
    INDICATOR_FAULT,
    PROBABILITY_FAULT,
    ArrayBlocks,
    SetBlock,
    bad_weights,
    invalid_probabilities,
    row_ranges,
)
from sparkcm.core.scores.user_arrays import Arrays, as_weights


def read_sets(
    arrays: Arrays, known_groups: Sequence[Label] = ()
) -> tuple[ArrayBlocks, tuple[Label, ...]]:
    """Return the rows as blocks, which count the invalid ones; and the rows' groups."""
    scores, truth = (
        as_label_matrix(arrays.probabilities, "probabilities"),
        as_label_matrix(arrays.labels, "labels"),
    )
    if scores.shape != truth.shape:
        raise DataError(
            f"`probabilities` has shape {scores.shape}, and `labels` {truth.shape}. For several "
            "labels a row each has a column for each label, as from MultiLabelBinarizer."
        )
    count, width = scores.shape
    amounts, keys = as_weights(arrays.weights, count), None
    if arrays.ids is not None:
        codes, _ = pd.factorize(np.asarray(arrays.ids, dtype=object).ravel(), sort=True)
        if len(codes) != count:
            raise DataError(f"There are {count:,} rows, but `ids` has {len(codes):,} values.")
        keys = np.where(codes < 0, np.arange(count), codes)

    places, groups = None, tuple(known_groups)
    if arrays.groups is not None:
        places, seen = read_groups(arrays.groups, count)
        groups = groups or seen
        places = np.array([*(groups.index(x) if x in groups else -1 for x in seen), -1])[places]
    group_fault = (
        f"{GROUP_FAULT}, or not one that the rule was tuned for," if known_groups else GROUP_FAULT
    )

    def block(rows: slice) -> SetBlock:
        own, true = _rows(scores, rows), _rows(truth, rows)
        checks = {
            (PROBABILITY_FAULT, "`probabilities`"): invalid_probabilities(own),
            (INDICATOR_FAULT, "`labels`"): rows_with(true, true.values != 1),
            (WEIGHT_FAULT, "`weights`"): bad_weights(amounts[rows]),
        }
        ids, members = (None if each is None else each[rows] for each in (keys, places))
        checks |= {} if members is None else {(group_fault, "`groups`"): members < 0}
        return SetBlock(own, true, amounts[rows], width, ids, groups=members).without(checks)

    return ArrayBlocks(list(in_threads(block, _ranges(scores)))), groups


def decide_matrix(policy: Policy, probabilities: Any, groups: Ints | None) -> GivenSets:
    """Decide each row of a matrix that `fitting_matrix` gave."""

    def decided(rows: slice) -> tuple[int, GivenSets | None]:
        scores = _rows(probabilities, rows)
        invalid = int(invalid_probabilities(scores).sum())
        return invalid, None if invalid else policy.decide_sets(
            scores, None if groups is None else groups[rows]
        )

    faults, parts = zip(*in_threads(decided, _ranges(probabilities)), strict=True)
    if invalid := sum(faults):
        raise DataError(f"{PROBABILITY_FAULT} in {counted(invalid, 'row')}. Fix or drop them.")
    labels, gains, reviewed = zip(*parts, strict=True)
    return GivenSets(stacked(labels), np.concatenate(gains), np.concatenate(reviewed))


def as_indicators(given: SparseRows, width: int, like: Any) -> Any:
    """Return a matrix of 0 and 1, which is sparse if `like` is."""
    kind = sparse.csr_matrix if sparse.isspmatrix(like) else sparse.csr_array
    chosen = kind(
        (np.ones(len(given.indices), int), given.indices, given.offsets), (len(given), width)
    )
    return chosen if sparse.issparse(like) else chosen.toarray()


def fitting_matrix(probabilities: Any, labels: Classes) -> Any:
    """Return the probabilities as a matrix, if it has a column for each label in order."""
    matrix = as_label_matrix(probabilities, "probabilities")
    if matrix.shape[1] != len(labels):
        raise DataError(
            f"The rule is for {len(labels):,} labels, but each row has "
            f"{counted(matrix.shape[1], 'score')}. Give a column for each label."
        )
    require_named_order(column_names(probabilities), labels)
    return matrix


def as_label_matrix(values: Any, name: str) -> Any:
    """Return a dense matrix, or a sparse one by rows with each row's labels in order."""
    if sparse.issparse(values) and values.ndim == 2:
        matrix = sparse.csr_array(values)
        if not matrix.has_canonical_format:
            (matrix := matrix.copy()).sum_duplicates()
        return matrix
    try:
        matrix = np.asarray(values)
        if matrix.dtype == object:
            matrix = as_numbers(np.array(matrix.tolist()))
    except (TypeError, ValueError):
        matrix = np.empty(0)
    if matrix.ndim != 2 or matrix.dtype.kind not in "biuf":
        raise DataError(
            f"For several labels a row, `{name}` must be a matrix of numbers with a column for "
            "each label. MultiLabelBinarizer makes one from lists of labels."
        )
    return matrix


def _ranges(matrix: Any) -> Iterable[slice]:
    return row_ranges(matrix.shape[0], matrix.size / max(matrix.shape[0], 1))


def _rows(matrix: Any, rows: slice) -> SparseRows:
    if not sparse.issparse(matrix):
        return of_matrix(matrix[rows].astype(np.float64))
    offsets = matrix.indptr[rows.start : rows.stop + 1].astype(np.int64)
    entries = slice(offsets[0], offsets[-1])
    values = matrix.data[entries].astype(np.float64, copy=False)
    indices = matrix.indices[entries].astype(np.int32, copy=False)
    return SparseRows(offsets - offsets[0], indices, values).where(values != 0)
