"""SVMperf (Joachims, "A Support Vector Method for Multivariate Performance Measures", ICML 2005).

One slack bounds the loss of the whole labelling, and cutting planes add the labelling that breaks
that bound most.
"""

import numpy as np
from scipy import sparse
from scipy.optimize import minimize

from benchmarks.baselines.rates import of_rates
from sparkcm.core.arrays import Flags, Floats

_TOLERANCE = 1e-3
_GRID = 200


def svmperf(
    features: sparse.csr_array, labels: Flags, metric: str, strength: float, passes: int
) -> Floats:
    """Minimises ‖w‖² / 2 + strength × slack, with at most `passes` planes."""
    signs, model = np.where(labels, 1.0, -1.0), np.zeros(features.shape[1])
    planes, losses, gram = (
        np.zeros((passes + 1, len(model))),
        np.zeros(passes + 1),
        np.zeros((passes + 1,) * 2),
    )
    shares: Floats = np.ones(1)  # plane 0 is the true labelling
    slack = 0.0
    for count in range(1, passes + 1):
        flipped, losses[count] = most_violated(features @ model / len(labels), labels, metric)
        planes[count] = 2 * (signs * flipped) @ features / len(labels)
        if losses[count] - planes[count] @ model <= slack + _TOLERANCE:
            break
        used = slice(count + 1)
        gram[count, used] = gram[used, count] = planes[used] @ planes[count]
        shares = _dual(strength * gram[used, used], losses[used], np.r_[shares, 0])
        model = strength * shares @ planes[used]
        slack = float((losses[used] - planes[used] @ model).max())
    return model


def most_violated(scores: Floats, labels: Flags, metric: str) -> tuple[Flags, float]:
    """The rows to flip that maximise the loss less twice their margins; and that loss.

    For given numbers of each kind of error, the rows with the least margins are flipped. All pairs
    of numbers are tried on small data; on large, a grid that then closes in on its best point.
    """
    orders = [
        np.flatnonzero(side)[np.argsort(s * scores[side])]
        for side, s in ((labels, 1), (~labels, -1))
    ]
    costs = [2 * s * np.r_[0, np.cumsum(scores[o])] for o, s in zip(orders, (1, -1), strict=True)]
    sizes = np.array([len(order) for order in orders])
    low, high = 0 * sizes, sizes
    while True:
        steps = (high - low) // _GRID + 1
        misses, alarms = (np.r_[a:b:step, b] for a, b, step in zip(low, high, steps, strict=True))
        loss = 1 - of_rates(
            metric, 1 - misses[:, None] / sizes[0], 1 - alarms / sizes[1], float(labels.mean())
        )
        gains = loss - costs[0][misses, None] - costs[1][alarms]
        row, column = np.unravel_index(gains.argmax(), gains.shape)
        best = np.array([misses[row], alarms[column]])
        if (steps == 1).all():
            flipped = np.full(len(labels), False)
            flipped[np.r_[orders[0][: best[0]], orders[1][: best[1]]]] = True
            return flipped, float(loss[row, column])
        low, high = np.maximum(best - 2 * steps, 0), np.minimum(best + 2 * steps, sizes)


def _dual(gram: Floats, losses: Floats, start: Floats) -> Floats:
    return minimize(
        lambda shares: (shares @ gram @ shares / 2 - losses @ shares, gram @ shares - losses),
        start,
        jac=True,
        method="SLSQP",
        bounds=[(0, 1)] * len(start),
        constraints={"type": "eq", "fun": lambda shares: shares.sum() - 1, "jac": np.ones_like},
        options={"ftol": 1e-9, "maxiter": 60},
    ).x
