"""A user's NumPy arrays or pandas objects, checked and brought to `Scores`."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from sparkcm.core.arrays import Floats, Ints
from sparkcm.core.errors import DataError, OptionError, listing, suggestion
from sparkcm.core.inputs.groups import (
    GROUP_FAULT,
    read_groups,
    refuse_many_groups,
    unseen_group_fault,
)
from sparkcm.core.inputs.invalid_rows import (
    AMOUNT_FAULT,
    LABEL_FAULT,
    WEIGHT_FAULT,
    settle_faults,
    unknown_label_fault,
)
from sparkcm.core.inputs.label_arrays import factorised
from sparkcm.core.inputs.score_arrays import (
    SCORE_FAULT,
    as_numbers,
    as_scores,
    invalid_scores,
)
from sparkcm.core.labels import MAX_CLASSES, Classes, Label, refuse_non_classes
from sparkcm.core.scores.array_scores import ArrayScores
from sparkcm.core.scores.ids import own_ids

LABELS, SCORES, _GROUPS = "`labels`", "`probabilities`", "`groups`"

Columns = Any
"""A pandas frame, an Arrow table, or a dict of arrays or of one row's numbers."""


@dataclass(frozen=True, eq=False)
class Arrays:
    """A user's rows, as they were given."""

    probabilities: ArrayLike
    labels: ArrayLike
    weights: ArrayLike | None = None
    groups: ArrayLike | None = None
    skip: bool = False  # invalid rows
    ids: ArrayLike | None = None
    columns: Columns | None = None

    def read(
        self,
        choose_classes: Callable[[tuple[Label, ...], Floats], Classes],
        amount_names: Sequence[str],
        known_groups: Sequence[Label] = (),
    ) -> ArrayScores:
        """Return the valid rows that have weight.

        `choose_classes` gets the labels seen and the scores.
        """
        scores = as_scores(self.probabilities)
        codes, seen = factorised(self.labels, len(scores), LABELS, MAX_CLASSES)
        weights = as_weights(self.weights, len(scores))
        amounts = read_amounts(self.columns, amount_names, len(scores))
        if len(seen) > MAX_CLASSES:
            refuse_non_classes(seen, LABELS)
        classes = choose_classes(seen, scores)
        indices = _places(seen, classes.labels)[codes]
        unknown = listing(label for label in seen if label not in classes.labels)
        checks = {
            (LABEL_FAULT, LABELS): codes < 0,
            (unknown_label_fault(unknown, listing(classes.labels)), LABELS): indices < 0,
            (SCORE_FAULT, SCORES): invalid_scores(scores),
            (WEIGHT_FAULT, "`weights`"): ~(np.isfinite(weights) & (weights >= 0)),
        }
        for name, values in zip(amount_names, () if amounts is None else amounts.T, strict=True):
            checks[AMOUNT_FAULT, f"column {name!r}"] = ~np.isfinite(values)
        if self.groups is not None:
            group_codes, groups = read_groups(self.groups, len(scores))
            refuse_many_groups(groups, _GROUPS, len(classes))
            checks[GROUP_FAULT, _GROUPS] = group_codes < 0
            if known_groups:
                unseen = [group for group in groups if group not in known_groups]
                group_codes = _places(groups, known_groups)[group_codes]
                checks[unseen_group_fault(unseen, known_groups), _GROUPS] = group_codes < 0
        valid, faults = np.ones(len(scores), dtype=bool), {}
        for fault, rows in checks.items():
            faults[fault] = int(np.count_nonzero(rows & valid))
            valid &= ~rows
        skipped = settle_faults(faults, self.skip)

        counts = valid & (weights > 0)
        ids = None if self.ids is None else _as_ids(self.ids, len(scores))
        if not counts.all():
            scores, indices, weights = scores[counts], indices[counts], weights[counts]
            ids = None if ids is None else ids[counts]
            amounts = None if amounts is None else amounts[counts]
        weightless = int(valid.sum()) - len(indices)
        result = ArrayScores.of_valid(scores, indices, weights, classes, weightless, skipped)
        result = result.with_columns(ids=ids, amounts=amounts)
        if self.groups is None:
            return result
        if known_groups:
            return result.grouped(known_groups, group_codes[counts])
        present, places = np.unique(group_codes[counts], return_inverse=True)
        return result.grouped([groups[i] for i in present], places)

    def all_rows(
        self, read: ArrayScores, amount_names: Sequence[str], known_groups: Sequence[Label]
    ) -> ArrayScores | None:
        """Return every row that a rule can decide, all with one label; None if none was skipped."""
        if not read.class_counts.skipped:
            return None
        labels = np.full(len(as_scores(self.probabilities)), read.classes.labels[0])
        return replace(self, labels=labels).read(
            lambda *_: read.classes, amount_names, known_groups
        )


def read_amounts(columns: Columns | None, names: Sequence[str], rows: int) -> Floats | None:
    """Return a column for each name, with NaN for what is not a number."""
    if not names:
        return None
    if columns is None:
        raise OptionError(
            f"The costs name {listing(map(repr, names))}, so they need columns=: a frame, or a "
            "dict of arrays, with those amounts."
        )
    keys = getattr(columns, "column_names", None) or getattr(columns, "keys", tuple)()
    known = {str(key).casefold(): key for key in keys} | {key: key for key in keys}
    amounts = np.empty((len(names), rows))
    for name, values in zip(names, amounts, strict=True):
        if (key := known.get(name, known.get(name.casefold()))) is None:
            raise DataError(
                f"`columns` has no cost column '{name}'.{suggestion(name, map(str, keys))} "
                f"Its columns are: {listing(keys, most=20) or 'none'}."
            )
        if (column := np.atleast_1d(columns[key])).shape != (rows,):
            raise DataError(
                f"There are {rows:,} rows, but column '{name}' has shape {column.shape}."
            )
        values[:] = (
            as_numbers(pd.to_numeric(column, errors="coerce"))
            if column.dtype.kind not in "mM"
            else np.nan
        )
    return amounts.T


def _as_ids(ids: ArrayLike, rows: int) -> Ints:
    """Hash the ids. A row without an id stands alone."""
    values = np.asarray(ids, dtype=object if isinstance(ids, list | tuple) else None)
    if values.shape not in ((rows,), (rows, 1)):
        raise DataError(f"There are {rows:,} rows, but `ids` has shape {values.shape}.")
    codes, _ = pd.factorize(values.ravel(), sort=True)
    return own_ids(np.where(codes < 0, ~np.arange(rows), codes), np.ones(1, np.int64))


def _places(seen: Sequence[Label], among: Sequence[Label]) -> Ints:
    """Return the place of each label that was seen, or −1; and a last −1 for no label."""
    places = {label: index for index, label in enumerate(among)}
    return np.array([*(places.get(label, -1) for label in seen), -1], dtype=np.int16)


def as_weights(weights: ArrayLike | None, rows: int) -> Floats:
    try:
        amounts = np.ones(rows) if weights is None else as_numbers(weights)
    except (TypeError, ValueError) as error:
        raise DataError(f"The weights must be numbers ({error}).") from error
    if amounts.shape not in ((rows,), (rows, 1)):
        raise DataError(f"There are {rows:,} rows, but `weights` has shape {amounts.shape}.")
    return amounts.ravel()
