"""Array types, and the few operations on them that are wanted everywhere."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

Floats = NDArray[np.floating[Any]]
Ints = NDArray[np.integer[Any]]
Flags = NDArray[np.bool_]


def divide(top: ArrayLike, bottom: ArrayLike) -> Floats:
    """Return top / bottom, and 0 where bottom is 0: a NaN would win in Spark's `CrossValidator`."""
    top, bottom = np.broadcast_arrays(top, bottom)
    return np.divide(top, bottom, out=np.zeros(top.shape), where=bottom != 0)


def tally(cells: ArrayLike, weights: ArrayLike | None, size: int = 0) -> Floats:
    """Return the sum of the weights in each cell; without weights, the count."""
    return np.bincount(cells, weights, size).astype(np.float64, copy=False)


def read_only(values: ArrayLike, kind: str) -> NDArray[Any]:
    """Make the array read-only like Arrow's, so that a compiled loop is compiled for one type."""
    view = np.ascontiguousarray(values, kind).view()
    view.flags.writeable = False
    return view


def uniform(hashes: NDArray[np.uint64]) -> Floats:
    """Return a number in [0, 1) for each hash."""
    return (hashes >> np.uint64(11)) * 2.0**-53


def in_float32(values: Floats) -> NDArray[np.float32]:
    """Convert to float32 for trees. A value beyond its range becomes its greatest or least."""
    greatest = np.finfo(np.float32).max
    with np.errstate(over="ignore"):
        narrow = values.astype(np.float32)
    return np.clip(narrow, -greatest, greatest, out=narrow)


def ordinals(values: Floats) -> Ints:
    """Return integers in the order of the doubles, with neighbours one apart."""
    return np.sign(values).astype(np.int64) * np.abs(values).view(np.int64)
