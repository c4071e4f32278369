"""The figures that a manager asks for: totals, savings, and what more review would be worth."""

from dataclasses import dataclass

import numpy as np

from sparkcm.core.arrays import Floats, divide
from sparkcm.core.inputs.actions import MONEY, Actions, outcome_of
from sparkcm.core.metrics.base import Metric
from sparkcm.core.metrics.ratios import RatioMetric
from sparkcm.core.reports.counts import Counts
from sparkcm.core.scores.by_gain import reviewing_from
from sparkcm.core.scores.curve import Bins

_CAPACITIES = 24
_THRESHOLDS = 30


@dataclass(frozen=True, eq=False)
class Savings:
    """The savings are 1 − the total cost ÷ that of the best constant decision."""

    cost: RatioMetric
    decision: int
    prices: Floats  # of that decision: (true, terms)
    constant: float  # its total

    @staticmethod
    def of(cost: RatioMetric, actions: Actions, volumes: Floats) -> "Savings | None":
        """Build it from `volumes` of shape (true, terms); None if the best constant is free."""
        totals = np.einsum("it,tij->j", volumes, actions.money[..., : actions.choices])
        best = int(totals.argmin())
        total = float(totals[best])
        return Savings(cost, best, actions.money[..., best].T, total) if total > 0 else None

    def __call__(self, rows: Counts) -> Floats:
        counts = rows.rule.sum(axis=-3)
        spent = (
            counts[..., MONEY].sum(axis=-1)
            if self.cost.is_wide
            else self.cost(counts) * counts.sum(axis=(-2, -1))
        )
        return 1 - divide(spent, (rows.volumes * self.prices).sum(axis=(-3, -2, -1)))


def capacity_curve(metric: Metric, sums: Floats, review_rate: float) -> list[dict[str, float]]:
    """Return the metric if so many of the rows of most gain were reviewed. From `GainGrid.sums`."""
    counts, reviewed = reviewing_from(sums)
    rates, values = reviewed[::-1] / outcome_of(counts[0]).sum(), metric(counts)[::-1]
    rates, first = np.unique(rates, return_index=True)
    wanted = np.linspace(0, min(max(3 * review_rate, 0.1), 1), _CAPACITIES + 1)
    return [
        {"review_rate": rate, "value": value}
        for rate, value in np.c_[wanted, np.interp(wanted, rates, values[first])].tolist()
    ]


def decision_curve(
    bins: Bins | None, counts: Floats, scored: int, threshold: float
) -> list[dict[str, float | None]]:
    """Return net benefit by threshold: of the rule, of cutting the scores there, and of treating
    all.
    """
    levels = np.linspace(0, min(max(3 * threshold, 0.3), 0.99), _THRESHOLDS + 1)[1:]
    shares = outcome_of(counts) / outcome_of(counts).sum()

    def benefit(treated: Floats) -> list[float]:
        """Return the net benefit, given the treated share of each true class."""
        hits = treated[..., scored]
        return list((hits - (treated.sum(axis=-1) - hits) * levels / (1 - levels)).tolist())

    columns: dict[str, list[float] | list[None]] = {
        "threshold": levels.tolist(),
        "rule": benefit(shares[:, scored]),
        "all": benefit(shares.sum(axis=1)),
        "scores": [None] * len(levels),
    }
    if bins is not None:
        cuts = bins.confusions(scored)[np.searchsorted(bins.middles, levels)].sum(axis=1)
        columns["scores"] = benefit(cuts[..., scored] / bins.weights.sum())
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
