"""The least expected cost: each row's cheapest action, with review for the greatest gains."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from sparkcm.core.arrays import Floats
from sparkcm.core.inputs.actions import Actions
from sparkcm.core.metrics.base import Metric
from sparkcm.core.rules.kinds.base import Atom, gains_of
from sparkcm.core.rules.kinds.loss_matrix import LossMatrix
from sparkcm.core.rules.kinds.threshold import Threshold
from sparkcm.core.rules.pricing import Pricing
from sparkcm.core.scores.blocks import Block
from sparkcm.core.scores.by_gain import GainGrid, reviewing_from
from sparkcm.core.scores.class_counts import ClassCounts
from sparkcm.core.scores.curve import Bins
from sparkcm.core.scores.oracle import Oracle
from sparkcm.core.search.constrained.families import PricedRules
from sparkcm.core.search.unconstrained.oracle_problem import CountedMixture
from sparkcm.core.search.unconstrained.threshold import position

_BINS, _FEW_CLASSES = 2**13, 32
_EXACT_ROWS, _SLACK = 1_000_000, 0.005  # the share of a capacity that more rows may leave unused
_NARROWEST = 1e-6  # gains closer than this are taken as equal, and are reviewed together or not
_STANDARD_ERRORS = 2


@dataclass(frozen=True, eq=False)
class LeastCost:
    oracle: Oracle
    class_counts: ClassCounts
    actions: Actions
    pricing: Pricing

    def with_review(self, capacity: float) -> CountedMixture:
        """Find the rule of least cost with review.

        A capacity's dual is a price on review: the gain of the first row that finds no room.
        """
        room, grid = (
            capacity * self.class_counts.weights.sum(),
            GainGrid.fitting(self.actions, _BINS),
        )
        slack = 0 if self.class_counts.rows.sum() <= _EXACT_ROWS else _SLACK * room
        while True:
            statistic = partial(_by_gain, self.actions, self.pricing, grid)
            counts, reviewed = reviewing_from(self.oracle.total(statistic, "rank the rows by gain"))
            place = 1 + int(np.argmax(reviewed[1:] <= room * (1 + 1e-12)))
            is_inside, unused = 1 < place <= grid.size + 1, room - reviewed[place]
            is_full = unused < max(slack, self.class_counts.unit * (1 - 1e-9))
            if (
                is_full
                or not is_inside
                or grid.edge(place) < grid.edge(place - 1) * (1 + _NARROWEST)
            ):
                break
            grid = grid.inside(place - 1)
        loss = np.array(self.pricing.stakes.loss)
        loss[: self.actions.classes, -1] += grid.edge(place) if place <= grid.size + 1 else 1e100
        return CountedMixture.pure(LossMatrix.of(loss), counts[place])

    def without_review(
        self, metric: Metric, bins: Bins | None, scored: int, is_for_later_rows: bool
    ) -> CountedMixture:
        """Return that rule, or a simpler one that costs less: a constant, or of two classes a cut.

        For later rows it must be clearly better, since the best of many cuts fits the noise.
        """
        family = PricedRules(self.actions, np.zeros(0), self.pricing.calibration)
        atoms: list[Atom] = [self.pricing.stakes]
        if bins is None and len(self.actions) <= _FEW_CLASSES:
            atoms += map(family.constant, range(len(self.actions)))
        if bins is not None:
            statistic = partial(_by_score, self.actions, bins.low, scored)
            counts, _ = reviewing_from(self.oracle.total(statistic, "price each cut"))
            atoms.append(Threshold(position(bins, int(metric.merit(counts).argmax())), scored))
        statistic = partial(_beside_first, self.actions, self.pricing, atoms)
        sums = self.oracle.total(statistic, "count the rules")
        counts, errors = sums[..., :-1], np.sqrt(sums[..., -1].sum(axis=-1))
        handicaps = _STANDARD_ERRORS * is_for_later_rows * errors / self.class_counts.weights.sum()
        best = int((metric.merit(counts) - handicaps).argmax())
        return CountedMixture.pure(atoms[best], counts[best])


def _by_gain(actions: Actions, pricing: Pricing, grid: GainGrid, block: Block) -> Floats:
    inputs, count = pricing.products(block.scores, block.amounts), actions.choices
    automatic = pricing.stakes.without_review(count).decide(inputs)
    gains = gains_of(pricing.stakes.expected(inputs), count, 1)
    return grid.sums(actions, block, [(1.0, automatic)], gains)


def _by_score(actions: Actions, starts: Floats, scored: int, block: Block) -> Floats:
    """Return each bin's matrix if it is called negative, and if positive."""
    places = np.maximum(np.searchsorted(starts, block.scores[:, scored], side="right") - 1, 0)
    rest = block.weights, block.amounts, places, len(starts)
    return np.stack([actions.tally(block.labels, each, *rest) for each in (1 - scored, scored)])


def _beside_first(
    actions: Actions, pricing: Pricing, atoms: Sequence[Atom], block: Block
) -> Floats:
    """Return each atom's matrix, and in one more column, the squares of its differences
    in money.
    """
    inputs, sums = pricing.products(block.scores, block.amounts), []
    decided = [x.decide(inputs if isinstance(x, LossMatrix) else block.scores) for x in atoms]
    for each in decided:
        rows = block[np.flatnonzero(each != decided[0])]
        own, first = (x[each != decided[0]] for x in (each, decided[0]))
        factors = actions.money[:, rows.labels, own] - actions.money[:, rows.labels, first]
        amounts = np.empty((len(rows), 0)) if rows.amounts is None else rows.amounts
        differences = rows.weights * (factors[0] + (factors[1:] * amounts.T).sum(axis=0))
        squares = np.bincount(rows.labels, differences**2, actions.classes)
        counts = actions.tally(block.labels, each, block.weights, block.amounts)[0]
        sums.append(np.c_[counts, squares])
    return np.stack(sums)
