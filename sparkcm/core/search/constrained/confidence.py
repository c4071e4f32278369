"""Thresholds that keep a bound in the population, and not only on the tuning rows.

Each constraint gets an equal part of the risk, and is tested by exact binomial tails
(Clopper-Pearson), with the thresholds in a fixed order from the safe end.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from sparkcm.core.arrays import Flags, Floats, divide
from sparkcm.core.metrics.fairness import Disparity
from sparkcm.core.metrics.ratios import RatioMetric
from sparkcm.core.problem.constraint import Constraint
from sparkcm.core.scores.curve import Bins, Curve
from sparkcm.core.search.unconstrained.threshold import Condition

# The tests of a precision start at this many times the fewest alerts that could pass one, and
# start afresh at each further multiple.
_PACE = 3.0, 3.0
_MOST_OF_A_GAP = 0.85  # of its bound may go to the error; beyond, a held-out test does better


@dataclass(frozen=True, eq=False)
class _Certified:
    """Met where the number of rows that are given class `decided` is in one of the ranges."""

    decided: int
    ranges: Floats  # (ranges, 2)

    def met(self, counts: Floats) -> Flags:
        return self.may_be_met(counts, counts)

    def may_be_met(self, first: Floats, second: Floats) -> Flags:
        a, b = (each[..., self.decided].sum(axis=(-2, -1))[..., None] for each in (first, second))
        low, high = self.ranges.T
        return ((np.maximum(a, b) >= low) & (np.minimum(a, b) <= high)).any(axis=-1)


def is_coverable(constraint: Constraint, has_priors: bool) -> bool:
    """Tell whether exact tests cover it.

    Known priors change no rate within one true class, and every other.
    """
    metric = constraint.metric
    if not isinstance(metric, RatioMetric) or _decided_class(constraint) is None:
        return False
    return not has_priors or int(metric.denominator.any(axis=1).sum()) == 1


def certify(
    constraints: Sequence[Constraint], confidence: float, curve: Curve, scored: int
) -> tuple[list[Condition], Bins]:
    """Return conditions on the tuning rows that guarantee the constraints; and the refined bins."""
    risk, bins = (1 - confidence) / len(constraints), curve.coarse
    conditions: list[Condition] = []
    for constraint in constraints:
        metric, decided = constraint.metric, _decided_class(constraint)
        assert isinstance(metric, RatioMetric)
        assert decided is not None
        if metric.is_linear:
            rows = round(metric.denominator[[1 - scored, scored], 0] @ bins.rows.sum(axis=0))
            conditions.append(replace(constraint, bound=_safe_share(constraint, rows, risk)))
            continue
        ranges, bins = exactly_certified(curve, bins, scored, decided, constraint.bound, risk)
        conditions.append(_Certified(decided, ranges))
    return conditions, bins


def narrowed_gaps(
    constraints: Sequence[Constraint], totals: Floats, confidence: float
) -> list[Constraint] | None:
    """Return bounds on gaps that guarantee these, for any thresholds; None unless all are such,
    with room.

    `totals` has each group's rows by class. Over all thresholds at once, a rate among n rows errs
    to one side by at most √(E / 2n), for an exponential E (Dvoretzky-Kiefer-Wolfowitz). So two
    groups' errors add up to at most √(G (1/2n + 1/2m)), where G has the gamma law of shape 2.
    """
    from scipy.special import gammainccinv

    narrowed = []
    for each in constraints:
        if not isinstance(gap := each.metric, Disparity) or gap.is_ratio:
            return None
        sizes = gap.sizes(totals)
        pairs = len(sizes) * (len(sizes) - 1) * sizes.shape[1] * len(constraints)
        spread = np.sort(divide(0.5, sizes), axis=0)[-2:].sum(axis=0).max()
        error = float(np.sqrt(gammainccinv(2, (1 - confidence) / pairs) * spread))
        if error > _MOST_OF_A_GAP * each.bound:
            return None
        narrowed.append(replace(each, bound=each.bound - error))
    return narrowed


def exactly_certified(
    curve: Curve, bins: Bins, scored: int, decided: int, floor: float, risk: float
) -> tuple[Floats, Bins]:
    """Return `certified_alerts`, and the bins once they hide no failure."""
    while True:
        ranges, doubtful = certified_alerts(bins, scored, decided, floor, risk)
        if not doubtful.any():
            return ranges, bins
        bins = bins.refined(doubtful, curve)


def are_within(sizes: Floats, ranges: Floats) -> Flags:
    return np.asarray(((sizes[:, None] >= ranges[:, 0]) & (sizes[:, None] <= ranges[:, 1])).any(1))


def _decided_class(constraint: Constraint) -> int | None:
    """Return the class whose share of some rows it bounds, if it has a safe end."""
    metric = constraint.metric
    if not isinstance(metric, RatioMetric):
        return None
    top, bottom = metric.numerator, metric.denominator
    columns = np.flatnonzero(top.any(axis=0))
    if len(columns) != 1 or not np.isin([top, bottom], (0, 1)).all():
        return None
    is_precision = constraint.at_least and not bottom[:, 1 - columns[0]].any()
    is_precision = is_precision and top[columns[0], columns[0]] == 1
    return int(columns[0]) if metric.is_linear or is_precision else None


def _safe_share(constraint: Constraint, rows: int, risk: float) -> float:
    """Return the tighter bound that the tests come to, as the share moves one way with the cut."""
    from scipy.special import bdtr

    chance = 1 - constraint.bound if constraint.at_least else constraint.bound
    passes, fails = -1, rows  # numbers of rows on the wrong side
    while fails - passes > 1:
        middle = (passes + fails) // 2
        passes, fails = (middle, fails) if bdtr(middle, rows, chance) <= risk else (passes, middle)
    share = passes / max(rows, 1)
    return 1 - share if constraint.at_least else share


def certified_alerts(
    bins: Bins,
    scored: int,
    decided: int,
    floor: float,
    risk: float,
    pace: tuple[float, float] = _PACE,
) -> tuple[Floats, Flags]:
    """Return the numbers of alerts that are guaranteed, and the bins that may hide a failure.

    A run of tests ends at its first failure. One run alone often ends early by chance, so each of
    several gets a part of the risk, and one that never fails hands its part on (the fallback
    procedure). Where they start depends on no label.
    """
    from scipy.special import bdtrc

    way = -1 if decided == scored else 1
    alerts = bins.confusions(scored).sum(axis=1)[::way, :, decided].round().astype(np.int64)
    right, wrong, sizes = alerts[:, decided], alerts[:, 1 - decided], alerts.sum(axis=1)
    probabilities = bdtrc(right - 1, sizes, floor)
    worst_inside = bdtrc(right[:-1] - 1, right[:-1] + wrong[1:], floor)

    fewest = np.log(risk) / np.log(np.clip(floor, 0.5, 1 - 1e-12))
    starts = pace[0] * fewest * pace[1] ** np.arange(40)
    starts = starts[starts <= sizes[-1]]
    parts = 1 / np.cumsum(np.arange(1, len(starts) + 1))
    ranges, doubtful, level = [], np.full(len(bins), False), 0.0
    for part, (start, end) in zip(parts, pairwise([*starts, sizes[-1] + 1]), strict=True):
        level += risk * part / parts.sum()
        failures = sizes[(sizes >= start) & (sizes < end) & (probabilities > level)]
        stop = failures[0] if len(failures) else end
        doubtful |= (sizes[1:] > start) & (sizes[:-1] < stop) & (worst_inside > level)
        ranges.append((start, np.ceil(stop) - 1))
        level *= not len(failures)
    return np.reshape(ranges, (-1, 2)), doubtful[::way] & (bins.low < bins.high)
