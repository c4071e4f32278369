"""The one calibrator. Rules with amounts or review decide by it, and `monitor` estimates by it."""

from collections.abc import Callable

import numpy as np

from sparkcm.core.arrays import Floats, divide
from sparkcm.core.inputs.score_arrays import MAX_PROBABILITY
from sparkcm.core.rules.pricing import Calibration, Interpolated, Tempered
from sparkcm.core.scores.curve import FEW_DISTINCT, Bins, fine_bins
from sparkcm.core.scores.platt import fit_platt
from sparkcm.core.scores.source import Scores
from sparkcm.core.scores.tempering import Tempering

FINE_ROWS = 50_000  # up to so many, each distinct score has a bin of its own

_BINS, _KNOTS, _FOLDS = 1_024, 20, 5
_ROWS_A_KNOT = 30  # of the smaller class
_CLEAR_EVIDENCE = 2.0  # in nats, before the scores are changed at all
_RISE = 1e-6  # between level knots, so that no two scores tie

_Fit = Callable[[Bins, Floats], tuple[Floats, Floats]]


def calibration_of(
    scores: Scores, tempering: Tempering | None, seed: int, bins: Bins | None = None
) -> Calibration | None:
    """Return the map from these scores to probabilities; None if they are best taken as they are.

    Two classes get Platt's curve or isotonic regression; `bins` spares a pass for them. More
    classes get the `tempering` that the solver fitted.
    """
    if len(scores.classes) == 2:
        bins = fine_bins(scores.curve(), FINE_ROWS) if bins is None else bins
        return choose_calibration(bins, scores.classes.scored, seed)
    if tempering is None or not tempering.changes_scores:
        return None
    return Tempered(
        tempering.power, tuple(np.exp(tempering.biases - tempering.biases.max()).tolist())
    )


def choose_calibration(bins: Bins, scored: int, seed: int) -> Interpolated | None:
    """Choose the calibration of two classes that has the least log loss in cross-validation."""
    bins = bins.merged(bins.starts(_BINS))
    evidence, fits = bins.evidence, {"platt": _platt, "isotonic": _isotonic}
    losses = dict.fromkeys(fits, 0.0)
    for held_out in _folds(bins, seed):
        rest = Bins(bins.low, bins.high, np.maximum(bins.weights - held_out, 0), bins.rows)
        for name, fit in fits.items():
            if rest.weights.any(axis=0).all():
                knots = _rising(bins, *fit(rest, evidence * (1 - 1 / _FOLDS)))
                losses[name] += _log_loss(np.interp(bins.middles, *knots), held_out)
    best = min(losses, key=losses.__getitem__)
    # A row of the scarcer kind stands for this much weight.
    nat = float((bins.weights.sum(axis=0) / evidence)[evidence.argmin()])
    as_given = _log_loss(bins.middles, bins.weights) if _are_probabilities(bins) else np.inf
    if as_given <= losses[best] + _CLEAR_EVIDENCE * nat:
        return None
    scores, probabilities = _rising(bins, *fits[best](bins, evidence))
    return Interpolated(best, tuple(scores.tolist()), tuple(probabilities.tolist()), scored)


def _folds(bins: Bins, seed: int) -> Floats:
    """Return each fold's weight in each bin. Few bins may be a table of counts."""
    rows = np.maximum(bins.rows, bins.weights * (len(bins) <= FEW_DISTINCT)).round()
    drawn = np.random.default_rng(seed).multinomial(rows.astype(np.int64), [1 / _FOLDS] * _FOLDS)
    return np.moveaxis(drawn, -1, 0) * divide(bins.weights, rows)


def _platt(bins: Bins, class_rows: Floats) -> tuple[Floats, Floats]:
    scores = bins.middles[bins.starts(_KNOTS + 1)[len(bins) > _KNOTS + 1 :]]
    return scores, fit_platt(bins, class_rows)(scores)


def _isotonic(bins: Bins, class_rows: Floats) -> tuple[Floats, Floats]:
    """Fit isotonic regression, with a knot at the centre of each step (Oron and Flournoy 2017)."""
    from scipy.optimize import isotonic_regression

    starts = bins.starts(int(np.clip(class_rows.min() // _ROWS_A_KNOT, 3, _KNOTS)))
    weights, shares = np.add.reduceat(bins.weights, starts), bins.weights.sum(axis=1)
    sums = np.add.reduceat(shares / shares.sum() * bins.middles, starts)
    sums, weights = sums[weights.any(axis=1)], weights[weights.any(axis=1)]
    sizes = weights.sum(axis=1)
    doubted = weights + weights.sum(axis=0) / class_rows / 4  # keeps clear of 0 and 1
    fitted = isotonic_regression(doubted[:, 1] / doubted.sum(axis=1), weights=sizes)
    steps = fitted.blocks[:-1]
    return np.add.reduceat(sums, steps) / np.add.reduceat(sizes / sizes.sum(), steps), fitted.x[
        steps
    ]


def _rising(bins: Bins, scores: Floats, probabilities: Floats) -> tuple[Floats, Floats]:
    """Make the knots rise strictly, and over the whole range of the scores."""
    first, last, ends = (
        probabilities[0] * 0.999,
        1 - (1 - probabilities[-1]) * 0.999,
        (bins.low[0], bins.high[-1]),
    )
    if _are_probabilities(bins):  # as the scores go on, but no more than halfway to 0 or 1
        first = max(1 - (1 - probabilities[0]) / max(1 - scores[0], 1e-9), probabilities[0] / 2)
        last = min(probabilities[-1] / max(scores[-1], 1e-9), (1 + probabilities[-1]) / 2)
        ends = 0.0, 1.0
    scores, kept = np.unique(np.r_[scores, ends], return_index=True)
    probabilities = np.maximum.accumulate(np.r_[probabilities, first, last][kept])
    return scores, probabilities * (1 - _RISE * np.arange(len(probabilities))[::-1])


def _log_loss(probabilities: Floats, weights: Floats) -> float:
    inside = probabilities.clip(1e-9, 1 - 1e-9)
    return -float(weights[:, 0] @ np.log1p(-inside) + weights[:, 1] @ np.log(inside))


def _are_probabilities(bins: Bins) -> bool:
    return bool(bins.low[0] >= 0 and bins.high[-1] <= MAX_PROBABILITY)
