"""The metrics by name. A new one is a definition, a row of `_CATALOGUE`, and its meaning."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from math import isfinite
from typing import Any, Protocol

import numpy as np

from sparkcm.core.arrays import Floats
from sparkcm.core.errors import OptionError, listing, suggestion
from sparkcm.core.inputs.actions import MONEY, REVIEWED, SPEND, Actions, outcome_of
from sparkcm.core.inputs.amounts import Costs, amounts_in, columns_in
from sparkcm.core.inputs.cost_tables import action_index, cost_table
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
            return ratios.of_column(self.actions, MONEY)
        if columns := columns_in(amounts_in(self.costs)):
            raise OptionError(
                f"The costs name the column '{columns[0]}', and {self.text} takes only numbers "
                "here. Amounts from columns need a rule's `tune`, `train` or `evaluate`, and no "
                "automatic=true."
            )
        return ratios.per_row(cost_table(self.costs, self.classes, ())[0])

    def review_rate(self) -> Fraction:
        if not (self.actions and self.actions.reviews):
            raise OptionError("review_rate needs a rule's own `tune`, `train` or `evaluate`.")
        return ratios.of_column(self.actions, REVIEWED)

    def spend(self) -> Fraction:
        if self.actions is None or self.actions.spend is None:
            raise OptionError(
                "The metric spend needs to know what each action uses. Set spend={action: amount} "
                "(--spend ACTION AMOUNT)."
            )
        if self.actions.is_wide:
            return ratios.of_column(self.actions, SPEND)
        return ratios.per_row(np.array(self.actions.prices[SPEND][0]))

    def rate(self) -> Fraction:
        actions, role = self.actions or Actions.plain(self.count), f"The metric {self.text}"
        wanted, decisions = self.arguments["action"], actions.named or self.classes
        return ratios.per_row(
            actions.cells_of(action_index(wanted, decisions, actions.reviews, role))
        )

    def share(self) -> Callable[..., Metric]:
        bottom, _ = self.rate()
        top = bottom * (np.arange(self.count) == self.chosen())[:, None]
        leaves_out = bool(self.actions and self.actions.reviews and outcome_of(bottom).any())
        return partial(RatioMetric, numerator=top, denominator=bottom, is_automatic=leaves_out)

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
    needs_classes: bool = True  # as the decisions, so that it is not for named actions


def _ratio(
    fraction: Callable[[_Request], Fraction], is_spend: bool = False, **traits: Any
) -> _Entry:
    def build(request: _Request) -> Callable[..., Metric]:
        top, bottom = fraction(request)
        if not (request.is_automatic and request.actions and request.actions.reviews):
            return partial(RatioMetric, numerator=top, denominator=bottom, is_spend=is_spend)
        top, bottom = (ratios.without_reviewed(each, request.actions) for each in (top, bottom))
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
    return ratios.per_row(tp - fp * threshold / (1 - threshold))


_RANGES = {"beta": (1e6, "above 0"), "threshold": (1, "between 0 and 1")}
_ONE_SIDED: dict[str, Any] = {"one_sided": True}
_ONE_SIDED_ERROR: dict[str, Any] = {"one_sided": True, "greater_is_better": False}
_OF_ACTIONS: dict[str, Any] = {"needs_classes": False, "one_sided": True, "optional": ()}

_CATALOGUE: dict[str, _Entry] = {
    "accuracy": _ratio(lambda r: ratios.per_row(np.eye(r.count))),
    "cost": _ratio(_Request.money, greater_is_better=False, needs_classes=False),
    "utility": _ratio(_Request.money, needs_classes=False),
    "review_rate": _ratio(_Request.review_rate, greater_is_better=False, **_OF_ACTIONS),
    "spend": _ratio(_Request.spend, is_spend=True, greater_is_better=False, **_OF_ACTIONS),
    "rate": _ratio(_Request.rate, required=("action",), **_OF_ACTIONS),
    "share": _Entry(_Request.share, required=("class", "action"), **_OF_ACTIONS),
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
    "predicted_rate": _of_one_class(lambda tp, fn, fp, tn: ratios.per_row(tp + fp), **_ONE_SIDED),
    "macro_f1": _Entry(lambda _: partial(MeanF1, by_prior=False)),
    "weighted_f1": _Entry(lambda _: partial(MeanF1, by_prior=True)),
    "mcc": _Entry(lambda _: Matthews),
    "kappa": _Entry(lambda r: partial(Kappa, disagreement=1 - np.eye(r.count))),
    "quadratic_kappa": _Entry(lambda r: partial(Kappa, disagreement=r.distances() ** 2)),
}

NAMES = tuple(_CATALOGUE)

_MEANINGS = {
    "accuracy": "The share of right decisions",
    "cost utility": "The mean amount per row, by `costs`; lower or higher is better",
    "review_rate": "The share of rows sent to a person",
    "spend": "The mean spend per row",
    "rate": "The share of rows that get this action",
    "share": "The share of this class among the rows that get this action",
    "net_benefit": "(TP − FP × t / (1 − t)) / rows, of decision-curve analysis at the risk t",
    "balanced_accuracy gmean hmean": "The arithmetic, geometric and harmonic mean of the recalls",
    "qmean": "1 − the root mean square of (1 − recall)",
    "min_recall": "The least recall",
    "micro_f1": "F1 pooled over every class but the default",
    "micro_f1_parambath": "2H / (1 + H − D), where D and H are the shares of rows that are right "
    "in the default class and in the others",
    "f1 fbeta jaccard": "As in scikit-learn, for one class",
    "sokal_sneath": "2 (TP + TN) / (2 (TP + TN) + FP + FN)",
    "precision recall specificity npv fpr fnr predicted_rate": "The usual rates of one class. "
    "Alone, each has a useless optimum, so it needs a constraint",
    "macro_f1 weighted_f1 mcc kappa": "As in scikit-learn",
    "quadratic_kappa": "For grades. Numbers are ranked by value, and text by `classes`",
}


def reference() -> dict[tuple[str, ...], str]:
    """Return the meanings for the manual, by the metrics' names with the arguments they need."""

    def call(name: str) -> str:
        needed = ", ".join(f"{each}=…" for each in _CATALOGUE[name].required)
        return f"{name}({needed})" if needed else name

    return {tuple(map(call, names.split())): meaning for names, meaning in _MEANINGS.items()}


_OF_SCORES = {
    *("roc_auc", "auc", "auroc", "areaunderroc", "pr_auc", "auprc", "areaunderpr"),
    *("average_precision", "log_loss", "logloss", "brier", "brier_score"),
}
_EXAMPLES = {
    "default": "default=other",
    "beta": "beta=2",
    "threshold": "threshold=0.1",
    "action": "action=refuse",
    "class": "class=1, action=approve",
}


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


def needs_classes(metric: str) -> bool:
    """Tell whether it is about decided classes, and so means nothing for named actions."""
    name, arguments = parse_call(metric)
    return name not in _CATALOGUE or _CATALOGUE[name].needs_classes or "automatic" in arguments


def takes_costs(metric: object) -> bool:
    return isinstance(metric, str) and parse_call(metric)[0] in ("cost", "utility")


def _entry(name: str) -> _Entry:
    if name in (*fairness.NAMES, "gap"):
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
        if key == "group":
            raise OptionError("Only a constraint can name a group. Tune for a metric of all rows.")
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
