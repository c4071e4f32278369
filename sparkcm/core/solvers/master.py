"""The master problem of column generation: the best mixture of the atoms counted so far."""

import numpy as np

from sparkcm.core.arrays import Floats
from sparkcm.core.metrics.base import hits, inner
from sparkcm.core.metrics.recalls import is_minimum
from sparkcm.core.scores.oracle import AtomLedger
from sparkcm.core.solvers.problem import TIE, CountedMixture, Problem

_NEGLIGIBLE_SHARE = 1e-6


def best_mixture(problem: Problem, ledger: AtomLedger) -> tuple[CountedMixture, Floats]:
    """The mixture, and a gradient there: the negative of the next loss matrix to try."""
    metric, atoms = problem.metric, list(ledger.counts)
    counts = np.stack(list(ledger.counts.values()))
    matrices = counts / counts[0].sum()
    if is_minimum(metric):
        shares, gradient = _max_min(matrices)
    else:
        shares, gradient = _max_smooth(problem, matrices)
    kept = np.flatnonzero(shares > _NEGLIGIBLE_SHARE)
    shares = shares[kept] / shares[kept].sum()
    mixture = CountedMixture(
        tuple(atoms[i] for i in kept), tuple(shares.tolist()), np.tensordot(shares, counts[kept], 1)
    )
    best = problem.best(ledger)
    if not metric.merit(mixture.counts) > metric.merit(ledger.counts[best]) + TIE:
        mixture = CountedMixture.pure(best, ledger.counts[best])
    return mixture, gradient


def _max_min(matrices: Floats) -> tuple[Floats, Floats]:
    """A linear programme: the greatest t below every recall. Its duals weigh the recalls."""
    from scipy.optimize import linprog

    priors = matrices[0].sum(axis=1)
    present = priors > 0
    recalls = hits(matrices)[:, present] / priors[present]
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
    return result.x[:-1], np.diag(slopes)


def _max_smooth(problem: Problem, matrices: Floats) -> tuple[Floats, Floats]:
    # Mixing keeps clear of the edge by itself, and more smoothing would bias small problems.
    from scipy.optimize import minimize

    metric, smoothing = problem.metric, problem.smoothing * 1e-4

    def loss(shares: Floats) -> tuple[float, Floats]:
        total = shares.sum()
        mixed = np.tensordot(shares / total, matrices, 1)
        slopes = inner(metric.gradient(mixed, smoothing), matrices)
        return -metric.smoothed(mixed, smoothing), (slopes @ shares / total - slopes) / total

    atoms = len(matrices)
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
    return shares, metric.gradient(np.tensordot(shares, matrices, 1), smoothing)
