"""A low, a middle and a high value of each amount, at which a rule's cut-offs are printed."""

import numpy as np

from sparkcm.core.arrays import Floats, tally
from sparkcm.core.scores.blocks import Block
from sparkcm.core.scores.oracle import Oracle

_LEVELS = (0.1, 0.5, 0.9)
# Round numbers, which give away no row's own amount.
_SIZES = np.array([float(f"{x}e{power}") for power in range(-9, 16) for x in (1, 1.5, 2, 3, 5, 7)])
_VALUES = np.r_[-_SIZES[::-1], 0, _SIZES]
_EDGES = (_VALUES[1:] + _VALUES[:-1]) / 2
_BITS = 14  # of a float32, which tell its size to a part in 32


def typical_amounts(oracle: Oracle) -> tuple[tuple[float, ...], ...]:
    """Return, for each column, the round numbers nearest to three quantiles."""
    counts = oracle.total(_histograms, "find the usual amounts")
    starts = (np.arange(2**_BITS, dtype=np.uint32) << 32 - _BITS).view(np.float32)
    places = np.searchsorted(_EDGES, np.nan_to_num(starts))
    below = (np.cumsum(tally(places, each, len(_VALUES))) for each in counts)
    return tuple(
        tuple(_VALUES[np.searchsorted(each, each[-1] * np.array(_LEVELS))].tolist())
        for each in below
    )


def _histograms(block: Block) -> Floats:
    assert block.amounts is not None
    with np.errstate(over="ignore"):
        bins = block.amounts.T.astype(np.float32).view(np.uint32) >> 32 - _BITS
    return np.stack([tally(each, None, 2**_BITS) for each in bins])
