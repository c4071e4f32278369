"""The kernels that give each row its labels, and `predict`, which counts them as it goes."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sparkcm.core.errors import DataError, OptionError, counted
from sparkcm.core.invalid import SKIP_ADVICE, settle_faults
from sparkcm.core.labels import MAX_CLASSES, spelt
from sparkcm.engines.rows import Mapped, Rows, Table
from sparkcm.multilabel.atoms import Atom, decide
from sparkcm.multilabel.blocks import stacked, valid_rows
from sparkcm.multilabel.columns import Reader
from sparkcm.multilabel.fitting import reader_of, with_sets
from sparkcm.multilabel.policy import SetPolicy, refuse_commas
from sparkcm.pipeline.deciding import Outputs
from sparkcm.pipeline.model import Model
from sparkcm.pipeline.predict import Outcome, require_free
from sparkcm.table import cells
from sparkcm.table.columns import DECISION, OURS, SCORES, refuse_existing, with_columns
from sparkcm.table.kernels import Summary, together
from sparkcm.table.sparse_rows import SparseRows
from sparkcm.table.types import named_type
from sparkcm.table.vectors import dense_vectors, lengths_of, lists, offsets_of

_INVALID = "The inputs are missing, out of range or of the wrong length"


@dataclass(frozen=True, eq=False)
class Decider:
    reader: Reader
    atom: Atom
    outputs: Outputs
    label_type: str | None
    skip: bool
    as_text: bool = False  # for CSV, which has no lists

    @staticmethod
    def of(model: Model, outputs: Outputs, table: Table | None = None) -> "Decider":
        assert isinstance(model.policy, SetPolicy)
        if outputs.probability_columns and len(model.policy.classes) > MAX_CLASSES:
            raise OptionError(
                f"Probabilities are given for at most {MAX_CLASSES:,} labels, since they are "
                "dense. Ask for the decisions alone."
            )
        reader = reader_of(model, table)
        return Decider(reader, model.policy.atom, outputs, model.label_type, model.spec.skip)

    @cached_property
    def names(self) -> list[str]:
        """Of the columns of predictions."""
        name, columns = self.outputs.prediction, self.reader.columns
        return [f"{name}_{each}" for each in columns] if len(columns) > 1 else [name]

    def require_free(self, names: list[str]) -> None:
        require_free(names, replace(self.outputs, prediction=self.names[0]))
        for name in self.names[1:]:
            refuse_existing(names, name, "set predictionCol (--prediction-col) to another name")

    def lazily(self, rows: Mapped) -> Mapped:
        """An invalid row fails the job that reaches it, unless it may be skipped."""
        rows = rows.map(self.decide)
        return (rows if self.skip else rows.map(self._refuse_invalid)).map(self.add_outputs)

    def watched(self, rows: Rows) -> tuple[Rows, Callable[[], Outcome]]:
        """Decided rows; and a function, for when they have been read, that may refuse them."""
        schema = self.reader.schema
        checks = schema.cell_counts(labelled=False, grouped=False)
        sizes = Summary[Counter[int]](_sizes, lambda parts: sum(parts, Counter[int]()))
        rows, result = rows.map(self.decide).watch(together(checks, sizes))

        def outcome() -> Outcome:
            found, counts = result()
            notices = schema.judge(found)
            undecided = settle_faults({(_INVALID, schema.origins.values): counts[-1]}, self.skip)
            by_size = {counted(size, "label"): n for size, n in sorted(counts.items()) if size >= 0}
            return Outcome(by_size, undecided, notices)

        return rows, outcome

    def decide(self, batch: pa.RecordBatch) -> pa.RecordBatch:
        """Adds `DECISION`, the places of a row's labels or null; and `SCORES`, if wanted."""
        outputs, width = self.outputs, len(self.reader.labels)
        chosen, nulls, matrices = [], [], []
        for piece in self.reader.pieces(pa.record_batch(self.reader.inputs(batch))):
            scores, checks = self.reader.scores(piece)
            valid, _ = valid_rows(checks)
            scores = _only(scores, valid)
            chosen.append(_only(decide(self.atom, scores), valid))
            nulls.append(~valid)
            if outputs.probability_columns or outputs.probability_vector:
                matrices.append(scores.to_matrix(width))
        rows, null = stacked(chosen), np.concatenate(nulls)
        added = {DECISION: lists(rows.offsets, rows.indices, null)}
        if matrices:
            added[SCORES] = dense_vectors(np.concatenate(matrices), null)
        return with_columns(batch, added)

    def add_outputs(self, batch: pa.RecordBatch) -> pa.RecordBatch:
        """In place of the columns that `decide` added."""
        outputs, added = self.outputs, dict[str, pa.Array]()
        null = cells.flags(batch[DECISION].is_null())
        if outputs.probability_vector:
            added[outputs.probability_vector] = batch[SCORES]
        added |= self.predictions(batch)
        if outputs.probability_columns:
            columns = zip(outputs.probability_columns, self.probabilities(batch).T, strict=True)
            added |= {name: pa.array(values, mask=null) for name, values in columns}
        batch = batch.select(
            [at for at, x in enumerate(batch.schema.names) if not x.startswith(OURS)]
        )
        for each in batch.schema if self.as_text else ():
            if each.name == self.reader.columns[0] and pa.types.is_list(each.type):
                added[each.name] = _joined(batch[each.name])
        return with_columns(batch, added)

    def predictions(self, batch: pa.RecordBatch) -> dict[str, pa.Array]:
        decided, null = batch[DECISION], cells.flags(batch[DECISION].is_null())
        if len(self.names) == 1:
            sets = lists(offsets_of(decided), self._labels.take(decided.flatten()), null)
            return {self.names[0]: _joined(sets) if self.as_text else sets}
        matrix = np.zeros((len(self.names), len(batch)), np.int64)
        matrix[decided.flatten().to_numpy(), pc.list_parent_indices(decided).to_numpy()] = 1
        kind = named_type(self.label_type or "long")
        return {
            x: pa.array(y, mask=null).cast(kind) for x, y in zip(self.names, matrix, strict=True)
        }

    def probabilities(self, batch: pa.RecordBatch) -> np.ndarray:
        """A column for each label; NaN for a row with invalid inputs."""
        matrix = SparseRows.from_arrow(batch[SCORES]).to_matrix(len(self.reader.labels))
        matrix[cells.flags(batch[SCORES].is_null())] = np.nan
        return matrix

    @cached_property
    def _labels(self) -> pa.Array:
        labels = pa.array(self.reader.labels)
        return labels.cast(named_type(self.label_type)) if self.label_type else labels

    def _refuse_invalid(self, batch: pa.RecordBatch) -> pa.RecordBatch:
        if batch[DECISION].null_count:
            where = self.reader.schema.origins.values
            raise DataError(f"{_INVALID} in some rows of {where}. {SKIP_ADVICE}")
        return batch


def predict(
    table: Table,
    model: Model,
    write: Callable[[Rows, Callable[[], object]], None],
    probabilities: bool,
    as_text: bool,
) -> Outcome:
    """As `pipeline.predict.predict`. The outcome counts the rows by how many labels they got."""
    table = with_sets(table)
    decider = Decider.of(model, outputs_of(model, probabilities), table)
    decider = replace(decider, as_text=as_text)
    decider.require_free(table.rows.schema.names)
    if as_text and len(decider.names) == 1:
        refuse_commas(decider.reader.labels, "End --out in .parquet.")
    rows, outcome = decider.watched(table.rows)
    rows = rows.map(decider.add_outputs)
    _ = rows.schema  # a missing column shows now, before anything is written
    write(rows, outcome)
    return outcome()


def outputs_of(model: Model, probabilities: bool) -> Outputs:
    names = (f"p_{spelt(label)}" for label in model.policy.classes.labels)
    return Outputs(model.spec.prediction_col, tuple(names) if probabilities else ())


def _only(rows: SparseRows, kept: np.ndarray) -> SparseRows:
    """The other rows are left empty."""
    return rows if kept.all() else rows.where(np.repeat(kept, np.diff(rows.offsets)))


def _sizes(batch: pa.RecordBatch) -> Counter[int]:
    """The rows by their number of labels; −1 for those that are invalid."""
    decided = batch[DECISION]
    sizes = np.where(cells.flags(decided.is_null()), -1, lengths_of(decided))
    return Counter(
        dict(zip(*(x.tolist() for x in np.unique(sizes, return_counts=True)), strict=True))
    )


def _joined(sets: pa.ListArray) -> pa.Array:
    texts = lists(offsets_of(sets), sets.flatten().cast(pa.string()), cells.flags(sets.is_null()))
    return pc.binary_join(texts, ",")
