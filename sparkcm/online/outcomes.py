"""A stream's running counts, in the form of `Learned.outcomes`."""

from functools import partial

import numpy as np
import pyarrow as pa

from sparkcm.core.arrays import Floats, tally
from sparkcm.core.inputs.score_arrays import as_columns
from sparkcm.core.rules.kinds.class_weights import most_probable
from sparkcm.core.rules.policy import Policy
from sparkcm.learners.online import as_scorer
from sparkcm.online.state import Learned
from sparkcm.rows import Rows
from sparkcm.table.columns import CLASS, SCORES, WEIGHT
from sparkcm.table.kernels import Summary
from sparkcm.table.scores import score_matrix


def with_batch(now: Learned, before: Learned, rows: Rows) -> Floats:
    """Add valid rows, as the state `before` decides them."""
    if before.coefficients is not None:
        rows = as_scorer(before.coefficients).score_rows(rows)
    added = rows.reduce(Summary(partial(_outcomes, before.policy), _summed))

    # A stand-in has become the first of the classes that arrived.
    old, new = before.classes.labels, now.classes.labels
    arrivals = [label for label in new if label not in old]
    moves = np.array([new.index(label if label in new else arrivals[0]) for label in old])
    added[:, 1:3] = moves[added[:, 1:3].astype(int)]
    return _summed([now.outcomes, added])


def _outcomes(policy: Policy, batch: pa.RecordBatch) -> Floats:
    if not len(batch):
        return np.zeros((0, 6))
    count, weights = len(policy.classes), batch[WEIGHT].to_numpy()
    scores = as_columns(score_matrix(batch[SCORES], count), policy.classes.scored)
    decided = policy.decide(scores, np.zeros(len(batch)), None)
    usual = most_probable(count).decide(scores)
    sums = np.ones(len(batch)), weights, weights**2
    return _summed([np.column_stack([batch[CLASS], decided, usual, *sums])])


def _summed(parts: list[Floats]) -> Floats:
    """Add up equal cells.

    Rows of no weight stay apart, so that they count in no class's figures.
    """
    cells = np.vstack(parts)
    keys, places = np.unique(np.c_[cells[:, :3], cells[:, 4] > 0], axis=0, return_inverse=True)
    sums = (tally(places.ravel(), each, len(keys)) for each in cells[:, 3:].T)
    return np.column_stack([keys[:, :3], *sums])
