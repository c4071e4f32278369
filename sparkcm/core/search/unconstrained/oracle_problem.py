"""What a solver is given, what it returns, and how it gets from a sample to all rows."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np

from sparkcm.core.arrays import Floats, divide, tally
from sparkcm.core.metrics.base import Metric
from sparkcm.core.metrics.ratios import RatioMetric
from sparkcm.core.problem.goal import Goal
from sparkcm.core.rules.kinds.base import Atom
from sparkcm.core.rules.kinds.class_weights import constant, most_probable
from sparkcm.core.rules.plug_in import plug_in
from sparkcm.core.scores.class_counts import ClassCounts
from sparkcm.core.scores.diagnosis import Diagnosis, diagnose_curve, diagnose_probabilities
from sparkcm.core.scores.oracle import ArrayOracle, AtomLedger, resized
from sparkcm.core.scores.source import Scores
from sparkcm.core.scores.tempering import Tempering, fit_tempering

# Values this close are equal: sums of weights differ in their last bits between runs.
TIE = 1e-12

# A pass over all rows that gains less than this is the last.
_WORTH_A_PASS = 2e-4
_MOST_PASSES = 30
_FEW_CLASSES = 32


def constant_decisions(metric: Metric, totals: Floats) -> list[int]:
    """Return the classes that are worth trying as the one decision for all rows."""
    worth = totals
    if isinstance(metric, RatioMetric):
        worth = divide(totals @ metric.numerator, totals @ metric.denominator)
        worth = worth if metric.greater_is_better else -worth
    return list(
        np.argsort(-worth, kind="stable")[: len(totals) if len(totals) <= _FEW_CLASSES else 1]
    )


@dataclass(frozen=True, eq=False)
class CountedMixture:
    """Atoms, the share of rows that each decides, and the expected confusion matrix."""

    atoms: tuple[Atom, ...]
    shares: tuple[float, ...]
    counts: Floats

    @staticmethod
    def pure(atom: Atom, counts: Floats) -> "CountedMixture":
        return CountedMixture((atom,), (1.0,), counts)


@dataclass(frozen=True, eq=False)
class OracleProblem:
    """A solver converges on `rough`, where asking is cheap, and then settles on `exact`."""

    metric: Metric
    class_counts: ClassCounts
    scored: int
    exact: AtomLedger  # all rows
    rough: AtomLedger  # a weighted sample; or `exact` itself, where there is none
    rough_rows: Floats  # by class, how many rows' worth of evidence `rough` has
    is_sampled: bool  # does `rough` lack some rows?
    few_distinct: bool
    may_mix: bool
    may_polish: bool  # is it to be the best on these very rows, and not on later ones?
    tempering: Tempering
    seed: int

    @property
    def smoothing(self) -> float:
        """Half a row, as a share of all rows."""
        return self.class_counts.unit / 2 / float(self.class_counts.weights.sum())

    @property
    def baseline(self) -> Atom:
        return most_probable(len(self.class_counts.rows))

    def plug_in(self, loss: Floats) -> Atom:
        return plug_in(loss, self.scored)

    def calibrated_plug_in(self, loss: Floats) -> Atom:
        """Return the plug-in rule with the classes' biases undone. Atoms have no temperature."""
        factors = np.exp(
            (self.tempering.biases - self.tempering.biases.max()) / self.tempering.power
        )
        return self.plug_in(factors[:, None] * self.plug_in(loss).as_loss())

    def gradient(self, counts: Floats) -> Floats:
        return self.metric.gradient(counts / counts.sum(), self.smoothing)

    def smoothed(self, counts: Floats) -> float:
        return self.metric.smoothed(counts / counts.sum(), self.smoothing)

    def best(self, ledger: AtomLedger, among: Iterable[Atom] | None = None) -> Atom:
        """Return the best atom by the exact metric.

        Where it ties, as at 0, the smoothed one decides.
        """
        atoms = list(ledger.counts if among is None else among)
        merits = np.array([self.metric.merit(counts) for counts in ledger.count(atoms)])
        tied = [atoms[i] for i in np.flatnonzero(merits >= merits.max() - TIE)]
        return max(tied, key=lambda atom: round(self.smoothed(ledger.counts[atom]), 12))

    def best_pure(self) -> CountedMixture:
        atom = self.best(self.exact)
        return CountedMixture.pure(atom, self.exact.counts[atom])

    def or_constant(self, result: CountedMixture) -> CountedMixture:
        """Return it, or one decision for all rows if that is better. That needs no counting."""
        totals = self.class_counts.weights
        best = self.metric.merit(result.counts) + TIE
        for label in constant_decisions(self.metric, totals):
            counts = np.outer(totals, np.arange(len(totals)) == label)
            if (merit := self.metric.merit(counts)) > best:
                result, best = CountedMixture.pure(constant(label, len(totals)), counts), merit
        return result

    def settle(
        self,
        found: Iterable[Atom],
        propose: Callable[[], Iterable[Atom]],
        result: Callable[[], CountedMixture],
    ) -> CountedMixture:
        """Count what the sample found on all rows, and go on until a pass gains next to nothing.

        A gain is also too small if it is within the standard error of a share of the rows.
        """
        worthwhile = max(_WORTH_A_PASS, 0.5 / np.sqrt(self.class_counts.rows.sum()))
        self.exact.count([self.baseline, *found])
        reached = result()
        for _ in range(_MOST_PASSES if self.is_sampled else 0):
            before = self.metric.merit(reached.counts)
            self.exact.count(propose())
            reached = result()
            if not self.metric.merit(reached.counts) > before + worthwhile:
                break
        return reached


def build_oracle_problem(
    scores: Scores, goal: Goal, metric: Metric, may_polish: bool
) -> tuple[OracleProblem, Diagnosis]:
    """Draw any sample, check the scores against the labels, and fit their temperature."""
    classes, class_counts = scores.classes, scores.class_counts
    sample = scores.sample(goal.by_group)
    is_sampled = sample is not None and not sample.is_whole
    exact = rough = AtomLedger(scores.oracle(), len(classes))
    if sample is not None:
        rough = AtomLedger(ArrayOracle(resized([sample.block])), len(classes))
    if len(classes) == 2:
        diagnosis = diagnose_curve(scores.curve().coarse, classes)
    else:
        diagnosis = diagnose_probabilities(rough.oracle, classes, class_counts.rows)
    rough_rows = class_counts.weights / class_counts.unit
    if sample is not None and is_sampled and not diagnosis.few_distinct:
        rough_rows = tally(sample.block.labels, None, len(classes))
    tempering = Tempering(1.0, np.zeros(len(classes)))
    if scores.are_probabilities:
        tempering = fit_tempering(rough.oracle, class_counts.weights, rough_rows)
    problem = OracleProblem(
        metric=metric,
        class_counts=class_counts,
        scored=classes.scored,
        exact=exact,
        rough=rough,
        rough_rows=rough_rows,
        is_sampled=is_sampled,
        few_distinct=diagnosis.few_distinct,
        may_mix=goal.may_mix,
        may_polish=may_polish,
        tempering=tempering,
        seed=goal.seed,
    )
    return problem, diagnosis
