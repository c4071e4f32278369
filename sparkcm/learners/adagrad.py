"""The online learner's state: at rest with only the features seen, and at work as one table."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from sparkcm.core.arrays import Floats, Ints, divide, read_only, tally
from sparkcm.core.inputs.sparse_rows import SparseRows

# An index is taken modulo the number of slots, so any may arrive at any time.
USUAL_SLOTS, _MOST_WEIGHTS = 2**22, 2**27
_MOST_CENTRED = 2_000
_PRIOR = 2  # in typical squared values, as a sum of squared gradients is


def most_slots(outputs: int) -> int:
    """Return the most slots that fit in memory: a power of two, as their number must be."""
    return 1 << (_MOST_WEIGHTS // outputs).bit_length() - 1


@dataclass(frozen=True, eq=False)
class Coefficients:
    """The arrays are those of `adagrad_kernel`; `table` has the rows of the slots in `kept`."""

    slots: int
    kept: NDArray[np.int32]
    table: Floats
    intercepts: Floats
    centring: Floats
    sizes: Floats

    @staticmethod
    def blank(outputs: int, sample: SparseRows | None, slots: int = USUAL_SLOTS) -> "Coefficients":
        """Start from nothing.

        Features that most of the sample's rows have are standardised by that sample.
        """
        slots = min(slots, most_slots(outputs))
        centring = np.zeros((0, 3))
        if sample is not None and len(sample) > 1:
            used, places = np.unique(sample.indices & (slots - 1), return_inverse=True)
            filled, means = (tally(places, x) / len(sample) for x in (None, sample.values))
            squares = tally(places, (sample.values - means[places]) ** 2) / len(sample)
            spreads = np.sqrt(squares + (1 - filled).clip(0) * means**2)
            is_common = (filled > 0.5) & (spreads > 1e-9 * np.abs(means))
            centring = np.c_[used, means, spreads][is_common][:_MOST_CENTRED]
        table = np.zeros((len(centring), 2 * outputs + 2), np.float32)
        table[:, -2], table[:, -1] = 1, np.arange(len(centring)) + 1
        kept = centring[:, 0].astype(np.int32)
        return Coefficients(slots, kept, table, np.zeros((2, outputs)), centring, np.zeros(3))

    @property
    def outputs(self) -> int:
        """One for each class; or just one, the log-odds of the second of two."""
        return self.intercepts.shape[1]

    def as_linear(self) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        """Return weights for the raw features in `kept`, a row for each output; and intercepts."""
        weights = self.table[:, : self.outputs].T.astype(np.float64)
        centred = np.searchsorted(self.kept, self.centring[:, 0].astype(np.int32))
        weights[:, centred] /= self.centring[:, 2]
        return weights, self.intercepts[0] - weights[:, centred] @ self.centring[:, 1]

    def merged(self, learners: Sequence["Coefficients"]) -> "Coefficients":
        """Average the steps of learners that began from here, by how much each learned of a
        feature.

        Each step was held back by the same prior, which must count only once. So the steps of a
        rare feature add up, as they would have in a single learner.
        """
        if len(learners) == 1:
            return learners[0]
        outputs, is_kept = self.outputs, np.full(self.slots, False)
        for each in learners:
            is_kept[each.kept] = True
        kept, rows = np.flatnonzero(is_kept).astype(np.int32), np.empty(self.slots, np.int32)
        rows[kept] = np.arange(len(kept), dtype=np.int32)
        table = np.zeros((len(kept), 2 * outputs + 2), np.float32)
        table[rows[self.kept]] = self.table
        sums, scales = np.zeros((2, len(kept), outputs), np.float32), np.zeros(len(kept), "f4")
        sizes = self.sizes + np.sum([each.sizes - self.sizes for each in learners], axis=0)
        prior = np.float32(_PRIOR * sizes[2] / max(sizes[1], 1))
        for each in learners:
            own = rows[each.kept]
            steps, squares = np.split((each.table - table.take(own, axis=0))[:, :-2], 2, axis=1)
            sums[0, own] += steps * (squares + prior)
            sums[1, own] += squares
            scales[own] = np.maximum(scales[own], each.table[:, -2])
        table[:, :-2] += np.hstack([divide(sums[0], sums[1] + prior), sums[1]])
        table[:, -2] = scales
        steps, squares = np.stack([each.intercepts - self.intercepts for each in learners], axis=1)
        moved = divide((steps * squares).sum(axis=0), squares.sum(axis=0)), squares.sum(axis=0)
        return Coefficients(self.slots, kept, table, self.intercepts + moved, self.centring, sizes)

    def strongest(self, most: int) -> "Coefficients":
        """Keep only the features whose weights, if set to 0, would add most to the loss."""
        if len(self.kept) <= most:
            return self
        weights, squares = np.split(self.table[:, :-2], 2, axis=1)
        worth = np.einsum("ij,ij,ij->i", weights, weights, squares)
        worth[self.table[:, -1] > 0] = np.inf  # the centred ones
        rows = np.flatnonzero(worth > np.partition(worth, -most - 1)[-most - 1])
        return replace(self, kept=self.kept[rows], table=self.table.take(rows, axis=0))

    def faded(self, factor: float) -> "Coefficients":
        learning = Learning(self)
        learning.fade(factor)
        return learning.coefficients()

    def reclassed(self, sources: Ints) -> "Coefficients":
        """Rearrange for other classes, each from this old column; one from −1 starts improbable."""
        outputs, is_old = self.outputs, sources >= 0
        columns = np.r_[sources, outputs + sources, -2, -1]
        table = self.table[:, columns] * np.r_[is_old, is_old, True, True]
        intercepts = self.intercepts[:, sources] * is_old
        intercepts[0, ~is_old] = self.intercepts[0].min() - 1
        return replace(self, table=np.ascontiguousarray(table), intercepts=intercepts)

    def renumbered(self, moves: Ints) -> "Coefficients":
        """Renumber feature i as feature moves[i]."""
        kept, centring = moves[self.kept].astype(np.int32), self.centring.copy()
        centring[:, 0] = moves[centring[:, 0].astype(int)]
        order = np.argsort(kept)
        return replace(self, kept=kept[order], table=self.table[order], centring=centring)


class Learning:
    """A learner at work. Its table's pages cost memory only once they are touched."""

    def __init__(self, start: Coefficients) -> None:
        self._start, self._reach = start, int(start.kept.max(initial=-1)) + 1
        self._table = np.zeros((start.slots, start.table.shape[1]), np.float32)
        self._table[start.kept] = start.table
        self._intercepts, self._sizes = start.intercepts.copy(), start.sizes.copy()

    def learn(self, rows: SparseRows, labels: Ints, weights: Floats) -> Floats:
        """Return each row's probabilities, as they were just before it was learned from."""
        from sparkcm.learners.adagrad_kernel import learn

        scores = np.empty((len(rows), max(self._start.outputs, 2)))
        if len(rows):
            entries = read_only(rows.indices, "i4"), read_only(rows.values, "f8")
            targets = read_only(labels, "i4"), read_only(weights, "f8")
            state = self._table, self._intercepts, self._start.centring.copy(), self._sizes
            learn(read_only(rows.offsets, "i8"), *entries, *targets, *state, scores)
            self._reach = max(self._reach, int(rows.indices.max(initial=-1)) + 1)
        return scores

    def fade(self, factor: float) -> None:
        """Forget some of the old gradients, so that steps stay long enough to follow a change."""
        seen = np.flatnonzero(self._table[: self._reach, -2])
        self._table[seen, self._start.outputs : -2] *= factor
        self._intercepts[1] *= factor

    def coefficients(self) -> Coefficients:
        kept = np.flatnonzero(self._table[: self._reach, -2] != 0).astype(np.int32)
        state = {"intercepts": self._intercepts.copy(), "sizes": self._sizes.copy()}
        return replace(self._start, kept=kept, table=self._table.take(kept, axis=0), **state)  # type: ignore[arg-type]
