"""SVMperf (Joachims, "A Support Vector Method for Multivariate Performance Measures", ICML 2005).

One slack bounds the loss of the whole labelling, and cutting planes add the labelling that breaks
that bound most.
"""

import numpy as np
from scipy import sparse

from benchmarks.baselines.cutting_planes import Plane, cutting_planes
from benchmarks.baselines.rates import of_rates
from sparkcm.core.arrays import Flags, Floats

_GRID = 200


def svmperf(
    features: sparse.csr_array, labels: Flags, metric: str, strength: float, passes: int
) -> Floats:
    """For two classes, with at most `passes` planes."""
    signs = np.where(labels, 1.0, -1.0)

    def worst_plane(model: Floats) -> Plane:
        flipped, loss = most_violated(features @ model / len(labels), labels, metric)
        return 2 * (signs * flipped) @ features / len(labels), loss

    return cutting_planes(worst_plane, features.shape[1], strength, passes)[0]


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
