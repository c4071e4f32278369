"""Rates straight from their definitions, sharing no code with the package."""

import numpy as np


def ratio(top, bottom):
    return np.where(bottom > 0, top / np.where(bottom > 0, bottom, 1), 0)


def rates(counts, label=1):
    """Of matrices (..., true, predicted)."""
    hits, total = counts[..., label, label], counts.sum(axis=(-2, -1))
    true, predicted = counts[..., label, :].sum(-1), counts[..., label].sum(-1)
    recalls = ratio(np.diagonal(counts, 0, -2, -1), counts.sum(-1))
    return {
        "recall": ratio(hits, true),
        "precision": ratio(hits, predicted),
        "fpr": ratio(predicted - hits, total - true),
        "predicted_rate": predicted / total,
        "f1": ratio(2 * hits, true + predicted),
        "accuracy": np.trace(counts, 0, -2, -1) / total,
        "min_recall": recalls.min(-1),
        "gmean": recalls.prod(-1) ** (1 / counts.shape[-1]),
    }


def gaps(counts, label=1):
    """Of matrices (..., groups, true, predicted), for one class."""
    each = rates(counts, label)
    spread = {name: np.ptp(values, axis=-1) for name, values in each.items()}
    return {
        "demographic_parity": spread["predicted_rate"],
        "equal_opportunity": spread["recall"],
        "equalized_odds": np.maximum(spread["recall"], spread["fpr"]),
        "disparate_impact": ratio(each["predicted_rate"].min(-1), each["predicted_rate"].max(-1)),
    }


def figures(counts, label=1):
    return rates(counts.sum(axis=-3), label) | gaps(counts, label)


def meets(constraints, values, slack=1e-12):
    verdicts = []
    for name, sign, bound in map(str.split, constraints):
        value = values[name.partition("(")[0]]
        verdicts.append(
            value >= float(bound) - slack if sign == ">=" else value <= float(bound) + slack
        )
    return np.all(verdicts, axis=0)


def all_cuts(scores, labels, groups):
    """The matrices by group of every threshold."""
    decisions = (scores >= np.r_[np.unique(scores), np.inf][:, None]).astype(int)
    counts = np.zeros((len(decisions), groups.max() + 1, 2, 2))
    np.add.at(counts, (np.arange(len(decisions))[:, None], groups, labels, decisions), 1)
    return counts


def two_groups(rows, seed):
    """Scores, labels and groups whose base rates differ."""
    random = np.random.default_rng(seed)
    groups = (random.random(rows) < 0.4).astype(int)
    scores = 1 / (1 + np.exp(-random.normal(groups - 1.0, 1.6)))
    return scores, (random.random(rows) < scores).astype(int), groups
