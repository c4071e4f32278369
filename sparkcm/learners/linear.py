"""The arithmetic of a linear model. No Spark here."""

from functools import reduce

import numpy as np
from numpy.typing import NDArray

from sparkcm.core.arrays import Floats
from sparkcm.learners.sparse_rows import SparseRows


@np.errstate(invalid="ignore", over="ignore")
def linear_probabilities(
    coefficients: NDArray[np.float64], intercepts: NDArray[np.float64], rows: SparseRows
) -> NDArray[np.float64]:
    """Each row's class probabilities; NaN where a margin is.

    `coefficients` has a row for each class and a column for each feature. As in MLlib, a single
    row is the log-odds of the second of two classes.
    """
    # `bincount` and `reduce` add strictly in order. BLAS and `sum` choose an order by the batch's
    # shape, which would move a row's last bit with its neighbours.
    owners = rows.row_numbers()
    margins = [
        np.bincount(owners, rows.values * weights[rows.indices], len(rows)) + intercept
        for weights, intercept in zip(coefficients, intercepts, strict=True)
    ]
    if len(margins) == 1:
        margins.insert(0, np.zeros(len(rows)))
    odds = np.exp(margins - np.max(margins, axis=0))
    return (odds / reduce(np.add, odds)).T


def log_odds(factors: Floats, outputs: int) -> NDArray[np.float64]:
    """What to add to the intercepts, to multiply the classes' probabilities by these factors."""
    logs = np.log(np.maximum(factors, 1e-300), dtype=np.float64)
    return logs if outputs > 1 else logs[1:] - logs[0]
