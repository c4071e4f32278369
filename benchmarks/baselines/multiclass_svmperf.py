"""SVMperf for many classes, the baseline of Narasimhan et al. 2015, for G-, H- and Q-mean.

The model has a column for each class, and a labelling's score is the mean of its rows' scores.
"""

from collections.abc import Callable
from functools import reduce

import numpy as np

from benchmarks.baselines.cutting_planes import Plane, cutting_planes
from sparkcm.core.arrays import Floats, Ints

_Map = Callable[[Floats], Floats]

# The loss, 1 − the metric, is the second function of the classes' mean of the first of each recall.
_LOSSES: dict[str, tuple[_Map, _Map]] = {
    "gmean": (np.log, lambda mean: 1 - np.exp(mean)),
    "hmean": (np.reciprocal, lambda mean: 1 - 1 / mean),
    "qmean": (lambda recalls: (1 - recalls) ** 2, np.sqrt),
}
_CELLS_AT_ONCE = 2**14


def multiclass_svmperf(
    features: Floats, labels: Ints, metric: str, strength: float, most_planes: int
) -> tuple[Floats, bool]:
    """The model, and whether it converged. Each class up to the greatest label must have a row."""
    one_hot = np.eye(labels.max() + 1)
    shape = features.shape[1], len(one_hot)

    def worst_plane(model: Floats) -> Plane:
        scores = features @ model.reshape(shape) / len(labels)
        labelling, loss = most_violated_labelling(scores, labels, metric)
        return (features.T @ (one_hot[labels] - one_hot[labelling])).ravel() / len(labels), loss

    model, converged = cutting_planes(worst_plane, shape[0] * shape[1], strength, most_planes)
    return model.reshape(shape), converged


def most_violated_labelling(scores: Floats, labels: Ints, metric: str) -> tuple[Ints, float]:
    """The labelling with the greatest sum of its loss and its rows' scores; and that loss.

    The loss depends only on how many rows of each class are missed. For given numbers, the rows
    with the least margins are missed, and each goes to its best wrong class.
    """
    is_true = np.eye(scores.shape[1], dtype=bool)[labels]
    wrong = np.where(is_true, -np.inf, scores)
    margins, by_margin = scores[is_true] - wrong.max(axis=1), []
    for members in map(np.flatnonzero, is_true.T):
        by_margin.append(members[np.argsort(margins[members])])
    misses, loss = _worst_misses([np.r_[0, np.cumsum(margins[rows])] for rows in by_margin], metric)
    missed = np.concatenate([rows[:n] for rows, n in zip(by_margin, misses, strict=True)])
    labelling = labels.copy()
    labelling[missed] = wrong[missed].argmax(axis=1)
    return labelling, loss


@np.errstate(divide="ignore")
def _worst_misses(costs: list[Floats], metric: str) -> tuple[Ints, float]:
    """Try all Π (rows + 1) diagonals, where missing n rows of class c costs `costs[c][n]`."""
    term, loss_of = _LOSSES[metric]
    terms = [term(np.linspace(1, 0, len(each))) / len(costs) for each in costs]
    # The grid is too large to hold, so it is a table of the first classes against the others.
    half = len(costs) // 2
    down_terms, across_terms, down_costs, across_costs = (
        reduce(np.add.outer, part).ravel()
        for each in (terms, costs)
        for part in (each[:half], each[half:])
    )
    step = _CELLS_AT_ONCE // len(across_terms) + 1
    best = []
    for start in range(0, len(down_terms), step):
        losses = loss_of(down_terms[start : start + step, None] + across_terms)
        gains = losses - down_costs[start : start + step, None] - across_costs
        cell = gains.argmax()
        best.append((gains.flat[cell], start * len(across_terms) + cell, losses.flat[cell]))
    _, cell, loss = max(best)
    return np.array(np.unravel_index(cell, [len(each) for each in costs])), float(loss)
