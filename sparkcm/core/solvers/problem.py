"""What a solver is given, what it returns, and how it gets from a sample to all rows."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np

from sparkcm.core.arrays import Floats
from sparkcm.core.metrics.base import Metric
from sparkcm.core.rules.atoms import Atom, most_probable, plug_in
from sparkcm.core.scores.class_counts import ClassCounts
from sparkcm.core.scores.oracle import AtomLedger

# Values this close are equal: sums of weights differ in their last bits between runs.
TIE = 1e-12

# A pass over all rows that gains less than this is the last.
_WORTH_A_PASS = 2e-4
_MOST_PASSES = 30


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
class Problem:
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

    def gradient(self, counts: Floats) -> Floats:
        return self.metric.gradient(counts / counts.sum(), self.smoothing)

    def smoothed(self, counts: Floats) -> float:
        return self.metric.smoothed(counts / counts.sum(), self.smoothing)

    def best(self, ledger: AtomLedger, among: Iterable[Atom] | None = None) -> Atom:
        """The best atom by the exact metric. Where it ties, as at 0, the smoothed one decides."""
        atoms = list(ledger.counts if among is None else among)
        merits = np.array([self.metric.merit(counts) for counts in ledger.count(atoms)])
        tied = [atoms[i] for i in np.flatnonzero(merits >= merits.max() - TIE)]
        return max(tied, key=lambda atom: round(self.smoothed(ledger.counts[atom]), 12))

    def best_pure(self) -> CountedMixture:
        atom = self.best(self.exact)
        return CountedMixture.pure(atom, self.exact.counts[atom])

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
