"""Scored rows with and without a label, for the figures that need none."""

from functools import partial

import pyarrow as pa

from sparkcm.core.labels import Classes
from sparkcm.core.rules.policy import Policy
from sparkcm.core.scores.sampling import Sampling
from sparkcm.core.scores.source import Scores
from sparkcm.pipeline.steps.scores import Surveyed
from sparkcm.rows import Rows
from sparkcm.table.columns import (
    ACTION,
    AMOUNTS,
    BASELINE,
    GROUP,
    ID,
    LABEL,
    SCORES,
    WEIGHT,
    with_columns,
)
from sparkcm.table.labels import indices_among
from sparkcm.table.survey import Origins, weights_of


def scores_of_all(parts: list[tuple[Rows, float]], policy: Policy, origins: Origins) -> Scores:
    """Return every row that the rule can decide, each with the first class in place of its label.

    Each part is of typed rows that have their scores, with a factor on their weights. The
    result is on the last part's engine.
    """
    filled = [rows.map(partial(_filled, policy.classes, factor)) for rows, factor in parts]
    rows = filled[0] if len(filled) == 1 else filled[-1].engine.stack(filled)
    group = origins.group if GROUP in rows.schema.names else None
    surveyed = Surveyed.of(rows.cache().scored(None, origins), group, True, policy.groups)
    return surveyed.scores(policy.classes, Sampling(), policy.is_ordered)


def without_labels(classes: Classes, batch: pa.RecordBatch) -> pa.RecordBatch:
    """Return the rows whose `LABEL` is none of the classes."""
    return batch.filter(indices_among(batch[LABEL], classes.labels) < 0)


def _filled(classes: Classes, factor: float, batch: pa.RecordBatch) -> pa.RecordBatch:
    wanted = SCORES, GROUP, ID, AMOUNTS, ACTION, BASELINE
    kept = batch.select([name for name in wanted if name in batch.schema.names])
    labels = pa.repeat(classes.labels[0], len(batch))
    return with_columns(kept, {LABEL: labels, WEIGHT: weights_of(batch) * factor})
