"""scikit-learn on a small LIBSVM file: `python -m benchmarks.by_sparse_logistic TRAIN TEST`.

C is chosen on a quarter of the training rows. For two classes the threshold is then tuned for F1
on such a quarter too, which takes one more fit where the default takes five.
"""

import json
import sys
import warnings
from typing import Any

import numpy as np
from sklearn.datasets import load_svmlight_files
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import f1_score
from sklearn.model_selection import TunedThresholdClassifierCV


def best_model(features: Any, labels: Any) -> LogisticRegression:
    """Yet to be fitted. For two classes, liblinear's dual is the quickest of the solvers."""
    checks = np.random.default_rng(1).random(len(labels)) < 0.25
    solver = {"solver": "liblinear", "dual": True} if len(np.unique(labels)) == 2 else {}

    def accuracy(c: float) -> float:
        model = LogisticRegression(C=c, **solver).fit(features[~checks], labels[~checks])
        return float(model.score(features[checks], labels[checks]))

    return LogisticRegression(C=max((0.1, 1, 10, 100, 1_000), key=accuracy), **solver)


def main(train: str, test: str) -> None:
    warnings.simplefilter("ignore")
    features, labels, test_features, test_labels = load_svmlight_files([train, test])
    features.indices, features.indptr = features.indices.astype("i4"), features.indptr.astype("i4")
    model, average = best_model(features, labels), "macro"
    if len(np.unique(labels)) == 2:
        model = TunedThresholdClassifierCV(model, scoring="f1", cv=0.25, random_state=0)
        average = "binary"
    decisions = model.fit(features, labels).predict(test_features)
    print(json.dumps({"test": {"value": f1_score(test_labels, decisions, average=average)}}))


if __name__ == "__main__":
    main(*sys.argv[1:])
