"""The ten lines of LightGBM that a user already has, as one process.

`python -m benchmarks.by_lightgbm TRAIN TEST METRIC`. It stops early on a fifth of the training
rows. For two classes its threshold is tuned there for F1; for G-mean the classes are balanced.
"""

import json
import sys

import numpy as np
import pandas as pd
from lightgbm import LGBMClassifier, early_stopping
from sklearn.metrics import f1_score, precision_recall_curve, recall_score
from sklearn.model_selection import train_test_split


def main(train: str, test: str, metric: str) -> None:
    training, testing = pd.read_csv(train), pd.read_csv(test)
    labels, truths = training.pop("label"), testing.pop("label")
    kinds = {
        name: pd.CategoricalDtype(training[name].dropna().unique())
        for name in training.select_dtypes(exclude="number")
    }
    training, testing = training.astype(kinds), testing.astype(kinds)
    rows, held_out, known, wanted = train_test_split(
        training, labels, test_size=0.2, random_state=0, stratify=labels
    )
    weights = "balanced" if metric == "gmean" else None
    model = LGBMClassifier(n_estimators=1_000, class_weight=weights, verbose=-1)
    stop = early_stopping(50, verbose=False)
    model.fit(rows, known, eval_set=[(held_out, wanted)], callbacks=[stop])
    if metric == "f1":
        precision, recall, cuts = precision_recall_curve(
            wanted, np.asarray(model.predict_proba(held_out))[:, 1]
        )
        cut = cuts[np.nanargmax((precision * recall / (precision + recall))[:-1])]
        value = f1_score(truths, np.asarray(model.predict_proba(testing))[:, 1] >= cut)
    elif metric == "gmean":
        recalls = recall_score(truths, model.predict(testing), average=None)
        value = recalls.prod() ** (1 / len(recalls))
    else:
        value = f1_score(truths, model.predict(testing), average="macro")
    print(json.dumps({"test": {"value": value}, "rounds": model.best_iteration_}))


if __name__ == "__main__":
    main(*sys.argv[1:])
