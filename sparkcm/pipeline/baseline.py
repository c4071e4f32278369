"""Decisions to compare a rule with, row by row: those in a column, or those of another model."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sparkcm.core.arrays import Flags, Ints
from sparkcm.core.errors import DataError, OptionError, counted, listing
from sparkcm.core.inputs.cost_tables import REVIEW_NAME
from sparkcm.core.inputs.invalid_rows import settle_faults
from sparkcm.core.labels import Classes, Labels, find, spelt
from sparkcm.core.notices import Notice
from sparkcm.core.problem.goal import Goal
from sparkcm.core.reports.evaluation import Rival
from sparkcm.core.rules.policy import Policy
from sparkcm.files.lines import without_guards
from sparkcm.options.spec import Spec
from sparkcm.pipeline.label_sets.blocks import with_sets
from sparkcm.pipeline.one_label.at_limit import with_actions
from sparkcm.pipeline.one_label.cap import PERIOD, TURNED_AWAY
from sparkcm.pipeline.one_label.limit import cap_of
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
from sparkcm.table.kernels import Summary, added, together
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
    def of_column(table: Table, column: str, schema: InputSchema, spec: Spec) -> "Baseline":
        """Take the decisions in a column: labels as those are written, actions, or review."""
        column, skip = field_of(table, column, "baseline").name, spec.skip
        fault = "The baseline's decision is missing", where(column)
        if schema.label.has_sets:
            table = with_sets(table)
            rows = table.rows.map(
                lambda x: with_columns(x, {BASELINE: _as_sets(x[column], column)})
            )
            return _complete(replace(table, rows=rows), Rival(where(column)), fault, skip)
        kind = LabelType(column, "string" if spec.actions else schema.label.kind, "baseline")
        decimal = table.decimal or "."
        checks = Summary(partial(_misfits, kind, decimal), merge_counts)
        reviews = added(lambda batch: int(_says_review(batch[0]).sum()))
        wrong, reviewed = table.rows.select([column]).reduce(together(checks, reviews))
        for misfits in wrong.values():
            raise DataError(
                f"The baseline column '{column}' holds {misfits.example!r}, which is not of the "
                f"labels' type. Write its decisions as the labels in {schema.origins.label} are."
            )

        def kernel(batch: pa.RecordBatch) -> pa.RecordBatch:
            said = {BASELINE_REVIEW: _says_review(batch[column])} if reviewed else {}
            return with_columns(
                batch, {BASELINE: without_guards(kind.read(batch, decimal)), **said}
            )

        rival = Rival(where(column), spec.judging(True).review if reviewed else None)
        return _complete(replace(table, rows=table.rows.map(kernel)), rival, fault, skip)

    @staticmethod
    def of_model(table: Table, other: Model, name: str, model: Model) -> "Baseline":
        """Return the other model's actions, with its own review and amounts.

        A cap on `model` caps the other too, if both review or neither does.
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
        labels = pa.array(ours.labels).take([*places, 0])  # the last stands in for a review
        if model.policy.named or other.policy.named:
            names = list(map(spelt, other.policy.decisions.labels))
            labels = pa.array([*names, names[0]])
        task = task_of(other.spec)
        decider = task.decider(other, table := task.labelled(table))
        notices = decider.schema.judge(
            table.rows.reduce(decider.schema.cell_counts(False, bool(other.policy.groups)))
        )
        if not other.spec.is_capped and other.policy.reviews == model.policy.reviews:
            caps: dict[str, Any] = {"limit": model.spec.limit, "budget": model.spec.budget}
            caps |= {"spend": model.spec.spend} if model.spec.budget is not None else {}
            other = replace(other, spec=replace(other.spec, per_col=model.spec.per_col, **caps))
        if other.policy.has_sets:
            rows = decided(table.rows, other, decider).map(partial(_sets_as_baseline, labels))
        else:
            rows = with_actions(table, other, cap_of(table, other)).rows.map(
                partial(_as_baseline, labels)
            )
        table = replace(table, rows=rows, notices=(*table.notices, *notices))
        rival = Rival(name, other.goal.review if other.policy.reviews else None)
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

    def require_among(self, classes: Classes, goal: Goal) -> None:
        """Refuse a decision that is no class or action, even where invalid rows are skipped."""

        def strangers(batch: pa.RecordBatch) -> pa.RecordBatch:
            if isinstance(classes, Labels):
                values, known = (
                    batch[BASELINE].flatten(),
                    SetLabelType.of([BASELINE], classes.labels),
                )
                return pa.record_batch({BASELINE: values.filter(known.places(values) < 0)})
            return batch.select([BASELINE]).filter(_indices(classes, goal, batch) < 0)

        if texts := self.table.rows.map(strangers).reduce(spellings(BASELINE, "")).to_pylist():
            known, what = goal.named or classes, "actions" if goal.named else "classes"
            raise DataError(
                f"Some decisions in {self.name} ({listing(map(repr, texts))}) are not among the "
                f"{what} ({listing(map(spelt, known.labels))}). Write them as the "
                f"{'actions' if goal.named else 'labels'} are written."
            )

    def indexed(self, policy: Policy, goal: Goal) -> Table:
        """Put each decision's index in `BASELINE`; for a review, the one after the last."""
        self.require_among(classes := policy.classes, goal)

        def kernel(batch: pa.RecordBatch) -> pa.RecordBatch:
            if isinstance(classes, Labels):
                sets = SetLabelType.of([BASELINE], classes.labels).read(batch, ".")
                return with_columns(batch, {BASELINE: sets})
            kept = batch.select([name for name in batch.schema.names if name != BASELINE_REVIEW])
            return with_columns(kept, {BASELINE: _indices(classes, goal, batch)})

        return replace(self.table, rows=self.table.rows.map(kernel))


def _indices(classes: Classes, goal: Goal, batch: pa.RecordBatch) -> Ints:
    """Return each row's action, or −1. Among named actions, a class stands for the one it suits."""
    values, decisions = batch[BASELINE], goal.named or classes
    if goal.named or (values.type == pa.string() and not isinstance(classes.labels[0], str)):
        coded, actions = values.dictionary_encode(null_encoding="encode"), goal.actions(classes)
        names = [each or "" for each in coded.dictionary.to_pylist()]
        found = [(find(x, decisions.labels), find(x, classes.labels)) for x in names]
        suited = actions.right_for(np.arange(len(classes)))
        known = [own if own is not None else -1 if at is None else suited[at] for own, at in found]
        indices = np.array(known, np.int32)[coded.indices.to_numpy()]
    else:
        indices = indices_among(values, classes.labels)
    if BASELINE_REVIEW not in batch.schema.names:
        return indices
    # A class may itself be called review.
    is_class = _says_review(values) & (indices >= 0)
    return np.where(cells.flags(batch[BASELINE_REVIEW]) & ~is_class, len(decisions), indices)


def _says_review(column: pa.Array) -> Flags:
    if column.type != pa.string():
        return np.full(len(column), False)
    return cells.flags(pc.equal(cells.folded(cells.trimmed(column)), REVIEW_NAME).fill_null(False))


def _misfits(kind: LabelType, decimal: str, batch: pa.RecordBatch) -> CellCounts:
    return found(
        kind.role, kind.column, batch[0], kind.misfits(batch, decimal) & ~_says_review(batch[0])
    )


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


def _is_decided(batch: pa.RecordBatch) -> Flags:
    is_reviewed = BASELINE_REVIEW in batch.schema.names and cells.flags(batch[BASELINE_REVIEW])
    return cells.flags(batch[BASELINE].is_valid()) | is_reviewed


def _complete(table: Table, rival: Rival, fault: tuple[str, str], skip: bool) -> Baseline:
    missing = table.rows.reduce(added(lambda batch: int((~_is_decided(batch)).sum())))
    if skipped := settle_faults({fault: missing}, skip):
        table = replace(table, rows=table.rows.map(lambda x: x.filter(_is_decided(x))))
    return Baseline(table, rival, skipped)
