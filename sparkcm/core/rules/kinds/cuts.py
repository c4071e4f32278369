"""Cuts of one score into ordered classes."""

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


@dataclass(frozen=True)
class Cuts(Atom):
    """Predict the class whose index is the number of `values` that the score reaches."""

    values: tuple[float, ...]

    kind = "cuts"
    cuts_one_score = True

    def decide(self, scores: Floats) -> Ints:
        return np.searchsorted(self.values, scores[:, 0], side="right")

    def to_dict(self) -> dict[str, Any]:
        return {"cuts": list(self.values)}

    @staticmethod
    def from_dict(saved: Mapping[str, Any], rule: RuleContext) -> "Cuts":
        require_fit(len(rule.classes) > 2 and rule.stakes is None, saved, rule)
        return Cuts(saved_rising(saved["cuts"], len(rule.classes) - 1))

    def describe(self, rule: RuleContext) -> Iterator[str]:
        yield "Predict the last class whose cut the score reaches:"
        yield from rule.table(["any score", *(f"from {cut_in_words(x)}" for x in self.values)])

    def to_sql(self, terms: SqlTerms) -> str:
        return first_of([f"{terms.scores[0]} < {number(x)}" for x in self.values], terms.results)

    @property
    def products(self) -> int:
        return len(self.values)

    def towards(self, other: Atom, share: float) -> Atom | None:
        if not isinstance(other, Cuts):
            return None
        return Cuts(tuple(np.sort(interpolated(self.values, other.values, share)).tolist()))

    def margins(self, scores: Floats, scored: int) -> Floats:
        return np.abs(scores[:, :1] - np.clip(self.values, -1e300, 1e300)).min(axis=1)
