"""Decisions to compare a rule with, row by row: those in a column, or those of another model."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import pyarrow as pa

from sparkcm.core.errors import DataError, OptionError, counted, listing
from sparkcm.core.invalid import settle_faults
from sparkcm.core.labels import Label, find, spelt
from sparkcm.core.notices import Notice
from sparkcm.engines.rows import Table
from sparkcm.pipeline.inputs import field_of
from sparkcm.pipeline.model import Model
from sparkcm.pipeline.predict import decided, decider_of
from sparkcm.table.columns import (
    AMOUNTS,
    DECISION,
    FEATURES,
    GROUP,
    OURS,
    REVIEW,
    SCORES,
    where,
    with_columns,
)
from sparkcm.table.input_checks import CellCounts, found, merge_counts
from sparkcm.table.kernels import Summary, added
from sparkcm.table.labels import LabelType, indices_among, spellings
from sparkcm.table.schema import InputSchema

BASELINE = OURS + "baseline"  # a plain label
_OF_DECIDING = FEATURES, SCORES, GROUP, AMOUNTS, DECISION, REVIEW


@dataclass(frozen=True)
class Baseline:
    """A table whose every row has the other decision."""

    table: Table
    name: str
    skipped: int  # rows that had none

    @staticmethod
    def of_column(table: Table, column: str, schema: InputSchema, skip: bool) -> "Baseline":
        column = field_of(table, column, "baseline").name
        kind, decimal = LabelType(column, schema.label.kind, "baseline"), table.decimal or "."
        checks = Summary(partial(_misfits, kind, decimal), merge_counts)
        for misfits in table.rows.select([column]).reduce(checks).values():
            raise DataError(
                f"The baseline column '{column}' holds {misfits.example!r}, which is not of the "
                f"labels' type. Write its decisions as the labels in {schema.origins.label} are."
            )
        rows = table.rows.map(lambda x: with_columns(x, {BASELINE: kind.read(x, decimal)}))
        fault = "The baseline's decision is missing", where(column)
        return _complete(replace(table, rows=rows), where(column), fault, skip)

    @staticmethod
    def of_model(table: Table, other: Model, name: str, model: Model) -> "Baseline":
        ours, theirs = model.policy.classes, other.policy.classes
        places = [find(label, ours.labels) for label in theirs.labels]
        if None in places:
            raise OptionError(
                f"The classes of {name} ({listing(theirs.labels)}) are not among this model's "
                f"({listing(ours.labels)}), so the two cannot be compared."
            )
        decider = decider_of(other, table.decimal)
        notices = decider.schema.judge(
            table.rows.reduce(decider.schema.cell_counts(False, bool(other.policy.groups)))
        )
        labels = pa.array(ours.labels).take(places)
        rows = decided(table.rows, other, decider).map(partial(_as_baseline, labels)).cache()
        table = replace(table, rows=rows, notices=(*table.notices, *notices))
        return _complete(
            table, name, (f"An input of {name} is invalid", "the data"), model.spec.skip
        )

    @property
    def notices(self) -> list[Notice]:
        message = f"Skipped {counted(self.skipped, 'row')} with no decision from {self.name}."
        return [Notice("skipped_rows", message)] if self.skipped else []

    def require_among(self, classes: Sequence[Label]) -> None:
        """A decision that is no class is an error, even where invalid rows are skipped."""

        def strangers(batch: pa.RecordBatch) -> pa.RecordBatch:
            return batch.select([BASELINE]).filter(indices_among(batch[BASELINE], classes) < 0)

        if texts := self.table.rows.map(strangers).reduce(spellings(BASELINE, "")).to_pylist():
            raise DataError(
                f"Some decisions in {self.name} ({listing(map(repr, texts))}) are not among the "
                f"classes ({listing(map(spelt, classes))}). Write them as the labels are written."
            )

    def indexed(self, classes: Sequence[Label]) -> Table:
        """With the index of each decision in `BASELINE`."""
        self.require_among(classes)

        def kernel(batch: pa.RecordBatch) -> pa.RecordBatch:
            return with_columns(batch, {BASELINE: indices_among(batch[BASELINE], classes)})

        return replace(self.table, rows=self.table.rows.map(kernel))


def _misfits(kind: LabelType, decimal: str, batch: pa.RecordBatch) -> CellCounts:
    return found(kind.role, kind.column, batch[0], kind.misfits(batch, decimal))


def _as_baseline(labels: pa.Array, batch: pa.RecordBatch) -> pa.RecordBatch:
    decisions = batch[DECISION].to_numpy()
    kept = [name for name in batch.schema.names if name not in _OF_DECIDING]
    decided = labels.take(pa.array(decisions, mask=decisions < 0))
    return with_columns(batch.select(kept), {BASELINE: decided})


def _complete(table: Table, name: str, fault: tuple[str, str], skip: bool) -> Baseline:
    missing = table.rows.reduce(added(lambda batch: batch[BASELINE].null_count))
    if skipped := settle_faults({fault: missing}, skip):
        table = replace(table, rows=table.rows.map(lambda x: x.filter(x[BASELINE].is_valid())))
    return Baseline(table, name, skipped)
