"""Kinds of row as the resampler's units, and the prior that keeps unseen kinds possible."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from sparkcm.core.arrays import Floats, Ints, divide, tally
from sparkcm.core.inputs.actions import Actions
from sparkcm.core.reports.counts import Counts, volumes_of
from sparkcm.core.scores.resampling import Units

# A figure that averages over more classes than this gets no more prior rows than they would, since
# with many small classes the prior would drag the mean.
_CLASSES_OF_A_PRIOR = 4
_PRIOR_ROWS = 0.25  # of each kind: the rule is right or wrong, and so is its baseline


@dataclass(frozen=True, eq=False)
class Layout:
    """How the actions of a rule and of its baseline are counted. Both read the same amounts."""

    actions: Actions
    of_baseline: Actions
    groups: int = 1

    @staticmethod
    def of(actions: Actions, groups: int = 1) -> "Layout":
        return Layout(actions, actions, groups)

    @property
    def numbers(self) -> int:
        """How many numbers the rule's matrices hold."""
        return self.groups * self.actions.classes * self.actions.width


@dataclass(frozen=True, eq=False)
class Outcomes:
    """The kinds of row: by group, true class, the rule's action and the baseline's."""

    layout: Layout
    group: Ints
    true: Ints
    decided: Ints
    usual: Ints
    weights: Floats
    typical: Floats  # the weight of one such row: Σw² / Σw (Kish)
    amounts: Floats | None = None  # (kinds, columns): those of one such row

    @staticmethod
    def of_cells(actions: Actions, counts: Floats, typical: Floats) -> "Outcomes":
        """Build them from counts of shape (groups, true, action). The rule is its own baseline."""
        group, true, decided = cells = np.nonzero(counts)
        layout, sizes = Layout.of(actions, len(counts)), np.broadcast_to(typical, counts.shape)
        return Outcomes(layout, group, true, decided, decided, counts[cells], sizes[cells])

    @staticmethod
    def of_comparison(layout: Layout, sums: Floats) -> "Outcomes":
        """Build them from the result of `sums.compare`."""
        weights, squares = sums
        kind, true, column = cells = np.nonzero(weights[:3])
        right = layout.actions.right_for(true)
        decided, usual = np.where(kind == 2, right, column), np.where(kind == 1, right, column)
        parts: list[tuple[Any, ...]] = [
            (true, decided, usual, weights[cells], squares[cells] / weights[cells])
        ]
        for label in np.flatnonzero(weights[3].any(axis=1)):
            decided, usual, paired = _paired(weights[3, label], weights[4, label])
            typical = squares[3, label, decided] / weights[3, label, decided]
            parts.append((np.full(len(paired), label), decided, usual, paired, typical))
        true, decided, usual, totals, typical = map(np.concatenate, zip(*parts, strict=True))
        return Outcomes(layout, np.zeros_like(true), true, decided, usual, totals, typical)

    def counts(self, weights: Floats) -> Counts:
        """Return the counts, given each kind's weight in an array of shape (..., kinds)."""
        layout, columns = self.layout, len(self.layout.actions.columns)
        amounts = np.zeros((columns, len(self.true))) if self.amounts is None else self.amounts.T
        sums = [self._by_class(weights * each) for each in amounts]
        rule = baseline = self._matrices(layout.actions, self.decided, weights, amounts)
        if self.usual is not self.decided:
            baseline = self._matrices(layout.of_baseline, self.usual, weights, amounts)
        return Counts(rule, baseline, volumes_of(rule, np.concatenate([rule[..., :0], *sums], -1)))

    def units(self) -> Units[Counts]:
        """Return a unit for each kind. Those without weight are the prior's."""
        return Units(
            self.weights / self.typical,
            lambda sizes: self.counts(sizes * self.typical),
            self.layout.numbers,
            prior=np.where(self.weights == 0, _PRIOR_ROWS, 0),
            prior_share=min(1, _CLASSES_OF_A_PRIOR / self.layout.actions.classes),
        )

    def with_prior(self, tails: Floats | None = None) -> Units[Counts]:
        """Return the units with those of the prior. See `prior_kinds` for `tails`."""
        weights, squares = (self._by_class(self.weights * x)[..., 0] for x in (1, self.typical))
        is_compared = self.usual is not self.decided
        prior = prior_kinds(self.layout, weights, squares, tails, is_compared)
        if is_compared and prior.amounts is None:
            prior = self._like_disputed_rows(prior)
        names = ["group", "true", "decided", "usual", "weights", "typical"]
        names += [] if self.amounts is None or prior.amounts is None else ["amounts"]
        both: dict[str, Any] = {
            name: np.concatenate([getattr(self, name), getattr(prior, name)]) for name in names
        }
        kinds = replace(self, **both)
        return (kinds if is_compared else replace(kinds, usual=kinds.decided)).units()

    def _like_disputed_rows(self, prior: "Outcomes") -> "Outcomes":
        """Give the prior rows on which the two rules differ about the weight of such real rows.

        Those lie near the cut, and may weigh far less than others if weights follow the scores.
        """
        seen = self.weights * (self.decided != self.usual)
        weights, squares = (
            self._by_class(seen * each)[prior.group, prior.true, 0] for each in (1, self.typical)
        )
        added = _PRIOR_ROWS * prior.typical
        typical = (squares + added * prior.typical) / (weights + added)
        return replace(
            prior, typical=np.where(prior.decided != prior.usual, typical, prior.typical)
        )

    def _matrices(self, actions: Actions, acts: Ints, weights: Floats, amounts: Floats) -> Floats:
        stakes = ((amounts * x[1:, self.true, acts]).sum(axis=0) for x in actions.prices.values())
        extras = [self._by_class(weights * each)[..., 0] for each in stakes] if len(amounts) else []
        return actions.matrices(self._by_class(weights, acts, len(actions)), extras)

    def _by_class(self, values: Floats, columns: Ints | int = 0, width: int = 1) -> Floats:
        """Return sums of shape (..., groups, true, width)."""
        shape = self.layout.groups, self.layout.actions.classes, width
        size, draws = int(np.prod(shape)), values.shape[:-1]
        starts = np.arange(int(np.prod(draws))).reshape(*draws, 1) * size
        cells = starts + (self.group * shape[1] + self.true) * width + columns
        return tally(cells.ravel(), values.ravel(), starts.size * size).reshape(*draws, *shape)


def prior_kinds(
    layout: Layout, weights: Floats, squares: Floats, tails: Floats | None, is_compared: bool
) -> Outcomes:
    """Return Jeffreys's prior: in each group and class, half a row decided right and half decided
    wrong.

    `weights` and `squares` are Σw and Σw² by group and class. `tails` has shape (true, action,
    columns), and gives the amounts of such a row; see `tails.py`.
    """
    in_all = divide(squares.sum(axis=1), weights.sum(axis=1))
    group, true = np.nonzero(np.broadcast_to(in_all[:, None], weights.shape))
    typical = np.where(weights > 0, divide(squares, weights), in_all[:, None])[group, true]
    choices, right = layout.actions.choices, layout.actions.right_for(true)
    wrong, review = (right + 1) % choices, np.full(len(true), choices)
    pairs = [(right, right), (right, wrong), (wrong, right), (wrong, wrong)]
    for step in range(2, choices if layout.actions.named else 0):
        pairs += [((right + step) % choices, each) for each in (right, (right + step) % choices)]
    if layout.actions.reviews:
        pairs.append((review, review if layout.of_baseline.reviews else right))
    decided, usual = map(np.concatenate, zip(*pairs, strict=True))
    group, true, typical = (np.tile(each, len(pairs)) for each in (group, true, typical))
    amounts = None if tails is None else tails[true, decided] / typical[:, None]
    usual, nothing = usual if is_compared else decided, np.zeros(len(true))
    return Outcomes(layout, group, true, decided, usual, nothing, typical, amounts)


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
