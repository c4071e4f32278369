"""The kernels that turn a row into its decision."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pyarrow as pa

from sparkcm.core.arrays import Floats, Ints
from sparkcm.core.errors import DataError, OptionError, listing
from sparkcm.core.inputs.groups import GROUP_FAULT
from sparkcm.core.inputs.invalid_rows import AMOUNT_FAULT, SKIP_ADVICE
from sparkcm.core.inputs.score_arrays import (
    MAX_PROBABILITY,
    as_columns,
    invalid_scores,
    misfit,
)
from sparkcm.core.rules.policy import Policy
from sparkcm.learners.scorer import Scorer
from sparkcm.pipeline.steps.model import Model
from sparkcm.rows import Mapped, Table
from sparkcm.table import cells, draws
from sparkcm.table.columns import (
    DECISION,
    FEATURES,
    GAIN,
    GROUP,
    OURS,
    REVIEW,
    SCORES,
    column_of,
    refuse_existing,
    where,
    with_columns,
)
from sparkcm.table.label_sets import joined
from sparkcm.table.labels import indices_among, require_group_type
from sparkcm.table.schema import InputSchema
from sparkcm.table.scores import is_one_score, score_matrix
from sparkcm.table.survey import amounts_of
from sparkcm.table.types import named_type
from sparkcm.table.vectors import dense_vectors, with_nulls

# In `DECISION`, for rows that get none.
BAD_INPUTS, BAD_GROUP, BAD_AMOUNT = -1, -2, -3

TO_REVIEW = "(to review)"


@dataclass(frozen=True, eq=False)
class Decider:
    """All of a model that executors need, beside its scorer."""

    schema: InputSchema
    policy: Policy
    width: int | None  # that features must have
    id_column: str | None
    seed: int
    label_type: str | None
    with_gains: bool = False

    @staticmethod
    def of(model: Model, table: Table | None = None) -> "Decider":
        """Return the model's decider, for the way that this table writes numbers and dates."""
        spec, width = model.spec, model.scorer.width if model.scorer else None
        schema = replace(model.schema_for(table), amounts=model.amount_columns)
        is_limited = spec.limit is not None
        return Decider(
            schema, model.policy, width, spec.id_col, spec.seed, model.label_type, is_limited
        )

    def with_probabilities(self) -> "Decider":
        """Return a decider whose rows keep what `probabilities` needs."""
        return self

    def scored(self, rows: Mapped, scorer: Scorer | None) -> Mapped:
        """Add whatever `decide` needs of the scorer."""
        return scorer.score_rows(rows) if scorer else rows

    @property
    def faults(self) -> list[tuple[str, str]]:
        """What is wrong and where, for `BAD_INPUTS`, `BAD_GROUP` and `BAD_AMOUNT`."""
        origins, known = self.schema.origins, listing(self.policy.groups)
        inputs = f"{origins.fault} or the scores do not fit {len(self.policy.classes)} classes,"
        if self.schema.encoder:
            sized = f", or not {self.width:,} in number as in training," if self.width else ""
            inputs = origins.fault + sized
        group = f"{GROUP_FAULT}, or not one that the rule was tuned for ({known}),"
        return [
            (inputs, origins.values),
            (group, origins.group),
            (AMOUNT_FAULT, where(*origins.amounts)),
        ]

    @property
    def refusals(self) -> tuple[str, ...]:
        """All that a lazy `transform` can say of those faults."""
        return tuple(f"{x} in some rows of {place}. {SKIP_ADVICE}" for x, place in self.faults)

    @cached_property
    def labels(self) -> pa.Array:
        labels = pa.array(self.policy.decisions.labels)
        if self.label_type is None or self.policy.named:
            return labels
        wanted = named_type(self.label_type)
        return (labels.cast(pa.string()) if pa.types.is_decimal(wanted) else labels).cast(wanted)

    def read(self, batch: pa.RecordBatch) -> pa.RecordBatch:
        """Add `FEATURES` or `SCORES`, and `GROUP` and `AMOUNTS` if the rule needs them."""
        schema, count = self.schema, len(self.policy.classes)
        columns = schema.read_inputs(batch) | schema.read_amounts(batch)
        if SCORES in columns and not self.policy.has_sets:
            width = len(schema.scores)
            is_one, is_ordered = is_one_score(columns[SCORES].type), self.policy.is_ordered
            fits = (width == 1 or self.policy.takes(width)) and not is_ordered
            if not (self.policy.takes(1) if is_one else fits):
                raise misfit(schema.origins.values, width, count)
        if self.policy.groups:
            if schema.group is None:
                raise OptionError("This rule needs each row's group. Set groupCol.")
            columns |= schema.read_group(batch)
            if columns[GROUP].null_count < len(batch) or not len(batch):
                require_group_type(columns[GROUP].type, self.policy.groups, schema.origins.group)
        return with_columns(batch, columns)

    def decide(self, batch: pa.RecordBatch) -> pa.RecordBatch:
        """Add `DECISION`, which is the automatic one; and any `REVIEW` and `GAIN`."""
        policy, count = self.policy, len(self.policy.classes)
        scores, amounts = score_matrix(batch[SCORES], count), amounts_of(batch)
        decisions = np.where(invalid_scores(scores), BAD_INPUTS, 0).astype(np.int32)
        groups = indices_among(batch[GROUP], policy.groups) if policy.groups else None
        if amounts is not None:
            decisions[~np.isfinite(amounts).all(axis=1)] = BAD_AMOUNT
        if groups is not None:
            decisions[groups < 0] = BAD_GROUP
        drawn = self._draws(batch, scores) if policy.randomized else np.zeros(len(batch))
        valid = slice(None) if not decisions.any() else decisions == 0
        added: dict[str, np.ndarray] = {DECISION: decisions}
        added |= {REVIEW: np.full(len(batch), False)} if policy.reviews else {}
        added |= {GAIN: np.zeros(len(batch))} if self.with_gains else {}
        if len(columns := as_columns(scores[valid], policy.classes.scored, count)):
            rest = _at(groups, valid), _at(amounts, valid)
            decisions[valid] = policy.automatic.decide(columns, drawn[valid], *rest)
            if policy.reviews:
                added[REVIEW][valid] = policy.decide(columns, drawn[valid], *rest) == len(
                    policy.decisions
                )
            if self.with_gains:
                added[GAIN][valid] = policy.gains(columns, *rest)
        return with_columns(batch, added)

    def refuse_invalid(self, batch: pa.RecordBatch) -> pa.RecordBatch:
        if (worst := batch[DECISION].to_numpy().min(initial=0)) < 0:
            raise DataError(self.refusals[-worst - 1])
        return batch

    def action_counts(self, batch: pa.RecordBatch) -> Ints:
        """Count the rows with each fault, and then those with each action."""
        count = len(self.policy.decisions)
        size = count + self.policy.reviews - BAD_AMOUNT
        return np.bincount(actions_of(batch, count) - BAD_AMOUNT, minlength=size)

    def named_counts(self, sizes: Ints) -> dict[str, int]:
        """Name the counts of valid rows that `action_counts` gave."""
        decisions = self.policy.decisions
        names = [*map(decisions.name, range(len(decisions))), TO_REVIEW]
        return dict(zip(names, sizes.tolist(), strict=False))

    def prediction_names(self, name: str) -> tuple[str, ...]:
        """Name the columns that `predictions` gives."""
        return (name,)

    def predictions(self, batch: pa.RecordBatch) -> list[pa.Array]:
        """Return the columns of decisions, in the labels' own type."""
        decisions = np.asarray(batch[DECISION])
        return [self.labels.take(pa.array(decisions, mask=decisions < 0))]

    def probabilities(self, batch: pa.RecordBatch) -> Floats:
        """Return a column for each class; NaN for a row with invalid inputs."""
        classes = self.policy.classes
        scores = score_matrix(batch[SCORES], len(classes))
        scores = np.where(invalid_scores(scores)[:, None], np.nan, scores)
        if self.policy.is_ordered:
            raise DataError(
                "This rule cuts one score, and has no probabilities. Ask for decisions alone."
            )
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

    predictions: tuple[str, ...]  # one, or one for each of several labels
    probability_columns: tuple[str, ...] = ()  # one for each class
    calibrated: tuple[str, ...] = ()  # the same, as a rule with a calibration takes them
    probability_vector: str | None = None
    reasons: tuple[str, ...] = ()  # which `Reasons.add` has put among our columns
    queue: tuple[str, ...] = ()  # review, gain, both or neither
    as_text: bool = False  # for CSV, which has no lists

    @staticmethod
    def of(model: Model, decider: Decider, probabilities: bool) -> "Outputs":
        """Return the columns of a model's decisions, and perhaps one for each probability."""
        classes = model.policy.classes
        names = tuple(f"p_{classes.name(at)}" for at in range(len(classes) if probabilities else 0))
        wanted = {"review": model.policy.reviews, "gain": model.spec.limit is not None}
        queue = tuple(name for name, is_wanted in wanted.items() if is_wanted)
        calibrates = model.policy.pricing and model.policy.pricing.calibration
        calibrated = tuple(f"calibrated_{name}" for name in names if calibrates)
        predictions = decider.prediction_names(model.spec.prediction_col)
        return Outputs(predictions, names, calibrated, queue=queue)

    def require_free(self, names: Sequence[str]) -> None:
        """Refuse to overwrite any of the user's columns."""
        ways_out = {
            "set predictionCol (--prediction-col) to another name": self.predictions,
            "set probabilityCol to another name": filter(None, [self.probability_vector]),
            "ask for no probabilities": (*self.probability_columns, *self.calibrated),
            "keep it under another name": self.queue,
            "ask for no reasons": self.reasons,
        }
        for way_out, ours in ways_out.items():
            for name in ours:
                refuse_existing(names, name, way_out)

    def add(self, decider: Decider, batch: pa.RecordBatch) -> pa.RecordBatch:
        """Add the user's columns, in place of those that the kernels have added."""
        added = dict(zip(self.predictions, decider.predictions(batch), strict=True))
        is_invalid = batch[DECISION].to_numpy() < 0
        added |= {name: with_nulls(batch[OURS + name], is_invalid) for name in self.queue}
        if self.probability_columns or self.probability_vector:
            matrix = decider.probabilities(batch)
            null = np.isnan(matrix[:, 0])
            for name, values in zip(self.probability_columns, matrix.T, strict=False):
                added[name] = pa.array(values, mask=null)
            if self.calibrated and (pricing := decider.policy.pricing):
                columns = pricing.products(np.nan_to_num(matrix), None).T
                for name, values in zip(self.calibrated, columns, strict=True):
                    added[name] = pa.array(values, mask=null)
            if self.probability_vector:
                added = {self.probability_vector: dense_vectors(matrix, null)} | added
        added |= {name: batch[OURS + name] for name in self.reasons}
        if self.as_text:
            truth = {x: batch[x] for x in decider.schema.label.columns if x in batch.schema.names}
            added |= {x: joined(y) for x, y in (truth | added).items() if pa.types.is_list(y.type)}
        theirs = [at for at, name in enumerate(batch.schema.names) if not name.startswith(OURS)]
        return with_columns(batch.select(theirs), added)


def decided(rows: Mapped, model: Model, decider: Decider) -> Mapped:
    """Read, score and decide the rows, lazily."""
    return decider.scored(rows.map(decider.read), model.scorer).map(decider.decide)


def without_features(batch: pa.RecordBatch) -> pa.RecordBatch:
    """Drop `FEATURES`, once the rows have their scores."""
    return batch.drop_columns([FEATURES])


def actions_of(batch: pa.RecordBatch, choices: int) -> Ints:
    """Return `DECISION`, with the index after the automatic `choices` for review."""
    decisions = batch[DECISION].to_numpy()
    if REVIEW not in batch.schema.names:
        return decisions
    return np.where(cells.flags(batch[REVIEW]) & (decisions >= 0), choices, decisions)


def _at(values: np.ndarray | None, rows: slice | np.ndarray) -> np.ndarray | None:
    return None if values is None else values[rows]
