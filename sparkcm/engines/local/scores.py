"""Typed rows in this process, as the core's `Scores`."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sparkcm.core.arrays import Ints
from sparkcm.core.inputs.groups import MAX_GROUPS
from sparkcm.core.labels import Classes, Label
from sparkcm.core.runtime.threads import in_threads
from sparkcm.core.scores.array_scores import ArrayScores
from sparkcm.core.scores.blocks import Block
from sparkcm.core.scores.class_counts import ClassCounts
from sparkcm.core.scores.sampling import Sampling
from sparkcm.table.columns import ACTION, BASELINE, CLASS, GROUP, ID, LABEL, SCORES, with_columns
from sparkcm.table.labels import indices_among
from sparkcm.table.scores import is_one_score, score_matrix
from sparkcm.table.survey import (
    GroupCounts,
    Origins,
    Survey,
    amounts_of,
    group_counts,
    survey_cells,
    valid_rows,
    weights_of,
)
from sparkcm.table.vectors import with_nulls

if TYPE_CHECKING:
    from sparkcm.engines.local.rows import LocalRows

_SMALL_LABELS = 128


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
        is_clean = not (class_counts.skipped or class_counts.weightless)
        smallest = np.min_scalar_type(-len(classes))

        def block(batch: pa.RecordBatch) -> Block:
            if is_clean:
                labels = indices_among(batch[LABEL], classes.labels)
                codes = batch[LABEL].indices.to_numpy()
                labels = codes if np.array_equal(codes, labels) else labels  # spares a copy
            else:
                labels = (batch := valid_rows(classes, batch))[CLASS].to_numpy()
            scores = score_matrix(batch[SCORES], len(classes))
            places = indices_among(batch[GROUP], groups) if groups else None
            ids, given, rival = (
                batch[x].to_numpy() if x in batch.schema.names else None
                for x in (ID, ACTION, BASELINE)
            )
            labels = labels.astype(smallest, copy=False)
            amounts = amounts_of(batch)
            return Block(scores, labels, weights_of(batch), places, ids, amounts, given, rival)

        blocks = list(filter(len, in_threads(block, self.rows.batches())))
        return ArrayScores(blocks, classes, class_counts, groups, sampling)


def with_coded_labels(batch: pa.RecordBatch) -> pa.RecordBatch:
    """Encode the labels as a dictionary, so that they take a byte a row and are looked up once."""
    labels = batch[LABEL]
    if labels.type == pa.int64() and not labels.null_count and _are_small(labels.to_numpy()):
        codes, distinct = labels.to_numpy(), pa.array(np.arange(_SMALL_LABELS))
    else:
        coded = labels.dictionary_encode()
        codes, distinct = coded.indices, coded.dictionary
    smallest = pa.from_numpy_dtype(np.min_scalar_type(-max(len(distinct), 1)))
    codes = pc.cast(codes, smallest, safe=False)
    return with_columns(batch, {LABEL: pa.DictionaryArray.from_arrays(codes, distinct, safe=False)})


def _are_small(labels: Ints) -> bool:
    """Tell whether the labels can be their own codes, which spares hashing them."""
    return bool(labels.view(np.uint64).max(initial=0) < _SMALL_LABELS)
