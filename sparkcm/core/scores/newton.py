"""Small penalised likelihood fits, which both kinds of calibration are."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np

from sparkcm.core.arrays import Floats

_MOST_STEPS, _LONGEST_STEP = 30, 3.0


@dataclass(frozen=True, eq=False)
class Quadratic:
    """A negative log likelihood at a point, with its derivatives."""

    point: Floats
    loss: float
    slope: Floats
    curvature: Floats


@dataclass(frozen=True, eq=False)
class Prior:
    """Independent normal laws."""

    centre: Floats
    spreads: Floats

    def penalised(self, here: Quadratic) -> float:
        return float(here.loss + (((here.point - self.centre) / self.spreads) ** 2).sum() / 2)

    def step(self, here: Quadratic) -> tuple[Floats, float]:
        """Return Newton's step, and what it should gain."""
        slope = here.slope + (here.point - self.centre) / self.spreads**2
        step = -np.linalg.solve(here.curvature + np.diag(self.spreads**-2.0), slope)
        return step, float(-slope @ step / 2)

    def evidence(self, here: Quadratic) -> tuple[float, Floats]:
        """Return the log marginal likelihood, by Laplace's method; and the most probable point."""
        step, gain = self.step(here)
        _, volume = np.linalg.slogdet(np.eye(len(step)) + here.curvature * self.spreads**2)
        return gain - self.penalised(here) - volume / 2, here.point + step


def minimum(
    at: Callable[[Floats], Quadratic], here: Quadratic, prior: Prior, tolerance: float
) -> Quadratic:
    """Find the minimum. The first coordinate is a slope, which at most halves in a step."""
    length = 1.0
    for _ in range(_MOST_STEPS):
        step, gain = prior.step(here)
        if gain < tolerance:
            break
        reach = min(
            length, _LONGEST_STEP / np.abs(step).max(), here.point[0] / max(-2 * step[0], 1e-9)
        )
        there = at(here.point + reach * step)
        is_better = prior.penalised(there) < prior.penalised(here)
        here, length = (there, 1.0) if is_better else (here, reach / 3)
    return here


def best_supported(here: Quadratic, priors: Iterable[Prior]) -> tuple[float, Floats]:
    """Return the greatest evidence among these priors, and its point."""
    return max((prior.evidence(here) for prior in priors), key=lambda fit: fit[0])
