"""Frank-Wolfe for concave metrics: fully corrective, and as published."""

from dataclasses import replace

import numpy as np

from sparkcm.core.arrays import Floats
from sparkcm.core.metrics.base import hits, inner
from sparkcm.core.metrics.recalls import RecallMetric, is_minimum, minimum
from sparkcm.core.rules.kinds.base import Atom
from sparkcm.core.scores.oracle import AtomLedger
from sparkcm.core.search.unconstrained.climbing import log_weights_for, prior_corrections, towards
from sparkcm.core.search.unconstrained.master import best_mixture
from sparkcm.core.search.unconstrained.oracle_problem import CountedMixture, OracleProblem
from sparkcm.core.search.unconstrained.soft_ascent import SoftAscent, start_rules

_FEWEST_ROUNDS, _MOST_ROUNDS = 4, 40
_CELLS_IN_ALL_ROUNDS = 4_000_000
_CLASSIC_STEPS = 200
_SMALL_GAP = 1e-4
_ATOMS_TO_RECOUNT = 8


def frank_wolfe(problem: OracleProblem) -> CountedMixture:
    """After each oracle call, choose the best mixture of all the atoms seen so far.

    The mixture is also rounded to one rule by `SoftAscent`. That rule joins the atoms, so the
    ledger ends up holding the best mixture and the best single rule alike.
    """
    problem.rough.count([problem.baseline, *start_rules(problem)])
    gradient = _generate_atoms(problem, problem.rough)
    ascent = _ascent(problem, gradient)
    rounded = ascent.finalists()
    mixture, _ = best_mixture(problem, problem.rough)
    largest = np.argsort(mixture.shares)[::-1]
    if problem.is_sampled:  # the small shares fit the sample's noise
        largest = largest[:_ATOMS_TO_RECOUNT]

    def onward() -> list[Atom]:
        _, gradient = best_mixture(problem, problem.exact)
        return [ascent.correct(problem.exact), problem.plug_in(-gradient)]

    found = [*rounded, *(mixture.atoms[i] for i in largest)]
    return problem.settle(found, onward, lambda: best_mixture(problem, problem.exact)[0])


def frank_wolfe_classic(problem: OracleProblem) -> CountedMixture:
    """Mix in the gradient's plug-in rule by 2 / (t + 1) (Narasimhan et al. 2015, Algorithm 1)."""
    ledger = problem.rough
    shares: dict[Atom, float] = {problem.baseline: 1.0}
    (counts,) = ledger.count(shares)
    best, reached = shares, problem.metric.merit(counts)
    for t in range(1, _CLASSIC_STEPS + 1):
        gradient = _smoothed_for_step(problem, t).gradient(counts)
        atom = problem.plug_in(-gradient)
        (corner,) = ledger.count([atom])
        if t > 1 and abs(inner(gradient, corner - counts)) < _SMALL_GAP * counts.sum():
            break
        step = 2 / (t + 1)
        shares = {each: share * (1 - step) for each, share in shares.items() if step < 1}
        shares[atom] = shares.get(atom, 0.0) + step
        counts = (1 - step) * counts + step * corner
        if problem.metric.merit(counts) >= reached:
            best, reached = shares, problem.metric.merit(counts)
    baseline, *corners = problem.exact.count([problem.baseline, *best])
    counts = np.tensordot(list(best.values()), corners, 1)
    if problem.metric.merit(baseline) > problem.metric.merit(counts):
        return CountedMixture.pure(problem.baseline, baseline)
    return CountedMixture(tuple(best), tuple(best.values()), counts)


def _smoothed_for_step(problem: OracleProblem, t: int) -> OracleProblem:
    """Round the kink of a minimum widely at first, or Frank-Wolfe would stall there."""
    if not is_minimum(problem.metric):
        return problem
    return replace(problem, metric=RecallMetric(name="", mean=minimum(softness=0.3 / np.sqrt(t))))


def _generate_atoms(problem: OracleProblem, ledger: AtomLedger) -> Floats:
    """Generate columns until no new atom improves the mixture. Return the last gradient."""
    # Few distinct scores make for few atoms, so there the search can run to the very end.
    small_gap = 1e-9 if problem.few_distinct else _SMALL_GAP
    # A mixture that is only a start for one rule is not worth many rounds of very large matrices.
    affordable = max(_CELLS_IN_ALL_ROUNDS // len(problem.class_counts.rows) ** 2, _FEWEST_ROUNDS)
    for _ in range(_MOST_ROUNDS if problem.may_mix else min(affordable, _MOST_ROUNDS)):
        mixture, gradient = best_mixture(problem, ledger)
        best = problem.best(ledger)
        ledger.keep([problem.baseline, best, *mixture.atoms, *list(ledger.counts)[-ledger.batch :]])
        corners = ledger.count(towards(problem, best, gradient))
        gap = max(inner(gradient, corner - mixture.counts) for corner in corners)
        if not gap > small_gap * mixture.counts.sum():
            break
    return gradient


def _ascent(problem: OracleProblem, gradient: Floats) -> SoftAscent:
    starts = prior_corrections(problem)
    weights = hits(gradient) - gradient.min(axis=1)
    if weights.min() > 0:
        starts.append(log_weights_for(problem, np.log(weights)))
    return SoftAscent.from_best(problem, starts)
