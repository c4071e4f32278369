"""Problems with known answers, and reference counts that share no code with the package."""

import json
from itertools import product

import numpy as np
import pandas as pd
from scipy.special import softmax

from sparkcm.core.labels import Classes
from sparkcm.core.metrics.catalogue import choose_metric

# The best possible values on `gaussian`, by numerical integration.
GAUSSIAN_OPTIMA = {
    "gmean": 0.47783,
    "hmean": 0.47707,
    "qmean": 0.47801,
    "min_recall": 0.47609,
    "micro_f1(default=0)": 0.22017,
}


def bound(metric, count, **options):
    return choose_metric(metric, **options).bind(Classes(tuple(range(count))).with_positive(None))


def gaussian(rows, seed):
    """True probabilities and labels for three overlapping classes."""
    random = np.random.default_rng(seed)
    priors, means = np.array([0.85, 0.1, 0.05]), np.array([[1, 1], [0, 0], [-1, -1]])
    covariance = np.array([[5, 1], [1, 5]])
    labels = random.choice(3, rows, p=priors)
    points = means[labels] + random.multivariate_normal([0, 0], covariance, rows)
    slopes = np.linalg.solve(covariance, means.T)
    margins = points @ slopes - (means.T * slopes).sum(axis=0) / 2 + np.log(priors)
    return softmax(margins, axis=1), labels


def calibrated(rows, classes, seed, spread=1.5):
    """Labels drawn from their own probabilities, with each class rarer than the last."""
    random = np.random.default_rng(seed)
    margins = random.normal(0, spread, (rows, classes)) - np.linspace(0, 2.5, classes)
    probabilities = softmax(margins, axis=1)
    labels = (probabilities.cumsum(axis=1)[:, :-1] < random.random((rows, 1))).sum(axis=1)
    return probabilities, labels


def loans(rows, seed):
    random = np.random.default_rng(seed)
    income, region = random.normal(50, 15, rows).round(1), random.choice(["north", "south"], rows)
    risk = 1 / (1 + np.exp((income - 30) / 8 - 2 * (region == "south")))
    return pd.DataFrame(
        {
            "account": [f"{i:05}" for i in range(rows)],
            "income.k": np.where(random.random(rows) < 0.05, np.nan, income),
            "features": region,
            "late": np.where(random.random(rows) < risk, "yes", "no"),
        }
    )


def finite_space(seed, points=5, classes=3):
    """Each point's rows by class, and those rows, scored by the point's own frequencies."""
    table = np.random.default_rng(seed).integers(1, 12, (points, classes)) * [6, 2, 1][-classes:]
    point, labels = (np.repeat(each.ravel(), table.ravel()) for each in np.indices(table.shape))
    return table, (table / table.sum(axis=1, keepdims=True))[point], labels


def all_matrices(table):
    """The confusion matrix of every deterministic rule on a finite space."""
    points, classes = table.shape
    rules = product(range(classes), repeat=points)
    return np.array([table.T @ np.eye(classes)[list(rule)] for rule in rules])


def count(labels, decisions, classes, weights=None):
    counts = np.zeros((classes, classes))
    np.add.at(counts, (labels, decisions), 1 if weights is None else weights)
    return counts


def expected_counts(rule, probabilities, labels, weights=None, groups=None):
    """A rule's matrix, through its public interface: a draw in each atom's own range."""
    saved = json.loads(rule.to_json())
    ends = [np.cumsum([a["share"] for a in each["atoms"]]) for each in saved.get("groups", [saved])]
    ends = np.unique(np.r_[0, np.concatenate(ends)].clip(0, 1))
    return sum(
        share * count(labels, rule.predict(probabilities, draw, groups), len(rule.classes), weights)
        for share, draw in zip(np.diff(ends), ends[:-1] / 2 + ends[1:] / 2, strict=True)
    )


def counts_by_group(rule, probabilities, labels, groups):
    parts = (groups == group for group in np.unique(groups))
    return np.array(
        [expected_counts(rule, probabilities[p], labels[p], groups=groups[p]) for p in parts]
    )


def value(metric, rule, probabilities, labels, weights=None):
    counts = expected_counts(rule, probabilities, labels, weights)
    return float(bound(metric, len(rule.classes))(counts))


def best_cut(metric, scores, labels, weights=None):
    """The best merit over all thresholds, one at a time."""
    scores = np.asarray(scores, dtype=float)
    cuts = [*np.unique(scores), np.inf]
    matrices = np.array([count(labels, (scores >= cut).astype(int), 2, weights) for cut in cuts])
    return float(metric.merit(matrices).max())


def awkward_scores(kind, rows, seed):
    """Two-class scores of the kinds that break a histogram, and labels that rise with them."""
    random = np.random.default_rng(seed)
    margins = random.normal(-1, 1.5, rows)
    labels = (random.random(rows) < 1 / (1 + np.exp(-margins))).astype(int)
    labels[:2] = 0, 1
    probabilities = 1 / (1 + np.exp(-margins))
    scores = {
        "smooth": probabilities,
        "tied": probabilities.round(1),
        "piled at both ends": 1 / (1 + np.exp(-40 * margins)),
        "piled near 0": probabilities * 1e-200,
        "piled near 1": 1 - (1 - probabilities) * 1e-13,
        "piled near a half": 0.5 + margins * 1e-14,
        "float32": (0.7 + margins * 1e-6).astype(np.float32),
        "margins": margins * 30,
        "outliers": np.r_[-1.7e308, 1.7e308, margins[2:]],
    }[kind]
    return scores, labels


AWKWARD_KINDS = [
    *("smooth", "tied", "piled at both ends", "piled near 0", "piled near 1"),
    *("piled near a half", "float32", "margins", "outliers"),
]
