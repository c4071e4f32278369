"""How a rule does on some rows, with the uncertainty that comes from their being a sample."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from sparkcm.core.arrays import Floats, divide
from sparkcm.core.blocks import compare
from sparkcm.core.census import Census
from sparkcm.core.labels import Classes
from sparkcm.core.metrics.base import Metric, hits
from sparkcm.core.resampling import Outcomes, intervals
from sparkcm.core.rule import Rule
from sparkcm.core.tuning import Scores, Tuned


@dataclass(frozen=True, eq=False)
class Evaluation:
    metric: Metric
    classes: Classes
    census: Census
    counts: Floats
    baseline: Floats | None
    interval: list[float]
    gain_interval: list[float] | None

    @staticmethod
    def of_tuning(scores: Scores, tuned: Tuned, seed: int) -> "Evaluation":
        """From the counts that tuning made, with no further pass."""
        census = scores.census
        outcomes = Outcomes.of_matrix(tuned.counts, census.typical_weights)
        interval, _ = intervals(tuned.metric, outcomes, seed)
        return Evaluation(
            tuned.metric, scores.classes, census, tuned.counts, tuned.baseline, interval, None
        )

    @staticmethod
    def of_rule(scores: Scores, rule: Rule, metric: Metric, seed: int) -> "Evaluation":
        """One pass, which counts the rule and the most probable class side by side."""
        statistic = partial(compare, rule._atoms, rule._shares)
        outcomes = Outcomes.of_comparison(scores.oracle().total(statistic, "evaluate the rule"))
        interval, gain = intervals(metric, outcomes, seed)
        counts, baseline = outcomes.matrices(outcomes.weights)
        if not scores.are_probabilities:
            return Evaluation(metric, scores.classes, scores.census, counts, None, interval, None)
        return Evaluation(metric, scores.classes, scores.census, counts, baseline, interval, gain)

    def to_dict(self) -> dict[str, Any]:
        baseline = self.baseline
        return {
            "rows": self.census.valid_rows,
            "value": float(self.metric(self.counts)),
            "baseline": None if baseline is None else float(self.metric(baseline)),
            "interval": self.interval,
            "gain_interval": self.gain_interval,
            "confusion": _plain(self.counts),
            "baseline_confusion": None if baseline is None else _plain(baseline),
            "per_class": self._per_class(),
            "groups": [],
            "constraints": [],
        }

    def _per_class(self) -> list[dict[str, Any]]:
        columns: dict[str, list[Any]] = {
            "class": list(self.classes.shown),
            "rows": _plain(self.census.rows),
            "weight": _plain(self.census.weights),
        }
        for prefix, counts in (("", self.counts), ("baseline_", self.baseline)):
            for name, values in _rates(self.counts if counts is None else counts).items():
                columns[prefix + name] = [None] * len(values) if counts is None else values.tolist()
        return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def _rates(counts: Floats) -> dict[str, Floats]:
    true, predicted = counts.sum(axis=1), counts.sum(axis=0)
    return {
        "recall": divide(hits(counts), true),
        "precision": divide(hits(counts), predicted),
        "f1": divide(2 * hits(counts), true + predicted),
    }


def _plain(counts: Floats) -> list[Any]:
    """Whole counts as integers."""
    whole = (counts == np.round(counts)).all() and counts.max() < 2**53
    return (counts.astype(np.int64) if whole else counts).tolist()
