"""Do the scores mean what they say? Sums by range of the score, which add up over blocks."""

import numpy as np

from sparkcm.core.arrays import Floats, tally
from sparkcm.core.scores.blocks import Block, Statistic
from sparkcm.core.scores.curve import Bins

# Even in the log-odds, so that the small scores of a rare class are told apart.
_EDGES = 1 / (1 + np.exp(-np.linspace(-7, 7, 21)))
SIZE = 3 * (len(_EDGES) + 1)


def of_block(scored: int, block: Block) -> Floats:
    """Sum the calibration of the positive class's score; or of many classes, the greatest."""
    claimed = np.full(len(block), scored) if block.width == 2 else block.scores.argmax(axis=1)
    scores = block.scores[np.arange(len(block)), claimed]
    return _sums(scores, block.weights, block.weights * (block.labels == claimed))


def of_bins(bins: Bins) -> Floats:
    return _sums(bins.middles, bins.weights.sum(axis=1), bins.weights[:, 1])


def after(statistic: Statistic, scored: int, block: Block) -> Floats:
    """Join another statistic and this one end to end, so that one pass serves both."""
    return np.concatenate([statistic(block).ravel(), of_block(scored, block)])


def points(sums: Floats) -> list[dict[str, float]]:
    return [
        {"score": score / weight, "observed": hits / weight, "weight": weight}
        for weight, score, hits in sums.reshape(3, -1).T.tolist()
        if weight
    ]


def _sums(scores: Floats, weights: Floats, hits: Floats) -> Floats:
    ranges, amounts = np.searchsorted(_EDGES, scores), (weights, weights * scores.clip(0, 1), hits)
    return np.concatenate([tally(ranges, each, SIZE // 3) for each in amounts])
