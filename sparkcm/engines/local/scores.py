"""Typed rows in this process, as the core's `Scores`."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa

from sparkcm.core.groups import MAX_GROUPS
from sparkcm.core.labels import Classes, Label
from sparkcm.core.scores.array_scores import ArrayScores
from sparkcm.core.scores.class_counts import ClassCounts
from sparkcm.engines.rows import Sampling
from sparkcm.table.columns import CLASS, GROUP, SCORES, WEIGHT, with_columns
from sparkcm.table.labels import indices_among
from sparkcm.table.scores import is_one_score, score_matrix
from sparkcm.table.survey import (
    GroupCounts,
    Origins,
    Survey,
    group_counts,
    survey_cells,
    valid_rows,
)
from sparkcm.table.vectors import with_nulls

if TYPE_CHECKING:
    from sparkcm.engines.local.rows import LocalRows


@dataclass(frozen=True)
class LocalScoredRows:
    rows: "LocalRows"
    origins: Origins
    passes: int = 1  # after which they are in memory

    @property
    def group_type(self) -> pa.DataType:
        return self.rows.schema.field(GROUP).type

    @property
    def one_score(self) -> bool:
        return is_one_score(self.rows.schema.field(SCORES).type)

    def group_counts(self) -> GroupCounts:
        return self.rows.reduce(group_counts(MAX_GROUPS))

    def among(self, groups: Sequence[Label]) -> "LocalScoredRows":
        def kernel(batch: pa.RecordBatch) -> pa.RecordBatch:
            is_unseen = indices_among(batch[GROUP], groups) < 0
            return with_columns(batch, {GROUP: with_nulls(batch[GROUP], is_unseen)})

        return replace(self, rows=self.rows.map(kernel))

    def survey(self) -> Survey:
        return Survey.of(self.rows.reduce(survey_cells()), self.origins)

    def scores(
        self,
        survey: Survey,
        classes: Classes,
        class_counts: ClassCounts,
        groups: tuple[Label, ...],
        sampling: Sampling,
    ) -> ArrayScores:
        batches = list(self.rows.map(partial(valid_rows, classes)).batches())
        scores = np.concatenate([score_matrix(each[SCORES], len(classes)) for each in batches])
        labels, weights = (np.concatenate([x[name] for x in batches]) for name in (CLASS, WEIGHT))
        places = None
        if groups:
            places = np.concatenate([indices_among(each[GROUP], groups) for each in batches])
        return ArrayScores(scores, labels, weights, classes, class_counts, groups, places)
