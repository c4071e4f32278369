"""A model under a cap, on labelled rows: its actions, and its figures in each period."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa

from sparkcm.core.arrays import Floats, Ints, divide, tally
from sparkcm.core.errors import DataError
from sparkcm.core.inputs.actions import REVIEWED, Actions, outcome_of
from sparkcm.core.labels import Classes
from sparkcm.core.metrics.catalogue import takes_costs
from sparkcm.core.metrics.ratios import RatioMetric
from sparkcm.core.reports.evaluation import Evaluation
from sparkcm.core.reports.part import plain
from sparkcm.pipeline.one_label.cap import PERIOD, TURNED_AWAY, Cap
from sparkcm.pipeline.steps.deciding import Decider, actions_of, decided
from sparkcm.pipeline.steps.model import Model
from sparkcm.pipeline.steps.periods import in_order
from sparkcm.rows import Table
from sparkcm.table import cells
from sparkcm.table.columns import (
    ACTION,
    AMOUNTS,
    CLASS,
    DECISION,
    FEATURES,
    GAIN,
    GROUP,
    KEY,
    REVIEW,
    SCORES,
    WEIGHT,
    with_columns,
)
from sparkcm.table.kernels import Summary
from sparkcm.table.schema import InputSchema
from sparkcm.table.survey import amounts_of, valid_rows

_MOST_PERIODS, _MOST_NUMBERS = 10_000, 2**24
_OF_DECIDING = FEATURES, SCORES, GROUP, AMOUNTS, DECISION, REVIEW, GAIN, KEY

_Sums = dict[str, Floats]
"""For each period and true class: its matrix; and, whatever their weights, the rows, those kept,
those turned away and their spend."""


def with_actions(table: Table, model: Model, cap: Cap | None) -> Table:
    """Return the table with `ACTION`; and under a cap, with `PERIOD` and `TURNED_AWAY`."""
    count = len(model.policy.decisions)

    def kernel(batch: pa.RecordBatch) -> pa.RecordBatch:
        actions = actions_of(batch, count)
        kept = batch.select([name for name in batch.schema.names if name not in _OF_DECIDING])
        return with_columns(kept, {ACTION: pa.array(actions, mask=actions < 0)})

    rows = decided(table.rows, model, Decider.of(model, table))
    rows = cap.capped(rows) if cap else rows
    return replace(table, rows=rows.map(kernel).cache())


def period_figures(
    table: Table, schema: InputSchema, found: Evaluation, model: Model
) -> list[dict[str, Any]]:
    """Return each period's figures. `table` is from `with_actions`, and `found` is of its rows."""
    actions, classes = found.actions, found.classes
    counting = _Counting(replace(schema, id=None), classes, actions, _capped(actions, model))
    sums, entries = table.rows.reduce(Summary(counting.of, counting.merge)), []
    factors = 1 if found.class_counts.factors is None else found.class_counts.factors[:, None]
    is_money = isinstance(found.metric, RatioMetric) and takes_costs(found.metric.name)
    for name, period in in_order(sums):
        counts, (rows, kept, turned_away, spend) = (
            sums[name][:, :-4] * factors,
            sums[name][:, -4:].T,
        )
        value, weight = float(found.metric(counts)), outcome_of(counts).sum()
        entry: dict[str, Any] = {"period": period, "rows": int(rows.sum()), "kept": int(kept.sum())}
        entry |= {"turned_away": int(turned_away.sum()), "value": value}
        entry["total"] = value * weight if is_money else None
        if model.spec.budget is not None:
            entry["spend"] = float(spend.sum())
        elif len(classes) == 2:  # of the rows that were kept
            chosen, scored = (
                counts[:, REVIEWED if actions.reviews else classes.scored],
                classes.scored,
            )
            entry["precision"] = float(divide(chosen[scored], chosen.sum()))
            entry["recall"] = float(divide(chosen[scored], outcome_of(counts)[scored].sum()))
        entry["confusion"] = plain(actions.automatic(counts))
        entry["reviewed"] = plain(counts[:, REVIEWED]) if actions.reviews else None
        entries.append(entry)
    return entries


def _capped(actions: Actions, model: Model) -> Ints:
    """Return the actions that the cap is about."""
    if model.spec.budget is not None and actions.spend is not None:
        return np.flatnonzero(actions.spend.any(axis=0))
    return np.array([actions.choices if actions.reviews else model.policy.classes.scored])


@dataclass(frozen=True, eq=False)
class _Counting:
    schema: InputSchema
    classes: Classes
    actions: Actions
    capped: Ints

    def of(self, batch: pa.RecordBatch) -> _Sums:
        count, ours = len(self.classes), {x: batch[x] for x in (PERIOD, TURNED_AWAY)}
        rows = with_columns(self.schema.read_labelled(batch), ours)
        rows = valid_rows(self.classes, rows.filter(rows[ACTION].is_valid()))
        if not len(rows):
            return {}
        periods = rows[PERIOD].dictionary_encode()
        self._refuse_many(size := len(periods.dictionary))
        places, labels, acted = (
            np.asarray(x, np.intp) for x in (periods.indices, rows[CLASS], rows[ACTION])
        )
        counts = self.actions.tally(
            labels, acted, rows[WEIGHT].to_numpy(), amounts_of(rows), places, size
        )
        is_kept = np.isin(acted, self.capped)
        sizes = [
            tally(places * count + labels, x, size * count).reshape(size, count, 1)
            for x in (None, is_kept, cells.flags(rows[TURNED_AWAY]), self._spend(acted, rows))
        ]
        return dict(
            zip(
                periods.dictionary.to_pylist(),
                np.concatenate([counts, *sizes], axis=-1),
                strict=True,
            )
        )

    def merge(self, parts: list[_Sums]) -> _Sums:
        total: _Sums = {}
        for part in parts:
            total |= {name: total.get(name, 0) + sums for name, sums in part.items()}
        self._refuse_many(len(total))
        return total

    def _spend(self, acted: Ints, rows: pa.RecordBatch) -> Floats:
        if (table := self.actions.spend) is None:
            return np.zeros(len(rows))
        amounts = amounts_of(rows)
        terms = np.c_[np.ones(len(rows)), np.empty((len(rows), 0)) if amounts is None else amounts]
        return (terms * table.T[acted]).sum(axis=1)

    def _refuse_many(self, periods: int) -> None:
        if periods > (most := min(_MOST_PERIODS, _MOST_NUMBERS // len(self.classes) ** 2)):
            raise DataError(
                f"There are more than {most:,} periods, which is the limit for a report. "
                "Name a column of days for --per, or evaluate fewer rows."
            )
