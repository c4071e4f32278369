"""What was asked for. Counts have shape (..., labels, true, predicted), with 1 for yes."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from numbers import Integral
from typing import Any, Literal

import numpy as np

from sparkcm.core.arrays import Flags, Floats
from sparkcm.core.constraints.constraint import Constraint
from sparkcm.core.constraints.parsing import ConstraintChoice, choose_constraints
from sparkcm.core.errors import OptionError, listing, suggestion
from sparkcm.core.goal import check_seed
from sparkcm.core.labels import Classes, Label, find, spelt
from sparkcm.core.metrics import ratios
from sparkcm.core.metrics.base import Metric, inner
from sparkcm.core.metrics.catalogue import choose_metric
from sparkcm.core.metrics.expression import parse_call
from sparkcm.core.metrics.ratios import RatioMetric

EVERY = "*"  # as in precision(class=*)

_NO_AND_YES = Classes((0, 1), positive=1)
_BOUNDED = ("precision", "recall", "predicted_rate")


def of_one_label(name: str) -> Metric:
    return choose_metric(name).bind(_NO_AND_YES)


@dataclass(frozen=True)
class SetMetric:
    """A metric of two classes, taken of all pairs of a row and a label, or averaged."""

    name: str
    binary: Metric
    over: Literal["pairs", "labels", "rows"]

    def __call__(self, counts: Floats) -> Floats:
        """These counts do not tell a mean over rows; for that, it is the value of all pairs."""
        if self.over == "labels":
            return self.binary(counts).mean(axis=-1)
        return self.binary(counts.sum(axis=-3))

    @property
    def greater_is_better(self) -> bool:
        return self.binary.greater_is_better

    @property
    def sign(self) -> int:
        return 1 if self.binary.greater_is_better else -1


_wrong, _all = ratios.mean_of(1 - np.eye(2))
_ERROR_RATE = RatioMetric(name="", greater_is_better=False, numerator=_wrong, denominator=_all)

METRICS = {
    each.name: each
    for each in (
        SetMetric("micro_f1", of_one_label("f1"), "pairs"),
        SetMetric("macro_f1", of_one_label("f1"), "labels"),
        SetMetric("sample_f1", of_one_label("f1"), "rows"),
        SetMetric("hamming_loss", _ERROR_RATE, "pairs"),
        SetMetric("macro_recall", of_one_label("recall"), "labels"),
        SetMetric("macro_precision", of_one_label("precision"), "labels"),
        SetMetric("macro_gmean", of_one_label("gmean"), "labels"),
    )
}


@dataclass(frozen=True, eq=False)
class Bound:
    """A constraint on all pairs together, on one label, or on every label."""

    constraint: Constraint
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
        """A matrix whose inner product with the counts is at least 0 where the bound is met."""
        form = self.ratio.numerator - self.constraint.bound * self.ratio.denominator
        return form if self.constraint.at_least else -form

    def covers(self, labels: int) -> Flags:
        return np.full(labels, True) if self.label is None else np.arange(labels) == self.label

    def shortfalls(self, matrices: Floats) -> Floats:
        """Of 2 × 2 matrices. A bound on every label spares one for which it is 0/0."""
        short = self.constraint.shortfall(matrices[..., None, :, :])
        return short * self.applies(matrices) if self.is_for_every else short

    def judged_label(self, counts: Floats) -> int | None:
        """The one that it names, or the one that is worst off; None if it is on all pairs."""
        if not self.is_for_every:
            return self.label
        values = self.ratio(counts) * (1 if self.constraint.at_least else -1)
        return int(np.where(self.applies(counts), values, np.inf).argmin())

    def shortfall(self, counts: Floats) -> float:
        """Of all labels' counts. 0 if it is met."""
        label = self.judged_label(counts)
        return float(self.shortfalls(counts.sum(axis=0) if label is None else counts[label]))

    def applies(self, matrices: Floats) -> Flags:
        """False for a 2 × 2 matrix whose ratio is 0/0."""
        return inner(self.ratio.denominator, matrices) > 0


@dataclass(frozen=True)
class Goal:
    metric: SetMetric
    constraints: tuple[ConstraintChoice, ...] = ()
    top: int | None = None
    solver: str = "auto"
    seed: int = 0

    @staticmethod
    def of(
        metric: object,
        constraints: Iterable[str] | None = (),
        top: int | None = None,
        solver: str = "auto",
        seed: int = 0,
    ) -> "Goal":
        """Checked as far as it can be before a row is read."""
        if top is not None and (isinstance(top, bool) or not isinstance(top, Integral) or top < 1):
            raise OptionError(f"top must be a whole number of at least 1, not {top!r}.")
        chosen = tuple(map(_covered, choose_constraints(constraints, None)))
        goal = Goal(choose_set_metric(metric), chosen, top and int(top), solver, check_seed(seed))
        if solver not in ("auto", *goal.solvers):
            raise OptionError(
                f"The solver {solver} does not cover this goal with several labels a row. "
                f"Use {' or '.join(map(repr, ('auto', *goal.solvers)))}."
            )
        return goal

    @property
    def solvers(self) -> tuple[str, ...]:
        """Those that cover it, the usual one first."""
        if self.top:
            return ("frank_wolfe",)
        if self.metric.over == "rows":
            return ("expected_f1",)
        can_smooth = self.metric.name in ("macro_f1", "macro_gmean") and not self.constraints
        return ("threshold", "smoothed") if can_smooth else ("threshold",)

    def params(self) -> dict[str, Any]:
        """For a report."""
        texts = [each.text for each in self.constraints]
        return vars(self) | {"metric": self.metric.name, "constraints": texts}

    def bounds(self, labels: Sequence[Label]) -> list[Bound]:
        if self.top and self.top > len(labels):
            raise OptionError(f"top is {self.top}, and there are {len(labels)} labels. Lower it.")
        return [_bound(each, labels) for each in self.constraints]


def choose_set_metric(metric: object) -> SetMetric:
    name, arguments = parse_call(metric) if isinstance(metric, str) else ("", {})
    if name in METRICS and not arguments:
        return METRICS[name]
    shown = metric.name if isinstance(metric, Metric) else metric
    raise OptionError(
        f"The metric {shown} does not cover several labels a row.{suggestion(name, METRICS)} "
        f"Those that do are: {listing(METRICS)}. For one class a row, give one plain column of "
        "labels, and no top."
    )


def _covered(choice: ConstraintChoice) -> ConstraintChoice:
    name, arguments = parse_call(choice.name)
    is_floor_or_rate = choice.at_least or name == "predicted_rate"
    if name not in _BOUNDED or set(arguments) - {"class"} or not is_floor_or_rate:
        raise OptionError(
            f"The constraint '{choice.text}' does not cover several labels a row. Those that do "
            "are a floor on precision or recall, and a bound on predicted_rate: overall, for one "
            f"label as in recall(class=3), or for each as in recall(class={EVERY})."
        )
    return choice


def _bound(choice: ConstraintChoice, labels: Sequence[Label]) -> Bound:
    name, arguments = parse_call(choice.name)
    metric = of_one_label(name)
    assert isinstance(metric, RatioMetric)
    constraint = Constraint(choice.text, choice.name, metric, choice.at_least, choice.bound)
    if (wanted := arguments.get("class")) is None:
        return Bound(constraint)
    if wanted == EVERY and EVERY not in labels:
        return Bound(constraint, is_for_every=True)
    if (label := find(wanted, labels)) is None:
        names = list(map(spelt, labels))
        raise OptionError(
            f"The constraint '{choice.text}' names '{wanted}', which is not one of the labels "
            f"({listing(names)}).{suggestion(wanted, names)}"
        )
    return Bound(constraint, label)
