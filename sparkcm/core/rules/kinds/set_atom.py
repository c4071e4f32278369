"""What the rules for sets of labels share. Each decides a row from its own scores alone.

A label that has no score, or a score of 0, is never chosen except to make up K.
"""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from sparkcm.core.arrays import Flags, Floats, Ints
from sparkcm.core.errors import OptionError, listing
from sparkcm.core.inputs.sparse_rows import SparseRows, label_sets, of_matrix
from sparkcm.core.rules.kinds.base import Atom, saved_numbers
from sparkcm.core.rules.kinds.sql_terms import SqlTerms

LONGEST_LABEL = 40


class SetAtom(Atom):
    """A deterministic rule from a row's sparse scores to a set of labels."""

    @abstractmethod
    def choose(self, scores: SparseRows) -> Flags:
        """Mark the entries of `candidates` whose labels are given."""

    def candidates(self, scores: SparseRows) -> SparseRows:
        """Return the scores of the labels that each row may be given."""
        return scores

    def doubts(self, scores: SparseRows) -> tuple[Floats, Flags]:
        """Return what review is expected to gain on each row, and whether the row is sent."""
        return np.zeros(len(scores)), np.full(len(scores), False)

    def decide(self, scores: Floats) -> Ints:
        """Return a matrix of 0 and 1, given a dense matrix of probabilities."""
        candidates = self.candidates(of_matrix(scores))
        given = candidates.where(self.choose(candidates))
        return label_sets(given.offsets, given.indices).to_matrix(scores.shape[1]).astype(np.intp)

    def to_sql(self, terms: SqlTerms) -> str:
        raise OptionError(
            "With several labels a row, only thresholds without review have a form in SQL. Export "
            "the rule as JSON, or apply it with predict or transform."
        )

    def __eq__(self, other: object) -> bool:
        return isinstance(other, type(self)) and self.to_dict() == other.to_dict()

    def __hash__(self) -> int:
        return hash(self.kind)


def saved_positive(values: Sequence[Any], count: int) -> Floats:
    """Read `count` numbers above 0, or raise `ValueError`."""
    if min(numbers := saved_numbers(values, count)) <= 0:
        raise ValueError(f"expected {count:,} positive numbers, and found {listing(values)}")
    return np.array(numbers)


def choose_by_row(
    offsets: Ints, values: Floats, padding: float, choose: Callable[[Floats], Flags]
) -> Flags:
    """Apply `choose` to rows of about one length as a matrix, so padding at most doubles them."""
    lengths, chosen = np.diff(offsets), np.full(len(values), False)
    if len(values) and not np.ptp(lengths):
        return choose(values.reshape(len(lengths), -1)).ravel()
    _, sizes = np.frexp(lengths)
    for size in np.unique(sizes[lengths > 0]):
        rows = np.flatnonzero(sizes == size)
        steps = np.arange(lengths[rows].max())
        entries, is_real = offsets[rows, None] + steps, steps < lengths[rows, None]
        matrix = np.where(is_real, values.take(entries, mode="clip"), padding)
        chosen[entries[is_real]] = choose(matrix)[is_real]
    return chosen


def greatest_down_to(values: Floats, last: Floats, counts: Ints) -> Flags:
    """Mark so many of each row's greatest values, of which `last` is the least."""
    chosen = values >= last
    if np.count_nonzero(chosen) > counts.sum():
        tied = np.flatnonzero(chosen.sum(axis=1) > counts)
        is_last = values[tied] == last[tied]
        room = counts[tied] - (values[tied] > last[tied]).sum(axis=1)
        chosen[tied] &= ~is_last | (np.cumsum(is_last, axis=1) <= room[:, None])
    return chosen
