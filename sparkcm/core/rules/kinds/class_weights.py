"""A weight on each class's probability."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from sparkcm.core.arrays import Floats, Ints
from sparkcm.core.rules.kinds.base import Atom, RuleContext, saved_numbers
from sparkcm.core.rules.kinds.dialects import number
from sparkcm.core.rules.kinds.sql_terms import SqlTerms

SAME_LOSS = 1e-9  # entries this close, relative to their matrix, are taken as equal
SHORT_ROW = 40


def quick_order(classes: int) -> Literal["C", "F"]:
    """Choose the memory order. NumPy is slow along short rows, so those go column by column."""
    return "F" if classes <= SHORT_ROW else "C"


@dataclass(frozen=True)
class ClassWeights(Atom):
    """Predict the class j with the greatest weights[j] × p[j] + offsets[j]."""

    weights: tuple[float, ...]
    offsets: tuple[float, ...] = ()  # none means that all are 0

    kind = "weights"

    @staticmethod
    def of(weights: Floats, offsets: Floats | None = None) -> "ClassWeights":
        """Return the rule, scaled so that the largest weight is 1 and the smallest offset 0."""
        scale = np.abs(weights).max() or 1.0
        shifted = np.zeros(1) if offsets is None else (offsets - offsets.min()) / scale
        return ClassWeights(
            tuple((weights / scale + 0.0).tolist()),
            tuple(shifted.tolist()) if shifted.max() > SAME_LOSS else (),
        )

    def decide(self, scores: Floats) -> Ints:
        count = len(self.weights)
        gains = np.multiply(scores, self.weights, order=quick_order(count))
        if self.offsets:
            gains += self.offsets
        if count > SHORT_ROW:
            return gains.argmax(axis=1)
        countdown = np.arange(count, 0, -1, dtype=np.uint8)
        is_top = gains == gains.max(axis=1, keepdims=True)
        return count - (is_top * countdown).max(axis=1).astype(np.intp)

    def to_dict(self) -> dict[str, Any]:
        return {"weights": list(self.weights), "offsets": list(self.offsets)}

    @staticmethod
    def from_dict(saved: Mapping[str, Any], rule: RuleContext) -> "ClassWeights":
        count = len(rule.classes)
        offsets = saved_numbers(saved["offsets"], count) if saved["offsets"] else ()
        return ClassWeights(saved_numbers(saved["weights"], count), offsets)

    def describe(self, rule: RuleContext) -> Iterator[str]:
        offset = " + offset" if self.offsets else ""
        yield f"Predict the class with the greatest weight × probability{offset}:"
        scale = min((weight for weight in self.weights if weight > 1e-6), default=1.0)
        shown = [f"× {weight / scale + 0.0:<9.4g}" for weight in self.weights]
        for index, value in enumerate(self.offsets):
            shown[index] += f" + {value / scale:.4g}"
        yield from rule.table(shown)

    def to_sql(self, terms: SqlTerms) -> str:
        gains = [f"{x} * {number(y)}" for x, y in zip(terms.scores, self.weights, strict=True)]
        for index, offset in enumerate(self.offsets):
            gains[index] += f" + {number(offset)}"
        return terms.best_of(gains)

    @property
    def products(self) -> int:
        return len(self.weights)

    def as_loss(self) -> Floats:
        return -np.diag(self.weights) - (self.offsets or 0)

    def preferences(self, scores: Floats) -> Floats:
        return scores * self.weights + (self.offsets or 0)


def most_probable(count: int) -> ClassWeights:
    """Return the rule that predicts the most probable of `count` classes."""
    return ClassWeights((1.0,) * count)


def constant(label: int, count: int) -> Atom:
    """Return the rule that gives every row the same class."""
    return ClassWeights((0.0,) * count, tuple(float(each == label) for each in range(count)))
