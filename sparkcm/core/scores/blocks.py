"""Blocks of rows and the sums over them. This is the code that runs on executors: NumPy only."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from sparkcm.core.arrays import Floats, Ints, tally
from sparkcm.core.rules.atoms import Atom, Mixture, Plan, most_probable, quick_order
from sparkcm.core.scores.shortlist import Shortlist

# Counting goes piece by piece, so that every candidate finds the scores in the processor's cache.
_CELLS_A_PIECE = 2**16
_MANY_ATOMS = 64
_SLOT_BITS = 12
SUMMARY_SLOTS = 2**_SLOT_BITS


@dataclass(frozen=True, eq=False)
class Block:
    """Valid rows: a score for each class, the index of the true class, a weight and a group."""

    scores: Floats
    labels: Ints
    weights: Floats
    groups: Ints | None = None
    _sharpened: dict[int, Floats] = field(default_factory=dict, init=False, repr=False)

    @staticmethod
    def joined(blocks: Sequence["Block"]) -> "Block":
        if len(blocks) == 1:
            return blocks[0]
        columns = zip(*((x.scores, x.labels, x.weights) for x in blocks), strict=True)
        scores, labels, weights = map(np.concatenate, columns)
        groups = [each.groups for each in blocks if each.groups is not None]
        return Block(scores, labels, weights, np.concatenate(groups) if groups else None)

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, rows: slice | Ints) -> "Block":
        groups = None if self.groups is None else self.groups[rows]
        return Block(self.scores[rows], self.labels[rows], self.weights[rows], groups)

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
        """Each class that has rows here, and where they stand in `by_class`."""
        sizes = np.bincount(self.labels)
        ends = np.cumsum(sizes)
        for label in np.flatnonzero(sizes):
            yield int(label), slice(ends[label] - sizes[label], ends[label])

    def sharpened(self, squarings: int) -> Floats:
        """The scores of `by_class`, squared so many times; kept, as a solver asks again."""
        if squarings not in self._sharpened:
            powers = np.maximum(self.by_class.scores, 1e-12)  # the floor keeps clear of underflow
            for _ in range(squarings):
                powers *= powers
            self._sharpened.clear()
            self._sharpened[squarings] = powers
        return self._sharpened[squarings]

    def hashes(self, seed: int) -> NDArray[np.uint64]:
        """Of each row's scores. The high bits are the well mixed ones."""
        odd = np.random.default_rng(seed).integers(2**63, size=self.width + 1, dtype=np.uint64)
        odd = 2 * odd + np.uint64(1)
        bits = np.ascontiguousarray(self.scores).view(np.uint64)
        sums = np.empty(len(self), np.uint64)
        for rows in _pieces(self):
            sums[rows] = (bits[rows] ^ (bits[rows] >> np.uint64(32))) @ odd[1:]
        return (sums ^ (sums >> np.uint64(32))) * odd[0]

    def merged(self) -> "Block":
        """Equal rows as one, with the sum of their weights and without their groups."""
        rows = np.column_stack([self.labels, self.scores])
        keys = np.ascontiguousarray(rows).view(f"V{rows.shape[1] * 8}").ravel()
        _, first, inverse = np.unique(keys, return_index=True, return_inverse=True)
        return Block(self.scores[first], self.labels[first], tally(inverse, self.weights))


Statistic = Callable[[Block], Floats]
"""An array for a block, such that the arrays of two blocks add up to that of both."""


def confusions(atoms: Sequence[Atom], block: Block) -> Floats:
    """The weighted confusion matrix of each atom: shape (atoms, true, predicted)."""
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


def group_confusions(plans: Sequence[Plan], groups: int, block: Block) -> Floats:
    """Shape (plans, groups, true, predicted)."""
    counts = np.zeros((len(plans), groups, block.width, block.width))
    for group, rows in block.by_group.items():
        counts[:, group] = confusions([plan[group % len(plan)] for plan in plans], rows)
    return counts


def group_figures(mixtures: Sequence[Mixture], groups: int, block: Block) -> Floats:
    """Shape (groups, true, 2n + 2): the rule's matrix, the most probable class's, rows and Σw²."""
    width = block.width
    sums = np.zeros((groups, width, 2 * width + 2))
    for group, rows in block.by_group.items():
        mixture = mixtures[group % len(mixtures)]
        usual, *counts = confusions([most_probable(width), *mixture.atoms], rows)
        sizes = (tally(rows.labels, each, width) for each in (None, rows.weights**2))
        sums[group] = np.column_stack([np.tensordot(mixture.shares, counts, 1), usual, *sizes])
    return sums


def soft_confusion(factors: Floats, squarings: int, block: Block) -> Floats:
    """The matrix if each row were shared among the classes in proportion to factor × score^k."""
    powers, weights = block.sharpened(squarings), block.by_class.weights
    portions = weights / (powers @ factors)
    counts = np.zeros((block.width, block.width))
    for label, rows in block.spans():
        counts[label] = portions[rows] @ powers[rows]
    return counts * factors


def soft_moments(factors: Floats, squarings: int, block: Block) -> Floats:
    """By true class, Σ weight × share j × share k: for few classes, both other sums in one pass."""
    powers, weights = block.sharpened(squarings), block.by_class.weights
    portions = weights / (powers @ factors) / (powers @ factors)
    moments = np.zeros((block.width,) * 3)
    for label, rows in block.spans():
        moments[label] = (powers[rows].T * portions[rows]) @ powers[rows]
    return moments * np.outer(factors, factors)


def soft_pull(factors: Floats, squarings: int, gains: Floats, block: Block) -> Floats:
    """Σ over rows of weight × (the row's mean gain) × (its share for each class).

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
    """Sums for `diagnosis`, end to end.

    They are: the rows in each of some hash slots, which tells few distinct rows from many; the
    rows that do not sum to 1; each class's rows and weight; and its two moments of the log scores.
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
            [np.count_nonzero(np.abs(scores.sum(axis=1) - 1) > 0.02)],
            np.bincount(block.labels, minlength=width),
            np.bincount(block.labels, block.weights, width),
            moments.ravel(),
        ]
    )


def compare(mixtures: Sequence[Mixture], block: Block) -> Floats:
    """Expected counts of a rule beside the most probable class: shape (2, 5, true, class).

    The first axis has the sums of weights, and of their squares. The second has the rows where:
    the two agree; only the rule is wrong (by its decision); only the most probable class is wrong
    (by its own); and they are wrong in different ways, by the rule's and then by the other's.
    """
    if len(mixtures) > 1:
        return np.sum([compare([mixtures[g]], rows) for g, rows in block.by_group.items()], axis=0)
    (mixture,), width, labels = mixtures, block.width, block.labels.astype(np.intp)
    usual = block.scores.argmax(axis=1)
    sums = np.zeros((2, 5 * width * width))
    for atom, share in zip(mixture.atoms, mixture.shares, strict=True):
        decided = atom.decide(block.scores)
        kinds = np.select([decided == usual, usual == labels, decided == labels], [0, 1, 2], 3)
        cells = (kinds * width + labels) * width + np.where(kinds == 2, usual, decided)
        both_wrong = np.flatnonzero(kinds == 3)
        cells = np.r_[cells, (4 * width + labels[both_wrong]) * width + usual[both_wrong]]
        weights = np.r_[block.weights, block.weights[both_wrong]]
        for total, amounts in zip(sums, (weights, weights**2), strict=True):
            total += share * np.bincount(cells, amounts, len(total))
    return sums.reshape(2, 5, width, width)
