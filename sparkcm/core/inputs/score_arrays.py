"""Scores in memory: what shapes they may have, and which rows are valid."""

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from sparkcm.core.arrays import Flags, Floats
from sparkcm.core.errors import DataError, counted

# Rounding can leave a probability a little above 1, most of all in half precision.
MAX_PROBABILITY = 1.001

SCORE_FAULT = (
    "A score is missing, NaN, infinite or named for no class, or a probability is negative or "
    "above 1 (for raw margins, set logits),"
)


def as_numbers(values: ArrayLike) -> Floats:
    """Convert to float64, with NaN for None and for pandas' NA."""
    cells = np.asarray(values)
    if cells.dtype == object:
        cells = np.where(pd.isna(cells), np.nan, cells)
    return cells.astype(np.float64, copy=False)


def as_scores(values: ArrayLike) -> Floats:
    """Return a matrix of float64 with a column for each class, or with one column of two-class
    scores.
    """
    try:
        scores = np.asarray(values)
        if scores.dtype == object and scores.ndim == 1:
            scores = np.array(scores.tolist())  # a pandas column of arrays
        scores = as_numbers(scores)
    except (TypeError, ValueError) as error:
        raise DataError(
            f"The probabilities must be numbers, in rows of equal length ({error})."
        ) from error
    if scores.ndim not in (1, 2):
        raise DataError(f"The probabilities need one or two dimensions, not shape {scores.shape}.")
    return scores[:, None] if scores.ndim == 1 else scores


def misfit(where: str, width: int, classes: int) -> DataError:
    return DataError(
        f"The rule is for {classes} classes, but there are {counted(width, 'score')} a row in "
        f"{where}. Give one probability for each class."
    )


def column_names(values: ArrayLike) -> list[str]:
    """Return the names of a pandas frame's columns, unless they are its default numbering."""
    names = list(getattr(values, "columns", ()))
    return [] if names == list(range(len(names))) else [str(name) for name in names]


def invalid_scores(scores: Floats) -> Flags:
    """Mark invalid rows.

    One score a row may be any finite number; several must be probabilities.
    """
    if scores.shape[1] == 1:
        return ~np.isfinite(scores[:, 0])
    if scores.size and scores.min() >= 0 and scores.max() <= MAX_PROBABILITY:
        return np.full(len(scores), False)
    return np.logical_not(((scores >= 0) & (scores <= MAX_PROBABILITY)).all(axis=1))


def as_columns(scores: Floats, scored: int, classes: int = 2) -> Floats:
    """Return a column for each class.

    One score s stands for s and 1 − s; or, of ordered classes, all.
    """
    if scores.shape[1] > 1:
        return scores
    if classes > 2:
        return np.broadcast_to(scores, (len(scores), classes))
    return np.hstack([1 - scores, scores] if scored else [scores, 1 - scores])
