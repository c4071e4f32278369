"""Where "none of the above" begins: a line search on that one class's weight."""

import numpy as np

from sparkcm.core.rules.kinds.base import Atom
from sparkcm.core.rules.kinds.class_weights import ClassWeights
from sparkcm.core.search.unconstrained.oracle_problem import OracleProblem

# The log-odds of the probability that a class must reach. Fine-tuned models are very sure.
_CUTS = np.arange(-7, 12, 0.2)
_NEIGHBOURS = np.array([1, 2, 3, 2, 1]) / 9


def with_best_cut(problem: OracleProblem, atom: Atom, other: int) -> Atom:
    """Return the rule with the best weight for the other class, judged with its neighbours."""
    if not isinstance(atom, ClassWeights):
        return atom
    weights = np.tile(atom.weights, (len(_CUTS), 1))
    weights[:, other] = (
        np.median(np.delete(atom.weights, other)) * len(atom.weights) * np.exp(_CUTS)
    )
    offsets = np.array(atom.offsets) if atom.offsets else None
    atoms: list[Atom] = [ClassWeights.of(each, offsets) for each in weights]
    merits = [problem.metric.merit(counts) for counts in problem.rough.count(atoms)]
    smooth = np.convolve(np.pad(merits, 2, "edge"), _NEIGHBOURS, "valid")
    tied = np.flatnonzero(smooth >= smooth.max() - 1e-12)
    return atoms[tied[len(tied) // 2]]
