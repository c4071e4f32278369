"""The metrics of label sets. Their counts have shape (..., labels, true, predicted), 1 for yes."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from sparkcm.core.arrays import Floats
from sparkcm.core.errors import OptionError, suggestion
from sparkcm.core.inputs.actions import Review
from sparkcm.core.inputs.amounts import Costs, amounts_in, columns_in, parse_amount
from sparkcm.core.labels import Classes, as_label, spelt
from sparkcm.core.metrics.base import Metric
from sparkcm.core.metrics.catalogue import MetricChoice, check_costs, choose_metric, takes_costs
from sparkcm.core.metrics.expression import parse_call
from sparkcm.core.metrics.ratios import RatioMetric, per_row

NO_AND_YES = Classes((0, 1), positive=1)
ROW_F1, EXACT_MATCH, SENT_TO_REVIEW = range(3)  # the sums over whole rows


def of_one_label(name: str) -> Metric:
    """Return a metric of two classes, for one label against its absence."""
    return choose_metric(name).bind(NO_AND_YES)


@dataclass(frozen=True, eq=False)
class SetMetric:
    """A metric of two classes, taken of all pairs of a row and a label, or averaged."""

    name: str
    binary: Metric
    over: Literal["pairs", "labels", "rows"]
    row_sum: int = ROW_F1  # the one that a metric over rows is the mean of
    costs: Floats | None = None  # for each label; the metric is then the mean amount of a row
    fee: float = 0.0  # added to that amount for a review

    def __call__(self, counts: Floats) -> Floats:
        """Return the value. These counts do not tell a mean over rows, so that is of all pairs."""
        if self.over == "labels":
            return self.binary(counts).mean(axis=-1)
        return self.binary(counts.sum(axis=-3))

    @property
    def greater_is_better(self) -> bool:
        return self.binary.greater_is_better

    @property
    def sign(self) -> int:
        """The factor that turns the value into a merit."""
        return 1 if self.binary.greater_is_better else -1

    @property
    def differs_by_label(self) -> bool:
        """Whether the labels have different costs."""
        return self.costs is not None and bool(np.ptp(self.costs, axis=0).any())

    def of_label(self, label: int) -> Metric:
        """Return the metric of two classes, with that label's own costs if there are any."""
        return self.binary if self.costs is None else mean_amount(self.costs[label], self.sign > 0)


def mean_amount(amounts: Floats, greater_is_better: bool) -> RatioMetric:
    """Return the metric ⟨amounts, C⟩ / ΣC."""
    top, bottom = per_row(amounts)
    return RatioMetric(
        name="", greater_is_better=greater_is_better, numerator=top, denominator=bottom
    )


SET_METRICS = {
    each.name: each
    for each in (
        SetMetric("micro_f1", of_one_label("f1"), "pairs"),
        SetMetric("macro_f1", of_one_label("f1"), "labels"),
        SetMetric("sample_f1", of_one_label("f1"), "rows"),
        SetMetric("subset_accuracy", of_one_label("accuracy"), "rows", EXACT_MATCH),
        SetMetric("hamming_loss", mean_amount(1 - np.eye(2), False), "pairs"),
        SetMetric("macro_recall", of_one_label("recall"), "labels"),
        SetMetric("macro_precision", of_one_label("precision"), "labels"),
        SetMetric("macro_gmean", of_one_label("gmean"), "labels"),
    )
}


def is_only_of_sets(metric: object) -> bool:
    """Tell whether the metric has no meaning for one class a row."""
    name, arguments = parse_call(metric) if isinstance(metric, str) else ("", {})
    return name in SET_METRICS and name != "macro_f1" and not arguments


def choose_set_metric(metric: object, costs: Costs | None = None) -> MetricChoice:
    """Check a metric as far as it can be checked before the labels are known."""
    name, arguments = parse_call(metric) if isinstance(metric, str) else ("", {})
    if arguments or not (name in SET_METRICS or takes_costs(metric)):
        shown = metric.name if isinstance(metric, Metric) else metric
        raise OptionError(
            f"The metric {shown} does not cover several labels a row."
            f"{suggestion(name, SET_METRICS)} Those that do are: {', '.join(SET_METRICS)}, cost "
            "and utility. For one class a row, give one plain column of labels, and no top."
        )
    check_costs(costs, name, wanted=takes_costs(name))
    if columns := columns_in(amounts_in(costs)):
        raise OptionError(
            f"The costs name the column '{columns[0]}', and amounts from columns do not cover "
            "several labels a row. Give numbers, or weigh the rows."
        )
    binary = SET_METRICS["hamming_loss"].binary if costs is not None else SET_METRICS[name].binary
    is_gain = name == "utility" or binary.greater_is_better
    return MetricChoice(name, is_gain, lambda classes, actions=None: binary)


def bind_set_metric(
    name: str, labels: Classes, costs: Costs | None, review: Review | None
) -> SetMetric:
    """Return the metric for these labels.

    In `costs`, 1 and 0 stand for any label's presence and absence. `L` and `not L` are those of
    the label L, and override them.
    """
    if costs is None:
        return SET_METRICS[name]
    table = np.zeros((len(labels), 2, 2))
    entries = [
        (_cell(true, predicted, labels), parse_amount(amount, "Each amount in `costs`").constant)
        for true, row in costs.items()
        for predicted, amount in row.items()
    ]
    for cell, amount in sorted(entries, key=lambda entry: not isinstance(entry[0][0], slice)):
        table[cell] = amount
    is_gain, fee = name == "utility", review.cost.constant if review else 0.0
    binary = mean_amount(table.mean(axis=0), is_gain)
    return SetMetric(name, binary, "pairs", costs=table, fee=-fee if is_gain else fee)


def _cell(true: object, predicted: object, labels: Classes) -> tuple[int | slice, int, int]:
    """Find where an entry of `costs` belongs: its labels, and its true and predicted side."""
    first, second = (spelt(as_label(each)) for each in (true, predicted))
    if {first, second} <= {"0", "1"}:
        return slice(None), int(first), int(second)
    if (name := first.removeprefix("not ")) != second.removeprefix("not "):
        raise OptionError(
            f"With several labels a row, a cost is about one label, and '{first}' and '{second}' "
            f"are two. Write '{name}' and 'not {name}', or 1 and 0 for every label."
        )
    return labels.index(name, "`costs`"), int(first == name), int(second == name)
