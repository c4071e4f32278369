"""Several labels a row, beside `xcolumns`: `python -m benchmarks.multilabel [PART …]`."""

import sys
import warnings
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pyarrow as pa
from pyarrow import parquet
from scipy import sparse
from sklearn.datasets import load_svmlight_files
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import KFold, cross_val_predict
from sklearn.multiclass import OneVsRestClassifier
from sklearn.preprocessing import MultiLabelBinarizer

import sparkcm
from benchmarks import harness
from sparkcm.core.arrays import Floats
from sparkcm.core.inputs.sparse_rows import SparseRows
from sparkcm.table.vectors import lists, sparse_vectors

ROWS, LABELS, SCORES_A_ROW = 1_000_000, 1_000, 20


def files_of(name: str) -> list[Path]:
    return [harness.PUBLIC / "multilabel" / f"{name}_{x}.libsvm.gz" for x in ("train", "test")]


def quality() -> Iterator[list[str]]:
    yield ["data", "metric", "at ½", "tuned", "seconds"]
    for name in ("emotions", "scene", "enron", "bibtex"):
        for metric in ("micro_f1", "macro_f1"):
            train, test = files_of(name)
            found = sparkcm.train(train, metric, test=test, engine="local").report.metrics()
            figures = (f"{found[x]:.3f}" for x in ("test_baseline", "test_value"))
            yield [name, metric, *figures, f"{found['seconds_total']:.1f}"]


def bibtex_scores() -> list[tuple[Floats, Floats]]:
    """scikit-learn's, with the true labels: cross-fitted on the training rows, and on the test."""
    x, sets, test_x, test_sets = load_svmlight_files(files_of("bibtex"), multilabel=True)
    binarizer = MultiLabelBinarizer().fit(sets)
    y, test_y = (binarizer.transform(each).astype(float) for each in (sets, test_sets))
    model = OneVsRestClassifier(LogisticRegression(max_iter=200))
    folds = KFold(3, shuffle=True, random_state=0)
    scores = cross_val_predict(model, x, y, cv=folds, method="predict_proba")
    return [(scores, y), (model.fit(x, y).predict_proba(test_x), test_y)]


def by_xcolumns(scores: Any, truth: Any, metric: str, top: int | None) -> Any:
    """Frank-Wolfe from the most probable labels."""
    from xcolumns import metrics
    from xcolumns.frank_wolfe import find_classifier_using_fw

    function = getattr(metrics, f"{metric.replace('f1', 'f1_score')}_on_conf_matrix")
    options = {"init_classifier": "top", "skip_tn": metric != "macro_gmean"}
    return find_classifier_using_fw(truth, scores, function, top or 0, **options)


def judged(decided: Any, truth: Any, metric: str) -> float:
    """By the rival's own metric."""
    from xcolumns import metrics

    return float(getattr(metrics, metric.replace("f1", "f1_score"))(truth, decided.astype(float)))


def top() -> Iterator[list[str]]:
    """The rival's rule is a mixture, so its figures are the mean of five draws."""
    yield ["metric", "K", "tuning rows", "rival's", "test rows", "rival's"]
    parts = bibtex_scores()
    for metric in ("macro_f1", "macro_recall", "macro_precision", "macro_gmean", "micro_f1"):
        for k in (3, 5):
            ours = sparkcm.tune(*parts[0], metric, top=k)
            theirs, figures = by_xcolumns(*parts[0], metric, k), list[Any]()
            for scores, truth in parts:
                draws = [judged(theirs.predict(scores, seed=x), truth, metric) for x in range(5)]
                figures += [judged(ours.predict(scores), truth, metric), np.mean(draws)]
            yield [metric, str(k), *(f"{each:.4f}" for each in figures)]


def generated(rows: int, seed: int = 0) -> tuple[Any, Any]:
    """Calibrated scores. A row has one label from each of 20 bands, where the first are common."""
    random, band = np.random.default_rng(seed), LABELS // SCORES_A_ROW
    within = (band * random.random((rows, SCORES_A_ROW)) ** 3).astype(np.int32)
    labels = within + band * np.arange(SCORES_A_ROW, dtype=np.int32)
    chances = 1 / (1 + np.exp(random.normal(2 + within / 25, 1.5)))
    places = labels.ravel(), np.arange(rows + 1, dtype=np.int32) * SCORES_A_ROW
    scores = sparse.csr_matrix((chances.ravel(), *places), (rows, LABELS))
    truth = scores.copy()
    truth.data = 1.0 * (random.random(truth.nnz) < truth.data)
    truth.eliminate_zeros()
    return scores, truth


def speed() -> Iterator[list[str]]:
    yield harness.COMPARISON
    rows, few, (scores, truth) = generated(ROWS), generated(2_000), generated(100_000, seed=1)
    for metric, k in (("micro_f1", None), ("macro_f1", None), ("macro_f1", 5), ("macro_recall", 5)):
        works = (
            partial(sparkcm.tune, metric=metric, top=k),
            partial(by_xcolumns, metric=metric, top=k),
        )
        ours, theirs = (harness.measure(partial(x, *rows), partial(x, *few)) for x in works)
        values = (judged(x.result.predict(scores), truth, metric) for x in (ours, theirs))
        yield harness.compared(metric + (f", top {k}" if k else ""), ours, theirs, *values)


def spark() -> Iterator[list[str]]:
    yield ["metric", "rows", "passes", "seconds", "driver's growth, MB", "value"]
    session = harness.start_spark()
    with TemporaryDirectory() as folder:
        for part in range(8):
            scores, truth = generated(ROWS // 4, part)
            vectors = sparse_vectors(SparseRows(scores.indptr, scores.indices, scores.data), LABELS)
            table = pa.table({"label": lists(truth.indptr, truth.indices), "probability": vectors})
            parquet.write_table(table, f"{folder}/{part}.parquet")
        for parts in (4, 8):
            frame = session.read.parquet(*(f"{folder}/{x}.parquet" for x in range(parts)))
            for k in (None, 5):
                fit = partial(sparkcm.DecisionTuner(metric="macro_f1", top=k).fit, frame)
                found = (timing := harness.once(fit)).result.report.metrics()
                figures = found["tuning_rows"], found["passes"], timing.seconds, timing.megabytes
                name = "macro_f1" + (f", top {k}" if k else "")
                yield [name, *(f"{x:,.0f}" for x in figures), f"{found['tuning_value']:.4f}"]


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    print(harness.machine())
    parts = {each.__name__: each for each in (quality, top, speed, spark)}
    for name in sys.argv[1:] or parts:
        lines = parts[name]()
        harness.print_table(next(lines), lines)
