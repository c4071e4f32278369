"""The first pass: find invalid rows, count the classes and, for two classes, bin the scores."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from sparkcm.core.arrays import Floats, Ints, tally
from sparkcm.core.census import Census
from sparkcm.core.errors import DataError, listing
from sparkcm.core.invalid import LABEL_FAULT, WEIGHT_FAULT, settle_faults, unknown_label_fault
from sparkcm.core.labels import MAX_CLASSES, Classes, Label, as_label, refuse_non_classes
from sparkcm.engine.inputs import VALID_WEIGHT
from sparkcm.engine.passes import Passes

# Every cell has a key: one of these, or else the number of a bin.
_NO_LABEL, _BAD_VALUES, _BAD_WEIGHT, _WEIGHTLESS = (-(2**31) + 1 + code for code in range(4))


@dataclass(frozen=True)
class Subject:
    """The column that is surveyed beside `label` and `w`: scores, or features."""

    where: str
    fault: str
    valid: str  # SQL, as are the rest
    width: str = "1"
    bin: str = "0"
    keys: tuple[str, ...] = ()  # more to group by, each with its AS
    sums: tuple[str, ...] = ()  # more aggregates, each with its AS
    most_cells: int = 500_000


@dataclass(frozen=True, eq=False)
class Survey:
    """A table of cells, each with its label, width, key, rows, weight and squares."""

    cells: pd.DataFrame
    subject: Subject
    label_where: str
    weight_where: str

    @staticmethod
    def of(
        rows: DataFrame, passes: Passes, subject: Subject, label_where: str, weight: str | None
    ) -> "Survey":
        weight_cases = (
            f"WHEN ({VALID_WEIGHT}) IS NOT TRUE THEN {_BAD_WEIGHT} WHEN w = 0 THEN {_WEIGHTLESS}"
        )
        key = (
            f"CASE WHEN label IS NULL THEN {_NO_LABEL} "
            f"WHEN ({subject.valid}) IS NOT TRUE THEN {_BAD_VALUES} "
            f"{weight_cases if weight else ''} ELSE {subject.bin} END AS key"
        )
        keys = ["label", f"{subject.width} AS width", key, *subject.keys]
        sums = ["count(1) AS rows", *subject.sums]
        sums += ["sum(w) AS weight", "sum(w * w) AS squares"] if weight else []
        summary = rows.groupBy(*map(F.expr, keys)).agg(*map(F.expr, sums)).coalesce(1)
        table = passes.fetch(summary, "check the rows and count the classes", subject.most_cells)
        cells = table.to_pandas(integer_object_nulls=True)
        if not weight:
            cells["weight"] = cells["squares"] = cells["rows"].astype(float)
        survey = Survey(cells, subject, label_where, f"column '{weight}'")
        if cells.empty:
            raise DataError("There are no rows. Check the input, and any filter on it.")
        if len(cells) == subject.most_cells:
            refuse_non_classes(survey.labels, label_where)
            raise DataError(
                f"The {len(survey.labels):,} classes of {label_where} do not go with the values "
                f"in {subject.where}. Check that both are the columns you meant."
            )
        return survey

    @property
    def rows(self) -> int:
        return int(self.cells["rows"].sum())

    @property
    def labels(self) -> tuple[Label, ...]:
        return distinct(self.cells["label"])

    @property
    def valid_labels(self) -> tuple[Label, ...]:
        return distinct(self.cells["label"][self.cells["key"] >= _WEIGHTLESS])

    def width(self) -> int | None:
        """The one length of the valid rows' vectors; None if no row is valid."""
        cells = self.cells[self.cells["key"] > _BAD_VALUES]
        rows = cells.groupby("width")["rows"].sum()
        if len(rows) > 1:
            sizes = listing(f"{int(width)} in {count:,}" for width, count in rows.items())
            raise DataError(
                f"The vectors in {self.subject.where} are of unequal length ({sizes} rows). "
                "Give every row the same length."
            )
        return int(rows.index[0]) if len(rows) else None

    def skipped(self, skip: bool, classes: Classes | None = None) -> int:
        """How many rows are invalid. Unless they may be skipped, any is an error."""
        cells, subject = self.cells, self.subject
        faults = {
            (LABEL_FAULT, self.label_where): cells["key"] == _NO_LABEL,
            (subject.fault, subject.where): cells["key"] == _BAD_VALUES,
            (WEIGHT_FAULT, self.weight_where): cells["key"] == _BAD_WEIGHT,
        }
        if classes is not None:
            unknown = (cells["key"] >= _WEIGHTLESS) & (places(cells["label"], classes.labels) < 0)
            strangers = listing(map(repr, distinct(cells["label"][unknown])))
            fault = unknown_label_fault(strangers, listing(map(repr, classes.labels)))
            faults[fault, self.label_where] = unknown
        return settle_faults({k: int(cells["rows"][v].sum()) for k, v in faults.items()}, skip)

    def counted(self, classes: Classes) -> tuple[pd.DataFrame, Ints]:
        """The cells of valid rows that have weight, and the class of each."""
        indices = places(self.cells["label"], classes.labels)
        chosen = (self.cells["key"].to_numpy() > _WEIGHTLESS) & (indices >= 0)
        return self.cells[chosen], indices[chosen]

    def census(self, classes: Classes, skip: bool) -> Census:
        skipped = self.skipped(skip, classes)
        cells, indices = self.counted(classes)

        def by_class(name: str) -> Floats:
            return tally(indices, cells[name], len(classes))

        rows = by_class("rows")
        weightless = self.rows - skipped - int(rows.sum())
        return Census(rows, by_class("weight"), by_class("squares"), weightless, skipped)


def distinct(values: pd.Series) -> tuple[Label, ...]:
    """The labels among them, sorted; but no more than it takes to pass the limit on classes."""
    return tuple(sorted(map(as_label, values.dropna().unique()[: MAX_CLASSES + 1])))


def places(values: pd.Series, labels: Sequence[Label]) -> Ints:
    """The index of each value among the labels, or −1. As in SQL, true is not 1."""
    codes, seen = pd.factorize(values)
    known = {(label, isinstance(label, bool)): index for index, label in enumerate(labels)}
    keys = ((label, isinstance(label, bool)) for label in map(as_label, seen))
    return np.array([*(known.get(key, -1) for key in keys), -1])[codes]
