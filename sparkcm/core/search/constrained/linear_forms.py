"""Constraints and means of recalls as rows of a linear programme over the cells of the matrices."""

from dataclasses import dataclass, field, replace

import numpy as np
from scipy import sparse

from sparkcm.core.arrays import Floats
from sparkcm.core.inputs.actions import padded
from sparkcm.core.metrics.by_group import InGroup
from sparkcm.core.metrics.fairness import Disparity
from sparkcm.core.metrics.ratios import RatioMetric
from sparkcm.core.metrics.recalls import RecallMetric
from sparkcm.core.problem.constraint import Constraint

# A concave term of a recall is replaced by its chords between these, which lie just below it.
_KNOTS = np.r_[np.geomspace(1e-3, 0.1, 30)[:-1], np.linspace(0.1, 1, 121)]


@dataclass(frozen=True, eq=False)
class Rows:
    """cells · C + own · v ≥ floors, for some variables 0 ≤ v ≤ caps that earn `gains` each."""

    cells: sparse.csr_array
    floors: Floats
    own: sparse.csr_array
    caps: Floats = field(default_factory=lambda: np.zeros(0))
    gains: Floats = field(default_factory=lambda: np.zeros(0))


def constraint_rows(
    constraint: Constraint, totals: Floats, width: int, unit: float, margin: float
) -> Rows:
    """Turn a constraint into rows. `totals` has the groups' class shares; `unit` is one row's.

    The matrices have `width` columns.
    """
    metric, bound = constraint.metric, constraint.tightened(margin)
    if isinstance(metric, InGroup):
        return _in_group(constraint, metric, totals, width, unit, margin)
    if isinstance(metric, RatioMetric):
        return _ratio(metric, constraint.at_least, bound, totals, width, unit)
    if isinstance(metric, Disparity):
        return _disparity(metric, bound, totals, width, unit)
    assert isinstance(metric, RecallMetric)
    rows = mean_rows(metric, totals, width, near=bound)
    floor = bound
    if (term := metric.mean.term) is not None:
        ends = term(np.array([_KNOTS[0], max(bound, _KNOTS[0])]))
        floor = (ends[1] - ends[0]) / _slope(metric, bound) + rows.gains[0] * len(
            rows.floors
        ) * min(bound, _KNOTS[0])
    return replace(
        rows,
        cells=sparse.vstack([rows.cells, sparse.csr_array((1, rows.cells.shape[1]))]),
        floors=np.r_[rows.floors, floor],
        own=sparse.vstack([rows.own, sparse.csr_array(rows.gains[None])]),
        gains=np.zeros(len(rows.caps)),
    )


def mean_rows(metric: RecallMetric, totals: Floats, width: int, near: float) -> Rows:
    """Return variables that the recalls cap, and whose gains rise as the mean does when it is
    `near`.
    """
    groups, count = totals.shape
    priors = totals.sum(axis=0)
    present = np.flatnonzero(priors)
    size, shape = len(present), (len(present), count * width)
    hits = sparse.csr_array((1 / priors[present], (np.arange(size), present * (width + 1))), shape)
    recalls = sparse.hstack([hits] * groups)
    if (term := metric.mean.term) is None:
        return Rows(
            recalls, np.zeros(size), sparse.csr_array(-np.ones((size, 1))), *np.ones((2, 1))
        )
    slopes = np.diff(term(_KNOTS)) / np.diff(_KNOTS)
    slopes = np.r_[slopes[0], slopes] / _slope(metric, near) / size
    pieces = sparse.kron(sparse.eye_array(size), -np.ones((1, len(slopes))))
    widths = np.diff(_KNOTS, prepend=0)
    return Rows(recalls, np.zeros(size), pieces, np.tile(widths, size), np.tile(slopes, size))


def _in_group(
    constraint: Constraint, own: InGroup, totals: Floats, width: int, unit: float, margin: float
) -> Rows:
    if own.group is None or not own.sizes(totals).all():
        return no_rows(totals.size * width)
    assert isinstance(own.metric, RatioMetric | RecallMetric)
    alone = replace(constraint, metric=own.metric)
    rows, size = (
        constraint_rows(alone, totals[[own.group]], width, unit, margin),
        totals.shape[1] * width,
    )
    cells, shape = rows.cells.tocsr(), (len(rows.floors), totals.size * width)
    moved = cells.data, cells.indices + own.group * size, cells.indptr
    return replace(rows, cells=sparse.csr_array(moved, shape))


def no_rows(cells: int) -> Rows:
    """Return one row that always holds."""
    return Rows(sparse.csr_array((1, cells)), np.zeros(1), sparse.csr_array((1, 0)))


def _slope(metric: RecallMetric, near: float) -> float:
    assert metric.mean.term is not None
    below, above = metric.mean.term(np.clip(near, 0.02, 0.98) + np.array([-0.01, 0.01]))
    return float(above - below) / 0.02


def _ratio(
    metric: RatioMetric, at_least: bool, bound: float, totals: Floats, width: int, unit: float
) -> Rows:
    by_class = metric.denominator.diagonal()
    by_class = by_class if by_class.any() else metric.denominator.max(axis=1)
    size = max(float(totals.sum(axis=0) @ by_class), unit)
    excess = (metric.numerator - bound * metric.denominator) * (1 if at_least else -1)
    forms, floors = [excess / size / max(abs(bound), 1)], [0.0]
    if (
        at_least and bound > metric.if_empty
    ):  # or predicting nothing would meet a floor on precision
        forms.append(metric.denominator / size)
        floors.append(unit / size / 2)
    flat = padded(np.array(forms), width).reshape(len(forms), -1)
    cells = sparse.csr_array(flat)
    cells = sparse.hstack([cells] * len(totals)) if len(totals) > 1 else cells
    return Rows(cells, np.array(floors), sparse.csr_array((len(forms), 0)))


def _disparity(metric: Disparity, bound: float, totals: Floats, width: int, unit: float) -> Rows:
    """Turn a disparity into rows.

    A variable for each rate stands for its greatest value over the groups.
    """
    groups, count = totals.shape
    sizes = metric.sizes(totals)
    group, rate = np.nonzero(sizes)
    row, true = np.nonzero(metric.among[rate])
    cell = (group[row] * count + true) * width + metric.decided[rate[row]]
    shape = len(group), groups * count * width
    rates = sparse.csr_array((1 / sizes[group, rate][row], (row, cell)), shape)
    tops = sparse.eye_array(len(metric.decided), format="csr")[rate]
    cells, own = [-rates, rates], [tops, -tops * (bound if metric.is_ratio else 1)]
    floors = np.r_[np.zeros(len(group)), np.full(len(group), 0 if metric.is_ratio else -bound)]
    if metric.is_ratio:  # someone must get the favourable decision
        cells.append(sparse.csr_array((1, shape[1])))
        own.append(sparse.csr_array(np.ones((1, 1))))
        floors = np.r_[floors, unit]
    caps = np.ones(len(metric.decided))
    return Rows(sparse.vstack(cells), floors, sparse.vstack(own), caps, 0 * caps)
