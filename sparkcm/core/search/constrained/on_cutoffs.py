"""The least review under floors on classes' automatic precision. Each class is a problem apart."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from sparkcm.core.arrays import Floats, tally
from sparkcm.core.inputs.actions import Actions, outcome_of
from sparkcm.core.metrics.base import Metric
from sparkcm.core.metrics.ratios import RatioMetric
from sparkcm.core.problem.constraint import Constraint
from sparkcm.core.rules.kinds.cutoffs import Cutoffs
from sparkcm.core.rules.mixture import Mixture
from sparkcm.core.scores.blocks import Block, counts_of
from sparkcm.core.scores.curve import Bins
from sparkcm.core.scores.oracle import Oracle
from sparkcm.core.search.constrained.confidence import are_within, certified_alerts
from sparkcm.core.search.solution import Solution

NEVER = 2.0  # a cutoff that no probability reaches
_MOST_EDGES, _CELLS_IN_ALL = 2**14, 2**22
# Classes are many and so each has few rows: the tests start early, and afresh often.
_PACE = 1.25, 1.45


def suits_cutoffs(metric: Metric, constraints: Sequence[Constraint]) -> bool:
    is_least_review = isinstance(metric, RatioMetric) and metric.is_review_rate
    floors = [_floored_class(each) is not None for each in constraints]
    return is_least_review and not metric.greater_is_better and bool(floors) and all(floors)


def floors_of(constraints: Sequence[Constraint]) -> dict[int, float]:
    """Return each class's floor, from constraints that suit cutoffs."""
    floors: dict[int, float] = {}
    for each in constraints:
        label = _floored_class(each)
        assert label is not None
        floors[label] = max(floors.get(label, 0), each.bound)
    return floors


@dataclass(frozen=True, eq=False)
class CutoffSearch:
    oracle: Oracle
    actions: Actions

    def best(self, metric: Metric, constraints: Sequence[Constraint], may_mix: bool) -> Solution:
        cutoffs = np.zeros(self.actions.classes)
        for label, floor, bins in self._problems(constraints):
            wrong, right = np.cumsum(bins.weights[::-1], axis=0)[::-1].T
            is_met = right >= floor * (right + wrong) * (1 - 1e-12)
            cutoffs[label] = _cutoff(bins, np.flatnonzero(is_met).tolist())
        return self._counted(cutoffs)

    def covers(self, metric: Metric, constraints: Sequence[Constraint], has_priors: bool) -> bool:
        return not has_priors

    def guaranteed(
        self, metric: Metric, constraints: Sequence[Constraint], confidence: float
    ) -> Solution:
        """Find certified cutoffs. Each class gets an equal part of the risk."""
        cutoffs, problems = np.zeros(self.actions.classes), list(self._problems(constraints))
        for label, floor, bins in problems:
            ranges, _ = certified_alerts(bins, 1, 1, floor, (1 - confidence) / len(problems), _PACE)
            sizes = np.cumsum(bins.weights.sum(axis=1)[::-1])[::-1]
            cutoffs[label] = _cutoff(bins, np.flatnonzero(are_within(sizes, ranges)).tolist())
        return self._counted(cutoffs)

    def _problems(self, constraints: Sequence[Constraint]) -> Iterator[tuple[int, float, Bins]]:
        """Return a class, its floor, and the wrong and right rows of which it is the most
        probable.
        """
        for label, floor in floors_of(constraints).items():
            weights = self._histogram[label]
            used = weights.any(axis=1)
            yield label, floor, Bins(self._edges, self._edges, weights, weights)[used]

    @cached_property
    def _edges(self) -> Floats:
        """The edges of the bins, which are even in the log-odds."""
        size = min(_MOST_EDGES, _CELLS_IN_ALL // self.actions.classes // 2)
        probabilities = 1 / (1 + np.exp(-np.linspace(-np.log(self.actions.classes), 20, size)))
        return np.unique(np.r_[0, probabilities.round(12), 1])

    @cached_property
    def _histogram(self) -> Floats:
        return self.oracle.total(partial(_by_sureness, self._edges), "bin the greatest scores")

    def _counted(self, cutoffs: Floats) -> Solution:
        atom = Cutoffs(tuple(cutoffs.tolist()))
        counts = self.oracle.total(partial(counts_of, self.actions, atom), "count the rule")
        return Solution((Mixture((atom,)),), counts[0])


def _cutoff(bins: Bins, allowed: list[int]) -> float:
    return float(bins.low[allowed[0]]) if allowed else NEVER


def _floored_class(constraint: Constraint) -> int | None:
    metric = constraint.metric
    if not (isinstance(metric, RatioMetric) and metric.is_automatic and constraint.at_least):
        return None
    top, bottom = outcome_of(metric.numerator), outcome_of(metric.denominator)
    label = int(top.diagonal().argmax())
    is_precision = top[label, label] == 1 == np.abs(top).sum() and (bottom[:, label] == 1).all()
    return label if is_precision and bottom.sum() == len(bottom) else None


def _by_sureness(edges: Floats, block: Block) -> Floats:
    usual = block.scores.argmax(axis=1)
    places = np.searchsorted(edges, block.scores[np.arange(len(block)), usual], side="right") - 1
    cells = (usual * len(edges) + places) * 2 + (usual == block.labels)
    return tally(cells, block.weights, block.width * len(edges) * 2).reshape(block.width, -1, 2)
