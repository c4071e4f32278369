"""Vowpal Wabbit on a LIBSVM file: `python -m benchmarks.vowpal TRAIN FRESH`.

As in `sparkcm train`, a fifth of the rows are kept from the learner; they are not even read.
Prints JSON; `job` leaves out the fresh rows, and the rewriting in Vowpal Wabbit's own syntax.
"""

import json
import re
import sys
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter

import numpy as np
from sklearn.metrics import log_loss
from vowpalwabbit import Workspace


def rewrite(source: str, target: Path, share: float) -> list[bool]:
    """The first `share` of the rows; returns their labels."""
    with Path(source).open() as lines:
        rows, labels = int(share * sum(1 for _ in lines)), []
    with Path(source).open() as lines, target.open("w") as out:
        for line in islice(lines, rows):
            label, features = re.split(r"\s", line, maxsplit=1)
            labels.append(float(label) > 0)
            out.write(f"{2 * labels[-1] - 1} | {features.rstrip()}\n")
    return labels


def main(train: str, fresh: str) -> None:
    with TemporaryDirectory() as folder:
        rows, model, scores = (Path(folder, name) for name in ("rows", "model", "scores"))
        rewrite(train, rows, 0.8)
        start = perf_counter()
        Workspace(f"--quiet -d {rows} -f {model} -b 24 --loss_function logistic").finish()
        seconds = perf_counter() - start
        labels = rewrite(fresh, rows, 1)
        Workspace(f"--quiet -t -d {rows} -i {model} -p {scores}").finish()
        loss = log_loss(labels, 1 / (1 + np.exp(-np.loadtxt(scores))))
    print(json.dumps({"job": seconds, "log-loss on the fresh rows": loss}))


if __name__ == "__main__":
    main(*sys.argv[1:])
