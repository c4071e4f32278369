"""The online kernel beside one epoch of scikit-learn's SGD, on parsed rows.

`python -m benchmarks.kernel FILE.libsvm`, with a file such as the fresh rows of `benchmarks.kdd`.
"""

import sys
import warnings

import numpy as np
from sklearn.linear_model import SGDClassifier

import sparkcm
from benchmarks.harness import measure, print_table
from benchmarks.liblinear import read
from sparkcm.core.inputs.sparse_rows import SparseRows
from sparkcm.learners.adagrad import Coefficients, Learning


def main(path: str) -> None:
    warnings.simplefilter("ignore")
    features, labels = read(path)
    rows, weights = (
        SparseRows(features.indptr, features.indices, features.data),
        np.ones(len(labels)),
    )
    contenders = {
        "the kernel": lambda: Learning(Coefficients.blank(1, None)).learn(
            rows, 1 * labels, weights
        ),
        "`OCMO`, with its threshold": lambda: sparkcm.OCMO("f1").partial_fit(features, labels),
        "`SGDClassifier`": lambda: SGDClassifier("log_loss", max_iter=1, shuffle=False).fit(
            features, labels
        ),
    }
    lines = ([name, f"{measure(work, work).seconds:.2f}"] for name, work in contenders.items())
    print_table([f"one pass over {len(labels):,} rows", "seconds"], lines)


if __name__ == "__main__":
    main(sys.argv[1])
