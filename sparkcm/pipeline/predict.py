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
from sparkcm.pipeline.deciding import BAD_AMOUNT, Decider, Outputs, actions_of
from sparkcm.pipeline.drift import Usual
from sparkcm.pipeline.limit import Limit
from sparkcm.pipeline.model import Model
from sparkcm.pipeline.reasons import Reasons
from sparkcm.table.columns import refuse_existing
from sparkcm.table.kernels import added, together
from sparkcm.table.schema import InputSchema


@dataclass(frozen=True)
class Outcome:
    """What the pass found."""

    decisions: dict[str, int]  # the rows that got each class, or were sent to review
    undecided: int
    notices: list[Notice]


def schema_for(model: Model, table: Table | None) -> InputSchema:
    """The model's schema, for the way that this table writes numbers and dates."""
    return model.schema.for_file(table.decimal, table.date_orders) if table else model.schema


def decider_of(model: Model, table: Table | None = None) -> Decider:
    spec, width = model.spec, model.scorer.width if model.scorer else None
    schema = replace(schema_for(model, table), amounts=model.policy.columns)
    is_limited = spec.limit is not None
    return Decider(
        schema, model.policy, width, spec.id_col, spec.seed, model.label_type, is_limited
    )


def outputs_of(model: Model, probabilities: bool, reasons: Reasons | None = None) -> Outputs:
    classes = model.policy.classes
    names = (f"p_{classes.name(index)}" for index in range(len(classes)))
    queue = (
        *(["review"] if model.policy.reviews else []),
        *([] if model.spec.limit is None else ["gain"]),
    )
    outputs = Outputs(model.spec.prediction_col, tuple(names) if probabilities else (), queue=queue)
    return replace(outputs, reasons=reasons.names) if reasons else outputs


def require_free(names: list[str], outputs: Outputs) -> None:
    refuse_existing(
        names, outputs.prediction, "set predictionCol (--prediction-col) to another name"
    )
    if outputs.probability_vector:
        refuse_existing(names, outputs.probability_vector, "set probabilityCol to another name")
    for name in outputs.probability_columns:
        refuse_existing(names, name, "ask for no probabilities")
    for name in outputs.queue:
        refuse_existing(names, name, "keep it under another name")
    for name in outputs.reasons:
        refuse_existing(names, name, "ask for no reasons")


def decided(rows: Mapped, model: Model, decider: Decider) -> Mapped:
    """Adds `SCORES`, and what `Decider.decide` does."""
    rows = rows.map(decider.read)
    return (model.scorer.score_rows(rows) if model.scorer else rows).map(decider.decide)


def watched(
    table: Table, model: Model, decider: Decider, usual: Usual, reasons: Reasons | None = None
) -> tuple[Rows, Callable[[], Outcome]]:
    """The `decided` rows, under any limit; and a function, for when they have been read, that may
    refuse them.
    """
    policy, limit = model.policy, Limit.of(table, model)
    checks = decider.schema.cell_counts(False, bool(policy.groups), usual.ranges)
    counting = added(partial(_action_counts, len(policy.classes), policy.reviews))
    rows, result = decided(table.rows, model, decider).watch(together(checks, counting))
    rows = rows.map(reasons.add) if reasons else rows
    if limit:
        rows, capped = limit.capped(rows).watch(counting)

    def outcome() -> Outcome:
        cells, counts = result()
        bad, sizes = np.split(counts, [-BAD_AMOUNT])
        notices = [*usual.judge(decider.schema, cells), *usual.of_decisions(sizes)]
        undecided = 0
        if bad.any():
            faults = dict(zip(decider.faults, bad[::-1].tolist(), strict=True))
            undecided = settle_faults(faults, model.spec.skip)
        if limit:
            bad, sizes = np.split(capped(), [-BAD_AMOUNT])
            undecided = int(bad.sum())
        names = [*map(policy.classes.name, range(len(policy.classes))), "(to review)"]
        return Outcome(dict(zip(names, sizes.tolist(), strict=False)), undecided, notices)

    return rows, outcome


def predict(
    table: Table,
    model: Model,
    write: Callable[[Rows, Callable[[], object]], None],
    probabilities: bool,
    reason_count: int = 0,
) -> Outcome:
    """`write` gets every row with its outputs, and a check to call before it keeps them."""
    decider, reasons = decider_of(model, table), Reasons.of(model, reason_count)
    outputs = outputs_of(model, probabilities, reasons)
    require_free(table.rows.schema.names, outputs)
    rows, outcome = watched(table, model, decider, Usual.of(model), reasons)
    rows = rows.map(partial(outputs.add, decider))
    _ = rows.schema  # a missing column shows now, before anything is written
    write(rows, outcome)
    return outcome()


def _action_counts(classes: int, reviews: bool, batch: pa.RecordBatch) -> Ints:
    """Those of invalid rows come first."""
    size = classes + reviews - BAD_AMOUNT
    return np.bincount(actions_of(batch, classes) - BAD_AMOUNT, minlength=size)
