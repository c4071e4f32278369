"""The log loss's Hessian on a sample of the rows, which spares L-BFGS most of its iterations."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from sparkcm.core.arrays import Floats, divide
from sparkcm.learners.examples import Examples

_FEWEST_ROWS, _MOST_ROWS = 4_000, 20_000
_MOST_UNKNOWNS, _SHORTEST_PERIOD = 1_500, 8
_DAMPING = 1e-4  # for what the sample lacks, beside curvatures of about 1
_STRIDE = 7_919  # the fraction of a place times this is uniform within any split


def hessian_period(rows: int, unknowns: int) -> int:
    """Return how many iterations cost about twice as much as a Hessian and its inverse."""
    if unknowns > _MOST_UNKNOWNS:
        return 2**31
    cost = unknowns * (_sampled(rows) + 6 * unknowns) / (25 * rows)
    return max(round(cost), _SHORTEST_PERIOD)


def sample_of(blocks: Sequence[Examples], total_weight: float) -> Examples:
    """Draw rows by their weight and their place, and so alike in whatever order they come."""
    unit, parts = total_weight / _sampled(sum(map(len, blocks))), []
    for block in blocks:
        drawn = block[block.places * _STRIDE % 1 < block.weights / unit]
        parts.append(replace(drawn, weights=np.maximum(drawn.weights, unit)))
    return Examples.joined(parts)


def rough_hessian(
    sample: Examples, constant: float, probabilities: Floats, penalty: Floats
) -> Floats:
    """Estimate the Hessian in the intercepts, which multiply `constant`, and the coefficients."""
    outputs, width = len(probabilities), len(penalty) + 1
    roots = divide(sample.weights, sample.weights.sum())[:, None] ** 0.5
    rows = (np.column_stack([np.full(len(sample), constant), sample.features]) * roots).astype("f4")
    products = np.hstack([each[:, None] * rows for each in probabilities.astype("f4")])
    matrix = -(products.T @ products).astype(float)
    for start in range(0, outputs * width, width):
        own = slice(start, start + width)
        matrix[own, own] += products[:, own].T @ rows + np.pad(penalty, (1, 0))
    matrix += _DAMPING * np.diag(1 + matrix.diagonal())
    order = np.argsort(np.arange(len(matrix)) % width > 0, kind="stable")
    return matrix[np.ix_(order, order)]


def _sampled(rows: int) -> int:
    return min(rows, int(np.clip(rows // 8, _FEWEST_ROWS, _MOST_ROWS)))
