"""One epoch of dual coordinate ascent for logistic regression, compiled by Numba."""

import numpy as np

from sparkcm.core.arrays import Floats, Ints
from sparkcm.core.runtime.compiling import compiled, helper

_MOST_STEPS, _CLOSE_ENOUGH = 30, 1e-2


@compiled(fastmath=True)
def ascend(
    offsets: Ints,
    indices: Ints,
    values: Floats,
    labels: Ints,
    order: Ints,
    pulls: Floats,
    lengths: Floats,
    constant: float,
    beliefs: Floats,
    coefficients: Floats,
    intercepts: Floats,
) -> tuple[float, float]:
    """Give each row in turn its best `beliefs`, and moves the model to match.

    The coefficients are Σ pull × (the label − the belief) × the row. The intercepts are those of a
    feature whose square is `constant`, and `lengths` are squared lengths with it. Returns the sums,
    by pull, of the rows' parts of the duality gap and of their losses.
    """
    classes, outputs = beliefs.shape[1], len(intercepts)
    margins, logs, moves = np.zeros(classes), np.empty(classes), np.empty(classes)
    own = margins[classes - outputs :]  # of two classes, the first's margin stays 0
    moved, flat = moves[classes - outputs :], coefficients.ravel()
    gap = loss = 0.0
    for row in order:
        entries = range(np.uint64(offsets[row]), np.uint64(offsets[row + 1]))
        if outputs == 1:
            margin = intercepts[0]
            for entry in entries:
                margin += flat[np.uint32(indices[entry])] * values[entry]
            own[0] = margin
        else:
            own[:] = intercepts
            for entry in entries:
                feature, value = np.uint32(indices[entry]), values[entry]
                for k in range(outputs):
                    own[k] += coefficients[feature, k] * value

        top, total = margins.max(), 0.0
        for k in range(classes):
            total += np.exp(margins[k] - top)
        normaliser = top + np.log(total)
        loss += pulls[row] * (normaliser - margins[labels[row]])
        for k in range(classes):
            logs[k] = margins[k] - normaliser
            gap += pulls[row] * beliefs[row, k] * (np.log(beliefs[row, k] + 1e-300) - logs[k])
        _best_moves(logs, beliefs[row], pulls[row] * lengths[row] * outputs / classes, moves)
        for k in range(classes):
            beliefs[row, k] += moves[k]
            moves[k] *= -pulls[row]

        for k in range(outputs):
            intercepts[k] += constant * moved[k]
        if outputs == 1:
            move = moved[0]
            for entry in entries:
                flat[np.uint32(indices[entry])] += move * values[entry]
        else:
            for entry in entries:
                feature, value = np.uint32(indices[entry]), values[entry]
                for k in range(outputs):
                    coefficients[feature, k] += moved[k] * value
    return gap, loss


@helper
def _best_moves(logs: Floats, old: Floats, stiffness: float, moves: Floats) -> None:
    """Move to the probabilities q with log q + stiffness × (q − old) = logs + a constant.

    With y = log(stiffness × q) each class has y + exp(y) = its target + that constant, which
    Newton's method solves for all of them together. `logs` is overwritten with the targets.
    """
    classes, scale = len(old), np.log(stiffness + 1e-300)
    for k in range(classes):
        logs[k] += stiffness * old[k] + scale
        moves[k] = np.log(logs[k]) if logs[k] > 1 else logs[k]  # y, from above
    shift = 0.0
    for _ in range(_MOST_STEPS):
        total = slope = largest = 0.0
        for k in range(classes):
            power = np.exp(moves[k])
            step = (logs[k] + shift - moves[k] - power) / (1 + power)
            moves[k] += min(step, 1.0) if moves[k] + step > 0 else step
            total += power * (1 + step)
            slope += power / (1 + power)
            largest = max(largest, abs(step) * min(power, 1.0) / min(stiffness, 1.0))
        change = (stiffness - total) / slope
        shift += change
        if largest < _CLOSE_ENOUGH and abs(change) < _CLOSE_ENOUGH:
            break
    total = 0.0
    for k in range(classes):
        moves[k] = np.exp(moves[k])
        total += moves[k]
    for k in range(classes):
        moves[k] = moves[k] / total - old[k]
