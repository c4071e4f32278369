"""A bound on the gap of a metric is not linear. That each group lies in one band [t, t + gap] is.

So t is searched for, with a linear programme at each step. A metric that is no ratio is replaced
in each group by its tangent, which is drawn again at each round's best.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
from scipy.optimize import minimize_scalar

from sparkcm.core.arrays import Floats
from sparkcm.core.inputs.actions import outcome_of, without_negatives
from sparkcm.core.metrics.base import Metric, inner
from sparkcm.core.metrics.by_group import InGroup, MetricGap
from sparkcm.core.metrics.ratios import RatioMetric
from sparkcm.core.problem.constraint import Constraint

if TYPE_CHECKING:
    from sparkcm.core.search.constrained.programme import MasterSolution, Programme

_ROUNDS, _FIRST_POINTS, _MOST_STEPS, _PRECISION = 3, 5, 8, 2e-3

Solve = Callable[[Sequence[Constraint]], "MasterSolution"]


def within_bands(programme: "Programme", solve: Solve) -> "MasterSolution":
    """Solve a programme that has such bounds. `solve` takes only the linear constraints."""
    gaps = {x: x.metric for x in programme.constraints if isinstance(x.metric, MetricGap)}
    linear = [each for each in programme.constraints if each not in gaps]
    best, bands = solve(linear), dict[Constraint, list[Constraint]]()
    is_exact = len(gaps) == 1 and all(isinstance(x.metric, RatioMetric) for x in gaps.values())
    for _ in range(1 if is_exact else _ROUNDS):
        for bound, gap in gaps.items():
            counts, width = without_negatives(best.counts), bound.tightened(programme.margin)
            if bound in bands or not gap(counts) <= width:
                others = [x for each, band in bands.items() if each is not bound for x in band]
                band_at = partial(_band, bound, gap, counts, programme.unit, width)
                values = gap.rates(counts)[gap.sizes(programme.totals) > 0]
                ends = values.min() - width, values.max()
                bands[bound], best = _best_band(programme, solve, linear + others, band_at, ends)
    return best


def _best_band(
    programme: "Programme",
    solve: Solve,
    others: list[Constraint],
    band_at: Callable[[float], Iterator[Constraint]],
    ends: tuple[float, float],
) -> tuple[list[Constraint], "MasterSolution"]:
    tried: list[tuple[float, list[Constraint], MasterSolution]] = []

    def loss(start: float) -> float:
        found = solve([*others, *(band := list(band_at(start)))])
        counts = without_negatives(found.counts)
        short = sum(float(each.shortfall(counts)) for each in (*others, *band))
        merit = float(programme.merit(counts))
        tried.append((-merit if found.is_feasible else 1e15 * (1 + short), band, found))
        return tried[-1][0]

    starts, step = np.linspace(*ends, _FIRST_POINTS, retstep=True)
    centre = min(starts, key=loss)
    limits = {"xatol": _PRECISION * step, "maxiter": _MOST_STEPS}
    minimize_scalar(loss, bounds=(centre - step, centre + step), options=limits)
    return min(tried, key=lambda each: each[0])[1:]


def _band(
    bound: Constraint, gap: MetricGap, counts: Floats, unit: float, width: float, start: float
) -> Iterator[Constraint]:
    for group in np.flatnonzero(gap.sizes(outcome_of(counts).sum(axis=-1))):
        own = InGroup(_as_ratio(gap.metric, counts[group], unit), int(group))
        for at_least, end in ((True, start), (False, start + width)):
            yield replace(bound, metric=own, at_least=at_least, bound=float(end), is_firm=True)


def _as_ratio(metric: Metric, counts: Floats, unit: float) -> RatioMetric:
    if isinstance(metric, RatioMetric):
        return metric
    outcome = outcome_of(counts)
    slopes = metric.slopes(outcome, unit) * (1 if metric.greater_is_better else -1)
    tangent = slopes + metric(outcome) - inner(slopes, outcome) / outcome.sum()
    return RatioMetric(name=metric.name, numerator=tangent, denominator=np.ones(outcome.shape))
