"""The kernels that turn a row into its decision."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa

from sparkcm.core.arrays import Floats, Ints
from sparkcm.core.errors import DataError, OptionError, listing
from sparkcm.core.groups import GROUP_FAULT
from sparkcm.core.invalid import SKIP_ADVICE
from sparkcm.core.rules.policy import Policy
from sparkcm.core.scores.matrix import (
    MAX_PROBABILITY,
    as_columns,
    invalid_scores,
    misfit,
)
from sparkcm.table import draws
from sparkcm.table.columns import DECISION, FEATURES, GROUP, OURS, SCORES, column_of, with_columns
from sparkcm.table.labels import indices_among, require_group_type
from sparkcm.table.schema import InputSchema
from sparkcm.table.scores import is_one_score, score_matrix
from sparkcm.table.types import named_type
from sparkcm.table.vectors import dense_vectors

# In `DECISION`, for rows that get none.
BAD_INPUTS, BAD_GROUP = -1, -2


@dataclass(frozen=True, eq=False)
class Decider:
    """All of a model that executors need, beside its scorer."""

    schema: InputSchema
    policy: Policy
    width: int | None  # that features must have
    id_column: str | None
    seed: int
    label_type: str | None

    @property
    def faults(self) -> list[tuple[str, str]]:
        """What is wrong and where, for `BAD_INPUTS` and then for `BAD_GROUP`."""
        origins, known = self.schema.origins, listing(self.policy.groups)
        inputs = f"{origins.fault} or the scores do not fit {len(self.policy.classes)} classes,"
        if self.schema.encoder:
            sized = f", or not {self.width:,} in number as in training," if self.width else ""
            inputs = origins.fault + sized
        group = f"{GROUP_FAULT}, or not one that the rule was tuned for ({known}),"
        return [(inputs, origins.values), (group, origins.group)]

    @property
    def refusals(self) -> tuple[str, str]:
        """All that a lazy `transform` can say of those faults."""
        inputs, group = (f"{x} in some rows of {where}. {SKIP_ADVICE}" for x, where in self.faults)
        return inputs, group

    @cached_property
    def labels(self) -> pa.Array:
        labels = pa.array(self.policy.classes.labels)
        if self.label_type is None:
            return labels
        wanted = named_type(self.label_type)
        return (labels.cast(pa.string()) if pa.types.is_decimal(wanted) else labels).cast(wanted)

    def read(self, batch: pa.RecordBatch) -> pa.RecordBatch:
        """Adds `FEATURES` or `SCORES`, and `GROUP` if the rule needs it."""
        schema, count = self.schema, len(self.policy.classes)
        columns = schema.read_inputs(batch)
        if SCORES in columns:
            width = len(schema.scores)
            if width not in (1, count) or (is_one_score(columns[SCORES].type) and count != 2):
                raise misfit(schema.origins.values, width, count)
        if self.policy.groups:
            if schema.group is None:
                raise OptionError("This rule needs each row's group. Set groupCol.")
            columns |= schema.read_group(batch)
            if columns[GROUP].null_count < len(batch) or not len(batch):
                require_group_type(columns[GROUP].type, self.policy.groups, schema.origins.group)
        return with_columns(batch, columns)

    def decide(self, batch: pa.RecordBatch) -> pa.RecordBatch:
        """Adds `DECISION`."""
        policy, scores = self.policy, score_matrix(batch[SCORES], len(self.policy.classes))
        decisions = np.where(invalid_scores(scores), BAD_INPUTS, 0).astype(np.int32)
        groups = indices_among(batch[GROUP], policy.groups) if policy.groups else None
        if groups is not None:
            decisions[groups < 0] = BAD_GROUP
        drawn = self._draws(batch, scores) if policy.randomized else np.zeros(len(batch))
        valid = slice(None) if not decisions.any() else decisions == 0
        columns = as_columns(scores[valid], policy.classes.scored)
        if len(columns):
            decisions[valid] = policy.decide(columns, drawn[valid], _at(groups, valid))
        return with_columns(batch, {DECISION: decisions})

    def refuse_invalid(self, batch: pa.RecordBatch) -> pa.RecordBatch:
        if (worst := batch[DECISION].to_numpy().min(initial=0)) < 0:
            raise DataError(self.refusals[-worst - 1])
        return batch

    def predictions(self, batch: pa.RecordBatch | pa.Table) -> pa.Array:
        decisions = np.asarray(batch[DECISION])
        return self.labels.take(pa.array(decisions, mask=decisions < 0))

    def probabilities(self, batch: pa.RecordBatch) -> Floats:
        """A column for each class; NaN for a row with invalid inputs."""
        classes = self.policy.classes
        scores = score_matrix(batch[SCORES], len(classes))
        scores = np.where(invalid_scores(scores)[:, None], np.nan, scores)
        if ((scores < 0) | (scores > MAX_PROBABILITY)).any():
            raise DataError(
                f"Some scores in {self.schema.origins.values} lie outside [0, 1], so they are not "
                "probabilities. Ask for the decisions alone."
            )
        return as_columns(scores, classes.scored)

    def _draws(self, batch: pa.RecordBatch, scores: Floats) -> Floats:
        ids = column_of(batch, self.id_column, "id") if self.id_column else None
        if encoder := self.schema.encoder:
            return draws.of_features(self.seed, batch[FEATURES], encoder, ids)
        return draws.of_scores(self.seed, scores, ids)


@dataclass(frozen=True)
class Outputs:
    """The columns that a user gets beside their own."""

    prediction: str
    probability_columns: tuple[str, ...] = ()  # one for each class
    probability_vector: str | None = None
    reasons: tuple[str, ...] = ()  # which `Reasons.add` has put among our columns

    @property
    def names(self) -> list[str]:
        return [
            *filter(None, [self.probability_vector]),
            self.prediction,
            *self.probability_columns,
            *self.reasons,
        ]

    def add(self, decider: Decider, batch: pa.RecordBatch) -> pa.RecordBatch:
        """In place of the columns that the kernels have added."""
        added = {self.prediction: decider.predictions(batch)}
        if self.probability_columns or self.probability_vector:
            matrix = decider.probabilities(batch)
            null = np.isnan(matrix[:, 0])
            for name, values in zip(self.probability_columns, matrix.T, strict=False):
                added[name] = pa.array(values, mask=null)
            if self.probability_vector:
                added = {self.probability_vector: dense_vectors(matrix, null)} | added
        added |= {name: batch[OURS + name] for name in self.reasons}
        theirs = [at for at, name in enumerate(batch.schema.names) if not name.startswith(OURS)]
        return with_columns(batch.select(theirs), added)


def _at(values: Ints | None, rows: slice | np.ndarray) -> Ints | None:
    return None if values is None else values[rows]
