"""Bisection for ratio metrics (Narasimhan et al. 2015, Algorithm 2), many levels to a pass."""

import numpy as np

from sparkcm.core.metrics.ratios import RatioMetric
from sparkcm.core.rules.kinds.base import Atom
from sparkcm.core.search.unconstrained.climbing import prior_corrections
from sparkcm.core.search.unconstrained.oracle_problem import CountedMixture, OracleProblem
from sparkcm.core.search.unconstrained.soft_ascent import SoftAscent

_LEVELS_A_PASS = 9
_NARROW_ENOUGH = 1e-3
_MOST_CLASSES_A_MATRIX = 64


def bisection(problem: OracleProblem) -> CountedMixture:
    """Maximise ⟨A, C⟩ / ⟨B, C⟩ over the plug-in rules of the losses γB − A.

    With calibrated scores the best level γ equals the best value, and the paper's bracket closes
    on it. Scores seldom are calibrated, so here the bracket closes on the best level seen, and
    each round also tries the best value seen as a level (Dinkelbach's step). For the same reason
    each level is also tried with the classes' biases undone, and class weights are searched too.
    """
    metric, is_skewed = problem.metric, problem.tempering.changes_scores
    assert isinstance(metric, RatioMetric)
    levels: dict[Atom, float] = {}
    makers = [problem.plug_in]
    if is_skewed and (len(metric.numerator) <= _MOST_CLASSES_A_MATRIX or metric.is_linear):
        makers.append(problem.calibrated_plug_in)

    def rules_at(wanted: list[float]) -> list[Atom]:
        rules = {make(metric.loss_at(level)): level for make in makers for level in wanted}
        levels.update(rules)
        return list(rules)

    low, high, reached = 0.0, 0.0 if metric.is_linear else 1.0, 0.0
    problem.rough.count([problem.baseline, *rules_at([0.0] if metric.is_linear else [])])
    while high - low > _NARROW_ENOUGH:
        grid, step = np.linspace(low, high, _LEVELS_A_PASS + 2, retstep=True)
        best = problem.best(
            problem.rough, among=[*levels, *rules_at([*grid[1:-1].tolist(), reached])]
        )
        reached = float(metric(problem.rough.counts[best]))
        low, high = max(levels[best] - step, 0.0), min(levels[best] + step, 1.0)
    found = [problem.best(problem.rough, among=levels)]
    # Weights would also move rows among classes that the metric cannot tell apart.
    if is_skewed or not (problem.rough.oracle.is_remote or _is_blind(metric)):
        found += SoftAscent.from_best(problem, prior_corrections(problem)).finalists()
    if metric.is_linear:
        problem.exact.count([problem.baseline, *found])
        return problem.best_pure()

    def around(atom: Atom, *shifts: float) -> list[Atom]:
        return rules_at([levels[atom] + sign * shift for shift in shifts for sign in (-1, 1)])

    def closer() -> list[Atom]:
        counted = [atom for atom in problem.exact.counts if atom in levels]
        return around(problem.best(problem.exact, among=counted), 0.004, 0.016)

    nearby = around(found[0], 0.008) if problem.is_sampled else []
    return problem.settle([*found, *nearby], closer, problem.best_pure)


def _is_blind(metric: RatioMetric) -> bool:
    columns = np.vstack([metric.numerator, metric.denominator]).T
    return len({column.tobytes() for column in columns}) < len(columns)
