"""Several rules of class weights at once, looking only at the classes that can win a row.

With many classes nearly all of a row's scores are tiny. One comparison sets those aside, and a
bound proves for most rows that none of them could have won. The other rows are decided in full.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from sparkcm.core.arrays import Floats, Ints
from sparkcm.core.rules.kinds.base import Atom
from sparkcm.core.rules.kinds.class_weights import ClassWeights

_FEWEST_CLASSES, _FEWEST_ROWS, _TRIAL_ROWS = 64, 512, 64
_MOST_LISTED = 0.1  # of the scores; beyond, it is no quicker than to look at all


@dataclass(frozen=True, eq=False)
class Shortlist:
    atoms: Sequence[Atom]
    weights: Floats  # a row for each atom, as in `offsets`
    offsets: Floats
    floors: Floats  # by class, the least score that is listed

    @staticmethod
    def of(atoms: Sequence[Atom], scores: Floats) -> "Shortlist | None":
        """Build a shortlist, or return None where it would not pay. It changes no decision."""
        (rows, width), ours = scores.shape, [x for x in atoms if isinstance(x, ClassWeights)]
        if width < _FEWEST_CLASSES or rows < _FEWEST_ROWS or len(ours) < max(len(atoms), 1):
            return None
        weights = np.array([each.weights for each in ours])
        offsets = np.array([each.offsets or (0.0,) * width for each in ours])
        if not weights.min() > 0:
            return None
        trial = scores[:: rows // _TRIAL_ROWS]
        tops = np.array(
            [(trial * w + b).max(axis=1) for w, b in zip(weights, offsets, strict=True)]
        )
        levels = np.sort(tops, axis=1)[:, 1:2]  # nearly every winner gains more than this
        floors = ((levels - offsets) / weights).min(axis=0)
        if (trial >= floors).mean() > _MOST_LISTED:
            return None
        return Shortlist(atoms, weights, offsets, floors)

    def decide(self, scores: Floats) -> Ints:
        """Return a row for each atom, exactly as its own `decide` gives it."""
        is_listed = scores >= self.floors
        is_listed[:, 0] = True  # so that no row's list is empty
        cells = np.flatnonzero(is_listed)
        owners, classes = np.divmod(cells, scores.shape[1])
        listed, starts = scores.ravel()[cells], np.flatnonzero(classes == 0)
        decisions = np.empty((len(self.atoms), len(scores)), np.intp)
        for atom, weights, offsets, decided in zip(
            self.atoms, self.weights, self.offsets, decisions, strict=True
        ):
            gains = listed * weights[classes] + offsets[classes]
            tops = np.maximum.reduceat(gains, starts)
            winners = np.flatnonzero(gains == tops[owners])
            decided[:] = classes[winners[winners.searchsorted(starts)]]
            # Rounding keeps order, so no score below its floor gains more than the floor does.
            unsure = np.flatnonzero(tops <= (self.floors * weights + offsets).max())
            if len(unsure):
                decided[unsure] = atom.decide(scores[unsure])
        return decisions
