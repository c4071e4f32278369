"""Exactly K labels for each row."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from sparkcm.core.arrays import Flags, Floats, Ints
from sparkcm.core.errors import counted
from sparkcm.core.inputs.sparse_rows import SparseRows, ascending, pair_keys
from sparkcm.core.rules.kinds.base import RuleContext, saved_numbers
from sparkcm.core.rules.kinds.set_atom import (
    LONGEST_LABEL,
    SetAtom,
    choose_by_row,
    greatest_down_to,
)


@dataclass(frozen=True, eq=False)
class TopK(SetAtom):
    """Give the K labels j with the greatest slopes[j] × p[j] + offsets[j]; of equals, the first."""

    slopes: Floats
    offsets: Floats
    fill: Ints  # K labels, for rows with too few scores

    kind = "top"

    @staticmethod
    def most_probable(labels: int, fill: Ints) -> "TopK":
        return TopK(np.ones(labels), np.zeros(labels), fill)

    @property
    def k(self) -> int:
        return len(self.fill)

    def candidates(self, scores: SparseRows) -> SparseRows:
        """Add a score of 0 for the first labels of `fill` that a row with under K scores lacks."""
        lacking = self.k - np.diff(scores.offsets)
        if not len(short := np.flatnonzero(lacking > 0)):
            return scores
        is_new = ~np.isin((short[:, None] << 32) + self.fill, pair_keys(scores))
        is_added = is_new & (np.cumsum(is_new, axis=1) <= lacking[short, None])
        labels = self.fill[np.nonzero(is_added)[1]].astype(np.int32)
        added = SparseRows(np.r_[0, np.cumsum(lacking.clip(0))], labels, np.zeros(len(labels)))
        return ascending(SparseRows.side_by_side([scores, added], [0, 0]))

    def choose(self, scores: SparseRows) -> Flags:
        gains = self.slopes.take(scores.indices)
        gains *= scores.values
        gains += self.offsets.take(scores.indices)
        return choose_by_row(scores.offsets, gains, -np.inf, partial(_greatest, self.k))

    def to_dict(self) -> dict[str, Any]:
        return {name: values.tolist() for name, values in vars(self).items()}

    @staticmethod
    def from_dict(saved: Mapping[str, Any], rule: RuleContext) -> "TopK":
        fill, count = saved["fill"], len(rule.classes)
        if not 0 < len(set(fill)) == len(fill) or not all(x in range(count) for x in fill):
            raise ValueError("its fill must hold the places of K different labels")
        slopes, offsets = (np.array(saved_numbers(saved[x], count)) for x in ("slopes", "offsets"))
        return TopK(slopes, offsets, np.array(fill, np.int64))

    def describe(self, rule: RuleContext) -> Iterator[str]:
        if not (np.ptp(self.slopes) or np.ptp(self.offsets)):
            yield f"Give each row its {counted(self.k, 'most probable label')}."
            return
        yield f"Give each row the {counted(self.k, 'label')} of greatest gain:"
        pairs = zip(self.slopes, self.offsets, strict=True)
        shown = (f"{a:.4g} × p {'-' if b < 0 else '+'} {abs(b):.4g}" for a, b in pairs)
        yield from rule.table(shown, LONGEST_LABEL)


def _greatest(k: int, gains: Floats) -> Flags:
    return greatest_down_to(
        gains, np.partition(gains, -k, axis=1)[:, -k, None], np.full(len(gains), k)
    )
