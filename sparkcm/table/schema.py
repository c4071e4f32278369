"""How a table's columns become a model's inputs. It is settled in training, and saved."""

from collections.abc import Container, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from sparkcm.core.errors import DataError, counted
from sparkcm.core.inputs.score_arrays import SCORE_FAULT
from sparkcm.core.notices import Notice
from sparkcm.table import cells
from sparkcm.table.columns import (
    ACTION,
    AMOUNTS,
    BASELINE,
    BASELINE_REVIEW,
    FEATURES,
    GROUP,
    ID,
    KEY,
    LABEL,
    SCORES,
    TIME,
    WEIGHT,
    column_of,
    where,
)
from sparkcm.table.dates import DateOrder
from sparkcm.table.encoder import Encoder
from sparkcm.table.input_checks import (
    CellCounts,
    Ranges,
    count_features,
    found,
    judge_features,
    merge_counts,
)
from sparkcm.table.kernels import Summary
from sparkcm.table.keys import with_keys
from sparkcm.table.label_sets import read_label_scores
from sparkcm.table.labels import NOUNS, LabelType
from sparkcm.table.scores import ScoreReading, read_numbers, read_scores
from sparkcm.table.survey import FEATURE_FAULT, Origins
from sparkcm.table.vectors import matrix_lists


@dataclass(frozen=True)
class InputSchema:
    """There is either an `encoder` of features, or there are columns of `scores`."""

    label: LabelType
    weight: str | None = None
    decimal: str | None = None  # None for the stages, which take no numbers as text
    encoder: Encoder | None = None
    scores: tuple[str, ...] = ()
    group: LabelType | None = None
    is_packed: bool = False  # the scores are one column of vectors or arrays
    score_labels: str | None = None
    # These follow from the options and the rule, and are not saved.
    reading: ScoreReading | None = None
    id: str | None = None
    amounts: tuple[str, ...] = ()

    @property
    def inputs(self) -> list[str]:
        if self.encoder:
            return self.encoder.columns
        return [*self.scores, *([self.score_labels] if self.score_labels else [])]

    @property
    def origins(self) -> Origins:
        vectors = self.encoder and [f.column for f in self.encoder.features if f.kind == "vector"]
        return Origins(
            where(*self.label.columns),
            where(*(vectors or self.inputs or [""])),
            FEATURE_FAULT if self.encoder else SCORE_FAULT,
            where(self.weight or ""),
            where(*(self.group.columns if self.group else [""])),
            self.amounts,
        )

    def for_file(self, decimal: str | None, date_orders: Mapping[str, DateOrder]) -> "InputSchema":
        """Adapt to a later file, whose decimal mark and order of day and month may be others."""
        encoder = self.encoder and self.encoder.with_date_orders(date_orders)
        return replace(self, decimal=self.decimal and (decimal or self.decimal), encoder=encoder)

    def for_columns(self, names: Sequence[str]) -> "InputSchema":
        return replace(self, group=self.group and self.group.among(names))

    def read_amounts(self, batch: pa.RecordBatch) -> dict[str, pa.Array]:
        """Read `AMOUNTS`, with NaN where a cell is not a number."""
        columns = (column_of(batch, name, "cost") for name in self.amounts)
        values = [
            read_numbers(column, name, "cost", self.decimal)
            for column, name in zip(columns, self.amounts, strict=True)
        ]
        return {AMOUNTS: matrix_lists(np.column_stack(values))} if values else {}

    def read_inputs(self, batch: pa.RecordBatch) -> dict[str, pa.Array]:
        """Return `FEATURES` or `SCORES`; neither, while only the labels are settled."""
        if self.encoder is not None:
            return {FEATURES: self.encoder.encode(batch, self._mark)}
        if self.reading and self.scores:
            return {SCORES: self.reading.read(batch, self.scores, self.score_labels, self.decimal)}
        read = read_label_scores if self.label.has_sets else read_scores
        return {SCORES: read(batch, self.scores, self.decimal)} if self.scores else {}

    def read_group(self, batch: pa.RecordBatch) -> dict[str, pa.Array]:
        return {GROUP: self.group.read(batch, self._mark)} if self.group else {}

    def read_labelled(self, batch: pa.RecordBatch) -> pa.RecordBatch:
        """Type the rows. Only our own columns are left."""
        columns = {LABEL: self.label.read(batch, self._mark)}
        columns |= self.read_inputs(batch) | self.read_group(batch) | self.read_amounts(batch)
        if self.id:
            is_keyed = KEY in batch.schema.names
            keyed = batch if is_keyed else with_keys(self.inputs, self.id, self._mark, batch)
            columns[ID] = keyed[KEY]
        if self.weight:
            weights = column_of(batch, self.weight, "weight")
            columns[WEIGHT] = pa.array(read_numbers(weights, self.weight, "weight", self.decimal))
        carried = KEY, ID, TIME, ACTION, BASELINE, BASELINE_REVIEW
        columns |= {name: batch[name] for name in carried if name in batch.schema.names}
        return pa.RecordBatch.from_pydict(columns)

    def needs_parsing(self, schema: pa.Schema, labelled: bool = True) -> bool:
        """Tell whether it takes a kernel. Scores that are of the right types already do not."""
        types = {each.name.casefold(): each.type for each in schema}
        for each in (self.label if labelled else None, self.group):
            found_type = each and types.get(each.column.casefold())
            if each and (
                each.parts or (found_type is not None and not each.is_as_read(found_type))
            ):
                return True
        names = [*(name for name, _ in self._number_columns(labelled)), *self.amounts]
        numbers = (types.get(name.casefold()) for name in names)
        return bool(self.encoder or self.reading) or (bool(self.decimal) and pa.string() in numbers)

    def cell_counts(
        self, labelled: bool, grouped: bool, ranges: Ranges | None = None
    ) -> Summary[CellCounts]:
        """Count the cells that reading would take as empty, for `judge`, and those out of range."""
        return Summary(partial(self._count_cells, labelled, grouped, ranges or {}), merge_counts)

    def judge(self, counts: CellCounts, compared: Container[str] = ()) -> list[Notice]:
        """Warn of odd cells. A word among scores or weights is an error, as is a mistyped label."""
        for each in (self.label, self.group):
            if each and (misfits := counts.get((each.role, each.column))):
                raise DataError(
                    f"Column '{each.column}' holds {misfits.example!r}, but the training "
                    f"{each.role}s are {NOUNS[each.kind or 'double']}. Spell them alike."
                )
        for name, role in self._number_columns(labelled=True):
            if words := counts.get((role, name)):
                raise DataError(
                    f"The {role} column '{name}' has {counted(words.cells, 'cell')} with something "
                    f"other than a number, such as {words.example!r}. Fix or empty them; if the "
                    f"decimal mark is not '{self.decimal}', pass --decimal."
                )
        return list(judge_features(self.encoder, counts, compared)) if self.encoder else []

    def to_dict(self) -> dict[str, Any]:
        return {
            "label": self.label.to_dict(),
            "weight": self.weight,
            "decimal": self.decimal,
            "encoder": self.encoder and self.encoder.to_dict(),
            "scores": list(self.scores),
            "group": self.group and self.group.to_dict(),
            "is_packed": self.is_packed,
        } | ({"score_labels": self.score_labels} if self.score_labels else {})

    @staticmethod
    def from_dict(saved: Mapping[str, Any]) -> "InputSchema":
        return InputSchema(
            LabelType.from_dict(saved["label"]),
            saved["weight"],
            saved["decimal"],
            saved["encoder"] and Encoder.from_dict(saved["encoder"]),
            tuple(saved["scores"]),
            LabelType.from_dict(saved["group"], "group") if saved.get("group") else None,
            bool(saved.get("is_packed")),
            saved.get("score_labels"),
        )

    @property
    def _mark(self) -> str:
        return self.decimal or "."

    def _number_columns(self, labelled: bool) -> list[tuple[str, str]]:
        scores = [(name, "score") for name in self.scores]
        return [*scores, (self.weight, "weight")] if self.weight and labelled else scores

    def _count_cells(
        self, labelled: bool, grouped: bool, ranges: Ranges, batch: pa.RecordBatch
    ) -> CellCounts:
        counts = count_features(self.encoder, self._mark, ranges, batch) if self.encoder else {}
        for each, is_wanted in ((self.label, labelled), (self.group, grouped)):
            if each and is_wanted and not each.parts:
                column = column_of(batch, each.column, each.role)
                counts |= found(each.role, each.column, column, each.misfits(batch, self._mark))
        for name, role in self._number_columns(labelled):
            if (column := column_of(batch, name, role)).type == pa.string():
                unread = column.filter(np.isnan(cells.numbers(column, self._mark)))
                counts |= found(role, name, unread, ~cells.is_missing(unread))
        return counts
