"""One deterministic rule under constraints: sequential linear programming on its loss matrices."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from sparkcm.core.arrays import Floats, divide
from sparkcm.core.inputs.actions import padded
from sparkcm.core.metrics.by_group import pooled_form
from sparkcm.core.metrics.fairness import Disparity
from sparkcm.core.metrics.ratios import RatioMetric
from sparkcm.core.rules.mixture import Plan
from sparkcm.core.search.constrained.families import PlugIns
from sparkcm.core.search.constrained.programme import Programme

_FIRST_REACH, _LEAST_REACH, _GREATEST_REACH = 0.05, 2e-4, 1.0
_LEVERS_AT_ONCE, _FEW_CLASSES = 20, 6
_MOST_LEVER_CELLS = 2**25

Count = Callable[[Sequence[Plan]], Floats]


def losses_for(programme: Programme, family: PlugIns, gains: Floats) -> Floats:
    """Return each owner's loss. A shared rule cannot see groups, so it goes by their make-up."""
    totals = programme.totals
    if not programme.per_group:
        gains = (gains * divide(totals, totals.sum(axis=0))[..., None]).sum(axis=0, keepdims=True)
    return family.comparable(family.actions.losses(-gains))


@dataclass
class SequentialLp:
    """Each step counts the rule with each lever pulled both ways, and a linear programme over
    those differences says how far to pull each. A lever's reach grows while it keeps its way.
    """

    family: PlugIns
    losses: Floats  # (owners, true, predicted)
    levers: Floats  # (levers, true, predicted); the first is set anew at each step
    reaches: Floats  # (levers, owners), as are the last pulls
    pulls: Floats
    gains: Floats
    steps: int = 0

    @staticmethod
    def starting(
        programme: Programme, family: PlugIns, losses: Floats, gains: Floats
    ) -> "SequentialLp":
        levers = family.comparable(family.actions.losses(_levers(programme)))
        shape = len(levers), programme.owners
        return SequentialLp(
            family, losses, levers, np.full(shape, _FIRST_REACH), np.zeros(shape), gains
        )

    @property
    def plan(self) -> Plan:
        return self.family.plan(self.losses)

    def step(self, programme: Programme, count: Count) -> None:
        others = np.roll(np.arange(1, len(self.levers)), -self.steps * _LEVERS_AT_ONCE)
        used = np.r_[0, others[:_LEVERS_AT_ONCE]]
        moves = np.repeat(self.levers[used, None], programme.owners, axis=1)
        moves[0] = losses_for(programme, self.family, self.gains) - self.losses
        moves *= self.reaches[used, :, None, None]
        counts = count([self.plan, *map(self.family.plan, self.losses + np.r_[moves, -moves])])
        ahead, behind = np.split(counts[1:], 2)
        slopes = (ahead - behind) / 2
        lots = np.r_[0, np.tile(np.arange(len(used)) + 1, 2)]
        solution = programme.solve(np.r_[counts[:1], slopes, -slopes], lots)

        is_felt = slopes.reshape(len(used), programme.owners, -1).any(axis=-1)
        pulls = np.subtract(*np.split(solution.shares[1:], 2)) * is_felt
        kept_way = pulls * self.pulls[used] > 0.8
        is_lost = ~is_felt & (not solution.is_feasible)
        factors = np.select([is_lost, kept_way, pulls * self.pulls[used] < 0], [3, 1.4, 0.45], 0.7)
        self.losses = self.losses + (pulls[..., None, None] * moves).sum(axis=0)
        self.reaches[used] = np.clip(self.reaches[used] * factors, _LEAST_REACH, _GREATEST_REACH)
        self.pulls[used], self.gains, self.steps = pulls, solution.gains, self.steps + 1

    def shaken(self, random: np.random.Generator, size: float) -> Plan:
        pulls = random.normal(0, size, self.reaches.shape) * (
            random.random(self.reaches.shape) < 0.6
        )
        return self.family.plan(self.losses + np.tensordot(pulls.T, self.levers, 1))


def _levers(programme: Programme) -> Floats:
    """Return the directions in which multipliers move a loss matrix.

    A ratio's two parts move apart, or scores that are not calibrated could never reach its bound.
    """
    count = programme.totals.shape[1]
    levers: list[Floats] = [np.zeros((count, count))]
    weighed, offset = set[int](), set[int]()
    for whole in (programme.metric, *(each.metric for each in programme.constraints)):
        if isinstance(metric := pooled_form(whole), RatioMetric):
            parts = [metric.numerator, metric.denominator][: 1 if metric.is_linear else 2]
            levers += [x for x in parts if not any(np.array_equal(x, known) for known in levers)]
        elif isinstance(metric, Disparity):
            offset.update(metric.decided.tolist())
            weighed.update(metric.decided[~metric.among.all(axis=1)].tolist())
        elif metric is not programme.metric or count <= _FEW_CLASSES:
            weighed.update(range(count))
    unit = np.eye(count)
    room = max(_MOST_LEVER_CELLS // count**2 // 2, 1)
    levers += [np.diag(unit[label]) for label in sorted(weighed)[:room]]
    levers += [np.tile(unit[label], (count, 1)) for label in sorted(offset)[:room]]
    return np.array([padded(each, programme.width) for each in levers])
