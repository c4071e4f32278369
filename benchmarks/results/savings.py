"""What each learner's scores save on loans whose errors have their own costs."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from sklearn.model_selection import train_test_split

import sparkcm
from benchmarks.harness import PUBLIC, table

_LEARNERS = {"`linear`": "linear", "default": None}


def savings(rows: pd.DataFrame, learner: str | None, seed: int) -> list[float]:
    """Of the cut at ½, and of the cheapest cut on a quarter of the rows; on another quarter."""
    train, others = train_test_split(rows, test_size=0.5, stratify=rows["label"], random_state=seed)
    tune, test = train_test_split(
        others, test_size=0.5, stratify=others["label"], random_state=seed
    )
    ignore = ["id", "cost_fn", "cost_fp"]
    model = sparkcm.train(train, "f1", ignore=ignore, learner=learner, test_fraction=0)
    tuning, scores = (model.predict_proba(each)[:, 1] for each in (tune, test))
    order = np.argsort(-tuning)
    best = tuning[order[np.cumsum(_gains(tune)[order]).argmax()]]
    missed = test["cost_fn"] @ test["label"]
    constant = min(missed, missed - _gains(test).sum())
    return [1 - (missed - _gains(test) @ (scores >= cut)) / constant for cut in (0.5, best)]


def _gains(rows: pd.DataFrame) -> np.ndarray:
    """Of refusing each loan."""
    return np.where(rows["label"] == 1, rows["cost_fn"], -rows["cost_fp"])


def tables() -> Iterator[tuple[str, str]]:
    rows, lines = pd.read_csv(PUBLIC / "costs" / "credit.csv.gz"), []
    for name, learner in _LEARNERS.items():
        means = np.mean([savings(rows, learner, seed) for seed in range(3)], axis=0)
        lines.append([name, *(f"{each:.3f}" for each in means)])
    yield "savings", table(["learner", "cut at ½", "best single cut"], lines)
