"""A threshold on the score of one of two classes."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from sparkcm.core.arrays import Floats, Ints
from sparkcm.core.rules.kinds.base import (
    Atom,
    RuleContext,
    interpolated,
    require_fit,
    saved_numbers,
)
from sparkcm.core.rules.kinds.dialects import number
from sparkcm.core.rules.kinds.sql_terms import SqlTerms, first_of


@dataclass(frozen=True)
class Threshold(Atom):
    """Predict class `scored` if its score is at least `value`, and else the other class."""

    value: float
    scored: int

    kind = "threshold"

    def decide(self, scores: Floats) -> Ints:
        reached = scores[:, self.scored] >= self.value
        return (reached if self.scored else ~reached).astype(np.intp)

    def to_dict(self) -> dict[str, Any]:
        return {"threshold": self.value}

    @staticmethod
    def from_dict(saved: Mapping[str, Any], rule: RuleContext) -> "Threshold":
        require_fit(len(rule.classes) == 2, saved, rule)
        return Threshold(saved_numbers([saved["threshold"]], 1)[0], rule.classes.scored)

    def describe(self, rule: RuleContext) -> Iterator[str]:
        yes, no = rule.names[self.scored], rule.names[1 - self.scored]
        yield f"Predict {yes} if its score is at least {self.value + 0.0!r}, else {no}."

    def to_sql(self, terms: SqlTerms) -> str:
        reached = f"{terms.scores[self.scored]} >= {number(self.value)}"
        return first_of([reached], [terms.results[self.scored], terms.results[1 - self.scored]])

    def as_loss(self) -> Floats:
        loss = np.array([[0, self.value], [1 - self.value, 0]])
        return loss if self.scored else loss[::-1, ::-1]

    def towards(self, other: Atom, share: float) -> Atom | None:
        if not isinstance(other, Threshold):
            return None
        return Threshold(float(interpolated(self.value, other.value, share)), self.scored)

    def margins(self, scores: Floats, scored: int) -> Floats:
        return scores[:, scored] - np.clip(self.value, -1e300, 1e300)
