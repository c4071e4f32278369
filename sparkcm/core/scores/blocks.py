"""Blocks of rows and the sums over them. This is the code that runs on executors: NumPy only."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sparkcm.core.arrays import Floats, Ints, tally
from sparkcm.core.inputs.actions import Actions
from sparkcm.core.rules.kinds.base import Atom
from sparkcm.core.rules.kinds.class_weights import quick_order
from sparkcm.core.rules.mixture import Plan
from sparkcm.core.scores.shortlist import Shortlist

# Counting goes piece by piece, so that every candidate finds the scores in the processor's cache.
_CELLS_A_PIECE = 2**16
_MANY_ATOMS = 64
_SLOT_BITS = 12
SUMMARY_SLOTS = 2**_SLOT_BITS


@dataclass(frozen=True, eq=False)
class Block:
    """Valid rows: a score for each class, the index of the true class, and a weight."""

    scores: Floats
    labels: Ints
    weights: Floats
    groups: Ints | None = None
    ids: Ints | None = None  # hashes; rows that share one are not independent
    amounts: Floats | None = None  # a column for each of those that costs name
    given: Ints | None = None  # the rule's actions, where a limit or a draw has settled them
    rival: Ints | None = None  # a baseline's actions, in place of the most probable class
    _memo: dict[Hashable, Floats] = field(default_factory=dict, init=False, repr=False)

    @staticmethod
    def joined(blocks: Sequence["Block"]) -> "Block":
        if len(blocks) == 1:
            return blocks[0]
        columns = zip(*(each.columns for each in blocks), strict=True)
        joined: list[Any] = [None if x[0] is None else np.concatenate(x) for x in columns]
        return Block(*joined)

    @staticmethod
    def example(classes: int, amounts: int) -> "Block":
        """Return one row, from which the shape of a statistic is learned."""
        zero, columns = np.zeros(1, np.int64), np.zeros((1, amounts)) if amounts else None
        return Block(np.ones((1, classes)), zero, np.ones(1), zero, zero, columns)

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, rows: slice | Ints) -> "Block":
        chosen: list[Any] = [None if each is None else each[rows] for each in self.columns]
        return Block(*chosen)

    @property
    def columns(self) -> tuple[Any, ...]:
        others = self.groups, self.ids, self.amounts, self.given, self.rival
        return self.scores, self.labels, self.weights, *others

    @property
    def width(self) -> int:
        return self.scores.shape[1]

    @cached_property
    def by_class(self) -> "Block":
        """The same rows, sorted by class."""
        if (self.labels[1:] >= self.labels[:-1]).all():
            return self[:]
        return self[np.argsort(self.labels, kind="stable")]

    @cached_property
    def by_group(self) -> dict[int, "Block"]:
        """The rows of each group that has any here."""
        if self.groups is None:
            return {0: self[:]}
        order = np.argsort(self.groups, kind="stable")
        parts = np.split(order, np.cumsum(np.bincount(self.groups))[:-1])
        return {group: self[rows] for group, rows in enumerate(parts) if len(rows)}

    def spans(self) -> Iterator[tuple[int, slice]]:
        """Return each class that has rows here, and where they stand in `by_class`."""
        sizes = np.bincount(self.labels)
        ends = np.cumsum(sizes)
        for label in np.flatnonzero(sizes):
            yield int(label), slice(ends[label] - sizes[label], ends[label])

    def remembered(self, key: Hashable, work_out: Callable[[], Floats]) -> Floats:
        """Return what `work_out` gives.

        The last result is kept, since solvers ask again and again.
        """
        if (values := self._memo.get(key)) is None:
            self._memo.clear()
            values = self._memo[key] = work_out()
        return values

    def sharpened(self, squarings: int) -> Floats:
        """Return the scores of `by_class`, squared so many times."""

        def squared() -> Floats:
            powers = np.maximum(self.by_class.scores, 1e-12)  # the floor keeps clear of underflow
            for _ in range(squarings):
                powers *= powers
            return powers

        return self.remembered(squarings, squared)

    def hashes(self, seed: int) -> NDArray[np.uint64]:
        """Hash each row's scores. The high bits are the well mixed ones."""
        odd = np.random.default_rng(seed).integers(2**63, size=self.width + 1, dtype=np.uint64)
        odd = 2 * odd + np.uint64(1)
        bits = np.ascontiguousarray(self.scores).view(np.uint64)
        sums = np.empty(len(self), np.uint64)
        for rows in _pieces(self):
            sums[rows] = (bits[rows] ^ (bits[rows] >> np.uint64(32))) @ odd[1:]
        return (sums ^ (sums >> np.uint64(32))) * odd[0]

    def merged(self) -> "Block":
        """Merge equal rows into one, with the sum of their weights and without groups or ids."""
        amounts = [] if self.amounts is None else [self.amounts]
        rows = np.column_stack([self.labels, self.scores, *amounts])
        keys = np.ascontiguousarray(rows).view(f"V{rows.shape[1] * 8}").ravel()
        _, first, inverse = np.unique(keys, return_index=True, return_inverse=True)
        return replace(self[first], weights=tally(inverse, self.weights), groups=None, ids=None)


Statistic = Callable[[Block], Floats]
"""An array for a block, such that the arrays of two blocks add up to that of both."""


def confusions(atoms: Sequence[Atom], block: Block) -> Floats:
    """Return the weighted confusion matrix of each atom: shape (atoms, true, predicted)."""
    if len(atoms) >= _MANY_ATOMS:
        block = block.merged()  # such batches are asked for when few rows are distinct
    width = block.width
    counts = np.empty((len(atoms), width * width))
    row_starts = block.labels.astype(np.intp) * width
    for first in range(0, len(atoms), _MANY_ATOMS):
        batch = atoms[first : first + _MANY_ATOMS]
        for index, decided in enumerate(_decisions(batch, block), first):
            counts[index] = np.bincount(row_starts + decided, block.weights, width * width)
    return counts.reshape(-1, width, width)


def counts_of(actions: Actions, atom: Atom, block: Block) -> Floats:
    """Return the matrix, which may be wide, of an atom that reads the scores alone."""
    return actions.tally(block.labels, atom.decide(block.scores), block.weights, block.amounts)


def _decisions(atoms: Sequence[Atom], block: Block) -> Ints:
    if shortlist := Shortlist.of(atoms, block.scores):
        return shortlist.decide(block.scores)
    decisions = np.empty((len(atoms), len(block)), dtype=np.int16)
    for piece in _pieces(block):
        scores = np.asarray(block.scores[piece], order=quick_order(block.width))
        for index, atom in enumerate(atoms):
            decisions[index, piece] = atom.decide(scores)
    return decisions


def _pieces(block: Block) -> Iterator[slice]:
    step = max(_CELLS_A_PIECE // block.width, 1)
    return (slice(start, start + step) for start in range(0, len(block), step))


def group_confusions(
    count: Callable[[Sequence[Atom], Block], Floats],
    plans: Sequence[Plan],
    groups: int,
    block: Block,
) -> Floats:
    """Return an array of shape (plans, groups, true, predicted), from a function such as
    `confusions`.
    """
    parts = {0: block} if groups == 1 else block.by_group
    found = {g: count([plan[g % len(plan)] for plan in plans], rows) for g, rows in parts.items()}
    nothing = np.zeros_like(next(iter(found.values())))
    return np.stack([found.get(group, nothing) for group in range(groups)], axis=1)


def soft_confusion(factors: Floats, squarings: int, block: Block) -> Floats:
    """Return the matrix if each row were shared among the classes in proportion to factor ×
    score^k.
    """
    powers, weights = block.sharpened(squarings), block.by_class.weights
    portions = weights / (powers @ factors)
    counts = np.zeros((block.width, block.width))
    for label, rows in block.spans():
        counts[label] = portions[rows] @ powers[rows]
    return counts * factors


def soft_moments(factors: Floats, squarings: int, block: Block) -> Floats:
    """Return, by true class, Σ weight × share j × share k, for few classes, both other sums in one
    pass.
    """
    powers, weights = block.sharpened(squarings), block.by_class.weights
    portions = weights / (powers @ factors) / (powers @ factors)
    moments = np.zeros((block.width,) * 3)
    for label, rows in block.spans():
        moments[label] = (powers[rows].T * portions[rows]) @ powers[rows]
    return moments * np.outer(factors, factors)


def soft_pull(factors: Floats, squarings: int, gains: Floats, block: Block) -> Floats:
    """Return Σ over rows of weight × (the row's mean gain) × (its share for each class).

    The gradient of ⟨gains, soft_confusion⟩ in the log factors is the column sums of
    gains × soft_confusion, less this.
    """
    powers, weights = block.sharpened(squarings), block.by_class.weights
    totals = powers @ factors
    mean_gains = np.empty(len(block))
    for label, rows in block.spans():
        mean_gains[rows] = powers[rows] @ (factors * gains[label])
    return (weights * (mean_gains / totals) / totals) @ powers * factors


def score_summary(block: Block) -> Floats:
    """Return sums for `diagnosis`, end to end.

    They are: the rows in each of some hash slots, which tells few distinct rows from many; the
    rows that do not sum to 1, that do not descend, and whose first two scores are close; the sum
    of the first score; each class's rows and weight; and its two moments of the log scores.
    """
    scores, width = block.by_class.scores, block.width
    slots = block.hashes(seed=0) >> np.uint64(64 - _SLOT_BITS)
    moments = np.zeros((2, width, width))
    for label, rows in block.spans():
        weights, logs = block.by_class.weights[rows], np.log(np.maximum(scores[rows], 1e-9))
        logs -= logs.mean(axis=1, keepdims=True)
        moments[:, label] = weights @ logs, weights @ logs**2
    return np.concatenate(
        [
            np.bincount(slots.astype(np.intp), minlength=SUMMARY_SLOTS),
            [
                np.count_nonzero(np.abs(scores.sum(axis=1) - 1) > 0.02),
                np.count_nonzero((scores[:, 1:] > scores[:, :-1]).any(axis=1)),
                np.count_nonzero(
                    (scores[:, 1] > 0.8 * scores[:, 0]) & (scores[:, 1] < scores[:, 0])
                ),
                block.by_class.weights @ scores[:, 0],
            ],
            np.bincount(block.labels, minlength=width),
            np.bincount(block.labels, block.weights, width),
            moments.ravel(),
        ]
    )
