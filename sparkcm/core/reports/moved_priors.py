"""Have the classes' shares moved since tuning? The probabilities of a period's rows can tell."""

from dataclasses import dataclass

import numpy as np

from sparkcm.core.arrays import Floats, Ints, divide
from sparkcm.core.reports.estimates import PENDING, Sums

_ERRORS = 4  # a gap of so many standard errors is taken as real
_ODDS_FACTOR, _FEWEST_ROWS = 1.25, 100
_MOST_STEPS, _SETTLED = 500, 1e-5


@dataclass(frozen=True, eq=False)
class MovedPriors:
    classes: Ints  # those that moved, the furthest first
    before: Floats
    now: Floats
    counts: Floats | None  # by true class and action, if nothing else changed; None if all is known


def moved_priors(
    sums: Sums, reference: Floats, is_fitted: bool, is_edited: bool
) -> MovedPriors | None:
    """Estimate class shares that have moved.

    Were nothing changed, the mean probabilities would be the class shares of `reference`.

    That has the calibration's rows, by true class and action. If the calibration `is_fitted` to
    them, it has their shares. If the rule `is_edited`, their actions are another rule's.
    """
    expected, known = sums.by_range.sum(axis=0), reference.sum()
    if sums.rows.sum() < _FEWEST_ROWS:
        return None
    priors, rows = reference.sum(axis=1) / known, expected.sum() ** 2 / sums.squares.sum()
    means = expected.sum(axis=(0, 1)) / expected.sum()
    varying = sums.moments.sum(axis=(0, 1)) / expected.sum() - means**2
    varying = np.maximum(varying, _variances(reference.T))
    doubt = varying if is_fitted else priors * (1 - priors)
    is_off = np.abs(means - priors) > _ERRORS * np.sqrt(varying / rows + doubt / known) + 1e-4
    if not is_off.any():
        return None
    if sums.rows[..., PENDING].any():
        counts = _estimated(expected, reference, is_edited)
        shares = counts.sum(axis=1) / counts.sum()
    else:  # the scores raised the question, and the labels settle it
        counts, seen = None, sums.realised[..., 0].sum(axis=(0, 1, 3))
        shares = seen / seen.sum()
    low, high = np.sort([shares * (1 - priors), priors * (1 - shares)], axis=0)
    if not len(moved := np.flatnonzero(is_off & (high > _ODDS_FACTOR * low))):
        return None
    order = np.argsort(-np.abs(shares - priors)[moved], kind="stable")
    return MovedPriors(moved[order], priors, shares, counts)


def _estimated(expected: Floats, reference: Floats, is_edited: bool) -> Floats:
    """Return the counts by true class and action that the probabilities suggest."""
    if len(reference) > 2 and not is_edited:
        # A cell's mean probabilities have moved with the priors, so EM would count the move twice.
        # The reference's own probabilities for each decision have not (Lipton et al. 2018).
        before = divide(reference, reference.sum(axis=0)).T[:, None]
        expected = before * expected.sum(axis=-1, keepdims=True) + 1e-12 * expected
    counts: Floats = shifted(expected, reference.sum(axis=1) / reference.sum()).sum(axis=1).T
    return counts


def shifted(expected: Floats, priors: Floats) -> Floats:
    """Return the expected counts if only the class shares have moved from these `priors`.

    `expected` has the true class last. This is the EM of Saerens et al. (2002), on cells of rows.
    """
    cells = expected.reshape(-1, len(priors))
    sizes, likelihoods = cells.sum(axis=1), divide(cells, priors)
    shares = priors
    for _ in range(_MOST_STEPS):
        scales = sizes / np.maximum(likelihoods @ shares, 1e-12)
        before, shares = shares, shares * (scales @ likelihoods) / sizes.sum()
        if np.abs(shares - before).max() < _SETTLED:
            break
    return (scales[:, None] * likelihoods * before).reshape(expected.shape)


def _variances(counts: Floats) -> Floats:
    """Return, by class, how much its probability varies among cells.

    The true class is the last axis.
    """
    cells = counts.reshape(-1, counts.shape[-1]) / counts.sum()
    squares = divide(cells**2, cells.sum(axis=1, keepdims=True)).sum(axis=0)
    return np.maximum(squares - cells.sum(axis=0) ** 2, 0)
