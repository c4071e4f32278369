"""A least probability for each class, below which a row goes to review."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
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
from sparkcm.core.rules.kinds.class_weights import most_probable
from sparkcm.core.rules.kinds.dialects import number
from sparkcm.core.rules.kinds.sql_terms import SqlTerms, first_of


@dataclass(frozen=True)
class Cutoffs(Atom):
    """Predict the most probable class if it reaches that class's value, and else review."""

    values: tuple[float, ...]

    kind = "cutoffs"

    def decide(self, scores: Floats) -> Ints:
        usual = scores.argmax(axis=1)
        is_sure = scores[np.arange(len(scores)), usual] >= np.take(self.values, usual)
        return np.where(is_sure, usual, len(self.values))

    def to_dict(self) -> dict[str, Any]:
        return {"cutoffs": list(self.values)}

    @staticmethod
    def from_dict(saved: Mapping[str, Any], rule: RuleContext) -> "Cutoffs":
        require_fit(rule.reviews, saved, rule)
        return Cutoffs(saved_numbers(saved["cutoffs"], len(rule.classes)))

    def describe(self, rule: RuleContext) -> Iterator[str]:
        yield "Predict the most probable class if its probability reaches this, and else review:"
        yield from rule.table(f"{x:.6g}" if x <= 1 else "always review" for x in self.values)

    def to_sql(self, terms: SqlTerms) -> str:
        results = [
            first_of([f"{score} >= {number(value)}"], [result, terms.results[-1]])
            for score, value, result in zip(terms.scores, self.values, terms.results, strict=False)
        ]
        return most_probable(len(results)).to_sql(replace(terms, results=results))

    @property
    def products(self) -> int:
        return len(self.values)

    def without_review(self, classes: int) -> Atom:
        return most_probable(classes)

    def towards(self, other: Atom, share: float) -> Atom | None:
        if not isinstance(other, Cutoffs):
            return None
        return Cutoffs(tuple(interpolated(self.values, other.values, share).tolist()))
