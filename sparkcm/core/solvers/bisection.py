"""Bisection for ratio metrics (Narasimhan et al. 2015, Algorithm 2), many levels to a pass."""

import numpy as np

from sparkcm.core.metrics.ratios import RatioMetric
from sparkcm.core.rules.atoms import Atom
from sparkcm.core.solvers.problem import CountedMixture, Problem

_LEVELS_A_PASS = 9
_NARROW_ENOUGH = 1e-3


def bisection(problem: Problem) -> CountedMixture:
    """Maximise ⟨A, C⟩ / ⟨B, C⟩ over the plug-in rules of the losses γB − A.

    With calibrated scores the best level γ equals the best value, and the paper's bracket closes
    on it. Scores seldom are calibrated, so here the bracket closes on the best level seen, and
    each round also tries the best value seen as a level (Dinkelbach's step).
    """
    metric = problem.metric
    assert isinstance(metric, RatioMetric)
    levels: dict[Atom, float] = {}

    def rules_at(wanted: list[float]) -> list[Atom]:
        rules = [problem.plug_in(metric.loss_at(level)) for level in wanted]
        levels.update(zip(rules, wanted, strict=True))
        return rules

    if metric.is_linear:
        problem.exact.count([problem.baseline, *rules_at([0.0])])
        return problem.best_pure()

    low, high, reached = 0.0, 1.0, 0.0
    while high - low > _NARROW_ENOUGH:
        grid, step = np.linspace(low, high, _LEVELS_A_PASS + 2, retstep=True)
        problem.rough.count([problem.baseline, *rules_at([*grid[1:-1].tolist(), reached])])
        best = problem.best(problem.rough, among=levels)
        reached = float(metric(problem.rough.counts[best]))
        low, high = max(levels[best] - step, 0.0), min(levels[best] + step, 1.0)

    def around(atom: Atom, *shifts: float) -> list[Atom]:
        return rules_at([levels[atom] + sign * shift for shift in shifts for sign in (-1, 1)])

    def closer() -> list[Atom]:
        counted = [atom for atom in problem.exact.counts if atom in levels]
        return around(problem.best(problem.exact, among=counted), 0.004, 0.016)

    nearby = around(best, 0.008) if problem.is_sampled else []
    return problem.settle([best, *nearby], closer, problem.best_pure)
