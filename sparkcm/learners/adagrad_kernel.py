"""Logistic regression by AdaGrad, one row at a time, compiled by Numba.

The table has a row for each feature: its weights, their sums of squared gradients, the largest
size that it has lately had (0 if never seen), and its place among the centred features (0 if none).
"""

import numpy as np

from sparkcm.core.arrays import Floats, Ints
from sparkcm.core.runtime.compiling import compiled, prefetch

_RATE = 0.7
_DAMPING = 1.0  # in typical squared values; it keeps a feature's first steps modest
_INTERCEPT_RATE, _INTERCEPT_DAMPING = 0.2, 0.1
_OUTLIER = 8.0  # in standard deviations; a centred value learns as if it were no further out
_RELAXATION = 0.999  # of a feature's scale at each use, so that one outlier does not freeze it
_AHEAD = 64  # entries


@compiled(fastmath=True)
def learn(
    offsets: Ints,
    indices: Ints,
    values: Floats,
    labels: Ints,
    weights: Floats,
    table: Floats,
    intercepts: Floats,
    centring: Floats,
    sizes: Floats,
    scores: Floats,
) -> None:
    """Write each row's probabilities into `scores`, and only then learns from it.

    `centring` has the slot, centre and spread of each centred feature. `sizes` has running sums
    of the rows, their entries and their squared lengths, which set the step.
    """
    outputs, centred = intercepts.shape[1], len(centring)
    mask, last = len(table) - 1, len(indices) - 1
    room = centred  # loops, here and below, compile in half the time that array expressions do
    for row in range(len(labels)):
        room = max(room, centred + offsets[row + 1] - offsets[row])
    slots, xs = np.empty(room, np.uint64), np.empty(room)  # unsigned indices need no sign check
    for at in range(centred):
        slots[at] = centring[at, 0]
    errors, shrinks = np.empty(outputs), np.ones(room)
    for row in range(len(labels)):
        for at in range(centred):
            xs[at] = -centring[at, 1] / centring[at, 2]
        used = centred
        for entry in range(offsets[row], offsets[row + 1]):
            prefetch(table, indices[min(entry + _AHEAD, last)] & mask)
            slot = indices[entry] & mask
            place = int(table[slot, -1]) - 1 if centred else -1
            if place >= 0:
                xs[place] += values[entry] / centring[place, 2]
            else:
                slots[used], xs[used] = slot, values[entry]
                used += 1

        for k in range(outputs):
            margin = intercepts[0, k]
            for at in range(used):
                margin += table[slots[at], k] * xs[at]
            errors[k] = margin

        length = 0.0
        for at in range(used):
            if at < centred:
                xs[at] = min(max(xs[at], -_OUTLIER), _OUTLIER)
            else:  # a feature on a larger scale gets smaller steps
                scale = max(abs(xs[at]), table[slots[at], -2] * _RELAXATION, 1.0)
                table[slots[at], -2], shrinks[at] = scale, 1 / scale
                xs[at] *= shrinks[at]
            length += xs[at] ** 2
        sizes[0] += 1
        sizes[1] += used
        sizes[2] += length

        if outputs == 1:
            errors[0] = scores[row, 1] = 1 / (1 + np.exp(-min(max(errors[0], -40.0), 40.0)))
            scores[row, 0] = 1 - errors[0]
            errors[0] -= labels[row]
        else:
            top, total = errors.max(), 0.0
            for k in range(outputs):
                errors[k] = np.exp(errors[k] - top)
                total += errors[k]
            for k in range(outputs):
                errors[k] = scores[row, k] = errors[k] / total
            errors[labels[row]] -= 1

        rate = _RATE / np.sqrt(sizes[2] / sizes[0] + 1e-12)
        damping = np.float32(_DAMPING * sizes[2] / max(sizes[1], 1.0) + 1e-24)
        for k in range(outputs):
            error = errors[k] * weights[row]
            intercepts[1, k] += error**2
            spread = np.sqrt(intercepts[1, k] + _INTERCEPT_DAMPING)
            intercepts[0, k] -= _INTERCEPT_RATE * error / spread
            for at in range(used):
                slot, slope = slots[at], error * xs[at]
                table[slot, outputs + k] += slope * slope
                spread = np.sqrt(table[slot, outputs + k] + damping)
                table[slot, k] -= rate * shrinks[at] * slope / spread


@compiled(fastmath=True)
def step_threshold(
    scores: Floats, decisions: Ints, cut: float, by_tp: float, by_tn: float, seen: float
) -> float:
    """Take OCMO's step: decide each row by the threshold as it stands, then move that by a sign."""
    for row in range(len(scores)):
        decisions[row] = scores[row] >= cut
        step = 0.1 / np.sqrt(seen + row + 1)
        cut = min(max(cut + step * np.sign((1 - cut) * by_tn - cut * by_tp), 0.0), 1.0)
    return cut
