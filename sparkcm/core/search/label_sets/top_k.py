"""Exactly K labels a row: Frank-Wolfe, whose oracle is the top K of a ∘ p + b.

Schultheis et al. 2024, "Consistent algorithms for multi-label classification with macro-at-k
metrics". Their result is a mixture. Here the mixture only shows where to take the gradient, and the
result is one rule, so a row's labels need no draw.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from sparkcm.core.arrays import Flags, Floats, Ints
from sparkcm.core.metrics.base import inner
from sparkcm.core.metrics.label_sets import SetMetric
from sparkcm.core.problem.label_bounds import LabelBound
from sparkcm.core.rules.kinds.top_k import TopK
from sparkcm.core.scores.set_blocks import ArrayBlocks, SetBlocks
from sparkcm.core.scores.set_counts import count_sets
from sparkcm.core.scores.set_sample import draw_sets
from sparkcm.core.scores.set_survey import SetSurvey
from sparkcm.core.search.unconstrained.master import max_smooth

# What one more hit, and one more false alarm, do to a label's matrix.
_HIT, _ALARM = np.array([[0.0, 0], [-1, 1]]), np.array([[-1.0, 1], [0, 0]])

_MOST_ROUNDS, _SMALL_GAIN = 20, 1e-4
_BENDS = (0.5, 0.25, 0.125)
_BALANCING_ROUNDS, _CLOSING_ROUNDS, _CLOSING_PASSES = 40, 80, 30


def top_k(
    metric: SetMetric,
    bounds: Sequence[LabelBound],
    blocks: SetBlocks,
    survey: SetSurvey,
    fill: Ints,
    driver_rows: int,
    seed: int,
) -> TopK:
    """Find the rule. The search is on a sample, unless a bound is then missed on all rows."""
    atom = TopK.most_probable(survey.labels, fill)
    sample = draw_sets(blocks, survey, driver_rows, seed)
    search = _Search(metric, bounds, ArrayBlocks(sample.blocks), survey)
    if metric.over == "labels":
        atom = search.bent(search.frank_wolfe(atom))
    if not bounds:
        return atom
    auction = _Auction(atom, bounds)
    auction.balance(search)
    auction.close(search, 0.002, _CLOSING_ROUNDS)
    if not sample.is_whole:
        auction, search = (
            _Auction(search.best, bounds),
            _Search(metric, bounds, blocks, survey),
        )
        auction.close(search, 0.02, _CLOSING_PASSES)
    return search.best


@dataclass
class _Search:
    """It counts rules on some rows, and remembers the best."""

    metric: SetMetric
    bounds: Sequence[LabelBound]
    blocks: SetBlocks
    survey: SetSurvey
    best: TopK = field(init=False)
    _rank: tuple[float, float] = (-np.inf, -np.inf)

    def count(self, atom: TopK) -> Floats:
        (counts,) = count_sets(self.blocks, [atom], self.survey.labels)
        short = sum(each.shortfall(counts.matrices) for each in self.bounds)
        if (rank := (-short, round(counts.merit(self.metric), 12))) > self._rank:
            self.best, self._rank = atom, rank
        return counts.matrices

    def frank_wolfe(self, start: TopK) -> TopK:
        """Run Frank-Wolfe, and return the best rule that it meets on its way."""
        mixed = self.count(start)
        best, reached, total = start, float(self.metric(mixed)), mixed[0].sum()
        half_a_row = self.survey.weight / self.survey.rows / 2 / total
        mixed = mixed / total

        def smoothed(shares: Floats) -> tuple[float, Floats]:
            """Return the metric with half a row more in each cell, and its gradient."""
            padded, step, binary = shares + half_a_row, half_a_row / 100, self.metric.binary
            values, gradient = binary(padded), np.zeros(shares.shape)
            for true, change in enumerate((_ALARM, _HIT)):
                gradient[:, true, 1] = (binary(padded + step * change) - values) / step
            return float(values.mean()), gradient / len(values)

        for done in range(_MOST_ROUNDS):
            before, gradient = smoothed(mixed)
            atom = self._plug_in(start, gradient)
            corner = self.count(atom) / total
            if (value := float(self.metric(corner))) > reached:
                best, reached = atom, value
            shares, _ = max_smooth(smoothed, points := np.stack([mixed, corner]))
            mixed = np.tensordot(shares, points, 1)
            if done and smoothed(mixed)[0] < before + _SMALL_GAIN:
                break
        return best

    def bent(self, atom: TopK) -> TopK:
        """Bend the rule by two powers, which make up for probabilities that are off."""

        def merit(bend: Floats) -> float:
            return round(float(self.metric(self.count(bend_by(bend)))), 12)

        def bend_by(bend: Floats) -> TopK:
            slopes = atom.slopes ** (1 + bend[0])
            return replace(atom, slopes=slopes, offsets=atom.offsets * 4 ** bend[1])

        reached = merit(best := np.zeros(2))
        for size in _BENDS:
            for axis in np.eye(2)[: 1 + bool(np.ptp(atom.offsets[self.survey.positives > 0]))]:
                for other in (best - size * axis, best + size * axis):
                    if (value := merit(other)) > reached:
                        best, reached = other, value
                        break
        return bend_by(best)

    def _plug_in(self, start: TopK, gradient: Floats) -> TopK:
        """Return the gains' rule.

        A typical slope is 1. A label that no row has comes after all others.
        """
        alarms, hits, is_seen = gradient[:, 0, 1], gradient[:, 1, 1], self.survey.positives > 0
        scale = np.median((hits - alarms)[is_seen])
        slopes, offsets = ((hits - alarms) / scale).clip(0), alarms / scale
        offsets = np.where(is_seen, offsets, offsets[is_seen].min() - 1)
        return replace(start, slopes=slopes * is_seen, offsets=offsets)


class _Auction:
    """Each bound has a price for each label, which rises while it is missed and else falls."""

    def __init__(self, atom: TopK, bounds: Sequence[LabelBound]) -> None:
        self.atom, self.bounds = atom, bounds
        self.prices = np.zeros((len(bounds), len(atom.slopes)))

    def balance(self, search: _Search) -> None:
        """Move the prices.

        A step grows while a price keeps its direction, and halves when it turns.
        """
        steps, before = np.full(self.prices.shape, 0.05), np.zeros(self.prices.shape)
        for _ in range(_BALANCING_ROUNDS):
            moves = np.where(self._missed(search), 1, -1 * (self.prices > 0))
            if not moves.any():
                return
            steps *= np.select([moves * before > 0, moves * before < 0], [1.4, 0.5], 1)
            self.prices, before = (self.prices + moves * steps).clip(0), moves

    def close(self, search: _Search, first_step: float, rounds: int) -> None:
        """Raise prices by ever greater steps, until all bounds are met at once."""
        steps = first_step * (1 + self.prices)
        for _ in range(rounds):
            if not (missed := self._missed(search)).any():
                return
            self.prices += missed * steps
            steps[missed] *= 1.25

    def _missed(self, search: _Search) -> Flags:
        """Return each bound's shortfall for each label. A price cannot help a ratio that is 0/0."""
        counts, missed = search.count(self._priced()), []
        for bound in self.bounds:
            matrices = counts.sum(axis=0, keepdims=True) if bound.is_overall else counts
            is_short = (bound.shortfalls(matrices) > 0) & (inner(bound.slack, matrices) < 0)
            missed.append(is_short & bound.covers(len(counts)))
        return np.array(missed)

    def _priced(self) -> TopK:
        slopes, offsets = self.atom.slopes, self.atom.offsets
        for bound, prices in zip(self.bounds, self.prices, strict=True):
            hit, alarm = inner(bound.slack, np.stack([_HIT, _ALARM]))
            if hit > 0 > alarm and not bound.is_overall:
                hit = alarm = -1  # for precision the label must give way, however sure its scores
            slopes, offsets = slopes + prices * (hit - alarm), offsets + prices * alarm
        return replace(self.atom, slopes=slopes, offsets=offsets)
