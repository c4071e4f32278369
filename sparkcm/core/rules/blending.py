"""A rule between two others."""

import numpy as np

from sparkcm.core.arrays import Floats
from sparkcm.core.rules.atoms import (
    Atom,
    Band,
    Cutoffs,
    Cuts,
    LossMatrix,
    Threshold,
    loss_of,
    plug_in,
)

_FAR = 1e300  # a cut beyond this stands for infinity


def blended(one: Atom, other: Atom, share: float, is_priced: bool) -> Atom:
    """`share` of the way from `one` to `other`; or just `one`, if they are of different kinds."""

    def between(start: Floats | float, end: Floats | float) -> Floats:
        is_far = (np.abs(start) > _FAR) | (np.abs(end) > _FAR)
        return np.where(is_far | (start == end), start, (1 - share) * start + share * end)

    if isinstance(one, Threshold) and isinstance(other, Threshold):
        return Threshold(float(between(one.value, other.value)), one.scored)
    if isinstance(one, Band) and isinstance(other, Band):
        ends = (np.array([each.low, each.cut.value, each.high]) for each in (one, other))
        low, cut, high = np.sort(between(*ends)).tolist()
        return Band(low, high, Threshold(cut, one.cut.scored))
    if isinstance(one, Cuts) and isinstance(other, Cuts):
        return Cuts(tuple(np.sort(between(np.array(one.values), np.array(other.values))).tolist()))
    if isinstance(one, Cutoffs) and isinstance(other, Cutoffs):
        return Cutoffs(tuple(between(np.array(one.values), np.array(other.values)).tolist()))
    if one == other or (
        is_priced and not (isinstance(one, LossMatrix) and isinstance(other, LossMatrix))
    ):
        return one
    losses = [loss_of(each) for each in (one, other)]
    centred = [each - each.mean(axis=1, keepdims=True) for each in losses]
    loss = between(*(each / (np.abs(each).mean() or 1) for each in centred))
    return LossMatrix.of(loss) if is_priced else plug_in(loss)
