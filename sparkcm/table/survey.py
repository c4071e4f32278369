"""The first pass over typed rows: it finds the invalid ones, and counts the classes."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from sparkcm.core.arrays import Floats, Ints, tally
from sparkcm.core.errors import DataError, listing
from sparkcm.core.inputs.invalid_rows import (
    AMOUNT_FAULT,
    LABEL_FAULT,
    WEIGHT_FAULT,
    settle_faults,
    unknown_label_fault,
)
from sparkcm.core.labels import MAX_CLASSES, Classes, Label, as_label, refuse_non_classes
from sparkcm.core.scores.class_counts import ClassCounts
from sparkcm.table import cells, vectors
from sparkcm.table.columns import (
    AMOUNTS,
    CLASS,
    DECISION,
    FEATURES,
    GROUP,
    ID,
    LABEL,
    SCORES,
    TIME,
    WEIGHT,
    where,
    with_columns,
)
from sparkcm.table.kernels import Summary, rows_at
from sparkcm.table.labels import indices_among
from sparkcm.table.scores import are_valid, is_one_score, score_widths

FEATURE_FAULT = "The features are missing, NaN or infinite"

# A row's status is one of these or, if it counts, any greater number.
NO_LABEL, BAD_VALUES, BAD_AMOUNT, BAD_WEIGHT, WEIGHTLESS = range(-(2**31) + 1, -(2**31) + 6)
MOST_CELLS = (MAX_CLASSES + 1) ** 2 // 8

_KEYS = ("label", "status", "width", "decision")
_SUMS = {"low": "min", "high": "max", "dense_width": "max"}  # all others add up


@dataclass(frozen=True)
class Origins:
    """Where the values came from, as a message says it."""

    label: str
    values: str  # the scores, features or predictions
    fault: str  # what is wrong with those, if they are invalid
    weight: str
    group: str = ""
    amounts: tuple[str, ...] = ()  # the columns' names


@dataclass(frozen=True, eq=False)
class Survey:
    """A table of cells, each with its label, status, width, rows, weight and squares."""

    cells: pd.DataFrame
    origins: Origins

    @staticmethod
    def of(table: pa.Table, origins: Origins, most_cells: int = MOST_CELLS) -> "Survey":
        survey = Survey(table.to_pandas(integer_object_nulls=True), origins)
        if not len(table):
            raise DataError("There are no rows. Check the input, and any filter on it.")
        if len(table) >= most_cells:
            refuse_non_classes(survey.labels, origins.label)
            raise DataError(
                f"The {len(survey.labels):,} classes of {origins.label} do not go with the values "
                f"in {origins.values}. Check that both are the columns you meant."
            )
        return survey

    @property
    def rows(self) -> int:
        return int(self.cells["rows"].sum())

    @property
    def labels(self) -> tuple[Label, ...]:
        return distinct(self.cells["label"])

    @property
    def label_rows(self) -> dict[Label, int]:
        rows = self.cells.groupby("label")["rows"].sum()
        return {as_label(label): int(count) for label, count in rows.items()}

    @property
    def valid_labels(self) -> tuple[Label, ...]:
        return distinct(self.cells["label"][self.cells["status"] >= WEIGHTLESS])

    def width(self) -> int | None:
        """Return the one length of the valid rows' vectors; None if no row is valid."""
        valid = self.cells[self.cells["status"] > BAD_VALUES]
        rows = valid.groupby("width")["rows"].sum()
        if len(rows) > 1:
            sizes = listing(f"{int(width)} in {count:,}" for width, count in rows.items())
            raise DataError(
                f"The vectors in {self.origins.values} are of unequal length ({sizes} rows). "
                "Give every row the same length."
            )
        return int(rows.index[0]) if len(rows) else None

    def skipped(self, skip: bool, classes: Classes | None = None) -> int:
        """Return how many rows are invalid. Unless they may be skipped, any is an error."""
        labels, status, origins = self.cells["label"], self.cells["status"], self.origins
        faults = {
            (LABEL_FAULT, origins.label): status == NO_LABEL,
            (origins.fault, origins.values): status == BAD_VALUES,
            (AMOUNT_FAULT, where(*origins.amounts)): status == BAD_AMOUNT,
            (WEIGHT_FAULT, origins.weight): status == BAD_WEIGHT,
        }
        if classes is not None:
            is_unknown = (status >= WEIGHTLESS) & (places(labels, classes.labels) < 0)
            unknown = listing(map(repr, distinct(labels[is_unknown])))
            fault = unknown_label_fault(unknown, listing(map(repr, classes.labels)))
            faults[fault, origins.label] = is_unknown
        return settle_faults({k: int(self.cells["rows"][v].sum()) for k, v in faults.items()}, skip)

    def require_known(self, classes: Classes) -> None:
        """Refuse labels of which none is a class. Skipping them would leave no row."""
        labels = self.cells["label"]
        if self.labels and (places(labels, classes.labels) < 0).all():
            raise DataError(
                f"No label in {self.origins.label} ({listing(map(repr, self.labels))}) is one of "
                f"the classes ({listing(map(repr, classes.labels))}). Spell them alike."
            )

    def counted(self, classes: Classes) -> tuple[pd.DataFrame, Ints]:
        """Return the cells of valid rows that have weight, and the class of each."""
        indices = places(self.cells["label"], classes.labels)
        chosen = (self.cells["status"].to_numpy() > WEIGHTLESS) & (indices >= 0)
        return self.cells[chosen], indices[chosen]

    def class_counts(self, classes: Classes, skip: bool) -> ClassCounts:
        skipped = self.skipped(skip, classes)
        counted, indices = self.counted(classes)
        rows, weights, squares = (
            tally(indices, counted[name], len(classes)) for name in ("rows", "weight", "squares")
        )
        return ClassCounts(rows, weights, squares, self.rows - skipped - int(rows.sum()), skipped)


def survey_cells(most_cells: int = MOST_CELLS) -> Summary[pa.Table]:
    """Survey `LABEL`, any `WEIGHT`, and perhaps one of `FEATURES`, `SCORES` and `DECISION`."""
    return Summary(partial(_cells, most_cells), partial(_summed, most_cells))


def statuses(batch: pa.RecordBatch) -> Ints:
    """Return each row's status.

    A row without its group or its time is invalid, like one without its scores.
    """
    names, valid = batch.schema.names, np.full(len(batch), True)
    if FEATURES in names:
        valid = vectors.are_finite(batch[FEATURES])
    elif SCORES in names:
        valid = are_valid(batch[SCORES])
    for name in {GROUP, TIME, DECISION}.intersection(names):
        valid = valid & cells.flags(batch[name].is_valid())
    faults = {BAD_VALUES: ~valid, NO_LABEL: cells.flags(batch[LABEL].is_null())}
    if (amounts := amounts_of(batch)) is not None and not np.isfinite(amounts).all():
        faults = {BAD_AMOUNT: np.logical_not(np.isfinite(amounts).all(axis=1))} | faults
    if WEIGHT in names:
        weights = weights_of(batch)
        is_bad = ~(np.isfinite(weights) & (weights >= 0))
        faults = {WEIGHTLESS: weights == 0, BAD_WEIGHT: is_bad} | faults
    codes = np.zeros(len(batch), np.int32)
    for code, rows in faults.items():  # the last that applies stands
        codes[rows] = code
    return codes


def valid_rows(classes: Classes, batch: pa.RecordBatch, least: int = 0) -> pa.RecordBatch:
    """Keep the rows with a status from `least`, with `CLASS` in place of `LABEL` and a `WEIGHT`."""
    indices = indices_among(batch[LABEL], classes.labels)
    keep = (statuses(batch) >= least) & (indices >= 0)
    batch = with_columns(batch, {CLASS: indices, WEIGHT: weights_of(batch)}).drop_columns([LABEL])
    return batch if keep.all() else rows_at(batch, np.flatnonzero(keep))


def weights_of(batch: pa.RecordBatch | pa.Table) -> Floats:
    is_weighted = WEIGHT in batch.schema.names
    return np.asarray(batch[WEIGHT]) if is_weighted else np.broadcast_to(1.0, len(batch))


def amounts_of(batch: pa.RecordBatch) -> Floats | None:
    if AMOUNTS not in batch.schema.names:
        return None
    return cells.doubles(batch[AMOUNTS].flatten()).reshape(len(batch), -1 if len(batch) else 0)


GroupCounts = tuple[Counter[Label | None], set[Label]]
"""The rows of each group, and the groups that have a row that counts."""


def group_counts(most: int) -> Summary[GroupCounts]:
    """Count the rows of each group, but of no more groups than it takes to pass `most`."""

    def of(batch: pa.RecordBatch) -> GroupCounts:
        groups, sizes = (
            each[: most + 2].to_pylist() for each in pc.value_counts(batch[GROUP]).flatten()
        )
        present = pc.unique(batch[GROUP].filter(statuses(batch) == 0))[: most + 2]
        return Counter(dict(zip(groups, sizes, strict=True))), set(present.to_pylist())

    def merge(parts: list[GroupCounts]) -> GroupCounts:
        sizes = Counter(dict(sum((each for each, _ in parts), Counter()).most_common(most + 2)))
        return sizes, {group for _, present in parts for group in present if group in sizes}

    return Summary(of, merge)


def distinct(values: pd.Series) -> tuple[Label, ...]:
    """Return the labels among them, sorted; but no more than it takes to pass the limit
    on classes.
    """
    return tuple(sorted(map(as_label, values.dropna().unique()[: MAX_CLASSES + 1])))


def places(values: pd.Series, labels: Sequence[Label]) -> Ints:
    """Return the index of each value among the labels, or −1."""
    return indices_among(pa.array(values, from_pandas=True), labels)


def _cells(most_cells: int, batch: pa.RecordBatch) -> pa.Table:
    names, codes = batch.schema.names, statuses(batch)
    if set(names) - {AMOUNTS, ID} == {LABEL, SCORES} and _are_alike(batch[SCORES], codes):
        return _cells_by_label(batch)[:most_cells]
    weights = weights_of(batch)
    columns = {
        "label": _plain(batch[LABEL]),
        "status": codes,
        "width": np.ones(len(batch), np.int32),
        "rows": np.ones(len(batch), np.int64),
        "weight": weights,
        "squares": weights**2,
    }
    if FEATURES in names:
        features = batch[FEATURES]
        columns["width"] = widths = vectors.widths_of(features)
        columns["entries"] = vectors.lengths_of(vectors.stored_values(features)).astype(np.int64)
        columns["dense_width"] = np.where(vectors.is_sparse(features), 0, widths)
    elif SCORES in names:
        columns["width"] = score_widths(batch[SCORES])
        if is_one_score(batch[SCORES].type):
            columns["low"] = columns["high"] = batch[SCORES]
    elif DECISION in names:
        columns["decision"] = batch[DECISION]
    return _summed(most_cells, [pa.table(columns)])


def _are_alike(scores: pa.Array, codes: Ints) -> bool:
    is_even = len(scores) and (is_one_score(scores.type) or not np.ptp(score_widths(scores)))
    return bool(is_even and not codes.any())


def _cells_by_label(batch: pa.RecordBatch) -> pa.Table:
    """Count by label, which is quicker than grouping. Each cell gets the batch's extremes."""
    labels, rows = pc.value_counts(batch[LABEL]).flatten()
    scores, weights = batch[SCORES], rows.cast(pa.float64())
    same = {"status": np.int32(0), "width": score_widths(scores[:1])[0]}
    columns = {"label": _plain(labels)} | {x: np.full(len(rows), same[x]) for x in same}
    columns |= {"rows": rows, "weight": weights, "squares": weights}
    if is_one_score(scores.type):
        values = cells.doubles(scores)
        columns["low"], columns["high"] = np.outer([values.min(), values.max()], np.ones(len(rows)))
    return pa.table(columns)


def _plain(labels: pa.Array) -> pa.Array:
    return labels.dictionary_decode() if pa.types.is_dictionary(labels.type) else labels


def _summed(most_cells: int, parts: list[pa.Table]) -> pa.Table:
    table = pa.concat_tables(parts)
    keys = [name for name in table.column_names if name in _KEYS]
    sums = [(name, _SUMS.get(name, "sum")) for name in table.column_names if name not in _KEYS]
    total = table.group_by(keys, use_threads=False).aggregate(sums)
    return total.rename_columns({f"{name}_{how}": name for name, how in sums})[:most_cells]
