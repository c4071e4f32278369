"""Constraints on label sets. Each is one of two classes, on all pairs or on single labels."""

from dataclasses import dataclass, replace

import numpy as np

from sparkcm.core.arrays import Flags, Floats
from sparkcm.core.errors import OptionError
from sparkcm.core.inputs.actions import Actions, Review
from sparkcm.core.labels import Classes
from sparkcm.core.metrics.base import inner
from sparkcm.core.metrics.label_sets import NO_AND_YES
from sparkcm.core.metrics.ratios import RatioMetric
from sparkcm.core.problem.constraint import Constraint
from sparkcm.core.problem.constraint_parsing import ConstraintChoice

EVERY = "*"  # as in precision(class=*)

_FLOORED = ("precision", "recall")


@dataclass(frozen=True, eq=False)
class LabelBound:
    """A constraint on all pairs together, on one label, or on every label."""

    constraint: Constraint
    choice: ConstraintChoice  # the same bound, for one label as a problem of two classes
    label: int | None = None
    is_for_every: bool = False

    @property
    def is_overall(self) -> bool:
        return self.label is None and not self.is_for_every

    @property
    def ratio(self) -> RatioMetric:
        assert isinstance(self.constraint.metric, RatioMetric)
        return self.constraint.metric

    @property
    def slack(self) -> Floats:
        """The matrix whose inner product with the counts is at least 0 where the bound is met."""
        form = self.ratio.numerator - self.constraint.bound * self.ratio.denominator
        return form if self.constraint.at_least else -form

    def covers(self, labels: int) -> Flags:
        return np.full(labels, True) if self.label is None else np.arange(labels) == self.label

    def shortfalls(self, matrices: Floats) -> Floats:
        """Return how far each 2 × 2 matrix misses it. A bound on every label spares a 0/0."""
        short = self.constraint.shortfall(matrices[..., None, :, :])
        return short * self.applies(matrices) if self.is_for_every else short

    def judged_label(self, counts: Floats) -> int | None:
        """Return the label that it names or that is worst off; None if it is on all pairs."""
        if not self.is_for_every:
            return self.label
        values = self.ratio(counts) * (1 if self.constraint.at_least else -1)
        return int(np.where(self.applies(counts), values, np.inf).argmin())

    def shortfall(self, counts: Floats) -> float:
        """Return how far the counts of all labels miss it; 0 if it is met."""
        label = self.judged_label(counts)
        return float(self.shortfalls(counts.sum(axis=0) if label is None else counts[label]))

    def applies(self, matrices: Floats) -> Flags:
        """Mark the 2 × 2 matrices whose ratio is not 0/0."""
        return inner(self.ratio.denominator, matrices) > 0


def require_covered(choice: ConstraintChoice) -> ConstraintChoice:
    """Refuse a constraint that has no form for label sets."""
    name, arguments = choice.call
    is_covered = choice.is_disparity or name == "predicted_rate" or choice.is_review_cap
    is_covered |= name in _FLOORED and choice.at_least
    if not is_covered or choice.is_gap or set(arguments) - {"class"}:
        raise OptionError(
            f"The constraint '{choice.text}' does not cover several labels a row. Those that do "
            "are a cap on review_rate, a gap such as demographic_parity, a floor on precision or "
            "recall, and a bound on predicted_rate: overall, for one label as in recall(class=3), "
            f"or for each as in recall(class={EVERY})."
        )
    return choice


def label_bound(choice: ConstraintChoice, labels: Classes) -> LabelBound:
    """Bind a constraint to the labels. A gap that names no label is bounded for each."""
    name, arguments = choice.call
    binary = replace(choice, name=name if choice.is_review_cap else f"{name}(class=1)")
    reviewing = Actions.of(np.zeros((1, 2, 2)), (), Review()) if choice.is_review_cap else None
    constraint = replace(binary.bind(NO_AND_YES, reviewing), name=choice.name)
    wanted = arguments.get("class", EVERY if choice.across_groups else None)
    if wanted is None or (wanted == EVERY and EVERY not in labels.labels):
        return LabelBound(constraint, binary, is_for_every=wanted is not None)
    return LabelBound(constraint, binary, labels.index(wanted, f"The constraint '{choice.text}'"))
