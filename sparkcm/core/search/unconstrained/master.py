"""The master problem of column generation: the best mixture of the atoms counted so far."""

from collections.abc import Callable
from functools import partial, reduce
from operator import iadd

import numpy as np

from sparkcm.core.arrays import Floats
from sparkcm.core.metrics.base import hits
from sparkcm.core.metrics.recalls import RecallMetric, is_minimum
from sparkcm.core.scores.oracle import AtomLedger
from sparkcm.core.search.unconstrained.oracle_problem import TIE, CountedMixture, OracleProblem

_NEGLIGIBLE_SHARE = 1e-6


def best_mixture(problem: OracleProblem, ledger: AtomLedger) -> tuple[CountedMixture, Floats]:
    """Return the mixture, and a gradient there: the negative of the next loss matrix to try."""
    metric, atoms = problem.metric, list(ledger.counts)
    counts = list(ledger.counts.values())
    # Mixing keeps clear of the edge by itself, and more smoothing would bias small problems.
    total, smoothing = counts[0].sum(), problem.smoothing * 1e-4
    if isinstance(metric, RecallMetric):  # with many classes, the diagonals are far less to mix
        right, priors = np.stack(list(map(hits, counts))) / total, counts[0].sum(axis=1) / total
        by_hits = partial(metric.by_hits, priors=priors, smoothing=smoothing)
        shares, slopes = (
            _max_min(right, priors) if is_minimum(metric) else max_smooth(by_hits, right)
        )
        gradient = np.diag(slopes)
    else:
        shares, gradient = max_smooth(
            lambda mixed: (metric.smoothed(mixed, smoothing), metric.gradient(mixed, smoothing)),
            np.stack(counts) / total,
        )
    kept = np.flatnonzero(shares > _NEGLIGIBLE_SHARE)
    shares = shares[kept] / shares[kept].sum()
    mixed = reduce(iadd, (share * counts[i] for i, share in zip(kept, shares, strict=True)))
    mixture = CountedMixture(tuple(atoms[i] for i in kept), tuple(shares.tolist()), mixed)
    best = problem.best(ledger)
    if not metric.merit(mixture.counts) > metric.merit(ledger.counts[best]) + TIE:
        mixture = CountedMixture.pure(best, ledger.counts[best])
    return mixture, gradient


def _max_min(right: Floats, priors: Floats) -> tuple[Floats, Floats]:
    """Find the greatest t below every recall, by a linear programme whose duals weigh them."""
    from scipy.optimize import linprog

    present = priors > 0
    recalls = right[:, present] / priors[present]
    atoms, classes = recalls.shape
    result = linprog(
        np.r_[np.zeros(atoms), -1],
        A_ub=np.c_[-recalls.T, np.ones(classes)],
        b_ub=np.zeros(classes),
        A_eq=[np.r_[np.ones(atoms), 0]],
        b_eq=[1],
    )
    slopes = np.zeros(len(priors))
    slopes[present] = -result.ineqlin.marginals / priors[present]
    return result.x[:-1], slopes


def max_smooth(
    value_and_gradient: Callable[[Floats], tuple[float, Floats]], points: Floats
) -> tuple[Floats, Floats]:
    from scipy.optimize import minimize

    def loss(shares: Floats) -> tuple[float, Floats]:
        total = shares.sum()
        value, gradient = value_and_gradient(np.tensordot(shares / total, points, 1))
        slopes = np.tensordot(points, gradient, gradient.ndim)
        return -value, (slopes @ shares / total - slopes) / total

    atoms = len(points)
    # Shares are normalised inside `loss`, which leaves only bounds for the optimiser.
    found = minimize(
        loss,
        np.full(atoms, 1 / atoms),
        jac=True,
        method="L-BFGS-B",
        bounds=[(1e-12, None)] * atoms,
        options={"ftol": 1e-11, "gtol": 1e-8, "maxiter": 200},
    ).x
    shares = found / found.sum()
    return shares, value_and_gradient(np.tensordot(shares, points, 1))[1]
