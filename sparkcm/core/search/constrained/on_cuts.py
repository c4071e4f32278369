"""One score and ordered classes: a cut between each class and the next."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from sparkcm.core.arrays import Floats, Ints, tally
from sparkcm.core.metrics.base import Metric
from sparkcm.core.problem.constraint import Constraint
from sparkcm.core.rules.kinds.cuts import Cuts
from sparkcm.core.scores.blocks import Block
from sparkcm.core.scores.curve import Bins, fine_bins
from sparkcm.core.scores.source import Scores
from sparkcm.core.search.constrained.programme import Programme
from sparkcm.core.search.constrained.selection import Candidates
from sparkcm.core.search.solution import Solution
from sparkcm.core.search.unconstrained.threshold import position

_CELLS_IN_ALL, _FEWEST_BINS, _FEW_ROWS = 2**19, 64, 50_000
_MOST_ROUNDS, _MOST_SWEEPS, _STARTS_IMPROVED = 40, 20, 4

Places = tuple[int, ...]
"""Of the cuts, among the bins."""


@dataclass(frozen=True, eq=False)
class CutsSearch:
    """Dynamic programming gives the best cuts for a linear metric, and so prices the programme's
    columns. The best few are then improved one cut at a time.
    """

    bins: Bins
    below: Floats  # (places, groups, true): the weight under each place
    unit: float
    per_group: bool

    @staticmethod
    def of(scores: Scores, groups: int, per_group: bool) -> "CutsSearch":
        bins, classes = fine_bins(scores.curve(), _FEW_ROWS), len(scores.classes)
        bins = bins.merged(bins.starts(max(_CELLS_IN_ALL // (groups * classes**2), _FEWEST_BINS)))
        weights = scores.oracle().total(partial(_by_score, bins.low, groups), "bin each class")
        below = np.cumsum(np.concatenate([np.zeros_like(weights[:1]), weights]), axis=0)
        return CutsSearch(bins, below, scores.class_counts.unit, per_group)

    def best(
        self, metric: Metric, constraints: Sequence[Constraint], may_mix: bool
    ) -> Solution | None:
        programme = Programme(metric, constraints, self.below[-1], self.unit, self.per_group)
        known = list(dict.fromkeys(self._first_guesses()))
        for _ in range(_MOST_ROUNDS):
            gains = programme.solve(self._counts(np.array(known))).gains
            worth = np.einsum("pgi,gij->gpj", self.below, gains)
            owners = worth if self.per_group else worth.sum(axis=0, keepdims=True)
            if not (new := set(map(_best_places, owners)) - set(known)):
                break
            known += sorted(new)
        counts = self._counts(np.array(known))
        ranks = np.lexsort([-programme.merit(counts), programme.shortfall(counts)])
        starts = [known[0], known[-1], *(known[at] for at in ranks[:_STARTS_IMPROVED])]
        known += [self._improved(programme, each) for each in dict.fromkeys(starts)]
        options = Candidates(self._counts(np.array(known)), lambda at, _: self._atom(known[at]))
        return options.pick(programme, may_mix)

    def _first_guesses(self) -> Iterator[Places]:
        """Return first cuts: each class's own share of rows, the best balanced accuracy,
        constants.
        """
        pooled, last = self.below.sum(axis=1), len(self.bins)
        ends = np.cumsum(pooled[-1])[:-1] * (1 - 1e-12)
        yield tuple(np.searchsorted(pooled.sum(axis=1), ends).tolist())
        yield _best_places(pooled / np.maximum(pooled[-1], 1e-300))
        yield from ((0,) * label + (last,) * (len(ends) - label) for label in range(len(ends) + 1))

    def _improved(self, programme: Programme, start: Places) -> Places:
        """Improve the cuts. A cut that passes its neighbours takes them along."""
        places, every = np.array(start), np.arange(len(self.below))
        for _ in range(_MOST_SWEEPS):
            before = places
            for cut in range(len(places)):
                moves = np.r_[places[cut], every][:, None]
                trials = np.c_[
                    np.minimum(places[:cut], moves), moves, np.maximum(places[cut + 1 :], moves)
                ]
                places = trials[programme.best_of(self._counts(trials))]
            if (places == before).all():
                break
        return tuple(places.tolist())

    def _counts(self, places: Ints) -> Floats:
        ends = np.pad(places, ((0, 0), (1, 1)), constant_values=(0, len(self.bins)))
        return np.moveaxis(np.diff(self.below[ends], axis=1), 1, -1)

    def _atom(self, places: Places) -> Cuts:
        return Cuts(tuple(position(self.bins, each, any_score=True) for each in places))


def _best_places(worth: Floats) -> Places:
    """Find the best cuts, where `worth[p, j]` is that of giving class j to all rows under p."""
    totals, leads = worth[:, 0], []
    for label in range(1, worth.shape[1]):
        leads.append(totals - worth[:, label])
        totals = np.maximum.accumulate(leads[-1]) + worth[:, label]
    places = [len(worth) - 1]
    for lead in reversed(leads):
        places.append(int(lead[: places[-1] + 1].argmax()))
    return tuple(places[:0:-1])


def _by_score(starts: Floats, groups: int, block: Block) -> Floats:
    places = np.maximum(np.searchsorted(starts, block.scores[:, 0], side="right") - 1, 0) * groups
    places = places if groups == 1 or block.groups is None else places + block.groups
    size = len(starts) * groups * block.width
    return tally(places * block.width + block.labels, block.weights, size).reshape(
        len(starts), groups, -1
    )
