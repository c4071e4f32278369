"""Class probabilities from a linear model, straight from the uncompacted features."""

from functools import partial, reduce

import numpy as np
from numpy.typing import NDArray
from pyspark.sql import Column

from sparkcm.core.arrays import Floats
from sparkcm.learners.compaction import score_kept
from sparkcm.learners.sparse_rows import SparseRows


def linear_probabilities(
    vectors: Column,
    kept: NDArray[np.int32],
    coefficients: NDArray[np.float64],
    intercepts: NDArray[np.float64],
    unit_rows: bool = False,
    slots: int | None = None,
) -> Column:
    """An array of probabilities for each vector; null for null, and NaN where a margin is.

    `coefficients` has a row for each class and a column for each kept feature. As in MLlib, a
    single row is the log-odds of the second of two classes.
    """
    score = partial(_probabilities, coefficients=coefficients, intercepts=intercepts)
    return score_kept(vectors, kept, unit_rows, score, slots)


def log_odds(factors: Floats, outputs: int) -> NDArray[np.float64]:
    """What to add to the intercepts, to multiply the classes' probabilities by these factors."""
    logs = np.log(np.maximum(factors, 1e-300), dtype=np.float64)
    return logs if outputs > 1 else logs[1:] - logs[0]


@np.errstate(invalid="ignore", over="ignore")
def _probabilities(
    rows: SparseRows, coefficients: NDArray[np.float64], intercepts: NDArray[np.float64]
) -> NDArray[np.float64]:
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
