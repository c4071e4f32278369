"""`xcolumns` on a Parquet folder: `python -m benchmarks.by_xcolumns PATH METRIC`."""

import sys
from typing import Any

import numpy as np
import pyarrow as pa
from pyarrow import parquet

from sparkcm.core.arrays import Floats, Ints


def xcolumns_value(table: pa.Table, metric: str) -> float:
    scores = table["p"].combine_chunks().flatten().to_numpy().reshape(len(table), -1)
    return xcolumns_mixture(scores, table["label"].to_numpy(), metric)[1]


def xcolumns_mixture(scores: Floats, labels: Ints, metric: str) -> tuple[list[Floats], float]:
    """Frank-Wolfe from the most probable class: its shares, slopes and offsets, and its value."""
    import autograd.numpy as anp
    from xcolumns.frank_wolfe import find_classifier_using_fw
    from xcolumns.metrics import macro_f1_score_on_conf_matrix

    def of_recalls(tp: Floats, fp: Floats, fn: Floats, tn: Floats) -> Any:
        recalls = tp / (tp + fn) + 1e-9
        if metric == "gmean":
            return anp.exp(anp.mean(anp.log(recalls)))
        if metric == "hmean":
            return 1 / anp.mean(1 / recalls)
        return 1 - anp.sqrt(anp.mean((1 - recalls) ** 2))

    one_hot = np.eye(scores.shape[1])[labels]
    function = macro_f1_score_on_conf_matrix if metric == "macro_f1" else of_recalls
    found, meta = find_classifier_using_fw(
        one_hot, scores, function, k=1, init_classifier="top", skip_tn=True, return_meta=True
    )
    return [found.p, found.a, found.b], float(meta["utilities"][-1])


if __name__ == "__main__":
    print(xcolumns_value(parquet.read_table(sys.argv[1]), sys.argv[2]))
