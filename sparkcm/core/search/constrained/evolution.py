"""One rule for all groups, under a bound on a gap: an evolution strategy on its loss matrix.

Such a rule cannot see the group, so it narrows a gap only by the way that it bends its borders
through the scores. The duals of the linear programme do not point to that, and the rules that meet
the bound lie in thin and separate regions. So a population of loss matrices is drawn, and its mean
and covariance move towards the best (the rank-μ update of CMA-ES; Hansen 2016).
"""

from collections.abc import Iterator

import numpy as np

from sparkcm.core.arrays import Floats, Ints
from sparkcm.core.rules.kinds.base import Atom
from sparkcm.core.search.constrained.families import PlugIns
from sparkcm.core.search.constrained.programme import Programme
from sparkcm.core.search.constrained.sequential_lp import Count

_POPULATION, _PARENTS, _GENERATIONS = 48, 12, 40
_FEWEST_RULES, _MOST_RULES, _SCORES_IN_ALL = 720, 7_680, 1e9
_MOST_ENTRIES = 1_024  # of a loss matrix; beyond, only a weight and an offset for each class move
_LEARNING_RATE = 0.3
_STARTS = (
    (3.0, 1.0),
    (8.0, 0.3),
    (1.5, 1.0),
    (5.0, 3.0),
)  # the price of a shortfall, and the spread


def evolved(
    programme: Programme, family: PlugIns, start: Atom, count: Count, rows: float, seed: int
) -> Iterator[Atom]:
    """Return the best rule of each generation. There are fewer of those where the rows are many."""
    if programme.per_group or not any(each.across_groups for each in programme.constraints):
        return
    if programme.shortfall(count([(start,)]))[0] == 0:
        return
    centre, random = family.loss(start), np.random.default_rng(seed)
    budget = int(np.clip(_SCORES_IN_ALL / (rows * len(centre)), _FEWEST_RULES, _MOST_RULES))
    starts = max(budget // (_POPULATION * _GENERATIONS), 1)
    directions = _directions(family, centre)

    def tried(losses: Floats, penalty: float) -> tuple[Atom, Ints]:
        """Return the best of these rules, and all in the order of their merit less their
        penalty.
        """
        atoms = list(map(family.atom, losses))
        counts = count([(atom,) for atom in atoms])
        merits = programme.merit(counts)
        scale = max(float(np.abs(merits[np.isfinite(merits)]).max(initial=0)), 1)
        fitness = (merits / scale - penalty * programme.shortfall(counts)).round(9)
        return atoms[programme.best_of(counts)], np.argsort(-fitness, kind="stable")

    for penalty, spread in _STARTS[:starts]:
        # Each start is the best of some rules that weigh the classes in ever odder ways.
        sizes = np.geomspace(0.3, 3, 3 * _POPULATION)[:, None, None]
        odd = family.comparable(
            start.as_loss() * np.exp(random.normal(0, sizes, (len(sizes), len(centre), 1)))
        )
        best, order = tried(odd, penalty)
        yield best
        mean, covariance = odd[order[0]], np.eye(len(directions)) * spread**2
        for _ in range(budget // (_POPULATION * starts)):
            normal = random.normal(size=(_POPULATION // 2, len(directions)))
            steps = np.r_[normal, -normal] @ np.linalg.cholesky(covariance).T
            best, order = tried(mean + np.tensordot(steps, directions, 1), penalty)
            yield best
            chosen = steps[order[:_PARENTS]]
            mean = mean + np.tensordot(chosen.mean(axis=0), directions, 1)
            covariance += _LEARNING_RATE * (chosen.T @ chosen / _PARENTS - covariance)


def _directions(family: PlugIns, centre: Floats) -> Floats:
    """Return changes to the loss matrix, each of a size that moves a typical row's decision."""
    terms, actions = centre.shape
    if centre.size <= _MOST_ENTRIES:
        units = np.eye(centre.size).reshape(-1, terms, actions)
        return units / np.maximum(family.sizes * family.actions.classes, 1e-9)[:, None]
    offsets = np.eye(actions)[:, None] * (np.arange(terms) < family.actions.classes)[:, None]
    return np.r_[offsets, centre * np.eye(actions)[:, None]]
