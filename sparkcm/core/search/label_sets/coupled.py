"""Thresholds that a pooled ratio, or a bound on all pairs, ties together.

Given a price for each bound, every threshold is chosen alone. Column generation finds the prices,
and Dinkelbach's steps the level of a ratio. Then single thresholds move until the bounds are met,
and for as long as the metric gains.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from sparkcm.core.arrays import Flags, Floats, Ints
from sparkcm.core.metrics.base import inner
from sparkcm.core.metrics.label_sets import SetMetric
from sparkcm.core.metrics.ratios import RatioMetric
from sparkcm.core.problem.label_bounds import LabelBound
from sparkcm.core.search.label_sets.curves import LabelCurves
from sparkcm.core.search.unconstrained.oracle_problem import TIE

_MOST_LEVELS, _MOST_COLUMNS, _MOST_MOVES = 6, 60, 200
_HIGHEST_PRICE, _SMALL_GAP = 1e4, 1e-6
_CUTS_IN_ALL_MOVES = 30_000_000


@dataclass(frozen=True, eq=False)
class Coupled:
    metric: SetMetric
    bounds: Sequence[LabelBound]  # on all pairs
    curves: LabelCurves
    allowed: Flags  # at least one cut of each owner

    def solve(self) -> tuple[Ints | None, Callable[[Floats], Floats]]:
        """Return each owner's cut, if any was found; and what a matrix is worth at the
        last prices.
        """
        level, found = 0.0, list[Ints]()
        for _ in range(1 if self.metric.over == "labels" else _MOST_LEVELS):
            mixed, shares, prices = self._mixture(level)
            worth, before = partial(self._worth, level, prices), level
            counts = np.tensordot(shares, [self.curves.counts[cuts] for cuts in mixed], 1)
            level = float(self.metric(counts))
            if abs(level - before) < _SMALL_GAP:
                break
        for cuts in mixed:
            if (moved := self._improved(cuts)) is not None:
                found.append(moved)
        return max(found, key=self._merit, default=None), worth

    def _merit(self, cuts: Ints) -> float:
        return self.metric.sign * float(self.metric(self.curves.counts[cuts]))

    @cached_property
    def _slacks(self) -> Floats:
        """The bounds' slacks on the scale of a rate, which keeps the prices near 1."""
        forms = [each.slack for each in self.bounds]
        return np.reshape(forms, (-1, 2, 2)) / self.curves.survey.positives.sum()

    def _gain(self, level: float, matrices: Floats) -> Floats:
        """Return a gain whose sum over the owners rises with the metric."""
        binary, survey = self.metric.binary, self.curves.survey
        if self.metric.over == "labels":
            return binary.merit(matrices) / survey.labels
        assert isinstance(binary, RatioMetric)
        return -inner(binary.loss_at(level), matrices) / survey.positives.sum()

    def _worth(self, level: float, prices: Floats, matrices: Floats) -> Floats:
        return self._gain(level, matrices) + inner(np.tensordot(prices, self._slacks, 1), matrices)

    def _mixture(self, level: float) -> tuple[list[Ints], Floats, Floats]:
        """Return the choices of cuts in the best mixture, their shares, and the bounds' prices."""
        from scipy.optimize import linprog

        counts, bounds = self.curves.counts, len(self.bounds)
        gains = np.where(self.allowed, self._gain(level, counts), -np.inf)
        slacks = np.tensordot(counts, self._slacks, ((1, 2), (1, 2)))
        choices, shares, prices, reached = list[Ints](), np.ones(1), np.zeros(bounds), -np.inf
        for _ in range(_MOST_COLUMNS):
            cuts = self.curves.best(worths := gains + slacks @ prices)
            if worths[cuts].sum() <= reached + _SMALL_GAP:
                break
            choices.append(cuts)
            if not bounds:
                break
            # A bound may be missed at the highest price, so the programme always has a solution.
            result = linprog(
                np.r_[-gains[choices].sum(axis=1), np.full(bounds, _HIGHEST_PRICE)],
                A_ub=-np.c_[slacks[choices].sum(axis=1).T, np.eye(bounds)],
                b_ub=np.zeros(bounds),
                A_eq=[np.r_[np.ones(len(choices)), np.zeros(bounds)]],
                b_eq=[1],
            )
            shares, prices, reached = result.x[:-bounds], -result.ineqlin.marginals, -result.fun
        used = np.flatnonzero(shares > 0)
        return [choices[at] for at in used], shares[used], prices

    def _improved(self, cuts: Ints) -> Ints | None:
        """Take the best move of one threshold, again and again. None if a bound stays missed."""
        options = np.flatnonzero(self.allowed)
        counts, owners = self.curves.counts[options], self.curves.owners[options]
        own = self.metric.binary.merit(counts)
        chosen = options.searchsorted(cuts)
        for _ in range(int(np.clip(_CUTS_IN_ALL_MOVES // len(options), 10, _MOST_MOVES))):
            present = chosen[owners]
            pooled = counts[chosen].sum(axis=0) + (counts - counts[present])
            merits: Floats = own - own[present]
            if self.metric.over != "labels":
                merits = self.metric.binary.merit(pooled)
            gains, short = merits - merits[chosen[0]], self._shortfall(pooled)
            if (short == 0).any():
                move = int(np.where(short == 0, gains, -np.inf).argmax())
                if short[chosen[0]] == 0 and gains[move] <= TIE:
                    break
            elif (repairs := short[chosen[0]] - short).max() > TIE:
                # The cheapest for what it repairs, of those that repair a fair part.
                is_fair = repairs >= repairs.max() / 10
                move = int(np.where(is_fair, gains / np.maximum(repairs, TIE), -np.inf).argmax())
            else:
                break
            chosen[owners[move]] = move
        return None if self._shortfall(counts[chosen].sum(axis=0)[None])[0] else options[chosen]

    def _shortfall(self, pooled: Floats) -> Floats:
        return sum((each.shortfalls(pooled) for each in self.bounds), np.zeros(len(pooled)))
