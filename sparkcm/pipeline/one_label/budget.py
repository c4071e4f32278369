"""A hard cap on the sum of `spend` in each period, which is a multiple-choice knapsack.

Each row has steps along its convex hull, from its cheapest action up to the one that the rule
wants. Steps are taken in the order of their gain for each unit spent, until one does not fit.
"""

from dataclasses import dataclass
from functools import partial
from math import frexp
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from sparkcm.core.arrays import Flags, Floats, Ints
from sparkcm.core.errors import DataError, OptionError
from sparkcm.core.inputs.score_arrays import as_columns
from sparkcm.core.runtime.hashing import hashed
from sparkcm.pipeline.one_label.cap import LOSS, PERIOD, TIE, Cap
from sparkcm.pipeline.steps.deciding import actions_of
from sparkcm.rows import Rows, collect
from sparkcm.table.columns import COPY, GROUP, KEY, OURS, SCORES, with_columns
from sparkcm.table.labels import indices_among
from sparkcm.table.scores import score_matrix
from sparkcm.table.survey import amounts_of
from sparkcm.table.text_hashing import hashed_texts

_SIZE, _MOST_PERIODS = OURS + "size", 100_000
_UNIT_BITS = 48  # the budget is about 2⁴⁸ units, so that doubles add up whole units exactly
_STEP_BITS, _TINY = 12, 1e-100


class _Steps(NamedTuple):
    """The steps down from each row's action: shape (steps, rows). Spare ones have size 0."""

    lower: Ints  # the action that a step leads down to
    sizes: Floats  # in units of spend
    losses: Floats  # minus its gain for each unit; the last step is the cheapest action's own spend
    ties: Ints


@dataclass(frozen=True, eq=False)
class Budget(Cap):
    """Among steps of equal gain a hash of the whole row decides."""

    most: float
    spend: Floats  # as in `Actions`

    def capped(self, decided: Rows) -> Rows:
        numbered = decided.map(self.with_periods).map(self._keyed).rank([])
        totals = numbered.map(self._as_steps).rank([LOSS, TIE], _SIZE)
        cuts = collect(totals.map(self._first_too_dear), _MOST_PERIODS)
        if len(cuts) > _MOST_PERIODS:
            raise OptionError(
                f"The budget runs out in over {_MOST_PERIODS:,} periods, which is the limit. "
                "Name a coarser column for --per, or decide fewer rows at a time."
            )
        for at in np.flatnonzero(np.isneginf(cuts[LOSS])):
            period = f" in period '{cuts[PERIOD][at]}'" if self.periods[0].column else ""
            raise DataError(
                f"Even the cheapest action for every row spends more than the budget{period}. "
                "Raise the budget, or tune with an action that spends nothing."
            )
        return numbered.map(partial(self._cut, cuts.combine_chunks()))

    @property
    def _unit(self) -> float:
        return 2.0 ** (frexp(max(self.most, _TINY))[1] - _UNIT_BITS)

    @property
    def _room(self) -> float:
        return self.most // self._unit

    def _keyed(self, batch: pa.RecordBatch) -> pa.RecordBatch:
        """Key the rows by their cells, so that copies can be told apart by their number."""
        return with_columns(batch, {KEY: pa.array(self.ties(batch), mask=~self.counts(batch))})

    def _steps(self, rows: pa.RecordBatch) -> _Steps:
        policy, count, each = self.policy, len(self.policy.classes), np.arange(len(rows))
        scores = as_columns(score_matrix(rows[SCORES], count), policy.classes.scored, count)
        groups = indices_among(rows[GROUP], policy.groups) if policy.groups else None
        amounts, action = amounts_of(rows), actions_of(rows, len(policy.decisions)).astype(np.intp)
        if amounts is not None and not len(rows):
            amounts = np.empty((0, len(policy.columns)))
        spent, losses = self._spent(len(rows), amounts), policy.losses(scores, groups, amounts)
        steps, worth = list[tuple[Ints, Floats, Floats]](), np.full(len(rows), -np.inf)
        choices, is_dear = len(policy.decisions), spent > self._room
        while (saved := spent[action, each] - spent[:choices]).max(initial=0) > 0:
            gains = (losses[:choices] - losses[action, each]) / np.maximum(saved, 1)
            # An action that costs more than the whole budget gives way to the best that does not.
            is_barred, fitting = is_dear[action, each], np.where(is_dear, 1e300, losses)[:choices]
            order = np.where(saved > 0, np.where(is_barred, fitting, gains), np.inf)
            lower = np.where((saved > 0).any(axis=0), order.argmin(axis=0), action)
            worth = np.maximum(
                worth, np.where(is_barred, -1e300, order.min(axis=0)).clip(max=1e300)
            )
            steps.append((lower, spent[action, each] - spent[lower, each], -worth))
            action = lower
        steps.append((action, spent[action, each], np.full(len(rows), -np.inf)))
        copies = rows[COPY].to_numpy().astype(np.int64)
        own = hashed(copies, rows[KEY].to_numpy().view(np.uint64)).view(np.int64)
        ties = (own >> _STEP_BITS << _STEP_BITS) + (2**_STEP_BITS - 1 - np.arange(len(steps)))[
            :, None
        ]
        lowers, sizes, prices = map(np.array, zip(*steps, strict=True))
        return _Steps(lowers, sizes, prices + 0.0, ties)

    def _spent(self, rows: int, amounts: Floats | None) -> Floats:
        """Return each action's spend in whole units, rounded up: shape (actions, rows)."""
        spent = np.outer(self.spend[0], np.ones(rows))
        for factors, column in zip(
            self.spend[1:], () if amounts is None else amounts.T, strict=False
        ):
            spent += np.outer(factors, column)
        return np.ceil(spent.clip(0, 4 * max(self.most, _TINY)) / self._unit)

    def _as_steps(self, batch: pa.RecordBatch) -> pa.RecordBatch:
        rows = batch.filter(batch[KEY].is_valid())
        steps = self._steps(rows)
        at = np.nonzero(steps.sizes)
        columns = {KEY: hashed_texts(rows[PERIOD]).view(np.int64)[at[1]], LOSS: steps.losses[at]}
        columns |= {TIE: steps.ties[at], _SIZE: steps.sizes[at]}
        return with_columns(rows.select([PERIOD]).take(at[1]), columns)

    def _first_too_dear(self, steps: pa.RecordBatch) -> pa.RecordBatch:
        before, sizes = steps[COPY].to_numpy(), steps[_SIZE].to_numpy()
        is_first = (before <= self._room) & (before + sizes > self._room)
        return steps.select([PERIOD, LOSS, TIE]).filter(is_first)

    def _cut(self, cuts: pa.Table, batch: pa.RecordBatch) -> pa.RecordBatch:
        places = indices_among(batch[PERIOD], cuts[PERIOD].to_pylist())
        is_over: Flags = (places >= 0) & self.counts(batch)
        steps, at = self._steps(batch.filter(is_over)), places[is_over]
        losses, ties = (cuts[name].to_numpy()[at] for name in (LOSS, TIE))
        is_dropped = (steps.losses > losses) | ((steps.losses == losses) & (steps.ties >= ties))
        actions = actions_of(batch, len(self.policy.decisions)).copy()
        own = actions[is_over]
        for lower, dropped in zip(steps.lower, is_dropped, strict=True):
            own = np.where(dropped, lower, own)
        actions[is_over] = own
        return self.settled(batch.drop_columns([KEY, COPY]), actions)
