"""Rules from loss matrices, and rules between two others."""

import numpy as np

from sparkcm.core.arrays import Floats, Ints
from sparkcm.core.rules.kinds.base import Atom, interpolated
from sparkcm.core.rules.kinds.class_weights import SAME_LOSS, ClassWeights
from sparkcm.core.rules.kinds.label_thresholds import LabelThresholds
from sparkcm.core.rules.kinds.loss_matrix import LossMatrix, separated
from sparkcm.core.rules.kinds.set_atom import SetAtom
from sparkcm.core.rules.kinds.threshold import Threshold
from sparkcm.core.rules.kinds.top_k import TopK

_HAIR = 1e-7


def plug_in(loss: Floats, scored: int = 1) -> Atom:
    """Return the rule of least expected loss, in the simplest form that it has.

    A constant in a row of `loss` changes no decision. If nothing else is left but a diagonal and
    a constant in each column, as for any metric of one class against the rest, the rule is
    `ClassWeights`, which takes n steps a row and not n².
    """
    count = len(loss)
    if count == 2:
        other = 1 - scored
        miss = loss[scored, other] - loss[scored, scored]
        false_alarm = loss[other, scored] - loss[other, other]
        if miss + false_alarm > 0:
            return Threshold(float(false_alarm / (miss + false_alarm)), scored)
        return ClassWeights.of(np.array([loss[0, 1] - loss[0, 0], loss[1, 0] - loss[1, 1]]))
    _, columns, diagonal, rest = separated(loss)
    if rest <= SAME_LOSS * np.abs(loss).max():
        # Among classes that the loss cannot tell apart, the most probable is the sensible choice.
        is_idle = np.abs(diagonal) <= SAME_LOSS * np.abs(loss).max()
        if is_idle.sum() > 1:
            diagonal[is_idle] = -_HAIR * np.abs(loss).max()
        return ClassWeights.of(-diagonal, -columns)
    return LossMatrix.of(loss)


def blended(one: Atom, other: Atom, share: float, is_priced: bool) -> Atom:
    """Return the rule `share` of the way from `one` to `other`; or `one`, if there is none."""
    if between := one.towards(other, share):
        return between
    if one == other or (is_priced and not (one.reads_amounts and other.reads_amounts)):
        return one
    centred = [x - x.mean(axis=1, keepdims=True) for x in (one.as_loss(), other.as_loss())]
    start, end = (each / (np.abs(each).mean() or 1) for each in centred)
    loss = interpolated(start, end, share)
    return LossMatrix.of(loss) if is_priced else plug_in(loss)


def most_probable_labels(labels: int, fill: Ints | None) -> SetAtom:
    """Return the baseline of label sets: the K most probable, or those likelier than not."""
    return (
        LabelThresholds(np.full(labels, 0.5)) if fill is None else TopK.most_probable(labels, fill)
    )
