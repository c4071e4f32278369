"""MLlib's objective for logistic regression, minimised by L-BFGS over blocks of rows in memory."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Literal

import numpy as np

from sparkcm.core.arrays import Floats, divide, tally
from sparkcm.core.runtime.threads import in_threads, serial_blas
from sparkcm.learners.dual_solver import DualObjective
from sparkcm.learners.examples import Examples
from sparkcm.learners.hessian import hessian_period, rough_hessian, sample_of
from sparkcm.learners.lbfgs import minimise
from sparkcm.learners.linear import Linear, prior_intercepts

_TYPICAL_CURVATURE = 0.1  # of the loss in a margin: p (1 − p)
_MOST_WHITENED = 512  # features
_WORTH_THREADS = 1_000_000  # stored values × outputs
_WORTH_COMPILED = 100_000

Method = Literal["L-BFGS", "dual coordinate ascent", "damped dual coordinate ascent"]


@dataclass(frozen=True)
class LogisticFit:
    """The settings of one fit, which either engine can carry out."""

    classes: int
    width: int
    entries: float  # stored values, over all rows
    reg_param: float
    standardised: bool  # the penalty is on the coefficients of standardised features
    iterations: int
    method: Method = "L-BFGS"

    def solve(self, blocks: Sequence[Examples]) -> Linear:
        objective = objective_of(blocks, self.classes, self.standardised, self.method)
        return objective.minimum(self.reg_param, self.iterations)


def objective_of(
    blocks: Sequence[Examples], classes: int, standardised: bool, method: Method
) -> "Objective | DualObjective":
    if method == "L-BFGS":
        return Objective(blocks, classes, standardised)
    return DualObjective(blocks, classes, damped=method == "damped dual coordinate ascent")


def usual_method(rows: float, features: int, entries: float, classes: int) -> Method:
    """Choose the method for unstandardised sparse features. Little work is not worth Numba."""
    suits_dual = features > rows / 2 and entries * (classes - 1) > _WORTH_COMPILED
    return "dual coordinate ascent" if suits_dual else "L-BFGS"


class Objective:
    """The mean log loss and an L2 penalty. Each minimum starts from the last one found."""

    @serial_blas()
    @np.errstate(over="ignore", invalid="ignore")
    def __init__(self, blocks: Sequence[Examples], classes: int, standardised: bool) -> None:
        self._blocks, self._total = blocks, sum(float(each.weights.sum()) for each in blocks)
        self._centre: Floats = (
            np.asarray(sum(each.weights @ each.features for each in blocks)) / self._total
        )
        variances = sum(map(self._squares, blocks)) / self._total
        varies = np.isfinite(variances) & (variances > 1e-14 * self._centre**2)
        self._centre, self._spreads = np.where(varies, np.stack([self._centre, variances**0.5]), 0)
        self._penalised = self._spreads**2 if standardised else np.ones(len(varies))
        self._correlations = self._correlated() if standardised else None

        sizes = np.sum([tally(each.labels, each.weights, classes) for each in blocks], axis=0)
        intercepts = prior_intercepts(sizes / self._total)
        # The intercepts are those at the centre, where they hardly depend on the coefficients.
        self._best = Linear(np.zeros((len(intercepts), len(varies))), intercepts)

    @serial_blas()
    def minimum(self, reg_param: float, iterations: int) -> Linear:
        """Minimise, in coordinates in which the loss curves about alike in every direction."""
        start, steps = self._best, self._step_sizes(reg_param)
        outputs, intercept_step = len(start.intercepts), _TYPICAL_CURVATURE**-0.5

        def scaled(matrix: Floats) -> Floats:
            return matrix * steps if steps.ndim == 1 else matrix @ steps

        def moved(point: Floats) -> Linear:
            coefficients = scaled(point[outputs:].reshape(outputs, -1)) + start.coefficients
            return Linear(coefficients, start.intercepts + intercept_step * point[:outputs])

        def objective(point: Floats) -> tuple[float, Floats]:
            model = moved(point)
            loss, slopes, intercept_slopes = self._loss(model)
            pulls = reg_param * self._penalised * model.coefficients
            slopes = (slopes + pulls) * steps if steps.ndim == 1 else (slopes + pulls) @ steps.T
            gradient = np.concatenate([intercept_step * intercept_slopes, slopes.ravel()])
            return loss + float(np.vdot(pulls, model.coefficients)) / 2, gradient

        def hessian(point: Floats) -> Floats:
            sample, penalty = self._sample, (steps * reg_param * self._penalised) @ steps.T
            logs = self._uncentred(moved(point)).log_probabilities(sample.features)[-outputs:]
            whitened = replace(sample, features=(sample.features - self._centre) @ steps.T)
            return rough_hessian(whitened, intercept_step, np.exp(logs), penalty)

        origin, period = np.zeros(start.coefficients.size + outputs), iterations
        if steps.ndim == 2:
            period = hessian_period(sum(map(len, self._blocks)), len(origin))
        self._best = moved(minimise(objective, origin, iterations, hessian, period))
        return self._uncentred(self._best)

    @cached_property
    def _sample(self) -> Examples:
        return sample_of(self._blocks, self._total)

    def _uncentred(self, model: Linear) -> Linear:
        return Linear(model.coefficients, model.intercepts - model.coefficients @ self._centre)

    def _loss(self, centred: Linear) -> tuple[float, Floats, Floats]:
        work = partial(_block_loss, self._uncentred(centred))
        size = sum(each.features.size for each in self._blocks) * len(centred.intercepts)
        results = (
            in_threads(work, self._blocks) if size > _WORTH_THREADS else map(work, self._blocks)
        )
        loss, slopes, errors = next(results)
        for more in results:
            loss, slopes, errors = loss + more[0], slopes + more[1], errors + more[2]
        slopes = slopes - np.outer(errors, self._centre)
        return loss / self._total, slopes / self._total, errors / self._total

    def _step_sizes(self, reg_param: float) -> Floats:
        """Return one for each feature; or a matrix, which also undoes their correlations."""
        if self._correlations is None:
            curvatures = _TYPICAL_CURVATURE * self._spreads**2 + reg_param * self._penalised
            return divide(self._spreads > 0, np.sqrt(curvatures))
        sizes, axes = self._correlations
        curvatures = _TYPICAL_CURVATURE * sizes.clip(0) + max(reg_param, 1e-6)
        return axes.T / np.sqrt(curvatures)[:, None] * divide(1, self._spreads)

    def _squares(self, block: Examples) -> Floats:
        if block.is_dense:
            return block.weights @ (block.features - self._centre) ** 2
        sums, squares = (block.weights @ x for x in (block.features, block.features.power(2)))
        return squares - 2 * sums * self._centre + block.weights.sum() * self._centre**2

    def _correlated(self) -> tuple[Floats, Floats] | None:
        """Return the eigenvalues and eigenvectors of the correlations of a few dense features."""
        if len(self._centre) > _MOST_WHITENED or not all(each.is_dense for each in self._blocks):
            return None
        correlations = np.zeros((len(self._centre),) * 2)
        for block in self._blocks:
            standard = (block.features - self._centre) * divide(1, self._spreads)
            correlations += (standard.T * block.weights) @ standard
        return np.linalg.eigh(correlations / self._total)


def _block_loss(model: Linear, block: Examples) -> tuple[float, Floats, Floats]:
    """Return the sums of the loss, and of its slopes in the coefficients and in the intercepts."""
    margins = model.margins(block.features)
    if len(margins) == 1:
        tails = np.exp(-np.abs(margins))
        losses = np.log1p(tails) + np.maximum(margins, 0) - margins * block.labels
        errors = np.where(margins > 0, 1, tails) / (1 + tails) - block.labels
    else:
        truths = block.labels, np.arange(len(block))
        margins -= margins.max(axis=0)
        errors = np.exp(margins)
        totals = errors.sum(axis=0)
        losses = np.log(totals) - margins[truths]
        errors /= totals
        errors[truths] -= 1
    errors *= block.weights
    return float((losses * block.weights).sum()), errors @ block.features, errors.sum(axis=1)
