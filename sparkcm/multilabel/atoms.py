"""The three kinds of rule. Each decides a row from its own scores alone, in float64.

A label that has no score, or a score of 0, is never chosen except to make up K.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from sparkcm.core.arrays import Flags, Floats, Ints
from sparkcm.multilabel.blocks import ascending, pair_keys
from sparkcm.table.sparse_rows import SparseRows

NEVER = 2.0  # a threshold above every probability

_NODES = 16


@dataclass(frozen=True, eq=False)
class Thresholds:
    """Each label whose probability is at least its threshold."""

    values: Floats

    def candidates(self, scores: SparseRows) -> SparseRows:
        return scores

    def choose(self, scores: SparseRows) -> Flags:
        return scores.values >= self.values[scores.indices]


@dataclass(frozen=True, eq=False)
class TopK:
    """The K labels j with the greatest slopes[j] × p[j] + offsets[j]; of equals, the first."""

    slopes: Floats
    offsets: Floats
    fill: Ints  # K labels, for rows with too few scores

    @staticmethod
    def most_probable(labels: int, fill: Ints) -> "TopK":
        return TopK(np.ones(labels), np.zeros(labels), fill)

    @property
    def k(self) -> int:
        return len(self.fill)

    def candidates(self, scores: SparseRows) -> SparseRows:
        """A row with under K scores gets a 0 for the first labels of `fill` that it lacks."""
        lacking = self.k - np.diff(scores.offsets)
        if not len(short := np.flatnonzero(lacking > 0)):
            return scores
        is_new = ~np.isin((short[:, None] << 32) + self.fill, pair_keys(scores))
        is_added = is_new & (np.cumsum(is_new, axis=1) <= lacking[short, None])
        labels = self.fill[np.nonzero(is_added)[1]].astype(np.int32)
        added = SparseRows(np.r_[0, np.cumsum(lacking.clip(0))], labels, np.zeros(len(labels)))
        return ascending(SparseRows.side_by_side([scores, added], [0, 0]))

    def choose(self, scores: SparseRows) -> Flags:
        """Among `candidates`."""
        gains = self.slopes.take(scores.indices)
        gains *= scores.values
        gains += self.offsets.take(scores.indices)
        return _by_row(scores.offsets, gains, -np.inf, partial(_greatest, self.k))


@dataclass(frozen=True, eq=False)
class RowF1:
    """As many of a row's most probable labels as give it the greatest expected F1."""

    odds: float = 1.0  # every label's odds are first multiplied by this

    def candidates(self, scores: SparseRows) -> SparseRows:
        return scores

    def choose(self, scores: SparseRows) -> Flags:
        chances = np.minimum(scores.values, 1)
        chances = self.odds * chances / (self.odds * chances + (1 - chances))
        return _by_row(scores.offsets, chances, 0.0, _best_for_f1)


Atom = Thresholds | TopK | RowF1


def decide(atom: Atom, scores: SparseRows) -> SparseRows:
    candidates = atom.candidates(scores)
    return candidates.where(atom.choose(candidates))


def _by_row(
    offsets: Ints, values: Floats, padding: float, choose: Callable[[Floats], Flags]
) -> Flags:
    """Rows of about one length make a matrix, so padding at most doubles them."""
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


def _greatest(k: int, gains: Floats) -> Flags:
    return _down_to(gains, np.partition(gains, -k, axis=1)[:, -k, None], np.full(len(gains), k))


def _down_to(values: Floats, last: Floats, counts: Ints) -> Flags:
    """So many of each row's greatest values, of which `last` is the least."""
    chosen = values >= last
    if np.count_nonzero(chosen) > counts.sum():
        tied = np.flatnonzero(chosen.sum(axis=1) > counts)
        is_last = values[tied] == last[tied]
        room = counts[tied] - (values[tied] > last[tied]).sum(axis=1)
        chosen[tied] &= ~is_last | (np.cumsum(is_last, axis=1) <= room[:, None])
    return chosen


def _best_for_f1(chances: Floats) -> Flags:
    """For independent labels the best set is a top k (Lewis 1995), and with S true labels,

    E[F1] = 2 Σ_{j≤k} E[y_j / (k + S)]
          = 2 ∫₀¹ tᵏ Π_i (1 − p_i + p_i t) Σ_{j≤k} p_j / (1 − p_j + p_j t).

    Gauss-Legendre quadrature is exact for rows of up to 16 scores, and close while k + S < 100.
    """
    ranked = np.ascontiguousarray(np.sort(chances, axis=1).T[::-1])
    expected, sizes = np.zeros(ranked.shape), np.arange(1, len(ranked) + 1)[:, None]
    nodes, weights = np.polynomial.legendre.leggauss(_NODES)
    for t, weight in zip((nodes + 1) / 2, weights, strict=True):
        factors = 1 - ranked * (1 - t)
        terms = np.cumsum(ranked / factors, axis=0)
        terms *= np.cumprod(factors, axis=0, out=factors)[-1]  # in an order that padding keeps
        terms *= weight * t**sizes
        expected += terms
    best = expected.argmax(axis=0)
    return _down_to(chances, ranked[best, np.arange(len(best)), None], best + 1)
