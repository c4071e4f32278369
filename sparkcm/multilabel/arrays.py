"""`sparkcm.tune` and its rule, for a matrix of probabilities and one of 0 and 1."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from inspect import signature
from typing import Any, NoReturn

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import sparse

from sparkcm.core import in_memory
from sparkcm.core.errors import DataError, OptionError, counted
from sparkcm.core.invalid import WEIGHT_FAULT, skips
from sparkcm.core.notices import warn
from sparkcm.core.progress import Clock
from sparkcm.core.reports.report import Report
from sparkcm.core.rules.rule import Rule
from sparkcm.core.scores.class_order import named_by, require_named_order
from sparkcm.core.scores.matrix import as_numbers, column_names
from sparkcm.core.threads import in_threads
from sparkcm.core.user_arrays import as_weights
from sparkcm.multilabel import vocabulary
from sparkcm.multilabel.atoms import decide
from sparkcm.multilabel.blocks import (
    INDICATOR_FAULT,
    SCORE_FAULT,
    ArrayBlocks,
    Block,
    bad_weights,
    invalid_scores,
    of_matrix,
    row_ranges,
    rows_with,
    stacked,
)
from sparkcm.multilabel.counting import survey
from sparkcm.multilabel.figures import Account, Evaluation
from sparkcm.multilabel.goal import Goal
from sparkcm.multilabel.options import refuse_set
from sparkcm.multilabel.policy import Labels, SetPolicy, as_sql, not_covered
from sparkcm.multilabel.tuning import tune_blocks
from sparkcm.pipeline.spec import DRIVER_ROWS
from sparkcm.table.sparse_rows import SparseRows


def tune(
    probabilities: Any,
    labels: Any,
    metric: object,
    *,
    constraints: Iterable[str],
    top: int | None,
    solver: str,
    classes: Sequence[object] | None,
    weights: ArrayLike | None,
    handle_invalid: str,
    seed: int,
    ids: ArrayLike | None = None,
    **others: Any,
) -> "SetRule":
    """`sparkcm.tune` describes the parameters."""
    _refuse(others)
    clock, goal = Clock(), Goal.of(metric, constraints, top, solver, seed)
    if classes is None and isinstance(labels, pd.DataFrame) and labels.columns.is_unique:
        own = {str(name): name for name in labels.columns}
        if len(own) > 1 and (named := named_by(column_names(probabilities), Labels(tuple(own)))):
            labels = labels[[own[str(name)] for name in named.labels]]
    blocks = _blocks(probabilities, labels, weights, ids)
    found, names = survey(blocks).checked(skips(handle_invalid)), column_names(labels)
    known = Labels(tuple(names or range(found.labels)))
    if classes is not None:
        known = vocabulary.as_given(classes)
        if len(known) != found.labels:
            raise OptionError(f"`classes` lists {len(known):,}, for {found.labels:,} columns.")
    for matrix in (probabilities, labels):
        require_named_order(column_names(matrix), known)
    solver, tuning = tune_blocks(blocks, found, known, goal, DRIVER_ROWS)
    tuning = replace(tuning, skipped=found.skipped, passes=blocks.passes)
    warn(tuning.notices)
    account = Account("local", goal.params(), tuning, solver=solver)
    return SetRule(tuning.policy, Report(account.report(clock)))


class SetRule(Rule):
    """A rule that gives each row a set of labels. `classes` are the labels."""

    _policy: SetPolicy

    @property
    def positive_label(self) -> None:
        """Always None."""
        return None

    def predict(self, probabilities: Any, *unused: Any, **options: Any) -> Any:
        """A matrix of 0 and 1 with a column for each label, which is sparse if the scores are.

        Raises `SparkcmError` if a probability is out of range, or there is not one for each label.
        """
        refuse_set(dict(zip(("draw", "groups"), unused, strict=False)) | options)
        matrix = self._checked(probabilities)

        def decided(rows: slice) -> tuple[int, SparseRows]:
            scores = _rows(matrix, rows)
            invalid = int(invalid_scores(scores).sum())
            return invalid, scores if invalid else decide(self._policy.atom, scores)

        faults, parts = zip(*in_threads(decided, _ranges(matrix)), strict=True)
        if invalid := sum(faults):
            raise DataError(f"{SCORE_FAULT} in {counted(invalid, 'row')}. Fix or drop them.")
        rows = stacked(parts)
        kind = sparse.csr_matrix if sparse.isspmatrix(probabilities) else sparse.csr_array
        chosen = kind((np.ones(len(rows.indices), int), rows.indices, rows.offsets), matrix.shape)
        return chosen if sparse.issparse(probabilities) else chosen.toarray()

    def decide(self, *_: Any, **__: Any) -> NoReturn:
        """Not covered; use `predict`."""
        raise not_covered("`decide`, which is for review and limits,")

    def evaluate(  # type: ignore[override]
        self,
        probabilities: Any,
        labels: Any,
        metric: str,
        *,
        constraints: Iterable[str] = (),
        top: int | None = None,
        solver: str = "auto",
        classes: Sequence[object] | None = None,
        weights: ArrayLike | None = None,
        ids: ArrayLike | None = None,
        handle_invalid: str = "error",
        seed: int = 0,
        **others: Any,
    ) -> Report:
        """A report with the figures under `test`. It takes `tune`'s options, and never tunes."""
        _refuse(others)
        clock, goal = Clock(), Goal.of(metric, constraints, top, seed=seed)
        if classes is not None and vocabulary.as_given(classes) != self._policy.classes:
            raise OptionError("`classes` must be the rule's own, in its order. Leave it out.")
        require_named_order(column_names(labels), self._policy.classes)
        blocks = _blocks(self._checked(probabilities), labels, weights, ids)
        tested = Evaluation.of_rule(blocks, self._policy, goal, skips(handle_invalid))
        return Report(Account("local", goal.params(), test=tested).report(clock))

    def to_sql(
        self, columns: str | Sequence[str], *, dialect: str = "standard", **unused: Any
    ) -> str:
        """One expression for a row's labels, as text with commas between them. For thresholds.

        `columns` names the probability of each label. If one is NULL, so is the result.
        """
        refuse_set(unused, {"output": "prediction"})
        names = [columns] if isinstance(columns, str) else list(columns)
        if names != [f"p{index}" for index in range(len(names))]:
            require_named_order(names, self._policy.classes)
        return as_sql(self._policy, names, dialect)

    def _checked(self, probabilities: Any) -> Any:
        matrix, labels = _matrix(probabilities, "probabilities"), self._policy.classes
        if matrix.shape[1] != len(labels):
            raise DataError(
                f"The rule is for {len(labels):,} labels, but each row has "
                f"{counted(matrix.shape[1], 'score')}. Give a column for each label."
            )
        require_named_order(column_names(probabilities), labels)
        return matrix


def _refuse(options: dict[str, Any]) -> None:
    refuse_set(options, {k: x.default for k, x in signature(in_memory.tune).parameters.items()})


def _blocks(probabilities: Any, labels: Any, weights: ArrayLike | None, ids: Any) -> ArrayBlocks:
    scores, truth = _matrix(probabilities, "probabilities"), _matrix(labels, "labels")
    if scores.shape != truth.shape:
        raise DataError(
            f"`probabilities` has shape {scores.shape}, and `labels` {truth.shape}. For several "
            "labels a row each has a column for each label, as from MultiLabelBinarizer."
        )
    count, width = scores.shape
    amounts, keys = as_weights(weights, count), None
    if ids is not None:
        codes, _ = pd.factorize(np.asarray(ids, dtype=object).ravel(), sort=True)
        if len(codes) != count:
            raise DataError(f"There are {count:,} rows, but `ids` has {len(codes):,} values.")
        keys = np.where(codes < 0, np.arange(count), codes)

    def block(rows: slice) -> Block:
        own, true = _rows(scores, rows), _rows(truth, rows)
        checks = {
            (SCORE_FAULT, "`probabilities`"): invalid_scores(own),
            (INDICATOR_FAULT, "`labels`"): rows_with(true, true.values != 1),
            (WEIGHT_FAULT, "`weights`"): bad_weights(amounts[rows]),
        }
        own_ids = None if keys is None else keys[rows]
        return Block(own, true, amounts[rows], width, own_ids).without(checks)

    return ArrayBlocks(list(in_threads(block, _ranges(scores))))


def _matrix(values: Any, name: str) -> Any:
    """Dense, or sparse by rows with each row's labels in order."""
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
