"""scikit-learn's TF-IDF of words and characters with a linear SVM, as one process.

`python -m benchmarks.by_tfidf TRAIN TEST METRIC`, where the metric is macro_f1 or accuracy.
"""

import json
import sys

import pandas as pd
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.metrics import accuracy_score, f1_score
from sklearn.pipeline import make_pipeline, make_union
from sklearn.svm import LinearSVC


def main(train: str, test: str, metric: str) -> None:
    training, testing = pd.read_csv(train), pd.read_csv(test)
    words = TfidfVectorizer(ngram_range=(1, 2), sublinear_tf=True)
    characters = TfidfVectorizer(analyzer="char_wb", ngram_range=(2, 5), sublinear_tf=True)
    model = make_pipeline(make_union(words, characters), LinearSVC())
    predicted = model.fit(training["text"], training["label"]).predict(testing["text"])
    if metric == "accuracy":
        value = accuracy_score(testing["label"], predicted)
    else:
        value = f1_score(testing["label"], predicted, average="macro")
    print(json.dumps({"test": {"value": value}}))


if __name__ == "__main__":
    main(*sys.argv[1:])
