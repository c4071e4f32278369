"""Decisions for new rows, in one pass that also counts them and checks the cells."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from sparkcm.core.inputs.invalid_rows import settle_faults
from sparkcm.core.labels import refuse_commas
from sparkcm.core.notices import Notice
from sparkcm.engines.writing import Output
from sparkcm.files.locations import TABLE_PREFIX
from sparkcm.pipeline.one_label.limit import cap_of
from sparkcm.pipeline.steps.deciding import BAD_AMOUNT, Decider, Outputs, decided
from sparkcm.pipeline.steps.drift import Usual
from sparkcm.pipeline.steps.model import Model
from sparkcm.pipeline.steps.reasons import Reasons
from sparkcm.pipeline.task import task_of
from sparkcm.rows import Rows, Table
from sparkcm.table.kernels import added, together


@dataclass(frozen=True)
class Outcome:
    """What the pass found."""

    decisions: dict[str, int]  # the rows by their class, or by their number of labels
    undecided: int
    notices: list[Notice]


def predict(
    table: Table, model: Model, output: Output, probabilities: bool, reason_count: int = 0
) -> Outcome:
    """Write every row with its decision, and perhaps its probabilities and reasons."""
    task = task_of(model.spec)
    table = task.labelled(table)
    decider, reasons = task.decider(model, table), task.reasons(model, reason_count)
    decider = decider.with_probabilities() if probabilities else decider
    outputs = replace(
        Outputs.of(model, decider, probabilities), reasons=reasons.names if reasons else ()
    )
    outputs.require_free(table.rows.schema.names)
    is_text = output.target.lower().endswith((".csv", ".tsv")) and not output.target.startswith(
        TABLE_PREFIX
    )
    if model.policy.has_sets and is_text:
        outputs = replace(outputs, as_text=True)
        if len(outputs.predictions) == 1 or reasons:
            refuse_commas(model.policy.classes.labels, "End --out in .parquet.")
    rows, outcome = watched(table, model, decider, Usual.of(model), reasons)
    rows = rows.map(partial(outputs.add, decider))
    _ = rows.schema  # working it out shows a missing column now, before anything is written
    output.write(rows, outcome)
    return outcome()


def watched(
    table: Table, model: Model, decider: Decider, usual: Usual, reasons: Reasons | None = None
) -> tuple[Rows, Callable[[], Outcome]]:
    """Return the decided rows, and a function to call once they are read, which may refuse them."""
    policy, cap = model.policy, cap_of(table, model)
    checks = decider.schema.cell_counts(False, bool(policy.groups), usual.ranges)
    counting = added(decider.action_counts)
    rows, result = decided(table.rows, model, decider).watch(together(checks, counting))
    rows = rows.map(reasons.add) if reasons else rows
    if cap:
        rows, capped = cap.capped(rows).watch(counting)

    def outcome() -> Outcome:
        cells, counts = result()
        bad, sizes = np.split(counts, [-BAD_AMOUNT])
        notices = [*usual.judge(decider.schema, cells), *usual.of_decisions(sizes)]
        undecided = 0
        if bad.any():
            faults = dict(zip(decider.faults, bad[::-1].tolist(), strict=True))
            undecided = settle_faults(faults, model.spec.skip)
        if cap:
            bad, sizes = np.split(capped(), [-BAD_AMOUNT])
            undecided = int(bad.sum())
        return Outcome(decider.named_counts(sizes), undecided, notices)

    return rows, outcome
