"""Two classes under constraints. The options are the exact curve's cuts, however calibrated."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from sparkcm.core.arrays import Flags, Floats, Ints
from sparkcm.core.metrics.base import Metric
from sparkcm.core.problem.constraint import Constraint
from sparkcm.core.rules.kinds.threshold import Threshold
from sparkcm.core.rules.mixture import Mixture
from sparkcm.core.scores.curve import MOST_CELLS, Bins, Curve, fine_bins
from sparkcm.core.search.constrained.confidence import certify, is_coverable
from sparkcm.core.search.constrained.programme import MasterSolution, Programme
from sparkcm.core.search.constrained.selection import Candidates
from sparkcm.core.search.solution import Solution
from sparkcm.core.search.unconstrained.threshold import Condition, position, threshold

_FEW_CELLS = 100_000  # rows × groups, up to which every cut is an option
_FIRST_CUTS, _MOST_ROUNDS, _MOST_REFINEMENTS = 17, 200, 6
_WORTH_A_LOOK, _FEW_GROUPS = 5e-6, 40


@dataclass(frozen=True)
class CurveSearch:
    curve: Callable[[], Curve]
    scored: int
    unit: float
    per_group: bool

    def best(
        self, metric: Metric, constraints: Sequence[Constraint], may_mix: bool
    ) -> Solution | None:
        curve = self.curve()
        if not (may_mix or self.per_group):
            return self._one_cut(metric, curve, curve.coarse, constraints)
        bins = curve.coarse
        totals = bins.confusions(self.scored)[0].sum(axis=-1)
        programme = Programme(metric, constraints, totals, self.unit, self.per_group)
        bins = fine_bins(curve, _FEW_CELLS // len(totals))
        live = np.full(len(bins), False)
        for _ in range(_MOST_REFINEMENTS):
            bins = bins.refined(live, curve) if live.any() else bins
            options = self._options(bins)
            among, solution = generate(programme, options)
            if len(totals) > _FEW_GROUPS and bins.weights.size > MOST_CELLS / 2:
                break  # each group then has few rows between two cuts
            if not (live := _promising(programme, bins, options.counts, solution.gains)).any():
                break
        return options.pick(programme, may_mix, among)

    def covers(self, metric: Metric, constraints: Sequence[Constraint], has_priors: bool) -> bool:
        return not self.per_group and all(is_coverable(each, has_priors) for each in constraints)

    def guaranteed(
        self, metric: Metric, constraints: Sequence[Constraint], confidence: float
    ) -> Solution | None:
        curve = self.curve()
        conditions, bins = certify(constraints, confidence, curve, self.scored)
        return self._one_cut(metric, curve, bins, conditions)

    def _one_cut(
        self, metric: Metric, curve: Curve, bins: Bins, conditions: Sequence[Condition]
    ) -> Solution | None:
        found = threshold(metric, curve, bins, self.scored, conditions)
        return None if found is None else Solution((Mixture(found.atoms),), found.counts)

    def _options(self, bins: Bins) -> Candidates:
        counts = bins.confusions(self.scored)
        return Candidates(counts, lambda cut, _: Threshold(position(bins, cut), self.scored))


def generate(programme: Programme, options: Candidates) -> tuple[Ints, MasterSolution]:
    """Generate columns: add each owner's best-priced option, until it has it already."""
    spread = np.unique(np.linspace(0, len(options.counts) - 1, _FIRST_CUTS).astype(int))
    among = np.tile(np.roll(spread, len(spread) // 2)[:, None], programme.owners)
    for _ in range(_MOST_ROUNDS):
        solution = programme.solve(options.gathered(among))
        best = programme.prices(options.counts, solution.gains).argmax(axis=0)
        if (among == best).any(axis=0).all():
            break
        among = np.vstack([among, best])
    return among, solution


def _promising(programme: Programme, bins: Bins, counts: Floats, gains: Floats) -> Flags:
    """Return the bins in which a cut may be worth more than any known."""
    by_class = (counts * gains).sum(axis=-1).reshape(len(counts), programme.owners, -1)
    bounds = np.maximum(by_class[:-1], by_class[1:]).sum(axis=-1)
    known = by_class.sum(axis=-1).max(axis=0)
    return (bounds > known + _WORTH_A_LOOK / programme.owners).any(axis=1) & (bins.low < bins.high)
