"""A fit on the local engine with the scores that it tuned on, for other rules to share."""

from dataclasses import dataclass
from time import process_time
from typing import Any
from unittest.mock import patch

import numpy as np
import pandas as pd
import pyarrow as pa

import sparkcm
from benchmarks.harness import PUBLIC
from sparkcm.core.arrays import Floats, Ints, tally
from sparkcm.core.inputs.sparse_rows import SparseRows
from sparkcm.core.labels import Classes
from sparkcm.core.metrics.catalogue import choose_metric
from sparkcm.core.scores.blocks import Block
from sparkcm.pipeline.one_label import fitting
from sparkcm.rule import policy_of
from sparkcm.table.vectors import dense_vectors, sparse_vectors

Parts = list[Any]  # training features, test features, training labels, test labels


@dataclass(frozen=True)
class Scored:
    scores: Floats
    labels: Ints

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
    rule: sparkcm.Rule
    learner: str
    metric: str
    solver: str
    seconds: float  # of the CPU
    tuning: Scored
    test: Scored

    @staticmethod
    def of(parts: Parts, metric: str, solver: str = "auto", **options: Any) -> "Fit":
        train, test = (_rows(parts[side], parts[2 + side]) for side in (0, 1))
        start = process_time()
        # The public interface does not hand out the tuning rows.
        with patch.object(fitting, "_fitted", side_effect=fitting._fitted) as spy:
            model = sparkcm.train(train, metric, solver=solver, test_fraction=0, **options)
        seconds, tuned = process_time() - start, spy.call_args.args[1]
        rows = Block.joined(tuned.scores.oracle().blocks)
        tuning = Scored(rows.scores, rows.labels.astype(int))
        tested, learner = (
            Scored(model.predict_proba(test), parts[3]),
            model.report.to_dict()["learner"],
        )
        return Fit(model.rule, learner["name"], metric, solver, seconds, tuning, tested)

    def counts(self, metric: str, solver: str | None = None) -> Floats:
        """On the test rows. For another metric or solver than the fit's, the rule is tuned anew."""
        rule, solver = self.rule, solver or self.solver
        if (metric, solver) != (self.metric, self.solver):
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


def _rows(features: Any, labels: Ints) -> pa.Table:
    if isinstance(features, np.ndarray):
        return pa.table({"label": labels, "features": dense_vectors(features)})
    rows = SparseRows(features.indptr, features.indices, features.data)
    return pa.table({"label": labels, "features": sparse_vectors(rows, features.shape[1])})
