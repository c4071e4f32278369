"""OCMO's check of its gradient's rule against a rule that is tuned on past scores.

The gradient's rule is the best only if the metric is smooth and the scores are calibrated. A
user's metric may have a kink, and one pass calibrates a rare class slowly.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from sparkcm.core.arrays import Floats, Ints, divide
from sparkcm.core.metrics.base import Metric
from sparkcm.core.problem.goal import Goal
from sparkcm.core.rules.policy import Policy
from sparkcm.core.scores.blocks import Block
from sparkcm.core.scores.class_counts import ClassCounts
from sparkcm.core.scores.reservoir import thinned
from sparkcm.core.search.tuning import tune_scores
from sparkcm.online.sample import SAMPLE_ROWS, faded, fading, reweighted, rows_a_class, shifted

_GROWTH = 0.1  # of the rows, between two checks


class Retuning:
    """This keeps the sample. The tuning waits until its result is asked for."""

    def __init__(self, goal: Goal, half_life: float | None) -> None:
        self._goal, self._half_life = goal, half_life
        self._random = np.random.default_rng(0)
        self._blocks: list[tuple[Block, int, Floats]] = []  # with the rows and intercepts by then
        self._rows = self._rows_at_thinning = self._rows_at_check = 0
        self._check: Check | None = None

    @property
    def better(self) -> Policy | None:
        """The tuned rule, if it clearly beat the gradient's at the last check."""
        return self._check.better if self._check else None

    def add(self, scores: Floats, labels: Ints, weights: Floats, intercepts: Floats) -> None:
        """Add rows. Later rows weigh more, since their scores are more like the last."""
        places = self._rows + 1 + np.arange(len(labels))
        self._rows += len(labels)
        self._blocks.append((Block(scores, labels, weights * places), self._rows, intercepts))
        if self._rows - self._rows_at_thinning > SAMPLE_ROWS:
            self._thin()

    def check(self, policy: Policy, masses: Floats, remembered_rows: float) -> None:
        """Start a new check of `policy`, if enough rows have come since the last."""
        if self._rows - self._rows_at_check > _GROWTH * remembered_rows:
            self._rows_at_check = self._rows
            self._check = Check(self._goal, policy, self._thin(), masses)

    def _thin(self) -> Block:
        *_, latest = self._blocks[-1]
        blocks = [
            shifted(faded(block, fading(self._rows - rows, self._half_life)), latest - intercepts)
            for block, rows, intercepts in self._blocks
        ]
        sample = thinned(blocks, rows_a_class(blocks[0].width), self._random)
        self._blocks, self._rows_at_thinning = [(sample, self._rows, latest)], self._rows
        return sample


@dataclass(frozen=True, eq=False)
class Check:
    goal: Goal
    policy: Policy
    sample: Block
    masses: Floats

    @cached_property
    def better(self) -> Policy | None:
        """The tuned rule, if it gains over a standard error, since tuning fits the
        sample's noise.
        """
        scores = reweighted(self.sample, self.masses, self.policy.classes)
        if scores is None:
            return None
        tuned = tune_scores(scores, self.goal, order_given=True, trusted=True)
        (counts,) = scores.oracle().count(self.policy.mixtures[0].atoms)
        gain = tuned.metric.merit(tuned.counts) - tuned.metric.merit(counts)
        noise = _standard_error(tuned.metric, tuned.counts, scores.class_counts)
        return tuned.policy if gain > noise else None


def _standard_error(metric: Metric, counts: Floats, sizes: ClassCounts) -> float:
    """Return the metric's standard error by the delta method, with each class's weight fixed."""
    shares = counts / counts.sum()
    slopes = metric.gradient(shares, 0.5 / sizes.rows.sum())
    means = divide((shares * slopes).sum(axis=1), shares.sum(axis=1))
    spreads = (shares * (slopes - means[:, None]) ** 2).sum(axis=1)
    return float(np.sqrt(spreads @ sizes.typical_weights / counts.sum()))
