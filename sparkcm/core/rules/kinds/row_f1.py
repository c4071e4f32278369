"""For each row, the set of labels with the greatest expected F1."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from sparkcm.core.arrays import Flags, Floats
from sparkcm.core.inputs.sparse_rows import SparseRows
from sparkcm.core.rules.kinds.base import RuleContext
from sparkcm.core.rules.kinds.set_atom import (
    SetAtom,
    choose_by_row,
    greatest_down_to,
    saved_positive,
)

_NODES = 16


@dataclass(frozen=True, eq=False)
class RowF1(SetAtom):
    """Give as many of a row's most probable labels as have the greatest expected F1."""

    odds: float = 1.0  # every label's odds are first multiplied by this

    kind = "expected_f1"

    def choose(self, scores: SparseRows) -> Flags:
        p = np.minimum(scores.values, 1)
        moved = self.odds * p / (self.odds * p + (1 - p))
        return choose_by_row(scores.offsets, moved, 0.0, _best_for_f1)

    def to_dict(self) -> dict[str, Any]:
        return {"odds": self.odds}

    @staticmethod
    def from_dict(saved: Mapping[str, Any], rule: RuleContext) -> "RowF1":
        return RowF1(float(saved_positive([saved["odds"]], 1)[0]))

    def describe(self, rule: RuleContext) -> Iterator[str]:
        yield "Give each row as many of its most probable labels as have the best expected F1."
        if self.odds != 1:
            yield f"Every label's odds are first multiplied by {self.odds:.4g}."


def _best_for_f1(probabilities: Floats) -> Flags:
    """Mark the best sets. For independent labels that is a top k (Lewis 1995). With S true,

    E[F1] = 2 Σ_{j≤k} E[y_j / (k + S)]
          = 2 ∫₀¹ tᵏ Π_i (1 − p_i + p_i t) Σ_{j≤k} p_j / (1 − p_j + p_j t).

    Gauss-Legendre quadrature is exact for rows of up to 16 scores, and close while k + S < 100.
    """
    ranked = np.ascontiguousarray(np.sort(probabilities, axis=1).T[::-1])
    expected, sizes = np.zeros(ranked.shape), np.arange(1, len(ranked) + 1)[:, None]
    nodes, weights = np.polynomial.legendre.leggauss(_NODES)
    for t, weight in zip((nodes + 1) / 2, weights, strict=True):
        factors = 1 - ranked * (1 - t)
        terms = np.cumsum(ranked / factors, axis=0)
        terms *= np.cumprod(factors, axis=0, out=factors)[-1]  # in an order that padding keeps
        terms *= weight * t**sizes
        expected += terms
    best = expected.argmax(axis=0)
    return greatest_down_to(probabilities, ranked[best, np.arange(len(best)), None], best + 1)
