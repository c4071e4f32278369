"""The kernels that give each row its labels, and the reasons for each."""

from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from sparkcm.core.arrays import Flags, Floats, Ints
from sparkcm.core.errors import OptionError, counted
from sparkcm.core.inputs.sparse_rows import SparseRows
from sparkcm.core.labels import MAX_CLASSES
from sparkcm.core.scores.set_blocks import passing_rows
from sparkcm.learners.scorer import LabelsScorer, PlainScorer, Scorer
from sparkcm.pipeline.label_sets.blocks import SetReader
from sparkcm.pipeline.steps.deciding import BAD_AMOUNT, BAD_GROUP, BAD_INPUTS, TO_REVIEW, Decider
from sparkcm.pipeline.steps.model import Model
from sparkcm.pipeline.steps.reasons import (
    Reasons,
    contributions_for,
    mean_vector,
    strongest_names,
    typical_row,
)
from sparkcm.rows import Mapped, Table
from sparkcm.table import cells
from sparkcm.table.columns import (
    DECISION,
    FEATURES,
    GIVEN_LABELS,
    GROUP,
    OURS,
    REVIEW,
    SCORES,
    with_columns,
)
from sparkcm.table.kernels import rows_at
from sparkcm.table.label_sets import null_rows, true_labels
from sparkcm.table.labels import indices_among
from sparkcm.table.types import named_type
from sparkcm.table.vectors import (
    as_vectors,
    dense_vectors,
    lists,
    offsets_of,
    sparse_rows_of,
    sparse_vectors,
)

_INVALID = "The inputs are missing, out of range or of the wrong length"
_MOST_COUNTED = 1_000  # rows with more labels than this are counted together


@dataclass(frozen=True, eq=False)
class SetDecider(Decider):
    """This decider adds `GIVEN_LABELS`. A row's `DECISION` is their number."""

    scorer: PlainScorer | None = None  # it scores a few rows at a time, since its scores are dense
    keeps_scores: bool = False

    @staticmethod
    def of(model: Model, table: Table | None = None) -> "SetDecider":
        scorer = model.scorer if isinstance(model.scorer, PlainScorer) else None
        return SetDecider(**vars(Decider.of(model, table)), scorer=scorer)

    @property
    def faults(self) -> list[tuple[str, str]]:
        return [(_INVALID, self.schema.origins.values), *super().faults[1:]]

    @property
    def reader(self) -> SetReader:
        """The reader of its scores."""
        return SetReader(self.schema, self.policy.groups, self.scorer)

    def with_probabilities(self) -> "SetDecider":
        if len(self.policy.classes) > MAX_CLASSES:
            raise OptionError(
                f"Probabilities are given for at most {MAX_CLASSES:,} labels, since they are "
                "dense. Ask for the decisions alone."
            )
        return replace(self, keeps_scores=True)

    def scored(self, rows: Mapped, scorer: Scorer | None) -> Mapped:
        return super().scored(rows, None if self.scorer else scorer)

    def decide(self, batch: pa.RecordBatch) -> pa.RecordBatch:
        read = [name for name in (FEATURES, SCORES, GROUP) if name in batch.schema.names]
        parts = [self._decide(piece) for piece in self.reader.pieces(batch.select(read))]
        return with_columns(
            batch, {x: pa.concat_arrays([part[x] for part in parts]) for x in parts[0]}
        )

    def action_counts(self, batch: pa.RecordBatch) -> Ints:
        sizes = np.minimum(batch[DECISION].to_numpy(), _MOST_COUNTED)
        if self.policy.reviews:
            sizes = np.where(cells.flags(batch[REVIEW]) & (sizes >= 0), _MOST_COUNTED + 1, sizes)
        return np.bincount(sizes - BAD_AMOUNT, minlength=_MOST_COUNTED + 2 - BAD_AMOUNT)

    def named_counts(self, sizes: Ints) -> dict[str, int]:
        special = {_MOST_COUNTED: f"{_MOST_COUNTED:,} labels or more", _MOST_COUNTED + 1: TO_REVIEW}
        found = np.flatnonzero(sizes).tolist()
        return {special.get(size, counted(size, "label")): int(sizes[size]) for size in found}

    def prediction_names(self, name: str) -> tuple[str, ...]:
        return tuple(f"{name}_{each}" for each in self.schema.label.parts) or (name,)

    def predictions(self, batch: pa.RecordBatch) -> list[pa.Array]:
        given, null = batch[GIVEN_LABELS], null_rows(batch[GIVEN_LABELS])
        if not self.schema.label.parts:
            return [lists(offsets_of(given), self.labels.take(given.flatten()), null)]
        matrix = np.zeros((len(self.policy.classes), len(batch)), np.int64)
        matrix[given.flatten().to_numpy(), pc.list_parent_indices(given).to_numpy()] = 1
        return [
            pa.array(each, mask=null).cast(named_type(self.label_type or "long")) for each in matrix
        ]

    def probabilities(self, batch: pa.RecordBatch) -> Floats:
        matrix = sparse_rows_of(as_vectors(batch[SCORES])).to_matrix(len(self.policy.classes))
        matrix[batch[DECISION].to_numpy() == BAD_INPUTS] = np.nan
        return matrix

    def _decide(self, piece: pa.RecordBatch) -> dict[str, pa.Array]:
        policy, (scores, checks) = self.policy, self.reader.scores(piece)
        codes = np.where(passing_rows(checks)[0], 0, BAD_INPUTS)
        groups = indices_among(piece[GROUP], policy.groups) if policy.groups else None
        if groups is not None:
            codes[groups < 0], groups = BAD_GROUP, groups.clip(0)
        scores = _only(scores, codes != BAD_INPUTS)
        given = policy.decide_sets(scores, groups)
        labels = _only(given.labels, codes == 0)
        added = {
            DECISION: pa.array(
                np.where(codes < 0, codes, np.diff(labels.offsets)).astype(np.int32)
            ),
            GIVEN_LABELS: lists(labels.offsets, labels.indices, codes < 0),
        }
        if policy.reviews:
            added[REVIEW] = pa.array(given.reviewed)
        if self.keeps_scores and self.scorer:
            added[SCORES] = dense_vectors(scores.to_matrix(len(policy.classes)))
        elif SCORES in piece.schema.names:
            added[SCORES] = (
                sparse_vectors(scores, len(policy.classes)) if self.keeps_scores else piece[SCORES]
            )
        return added


@dataclass(frozen=True, eq=False)
class SetReasons(Reasons):
    """Each reason is a list, with an entry such as "sport: title" for each label that was given."""

    usual_row: pa.StructArray | None = None  # what the columns' pushes are measured from

    @staticmethod
    def of(model: Model, count: int) -> "SetReasons | None":
        if (contributions := contributions_for(model, count)) is None:
            return None
        usual, encoder = None, contributions.encoder
        if not encoder.is_lone_vector:
            means = ((model.report and model.report.get("reference")) or {}).get("feature_means")
            usual = mean_vector(encoder, means) if means else typical_row(encoder)
        return SetReasons(contributions, model.policy, int(count), usual)

    def add(self, batch: pa.RecordBatch) -> pa.RecordBatch:
        given, scorer = true_labels(batch, GIVEN_LABELS), self.contributions.scorer
        assert isinstance(scorer, LabelsScorer)
        owners, found = given.row_numbers(), np.full((len(given.indices), self.count), None)
        for label in np.unique(given.indices).tolist():
            own = replace(self.contributions, scorer=scorer.of_label(label))
            if self.usual_row is not None:
                own = replace(own, term_means=own.means_of(self.usual_row, np.ones(1)))
            rows = owners[is_own := given.indices == label]
            ends = np.ones_like(rows), np.zeros_like(rows)
            found[is_own] = strongest_names(own, rows_at(batch, rows), *ends, self.count)
        null = null_rows(batch[GIVEN_LABELS])
        texts = (self._texts(given, each, null) for each in found.T)
        return with_columns(batch, {OURS + x: y for x, y in zip(self.names, texts, strict=True)})

    def _texts(self, given: SparseRows, names: NDArray[np.object_], null: Flags) -> pa.ListArray:
        reasons, classes = pa.array(names, pa.string()), self.policy.classes
        found = given.where(cells.flags(reasons.is_valid()))
        labels = pa.array(map(classes.name, range(len(classes))), pa.string()).take(found.indices)
        return lists(
            found.offsets, pc.binary_join_element_wise(labels, reasons.drop_null(), ": "), null
        )


def _only(rows: SparseRows, kept: Flags) -> SparseRows:
    """Empty all rows but the `kept`."""
    return rows if kept.all() else rows.where(np.repeat(kept, np.diff(rows.offsets)))
