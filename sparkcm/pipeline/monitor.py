"""A saved model on later rows, period by period, in one pass. Labels may be yet to come."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from sparkcm._version import __version__
from sparkcm.core.actions import Actions
from sparkcm.core.arrays import Flags, Floats, Ints
from sparkcm.core.errors import DataError, MissedConstraintError, OptionError, counted, listing
from sparkcm.core.groups import GROUP_FAULT
from sparkcm.core.invalid import WEIGHT_FAULT, settle_faults
from sparkcm.core.labels import Label
from sparkcm.core.notices import Notice
from sparkcm.core.reports.account import now
from sparkcm.core.reports.data import ReportData
from sparkcm.core.reports.estimates import Sums
from sparkcm.core.reports.period_figures import PeriodJudge
from sparkcm.core.reports.verdicts import with_digits
from sparkcm.core.scores.matrix import MAX_PROBABILITY, as_columns
from sparkcm.engines.rows import Table
from sparkcm.pipeline.deciding import BAD_AMOUNT, BAD_GROUP, BAD_INPUTS, Decider, actions_of
from sparkcm.pipeline.drift import Usual, is_edited
from sparkcm.pipeline.model import Model
from sparkcm.pipeline.periods import Periods, in_order
from sparkcm.pipeline.predict import decided, decider_of
from sparkcm.pipeline.reference import Calibrate, saved_calibration
from sparkcm.table import cells
from sparkcm.table.columns import SCORES, column_of, spelt_as_in
from sparkcm.table.input_checks import ROWS, CellCounts, Found, Ranges, odd_cells
from sparkcm.table.kernels import Summary, together
from sparkcm.table.labels import indices_among
from sparkcm.table.scores import read_numbers, score_matrix
from sparkcm.table.survey import amounts_of

_MOST_PERIODS, _MOST_NUMBERS = 2_000, 2**25
_TO_COME, _UNKNOWN = -1, -2  # in place of the index of a label

Key = tuple[str, Label]
"""A period and a group."""


def monitor(
    table: Table, model: Model, by: str | None, every: str | None, source: str | None = None
) -> dict[str, Any]:
    """The content of `sparkcm monitor --json`."""
    spec, report, classes = model.spec, model.report, model.policy.classes
    assert report is not None
    if model.policy.is_ordered:
        raise OptionError(
            "This rule cuts one score into classes, so it has no probabilities to estimate from. "
            "Use evaluate once labels have come."
        )
    model = replace(model, schema=model.schema.for_columns(table.rows.schema.names))
    goal, usual = spec.judging(model.policy.reviews), Usual.of(model)
    actions = goal.actions(classes, model.policy.columns)
    metric, constraints = goal.bind(classes, actions)
    calibration = saved_calibration(report, classes)
    names, decider = table.rows.schema.names, decider_of(model, table)
    present, schema = {name.casefold() for name in names}, decider.schema
    is_labelled = schema.label.column.casefold() in present
    weight = schema.weight if (schema.weight or "").casefold() in present else None
    is_grouped = any(each.across_groups for each in constraints)
    schema = replace(schema, weight=weight, amounts=actions.columns)
    decider = replace(decider, schema=schema)
    periods = Periods.of(table, by, every, schema.decimal or ".")

    wanted = [*model.input_columns, periods.column, weight, *actions.columns]
    wanted += [schema.label.column if is_labelled else None]
    wanted += schema.group.columns if is_grouped and schema.group else []
    rows = table.rows.select(spelt_as_in(names, filter(None, wanted), "input"))
    reader = _Reader(decider, actions, periods, calibration, usual.ranges, is_labelled, is_grouped)
    checks = schema.cell_counts(is_labelled, is_grouped or bool(model.policy.groups))
    summary = together(checks, Summary(reader.totals, partial(_merged, actions)))
    counts, totals = decided(rows, model, decider).reduce(summary)

    notices = [*table.notices, *schema.judge(counts, usual.inputs)]
    if skipped := settle_faults(totals.faults, spec.skip):
        notices.append(Notice("skipped_rows", f"Skipped {counted(skipped, 'invalid row')}."))
    if not totals.keys:
        raise DataError("No valid row has a weight above 0, so there is nothing to monitor.")
    if model.schema.weight and not weight:
        message = (
            f"The model was tuned with the weights in column '{model.schema.weight}', which these "
            "rows lack. So these figures are unweighted, unlike those of its report."
        )
        notices.append(Notice("no_weights", message))

    reference = report["tuning"] or report["test"]
    assert reference is not None
    matrix = np.array(reference["confusion"], float)
    if actions.reviews:
        matrix = np.c_[matrix, reference.get("reviewed") or np.zeros(len(classes))]
    is_fitted = bool(report.get("reference") and calibration) and len(classes) == 2
    matrix *= reference["rows"] / matrix.sum()
    judge = PeriodJudge(
        classes,
        actions,
        metric,
        constraints,
        matrix,
        is_fitted,
        is_edited(report),
        spec.seed,
    )
    entries = list(_entries(totals, judge, usual, counts))
    return {
        "metric": judge.metric.name,
        "greater_is_better": judge.metric.greater_is_better,
        "classes": list(classes.shown),
        "positive_label": classes.shown[classes.scored] if len(classes) == 2 else None,
        "by": periods.column,
        "every": periods.every,
        "weighted_by": weight,
        "reference": _reference(report, judge.metric.name),
        "assumes": _assumption(reference["rows"] if calibration or report.get("reference") else 0),
        "skipped_rows": skipped,
        "warnings": [each.saved for each in notices],
        "periods": entries,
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
    sums: Sums  # a set for each key
    odd: Counter[tuple[str, str, str]]  # cells by period, what is odd, and column
    faults: Counter[tuple[str, str]]


@dataclass(frozen=True, eq=False)
class _Reader:
    """The kernel, over rows that have their decisions."""

    decider: Decider
    actions: Actions
    periods: Periods
    calibration: Calibrate | None
    ranges: Ranges
    is_labelled: bool
    is_grouped: bool

    def totals(self, batch: pa.RecordBatch) -> _Totals:
        classes = self.decider.policy.classes
        decisions, amounts = actions_of(batch, len(classes)), amounts_of(batch)
        (places, periods), (members, groups) = self.periods.read(batch), self._groups(batch)
        labels, weights = self._labels(batch), self._weights(batch)
        origins, (bad_inputs, bad_group, bad_amount) = (
            self.decider.schema.origins,
            self.decider.faults,
        )
        unknown = f"The label is neither empty nor a class ({listing(map(repr, classes.labels))})"
        checks: dict[tuple[str, str], Flags] = {
            bad_inputs: decisions == BAD_INPUTS,
            bad_group: decisions == BAD_GROUP,
            bad_amount: decisions == BAD_AMOUNT,
            (GROUP_FAULT, origins.group): members < 0,
            self.periods.fault: np.array([not name for name in periods], bool)[places],
            (WEIGHT_FAULT, origins.weight): ~(np.isfinite(weights) & (weights >= 0)),
            (unknown, origins.label): labels == _UNKNOWN,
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
        _refuse_many(keys, self.actions)
        sets, scores = coded.indices.to_numpy(), score_matrix(batch[SCORES], len(classes))[kept]
        rest = decisions[kept], self._probabilities(scores), weights[kept], labels[kept]
        amounts = None if amounts is None else amounts[kept]
        sums = Sums.of(self.actions, sets.astype(np.intp), len(keys), *rest, amounts)
        odd = self._odd(batch, valid, places, periods)
        return _merged(self.actions, [_Totals(keys, sums, odd, faults)])

    def _probabilities(self, scores: Floats) -> Floats:
        scored = self.decider.policy.classes.scored
        if self.calibration is not None:
            return self.calibration(as_columns(scores, scored))
        if ((scores < 0) | (scores > MAX_PROBABILITY)).any():
            raise DataError(
                "Some scores lie outside [0, 1], and this model has no calibration to make them "
                "probabilities. Give scores like those that it was tuned on, or tune it again."
            )
        columns = as_columns(scores.clip(0, 1), scored) + 1e-300
        return columns / columns.sum(axis=1, keepdims=True)

    def _labels(self, batch: pa.RecordBatch) -> Ints:
        """The index of each row's class; or `_TO_COME`, or `_UNKNOWN`."""
        if not self.is_labelled:
            return np.full(len(batch), _TO_COME)
        label = self.decider.schema.label
        labels = label.read(batch, self.periods.decimal)
        indices = indices_among(labels, self.decider.policy.classes.labels).astype(np.intp)
        others = indices < 0
        indices[others] = np.where(cells.is_missing(labels.filter(others)), _TO_COME, _UNKNOWN)
        return indices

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


def _merged(actions: Actions, parts: list[_Totals]) -> _Totals:
    every = [key for part in parts for key in part.keys]
    _refuse_many(keys := sorted(set(every)), actions)
    places = {key: at for at, key in enumerate(keys)}
    sets = np.array([places[key] for key in every], np.intp)
    sums = Sums.stacked([part.sums for part in parts]).gathered(sets, len(keys))
    odd, faults = Counter[tuple[str, str, str]](), Counter[tuple[str, str]]()
    for part in parts:
        odd.update(part.odd)
        faults.update(part.faults)
    return _Totals(keys, sums, odd, faults)


def _refuse_many(keys: list[Key], actions: Actions) -> None:
    most = max(_MOST_NUMBERS // Sums.numbers_a_set(actions), 1)
    if len({period for period, _ in keys}) > _MOST_PERIODS or len(keys) > most:
        limit = min(most // len({group for _, group in keys}), _MOST_PERIODS)
        raise DataError(
            f"There are more than {counted(limit, 'period')}, which is the limit for this model. "
            "For a column of times, pass --every day, week or month; or monitor fewer rows."
        )


def _entries(
    totals: _Totals, judge: PeriodJudge, usual: Usual, counts: CellCounts
) -> Iterator[dict[str, Any]]:
    odd: dict[str, CellCounts] = {period: {} for period, _ in totals.keys}
    for (period, what, name), size in totals.odd.items():
        odd[period][what, name] = Found(size, counts.get((what, name), Found()).example)
    periods = np.array([period for period, _ in totals.keys], object)
    for name, shown in in_order(odd):
        sums = totals.sums[np.flatnonzero(periods == name)]
        figures, notices = judge.figures(sums)
        drift = usual.of_cells(odd[name] | {ROWS: Found(figures["rows"])})
        notices = [*drift, *usual.of_decisions(sums.rows.sum(axis=(0, 2))), *notices]
        yield {"period": shown, **figures, "warnings": [each.saved for each in notices]}


def _reference(report: ReportData, metric: str) -> dict[str, Any] | None:
    """The model's own figure, unless it is of another metric or another rule."""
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
