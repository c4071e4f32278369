"""95% intervals for any metric, by a Bayesian bootstrap on the cells of the confusion matrix."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from sparkcm.core.actions import Actions
from sparkcm.core.arrays import Floats, Ints, divide, tally
from sparkcm.core.metrics.base import Metric
from sparkcm.core.threads import in_threads

_DRAWS, _FEWEST_DRAWS = 2_000, 100
_CELLS_IN_ALL, _CELLS_AT_ONCE = 2**23, 2**20

Intervals = tuple[list[float], list[float]]


@dataclass(frozen=True, eq=False)
class Outcomes:
    """Kinds of row: by true class, the rule's decision, and the most probable class."""

    count: int
    true: Ints
    decided: Ints
    usual: Ints
    weights: Floats
    typical: Floats  # the weight of one such row: Σw² / Σw (Kish)
    actions: Actions | None = None  # for wide matrices, whose money then leaves out the columns
    has_priors: bool = False  # the classes' shares are known, and so are not drawn

    @staticmethod
    def of_matrix(counts: Floats, typical: Floats, actions: Actions | None = None) -> "Outcomes":
        true, decided = cells = np.nonzero(counts)
        return Outcomes(len(counts), true, decided, decided, counts[cells], typical[true], actions)

    @staticmethod
    def of_comparison(sums: Floats) -> "Outcomes":
        """From `sums.compare`."""
        weights, squares = sums
        kind, true, column = cells = np.nonzero(weights[:3])
        decided, usual = np.where(kind == 2, true, column), np.where(kind == 1, true, column)
        parts: list[tuple[Any, ...]] = [
            (true, decided, usual, weights[cells], squares[cells] / weights[cells])
        ]
        for label in np.flatnonzero(weights[3].any(axis=1)):
            decided, usual, paired = _paired(weights[3, label], weights[4, label])
            typical = squares[3, label, decided] / weights[3, label, decided]
            parts.append((np.full(len(paired), label), decided, usual, paired, typical))
        true, decided, usual, totals, typical = map(np.concatenate, zip(*parts, strict=True))
        return Outcomes(weights.shape[1], true, decided, usual, totals, typical)

    def matrices(self, weights: Floats, of_usual: bool = False) -> Floats:
        """The rule's matrix, or the most probable class's, given each kind's weight."""
        width = self.count if self.actions is None else len(self.actions)
        size, column = self.count * width, self.usual if of_usual else self.decided
        starts = np.arange(weights.size // len(self.true)).reshape(*weights.shape[:-1], 1) * size
        cells = starts + self.true * width + column
        sums = tally(cells.ravel(), weights.ravel(), starts.size * size)
        counts = sums.reshape(*weights.shape[:-1], self.count, width)
        if self.has_priors:
            counts *= divide(tally(self.true, self.weights, self.count), counts.sum(axis=-1))[
                ..., None
            ]
        return counts if self.actions is None else self.actions.matrices(counts)


def _paired(first: Floats, second: Floats) -> tuple[Ints, Ints, Floats]:
    """Pair off two lists of amounts with one sum. Which met which hardly moves an interval."""
    places = [np.flatnonzero(first), np.flatnonzero(second)]
    ends = [np.cumsum(first[places[0]]), np.cumsum(second[places[1]])]
    ends[1][-1] = ends[0][-1]
    cuts = np.union1d(*ends)
    left, right = (
        p[np.minimum(np.searchsorted(e, cuts), len(p) - 1)]
        for p, e in zip(places, ends, strict=True)
    )
    return left, right, np.diff(cuts, prepend=0)


def intervals(metrics: Sequence[Metric], outcomes: Outcomes, seed: int) -> list[Intervals]:
    """For each metric: of the rule's value, and of that value less the most probable class's.

    Each kind's weight is drawn from the gamma law with its mean and variance, so a row counts as
    one observation however many it stands for.
    """
    cells, padded = outcomes.count**2, _with_prior(outcomes)
    draws = int(np.clip(_CELLS_IN_ALL // cells, _FEWEST_DRAWS, _DRAWS))
    is_compared = outcomes.usual is not outcomes.decided

    def values(kinds: Outcomes, weights: Floats) -> Floats:
        rule = kinds.matrices(weights)
        return _values(metrics, rule, kinds.matrices(weights, True) if is_compared else rule)

    def drawn(chunk: Ints) -> Floats:
        random, size = np.random.default_rng(seed + chunk[0].item()), (len(chunk), len(padded.true))
        return values(padded, random.gamma(padded.weights / padded.typical, padded.typical, size))

    chunks = np.array_split(np.arange(draws), min(-(-draws * cells // _CELLS_AT_ONCE), draws))
    all_draws = np.concatenate(list(in_threads(drawn, chunks)), axis=-1)
    return _spans(all_draws, values(outcomes, outcomes.weights))


def _values(metrics: Sequence[Metric], rule: Floats, usual: Floats) -> Floats:
    """Shape (metrics, 2, ...): the rule's value, and its gain."""
    values = np.array([metric(rule) for metric in metrics])
    others = values if usual is rule else np.array([metric(usual) for metric in metrics])
    return np.stack([values, values - others], axis=1)


def _spans(draws: Floats, seen: Floats) -> list[Intervals]:
    """The middle 95% of the draws, stretched to hold what was seen."""
    low, high = np.quantile(draws, [0.025, 0.975], axis=-1)
    ends = np.stack([np.minimum(low, seen), np.maximum(high, seen)], axis=-1).tolist()
    return [(value, gain) for value, gain in ends]


def _with_prior(outcomes: Outcomes) -> Outcomes:
    """Add a fraction of a row of each kind to each class, so that what was not seen is possible."""
    totals = np.bincount(outcomes.true, outcomes.weights)
    present = np.flatnonzero(totals)
    rows = np.bincount(outcomes.true, outcomes.weights / outcomes.typical)
    typical = totals[present] / rows[present]
    wrong = np.roll(present, 1) if len(present) > 1 else (present + 1) % outcomes.count
    # The whole prior is worth a few rows, or with many small classes it would drag every mean.
    share = 0.25 * min(1, 4 / len(present))
    extra = [
        (present, a, b, share * typical, typical)
        for a in (present, wrong)
        for b in (present, wrong)
    ]
    seen = outcomes.true, outcomes.decided, outcomes.usual, outcomes.weights, outcomes.typical
    names = "true", "decided", "usual", "weights", "typical"
    joined: Any = map(np.concatenate, zip(seen, *extra, strict=True))
    return replace(outcomes, **dict(zip(names, joined, strict=True)))
