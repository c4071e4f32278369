"""Calibration for two classes: Platt's logistic curve, which may bend where the rows show it."""

from dataclasses import dataclass

import numpy as np

from sparkcm.core.arrays import Floats
from sparkcm.core.inputs.score_arrays import MAX_PROBABILITY
from sparkcm.core.scores.curve import Bins
from sparkcm.core.scores.newton import Prior, Quadratic, best_supported, minimum

_TAIL = 0.03  # of each end, whose scores count as the last one inside
_KNOTS = np.linspace(0, 1, 9)[1:-1]
_LOOSE, _BEND_SPREADS = 30.0, (0.1, 0.3, 1.0)


@dataclass(frozen=True, eq=False)
class Platt:
    """The log-odds of the positive class, linear between knots and level beyond them."""

    on_logits: bool  # or else on the scores as they are
    knots: Floats
    log_odds: Floats

    def __call__(self, scores: Floats) -> Floats:
        return _logistic(np.interp(_scale(scores, self.on_logits), self.knots, self.log_odds))

    def expected(self, bins: Bins) -> Bins:
        """Return the same bins, with each one's weight shared between the classes as the curve
        says.
        """
        probabilities = self(bins.middles)[:, None]
        weights = bins.weights.sum(axis=1, keepdims=True) * np.hstack(
            [1 - probabilities, probabilities]
        )
        return Bins(bins.low, bins.high, weights, bins.rows)

    def score_at(self, probability: float | None, low: float, high: float) -> float:
        """Return the score in this range that has most nearly this probability; or its middle."""
        start, end = _scale(np.array([low, high]), self.on_logits).tolist()
        places = np.linspace(start / 2, end / 2, 101) * 2
        if probability is not None:
            errors = np.abs(_logistic(np.interp(places, self.knots, self.log_odds)) - probability)
            places = places[errors == errors.min()]
        place = places[0] / 2 + places[-1] / 2
        return float(_logistic(place) if self.on_logits else place)


def fit_platt(bins: Bins, class_rows: Floats) -> Platt:
    """Fit Platt's curve. `class_rows` says how many rows' worth of evidence each side is."""
    on_logits = bool(bins.low[0] >= 0 and bins.high[-1] <= MAX_PROBABILITY)
    totals, scores = bins.weights.sum(axis=0), _scale(bins.middles, on_logits)
    shares = bins.weights / totals
    ranks = np.cumsum(shares.mean(axis=1))  # with the classes counting alike
    knots = np.unique(scores[ranks.searchsorted(np.r_[_TAIL, _KNOTS, 1 - _TAIL])])
    prior_odds = np.log(totals[1] / totals[0])
    if len(knots) == 1:
        return Platt(on_logits, knots, np.array([prior_odds]))

    halves = knots / 2  # a difference of two scores may overflow
    unit = np.ptp(halves[1:-1] if len(knots) > 3 else halves) / 2

    def basis(values: Floats) -> Floats:
        """Return a line, a constant, and a bend at each inner knot."""
        inside, middle = np.clip(values / 2, *halves[[0, -1]])[:, None], halves[len(knots) // 2]
        bends = np.abs(inside - halves[1:-1]) - np.abs(middle - halves[1:-1])
        return np.c_[(inside - middle) / unit, np.ones(len(values)), bends / unit].clip(-1e3, 1e3)

    # The targets stop a quarter of a row short of 0 and 1, which keeps the fit finite.
    rows, doubt = shares * class_rows, 0.25 / (class_rows + 0.5)
    sizes, positives = rows.sum(axis=1), rows @ [doubt[0], 1 - doubt[1]]
    design = basis(scores)

    def at(point: Floats) -> Quadratic:
        margins = design @ point
        probabilities, loss = (
            _logistic(margins),
            sizes @ np.logaddexp(0, margins) - positives @ margins,
        )
        curvature = (design.T * (sizes * probabilities * (1 - probabilities))) @ design
        return Quadratic(point, loss, (sizes * probabilities - positives) @ design, curvature)

    centre = np.r_[1.0, np.log(class_rows[1] / class_rows[0]), np.zeros(len(knots) - 2)]

    def prior(spread: float) -> Prior:
        return Prior(centre, np.r_[_LOOSE, _LOOSE, np.full(len(knots) - 2, spread)])

    found = minimum(at, at(centre), prior(_BEND_SPREADS[-1]), tolerance=1e-3)
    _, point = best_supported(found, map(prior, _BEND_SPREADS))
    return Platt(on_logits, knots, basis(knots) @ point + prior_odds - centre[1])


def _scale(scores: Floats, on_logits: bool) -> Floats:
    if not on_logits:
        return scores
    inside = scores.clip(1e-16, 1 - 1e-16)  # as near to 0 as a double can be to 1
    return np.log(inside) - np.log1p(-inside)


def _logistic(margins: Floats) -> Floats:
    return np.exp(-np.logaddexp(0, -margins))
