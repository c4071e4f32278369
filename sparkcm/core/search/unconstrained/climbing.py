"""Searches for one rule that need only counts: where to start, and two ways to improve."""

import numpy as np

from sparkcm.core.arrays import Floats, divide
from sparkcm.core.rules.kinds.base import Atom
from sparkcm.core.rules.kinds.class_weights import ClassWeights
from sparkcm.core.search.unconstrained.oracle_problem import OracleProblem

_STEPS = (1.0, 0.5, 0.2)
_MOST_CLIMBS = 25
_WORTH_A_CLIMB = 2e-5
_SHAKES, _SHAKEN_RULES = 10, 256


def by_weights(problem: OracleProblem, log_weights: Floats) -> Atom:
    """Return the rule that these weights give to the tempered scores."""
    weights = np.exp((log_weights - log_weights.max()) / problem.tempering.sharpening)
    return ClassWeights.of(weights) if len(weights) > 2 else problem.plug_in(-np.diag(weights))


def prior_corrections(problem: OracleProblem) -> list[Floats]:
    """Log weights π^−α, from the best mean recall (α = 1) to the most probable class (α = 0)."""
    priors = problem.class_counts.priors
    logs = np.log(np.where(priors > 0, priors, 1.0))
    return [log_weights_for(problem, -power * logs) for power in (1.0, 0.5, 0.0)]


def log_weights_for(problem: OracleProblem, wanted: Floats) -> Floats:
    """Return log weights for `by_weights`, from those that calibrated probabilities would need."""
    tempering = problem.tempering
    return (wanted + tempering.biases) * tempering.sharpening / tempering.power


def towards(problem: OracleProblem, atom: Atom, gradient: Floats) -> list[Atom]:
    """Return the plug-in rule of a gradient, and rules part of the way there from `atom`."""
    here, there = _normalised(atom.as_loss()), _normalised(-gradient)
    return [problem.plug_in(step * there + (1 - step) * here) for step in _STEPS]


def climb(problem: OracleProblem) -> Atom:
    """Follow the gradient's plug-in rule while that gains.

    With calibrated scores the best rule is the plug-in rule of the gradient at its own matrix.
    """
    ledger = problem.rough
    best = max(ledger.counts, key=lambda atom: problem.smoothed(ledger.counts[atom]))
    for _ in range(_MOST_CLIMBS):
        reached = problem.smoothed(ledger.counts[best])
        steps = towards(problem, best, problem.gradient(ledger.counts[best]))
        values = [problem.smoothed(counts) for counts in ledger.count(steps)]
        if max(values) > reached:
            best = steps[int(np.argmax(values))]
        if not max(values) > reached + _WORTH_A_CLIMB:
            break
    return best


def shake(problem: OracleProblem) -> Atom:
    """Search at random about the best rule, for scores with few distinct values.

    There the metric moves in large jumps that no gradient foresees, and there are too few rules
    to overfit with.
    """
    ledger, random = problem.rough, np.random.default_rng(problem.seed)
    count = len(problem.class_counts.rows)
    best = problem.best(ledger)
    for _ in range(_SHAKES):
        start = best if isinstance(best, ClassWeights) else ClassWeights((1.0,) * count)
        rules: list[Atom] = []
        for size in np.geomspace(0.05, 3, min(_SHAKEN_RULES, ledger.batch)):
            moves = random.normal(0, size, (2, count)) * (random.random((2, count)) < 0.6)
            weights = np.maximum(start.weights, 1e-3) * np.exp(moves[0])
            offsets = weights * moves[1] / count * random.integers(2) + (start.offsets or 0)
            rules.append(problem.plug_in(-np.diag(weights) - offsets))
        known = list(ledger.counts)
        best = problem.best(ledger, among=[best, *rules])
        ledger.keep([*known, best])
    return best


def _normalised(loss: Floats) -> Floats:
    """Return the same rule, at a scale that makes two losses comparable."""
    centred = loss - loss.mean(axis=1, keepdims=True)
    return divide(centred, np.abs(centred).mean())
