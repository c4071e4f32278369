"""From a model's scores to the chance of each class, as the tuning rows bore them out."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from sparkcm.core.arrays import Floats
from sparkcm.core.scores.curve import Bins
from sparkcm.core.scores.platt import Platt, fit_platt
from sparkcm.core.scores.tempering import Tempering

Calibration = Platt | Tempering

_ROWS_FOR_STEPS = 1_000  # of each class; with fewer, isotonic regression fits their noise
_NEAR_CERTAIN = 1e-9


def fit_curve(bins: Bins) -> Platt:
    """For two classes: Platt's curve for few rows, and isotonic regression for many."""
    if bins.evidence.min() < _ROWS_FOR_STEPS:
        return fit_platt(bins, bins.evidence)
    from scipy.optimize import isotonic_regression

    totals = bins.weights.sum(axis=1)
    fit = isotonic_regression(bins.weights[:, 1] / totals, weights=totals)
    starts, ends = fit.blocks[:-1], fit.blocks[1:] - 1
    knots, first = np.unique(np.c_[bins.low[starts], bins.high[ends]], return_index=True)
    return curve_through(knots, fit.x[starts][first // 2])


def curve_through(scores: Floats, chances: Floats) -> Platt:
    chances = chances.clip(_NEAR_CERTAIN, 1 - _NEAR_CERTAIN)
    return Platt(False, scores, np.log(chances / (1 - chances)))


def saved_form(calibration: Calibration) -> dict[str, Any]:
    fields = {name: np.asarray(value).tolist() for name, value in vars(calibration).items()}
    return {"kind": "curve" if isinstance(calibration, Platt) else "tempering", **fields}


def restored(saved: Mapping[str, Any]) -> Calibration:
    if saved["kind"] == "curve":
        return Platt(saved["on_logits"], np.array(saved["knots"]), np.array(saved["log_odds"]))
    return Tempering(saved["power"], np.array(saved["biases"]))


def chances(calibration: Calibration, scores: Floats, scored: int) -> Floats:
    """From a score for each class."""
    if isinstance(calibration, Tempering):
        return calibration.probabilities(scores)
    positive = calibration(scores[:, scored])
    return np.column_stack([1 - positive, positive] if scored else [positive, 1 - positive])
