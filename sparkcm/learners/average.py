"""Two learners as one: the weighted geometric mean of their probabilities."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from sparkcm.core.arrays import Floats, divide
from sparkcm.learners.scorer import (
    PlainScorer,
    Scorer,
    log_losses,
    restored_together,
    saved_together,
)
from sparkcm.learners.training import Recipe
from sparkcm.rows import Rows
from sparkcm.table.columns import CLASS, FEATURES, WEIGHT
from sparkcm.table.kernels import added

_SHARES = (0.0, 0.25, 0.5, 0.75, 1.0)
_FLOOR = 1e-12  # so that neither part can rule a class out


@dataclass(frozen=True, eq=False)
class AverageScorer(PlainScorer):
    first: PlainScorer
    second: PlainScorer
    share: float  # of the second

    @staticmethod
    def of(first: Scorer, second: Scorer, share: float) -> "AverageScorer":
        assert isinstance(first, PlainScorer)
        assert isinstance(second, PlainScorer)
        return AverageScorer(first, second, share)

    @property
    def width(self) -> int | None:
        return self.first.width or self.second.width

    def probabilities(self, vectors: pa.StructArray) -> Floats:
        parts = (each.probabilities(vectors) for each in (self.first, self.second))
        return _mean(list(parts), self.share)

    def saved(self) -> tuple[dict[str, Any], pa.Table]:
        states, table = saved_together(self.parts)
        return {"kind": "average", "share": self.share, "parts": states}, table

    @staticmethod
    def restored(state: Mapping[str, Any], table: pa.Table) -> "AverageScorer":
        first, second = restored_together(state["parts"], table)
        return AverageScorer(first, second, state["share"])

    @property
    def parts(self) -> Sequence[PlainScorer]:
        return self.first, self.second


def averaged(first: Recipe, second: Recipe, share: float) -> Recipe:
    """Return the recipe of an average. Each part keeps its own class weights."""

    def fit(rows: Rows, _: Floats) -> AverageScorer:
        one, other = (each.fit(rows, each.class_weights) for each in (first, second))
        return AverageScorer.of(one, other, share)

    summary = f"an average of {1 - share:.0%} {first.summary}, and {share:.0%} {second.summary}"
    parts = [first.choices | {"share": 1 - share}, second.choices | {"share": share}]
    choices = {"name": "average", "parts": parts}
    return Recipe(fit, first.class_weights, summary, choices, first.notices + second.notices)


@dataclass(frozen=True, eq=False)
class Weighing:
    """For each share of the second learner, the held-out log loss that it saves over the first."""

    gains: Floats  # summed over the rows
    squares: Floats

    @staticmethod
    def of(
        folds: Sequence[Rows], firsts: Sequence[Scorer], seconds: Sequence[Scorer], weights: Floats
    ) -> "Weighing":
        """Weigh under these class weights. Each fold's rows are held out from its two scorers."""
        sums = [
            rows.reduce(added(partial(_gains, AverageScorer.of(first, second, 0), weights)))
            for rows, first, second in zip(folds, firsts, seconds, strict=True)
        ]
        return Weighing(*np.sum(sums, axis=0))

    @property
    def best_share(self) -> float:
        return _SHARES[self.gains.argmax()]

    def lead(self, share: float) -> float:
        """Return the gain of this share in standard errors."""
        return float(divide(self.gains, self.squares**0.5)[_SHARES.index(share)])


def _gains(scorer: AverageScorer, class_weights: Floats, batch: pa.RecordBatch) -> Floats:
    parts = [each.probabilities(batch[FEATURES]) for each in (scorer.first, scorer.second)]
    labels = batch[CLASS].to_numpy()
    means = (_mean(parts, share, class_weights + _FLOOR) for share in _SHARES)
    losses = np.array([log_losses(np.log(each.T), labels) for each in means])
    gains = (losses[0] - losses) * batch[WEIGHT].to_numpy() * class_weights[labels]
    return np.array([gains.sum(axis=1), (gains**2).sum(axis=1)])


def _mean(parts: Sequence[Floats], share: float, class_weights: Floats | float = 1) -> Floats:
    products = (parts[0] + _FLOOR) ** (1 - share) * (parts[1] + _FLOOR) ** share * class_weights
    return products / np.cumsum(products, axis=1)[:, -1:]  # added in a fixed order
