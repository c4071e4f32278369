"""Draw a tuned rule back towards the most probable class, as far as its gain may be noise."""

from functools import partial

import numpy as np

from sparkcm.core.arrays import Floats, tally
from sparkcm.core.rules.kinds.base import Atom
from sparkcm.core.rules.kinds.class_weights import ClassWeights
from sparkcm.core.rules.plug_in import blended
from sparkcm.core.scores.blocks import Block
from sparkcm.core.scores.tempering import Tempering
from sparkcm.core.search.unconstrained.oracle_problem import OracleProblem

_SHARES = (0.25, 0.5, 0.75)
_NEARLY_BEST = 0.8
# A search over n classes can gain up to about 2 √n standard errors from noise alone.
_ERRORS_BY_CHANCE = 2


def shrunk(problem: OracleProblem, found: Atom, plain: Atom) -> Atom:
    """Return the rule on the way from `plain` to `found` that promises most on new rows.

    Its gain is the greater of two that the labels' noise cannot flatter: what the calibrated
    scores expect, and what was counted less all that a search could gain by chance.
    """
    if found == plain or problem.is_sampled:
        return found
    atoms = [plain, *(_between(plain, found, share) for share in _SHARES), found]
    counts = np.array(problem.rough.count(atoms))
    slopes = problem.gradient(counts[0]) / counts[0].sum()
    statistic = partial(_sums, atoms, problem.tempering, slopes, problem.class_counts.unit)
    sums = problem.rough.oracle.total(statistic, "weigh the rule's gain")
    expected, counted = (problem.metric.merit(each) for each in (sums[:, :-1], counts))
    errors = np.sqrt(sums[:, -1, 1 if problem.few_distinct else 0])
    by_chance = _ERRORS_BY_CHANCE * np.sqrt(len(slopes)) * errors
    gains = np.maximum(expected - expected[0], counted - counted[0] - by_chance)
    gains[counted < counted[0]] = -np.inf
    is_good = gains[-1] > 0 and gains[-1] >= _NEARLY_BEST * gains.max()
    return found if is_good else atoms[int(gains.argmax())]


def _between(plain: Atom, found: Atom, share: float) -> Atom:
    assert isinstance(plain, ClassWeights)
    if isinstance(found, ClassWeights) and not found.offsets and min(found.weights) > 0:
        return ClassWeights.of(np.power(plain.weights, 1 - share) * np.power(found.weights, share))
    return blended(plain, found, share, is_priced=False)


def _sums(
    atoms: list[Atom], tempering: Tempering, slopes: Floats, unit: float, block: Block
) -> Floats:
    """Return each atom's expected matrix. A last row has the variance of its gain over the first.

    That is given twice: for single rows, and for rows whose weights count copies.
    """
    count, decisions = block.width, [atom.decide(block.scores) for atom in atoms]
    amounts = tempering.probabilities(block.scores) * block.weights[:, None]
    sums = np.zeros((len(atoms), count + 1, count))
    for table, decided in zip(sums, decisions, strict=True):
        table[:-1] = [tally(decided, column, count) for column in amounts.T]
        squares = (slopes[block.labels, decided] - slopes[block.labels, decisions[0]]) ** 2
        table[-1, :2] = block.weights**2 @ squares, unit * block.weights @ squares
    return sums
