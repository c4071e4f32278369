"""A band of scores that go to review, between two automatic decisions."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from sparkcm.core.arrays import Floats, Ints
from sparkcm.core.rules.kinds.base import (
    Atom,
    RuleContext,
    cut_in_words,
    interpolated,
    require_fit,
    saved_rising,
)
from sparkcm.core.rules.kinds.dialects import number
from sparkcm.core.rules.kinds.sql_terms import SqlTerms, first_of
from sparkcm.core.rules.kinds.threshold import Threshold


@dataclass(frozen=True)
class Band(Atom):
    """Review a row whose score is from `low` to below `high`, and else do as `cut` says."""

    low: float
    high: float
    cut: Threshold  # from `low` to `high`

    kind = "band"

    def decide(self, scores: Floats) -> Ints:
        score = scores[:, self.cut.scored]
        return np.where((score >= self.low) & (score < self.high), 2, self.cut.decide(scores))

    def to_dict(self) -> dict[str, Any]:
        return {"low": self.low, "threshold": self.cut.value, "high": self.high}

    @staticmethod
    def from_dict(saved: Mapping[str, Any], rule: RuleContext) -> "Band":
        require_fit(len(rule.classes) == 2 and rule.reviews, saved, rule)
        low, cut, high = saved_rising([saved["low"], saved["threshold"], saved["high"]], 3)
        return Band(low, high, Threshold(cut, rule.classes.scored))

    def describe(self, rule: RuleContext) -> Iterator[str]:
        yes, no = rule.names[self.cut.scored], rule.names[1 - self.cut.scored]
        low, high = cut_in_words(self.low), cut_in_words(self.high)
        if self.low == self.high:
            yield f"Predict {yes} if its score is at least {low}, else {no}. Review nothing."
            return
        are_words = all(
            x.isalpha() and x.islower() and x not in ("true", "false") for x in (yes, no)
        )
        first, last = (no.capitalize(), yes) if are_words else (f"Predict {no}", f"predict {yes}")
        yield f"{first} below {low}, review from {low} to {high}, else {last}."
        yield f"When nobody can review, predict {yes} from {cut_in_words(self.cut.value)}."

    def to_sql(self, terms: SqlTerms) -> str:
        score = terms.scores[self.cut.scored]
        inside = f"{score} >= {number(self.low)} AND {score} < {number(self.high)}"
        return first_of([inside], [terms.results[2], self.cut.to_sql(terms)])

    def without_review(self, classes: int) -> Atom:
        return self.cut

    def towards(self, other: Atom, share: float) -> Atom | None:
        if not isinstance(other, Band):
            return None
        ours, theirs = ([each.low, each.cut.value, each.high] for each in (self, other))
        low, cut, high = np.sort(interpolated(ours, theirs, share)).tolist()
        return Band(low, high, Threshold(cut, self.cut.scored))
