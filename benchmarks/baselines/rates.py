"""The metrics that the baselines know, from the rates of true positives and true negatives."""

import numpy as np

from sparkcm.core.arrays import Flags, Floats, divide


def of_rates(metric: str, tpr: Floats, tnr: Floats, prior: float) -> Floats:
    if metric == "f1":
        return divide(2 * prior * tpr, prior * (1 + tpr) + (1 - prior) * (1 - tnr))
    if metric == "hmean":
        return divide(2 * tpr * tnr, tpr + tnr)
    return 1 - np.sqrt(((1 - tpr) ** 2 + (1 - tnr) ** 2) / 2)  # qmean


def of_decisions(metric: str, labels: Flags, decisions: Flags) -> float:
    tpr, tnr = decisions[labels].mean(), 1 - decisions[~labels].mean()
    return float(of_rates(metric, np.array(tpr), np.array(tnr), float(labels.mean())))
