"""Small lending problems whose probabilities are exact, and their linear programmes."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.optimize import linprog

import sparkcm

ACTIONS = ["approve", "small", "refuse"]
COSTS = {
    0: {"refuse": "margin", "small": "0.4 * margin"},
    1: {"approve": "loss", "small": "0.4 * loss"},
}
SPEND = {"approve": "loss", "small": "0.4 * loss"}
FLAGS = [
    *("--metric", "cost", "--actions", ",".join(ACTIONS)),
    *(x for true, row in COSTS.items() for each in row.items() for x in ("--cost", true, *each)),
    *(x for each in SPEND.items() for x in ("--spend", *each)),
]


def loans(seed, rows):
    random = np.random.default_rng(seed)
    segment = random.choice(["north", "south", "west"], rows)
    risk = random.beta(1.2, pd.Series(segment).map({"north": 5, "south": 8, "west": 12}))
    return pd.DataFrame(
        {
            "id": np.arange(rows),
            "p": risk,
            "label": (random.random(rows) < risk) * 1,
            "margin": random.uniform(50, 150, rows).round(2),
            "loss": random.lognormal(6.3, 0.6, rows).round(2),
            "segment": segment,
            "day": random.integers(1, 4, rows),
        }
    )


def prices(frame):
    """Return the cost of each row by true class and action, and its spend by action."""
    margin, loss, nothing = frame["margin"], frame["loss"], np.zeros(len(frame))
    of_good = np.column_stack([nothing, 0.4 * margin, margin])
    of_bad = np.column_stack([loss, 0.4 * loss, nothing])
    return np.stack([of_good, of_bad], axis=1), of_bad


@dataclass
class Exact:
    """Each row counts for both classes, by its probability. So the scores are calibrated."""

    frame: pd.DataFrame

    @property
    def chances(self):
        return np.column_stack([1 - self.frame["p"], self.frame["p"]])

    def tune(self, metric, **options):
        both = pd.concat([self.frame] * 2)
        labels, weights = np.repeat([0, 1], len(self.frame)), self.chances.T.ravel()
        rule = sparkcm.tune(both["p"], labels, metric, weights=weights, columns=both, **options)
        return rule.report.to_dict()["tuning"]

    def groups(self):
        return np.tile(self.frame["segment"], 2)

    def least(self, losses, bounds):
        """Return the least mean loss, or None. Each bound says that Σ x × its array ≤ 0."""
        rows, actions = losses.shape
        found = linprog(
            losses.ravel(),
            A_ub=np.array([each.ravel() for each in bounds]),
            b_ub=np.zeros(len(bounds)),
            A_eq=sparse.kron(sparse.eye(rows), np.ones(actions)),
            b_eq=np.ones(rows),
        )
        return found.fun / rows if found.success else None


def recount(frame, decisions, fee=0):
    """Return each row's cost and spend. A reviewer is right, and spends nothing."""
    costs, spends = prices(frame)
    chosen = np.asarray(decisions)[:, None] == np.array(ACTIONS)
    of_class = costs[np.arange(len(frame)), frame["label"]]
    return (of_class * chosen).sum(axis=1) + fee * ~chosen.any(axis=1), (spends * chosen).sum(
        axis=1
    )
