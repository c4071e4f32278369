"""The master problem: the best mixture of known matrices that keeps the constraints."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import sparse
from scipy.optimize import linprog

from sparkcm.core.arrays import Floats, Ints
from sparkcm.core.inputs.actions import REVIEWED, without_negatives
from sparkcm.core.metrics.base import Metric, inner
from sparkcm.core.metrics.by_group import MetricGap
from sparkcm.core.metrics.ratios import RatioMetric
from sparkcm.core.metrics.recalls import RecallMetric
from sparkcm.core.problem.constraint import Constraint
from sparkcm.core.search.constrained.gap_bands import within_bands
from sparkcm.core.search.constrained.linear_forms import Rows, constraint_rows, mean_rows, no_rows

_MOST_LINEARISATIONS = 12
_NEGLIGIBLE = 1e-10
_TIE_BREAK = 1e-6  # what accuracy is worth beside the metric, so that no error is made for nothing
_STEPS = np.linspace(0, 1, 21)[1:, None, None]
_TOLERANCES = {"primal_feasibility_tolerance": 1e-10, "dual_feasibility_tolerance": 1e-9}


@dataclass(frozen=True, eq=False)
class MasterSolution:
    """If nothing is feasible, the mixture that comes nearest."""

    is_feasible: bool
    shares: Floats  # (options, owners)
    counts: Floats  # (groups, true, predicted)
    gains: Floats  # what a unit of weight in each cell is worth, with the constraints priced in


@dataclass(frozen=True, eq=False)
class Programme:
    """Candidates are matrices by group: shape (options, groups, true, predicted).

    An owner picks its own mixture of them. That is each group if `per_group`, and else all as one.
    """

    metric: Metric
    constraints: Sequence[Constraint]
    totals: Floats  # the weight of each class in each group
    unit: float  # the weight of one row
    per_group: bool
    margin: float = 0.0
    wide: int = 0  # the number of columns, if the matrices are wide

    @property
    def owners(self) -> int:
        return len(self.totals) if self.per_group else 1

    @property
    def width(self) -> int:
        return self.wide or self.totals.shape[1]

    @property
    def is_wide(self) -> bool:
        return self.width > self.totals.shape[1]

    @cached_property
    def preference(self) -> Floats:
        """What settles ties: a right decision beats a wrong one, and that beats a review."""
        worth = np.eye(self.totals.shape[1], self.width)
        if self.is_wide:
            worth[:, REVIEWED] = -2
        return worth

    def merit(self, counts: Floats) -> Floats:
        return self.metric.merit(counts.sum(axis=-3))

    def shortfall(self, counts: Floats) -> Floats:
        return sum(
            (each.shortfall(counts) for each in self.constraints), np.zeros(counts.shape[:-3])
        )

    def best_of(self, counts: Floats) -> int:
        """Choose, of those that fall least short, the greatest merit; and of equals, the
        preferred.
        """
        shortfalls = self.shortfall(counts)
        nearest = np.flatnonzero(shortfalls == shortfalls.min())
        merits = self.merit(counts[nearest])
        best = nearest[merits >= merits.max() - _NEGLIGIBLE * max(abs(merits.max()), 1)]
        right = inner(self.preference, counts[best]).sum(axis=-1) / self.totals.sum()
        return int(best[np.argmax(right >= right.max() - _NEGLIGIBLE)])

    def prices(self, counts: Floats, gains: Floats) -> Floats:
        """Return each option's worth to each owner."""
        by_owner = counts.reshape(len(counts), self.owners, -1)
        return np.einsum("koc,oc->ko", by_owner, np.reshape(gains, by_owner.shape[1:]))

    def solve(self, options: Floats, lots: Ints | None = None) -> MasterSolution:
        """Solve the programme.

        An owner's shares sum to 1 within each lot, and the lots' mixtures add up.

        A mean of recalls takes one linear programme. Any other metric is linearised again and
        again, which for a ratio is Dinkelbach's method and exact, and otherwise Frank-Wolfe.
        """
        if any(isinstance(each.metric, MetricGap) for each in self.constraints):
            return within_bands(self, lambda x: replace(self, constraints=x).solve(options, lots))
        lots = np.zeros(len(options), int) if lots is None else lots
        linear = _Linear.of(self, options, lots)
        if isinstance(self.metric, RecallMetric):
            return linear.solve(np.zeros(options.shape[1:]))
        best = linear.solve(self.gradient(options[0]))
        is_ratio = isinstance(self.metric, RatioMetric)
        if not best.is_feasible or (isinstance(self.metric, RatioMetric) and self.metric.is_linear):
            return best
        for _ in range(_MOST_LINEARISATIONS):
            found = linear.solve(self.gradient(best.counts))
            here, there = best.counts.sum(axis=0), found.counts.sum(axis=0)
            steps = _STEPS[-1:] if is_ratio else _STEPS
            merits = self.metric.merit(without_negatives(here + steps * (there - here)))
            if not (found.is_feasible and merits.max() > self.metric.merit(here) + 1e-10):
                return replace(best, gains=found.gains)
            step = steps[merits.argmax()].item()
            shares = best.shares + step * (found.shares - best.shares)
            best = replace(
                found, shares=shares, counts=best.counts + step * (found.counts - best.counts)
            )
        return best

    def gradient(self, counts: Floats) -> Floats:
        slopes = self.metric.slopes(without_negatives(counts.sum(axis=0)), self.unit)
        return np.broadcast_to(slopes, counts.shape)

    @cached_property
    def rows(self) -> Rows:
        total = self.totals.sum()
        shares, unit = self.totals / total, self.unit / total
        parts = [
            constraint_rows(x, shares, self.width, unit, self.margin) for x in self.constraints
        ]
        if isinstance(self.metric, RecallMetric):
            parts.append(mean_rows(self.metric, shares, self.width, near=0.6))
        parts.append(no_rows(self.totals.size * self.width))
        return Rows(
            sparse.vstack([part.cells for part in parts], format="csr"),
            np.concatenate([part.floors for part in parts]),
            sparse.block_diag([part.own for part in parts], format="csr"),
            np.concatenate([part.caps for part in parts]),
            np.concatenate([part.gains for part in parts]),
        )


@dataclass(frozen=True, eq=False)
class _Linear:
    """The programme's matrices for some options, which stay the same as the objective changes."""

    programme: Programme
    columns: sparse.csc_array  # (cells, options × owners), as shares of all rows
    sums: sparse.csr_array
    shape: tuple[int, ...]

    @staticmethod
    def of(programme: Programme, options: Floats, lots: Ints) -> "_Linear":
        owners, cells = programme.owners, options[0].size
        size = len(options) * owners
        layout = np.tile(np.arange(cells), len(options)), np.arange(size + 1) * (cells // owners)
        shares = options.ravel() / programme.totals.sum()
        sums = (lots[:, None] * owners + np.arange(owners)).ravel()
        return _Linear(
            programme,
            sparse.csc_array((shares, *layout), (cells, size)),
            sparse.csr_array((np.ones(size), (sums, np.arange(size)))),
            options.shape[1:],
        )

    def solve(self, gradient: Floats) -> MasterSolution:
        rows = self.programme.rows
        gradient = gradient + _TIE_BREAK * self.programme.preference
        worth = np.r_[gradient.ravel() @ self.columns, rows.gains]
        scale = max(float(np.abs(worth[: self.columns.shape[1]]).max()), 1.0)  # costs may be large
        return self._attempt(worth / scale, gradient / scale, elastic=False) or self._nearest()

    @cached_property
    def _on_options(self) -> sparse.csc_array:
        """What each option adds to each of the programme's rows."""
        return self.programme.rows.cells.tocsc() @ self.columns

    def _nearest(self) -> MasterSolution:
        size = self.columns.shape[1] + len(self.programme.rows.caps)
        found = self._attempt(np.zeros(size), np.zeros(self.shape), elastic=True)
        assert found is not None
        return found

    def _attempt(self, worth: Floats, gradient: Floats, elastic: bool) -> MasterSolution | None:
        """Try one solve. `elastic` lets each row fall short, at a cost."""
        rows, size = self.programme.rows, self.columns.shape[1]
        slack = sparse.eye_array(len(rows.floors), len(rows.floors) * elastic)
        extra = len(rows.caps) + slack.shape[1]
        caps = np.r_[np.full(size, np.inf), rows.caps, np.full(slack.shape[1], np.inf)]
        result = linprog(
            np.r_[-worth, np.ones(slack.shape[1])],
            A_ub=-sparse.hstack([self._on_options, rows.own, slack]),
            b_ub=-rows.floors,
            A_eq=sparse.hstack([self.sums, sparse.csr_array((self.sums.shape[0], extra))]),
            b_eq=np.ones(self.sums.shape[0]),
            bounds=np.c_[np.zeros(len(caps)), caps],
            options={} if elastic else _TOLERANCES,
        )
        if not result.success:
            return None
        shares, total = np.maximum(result.x[:size], 0), self.programme.totals.sum()
        gains = gradient - (result.ineqlin.marginals @ rows.cells).reshape(self.shape)
        counts = (self.columns @ shares).reshape(self.shape) * total
        return MasterSolution(
            not elastic, shares.reshape(-1, self.programme.owners), counts, gains / total
        )
