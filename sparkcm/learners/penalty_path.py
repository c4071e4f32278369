"""MLlib's logistic objective, minimised by SciPy on the pilot's rows along a path of penalties."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
from scipy import sparse
from scipy.optimize import minimize
from scipy.special import log_softmax

from sparkcm.core.arrays import Flags, Floats, Ints, divide, tally
from sparkcm.learners.pilot import Pilot
from sparkcm.learners.training import unweighted

# Penalties on the summed loss, as scikit-learn's 1 / C, for features of unit scale.
_STRENGTHS = 10.0 ** np.arange(2, -5, -1)

Scaling = Literal["standard", "none", "unit_rows"]


@dataclass(frozen=True, eq=False)
class Trial:
    """Held-out probabilities under the best penalty."""

    strength: float
    loss: float
    probabilities: Floats
    labels: Ints
    weights: Floats


@dataclass(frozen=True, eq=False)
class PenaltyPath:
    pilot: Pilot
    features: sparse.csr_array | Floats
    scaling: Scaling

    @staticmethod
    def of(pilot: Pilot, scaling: Scaling) -> "PenaltyPath":
        features = pilot.features.toarray() if scaling == "standard" else pilot.features
        return PenaltyPath(pilot, features, scaling)

    def rehearse(
        self, strength: float, iterations: int, learning: Flags, class_weights: Floats
    ) -> Floats:
        """The other rows' probabilities, from one fit with MLlib's regParam and iterations."""
        strength *= learning.mean()
        fit = _Fit.of(self, class_weights, learning)
        return unweighted(np.exp(fit.held_out(strength, iterations)), class_weights)

    @property
    def standardised(self) -> bool:
        return self.scaling == "standard"

    def rescalings(self) -> Iterator["PenaltyPath"]:
        """Sparse features are left as they are, unless these signs say to try another scaling."""
        features: sparse.csr_array = self.features
        if self.standardised or not features.size:
            return
        lengths = np.sqrt((features * features).sum(axis=1))
        if lengths.std() > lengths.mean() / 2:  # such as word counts
            scaled = sparse.csr_array(sparse.diags_array(divide(1, lengths)) @ features)
            yield replace(self, features=scaled, scaling="unit_rows")
        sizes, filled = np.abs(features.data), tally(features.indices, None)
        common = filled > features.shape[0] / 2
        decades = np.log10(
            tally(features.indices, sizes)[common] / filled[common] / np.median(sizes)
        )
        if (np.abs(decades) > 1.3).any():  # such as raw amounts beside one-hot columns
            yield replace(self, scaling="standard")

    def best_trial(self, class_weights: Floats, strength: float | None = None) -> Trial:
        """Weaken the penalty until the held-out loss stops falling; or try just `strength`."""
        held_out = self.pilot.held_out(self.features.size)
        fits = [_Fit.of(self, class_weights, ~rows) for rows in held_out]
        order = np.concatenate([np.flatnonzero(rows) for rows in held_out])
        labels, weights = self.pilot.labels[order], self.pilot.weights[order]
        iterations = 80 if fits[0].coefficients.size < 50_000 else 25

        def trial(strength: float) -> Trial:
            logs = np.vstack([fit.held_out(strength, iterations) for fit in fits])
            # The floor keeps one row of a class that its fold never saw from deciding.
            losses = -np.maximum(logs[np.arange(len(order)), labels], np.log(1e-5))
            loss = float(np.average(losses, weights=weights * class_weights[labels]))
            return Trial(strength, loss, unweighted(np.exp(logs), class_weights), labels, weights)

        if strength is not None:
            return trial(strength)
        trials: list[Trial] = []
        for each in _STRENGTHS[0 if self.standardised else 1 :] * self._scale:
            trials.append(trial(float(each)))
            if len(trials) > 1 and trials[-1].loss > trials[-2].loss * (1 - 2e-4):
                break
        if len(trials) > 2 and trials[-1].loss > trials[-2].loss:
            above, at, below = (each.loss for each in trials[-3:])
            vertex = (below - above) / (2 * (above - 2 * at + below))  # of the parabola, in decades
            trials.append(trial(trials[-2].strength * 10**vertex))
        return min(trials, key=lambda each: each.loss)

    @property
    def _scale(self) -> float:
        """The squared length of a typical row, if the penalty is on raw coefficients."""
        if self.standardised or not self.features.size:
            return 1.0
        per_row = self.features.size / self.features.shape[0]
        return float(np.median(np.square(self.features.data)) * per_row)


@dataclass(eq=False)
class _Fit:
    """One fold's model. Each fit starts from the last, which makes a path of penalties cheap."""

    features: sparse.csr_array | Floats
    tested: sparse.csr_array | Floats
    labels: Ints
    shares: Floats
    variances: Floats
    penalised: Floats  # what each squared coefficient is multiplied by in the penalty
    coefficients: Floats  # a row for each feature, and last the intercepts

    @staticmethod
    def of(path: PenaltyPath, class_weights: Floats, learning: Flags) -> "_Fit":
        pilot, features, tested = path.pilot, path.features[learning], path.features[~learning]
        weights = (pilot.weights * class_weights[pilot.labels])[learning]
        shares = weights / weights.sum()
        if not sparse.issparse(features):
            centre = shares @ features
            features, tested = features - centre, tested - centre
        variances = shares @ (features * features) - (shares @ features) ** 2 * path.standardised
        variances[variances < 1e-24] = 1e-24
        # As in MLlib, two classes have one row of coefficients: the first class's margin is 0.
        start = np.zeros((len(variances) + 1, 1 if pilot.classes == 2 else pilot.classes))
        penalised = variances if path.standardised else np.ones(len(variances))
        return _Fit(features, tested, pilot.labels[learning], shares, variances, penalised, start)

    def held_out(self, strength: float, iterations: int) -> Floats:
        """Log probabilities of the held-out rows."""
        penalties = np.r_[strength / len(self.labels) * self.penalised, 0][:, None]
        scales = 1 / np.sqrt(np.r_[self.variances, 1][:, None] / 10 + penalties)
        rows = np.arange(len(self.labels))

        def objective(scaled: Floats) -> tuple[float, Floats]:
            coefficients = scaled.reshape(scales.size, -1) * scales
            logs = _log_probabilities(self.features, coefficients)
            errors = np.exp(logs)
            errors[rows, self.labels] -= 1
            errors = errors[:, -coefficients.shape[1] :] * self.shares[:, None]
            pulls = penalties * coefficients
            gradient = np.vstack([self.features.T @ errors, errors.sum(axis=0)]) + pulls
            loss = np.vdot(pulls, coefficients) / 2 - self.shares @ logs[rows, self.labels]
            return loss, (gradient * scales).ravel()

        options = {"maxiter": iterations, "ftol": 1e-6, "maxcor": 6}
        start = (self.coefficients / scales).ravel()
        found = minimize(objective, start, jac=True, method="L-BFGS-B", options=options).x
        self.coefficients = found.reshape(scales.size, -1) * scales
        return _log_probabilities(self.tested, self.coefficients)


def _log_probabilities(features: sparse.csr_array | Floats, coefficients: Floats) -> Floats:
    margins = features @ coefficients[:-1] + coefficients[-1]
    if margins.shape[1] == 1:
        margins = np.hstack([np.zeros_like(margins), margins])
    return log_softmax(margins, axis=1)
