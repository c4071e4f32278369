"""A bounded sample of past scores that favours recent ones, to tune a rule on."""

from dataclasses import replace

import numpy as np

from sparkcm.core.arrays import Floats, divide, tally
from sparkcm.core.labels import Classes
from sparkcm.core.scores.array_scores import ArrayScores
from sparkcm.core.scores.blocks import Block

SAMPLE_ROWS, _SAMPLE_SCORES = 100_000, 4_000_000
_FORGOTTEN = 1e-100


def rows_a_class(classes: int, most_rows: int = SAMPLE_ROWS) -> int:
    """Return how many rows of each class the sample keeps."""
    return max(min(most_rows, SAMPLE_ROWS, _SAMPLE_SCORES // classes) // classes, 1)


def fading(rows: float, half_life: float | None) -> float:
    """Return the share of a weight that is left after so many more rows."""
    return 0.5 ** float(rows / (half_life or np.inf))


def faded(sample: Block, factor: float) -> Block:
    sample = replace(sample, weights=sample.weights * factor)
    return sample[np.flatnonzero(sample.weights > _FORGOTTEN)]


def shifted(sample: Block, change: Floats) -> Block:
    """Return the scores as they would have been, had the learner's intercepts made this change
    before.

    Intercepts drift, most of all a rare class's, and a metric with a kink feels that at once.
    """
    scores = sample.scores * np.exp(change - change.max())
    return replace(sample, scores=divide(scores, scores.sum(axis=1, keepdims=True)))


def reweighted(sample: Block, masses: Floats, classes: Classes) -> ArrayScores | None:
    """Scale each class's weights to its mass. Return None if under two classes have any."""
    factors = divide(masses, tally(sample.labels, sample.weights, len(masses)))
    if np.count_nonzero(factors) < 2:
        return None
    weights = sample.weights * factors[sample.labels]
    return ArrayScores.of_valid(sample.scores, sample.labels, weights, classes)
