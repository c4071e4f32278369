"""A saved model on later rows, period by period, in one pass. Labels may be yet to come."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from sparkcm._version import __version__
from sparkcm.core.arrays import Flags, Floats, Ints
from sparkcm.core.errors import DataError, MissedConstraintError, counted
from sparkcm.core.inputs.groups import GROUP_FAULT
from sparkcm.core.inputs.invalid_rows import WEIGHT_FAULT, settle_faults
from sparkcm.core.labels import Label
from sparkcm.core.notices import Notice
from sparkcm.core.reports.account import now
from sparkcm.core.reports.data import ReportData
from sparkcm.core.reports.verdicts import with_digits
from sparkcm.pipeline.one_label.reference import saved_calibration
from sparkcm.pipeline.steps.deciding import (
    BAD_AMOUNT,
    BAD_GROUP,
    BAD_INPUTS,
    Decider,
    decided,
)
from sparkcm.pipeline.steps.drift import Usual, is_edited
from sparkcm.pipeline.steps.model import Model
from sparkcm.pipeline.steps.periods import PeriodCounter, Periods, Watching, in_order
from sparkcm.pipeline.task import task_of
from sparkcm.rows import Table
from sparkcm.table.columns import DECISION, column_of, spelt_as_in
from sparkcm.table.input_checks import ROWS, CellCounts, Found, Ranges, odd_cells
from sparkcm.table.kernels import Summary, together
from sparkcm.table.scores import read_numbers

_MOST_PERIODS, _MOST_NUMBERS = 2_000, 2**25

Key = tuple[str, Label]
"""A period and a group."""


def monitor(
    table: Table, model: Model, by: str | None, every: str | None, source: str | None = None
) -> dict[str, Any]:
    """Return the content of `sparkcm monitor --json`."""
    spec, report, classes, task = (
        model.spec,
        model.report,
        model.policy.classes,
        task_of(model.spec),
    )
    assert report is not None
    table = task.labelled(table)
    names, goal = table.rows.schema.names, model.goal
    model = replace(model, schema=model.schema.for_columns(names))
    decider, usual = task.decider(model, table), Usual.of(model)
    present, schema = {name.casefold() for name in names}, decider.schema
    is_labelled = any(name.casefold() in present for name in schema.label.columns)
    weight = schema.weight if (schema.weight or "").casefold() in present else None
    is_grouped = any(each.across_groups for each in goal.constraints)
    schema = replace(schema, weight=weight, amounts=goal.columns(model.policy.columns))
    decider = replace(decider, schema=schema)
    watching = Watching(model, report, decider, goal, is_labelled)
    counter, periods = task.periods(watching), Periods.of(table, by, every, schema.decimal or ".")

    wanted = [*model.input_columns, periods.column, weight, *schema.amounts]
    wanted += schema.label.columns if is_labelled else []
    wanted += schema.group.columns if is_grouped and schema.group else []
    rows = table.rows.select(spelt_as_in(names, filter(None, wanted), "input"))
    reader = _Reader(decider, counter, periods, usual.ranges, is_grouped)
    checks = schema.cell_counts(is_labelled, is_grouped or bool(model.policy.groups))
    summary = together(checks, Summary(reader.totals, partial(_merged, counter.numbers_a_set)))
    counts, totals = decided(rows, model, decider).reduce(summary)

    notices = [*table.notices, *schema.judge(counts, usual.inputs)]
    if skipped := settle_faults(totals.faults, spec.skip):
        notices.append(Notice("skipped_rows", f"Skipped {counted(skipped, 'invalid row')}."))
    if not totals.keys:
        raise DataError("No valid row has a weight above 0, so there is nothing to monitor.")
    if is_edited(report):
        message = "rule.json was edited after tuning. These figures are of the edited rule."
        notices.append(Notice("edited_rule", message))
    if model.schema.weight and not weight:
        message = (
            f"The model was tuned with the weights in column '{model.schema.weight}', which these "
            "rows lack. So these figures are unweighted, unlike those of its report."
        )
        notices.append(Notice("no_weights", message))

    metric = (
        goal.bind_sets(classes)[0]
        if goal.has_sets
        else goal.metric.bind(classes, goal.actions(classes, model.policy.columns))
    )
    is_calibrated = report.get("reference") or (
        not goal.has_sets and saved_calibration(report, classes)
    )
    is_binary = len(classes) == 2 and not (goal.has_sets or goal.named)
    return {
        "metric": metric.name,
        "greater_is_better": metric.greater_is_better,
        "classes": list(classes.shown),
        **({"actions": list(goal.named.labels)} if goal.named else {}),
        "positive_label": classes.shown[classes.scored] if is_binary else None,
        "by": periods.column,
        "every": periods.every,
        "weighted_by": weight,
        "reference": _reference(report, metric.name),
        "assumes": _assumption(watching.tuning["rows"] if is_calibrated else 0),
        "skipped_rows": skipped,
        "warnings": [each.saved for each in notices],
        "periods": list(_entries(totals, counter, usual, counts)),
        "diagnostics": {
            "version": __version__,
            "date": now(),
            "data": [{"use": "monitored", "source": source, "rows": int(totals.sums.rows.sum())}],
            "engine": table.rows.engine.name,
        },
    }


def require_latest(monitored: dict[str, Any]) -> None:
    """Refuse if the latest period clearly misses a constraint."""
    latest = monitored["periods"][-1]
    missed = [
        f"'{each['constraint']}' "
        + (
            f"at an estimated {with_digits(each['estimate'], each['bound'])}"
            if each["judged_by"] == "estimate"
            else f"at {with_digits(each['value'], each['bound'])}"
        )
        for each in latest["constraints"]
        if each["clearly_missed"]
    ]
    if missed:
        raise MissedConstraintError(
            f"The latest period ({latest['period']}) clearly misses {', '.join(missed)}. "
            "Check its inputs, or tune again on recent rows."
        )


@dataclass(frozen=True, eq=False)
class _Totals:
    keys: list[Key]
    sums: Any  # a set for each key
    odd: Counter[tuple[str, str, str]]  # cells by period, what is odd, and column
    faults: Counter[tuple[str, str]]


@dataclass(frozen=True, eq=False)
class _Reader:
    """The kernel, over rows that have their decisions."""

    decider: Decider
    counter: PeriodCounter
    periods: Periods
    ranges: Ranges
    is_grouped: bool

    def totals(self, batch: pa.RecordBatch) -> _Totals:
        decisions, size = batch[DECISION].to_numpy(), self.counter.numbers_a_set
        (places, periods), (members, groups) = self.periods.read(batch), self._groups(batch)
        (unknown, is_unknown), weights = self.counter.unknown_labels(batch), self._weights(batch)
        origins = self.decider.schema.origins
        bad_inputs, bad_group, bad_amount = self.decider.faults
        checks: dict[tuple[str, str], Flags] = {
            bad_inputs: decisions == BAD_INPUTS,
            bad_group: decisions == BAD_GROUP,
            bad_amount: decisions == BAD_AMOUNT,
            (GROUP_FAULT, origins.group): members < 0,
            self.periods.fault: np.array([not name for name in periods], bool)[places],
            (WEIGHT_FAULT, origins.weight): ~(np.isfinite(weights) & (weights >= 0)),
            (unknown, origins.label): is_unknown,
        }
        valid, faults = np.full(len(batch), True), Counter[tuple[str, str]]()
        for fault, rows in checks.items():
            faults[fault] += int(np.count_nonzero(rows & valid))
            valid &= ~rows
        valid &= weights > 0
        kept = slice(None) if valid.all() else valid

        coded = pa.array((places * len(groups) + members)[kept]).dictionary_encode()
        pairs = coded.dictionary.to_pylist()
        keys = [(periods[pair // len(groups)], groups[pair % len(groups)]) for pair in pairs]
        _refuse_many(keys, size)
        counted_rows = batch if valid.all() else batch.filter(valid)
        sets = coded.indices.to_numpy().astype(np.intp)
        sums = self.counter.sums(counted_rows, weights[kept], sets, len(keys))
        odd = self._odd(batch, valid, places, periods)
        return _merged(size, [_Totals(keys, sums, odd, faults)])

    def _weights(self, batch: pa.RecordBatch) -> Floats:
        if (name := self.decider.schema.weight) is None:
            return np.ones(len(batch))
        return read_numbers(column_of(batch, name, "weight"), name, "weight", self.periods.decimal)

    def _groups(self, batch: pa.RecordBatch) -> tuple[Ints, list[Label]]:
        if not self.is_grouped or (group := self.decider.schema.group) is None:
            return np.zeros(len(batch), np.intp), [""]
        coded = group.read(batch, self.periods.decimal).dictionary_encode()
        return coded.indices.fill_null(-1).to_numpy(), coded.dictionary.to_pylist()

    def _odd(
        self, batch: pa.RecordBatch, valid: Flags, places: Ints, periods: list[str]
    ) -> Counter[tuple[str, str, str]]:
        odd, encoder = Counter[tuple[str, str, str]](), self.decider.schema.encoder
        found = odd_cells(encoder, self.periods.decimal, self.ranges, batch) if encoder else ()
        for what, name, _, rows in found:
            sizes = np.bincount(places[rows & valid])
            for at in np.flatnonzero(sizes):
                odd[periods[at], what, name] += int(sizes[at])
        return odd


def _merged(numbers_a_set: int, parts: list[_Totals]) -> _Totals:
    every = [key for part in parts for key in part.keys]
    _refuse_many(keys := sorted(set(every)), numbers_a_set)
    places = {key: at for at, key in enumerate(keys)}
    sets = np.array([places[key] for key in every], np.intp)
    sums = parts[0].sums.stacked([part.sums for part in parts]).gathered(sets, len(keys))
    odd, faults = Counter[tuple[str, str, str]](), Counter[tuple[str, str]]()
    for part in parts:
        odd.update(part.odd)
        faults.update(part.faults)
    return _Totals(keys, sums, odd, faults)


def _refuse_many(keys: list[Key], numbers_a_set: int) -> None:
    most = max(_MOST_NUMBERS // numbers_a_set, 1)
    if len({period for period, _ in keys}) > _MOST_PERIODS or len(keys) > most:
        limit = min(most // len({group for _, group in keys}), _MOST_PERIODS)
        raise DataError(
            f"There are more than {counted(limit, 'period')}, which is the limit for this model. "
            "For a column of times, pass --every day, week or month; or monitor fewer rows."
        )


def _entries(
    totals: _Totals, counter: PeriodCounter, usual: Usual, counts: CellCounts
) -> Iterator[dict[str, Any]]:
    odd: dict[str, CellCounts] = {period: {} for period, _ in totals.keys}
    for (period, what, name), size in totals.odd.items():
        odd[period][what, name] = Found(size, counts.get((what, name), Found()).example)
    periods = np.array([period for period, _ in totals.keys], object)
    groups, places = np.unique(
        np.array([group for _, group in totals.keys], object), return_inverse=True
    )
    for name, shown in in_order(odd):
        own = np.flatnonzero(periods == name)
        sums = totals.sums[own].gathered(places[own], len(groups))
        figures, notices = counter.figures(sums, groups.tolist())
        drift = usual.of_cells(odd[name] | {ROWS: Found(figures["rows"])})
        notices = [*drift, *notices]
        yield {"period": shown, **figures, "warnings": [each.saved for each in notices]}


def _reference(report: ReportData, metric: str) -> dict[str, Any] | None:
    """Return the model's own figure, unless it is of another metric or another rule."""
    name, part = ("test", report["test"]) if report["test"] else ("tuning", report["tuning"])
    if part is None or part["value"] is None or is_edited(report) or metric != report["metric"]:
        return None
    return {"part": name, "value": part["value"]}


def _assumption(calibrated_on: int) -> str:
    premise = "the scores are calibrated probabilities, since this model saved no calibration"
    if calibrated_on:
        premise = (
            f"a score still means what it did on the {counted(calibrated_on, 'tuning row')}: rows "
            "with the same score are of each class as often as they were then"
        )
    return (
        f"The estimate uses no labels. It assumes that {premise}. It follows a change in the mix "
        "of rows. It cannot see a new pattern, and it is off if the class priors alone have moved."
    )
