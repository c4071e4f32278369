"""A `TunedClassifier` fit with the scores that it tuned on, so that other rules can share them."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from threading import get_ident
from time import perf_counter
from typing import Any
from unittest.mock import patch

import numpy as np
import pandas as pd
import pyarrow as pa
from pyspark.ml.functions import vector_to_array
from pyspark.sql import DataFrame, SparkSession

import sparkcm
from benchmarks.harness import PUBLIC
from sparkcm.core.arrays import Floats, Ints, tally
from sparkcm.core.labels import Classes
from sparkcm.core.metrics.catalogue import choose_metric
from sparkcm.core.rules.rule import policy_of
from sparkcm.core.scores.array_scores import ArrayScores
from sparkcm.core.scores.blocks import Block
from sparkcm.pipeline.fit import Fitting

_tuning_rows: dict[int, "Scored"] = {}  # by thread


@contextmanager
def keeping_tuning_rows() -> Iterator[None]:
    """The public interface does not hand them out."""
    fitted = Fitting._fitted

    def keep(fitting: Fitting, scores: Any, tuned: Any, *rest: Any) -> Any:
        _tuning_rows[get_ident()] = (
            Scored((rows := Block.joined(scores.blocks)).scores, rows.labels)
            if isinstance(scores, ArrayScores)
            else Scored.of(scores.source.frame.toArrow())
        )
        return fitted(fitting, scores, tuned, *rest)

    with patch.object(Fitting, "_fitted", keep):
        yield


@dataclass(frozen=True)
class Scored:
    scores: Floats
    labels: Ints

    @staticmethod
    def of(rows: pa.Table) -> "Scored":
        scores = rows["p"].combine_chunks().flatten().to_numpy().reshape(len(rows), -1)
        return Scored(scores, rows["label"].to_numpy().astype(int))

    def counts(self, decisions: Ints) -> Floats:
        count = self.scores.shape[1]
        return tally(self.labels * count + decisions, None, count**2).reshape(count, count)

    def expected(self, rule: sparkcm.Rule) -> Floats:
        """A mixture's matrix, from a draw in each of its atoms' ranges."""
        shares = np.array(policy_of(rule).mixtures[0].shares)
        draws = (np.cumsum(shares) - shares / 2).clip(0, 1)
        return np.tensordot(
            shares, [self.counts(rule.predict(self.scores, u).astype(int)) for u in draws], 1
        )


@dataclass(frozen=True)
class Fit:
    model: sparkcm.TunedClassifierModel
    seconds: float
    tuning: Scored
    test: Scored

    @staticmethod
    def of(train: DataFrame, test: DataFrame, **params: Any) -> "Fit":
        start = perf_counter()
        model = sparkcm.TunedClassifier(**params).fit(train)
        seconds = perf_counter() - start
        decided = model.transform(test)
        tested = decided.select("label", vector_to_array(decided["probability"]).alias("p"))
        return Fit(model, seconds, _tuning_rows.pop(get_ident()), Scored.of(tested.toArrow()))

    def counts(self, metric: str, solver: str | None = None) -> Floats:
        """On the test rows. For another metric or solver than the fit's, the rule is tuned anew."""
        rule, solver = self.model.rule, solver or self.model.getSolver()
        if (metric, solver) != (self.model.getMetric(), self.model.getSolver()):
            rule = sparkcm.tune(
                self.tuning.scores, self.tuning.labels, metric, solver=solver, classes=rule.classes
            )
        return self.test.expected(rule)


def value(metric: str, counts: Floats) -> float:
    return float(
        choose_metric(metric).bind(Classes(tuple(range(len(counts)))).with_positive(None))(counts)
    )


def tabular(name: str) -> tuple[Floats, Ints]:
    """Text is one-hot. Abalone's rings 5 to 15 are classes, and all others form a twelfth."""
    rows = pd.read_csv(PUBLIC / "tabular" / f"{name}.csv.gz")
    labels = rows.pop("label")
    if name == "abalone":
        labels = labels.where(labels.between(5, 15), 0)
    return pd.get_dummies(rows).to_numpy(float), pd.factorize(labels, sort=True)[0]


def as_frame(spark: SparkSession, features: Floats, labels: Ints) -> DataFrame:
    offsets = np.arange(len(labels) + 1, dtype=np.int32) * features.shape[1]
    rows = pa.table(
        {"label": labels, "features": pa.ListArray.from_arrays(offsets, features.ravel())}
    )
    return spark.createDataFrame(rows).coalesce(1 + (len(labels) > 50_000)).localCheckpoint()
