"""Logistic regression by dual coordinate ascent (Shalev-Shwartz and Zhang 2013).

It has a variable for each row and class, and so suits sparse rows that are outnumbered by their
features. There a dozen epochs do the work of a hundred iterations of L-BFGS.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from sparkcm.core.arrays import Floats, read_only, tally
from sparkcm.learners.examples import Examples
from sparkcm.learners.linear import Linear, prior_intercepts

_FEWEST_EPOCHS, _MOST_EPOCHS, _SMALL_GAP = 3, 30, 0.1
# Under a weak penalty, equal rows of different classes keep the gap open long after the model has
# stopped getting better.
_STALLED = 0.85


class DualObjective:
    """As `Objective`, but the intercepts are drawn to the priors' by a penalty of their own."""

    def __init__(self, blocks: Sequence[Examples], classes: int, damped: bool) -> None:
        """Pose the objective. `damped` penalises common features more, much as tf-idf would."""
        examples = Examples.joined(blocks).as_sparse()
        rows = examples.features
        self._scales = _damping(rows) if damped else np.ones(rows.shape[1])
        if damped:
            values = rows.data * self._scales[rows.indices]
            rows = type(rows)((values, rows.indices, rows.indptr), rows.shape)
        entries = read_only(rows.indices, "i4"), read_only(rows.data, "f8")
        self._rows = read_only(rows.indptr, "i8"), *entries, read_only(examples.labels, "i4")
        self._shares = examples.weights / examples.weights.sum()
        squares = type(rows)((rows.data**2, rows.indices, rows.indptr), rows.shape).sum(axis=1)
        self._constant = float(squares.mean()) / 10 or 1.0
        self._lengths = squares + self._constant
        self._truths = np.eye(classes)[examples.labels]
        self._priors = prior_intercepts(tally(examples.labels, self._shares, classes))
        self._width, self._reg_param = rows.shape[1], 0.0

    def minimum(self, reg_param: float, iterations: int) -> Linear:
        """Minimise, an epoch an iteration. Under a weaker penalty, start from the last minimum."""
        from sparkcm.learners.dual_kernel import ascend

        if reg_param > self._reg_param:
            self._beliefs, self._intercepts = self._truths.copy(), self._priors.copy()
            self._coefficients = np.zeros((self._width, len(self._priors)))
        else:
            kept = reg_param / self._reg_param
            self._beliefs = kept * self._beliefs + (1 - kept) * self._truths
        self._reg_param, random = reg_param, np.random.default_rng(0)
        fixed = self._shares / reg_param, self._lengths, self._constant
        gaps: list[float] = []
        while len(gaps) < min(iterations, _MOST_EPOCHS):
            model = self._beliefs, self._coefficients, self._intercepts
            gap, loss = ascend(*self._rows, random.permutation(len(self._shares)), *fixed, *model)
            gaps.append(gap / max(loss, 1e-300))
            is_stalled = len(gaps) > _FEWEST_EPOCHS and gaps[-1] > _STALLED * gaps[-2]
            if gaps[-1] < _SMALL_GAP or is_stalled:
                break
        return Linear(self._coefficients.T * self._scales, self._intercepts.copy())


def _damping(rows: Any) -> Floats:
    """Return a scale for each feature, which leaves the rows' mean squared length as it was."""
    squares = tally(rows.indices, rows.data**2, rows.shape[1])
    scales = (squares + squares.mean() / 10) ** -0.25
    return scales * np.sqrt(squares.sum() / (squares @ scales**2))
