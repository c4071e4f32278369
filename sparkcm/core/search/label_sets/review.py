"""Review for label sets: the rows with the greatest expected loss over their labels are sent."""

from dataclasses import replace

import numpy as np

from sparkcm.core.arrays import Floats, tally
from sparkcm.core.inputs.sparse_rows import rows_of, stacked
from sparkcm.core.metrics.label_sets import SetMetric
from sparkcm.core.rules.kinds.label_thresholds import Doubt, LabelThresholds
from sparkcm.core.scores.set_blocks import SetBlock, SetBlocks
from sparkcm.core.scores.set_survey import SetSurvey

_BINS = 2**14


def choose_doubt(
    metric: SetMetric,
    automatic: LabelThresholds,
    blocks: SetBlocks,
    survey: SetSurvey,
    capacity: float,
    accuracy: float,
) -> Doubt:
    """Price each label's two errors, and find the least loss that is worth a review and has room.

    The prices are the costs. Without costs, they are those for which the `automatic` thresholds
    are best; and in a mean over labels, a label's errors weigh more the rarer it is.
    """
    if metric.costs is not None:
        loss = -metric.sign * metric.costs
        misses, alarms = loss[:, 1, 0] - loss[:, 1, 1], loss[:, 0, 1] - loss[:, 0, 0]
    else:
        cuts = automatic.values.clip(0.01, 0.99)
        sizes = np.maximum(survey.positives / survey.positives.max(), 1e-3)
        misses, alarms = np.array([1 - cuts, cuts]) / (sizes if metric.over == "labels" else 1)
    doubt = Doubt(misses.clip(0), alarms.clip(0), max(abs(metric.fee) / accuracy, 1e-12))
    scale = float(np.minimum(doubt.misses, doubt.alarms).mean()) or 1.0
    edges = scale * np.geomspace(1e-6, 1e4, _BINS)

    def histogram(block: SetBlock) -> Floats:
        return tally(edges.searchsorted(doubt.of(block.scores), "right"), block.weights, _BINS + 1)

    above = np.cumsum(blocks.reduce(histogram, lambda parts: np.sum(parts, axis=0))[::-1])[-2::-1]
    fitting = edges[above <= capacity * survey.weight * (1 + 1e-12)]
    return replace(doubt, cut=max(doubt.cut, float(fitting[0])) if len(fitting) else 1e300)


def after_review(doubt: Doubt, accuracy: float, block: SetBlock) -> SetBlock:
    """Return the rows as a search should see them: those that are corrected score their truth."""
    corrected = block.weights * (doubt.of(block.scores) >= doubt.cut) * accuracy
    sent = np.flatnonzero(corrected)
    rows = block.take(np.r_[np.arange(len(block)), sent])
    return replace(
        rows,
        scores=stacked([block.scores, rows_of(block.truth, sent)]),
        weights=np.r_[block.weights - corrected, corrected[sent]],
    )
