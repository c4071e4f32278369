"""Logistic regression's settings, and how the pilot's trials decide among them."""

from dataclasses import dataclass

import numpy as np

from sparkcm.learners.penalty_path import PenaltyPath, Scaling
from sparkcm.learners.pilot import Pilot
from sparkcm.learners.training import Judge, TrainingRows

_DEFAULT_STRENGTH = 1.0


@dataclass(frozen=True)
class Settings:
    strength: float  # the penalty on the summed loss; MLlib's regParam is on the mean
    balanced: bool
    scaling: Scaling
    path: PenaltyPath | None = None  # on which they were chosen


def choose_settings(
    rows: TrainingRows, share: float, judge: Judge, scaling: Scaling, strength: float | None
) -> Settings:
    """The penalty and the scaling by held-out log loss; the class weights by the tuned metric.

    `scaling` is the usual one for such features. A given `strength` is kept, and that scaling too.
    """
    balanced = judge.favours_balance
    pilot = Pilot.draw(rows, share)
    if pilot is None:
        return Settings(_DEFAULT_STRENGTH if strength is None else strength, balanced, scaling)
    usual = PenaltyPath.of(pilot, scaling)
    paths = [usual, *(usual.rescalings() if strength is None else ())]
    trials = [each.best_trial(rows.class_weights(balanced), strength) for each in paths]
    path, best = min(zip(paths, trials, strict=True), key=lambda pair: pair[1].loss)

    sizes = rows.census.weights[rows.census.weights > 0]
    if sizes.max() > 1.5 * sizes.min():
        # On sparse features a second path of penalties would cost more than it gains.
        strength = strength if scaling == "standard" else best.strength
        other = path.best_trial(rows.class_weights(not balanced), strength)
        merits = [judge.merit(t.probabilities, t.labels, t.weights) for t in (best, other)]
        # The usual choice for the metric stands unless the other is better beyond the noise.
        if merits[1] > merits[0] + 0.5 * abs(merits[0]) / np.sqrt(len(best.labels)):
            best, balanced = other, not balanced
    return Settings(best.strength, balanced, path.scaling, path)
