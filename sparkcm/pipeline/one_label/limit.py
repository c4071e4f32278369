"""A hard cap on the rows that are reviewed, or called positive, in each period."""

import re
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sparkcm.core.arrays import Flags, Ints
from sparkcm.core.errors import DataError, OptionError
from sparkcm.core.inputs.invalid_rows import SKIP_ADVICE
from sparkcm.core.rules.policy import Policy
from sparkcm.core.runtime.hashing import LIMIT, hashed, salted
from sparkcm.pipeline.steps.deciding import BAD_INPUTS
from sparkcm.pipeline.steps.inputs import field_of
from sparkcm.pipeline.steps.model import Model
from sparkcm.pipeline.steps.periods import Periods
from sparkcm.rows import Rows, Table
from sparkcm.table import cells
from sparkcm.table.columns import COPY, DECISION, FEATURES, GAIN, KEY, OURS, REVIEW, with_columns
from sparkcm.table.dates import seconds
from sparkcm.table.keys import content_keys
from sparkcm.table.text_hashing import hashed_texts
from sparkcm.table.vectors import with_nulls

PERIOD = OURS + "period"  # as text; empty where there is none
TURNED_AWAY = OURS + "turned_away"
_LOSS, _TIE = OURS + "loss", OURS + "tie"

_CLOCK = re.compile(r"[ T]\d{1,2}:\d\d.*")


@dataclass(frozen=True)
class Limit:
    """The rows of most gain are kept. Among equals a hash of the whole row decides."""

    most: int
    periods: Periods
    policy: Policy
    seed: int
    skip: bool
    columns: tuple[str, ...]  # the user's

    @staticmethod
    def of(table: Table, model: Model) -> "Limit | None":
        spec, policy = model.spec, model.policy
        if spec.limit is None:
            if spec.per_col:
                raise OptionError("--per needs --limit, to say how many rows each period takes.")
            return None
        if not policy.reviews and len(policy.classes) > 2:
            raise OptionError(
                "A limit caps the rows sent to review, or the positive ones of two classes. "
                f"This rule has {len(policy.classes)} classes and no review. Tune with review_rate."
            )
        column = spec.per_col and field_of(table, spec.per_col, "period").name
        periods = Periods.of(
            table, column or None, None, table.decimal or model.schema.decimal or "."
        )
        names = tuple(name for name in table.rows.schema.names if not name.startswith(OURS))
        return Limit(spec.limit, periods, policy, spec.seed, spec.skip, names)

    def capped(self, decided: Rows) -> Rows:
        """Return the rows in their order, with `PERIOD` and `TURNED_AWAY`."""
        ranked = decided.map(self._with_periods).map(self._ranked)
        return ranked.rank([_LOSS, _TIE]).map(self._cut)

    def _with_periods(self, batch: pa.RecordBatch) -> pa.RecordBatch:
        """Add periods.

        A time stands for its day: in UTC if it is in ISO 8601, or else as written.
        """
        places, names = self.periods.read(batch)
        if self.periods.column and self.periods.every is None:
            has_clock = np.array([bool(_CLOCK.search(name)) for name in names], bool)
            days = np.floor(seconds(pa.array(names, pa.string()).filter(has_clock)) / 86_400)
            for at, day in zip(np.flatnonzero(has_clock), days, strict=True):
                names[at] = (
                    _CLOCK.sub("", names[at])
                    if np.isnan(day)
                    else str(np.datetime64(int(day), "D"))
                )
        if not self.skip and "" in names and "" in np.array(names, object)[places]:
            fault, place = self.periods.fault
            raise DataError(f"{fault} in some rows of {place}. {SKIP_ADVICE}")
        kept = batch.select([name for name in batch.schema.names if name != FEATURES])
        return with_columns(kept, {PERIOD: pa.array(names, pa.string()).take(places)})

    def _ranked(self, batch: pa.RecordBatch) -> pa.RecordBatch:
        """Give the rows that the rule wants their period's `KEY`, and their order."""
        wanted, gains = self._is_wanted(batch), batch[GAIN].to_numpy()
        rows, (keys, ties) = batch.filter(wanted), np.zeros((2, len(batch)), np.int64)
        content = content_keys(self.columns, self.periods.decimal, rows)
        ties[wanted] = hashed(content, salted(self.seed, LIMIT)).view(np.int64)
        keys[wanted] = hashed_texts(rows[PERIOD]).view(np.int64)
        return with_columns(batch, {KEY: pa.array(keys, mask=~wanted), _LOSS: -gains, _TIE: ties})

    def _cut(self, batch: pa.RecordBatch) -> pa.RecordBatch:
        policy, decisions = self.policy, batch[DECISION].to_numpy()
        is_over = batch[COPY].to_numpy() > self.most
        changed: dict[str, Ints | Flags | pa.Array] = {TURNED_AWAY: is_over}
        if policy.reviews:
            changed[REVIEW] = cells.flags(batch[REVIEW]) & ~is_over
        else:  # the reasons were for the other decision
            decisions = np.where(is_over, 1 - policy.classes.scored, decisions)
            reasons = (name for name in batch.schema.names if name.startswith(OURS + "reason_"))
            changed |= {name: with_nulls(batch[name], is_over) for name in reasons}
        changed[DECISION] = np.where(_lacks_period(batch), BAD_INPUTS, decisions).astype(np.int32)
        return with_columns(batch.drop_columns([KEY, COPY, _LOSS, _TIE]), changed)

    def _is_wanted(self, batch: pa.RecordBatch) -> Flags:
        policy = self.policy
        if policy.reviews:
            return cells.flags(batch[REVIEW]) & ~_lacks_period(batch)
        return (batch[DECISION].to_numpy() == policy.classes.scored) & ~_lacks_period(batch)


def _lacks_period(batch: pa.RecordBatch) -> Flags:
    return cells.flags(pc.equal(batch[PERIOD], ""))
