"""The job in pandas and scikit-learn, as one process.

`python -m benchmarks.by_scikit_learn train DATA MODEL`, or `predict MODEL DATA OUT`.
"""

import json
import sys

import joblib
import pandas as pd


def train(data: str, model_file: str) -> None:
    """The columns are encoded once, and not in each fold, which is the quicker way."""
    from sklearn.compose import make_column_selector, make_column_transformer
    from sklearn.linear_model import LogisticRegression
    from sklearn.metrics import f1_score
    from sklearn.model_selection import TunedThresholdClassifierCV, train_test_split
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import OneHotEncoder, StandardScaler

    training, test = train_test_split(pd.read_csv(data), test_size=0.2, random_state=0)
    encoder = make_column_transformer(
        (OneHotEncoder(handle_unknown="ignore"), make_column_selector(dtype_exclude="number")),
        remainder=StandardScaler(),
    )
    model = make_pipeline(encoder, TunedThresholdClassifierCV(LogisticRegression(), scoring="f1"))
    model.fit(training.drop(columns="label"), training["label"])
    joblib.dump(model, model_file)
    print(json.dumps({"test": {"value": f1_score(test["label"], model.predict(test))}}))


def predict(model_file: str, data: str, out: str) -> None:
    rows = pd.read_csv(data)
    rows.assign(prediction=joblib.load(model_file).predict(rows)).to_csv(out, index=False)


if __name__ == "__main__":
    (train if sys.argv[1] == "train" else predict)(*sys.argv[2:])
