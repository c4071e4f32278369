"""The online learner's state: at rest with only the features seen, and at work as one table."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from sparkcm.core.arrays import Floats, Ints, divide, tally
from sparkcm.table.sparse_rows import SparseRows

# An index is taken modulo the number of slots, so any may arrive at any time.
_MOST_SLOTS, _MOST_WEIGHTS = 2**22, 2**27
_MOST_CENTRED = 2_000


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
    def blank(outputs: int, sample: SparseRows | None) -> "Coefficients":
        """Features that most of the sample's rows have are standardised by that sample."""
        slots = min(_MOST_SLOTS, 1 << (_MOST_WEIGHTS // outputs).bit_length() - 1)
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
        """Weights for the raw features in `kept`, a row for each output; and intercepts."""
        weights = self.table[:, : self.outputs].T.astype(np.float64)
        centred = np.searchsorted(self.kept, self.centring[:, 0])
        weights[:, centred] /= self.centring[:, 2]
        return weights, self.intercepts[0] - weights[:, centred] @ self.centring[:, 1]

    def plus(self, update: "Update") -> "Coefficients":
        """Each weight moves by the learners' mean step, weighted by how much each learned of it."""
        outputs = self.outputs
        kept = np.union1d(self.kept, update.slots).astype(np.int32)
        table = np.zeros((len(kept), 2 * outputs + 2), np.float32)
        table[np.searchsorted(kept, self.kept)] = self.table
        rows = np.searchsorted(kept, update.slots)
        steps, squares, scales = np.split(update.sums, [outputs, 2 * outputs], axis=1)
        table[rows, :outputs] += divide(steps, squares)
        table[rows, outputs:-2] += squares
        table[rows, -2] = scales[:, 0]
        steps, squares = update.intercepts
        intercepts = self.intercepts + np.array([divide(steps, squares), squares])
        return Coefficients(
            self.slots, kept, table, intercepts, self.centring, self.sizes + update.sizes
        )

    def faded(self, factor: float) -> "Coefficients":
        learning = Learning(self)
        learning.fade(factor)
        return learning.coefficients()

    def reclassed(self, sources: Ints) -> "Coefficients":
        """For other classes, each from this old column; a new one, from −1, starts improbable."""
        outputs, is_old = self.outputs, sources >= 0
        columns = np.r_[sources, outputs + sources, -2, -1]
        table = self.table[:, columns] * np.r_[is_old, is_old, True, True]
        intercepts = self.intercepts[:, sources] * is_old
        intercepts[0, ~is_old] = self.intercepts[0].min() - 1
        return replace(self, table=np.ascontiguousarray(table), intercepts=intercepts)

    def renumbered(self, moves: Ints) -> "Coefficients":
        """With feature i as feature moves[i]."""
        kept, centring = moves[self.kept].astype(np.int32), self.centring.copy()
        centring[:, 0] = moves[centring[:, 0].astype(int)]
        order = np.argsort(kept)
        return replace(self, kept=kept[order], table=self.table[order], centring=centring)


@dataclass(frozen=True, eq=False)
class Update:
    """What one learner or several have changed, in a form that adds up."""

    slots: NDArray[np.int32]
    sums: Floats  # for each slot: step × new squares, the new squares, and the greatest scale
    intercepts: Floats  # the first two of those
    sizes: Floats

    @staticmethod
    def merged(updates: Sequence["Update"]) -> "Update":
        slots = np.concatenate([each.slots for each in updates])
        order = np.argsort(slots, kind="stable")
        slots, firsts = np.unique(slots[order], return_index=True)
        stacked = np.concatenate([each.sums for each in updates])[order]
        sums = np.add.reduceat(stacked, firsts)
        sums[:, -1] = np.maximum.reduceat(stacked[:, -1], firsts)
        intercepts = np.sum([each.intercepts for each in updates], axis=0)
        return Update(slots, sums, intercepts, np.sum([each.sizes for each in updates], axis=0))


class Learning:
    """A learner at work. Its table's pages cost memory only once they are touched."""

    def __init__(self, start: Coefficients) -> None:
        self._start, self._reach = start, int(start.kept.max(initial=-1)) + 1
        self._table = np.zeros((start.slots, start.table.shape[1]), np.float32)
        self._table[start.kept] = start.table
        self._intercepts, self._sizes = start.intercepts.copy(), start.sizes.copy()

    def learn(self, rows: SparseRows, labels: Ints, weights: Floats) -> Floats:
        """Each row's probabilities, as they were just before it was learned from."""
        from sparkcm.learners.adagrad_kernel import learn

        scores = np.empty((len(rows), max(self._start.outputs, 2)))
        if len(rows):
            # Each new combination of types would be compiled anew.
            kinds = "i8", "i4", "f8", "i4", "f8"
            given = rows.offsets, rows.indices, rows.values, labels, weights
            arrays = [
                np.require(each, kind, ["C", "W"]) for each, kind in zip(given, kinds, strict=True)
            ]
            state = self._table, self._intercepts, self._start.centring.copy(), self._sizes
            learn(*arrays, *state, scores)
            self._reach = max(self._reach, int(rows.indices.max(initial=-1)) + 1)
        return scores

    def fade(self, factor: float) -> None:
        """With less memory of old gradients, its steps stay long enough to follow a change."""
        seen = np.flatnonzero(self._table[: self._reach, -2])
        self._table[seen, self._start.outputs : -2] *= factor
        self._intercepts[1] *= factor

    def coefficients(self) -> Coefficients:
        kept = np.flatnonzero(self._table[: self._reach, -2]).astype(np.int32)
        state = {"intercepts": self._intercepts.copy(), "sizes": self._sizes.copy()}
        return replace(self._start, kept=kept, table=self._table[kept], **state)  # type: ignore[arg-type]

    def update(self) -> Update:
        start, now, outputs = self._start, self.coefficients(), self._start.outputs
        sums = now.table[:, :-1].copy()
        sums[np.searchsorted(now.kept, start.kept), :-1] -= start.table[:, :-2]
        sums[:, :outputs] *= sums[:, outputs:-1]
        changed = sums[:, outputs:-1].any(axis=1)
        steps, squares = now.intercepts - start.intercepts
        intercepts = np.array([steps * squares, squares])
        return Update(now.kept[changed], sums[changed], intercepts, now.sizes - start.sizes)
