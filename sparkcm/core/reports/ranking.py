"""How well the scores rank the rows, whatever the rule: the area under the ROC curve."""

import numpy as np

from sparkcm.core.arrays import Floats, tally
from sparkcm.core.scores.blocks import Block
from sparkcm.core.scores.curve import Bins
from sparkcm.core.scores.source import Scores

_MOST_CLASSES = 100
_STEPS = 1_024  # ranges of the score on each side of ½


def auc_of_bins(bins: Bins) -> float | None:
    """Return the ROC area of two classes. Rows of one bin count as tied."""
    return _mean_area(bins.weights.reshape(len(bins), -1, 2).sum(axis=1)[None])


def auc_of_classes(scores: Scores) -> float | None:
    """Return the mean area of each class against the rest, in one pass."""
    if len(scores.classes) > _MOST_CLASSES:
        return None
    return _mean_area(scores.oracle().total(_histograms, "rank the rows"))


def _histograms(block: Block) -> Floats:
    """Return, by class and range of its score, the weight of the other classes' rows, and of its
    own.
    """
    sums = []
    for index, column in enumerate(block.scores.T):
        score = column.clip(0, 1)  # the roots make the ranges narrow where scores pile up
        ranges = ((np.sqrt(score) - np.sqrt(1 - score) + 1) * _STEPS).astype(np.intp)
        sums.append(tally(2 * ranges + (block.labels == index), block.weights, 4 * _STEPS + 2))
    return np.reshape(sums, (block.width, -1, 2))


def _mean_area(weights: Floats) -> float | None:
    """Return the mean area of curves of shape (curves, ascending ranges, 2), to four digits."""
    totals = weights.sum(axis=1, keepdims=True)
    if not (has_both := totals.all(axis=(1, 2))).any():
        return None
    negatives, positives = np.moveaxis(weights[has_both] / totals[has_both], -1, 0)
    beaten = np.cumsum(negatives, axis=1) - negatives / 2
    return round(float((positives * beaten).sum(axis=1).mean()), 4)
