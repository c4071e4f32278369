"""A hard cap on the rows that are reviewed, or called positive, in each period."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from sparkcm.core.errors import OptionError
from sparkcm.pipeline.one_label.budget import Budget
from sparkcm.pipeline.one_label.cap import LOSS, PERIOD, TIE, Cap
from sparkcm.pipeline.steps.deciding import actions_of
from sparkcm.pipeline.steps.inputs import field_of
from sparkcm.pipeline.steps.model import Model
from sparkcm.pipeline.steps.periods import Periods
from sparkcm.rows import Rows, Table
from sparkcm.table.columns import COPY, DECISION, GAIN, KEY, OURS, with_columns
from sparkcm.table.labels import LabelType
from sparkcm.table.text_hashing import hashed_texts


@dataclass(frozen=True, eq=False)
class Limit(Cap):
    """The rows of most gain are kept. Among equals a hash of the whole row decides."""

    most: int

    def capped(self, decided: Rows) -> Rows:
        return decided.map(self.with_periods).map(self._ranked).rank([LOSS, TIE]).map(self._cut)

    def _ranked(self, batch: pa.RecordBatch) -> pa.RecordBatch:
        """Give the rows that the rule wants their period's `KEY`, and their order."""
        policy, count = self.policy, len(self.policy.decisions)
        limited = count if policy.reviews else policy.classes.scored
        wanted = (actions_of(batch, count) == limited) & self.counts(batch)
        rows, (keys, ties) = batch.filter(wanted), np.zeros((2, len(batch)), np.int64)
        keys[wanted], ties[wanted] = hashed_texts(rows[PERIOD]).view(np.int64), self.ties(rows)
        order = {LOSS: -batch[GAIN].to_numpy(), TIE: ties}
        return with_columns(batch, {KEY: pa.array(keys, mask=~wanted), **order})

    def _cut(self, batch: pa.RecordBatch) -> pa.RecordBatch:
        policy, is_over = self.policy, batch[COPY].to_numpy() > self.most
        instead = batch[DECISION].to_numpy() if policy.reviews else 1 - policy.classes.scored
        actions = np.where(is_over, instead, actions_of(batch, len(policy.decisions)))
        return self.settled(batch.drop_columns([KEY, COPY, LOSS, TIE]), actions)


def cap_of(table: Table, model: Model) -> Cap | None:
    """Return the limit or the budget that the options ask for."""
    spec, policy, names = model.spec, model.policy, table.rows.schema.names
    if not spec.is_capped:
        if spec.per_col:
            raise OptionError("--per needs --limit or --budget, to say what each period takes.")
        return None
    decimal, parts = table.decimal or model.schema.decimal or ".", list[str | None]()
    for name in LabelType(spec.per_col).among(names).columns if spec.per_col else ():
        parts.append(field_of(table, name, "period").name)
    periods = tuple(Periods.of(table, each, None, decimal) for each in parts or [None])
    shared = (
        periods,
        policy,
        spec.seed,
        spec.skip,
        tuple(x for x in names if not x.startswith(OURS)),
    )
    if spec.limit is None:
        actions = model.goal.actions(policy.classes, policy.columns)
        if spec.budget is None or actions.spend is None:
            raise OptionError(
                "A budget caps the sum of spend, and this model was tuned without any. "
                "Retune it with --spend ACTION AMOUNT."
            )
        return Budget(*shared, spec.budget, actions.spend)
    if spec.budget is not None:
        raise OptionError("Set limit or budget, not both.")
    if not policy.reviews and (policy.named or len(policy.classes) > 2):
        raise OptionError(
            "A limit caps the rows sent to review, or the positive ones of two classes. This rule "
            f"has {len(policy.decisions)} {policy.decisions.plural} and no review. Tune with "
            "review_rate; or with spend, and set a budget."
        )
    return Limit(*shared, spec.limit)
