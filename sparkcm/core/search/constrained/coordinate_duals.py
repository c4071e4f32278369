"""Bounds that are each about one class's decisions, such as floors on its recall or precision.

A class that misses its bound bids for just enough rows, or gives up just enough, until none
misses. Raising a class lowers only the others' recalls, so for floors on recall this ends at the
least change that meets them all, if any does. A round looks at each score once, however many
bounds there are.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np

from sparkcm.core.arrays import Floats, Ints
from sparkcm.core.metrics.ratios import RatioMetric
from sparkcm.core.metrics.recalls import RecallMetric, is_minimum
from sparkcm.core.problem.constraint import Constraint
from sparkcm.core.rules.kinds.base import Atom
from sparkcm.core.rules.kinds.class_weights import ClassWeights
from sparkcm.core.rules.plug_in import plug_in
from sparkcm.core.scores.blocks import Block

# Bids go this share beyond what they need. Large ones end a bidding war soon, but may overshoot.
_OVERBIDS = (0.003, 0.05, 1e-4)
_FEWEST_ROUNDS, _MOST_ROUNDS, _CELLS_IN_ALL = 40, 1_000, 4e8


@dataclass(frozen=True, eq=False)
class Demand:
    """It is met if the rows that get class `label`, each worth `worth[true]`, add up to `need`."""

    label: int
    worth: Floats
    need: float


def demands(
    constraints: Sequence[Constraint], totals: Floats, margin: float
) -> list[Demand] | None:
    """Turn constraints into demands; None unless all are such.

    `totals` has the classes' weights.
    """
    parts = [list(_demands(each, totals, each.tightened(margin))) for each in constraints]
    return [each for part in parts for each in part] if parts and all(parts) else None


def _demands(constraint: Constraint, totals: Floats, bound: float) -> Iterator[Demand]:
    metric, unit = constraint.metric, np.eye(len(totals))
    if isinstance(metric, RecallMetric) and is_minimum(metric):
        yield from (Demand(j, unit[j], min(bound, 1) * totals[j]) for j in range(len(totals)))
    if not isinstance(metric, RatioMetric):
        return
    excess = (metric.numerator - bound * metric.denominator) * (1 if constraint.at_least else -1)
    usual = np.median(excess[:, :3], axis=1)
    if len(odd := np.flatnonzero((excess != usual[:, None]).any(axis=0))) == 1:
        yield Demand(int(odd[0]), excess[:, odd[0]] - usual, float(-totals @ usual))


def bid(start: Atom, rows: Block, wanted: Sequence[Demand], shift: Floats) -> Atom | None:
    """Return a rule near `start` that meets the demands on these rows, with their counts
    shifted.
    """
    rounds = int(np.clip(_CELLS_IN_ALL // rows.scores.size, _FEWEST_ROUNDS, _MOST_ROUNDS))
    wanted = [Demand(x.label, x.worth, x.need - float(x.worth @ shift[:, x.label])) for x in wanted]
    for overbid in _OVERBIDS:
        auction = _Auction(start, rows, overbid)
        for _ in range(rounds // len(_OVERBIDS)):
            if (is_met := auction.round(wanted)) is not None:
                break
        if is_met:
            return auction.atom
    return None


@dataclass
class _Auction:
    start: Atom
    rows: Block
    overbid: float
    raised: set[int] = field(default_factory=set)

    def __post_init__(self) -> None:
        self._loss, scores = self.start.as_loss(), self.rows.scores
        self._are_weights = isinstance(self.start, ClassWeights) and not self.start.offsets
        self._gains = -scores * self._loss.diagonal() if self._are_weights else -scores @ self._loss
        self._of_class = [np.flatnonzero(self.rows.labels == j) for j in range(self.rows.width)]

    @property
    def atom(self) -> Atom:
        return ClassWeights.of(-self._loss.diagonal()) if self._are_weights else plug_in(self._loss)

    def round(self, wanted: Sequence[Demand]) -> bool | None:
        """Return True if all are met, False if they cannot be, and None if it is too soon
        to say.
        """
        rows, decided = self.rows, self._gains.argmax(axis=1)
        counts = np.bincount(decided * rows.width + rows.labels, rows.weights, rows.width**2)
        counts, bids = counts.reshape(rows.width, -1), {}
        for each in wanted:
            if (lack := each.need - counts[each.label] @ each.worth) > 1e-12 * abs(each.need):
                if (move := self._move(each, lack, decided)) is None:
                    return False
                bids[each.label] = move
        for label, (amount, is_offset) in bids.items():
            self._loss[slice(None) if is_offset else label, label] -= amount
            self._gains[:, label] += amount * (1 if is_offset else rows.scores[:, label])
            if amount > 0:
                self.raised.add(label)
        # Raising every class's weight changes nothing, so the least change leaves one as it was.
        if self._are_weights and len(self.raised) == rows.width:
            return False
        return None if bids else True

    def _move(self, demand: Demand, lack: float, decided: Ints) -> tuple[float, bool] | None:
        """Return what to add to the class's weight, or else to its offset; None if
        nothing will do.
        """
        rows, label, rises = self.rows, demand.label, bool(demand.worth.min() >= 0)
        if rises:
            places = np.concatenate([self._of_class[j] for j in np.flatnonzero(demand.worth)])
            places = places[decided[places] != label]
        else:
            places = np.flatnonzero(decided == label)
        gains, is_offset = self._gains[places], not (rises or self._are_weights)
        own, gains[:, label] = gains[:, label].copy(), -np.inf
        levers = np.ones(len(places)) if is_offset else rows.scores[places, label]
        with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
            prices = (gains.max(axis=1, initial=-np.inf) - own) / levers
        order = np.argsort(np.abs(prices), kind="stable")
        worth = (demand.worth[rows.labels[places]] * rows.weights[places])[order]
        enough = np.flatnonzero(np.cumsum(worth if rises else -worth) >= lack * (1 - 1e-12))
        if not len(enough) or not np.isfinite(price := float(prices[order[enough[0]]])):
            return None
        scale = (
            abs(price - self._loss[label, label]) if self._are_weights else np.ptp(self._loss) / 8
        )
        return price + float(self.overbid * scale) * (1 if rises else -1), is_offset
