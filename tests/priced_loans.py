"""Loans with amounts, and their costs worked out with no code of the package."""

import numpy as np
import pandas as pd
from scipy.special import expit

COSTS = {1: {0: "0.75 * line"}, 0: {1: "margin + 2"}}
COST_FLAGS = ["--cost", 1, 0, "0.75 * line", "--cost", 0, 1, "margin + 2"]


def loans(rows, seed):
    """`score` is the true chance of a default."""
    random = np.random.default_rng(seed)
    debt = random.normal(0, 1, rows).round(3)
    score = expit(1.6 * debt - 2)
    return pd.DataFrame(
        {
            "id": np.arange(rows),
            "day": pd.Series(random.integers(1, 5, rows)).map("2026-03-0{}".format),
            "region": random.choice(["north", "south"], rows),
            "debt": debt,
            "score": score,
            "line": random.lognormal(5, 1, rows).round(2),
            "margin": random.lognormal(3, 0.5, rows).round(2),
            "label": (random.random(rows) < score).astype(int),
        }
    )


def stakes(rows):
    """What approving a default costs, and refusing a good loan."""
    return 0.75 * rows["line"].to_numpy(), rows["margin"].to_numpy() + 2


def row_costs(rows, refused, reviewed=False, fee=0):
    missed, lost = stakes(rows)
    automatic = np.where(rows["label"] == 1, missed * (1 - refused), lost * refused)
    return np.where(reviewed, fee, automatic)


def expected_costs(rows):
    """Of approving and of refusing: shape (rows, 2)."""
    missed, lost = stakes(rows)
    return np.c_[rows["score"] * missed, (1 - rows["score"]) * lost]
