"""The metrics by name. A new metric is one definition and one row of `_CATALOGUE`."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from math import isfinite
from typing import Any, Protocol

import numpy as np

from sparkcm.core.arrays import Floats
from sparkcm.core.errors import OptionError, listing, suggestion
from sparkcm.core.inputs.actions import MONEY, REVIEWED, Actions, cost_table
from sparkcm.core.inputs.amounts import Costs, amounts_in, columns_in
from sparkcm.core.labels import Classes, meaning
from sparkcm.core.metrics import fairness, ratios, recalls
from sparkcm.core.metrics.base import Metric
from sparkcm.core.metrics.expression import parse_call
from sparkcm.core.metrics.general import Kappa, Matthews, MeanF1
from sparkcm.core.metrics.ratios import Fraction, RatioMetric


@dataclass(frozen=True)
class _Request:
    """A metric as the user asked for it, with the classes that its arguments refer to."""

    text: str
    arguments: Mapping[str, str]
    classes: Classes
    costs: Costs | None
    actions: Actions | None

    @property
    def count(self) -> int:
        return len(self.classes)

    def chosen(self) -> int:
        if "class" in self.arguments:
            return self.classes.index(self.arguments["class"], f"The metric {self.text}")
        if self.count > 2:
            raise OptionError(
                f"The metric {self.text} is about one class, and there are {self.count}. Name "
                f"it with the argument class={self.classes.name(0)}, or use a metric of all "
                "classes, such as macro_f1 or gmean."
            )
        return self.classes.require_positive(f"The metric {self.text}")

    def default(self) -> int:
        return self.classes.index(self.arguments["default"], f"The metric {self.text}")

    @property
    def is_automatic(self) -> bool:
        return self.arguments.get("automatic", "").lower() == "true"

    def money(self) -> Fraction:
        if self.actions and self.actions.is_wide and not self.is_automatic:
            return ratios.of_column(self.count, MONEY)
        if columns := columns_in(amounts_in(self.costs)):
            raise OptionError(
                f"The costs name the column '{columns[0]}', and {self.text} takes only numbers "
                "here. Amounts from columns need a rule's `tune`, `train` or `evaluate`, and no "
                "automatic=true."
            )
        return ratios.mean_of(cost_table(self.costs, self.classes, ())[0])

    def review_rate(self) -> Fraction:
        if not (self.actions and self.actions.reviews):
            raise OptionError("review_rate needs a rule's own `tune`, `train` or `evaluate`.")
        return ratios.of_column(self.count, REVIEWED)

    def distances(self) -> Floats:
        """Return how many ranks apart the classes are: numbers by value, and text in the order
        given.
        """
        values: list[Any] = list(map(meaning, self.classes.shown))
        if any(isinstance(value, str) for value in values):
            values = list(range(self.count))
        ranks = np.argsort(np.argsort(values))
        return np.abs(np.subtract.outer(ranks, ranks)).astype(float)


_Build = Callable[[_Request], Callable[..., Metric]]


@dataclass(frozen=True)
class _Entry:
    build: _Build
    optional: tuple[str, ...] = ()
    required: tuple[str, ...] = ()
    greater_is_better: bool = True
    # Alone, its optimum is useless: one row predicted, or all of them.
    one_sided: bool = False


def _ratio(fraction: Callable[[_Request], Fraction], **traits: Any) -> _Entry:
    def build(request: _Request) -> Callable[..., Metric]:
        top, bottom = fraction(request)
        reviewer = request.actions.reviewer if request.actions else None
        if not request.is_automatic or reviewer is None:
            return partial(RatioMetric, numerator=top, denominator=bottom)
        top, bottom = (ratios.without_reviewed(each, reviewer) for each in (top, bottom))
        return partial(RatioMetric, numerator=top, denominator=bottom, is_automatic=True)

    return _Entry(build, **{"optional": ("automatic",), **traits})


def _of_one_class(formula: Callable[..., Fraction], **traits: Any) -> _Entry:
    def fraction(request: _Request) -> Fraction:
        numbers = {key: float(text) for key, text in request.arguments.items() if key in _RANGES}
        return formula(*ratios.one_against_rest(request.count, request.chosen()), **numbers)

    return _ratio(fraction, **{"optional": ("class", "automatic"), **traits})


def _of_recalls(mean: recalls.Mean) -> _Entry:
    return _Entry(lambda _: partial(recalls.RecallMetric, mean=mean))


def _fbeta(tp: Floats, fn: Floats, fp: Floats, tn: Floats, beta: float = 1.0) -> Fraction:
    return (1 + beta**2) * tp, (1 + beta**2) * tp + beta**2 * fn + fp


def _net_benefit(tp: Floats, fn: Floats, fp: Floats, tn: Floats, threshold: float) -> Fraction:
    """Build the net benefit of decision-curve analysis (Vickers and Elkin 2006)."""
    return ratios.mean_of(tp - fp * threshold / (1 - threshold))


_RANGES = {"beta": (1e6, "above 0"), "threshold": (1, "between 0 and 1")}
_ONE_SIDED = {"one_sided": True}
_ONE_SIDED_ERROR = {"one_sided": True, "greater_is_better": False}

_CATALOGUE: dict[str, _Entry] = {
    "accuracy": _ratio(lambda r: ratios.mean_of(np.eye(r.count))),
    "cost": _ratio(_Request.money, greater_is_better=False),
    "utility": _ratio(_Request.money),
    "review_rate": _ratio(_Request.review_rate, optional=(), **_ONE_SIDED_ERROR),
    "net_benefit": _of_one_class(_net_benefit, required=("threshold",)),
    "balanced_accuracy": _of_recalls(recalls.ARITHMETIC),
    "gmean": _of_recalls(recalls.GEOMETRIC),
    "hmean": _of_recalls(recalls.HARMONIC),
    "qmean": _of_recalls(recalls.QUADRATIC),
    "min_recall": _of_recalls(recalls.MINIMUM),
    "micro_f1": _ratio(lambda r: ratios.micro_f1(r.count, r.default()), required=("default",)),
    "micro_f1_parambath": _ratio(
        lambda r: ratios.micro_f1_parambath(r.count, r.default()), required=("default",)
    ),
    "f1": _of_one_class(_fbeta),
    "fbeta": _of_one_class(_fbeta, required=("beta",)),
    "jaccard": _of_one_class(lambda tp, fn, fp, tn: (tp, tp + fn + fp)),
    "sokal_sneath": _of_one_class(lambda tp, fn, fp, tn: (2 * (tp + tn), 2 * (tp + tn) + fp + fn)),
    "precision": _of_one_class(lambda tp, fn, fp, tn: (tp, tp + fp), **_ONE_SIDED),
    "recall": _of_one_class(lambda tp, fn, fp, tn: (tp, tp + fn), **_ONE_SIDED),
    "specificity": _of_one_class(lambda tp, fn, fp, tn: (tn, tn + fp), **_ONE_SIDED),
    "npv": _of_one_class(lambda tp, fn, fp, tn: (tn, tn + fn), **_ONE_SIDED),
    "fpr": _of_one_class(lambda tp, fn, fp, tn: (fp, tn + fp), **_ONE_SIDED_ERROR),
    "fnr": _of_one_class(lambda tp, fn, fp, tn: (fn, tp + fn), **_ONE_SIDED_ERROR),
    "predicted_rate": _of_one_class(lambda tp, fn, fp, tn: ratios.mean_of(tp + fp), **_ONE_SIDED),
    "macro_f1": _Entry(lambda _: partial(MeanF1, by_prior=False)),
    "weighted_f1": _Entry(lambda _: partial(MeanF1, by_prior=True)),
    "mcc": _Entry(lambda _: Matthews),
    "kappa": _Entry(lambda r: partial(Kappa, disagreement=1 - np.eye(r.count))),
    "quadratic_kappa": _Entry(lambda r: partial(Kappa, disagreement=r.distances() ** 2)),
}

NAMES = tuple(_CATALOGUE)

_OF_SCORES = {
    *("roc_auc", "auc", "auroc", "areaunderroc", "pr_auc", "auprc", "areaunderpr"),
    *("average_precision", "log_loss", "logloss", "brier", "brier_score"),
}
_EXAMPLES = {"default": "default=other", "beta": "beta=2", "threshold": "threshold=0.1"}


class _Bind(Protocol):
    def __call__(self, classes: Classes, actions: Actions | None = None) -> Metric: ...


@dataclass(frozen=True)
class MetricChoice:
    """A metric that has been checked as far as it can be before the classes are known."""

    text: str
    greater_is_better: bool
    bind: _Bind
    one_sided: bool = False


def choose_metric(metric: str | Metric | None, costs: Costs | None = None) -> MetricChoice:
    if isinstance(metric, Metric):
        check_costs(costs, metric.name, wanted=False)
        return MetricChoice(
            metric.name, metric.greater_is_better, lambda classes, actions=None: metric
        )
    if not isinstance(metric, str):
        raise OptionError(
            "Set metric to a name such as 'f1' or 'gmean', or to sparkcm.metrics.custom(fn)"
            + ("." if metric is None else f", not {metric!r}.")
        )
    text = metric.strip()
    name, arguments = parse_call(text)
    entry = _entry(name)
    _check_arguments(name, entry, arguments)
    check_costs(costs, name, wanted=takes_costs(text))

    def bind(classes: Classes, actions: Actions | None = None) -> Metric:
        make = entry.build(_Request(text, arguments, classes, costs, actions))
        return make(name=text, greater_is_better=entry.greater_is_better)

    return MetricChoice(text, entry.greater_is_better, bind, entry.one_sided)


def require_costs_for_all(costs: Costs, classes: Classes, are_gains: bool) -> None:
    """Refuse costs that never name a class, since deciding that class would be free."""
    table = cost_table(costs, classes, columns_in(amounts_in(costs)))
    named = {classes.index(x, "`costs`") for true, row in costs.items() for x in (true, *row)}
    unnamed = [repr(classes.name(index)) for index in range(len(classes)) if index not in named]
    if unnamed and (table < 0 if are_gains else table > 0).any():
        raise OptionError(
            f"The costs never name class {listing(unnamed)}, so deciding it would be free, and "
            "rows would get it for that reason alone. Give it costs, or fix those labels."
        )


def takes_costs(metric: object) -> bool:
    return isinstance(metric, str) and parse_call(metric)[0] in ("cost", "utility")


def _entry(name: str) -> _Entry:
    if name in fairness.NAMES:
        raise OptionError(
            f"{name} compares groups, and is at its best when everyone gets the same decision. "
            "Make it a constraint, and tune for a metric such as accuracy."
        )
    if name in _OF_SCORES:
        raise OptionError(
            f"{name} measures the scores themselves, so no decision rule changes it. "
            "Choose a metric of the decisions, such as f1, gmean or balanced_accuracy."
        )
    if name not in _CATALOGUE:
        raise OptionError(
            f"There is no metric '{name}'.{suggestion(name, (*NAMES, *fairness.NAMES))} "
            f"The metrics are: {listing(NAMES, most=len(NAMES))}."
        )
    return _CATALOGUE[name]


def _check_arguments(name: str, entry: _Entry, arguments: Mapping[str, str]) -> None:
    known = entry.required + entry.optional
    for key in arguments:
        if key not in known:
            raise OptionError(
                f"The metric {name} has no argument '{key}'.{suggestion(key, known)} "
                f"It takes {listing(known) or 'none'}."
            )
    for key in entry.required:
        if key not in arguments:
            raise OptionError(f"The metric {name} needs '{key}', as in {name}({_EXAMPLES[key]}).")
    for key, (end, wanted) in _RANGES.items():
        if key in arguments and not (
            _is_number(arguments[key]) and 0 < float(arguments[key]) < end
        ):
            raise OptionError(f"{key} must be a number {wanted}, not '{arguments[key]}'.")
    if arguments.get("automatic", "true").lower() not in ("true", "false"):
        raise OptionError(f"automatic must be true or false, not '{arguments['automatic']}'.")


def check_costs(costs: Costs | None, name: str, wanted: bool) -> None:
    """Refuse costs that are malformed, or that the metric lacks or has no use for."""
    form = "{true label: {predicted label: amount}}"
    if costs is None:
        if wanted:
            raise OptionError(f"The metric {name} needs costs={form} (--costs FILE.csv).")
        return
    if not wanted:
        raise OptionError(f"The metric {name} makes no use of costs. Use 'cost' or 'utility'.")
    if not isinstance(costs, Mapping) or not all(isinstance(r, Mapping) for r in costs.values()):
        raise OptionError(f"`costs` must have the form {form}.")
    columns_in(amounts_in(costs))


def _is_number(value: Any) -> bool:
    try:
        return isfinite(float(value))
    except (TypeError, ValueError):
        return False
