"""A threshold for each of several labels, and perhaps review for the most doubtful rows."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from sparkcm.core.arrays import Flags, Floats, tally
from sparkcm.core.inputs.sparse_rows import SparseRows
from sparkcm.core.rules.kinds.base import Atom, RuleContext, cut_in_words, saved_numbers
from sparkcm.core.rules.kinds.dialects import number
from sparkcm.core.rules.kinds.set_atom import LONGEST_LABEL, SetAtom, saved_positive
from sparkcm.core.rules.kinds.sql_terms import SqlTerms, balanced, first_of

NEVER = 2.0  # a threshold above every probability


@dataclass(frozen=True, eq=False)
class Doubt:
    """Review a row if its expected loss, Σ_j min(p_j misses_j, (1 − p_j) alarms_j), is high."""

    misses: Floats  # for each label, what leaving it out wrongly costs
    alarms: Floats  # and what giving it wrongly costs
    cut: float  # the least expected loss that is reviewed

    def of(self, scores: SparseRows) -> Floats:
        """Return each row's expected loss."""
        p, labels = np.minimum(scores.values, 1), scores.indices
        losses = np.minimum(p * self.misses[labels], (1 - p) * self.alarms[labels])
        return tally(scores.row_numbers(), losses, len(scores))


@dataclass(frozen=True, eq=False)
class LabelThresholds(SetAtom):
    """Give each label whose probability is at least its threshold."""

    values: Floats
    doubt: Doubt | None = None

    kind = "thresholds"

    @property
    def shared(self) -> float | None:
        """The one threshold, if all labels have the same."""
        return None if np.ptp(self.values) else float(self.values[0])

    def choose(self, scores: SparseRows) -> Flags:
        return scores.values >= self.values[scores.indices]

    def doubts(self, scores: SparseRows) -> tuple[Floats, Flags]:
        if self.doubt is None:
            return super().doubts(scores)
        losses = self.doubt.of(scores)
        return losses, losses >= self.doubt.cut

    def to_dict(self) -> dict[str, Any]:
        saved: dict[str, Any] = {"thresholds": self.values.tolist()}
        if doubt := self.doubt:
            prices = {"misses": doubt.misses.tolist(), "alarms": doubt.alarms.tolist()}
            saved["review"] = prices | {"cut": doubt.cut}
        return saved

    @staticmethod
    def from_dict(saved: Mapping[str, Any], rule: RuleContext) -> "LabelThresholds":
        count, doubt = len(rule.classes), None
        if review := saved.get("review"):
            misses, alarms = (
                np.array(saved_numbers(review[x], count)) for x in ("misses", "alarms")
            )
            doubt = Doubt(misses, alarms, saved_numbers([review["cut"]], 1)[0])
        return LabelThresholds(saved_positive(saved["thresholds"], count), doubt)

    def describe(self, rule: RuleContext) -> Iterator[str]:
        if self.shared is not None:
            yield f"Give each row every label whose probability is at least {self.shared!r}."
        else:
            yield "Give each row every label whose probability is at least its threshold:"
            shown = ("never" if x > 1 else f"{x:.6g}" for x in self.values)
            yield from rule.table(shown, LONGEST_LABEL)
        if self.doubt:
            cut = cut_in_words(self.doubt.cut)
            yield f"Review a row whose expected loss, over all its labels, is at least {cut}."

    def to_sql(self, terms: SqlTerms) -> str:
        """Give the labels as text with commas between them, since not every database has lists."""
        if self.doubt:
            return super().to_sql(terms)
        cases = [
            first_of([f"{score} >= {number(value)}"], [result, "''"])
            for score, value, result in zip(terms.scores, self.values, terms.results, strict=True)
        ]
        return f"SUBSTR({balanced(cases, '||')}, 2)"

    @property
    def reviews(self) -> bool:
        return self.doubt is not None

    def without_review(self, classes: int) -> Atom:
        return LabelThresholds(self.values)
