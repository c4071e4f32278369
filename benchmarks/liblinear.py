"""scikit-learn at its best on a LIBSVM file: `python -m benchmarks.liblinear TRAIN FRESH`.

As in `sparkcm train`, a fifth of the rows are kept from the learner. It is given the C that does
best on generated kdda, at no cost in time. Prints JSON; `job` leaves out the fresh rows.
"""

import json
import sys
from time import perf_counter

import numpy as np
from scipy import sparse
from sklearn.datasets import load_svmlight_file
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss

from sparkcm.core.arrays import Flags


def read(path: str) -> tuple[sparse.csr_matrix, Flags]:
    features, labels = load_svmlight_file(path, zero_based=True)
    features.indices = features.indices.astype(np.int32)  # as liblinear requires
    features.indptr = features.indptr.astype(np.int32)
    return features, labels > 0


def main(train: str, fresh: str) -> None:
    start = perf_counter()
    features, labels = read(train)
    loaded, cut = perf_counter(), int(0.8 * len(labels))
    model = LogisticRegression(C=0.1, solver="liblinear", dual=True, tol=0.1)
    model.fit(features[:cut], labels[:cut])
    fitted = perf_counter()
    ranked = labels[cut:][np.argsort(-model.decision_function(features[cut:]))]
    recall, specificity = np.cumsum(ranked) / ranked.sum(), 1 - np.cumsum(~ranked) / (~ranked).sum()
    hmean = np.max(2 * recall * specificity / np.maximum(recall + specificity, 1e-12))
    done, width = perf_counter(), features.shape[1]

    features, labels = read(fresh)
    features.resize(len(labels), width)
    loss = log_loss(labels, model.predict_proba(features))
    seconds = {"read": loaded - start, "learn": fitted - loaded, "job": done - start}
    print(json.dumps(seconds | {"H-mean": hmean, "log-loss on the fresh rows": loss}))


if __name__ == "__main__":
    main(*sys.argv[1:])
