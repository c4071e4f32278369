"""Normalised gradient ascent on a threshold (Yan, Zhong, Koyejo and Ravikumar 2016)."""

import numpy as np

from sparkcm.core.rules.kinds.threshold import Threshold
from sparkcm.core.search.unconstrained.oracle_problem import CountedMixture, OracleProblem

_STEPS, _FIRST_STEP, _SHRINKAGE = 30, 0.2, 0.7


def gradient_ascent(problem: OracleProblem) -> CountedMixture:
    """From δ = ½, take shrinking steps by the sign of (1 − δ) ∂U/∂TN − δ ∂U/∂TP.

    That is the sign of dU/dδ only if the scores are calibrated, so the best step seen is kept.
    """
    yes, no, cut = problem.scored, 1 - problem.scored, 0.5
    for step in _FIRST_STEP * _SHRINKAGE ** np.arange(_STEPS):
        (counts,) = problem.rough.count([Threshold(cut, yes)])
        gains = problem.gradient(counts)
        by_tp, by_tn = gains[yes, yes] - gains[yes, no], gains[no, no] - gains[no, yes]
        cut = float(np.clip(cut + step * np.sign((1 - cut) * by_tn - cut * by_tp), 0, 1))
    problem.exact.count([problem.baseline, problem.best(problem.rough), Threshold(cut, yes)])
    return problem.best_pure()
