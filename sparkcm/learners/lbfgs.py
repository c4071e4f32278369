"""L-BFGS for a smooth convex function (Nocedal and Wright 2006, Algorithms 7.4 and 7.5).

SciPy's takes longer to import than a small fit takes, and pays for bounds in every iteration.
"""

from collections import deque
from collections.abc import Callable

import numpy as np

from sparkcm.core.arrays import Floats

_MEMORY, _MOST_BACKTRACKS = 6, 20
_SUFFICIENT_DECREASE, _LEAST_GAIN = 1e-4, 1e-7
_LEAST_NEWTON_GAIN = 2e-5  # a step from the Hessian takes most of what is left to gain


def minimise(
    objective: Callable[[Floats], tuple[float, Floats]],
    point: Floats,
    iterations: int,
    hessian: Callable[[Floats], Floats] | None = None,
    period: int = 1,
) -> Floats:
    """Minimise by L-BFGS. `objective` gives value and gradient; its curvature should be near 1.

    After every `period` iterations, a rough `hessian` becomes the first guess at the curvature.
    """
    value, gradient = objective(point)
    history: deque[tuple[Floats, Floats, float]] = deque(maxlen=_MEMORY)
    inverse = None
    for done in range(iterations):
        if hessian and done and done % period == 0:
            inverse = np.linalg.inv(hessian(point))
        step = _newton_step(gradient, history, inverse)
        for _ in range(_MOST_BACKTRACKS):
            slope, (new_value, new_gradient) = gradient @ step, objective(point + step)
            if new_value <= value + _SUFFICIENT_DECREASE * slope:
                break
            vertex = slope / (2 * (value + slope - new_value))  # of the parabola through both
            step = step * np.clip(np.nan_to_num(vertex), 0.1, 0.5)
        else:
            break
        change, gain = new_gradient - gradient, value - new_value
        point, value, gradient = point + step, new_value, new_gradient
        if gain <= _LEAST_GAIN * max(abs(value), 1):
            break
        if inverse is not None and gain <= _LEAST_NEWTON_GAIN * abs(value):
            break
        if (curvature := float(step @ change)) > 0:
            history.append((step, change, curvature))
    return point


def _newton_step(
    gradient: Floats, history: deque[tuple[Floats, Floats, float]], inverse: Floats | None
) -> Floats:
    """Return the two-loop recursion, over past steps and the changes that they made to the
    gradient.
    """
    direction, sizes = -gradient, []
    for step, change, curvature in reversed(history):
        sizes.append(step @ direction / curvature)
        direction -= sizes[-1] * change
    if inverse is not None:
        direction = inverse @ direction
    if history:
        _, change, curvature = history[-1]
        direction *= curvature / (change @ (change if inverse is None else inverse @ change))
    for (step, change, curvature), size in zip(history, reversed(sizes), strict=True):
        direction += (size - change @ direction / curvature) * step
    return direction
