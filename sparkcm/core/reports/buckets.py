"""Intervals from resampled rows: a Bayesian bootstrap over buckets of ids.

Resampling the cells of a matrix will not do where rows share an id, or where amounts differ from
row to row. A bucket holds whole ids, chosen by hash, so buckets are independent.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from sparkcm.core.actions import Actions, outcome_of
from sparkcm.core.arrays import Floats, divide

_MOST_BUCKETS, _FEWEST_BUCKETS, _CELLS_IN_ALL = 512, 16, 2**21
_DRAWS, _FEWEST_DRAWS, _DRAWN_CELLS = 2_000, 100, 2**23


@dataclass(frozen=True, eq=False)
class Resampled:
    """Each array has shape (..., groups, true, ·)."""

    rule: Floats
    usual: Floats  # the most probable class's matrices
    volumes: Floats  # the weight, and then the sum of each amount


@dataclass(frozen=True, eq=False)
class Buckets:
    sums: Floats  # from `sums.by_bucket`
    actions: Actions
    has_priors: bool  # then the classes' shares are known, and are not drawn
    seed: int

    @staticmethod
    def how_many(actions: Actions, groups: int) -> int:
        cells = 2 * groups * actions.classes * actions.width
        return int(np.clip(_CELLS_IN_ALL // cells, _FEWEST_BUCKETS, _MOST_BUCKETS))

    @cached_property
    def seen(self) -> Resampled:
        return self._split(self.sums.sum(axis=0))

    def interval(self, figure: Callable[[Resampled], Floats]) -> list[float]:
        """The middle 95% of the draws, widened as Student's t is where there are few ids."""
        from scipy.special import stdtrit

        seen, used = float(figure(self.seen)), max(len(self._used), 2)
        widening = stdtrit(used - 1, 0.975) / 1.96 * np.sqrt((used + 1) / (used - 1))
        low, high = (np.quantile(figure(self._drawn), [0.025, 0.975]) - seen) * widening
        return [seen + min(float(low), 0.0), seen + max(float(high), 0.0)]

    @cached_property
    def _used(self) -> Floats:
        return self.sums[self.sums.any(axis=(1, 2, 3))]

    @cached_property
    def _drawn(self) -> Resampled:
        draws = int(np.clip(_DRAWN_CELLS // self.sums[0].size, _FEWEST_DRAWS, _DRAWS))
        weights = np.random.default_rng(self.seed).exponential(size=(draws, len(self._used)))
        sums = np.tensordot(weights, self._used, axes=1)
        if self.has_priors:
            totals = [
                x.volumes[..., :1].sum(axis=-3, keepdims=True)
                for x in (self.seen, self._split(sums))
            ]
            sums *= divide(*totals)
        return self._split(sums)

    def _split(self, sums: Floats) -> Resampled:
        rule, usual, amounts = np.split(sums, [self.actions.width, 2 * self.actions.width], axis=-1)
        weights = outcome_of(rule).sum(axis=-1, keepdims=True)
        return Resampled(rule, usual, np.concatenate([weights, amounts], axis=-1))
