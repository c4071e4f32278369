"""The large amounts that an error could have met, for the prior of an interval on money.

With heavy-tailed amounts, a sample's errors usually miss the largest ones, and resampling cannot
show what they would have cost. So a prior row carries the mean of the largest amounts among the
rows with its decision: as many of them as it takes to expect one row of its kind.
"""

import numpy as np

from sparkcm.core.arrays import Floats, Ints, divide

_OCTAVES, _SMALLEST = 48, -10  # sizes double from one bin to the next
BINS = 2 * _OCTAVES


def size_bins(amounts: Floats) -> Ints:
    """Return each amount's bin. Bins rise with the size, and the two signs take turns."""
    octaves = (np.frexp(amounts)[1] - _SMALLEST).clip(0, _OCTAVES - 1) * (amounts != 0)
    return 2 * octaves.astype(np.intp) + (amounts < 0)


def mean_of_largest(rows: Floats, sums: Floats, wanted: Floats | float) -> Floats:
    """Return the mean of the `wanted` largest amounts. `rows` and `sums` have the bins last."""
    larger = np.cumsum(rows[..., ::-1], axis=-1)[..., ::-1] - rows
    taken = np.clip(np.asarray(wanted)[..., None] - larger, 0, rows)
    return divide((taken * divide(sums, rows)).sum(axis=-1), taken.sum(axis=-1))


def tails_of(sums: Floats, right: Ints) -> Floats:
    """Return, from `sums.by_size`, the weighted amounts of a prior row: (true, action, columns).

    `right` has the right action for each class.
    """
    rows, amounts, decided_right = sums
    total, hits = rows.sum(axis=-1), decided_right.sum(axis=-1)
    of_right, of_wrong = (
        mean_of_largest(rows, amounts, total / (alike + 0.5)) for alike in (hits, total - hits)
    )
    return np.where(np.eye(len(rows), dtype=bool)[right, :, None], of_right, of_wrong)
