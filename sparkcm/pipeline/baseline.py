"""Decisions to compare a rule with, row by row: those in a column, or those of another model."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pyarrow as pa

from sparkcm.core.arrays import Ints
from sparkcm.core.errors import DataError, OptionError, counted, listing
from sparkcm.core.inputs.invalid_rows import settle_faults
from sparkcm.core.labels import Classes, Labels, find, spelt
from sparkcm.core.notices import Notice
from sparkcm.core.reports.evaluation import Rival
from sparkcm.files.lines import without_guards
from sparkcm.pipeline.label_sets.blocks import with_sets
from sparkcm.pipeline.one_label.at_limit import with_actions
from sparkcm.pipeline.one_label.limit import PERIOD, TURNED_AWAY, Limit
from sparkcm.pipeline.steps.deciding import decided
from sparkcm.pipeline.steps.inputs import field_of
from sparkcm.pipeline.steps.model import Model
from sparkcm.pipeline.task import task_of
from sparkcm.rows import Table
from sparkcm.table import cells
from sparkcm.table.columns import (
    ACTION,
    BASELINE,
    BASELINE_REVIEW,
    GIVEN_LABELS,
    OURS,
    REVIEW,
    where,
    with_columns,
)
from sparkcm.table.input_checks import CellCounts, found, merge_counts
from sparkcm.table.kernels import Summary, added
from sparkcm.table.label_sets import SetLabelType, as_sets, null_rows
from sparkcm.table.labels import LabelType, indices_among, spellings
from sparkcm.table.schema import InputSchema
from sparkcm.table.vectors import lists, offsets_of


@dataclass(frozen=True)
class Baseline:
    """A table whose every row has the other decision."""

    table: Table
    rival: Rival
    skipped: int  # rows that had none
    is_drawn: bool = False  # the decisions are those that a mixture drew

    @staticmethod
    def of_column(table: Table, column: str, schema: InputSchema, skip: bool) -> "Baseline":
        """Take the decisions in a column, which are written as the labels are."""
        column = field_of(table, column, "baseline").name
        fault = "The baseline's decision is missing", where(column)
        if schema.label.has_sets:
            table = with_sets(table)
            rows = table.rows.map(
                lambda x: with_columns(x, {BASELINE: _as_sets(x[column], column)})
            )
            return _complete(replace(table, rows=rows), Rival(where(column)), fault, skip)
        kind, decimal = LabelType(column, schema.label.kind, "baseline"), table.decimal or "."
        checks = Summary(partial(_misfits, kind, decimal), merge_counts)
        for misfits in table.rows.select([column]).reduce(checks).values():
            raise DataError(
                f"The baseline column '{column}' holds {misfits.example!r}, which is not of the "
                f"labels' type. Write its decisions as the labels in {schema.origins.label} are."
            )
        rows = table.rows.map(
            lambda x: with_columns(x, {BASELINE: without_guards(kind.read(x, decimal))})
        )
        return _complete(replace(table, rows=rows), Rival(where(column)), fault, skip)

    @staticmethod
    def of_model(table: Table, other: Model, name: str, model: Model) -> "Baseline":
        """Return the other model's actions, with its own review and amounts.

        A limit on `model` caps the other too, if both review or neither does.
        """
        ours, theirs = model.policy.classes, other.policy.classes
        if other.policy.has_sets != model.policy.has_sets:
            raise OptionError(
                f"One of {name} and this model gives each row a class, and the other a set of "
                "labels, so the two cannot be compared."
            )
        places = [find(label, ours.labels) for label in theirs.labels]
        if None in places:
            raise OptionError(
                f"The classes of {name} ({listing(theirs.labels)}) are not among this model's "
                f"({listing(ours.labels)}), so the two cannot be compared."
            )
        task = task_of(other.spec)
        decider = task.decider(other, table := task.labelled(table))
        notices = decider.schema.judge(
            table.rows.reduce(decider.schema.cell_counts(False, bool(other.policy.groups)))
        )
        if other.spec.limit is None and other.policy.reviews == model.policy.reviews:
            caps = replace(other.spec, limit=model.spec.limit, per_col=model.spec.per_col)
            other = replace(other, spec=caps)
        labels = pa.array(ours.labels).take([*places, 0])  # the last stands in for a review
        if other.policy.has_sets:
            rows = decided(table.rows, other, decider).map(partial(_sets_as_baseline, labels))
        else:
            rows = with_actions(table, other, Limit.of(table, other)).rows.map(
                partial(_as_baseline, labels)
            )
        table = replace(table, rows=rows, notices=(*table.notices, *notices))
        rival = Rival(name, other.spec.judging(True).review if other.policy.reviews else None)
        fault = f"An input of {name} is invalid", "the data"
        complete = _complete(table, rival, fault, model.spec.skip)
        return replace(complete, is_drawn=other.policy.randomized)

    @property
    def name(self) -> str:
        return self.rival.name

    @property
    def notices(self) -> list[Notice]:
        message = f"Skipped {counted(self.skipped, 'row')} with no decision from {self.name}."
        return [Notice("skipped_rows", message)] if self.skipped else []

    def require_among(self, classes: Classes) -> None:
        """Refuse a decision that is no class, even where invalid rows are skipped."""

        def strangers(batch: pa.RecordBatch) -> pa.RecordBatch:
            values = batch[BASELINE].flatten() if isinstance(classes, Labels) else batch[BASELINE]
            return pa.record_batch({BASELINE: values.filter(_places(values, classes) < 0)})

        if texts := self.table.rows.map(strangers).reduce(spellings(BASELINE, "")).to_pylist():
            raise DataError(
                f"Some decisions in {self.name} ({listing(map(repr, texts))}) are not among the "
                f"classes ({listing(map(spelt, classes.labels))}). Write them as the "
                "labels are written."
            )

    def indexed(self, classes: Classes) -> Table:
        """Put each decision's index in `BASELINE`; for a review, the one after the last class."""
        self.require_among(classes)

        def kernel(batch: pa.RecordBatch) -> pa.RecordBatch:
            if isinstance(classes, Labels):
                sets = SetLabelType.of([BASELINE], classes.labels).read(batch, ".")
                return with_columns(batch, {BASELINE: sets})
            indices = _places(batch[BASELINE], classes)
            if BASELINE_REVIEW in batch.schema.names:
                indices = np.where(cells.flags(batch[BASELINE_REVIEW]), len(classes), indices)
                batch = batch.drop_columns([BASELINE_REVIEW])
            return with_columns(batch, {BASELINE: indices})

        return replace(self.table, rows=self.table.rows.map(kernel))


def _misfits(kind: LabelType, decimal: str, batch: pa.RecordBatch) -> CellCounts:
    return found(kind.role, kind.column, batch[0], kind.misfits(batch, decimal))


def _as_baseline(labels: pa.Array, batch: pa.RecordBatch) -> pa.RecordBatch:
    kept = batch.select([x for x in batch.schema.names if x not in (ACTION, PERIOD, TURNED_AWAY)])
    reviewed = batch[ACTION].fill_null(0).to_numpy() == len(labels) - 1
    return with_columns(kept, {BASELINE: labels.take(batch[ACTION]), BASELINE_REVIEW: reviewed})


def _sets_as_baseline(labels: pa.Array, batch: pa.RecordBatch) -> pa.RecordBatch:
    given = batch[GIVEN_LABELS]
    added = {BASELINE: lists(offsets_of(given), labels.take(given.flatten()), null_rows(given))}
    added |= {BASELINE_REVIEW: batch[REVIEW]} if REVIEW in batch.schema.names else {}
    return with_columns(
        batch.select([x for x in batch.schema.names if not x.startswith(OURS)]), added
    )


def _as_sets(column: pa.Array, name: str) -> pa.ListArray:
    return as_sets(without_guards(column), name)


def _places(values: pa.Array, classes: Classes) -> Ints:
    if isinstance(classes, Labels):
        return SetLabelType.of([BASELINE], classes.labels).places(values)
    return indices_among(values, classes.labels)


def _complete(table: Table, rival: Rival, fault: tuple[str, str], skip: bool) -> Baseline:
    missing = table.rows.reduce(added(lambda batch: batch[BASELINE].null_count))
    if skipped := settle_faults({fault: missing}, skip):
        table = replace(table, rows=table.rows.map(lambda x: x.filter(x[BASELINE].is_valid())))
    return Baseline(table, rival, skipped)
