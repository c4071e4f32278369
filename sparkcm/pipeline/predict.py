"""Decisions for new rows, in one pass that also counts them and checks the cells."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pyarrow as pa

from sparkcm.core.arrays import Ints
from sparkcm.core.invalid import settle_faults
from sparkcm.core.notices import Notice
from sparkcm.engines.rows import Mapped, Rows, Table
from sparkcm.pipeline.deciding import BAD_GROUP, Decider, Outputs
from sparkcm.pipeline.drift import Usual
from sparkcm.pipeline.model import Model
from sparkcm.pipeline.reasons import Reasons
from sparkcm.table.columns import DECISION, refuse_existing
from sparkcm.table.kernels import added, together


@dataclass(frozen=True)
class Outcome:
    """What the pass found."""

    decisions: dict[str, int]  # the rows that got each class
    undecided: int
    notices: list[Notice]


def decider_of(model: Model, decimal: str | None = None) -> Decider:
    spec, width = model.spec, model.scorer.width if model.scorer else None
    schema = model.schema.for_file(decimal)
    return Decider(schema, model.policy, width, spec.id_col, spec.seed, model.label_type)


def outputs_of(model: Model, probabilities: bool, reasons: Reasons | None = None) -> Outputs:
    classes = model.policy.classes
    names = (f"p_{classes.name(index)}" for index in range(len(classes)))
    outputs = Outputs(model.spec.prediction_col, tuple(names) if probabilities else ())
    return replace(outputs, reasons=reasons.names) if reasons else outputs


def require_free(names: list[str], outputs: Outputs) -> None:
    refuse_existing(
        names, outputs.prediction, "set predictionCol (--prediction-col) to another name"
    )
    if outputs.probability_vector:
        refuse_existing(names, outputs.probability_vector, "set probabilityCol to another name")
    for name in outputs.probability_columns:
        refuse_existing(names, name, "ask for no probabilities")
    for name in outputs.reasons:
        refuse_existing(names, name, "ask for no reasons")


def decided(rows: Mapped, model: Model, decider: Decider) -> Mapped:
    """Adds `SCORES` and `DECISION`."""
    rows = rows.map(decider.read)
    return (model.scorer.score_rows(rows) if model.scorer else rows).map(decider.decide)


def watched(
    table: Table, model: Model, decider: Decider, usual: Usual
) -> tuple[Rows, Callable[[], Outcome]]:
    """The `decided` rows; and a function, for when they have been read, that may refuse them."""
    classes = model.policy.classes
    checks = decider.schema.cell_counts(False, bool(model.policy.groups), usual.ranges)
    summary = together(checks, added(partial(_decision_counts, len(classes))))
    rows, result = decided(table.rows, model, decider).watch(summary)

    def outcome() -> Outcome:
        cells, counts = result()
        bad_groups, bad_inputs, *sizes = counts.tolist()
        notices = [*usual.judge(decider.schema, cells), *usual.of_decisions(np.array(sizes))]
        undecided = 0
        if bad_inputs or bad_groups:
            faults = dict(zip(decider.faults, (bad_inputs, bad_groups), strict=True))
            undecided = settle_faults(faults, model.spec.skip)
        return Outcome({classes.name(at): n for at, n in enumerate(sizes)}, undecided, notices)

    return rows, outcome


def predict(
    table: Table,
    model: Model,
    write: Callable[[Rows, Callable[[], object]], None],
    probabilities: bool,
    reason_count: int = 0,
) -> Outcome:
    """`write` gets every row with its outputs, and a check to call before it keeps them."""
    decider, reasons = decider_of(model, table.decimal), Reasons.of(model, reason_count)
    outputs = outputs_of(model, probabilities, reasons)
    require_free(table.rows.schema.names, outputs)
    rows, outcome = watched(table, model, decider, Usual.of(model))
    rows = rows.map(reasons.add) if reasons else rows
    rows = rows.map(partial(outputs.add, decider))
    _ = rows.schema  # a missing column shows now, before anything is written
    write(rows, outcome)
    return outcome()


def _decision_counts(classes: int, batch: pa.RecordBatch) -> Ints:
    return np.bincount(batch[DECISION].to_numpy() - BAD_GROUP, minlength=classes - BAD_GROUP)
