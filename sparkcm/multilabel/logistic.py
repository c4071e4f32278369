"""One logistic regression for each label, fitted side by side: a pass gives all their gradients."""

from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np
import pyarrow as pa

from sparkcm.core.arrays import Floats, divide
from sparkcm.engines.rows import Rows
from sparkcm.learners.kept_features import KeptFeatures
from sparkcm.learners.lbfgs import minimise
from sparkcm.learners.linear import Linear, LinearScorer
from sparkcm.multilabel.blocks import label_sets, row_ranges
from sparkcm.table.columns import FEATURES, LABEL, WEIGHT
from sparkcm.table.kernels import added
from sparkcm.table.sparse_rows import SparseRows
from sparkcm.table.vectors import as_matrix, offsets_of


@dataclass(frozen=True, eq=False)
class Marginals:
    """Each label's probability. Every row of the coefficients is the log-odds of one label."""

    linear: LinearScorer

    def __call__(self, vectors: pa.StructArray) -> Floats:
        """SciPy adds a sparse row's terms in order, so no row's last bit moves with its batch."""
        features, by_feature = self._arrays
        margins = _as_csr(features.rows(vectors), features.width) @ by_feature
        with np.errstate(over="ignore"):
            return 1 / (1 + np.exp(-(margins + self.linear.intercepts)))

    @cached_property
    def _arrays(self) -> tuple[KeptFeatures, Floats]:
        features = KeptFeatures(self.linear.kept, self.linear.unit_rows)
        by_feature = np.zeros((features.width, len(self.linear.intercepts)))
        by_feature[: len(features.kept)] = self.linear.coefficients.T
        return features, by_feature

    def __getstate__(self) -> dict[str, Any]:
        return {"linear": self.linear}


@dataclass(frozen=True, eq=False)
class Objective:
    """The sum of the log losses of `FEATURES` against the indices in `LABEL`, and an L2 penalty."""

    rows: Rows
    total: float  # of the weights
    priors: Floats
    centre: Floats
    spreads: Floats
    units: Floats  # the penalty is on the coefficients of the features in these units

    @staticmethod
    def of(rows: Rows, width: int, labels: int, standardised: bool) -> "Objective":
        sums = rows.reduce(added(partial(_moments, width, labels)))
        total, positives = sums[0], sums[1 : 1 + labels]
        centre, squares, filled = sums[1 + labels :].reshape(3, width) / total
        variances = squares - centre**2
        spreads = np.sqrt(np.where(variances > 1e-12 * squares, variances, 0))
        units = spreads if standardised else np.sqrt(divide(squares, filled)).clip(1)
        return Objective(rows, total, (positives + 0.1) / (total + 0.2), centre, spreads, units)

    def minimum(self, strength: float, iterations: int, start: Linear | None = None) -> Linear:
        """The search is in coordinates in which the loss curves about alike in every direction."""
        labels, curvatures = len(self.priors), self.total * self.priors * (1 - self.priors)
        penalties = np.r_[strength * self.units**2, 0][:, None]
        variances = np.r_[self.spreads**2, 1][:, None]
        steps = divide(variances > 0, np.sqrt(variances * curvatures + penalties))
        blank = Linear(
            np.zeros((labels, len(self.centre))), np.log(self.priors / (1 - self.priors))
        )
        origin = self._table(start or blank)

        def objective(point: Floats) -> tuple[float, Floats]:
            table = origin + steps * point.reshape(-1, labels)
            loss, slopes = self._loss(table)
            pulls = penalties * table
            return loss + float(np.vdot(pulls, table)) / 2, ((slopes + pulls) * steps).ravel()

        point = minimise(objective, np.zeros(origin.size), iterations)
        table = origin + steps * point.reshape(-1, labels)
        return Linear(table[:-1].T.copy(), table[-1] - self.centre @ table[:-1])

    def loss(self, linear: Linear) -> float:
        """Without the penalty."""
        return self._loss(self._table(linear))[0]

    def _table(self, linear: Linear) -> Floats:
        """A row for each feature, and a last one for the log-odds at the centre."""
        return np.vstack(
            [linear.coefficients.T, linear.intercepts + linear.coefficients @ self.centre]
        )

    def _loss(self, table: Floats) -> tuple[float, Floats]:
        sums = self.rows.reduce(added(partial(_loss_and_slopes, self.centre, table)))
        return float(sums[-1].sum()), sums[:-1]


def true_labels(batch: pa.RecordBatch) -> SparseRows:
    return label_sets(offsets_of(batch[LABEL]), batch[LABEL].flatten().to_numpy())


def _as_csr(rows: SparseRows, width: int) -> Any:
    from scipy.sparse import csr_array

    return csr_array((rows.values, rows.indices, rows.offsets.astype(np.int32)), (len(rows), width))


def _moments(width: int, labels: int, batch: pa.RecordBatch) -> Floats:
    """Weighted sums: of 1, of each label, and of each feature, its square and its being there."""
    weights, truth = batch[WEIGHT].to_numpy(), true_labels(batch)
    rows = SparseRows.from_arrow(batch[FEATURES])
    own = weights[rows.row_numbers()]
    sums = [np.bincount(rows.indices, own * rows.values**power, width) for power in (1, 2, 0)]
    positives = np.bincount(truth.indices, weights[truth.row_numbers()], labels)
    return np.concatenate([[weights.sum()], positives, *sums])


def _loss_and_slopes(centre: Floats, table: Floats, batch: pa.RecordBatch) -> Floats:
    """The slopes in the shape of `table`, and then a row of each label's loss."""
    sums, intercepts = np.zeros((len(table) + 1, table.shape[1])), table[-1] - centre @ table[:-1]
    for rows in row_ranges(len(batch), table.shape[1] / 4):
        piece = batch[rows]
        if (features := as_matrix(piece[FEATURES])) is None:
            features = _as_csr(SparseRows.from_arrow(piece[FEATURES]), len(centre))
        truth, weights = true_labels(piece), piece[WEIGHT].to_numpy()
        margins, true = features @ table[:-1] + intercepts, (truth.row_numbers(), truth.indices)
        margins[true] *= -1  # now that of the wrong answer
        odds = np.exp(np.minimum(margins, 40))
        sums[-1] += weights @ np.maximum(np.log1p(odds), margins)
        errors = odds / (1 + odds) * weights[:, None]
        errors[true] *= -1
        sums[:-2] += features.T @ errors
        sums[-2] += errors.sum(axis=0)
    sums[:-2] -= np.outer(centre, sums[-2])
    return sums
