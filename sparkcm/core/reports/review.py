"""What review is worth: the figures without it, and the accuracy at which it stops paying."""

from dataclasses import dataclass

import numpy as np

from sparkcm.core.arrays import Floats, tally
from sparkcm.core.inputs.actions import outcome_of
from sparkcm.core.metrics.base import Metric
from sparkcm.core.reports import tails
from sparkcm.core.reports.data import ReviewFigures
from sparkcm.core.reports.money import Savings
from sparkcm.core.reports.sums import Decided
from sparkcm.core.scores.by_gain import GainGrid

_ACCURACIES = np.linspace(1, 0, 1_001)
_NEXT_IN_LINE = 0.01  # so many more reviews, as a share of the present ones, stand for one more


def by_accuracy(rows: Decided) -> Floats:
    """Return the matrices without review; and with reviewers who are never right, and always."""
    block, actions, policy = rows.block, rows.judged.actions, rows.judged.policy
    automatic = policy.automatic.acts(block.scores, block.groups, block.amounts)
    cases = (actions, automatic), *((actions.at_accuracy(each), rows.acts) for each in (0, 1))
    return np.stack(
        [
            sum(kind.tally(block.labels, x, block.weights * s, block.amounts)[0] for s, x in acts)
            for kind, acts in cases
        ]
    )


def waiting(grid: GainGrid, rows: Decided) -> Floats:
    """Return, by range of gain, the weight that is not reviewed, and the sum of its gains."""
    left = sum(share * (x < rows.judged.actions.choices) for share, x in rows.acts)
    weights, places = rows.block.weights * left, grid.places(rows.gains)
    return np.stack([tally(places, x, grid.size + 2) for x in (weights, weights * rows.gains)])


@dataclass(frozen=True, eq=False)
class ReviewSums:
    by_accuracy: Floats
    waiting: Floats

    def figures(
        self, metric: Metric, accuracy: float, money: Metric | None, savings: Savings | None
    ) -> ReviewFigures:
        """Work out the report's entry. `money` is any cost or utility, which may be the metric."""
        without, never, always = self.by_accuracy
        weight, judge = float(outcome_of(without).sum()), money or metric
        total = float(money(without)) * weight if money else None
        shares = (
            _ACCURACIES[:, None, None] if without.size < 10_000 else _ACCURACIES[::100, None, None]
        )
        pays = judge.merit(never + shares * (always - never)) > judge.merit(without)
        left, gains = self.waiting
        next_rows = max(_NEXT_IN_LINE * (weight - left.sum()), 1e-9 * weight)
        return {
            "accuracy": accuracy,
            "value_without": float(metric(without)),
            "total_without": total,
            "savings_without": 1 - total / savings.constant
            if savings and total is not None
            else None,
            "break_even_accuracy": round(float(shares[pays].min()), 3) if pays[0] else None,
            "one_more": float(tails.mean_of_largest(left, gains, next_rows))
            if money is metric
            else None,
        }
