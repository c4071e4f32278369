"""The other ways to do the job, each as its own users would write it. Each returns its metric."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from pyspark.sql import DataFrame
from sklearn.metrics import precision_recall_curve

from benchmarks.by_xcolumns import xcolumns_value
from sparkcm.core.arrays import Floats, Ints


def f1_by_argsort(frame: DataFrame) -> float:
    table = frame.toArrow()
    return best_f1_by_argsort(table["p"].to_numpy(), table["label"].to_numpy())


def best_f1_by_argsort(scores: Floats, labels: Ints) -> float:
    order = np.argsort(scores)[::-1]
    hits = np.cumsum(labels[order])
    cuts = np.r_[np.flatnonzero(np.diff(scores[order])), len(order) - 1]
    return float((2 * hits[cuts] / (cuts + 1 + hits[-1])).max())


def f1_by_sort(frame: DataFrame) -> float:
    """Only a positive's score can be the best threshold, so two plain sorts are enough."""
    table = frame.toArrow()
    scores = table["p"].to_numpy()
    positives = np.sort(scores[table["label"].to_numpy() == 1])
    predicted = len(scores) - np.searchsorted(np.sort(scores), positives)
    hits = len(positives) - np.searchsorted(positives, positives)
    return float((2 * hits / (predicted + len(positives))).max())


def f1_by_mllib(frame: DataFrame) -> float:
    """In the JVM throughout, with the 1,000 bins that MLlib's own evaluator uses."""
    jvm: Any = frame.sparkSession._jvm
    rows = frame.selectExpr("p", "double(label)")._jdf
    metrics = jvm.org.apache.spark.mllib.evaluation.BinaryClassificationMetrics
    curve = metrics(metrics(rows).scoreAndLabels(), 1_000)
    best = max(point._2() for point in curve.fMeasureByThreshold().collect())
    curve.unpersist()
    return float(best)


def f1_by_scikit_learn(scores: Floats, labels: Ints) -> float:
    precision, recall, _ = precision_recall_curve(labels, scores)
    f1 = 2 * precision * recall / np.maximum(precision + recall, 1e-300)
    return float(f1[f1.argmax()])


def by_xcolumns(frame: DataFrame, metric: str) -> float:
    return xcolumns_value(frame.toArrow(), metric)


def textbook_frank_wolfe(frame: DataFrame, classes: int, iterations: int) -> float:
    """G-mean by Algorithm 1 of Narasimhan et al. 2015, with one pass for each iteration."""
    frame = frame.persist()
    shares, loss = np.zeros((classes, classes)), 1 - np.eye(classes)
    for t in range(1, iterations + 1):
        shares += 2 / (t + 1) * (_textbook_pass(frame, loss) - shares)
        loss = -np.diag(1 / (shares.diagonal() + 1e-9))
    frame.unpersist(blocking=True)
    return float(np.exp(np.log(shares.diagonal() / shares.sum(axis=1)).mean()))


def textbook_bisection(frame: DataFrame, classes: int, iterations: int) -> float:
    """Micro-F1 without class 0, by Algorithm 2 of the same paper."""
    frame, others = frame.persist(), np.arange(classes) > 0
    top, bottom = 2.0 * np.diag(others), np.add.outer(1.0 * others, others)
    low, high, best = 0.0, 1.0, 0.0
    for _ in range(iterations):
        level = (low + high) / 2
        shares = _textbook_pass(frame, level * bottom - top)
        value = float((top * shares).sum() / (bottom * shares).sum())
        low, high = (level, high) if value >= level else (low, level)
        best = max(best, value)
    frame.unpersist(blocking=True)
    return best


def _textbook_pass(frame: DataFrame, loss: Floats) -> Floats:
    classes = len(loss)

    def count(batches: Iterator[pd.DataFrame]) -> Iterator[pd.DataFrame]:
        counts = np.zeros(classes**2)
        for batch in batches:
            decisions = (np.stack(batch["p"].to_numpy()) @ loss).argmin(axis=1)
            counts += np.bincount(batch["label"] * classes + decisions, minlength=classes**2)
        yield pd.DataFrame({"counts": [counts]})

    parts = frame.mapInPandas(count, "counts array<double>").collect()
    counts = np.sum([part.counts for part in parts], axis=0)
    return (counts / counts.sum()).reshape(classes, classes)
