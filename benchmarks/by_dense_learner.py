"""A learner alone on a CSV file of many classes. It tunes nothing, and balances the classes.

`python -m benchmarks.by_dense_learner TRAIN TEST [ROUNDS]`: XGBoost if rounds are given, with the
trees that sparkcm asks for, and else scikit-learn's logistic regression.
"""

import json
import sys
from typing import Any

import numpy as np
import pandas as pd


def main(train: str, test: str, rounds: str | None = None) -> None:
    training, testing = pd.read_csv(train), pd.read_csv(test)
    classes, labels, sizes = np.unique(
        training.pop("label"), return_inverse=True, return_counts=True
    )
    truths, weights = testing.pop("label"), (sizes.mean() / sizes)[labels]
    model: Any
    if rounds:
        from xgboost import XGBClassifier

        trees: dict[str, Any] = {"learning_rate": 0.3, "max_depth": 9, "colsample_bynode": 0.6}
        model = XGBClassifier(n_estimators=int(rounds), tree_method="hist", **trees)
    else:
        from sklearn.linear_model import LogisticRegression

        centre, spread = training.mean(), training.std().replace(0, 1)
        training, testing = ((each - centre) / spread for each in (training, testing))
        model = LogisticRegression()
    decisions = classes[model.fit(training, labels, sample_weight=weights).predict(testing)]
    recalls = (truths == decisions).groupby(truths).mean()
    print(json.dumps({"test": {"value": np.exp(np.log(recalls).mean())}}))


if __name__ == "__main__":
    main(*sys.argv[1:])
