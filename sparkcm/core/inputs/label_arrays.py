"""A user's array of labels or groups, checked and brought to codes."""

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from sparkcm.core.arrays import Ints
from sparkcm.core.errors import DataError, listing
from sparkcm.core.labels import Label, as_label


def factorised(
    cells: ArrayLike, rows: int, where: str, most: int
) -> tuple[Ints, tuple[Label, ...]]:
    """Return each row's place among the sorted values, or −1; and those values, up to one past
    `most`.
    """
    values = np.asarray(cells, dtype=object if isinstance(cells, list | tuple) else None)
    if values.shape not in ((rows,), (rows, 1)):
        raise DataError(
            f"`probabilities` has {rows:,} rows, but {where} has shape {values.shape}. "
            "Give one for each row."
        )
    codes, distinct = pd.factorize(values.ravel(), sort=True)
    first = distinct[: most + 1]
    seen = tuple(as_label(str(x) if isinstance(x, pd.Interval | pd.Period) else x) for x in first)
    if any(isinstance(each, pd.Interval) for each in first) and len(distinct) <= most:
        order = np.argsort(seen)  # as their names sort
        codes, seen = np.r_[np.argsort(order), -1][codes], tuple(sorted(seen))
    if len({isinstance(label, str) for label in seen}) > 1:
        raise DataError(f"{where} mixes numbers and text ({listing(map(repr, seen))}). Use one.")
    return codes, seen


def is_matrix(cells: ArrayLike) -> bool:
    """Tell whether there are several columns, dense or sparse."""
    if isinstance(cells, list | tuple):
        return bool(cells) and np.size(cells[0]) > 1
    shape: tuple[int, ...] = getattr(cells, "shape", ())
    return len(shape) == 2 and shape[1] > 1
