"""Applications whose outcome follows a known law."""

import numpy as np
import pandas as pd


def loans(rows, seed=0):
    """`debt` matters most, then `age` and `shop`; `noise` not at all. `old` is today's policy."""
    random = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {
            "age": random.integers(18, 80, rows),
            "debt": random.normal(10, 1, rows).round(4),
            "noise": random.normal(size=rows).round(4),
            "shop": random.choice(["app", "branch", "web"], rows, p=[0.5, 0.3, 0.2]),
        }
    )
    margin = 1.5 * (frame.debt - 10) - 0.04 * (frame.age - 50) + (frame.shop == "web") - 2
    frame["label"] = np.where(random.logistic(margin) > 0, "bad", "good")
    return frame.assign(old=np.where(frame.debt > 11.5, "bad", "good"))


OPTIONS = {"positive": "bad", "ignore": ["old"]}


def teams(rows, seed=0, shares=(0.5, 0.3, 0.15, 0.05)):
    """Four Gaussian classes, each on an axis of its own, with their true probabilities."""
    random = np.random.default_rng(seed)
    labels = random.choice(4, rows, p=shares)
    points = random.normal(size=(rows, 4)) + 1.5 * np.eye(4)[labels]
    odds = np.exp(1.5 * points) * [0.5, 0.3, 0.15, 0.05]
    frame = pd.DataFrame(points, columns=[f"x{at}" for at in range(4)])
    frame[[f"p_{name}" for name in "abcd"]] = odds / odds.sum(axis=1, keepdims=True)
    return frame.assign(label=np.array(list("abcd"))[labels])


AXES = ["x0", "x1", "x2", "x3"]
