"""Choose logistic regression's settings on a bounded subsample, on the driver.

A fit on Spark takes seconds however small the data, and a good choice takes dozens of fits. This
minimises MLlib's objective with SciPy, so that Spark has only the chosen model to fit.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
from pyspark.sql import functions as F
from scipy import sparse
from scipy.optimize import minimize
from scipy.special import log_softmax

from sparkcm.core.arrays import Flags, Floats, Ints, divide, tally
from sparkcm.learners.sparse_rows import SparseRows
from sparkcm.learners.training import TrainingRows

_MOST_ROWS, _ENOUGH_ROWS, _FEWEST_ROWS = 100_000, 15_000, 30
_MOST_ENTRIES = 8_000_000
_WORK = 4_000_000  # entries × classes, over all folds
_FOLDS = 5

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
class Pilot:
    features: sparse.csr_array | Floats
    labels: Ints
    weights: Floats
    folds: Ints
    classes: int
    scaling: Scaling

    @staticmethod
    def draw(rows: TrainingRows, learning_share: float, scaling: Scaling) -> "Pilot | None":
        """From the rows with a place below `learning_share`; None if too few may be fetched."""
        per_row = max(rows.entries / rows.rows if rows.is_sparse else rows.width, 1)
        affordable = max(_WORK / per_row / (rows.classes - 1), _ENOUGH_ROWS)
        most = int(min(rows.driver_rows, _MOST_ROWS, _MOST_ENTRIES / per_row, affordable))
        share = min(learning_share, 0.95 * most / rows.rows if rows.rows > most else 1)
        if share * rows.rows < _FEWEST_ROWS:
            return None
        chosen = rows.frame.where(F.col("place") < share)
        columns = chosen.select("y", "w", "place", F.unwrap_udt("x").alias("x"))
        table = rows.passes.fetch(columns, "fetch the pilot's rows", most)
        places, ranks = np.unique(np.sort(table["place"]), return_inverse=True)
        if len(table) < _FEWEST_ROWS or len(places) < _FOLDS:
            return None
        table = table.sort_by([("place", "ascending"), ("y", "ascending"), ("w", "ascending")])
        vectors = SparseRows.from_arrow(table["x"].combine_chunks())
        used, indices = np.unique(vectors.indices, return_inverse=True)
        features = sparse.csr_array(
            (vectors.values, indices, vectors.offsets), shape=(len(table), max(len(used), 1))
        )
        return Pilot(
            features.toarray() if scaling == "standard" else features,
            np.asarray(table["y"]),
            np.asarray(table["w"]),
            ranks * _FOLDS // len(places),
            rows.classes,
            scaling,
        )

    @property
    def standardised(self) -> bool:
        return self.scaling == "standard"

    def rescalings(self) -> Iterator["Pilot"]:
        """Sparse features are left as they are, unless these signs say to try another scaling."""
        features: sparse.csr_array = self.features
        if self.standardised or not features.size:
            return
        lengths = np.sqrt((features * features).sum(axis=1))
        if lengths.std() > lengths.mean() / 2:  # such as word counts
            scaled = sparse.csr_array(sparse.diags_array(divide(1, lengths)) @ features)
            yield replace(self, features=scaled, scaling="unit_rows")
        sizes, filled = np.abs(features.data), tally(features.indices, None)
        common = filled > len(self.labels) / 2
        decades = np.log10(
            tally(features.indices, sizes)[common] / filled[common] / np.median(sizes)
        )
        if (np.abs(decades) > 1.3).any():  # such as raw amounts beside one-hot columns
            yield replace(self, scaling="standard")

    def best_trial(self, class_weights: Floats, strength: float | None = None) -> Trial:
        """Weaken the penalty until the held-out loss stops falling; or try just `strength`."""
        stored = self.features.size * (self.classes - 1)
        held_out = [
            self.folds == k for k in range(int(np.clip(_WORK // max(stored, 1), 1, _FOLDS)))
        ]
        weights = self.weights * class_weights[self.labels]
        fits = [_Fit.of(self, weights, ~rows) for rows in held_out]
        order = np.concatenate([np.flatnonzero(rows) for rows in held_out])

        def trial(strength: float) -> Trial:
            logs = np.vstack([fit.held_out(strength) for fit in fits])
            # The floor keeps one row of a class that its fold never saw from deciding.
            losses = -np.maximum(logs[np.arange(len(order)), self.labels[order]], np.log(1e-5))
            probabilities = np.exp(logs) * divide(1, class_weights)
            probabilities /= probabilities.sum(axis=1, keepdims=True)
            loss = float(np.average(losses, weights=weights[order]))
            return Trial(strength, loss, probabilities, self.labels[order], self.weights[order])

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
        per_row = self.features.size / len(self.labels)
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
    def of(pilot: Pilot, weights: Floats, learning: Flags) -> "_Fit":
        features, tested = pilot.features[learning], pilot.features[~learning]
        shares = weights[learning] / weights[learning].sum()
        if not sparse.issparse(features):
            centre = shares @ features
            features, tested = features - centre, tested - centre
        variances = shares @ (features * features) - (shares @ features) ** 2 * pilot.standardised
        variances[variances < 1e-24] = 1e-24
        # As in MLlib, two classes have one row of coefficients: the first class's margin is 0.
        start = np.zeros((len(variances) + 1, 1 if pilot.classes == 2 else pilot.classes))
        penalised = variances if pilot.standardised else np.ones(len(variances))
        return _Fit(features, tested, pilot.labels[learning], shares, variances, penalised, start)

    def held_out(self, strength: float) -> Floats:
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

        options = {
            "maxiter": 80 if self.coefficients.size < 50_000 else 25,
            "ftol": 1e-6,
            "maxcor": 6,
        }
        start = (self.coefficients / scales).ravel()
        found = minimize(objective, start, jac=True, method="L-BFGS-B", options=options).x
        self.coefficients = found.reshape(scales.size, -1) * scales
        return _log_probabilities(self.tested, self.coefficients)


def _log_probabilities(features: sparse.csr_array | Floats, coefficients: Floats) -> Floats:
    margins = features @ coefficients[:-1] + coefficients[-1]
    if margins.shape[1] == 1:
        margins = np.hstack([np.zeros_like(margins), margins])
    return log_softmax(margins, axis=1)
