"""What the hard caps share: a period for each row, and the columns of a row that is turned away."""

import re
from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sparkcm.core.arrays import Flags, Ints
from sparkcm.core.errors import DataError
from sparkcm.core.inputs.groups import BETWEEN_PARTS, as_part
from sparkcm.core.inputs.invalid_rows import SKIP_ADVICE
from sparkcm.core.rules.policy import Policy
from sparkcm.core.runtime.hashing import LIMIT, hashed, salted
from sparkcm.pipeline.steps.deciding import BAD_INPUTS, actions_of
from sparkcm.pipeline.steps.periods import Periods
from sparkcm.rows import Rows
from sparkcm.table import cells
from sparkcm.table.columns import DECISION, FEATURES, OURS, REVIEW, with_columns
from sparkcm.table.dates import seconds
from sparkcm.table.keys import content_keys
from sparkcm.table.vectors import with_nulls

PERIOD = OURS + "period"  # as text; empty where there is none
TURNED_AWAY = OURS + "turned_away"
LOSS, TIE = OURS + "loss", OURS + "tie"  # by which rows are ranked

_CLOCK = re.compile(r"[ T]\d{1,2}:\d\d.*")


@dataclass(frozen=True, eq=False)
class Cap(ABC):
    periods: tuple[Periods, ...]  # it holds for each combination of these
    policy: Policy
    seed: int
    skip: bool
    columns: tuple[str, ...]  # the user's

    @abstractmethod
    def capped(self, decided: Rows) -> Rows:
        """Return the rows in their order, with `PERIOD` and `TURNED_AWAY`."""

    def with_periods(self, batch: pa.RecordBatch) -> pa.RecordBatch:
        parts = [self._period(each, batch) for each in self.periods]
        joined = pc.binary_join_element_wise(*parts, BETWEEN_PARTS)
        kept = batch.select([name for name in batch.schema.names if name != FEATURES])
        return with_columns(kept, {PERIOD: joined.fill_null("")})

    def counts(self, batch: pa.RecordBatch) -> Flags:
        """Mark the rows that have a decision and a period."""
        return (batch[DECISION].to_numpy() >= 0) & cells.flags(pc.not_equal(batch[PERIOD], ""))

    def ties(self, rows: pa.RecordBatch) -> Ints:
        """Return a hash of each whole row."""
        content = content_keys(self.columns, self.periods[0].decimal, rows)
        return hashed(content, salted(self.seed, LIMIT)).view(np.int64)

    def settled(self, batch: pa.RecordBatch, actions: Ints) -> pa.RecordBatch:
        """Give the rows these actions, in place of those that the rule wanted."""
        count, before = len(self.policy.decisions), batch[DECISION].to_numpy()
        decisions = np.where(actions == count, before, actions)
        # The reasons were for the other decision.
        reasons = (name for name in batch.schema.names if name.startswith(OURS + "reason_"))
        changed = {name: with_nulls(batch[name], decisions != before) for name in reasons}
        changed[TURNED_AWAY] = actions != actions_of(batch, count)
        changed |= {REVIEW: actions == count} if self.policy.reviews else {}
        has_period = cells.flags(pc.not_equal(batch[PERIOD], ""))
        changed[DECISION] = np.where(has_period, decisions, BAD_INPUTS).astype(np.int32)
        return with_columns(batch, changed)

    def _period(self, periods: Periods, batch: pa.RecordBatch) -> pa.Array:
        """Read one column of periods, with null where there is none.

        A time stands for its day: in UTC if it is in ISO 8601, or else as written.
        """
        places, names = periods.read(batch)
        if periods.column and periods.every is None:
            has_clock = np.array([bool(_CLOCK.search(name)) for name in names], bool)
            days = np.floor(seconds(pa.array(names, pa.string()).filter(has_clock)) / 86_400)
            for at, day in zip(np.flatnonzero(has_clock), days, strict=True):
                names[at] = (
                    _CLOCK.sub("", names[at])
                    if np.isnan(day)
                    else str(np.datetime64(int(day), "D"))
                )
        if not self.skip and "" in names and "" in np.array(names, object)[places]:
            fault, place = periods.fault
            raise DataError(f"{fault} in some rows of {place}. {SKIP_ADVICE}")
        texts = [(as_part(x) if len(self.periods) > 1 else x) if x else None for x in names]
        return pa.array(texts, pa.string()).take(places)
