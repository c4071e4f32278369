"""The sums and figures of a monitored period, for rows that each have a set of labels."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sparkcm.core.arrays import Flags, Floats, Ints
from sparkcm.core.errors import listing
from sparkcm.core.inputs.sparse_rows import rows_with
from sparkcm.core.labels import Label, spelt
from sparkcm.core.notices import Notice
from sparkcm.core.reports.set_periods import SetPeriodJudge, SetSums
from sparkcm.pipeline.label_sets.blocks import SetReader
from sparkcm.pipeline.label_sets.deciding import SetDecider
from sparkcm.pipeline.steps.periods import Watching
from sparkcm.table import cells
from sparkcm.table.columns import FEATURES, GROUP, LABEL, SCORES, WEIGHT, columns_of, with_columns
from sparkcm.table.label_sets import null_rows, true_labels
from sparkcm.table.vectors import lists, offsets_of, with_nulls


@dataclass(frozen=True, eq=False)
class SetPeriods:
    """This counts what the calibrated scores expect, and what any labels show.

    A blank cell means that the labels are yet to come. A row that has none is written `[]`.
    """

    reader: SetReader
    judge: SetPeriodJudge
    is_labelled: bool

    @staticmethod
    def of(watching: Watching) -> "SetPeriods":
        """Prepare from the model's report."""
        assert isinstance(watching.decider, SetDecider)
        reference, rows = watching.report.get("reference") or {}, watching.tuning["rows"]
        judge = SetPeriodJudge(watching.model.policy, watching.goal, reference, rows)
        return SetPeriods(watching.decider.reader, judge, watching.is_labelled)

    @property
    def numbers_a_set(self) -> int:
        return self.judge.numbers_a_set

    def unknown_labels(self, batch: pa.RecordBatch) -> tuple[str, Flags]:
        sets, is_blank = self._labels(batch)
        truth = true_labels(pa.record_batch({LABEL: sets}))
        known = listing(map(spelt, self.reader.labels))
        fault = f"A label is neither empty nor one of those known ({known})"
        return fault, (rows_with(truth, truth.indices < 0) | null_rows(sets)) & ~is_blank

    def sums(self, batch: pa.RecordBatch, weights: Floats, sets: Ints, count: int) -> SetSums:
        labels, is_blank = self._labels(batch)
        inputs = [name for name in (FEATURES, SCORES, GROUP) if name in batch.schema.names]
        known = lists(offsets_of(given := with_nulls(labels, is_blank)), given.flatten())
        typed = with_columns(batch.select(inputs), {LABEL: known, WEIGHT: weights})
        parts, start = [], 0
        for block in self.reader.blocks(typed):
            rows, start = slice(start, start + len(block)), start + len(block)
            parts.append(self.judge.sums(block, ~is_blank[rows], sets[rows], count))
        return SetSums.stacked(parts).gathered(np.tile(np.arange(count), len(parts)), count)

    def figures(
        self, sums: SetSums, groups: Sequence[Label]
    ) -> tuple[dict[str, Any], list[Notice]]:
        return self.judge.figures(sums)

    def _labels(self, batch: pa.RecordBatch) -> tuple[pa.ListArray, Flags]:
        """Return the places of each row's labels, and mark the rows where they are yet to come."""
        schema = self.reader.schema
        if not self.is_labelled:
            return pa.nulls(len(batch), pa.list_(pa.int32())), np.full(len(batch), True)
        columns = columns_of(batch, schema.label.columns, "label")
        blanks = [
            cells.flags(pc.equal(cells.trimmed(x), "")) if x.type == pa.string() else null_rows(x)
            for x in columns
        ]
        return schema.label.read(batch, schema.decimal or "."), np.all(blanks, axis=0)
