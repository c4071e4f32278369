"""Rows with several labels, and scikit-learn's metrics of them."""

import numpy as np
import pyarrow as pa
from scipy import sparse
from sklearn import metrics

from sparkcm.core.inputs.sparse_rows import SparseRows
from sparkcm.table.vectors import sparse_vectors

NAMES = ["billing", "legal", "sales", "tech", "vip"]


def scored(rows=400, labels=5, seed=0, digits=None, kept=None):
    """Calibrated probabilities, with ever rarer labels; perhaps only each row's `kept` best."""
    random = np.random.default_rng(seed)
    odds = np.exp(random.normal(np.linspace(-0.5, -3, labels), 1.5, (rows, labels)))
    scores = odds / (1 + odds)
    truth = (random.random(scores.shape) < scores).astype(int)
    if kept:
        scores = np.where(scores >= np.sort(scores)[:, [-kept]], scores, 0)
    return scores if digits is None else scores.round(digits), truth


def featured(rows=600, seed=0):
    """Three features, each of which drives one of three labels."""
    random = np.random.default_rng(seed)
    features = random.normal(size=(rows, 3)).round(3)
    return features, (3 * features - 1.5 + random.logistic(size=(rows, 3)) > 0).astype(int)


def as_lists(truth, names=None):
    return [[names[at] if names else int(at) for at in np.flatnonzero(row)] for row in truth]


def as_matrix(sets, names):
    return np.array([[name in list(row) for name in names] for row in sets], int)


def as_table(scores, truth):
    """Columns `id`, `label` and `probability`, which is a sparse vector."""
    matrix = sparse.csr_array(scores)
    vectors = sparse_vectors(
        SparseRows(matrix.indptr, matrix.indices, matrix.data), scores.shape[1]
    )
    return pa.table({"id": range(len(truth)), "label": as_lists(truth), "probability": vectors})


def reference(metric, truth, decided, weights=None):
    options = {"sample_weight": weights, "zero_division": 0}
    if metric == "hamming_loss":
        return metrics.hamming_loss(truth, decided, sample_weight=weights)
    if metric == "subset_accuracy":
        return metrics.accuracy_score(truth, decided, sample_weight=weights)
    if metric == "macro_gmean":
        rates = [
            metrics.recall_score(y, d, average=None, labels=[0, 1], **options)
            for y, d in zip(truth.T, decided.T, strict=True)
        ]
        return np.sqrt(np.prod(rates, axis=1)).mean()
    average, name = metric.replace("sample", "samples").split("_")
    return getattr(metrics, f"{name}_score")(truth, decided, average=average, **options)
