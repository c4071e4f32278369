"""One deterministic rule, by ascent on class weights with the argmax softened."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from sparkcm.core.arrays import Floats
from sparkcm.core.metrics.recalls import is_minimum
from sparkcm.core.rules.kinds.base import Atom
from sparkcm.core.scores.blocks import soft_confusion, soft_moments, soft_pull
from sparkcm.core.scores.oracle import AtomLedger, Oracle
from sparkcm.core.search.unconstrained.climbing import (
    by_weights,
    climb,
    prior_corrections,
    shake,
    towards,
)
from sparkcm.core.search.unconstrained.oracle_problem import CountedMixture, OracleProblem
from sparkcm.core.search.unconstrained.polishing import polished

# Scores are squared twice, which is a softmax of their logarithms at temperature ¼.
_SQUARINGS = 2
_POWER = 2**_SQUARINGS

# How many rows' worth of belief holds each class's weight at its start.
_PRIOR_ROWS = 3
_FURTHEST = 12.0
_MOST_CORRECTIONS = 8
_WORTH_A_CORRECTION = 5e-5
_FEW_CLASSES = 32

Softened = tuple[Floats, Callable[[Floats], Floats]]


def soft_ascent(problem: OracleProblem) -> CountedMixture:
    problem.rough.count([problem.baseline, *start_rules(problem)])
    ascent = SoftAscent.from_best(problem, prior_corrections(problem))
    found = [climb(problem), *ascent.finalists()]

    def onward() -> list[Atom]:
        best = problem.best(problem.exact)
        steps = towards(problem, best, problem.gradient(problem.exact.counts[best]))
        return [ascent.correct(problem.exact), *steps]

    return problem.settle(found, onward, problem.best_pure)


def start_rules(problem: OracleProblem) -> list[Atom]:
    return [by_weights(problem, weights) for weights in prior_corrections(problem)]


@dataclass
class SoftAscent:
    """Maximise ψ of the counts made with softmax((log η + log w) / T), over the weights w.

    Soft counts change smoothly with w and draw on every row near a boundary, so the result
    overfits less than a search on hard counts. A penalty keeps a class with few rows near `start`.
    """

    problem: OracleProblem
    tempered: Oracle
    start: Floats
    position: Floats  # log w
    _last: tuple[Floats, Softened] | None = None

    @staticmethod
    def from_best(problem: OracleProblem, starts: list[Floats]) -> "SoftAscent":
        counts = problem.rough.count(by_weights(problem, weights) for weights in starts)
        start = starts[int(np.argmax([problem.smoothed(each) for each in counts]))]
        start = np.maximum(start - start.max(), -2 * _FURTHEST)
        return SoftAscent(problem, problem.tempering.view(problem.rough.oracle), start, start)

    @property
    def atom(self) -> Atom:
        return by_weights(self.problem, self.position)

    def finalists(self) -> list[Atom]:
        """Return the rule that it converges to, and the best of all that were counted on
        the way.
        """
        problem, softened = self.problem, self._converge()
        if problem.few_distinct:
            problem.rough.count([shake(problem)])
        problem.rough.count(polished(problem, softened))
        return [softened, problem.best(problem.rough)]

    def _converge(self) -> Atom:
        """Ascend, then correct for the softening for as long as that gains."""
        problem, ledger = self.problem, self.problem.rough
        self._ascend(0.0)
        # A smooth metric is flat at its top, so there a correction is not worth a Spark job.
        worthwhile = is_minimum(problem.metric) or not ledger.oracle.is_remote
        for _ in range(_MOST_CORRECTIONS * worthwhile):
            position, reached = self.position, problem.smoothed(*ledger.count([self.atom]))
            gain = problem.smoothed(*ledger.count([self.correct(ledger)])) - reached
            if not gain > _WORTH_A_CORRECTION:
                self.position = self.position if gain > 0 else position
                break
        return self.atom

    def correct(self, ledger: AtomLedger) -> Atom:
        """Ascend again, with the soft counts shifted to agree with the ledger's at this rule."""
        (hard,) = ledger.count([self.atom])
        soft, _ = self._soften(self.position)
        self._ascend(hard / hard.sum() - soft / soft.sum())
        return self.atom

    def _ascend(self, shift: Floats | float) -> None:
        from scipy.optimize import minimize

        problem, origin = self.problem, self.position
        count = len(origin)
        stiffness = _PRIOR_ROWS / count / np.maximum(problem.rough_rows, 1)
        # L-BFGS's first step has length 1, which would be far too long from a good start.
        stride = 0.1 * np.sqrt(count)

        def loss(steps: Floats) -> tuple[float, Floats]:
            position = origin + stride * steps
            value, slope = self._value_and_slope(position, shift)
            drift = position - self.start
            return stiffness @ drift**2 - value, stride * (2 * stiffness * drift - slope)

        patience = 1e-5 if problem.rough.oracle.is_remote else 3e-7
        result = minimize(
            loss,
            np.zeros(count),
            jac=True,
            method="L-BFGS-B",
            bounds=(np.c_[self.start - _FURTHEST, self.start + _FURTHEST] - origin[:, None])
            / stride,
            options={"ftol": patience, "gtol": 1e-7, "maxfun": 60, "maxls": 8},
        )
        if np.isfinite(result.x).all():
            self.position = origin + stride * result.x

    def _value_and_slope(self, position: Floats, shift: Floats | float) -> tuple[float, Floats]:
        problem = self.problem
        soft, pull = self._soften(position)
        shares = np.maximum(soft / soft.sum() + shift, 0)
        gains = problem.gradient(shares)
        slope = _POWER * ((gains * soft).sum(axis=0) - pull(gains)) / soft.sum()
        return problem.smoothed(shares), slope

    def _soften(self, position: Floats) -> Softened:
        """Return the soft counts, and a function from gains to `soft_pull`.

        The last answer is kept.
        """
        if self._last is None or not np.array_equal(self._last[0], position):
            self._last = position, _softened(self.tempered, _factors(position))
        return self._last[1]


def _softened(oracle: Oracle, factors: Floats) -> Softened:
    if oracle.is_remote and len(factors) <= _FEW_CLASSES:
        moments = oracle.total(partial(soft_moments, factors, _SQUARINGS), "count a softened rule")
        return moments.sum(axis=2), lambda gains: np.tensordot(gains, moments, axes=2)

    def pull(gains: Floats) -> Floats:
        return oracle.total(partial(soft_pull, factors, _SQUARINGS, gains), "sum its gradient")

    return oracle.total(partial(soft_confusion, factors, _SQUARINGS), "count a softened rule"), pull


def _factors(position: Floats) -> Floats:
    return np.exp(_POWER * (position - position.max()))
