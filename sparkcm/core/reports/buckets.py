"""Buckets of ids as the resampler's units.

Kinds of row will not do where rows share an id, or where amounts differ from row to row. A bucket
holds whole ids, chosen by hash, so buckets are independent.
"""

import numpy as np

from sparkcm.core.arrays import Floats
from sparkcm.core.reports.counts import Counts, volumes_of
from sparkcm.core.reports.outcomes import Layout
from sparkcm.core.scores.resampling import Units

_MOST_BUCKETS, _FEWEST_BUCKETS, _CELLS_IN_ALL = 512, 16, 2**20


def bucket_count(layout: Layout) -> int:
    """Return as many buckets as there is room for."""
    return int(np.clip(_CELLS_IN_ALL // layout.numbers, _FEWEST_BUCKETS, _MOST_BUCKETS))


def bucket_units(layout: Layout, sums: Floats) -> Units[Counts]:
    """Turn the result of `sums.by_bucket` into the resampler's units, without a prior."""
    used, widths = sums[sums.any(axis=(1, 2, 3))], [layout.actions.width, layout.of_baseline.width]

    def count(sizes: Floats) -> Counts:
        rule, baseline, amounts = np.split(np.tensordot(sizes, used, 1), np.cumsum(widths), axis=-1)
        return Counts(rule, baseline, volumes_of(rule, amounts))

    return Units(np.ones(len(used)), count, sums[0].size, clusters=len(used))
