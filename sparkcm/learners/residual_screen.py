"""A quick test of whether trees could find anything that logistic regression has missed."""

import numpy as np

from sparkcm.core.arrays import Floats, Ints, divide, tally

_BINS, _MOST_COLUMNS, _MOST_CLASSES = 32, 100, 3
_FALSE_ALARMS = 0.02
_LEAST_SKILL = 0.03  # the share of the priors' log loss that a model must remove


def misses_something(columns: Floats, probabilities: Floats, labels: Ints, weights: Floats) -> bool:
    """Tell by score tests whether the residuals follow a column's bins, or a product of two.

    It errs towards yes: so too if the tests would be too many, or the model has found so little
    that the label may hang on three columns at once.
    """
    priors = tally(labels, weights) / weights.sum()
    own = probabilities[np.arange(len(labels)), labels].clip(1e-9)
    skill = 1 - (weights @ np.log(own)) / (weights @ np.log(priors[labels]))
    if columns.shape[1] > _MOST_COLUMNS or len(priors) > _MOST_CLASSES or skill < _LEAST_SKILL:
        return True
    bins = np.array([_bins(each) for each in columns.T])
    centred = (bins - bins.mean(axis=1, keepdims=True)).astype(np.float32)
    shapes = np.vstack([centred, np.abs(centred) - np.abs(centred).mean(axis=1, keepdims=True)])
    classes = range(len(priors) == 2, len(priors))
    tests = len(classes) * (len(shapes) ** 2 / 2 + len(bins) * _BINS)
    by_chance = 2 * np.log(tests / _FALSE_ALARMS)
    for each in classes:
        expected = probabilities[:, each]
        residuals = weights * ((labels == each) - expected)
        # Where few rows are of the class, its squared residuals keep one of them from deciding.
        variances = (weights**2 * expected * (1 - expected) + residuals**2) / 2
        sums = [(shapes * residuals.astype(np.float32)) @ shapes.T]
        spreads = [(shapes**2 * variances.astype(np.float32)) @ (shapes**2).T]
        sums += [tally(column, residuals) for column in bins]
        spreads += [tally(column, variances) for column in bins]
        if any(divide(x**2, y).max() > by_chance for x, y in zip(sums, spreads, strict=True)):
            return True
    return False


def _bins(column: Floats) -> Ints:
    """Cut at the quantiles of some of the values. Empty cells get a bin of their own."""
    sample = np.sort(column[:2_000])
    return np.unique(sample[:: len(sample) // _BINS + 1]).searchsorted(column, side="right")
