"""One logistic regression for each label, fitted side by side: a pass gives all their gradients."""

from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np
import pyarrow as pa

from sparkcm.core.arrays import Floats, divide
from sparkcm.core.inputs.sparse_rows import SparseRows
from sparkcm.core.notices import Notice
from sparkcm.core.scores.set_blocks import row_ranges
from sparkcm.files.libsvm import VECTOR_SIZE
from sparkcm.learners.compaction import fit_compaction
from sparkcm.learners.kept_features import KeptFeatures
from sparkcm.learners.lbfgs import minimise
from sparkcm.learners.linear import Linear, LinearScorer
from sparkcm.learners.scorer import LabelsScorer
from sparkcm.learners.training import NARROW, LabelsRecipe, TrainingRows, between, too_few_rows
from sparkcm.rows import Rows
from sparkcm.table.columns import FEATURES, LABEL, PLACE, WEIGHT, with_columns
from sparkcm.table.kernels import added
from sparkcm.table.label_sets import true_labels
from sparkcm.table.vectors import (
    as_matrix,
    dense_vectors,
    sparse_rows_of,
    sparse_vectors,
)

_PILOT_WORK, _FEWEST_PILOT_ROWS = 200_000_000, 2_000  # work is stored values × labels
_FIRST_STRENGTH, _STEP, _MOST_STEPS = 30.0, 10**0.5, 9
_ITERATIONS, _PATH_ITERATIONS = 60, 20
_DENSE_SHARE = 0.3


@dataclass(frozen=True, eq=False)
class MarginalScorer(LinearScorer, LabelsScorer):
    """A linear model in which each row of the coefficients is the log-odds of one label."""

    def probabilities(self, vectors: pa.StructArray) -> Floats:
        # SciPy adds a sparse row's terms in order, so no row's last bit moves with its batch.
        margins = _as_csr(self._features.rows(vectors), self._features.width) @ self._by_feature
        with np.errstate(over="ignore"):
            return 1 / (1 + np.exp(-(margins + self.intercepts)))

    def of_label(self, label: int) -> LinearScorer:
        own = self.coefficients[label, None], self.intercepts[label, None]
        return LinearScorer(self.kept, *own, self.unit_rows, self.slots, self.dense_width)

    @cached_property
    def _by_feature(self) -> Floats:
        by_feature = np.zeros((self._features.width, len(self.intercepts)))
        by_feature[: len(self.kept)] = self.coefficients.T
        return by_feature


@dataclass(frozen=True, eq=False)
class MarginalLoss:
    """The sum of the log losses of `FEATURES` against the indices in `LABEL`, and an L2 penalty."""

    rows: Rows
    total: float  # of the weights
    priors: Floats
    centre: Floats
    spreads: Floats
    units: Floats  # the penalty is on the coefficients of the features in these units

    @staticmethod
    def of(rows: Rows, width: int, labels: int, standardised: bool) -> "MarginalLoss":
        sums = rows.reduce(added(partial(_moments, width, labels)))
        total, positives = sums[0], sums[1 : 1 + labels]
        centre, squares, filled = sums[1 + labels :].reshape(3, width) / total
        variances = squares - centre**2
        spreads = np.sqrt(np.where(variances > 1e-12 * squares, variances, 0))
        units = spreads if standardised else np.sqrt(divide(squares, filled)).clip(1)
        return MarginalLoss(rows, total, (positives + 0.1) / (total + 0.2), centre, spreads, units)

    def minimum(self, strength: float, iterations: int, start: Linear | None = None) -> Linear:
        """Minimise, in coordinates in which the loss curves about alike in every direction."""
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
        """Return the loss without the penalty."""
        return self._loss(self._table(linear))[0]

    def _table(self, linear: Linear) -> Floats:
        """Return a row for each feature, and a last one for the log-odds at the centre."""
        return np.vstack(
            [linear.coefficients.T, linear.intercepts + linear.coefficients @ self.centre]
        )

    def _loss(self, table: Floats) -> tuple[float, Floats]:
        sums = self.rows.reduce(added(partial(_loss_and_slopes, self.centre, table)))
        return float(sums[-1].sum()), sums[:-1]


def _as_csr(rows: SparseRows, width: int) -> Any:
    from scipy.sparse import csr_array

    return csr_array((rows.values, rows.indices, rows.offsets.astype(np.int32)), (len(rows), width))


def _moments(width: int, labels: int, batch: pa.RecordBatch) -> Floats:
    """Return weighted sums: of 1, of each label, and of each feature, its square and its being
    there.
    """
    weights, truth = batch[WEIGHT].to_numpy(), true_labels(batch)
    rows = sparse_rows_of(batch[FEATURES])
    own = weights[rows.row_numbers()]
    sums = [np.bincount(rows.indices, own * rows.values**power, width) for power in (1, 2, 0)]
    positives = np.bincount(truth.indices, weights[truth.row_numbers()], labels)
    return np.concatenate([[weights.sum()], positives, *sums])


def _loss_and_slopes(centre: Floats, table: Floats, batch: pa.RecordBatch) -> Floats:
    """Return the slopes in the shape of `table`, and then a row of each label's loss."""
    sums, intercepts = np.zeros((len(table) + 1, table.shape[1])), table[-1] - centre @ table[:-1]
    for rows in row_ranges(len(batch), table.shape[1] / 4):
        piece = batch[rows]
        if (features := as_matrix(piece[FEATURES])) is None:
            features = _as_csr(sparse_rows_of(piece[FEATURES]), len(centre))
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


def marginal_regressions(
    training: TrainingRows, labels: int, reg_param: float | None
) -> LabelsRecipe:
    """Prepare a logistic regression for each label, with one penalty that a pilot chooses."""
    rows, count = training.rows, training.count
    limit, way_out = rows.engine.coefficient_limit()
    compaction = fit_compaction(rows, max(limit // labels, 1))
    features, entries = KeptFeatures(compaction.kept), int(compaction.counts.sum())
    is_dense = entries >= _DENSE_SHARE * count * features.width
    scale = count / training.class_counts.weights.sum()  # so a penalty means the same at any weight
    examples = rows.map(partial(_examples, features, is_dense, scale)).cache()
    loss_on = partial(MarginalLoss.of, width=features.width, labels=labels)

    share = min(max(_PILOT_WORK / max(entries * labels, 1), _FEWEST_PILOT_ROWS / count), 1)
    pilot = between(examples, 0, share).cache() if share < 1 else examples
    parts = [between(pilot.nearest(), share * 2 / 3, 1, inside) for inside in (False, True)]
    start, standardised = None, is_dense or features.width <= NARROW
    if reg_param is not None:
        strength, standardised = reg_param * count, True
    elif any(part.is_empty() for part in parts):
        raise too_few_rows(count)
    else:
        strength, start = _best_strength(*(loss_on(x, standardised=standardised) for x in parts))
    last = start

    def fit(low: float, high: float) -> MarginalScorer:
        nonlocal last
        # A fold never starts from a model that saw its rows, which would leak their labels.
        first = last if low == high else start if low >= share * 2 / 3 else None
        part = between(examples.nearest(), low, high, inside=False)
        last = loss_on(part, standardised=standardised).minimum(strength, _ITERATIONS, first)
        coefficients = last.coefficients[:, : len(features.kept)]
        width = training.width % VECTOR_SIZE or None
        return MarginalScorer(features.kept, coefficients, last.intercepts, dense_width=width)

    dropped = Notice(
        "dropped_features",
        f"Left out the {compaction.dropped:,} rarest of {compaction.seen:,} features, since "
        f"{labels:,} labels have a coefficient for each. {way_out}",
    )
    choices = {
        "name": "linear",
        "penalty": strength,
        "standardised": standardised,
        "features_seen": compaction.seen,
        "features_kept": len(features.kept),
    }
    summary = f"logistic regression for each of {labels:,} labels, penalty {strength:.3g}"
    return LabelsRecipe(fit, summary, choices, (dropped,) if compaction.dropped else ())


def _best_strength(learning: MarginalLoss, judging: MarginalLoss) -> tuple[float, Linear]:
    """Go down a path of penalties, or else up it, for as long as the held-out log loss falls."""

    def tried(strength: float, start: Linear | None) -> tuple[float, float, Linear]:
        found = learning.minimum(strength, _PATH_ITERATIONS, start)
        return judging.loss(found), strength, found

    best = tried(_FIRST_STRENGTH, None)
    for step in (1 / _STEP, _STEP):
        for _ in range(_MOST_STEPS):
            if not (other := tried(best[1] * step, best[2]))[0] < best[0]:
                break
            best = other
        if best[1] != _FIRST_STRENGTH:
            break
    return best[1:]


def _examples(
    features: KeptFeatures, is_dense: bool, scale: float, batch: pa.RecordBatch
) -> pa.RecordBatch:
    rows, width = features.rows(batch[FEATURES]), features.width
    vectors = dense_vectors(rows.to_matrix(width)) if is_dense else sparse_vectors(rows, width)
    columns = {FEATURES: vectors, WEIGHT: batch[WEIGHT].to_numpy() * scale}
    return with_columns(batch.select([LABEL, PLACE]), columns)
