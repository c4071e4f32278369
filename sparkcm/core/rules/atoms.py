"""Atoms: the deterministic rules that a `Rule` is made of.

Each one works in float64, adds in class order and sends ties to the smaller index, so that NumPy
and SQL reach the same decision on every row.
"""

import zlib
from dataclasses import dataclass
from functools import cached_property, reduce
from operator import iadd
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from sparkcm.core.arrays import Floats, Ints

# Entries this close, relative to the matrix, are taken as equal when its form is recognised.
_SAME = 1e-9
_HAIR = 1e-7
_SHORT_ROW = 40


def quick_order(classes: int) -> Literal["C", "F"]:
    """NumPy is slow along short rows, so those are worked on column by column."""
    return "F" if classes <= _SHORT_ROW else "C"


@dataclass(frozen=True)
class Threshold:
    """Of two classes: class `scored` if its score is at least `value`, else the other."""

    value: float
    scored: int

    def decide(self, scores: Floats) -> Ints:
        reached = scores[:, self.scored] >= self.value
        return (reached if self.scored else ~reached).astype(np.intp)


@dataclass(frozen=True)
class ClassWeights:
    """The class j with the greatest weights[j] × p[j] + offsets[j]; no offsets means all 0."""

    weights: tuple[float, ...]
    offsets: tuple[float, ...] = ()

    @staticmethod
    def of(weights: Floats, offsets: Floats | None = None) -> "ClassWeights":
        """The same rule, scaled so that the largest weight is 1 and the smallest offset 0."""
        scale = np.abs(weights).max() or 1.0
        shifted = np.zeros(1) if offsets is None else (offsets - offsets.min()) / scale
        return ClassWeights(
            tuple((weights / scale + 0.0).tolist()),
            tuple(shifted.tolist()) if shifted.max() > _SAME else (),
        )

    def decide(self, scores: Floats) -> Ints:
        count = len(self.weights)
        gains = np.multiply(scores, self.weights, order=quick_order(count))
        if self.offsets:
            gains += self.offsets
        if count > _SHORT_ROW:
            return gains.argmax(axis=1)
        countdown = np.arange(count, 0, -1, dtype=np.uint8)
        is_top = gains == gains.max(axis=1, keepdims=True)
        return count - (is_top * countdown).max(axis=1).astype(np.intp)


@dataclass(frozen=True, eq=False)
class LossMatrix:
    """The decision j with the least expected loss, Σ_i p[i] × loss[i][j].

    In a rule with `Pricing` its rows are for `pricing.products`, and a last column may be review.
    """

    loss: Floats

    @staticmethod
    def of(loss: ArrayLike) -> "LossMatrix":
        matrix = np.array(loss, float, order="C") + 0.0
        matrix.flags.writeable = False
        return LossMatrix(matrix)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, LossMatrix) and np.array_equal(self.loss, other.loss)

    def __hash__(self) -> int:
        return self._hash

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Earlier releases pickled the losses as tuples."""
        vars(self)["loss"] = LossMatrix.of(state["loss"]).loss

    @cached_property
    def _hash(self) -> int:
        return zlib.crc32(self.loss.tobytes())

    @cached_property
    def _parts(self) -> tuple[Floats, Floats, Floats] | None:
        """For many classes: the rows, columns and diagonal whose sum is the square part, if any."""
        count = len(self.loss)
        if not _SHORT_ROW < count <= self.loss.shape[1]:
            return None
        rows, columns, diagonal, rest = _separated(self.loss[:, :count])
        return (rows, columns, diagonal) if rest <= 1e-13 * np.abs(self.loss).max() else None

    def decide(self, scores: Floats) -> Ints:
        expected = self.expected(scores)
        # BLAS adds in an order of its own, so close calls are added up again in class order.
        largest = max(scores.max(initial=1), -scores.min(initial=0))
        margin = 1e-12 * largest * np.abs(self.loss).max() * len(self.loss)
        is_near = expected <= expected.min(axis=0) + margin
        decisions = np.zeros(len(scores), np.intp)
        if len(expected) > _SHORT_ROW:
            decisions = is_near.argmax(axis=0)
        for action in range(1, len(expected)) if len(expected) <= _SHORT_ROW else ():
            decisions += action * is_near[action]
        if len(close := np.flatnonzero(is_near.sum(axis=0, dtype=np.int16) > 1)):
            decisions[close] = self.exactly_expected(scores[close]).argmin(axis=0)
        return decisions

    def expected(self, scores: Floats) -> Floats:
        """Shape (decisions, rows)."""
        if self._parts is None:
            return self.loss.T @ scores.T
        rows, columns, diagonal = self._parts
        expected, count = np.empty((len(scores), self.loss.shape[1])), len(rows)
        square = np.multiply(scores, diagonal, out=expected[:, :count])
        square += (scores @ rows)[:, None]
        if columns.any():
            square += np.outer(scores.sum(axis=1), columns)
        expected[:, count:] = scores @ self.loss[:, count:]
        return expected.T

    def exactly_expected(self, scores: Floats) -> Floats:
        """The same to the last bit, whatever the other rows."""
        terms = zip(scores.T, self.loss, strict=True)
        return reduce(iadd, (np.outer(row, column) for column, row in terms))


@dataclass(frozen=True)
class Cuts:
    """Of ordered classes: the one whose place is the number of `values` that the score reaches."""

    values: tuple[float, ...]

    def decide(self, scores: Floats) -> Ints:
        return np.searchsorted(self.values, scores[:, 0], side="right")


@dataclass(frozen=True)
class Band:
    """Of two classes: review if the score is from `low` to below `high`; else as `cut` says."""

    low: float
    high: float
    cut: Threshold  # from `low` to `high`

    def decide(self, scores: Floats) -> Ints:
        score = scores[:, self.cut.scored]
        return np.where((score >= self.low) & (score < self.high), 2, self.cut.decide(scores))


@dataclass(frozen=True)
class Cutoffs:
    """The most probable class if its probability reaches that class's value, and else review."""

    values: tuple[float, ...]

    def decide(self, scores: Floats) -> Ints:
        usual = scores.argmax(axis=1)
        is_sure = scores[np.arange(len(scores)), usual] >= np.take(self.values, usual)
        return np.where(is_sure, usual, len(self.values))


Atom = Threshold | ClassWeights | LossMatrix | Cuts | Band | Cutoffs

Plan = tuple[Atom, ...]
"""An atom for each group, or just one for them all."""


@dataclass(frozen=True)
class Mixture:
    """Atoms, and the share of rows that each decides. Usually there is one."""

    atoms: tuple[Atom, ...]
    shares: tuple[float, ...] = (1.0,)

    @property
    def cuts(self) -> Floats:
        """A draw belongs to the first atom whose cut is above it, or else to the last atom."""
        return np.cumsum(self.shares)[:-1]

    def decide(self, scores: Floats, draws: Floats) -> Ints:
        if len(self.atoms) == 1:
            return self.atoms[0].decide(scores)
        drawn = np.searchsorted(self.cuts, draws, side="right")
        decisions = np.empty(len(scores), dtype=np.intp)
        for index in np.unique(drawn):
            rows = drawn == index
            decisions[rows] = self.atoms[index].decide(scores[rows])
        return decisions


def most_probable(count: int) -> ClassWeights:
    return ClassWeights((1.0,) * count)


def constant(label: int, count: int) -> Atom:
    return ClassWeights((0.0,) * count, tuple(float(each == label) for each in range(count)))


def plug_in(loss: Floats, scored: int = 1) -> Atom:
    """The rule of least expected loss, in the simplest form that it has.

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
    _, columns, diagonal, rest = _separated(loss)
    if rest <= _SAME * np.abs(loss).max():
        # Among classes that the loss cannot tell apart, the most probable is the sensible choice.
        is_idle = np.abs(diagonal) <= _SAME * np.abs(loss).max()
        if is_idle.sum() > 1:
            diagonal[is_idle] = -_HAIR * np.abs(loss).max()
        return ClassWeights.of(-diagonal, -columns)
    return LossMatrix.of(loss)


def _separated(loss: Floats) -> tuple[Floats, Floats, Floats, float]:
    """A constant for each row, one for each column, a diagonal, and the most that is left over."""
    # Read the constants from cells off the diagonal: columns from row 0, rows from column 0.
    columns = loss[0] - loss[0, 1]
    columns[0] = loss[2, 0] - loss[2, 1]
    rows = loss[:, 0] - columns[0]
    rows[0] = loss[0, 1]
    rest = loss - rows[:, None] - columns
    diagonal = rest.diagonal().copy()
    np.fill_diagonal(rest, 0)
    return rows, columns, diagonal, float(np.abs(rest).max())


def loss_of(atom: Atom) -> Floats:
    """A loss matrix whose plug-in rule is this atom, for scores that sum to 1."""
    if isinstance(atom, Threshold):
        loss = np.array([[0, atom.value], [1 - atom.value, 0]])
        return loss if atom.scored else loss[::-1, ::-1]
    if isinstance(atom, ClassWeights):
        return -np.diag(atom.weights) - (atom.offsets or 0)
    assert isinstance(atom, LossMatrix)
    return np.array(atom.loss)


def without_review(atom: Atom, classes: int) -> Atom:
    if isinstance(atom, Band):
        return atom.cut
    if isinstance(atom, Cutoffs):
        return most_probable(classes)
    if isinstance(atom, LossMatrix):
        return LossMatrix.of(atom.loss[:, :classes])
    return atom
