"""Read constraints such as `precision >= 0.9`. Nothing is evaluated as code."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import combinations
from math import isfinite

from sparkcm.core.errors import OptionError
from sparkcm.core.inputs.actions import Actions
from sparkcm.core.inputs.amounts import Costs
from sparkcm.core.labels import Classes, Label, as_label, find, spelt
from sparkcm.core.metrics import fairness
from sparkcm.core.metrics.by_group import InGroup, MetricGap
from sparkcm.core.metrics.catalogue import choose_metric, takes_costs
from sparkcm.core.metrics.expression import MAX_LENGTH, as_argument, as_call, parse_call
from sparkcm.core.metrics.ratios import RatioMetric
from sparkcm.core.metrics.recalls import RecallMetric
from sparkcm.core.problem.constraint import Constraint
from sparkcm.core.wording import clipped

MAX_CONSTRAINTS = 2_000

_FORM = re.compile(
    r"(?P<name>.+)(?P<sign>>=|<=|≥|≤)\s*(?P<number>[-+]?(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?)\s*(?P<percent>%?)",
    re.DOTALL | re.IGNORECASE | re.ASCII,
)
_GAP = re.compile(r"gap\s*\((?P<metric>.*)\)", re.DOTALL | re.IGNORECASE)


@dataclass(frozen=True)
class ConstraintChoice:
    """A constraint that has been checked as far as it can be before the classes are known."""

    text: str
    name: str
    at_least: bool
    bound: float
    costs: Costs | None

    @property
    def is_gap(self) -> bool:
        """Whether it has the form gap(METRIC)."""
        return bool(_GAP.fullmatch(self.name))

    @property
    def call(self) -> tuple[str, dict[str, str]]:
        """The name and the arguments of its metric, inside any gap."""
        gap = _GAP.fullmatch(self.name)
        return parse_call(gap["metric"] if gap else self.name)

    @property
    def metric(self) -> str:
        """Its metric, without any gap or group."""
        name, arguments = self.call
        if not (self.is_gap or "group" in arguments):
            return self.name
        return as_call(name, {key: x for key, x in arguments.items() if key != "group"})

    @property
    def group(self) -> str | None:
        return self.call[1].get("group")

    @property
    def is_disparity(self) -> bool:
        return self.call[0] in fairness.NAMES

    @property
    def across_groups(self) -> bool:
        return self.is_disparity or self.is_gap or self.group is not None

    @property
    def is_review_cap(self) -> bool:
        """Whether it bounds the review rate from above, overall or in a group."""
        return self.call[0] == "review_rate" and not (self.at_least or self.is_gap)

    def expanded(self, classes: Classes, groups: Sequence[Label]) -> Iterator["ConstraintChoice"]:
        """Turn `class=*` into a constraint on each class, and `group=*` into one on each group."""
        for each in self._for_each("class", classes.shown):
            yield from each._for_each("group", groups)

    def _for_each(self, key: str, labels: Sequence[Label]) -> list["ConstraintChoice"]:
        if self.call[1].get(key) != "*" or "*" in labels or not labels:
            return [self]
        before, sign, after = re.split(rf"""(\b{key}\s*=\s*)['"]?\*['"]?""", self.name, maxsplit=1)
        names = (before + sign + as_argument(spelt(each)) + after for each in labels)
        return [replace(self, name=x, text=x + self.text[len(self.name) :]) for x in names]

    def bind(
        self, classes: Classes, actions: Actions | None = None, groups: Sequence[Label] = ()
    ) -> Constraint:
        bounded = partial(
            Constraint, self.text, self.name, at_least=self.at_least, bound=self.bound
        )
        if self.is_disparity:
            return bounded(fairness.disparity(*self.call, classes))
        metric = choose_metric(self.metric, self.costs).bind(classes, actions)
        if self.is_gap:
            return bounded(MetricGap(metric))
        if isinstance(metric, RatioMetric) and metric.is_automatic and self.at_least:
            metric = replace(metric, if_empty=1.0)  # no automatic decision, and so no wrong one
        if isinstance(metric, RatioMetric) or (isinstance(metric, RecallMetric) and self.at_least):
            if self.group is None:
                return bounded(metric)
            return bounded(InGroup(metric, find(as_label(self.group), groups)))
        raise OptionError(
            f"'{self.text}' cannot be a constraint, since mixing two rules that meet it may break "
            "it. Bound a ratio such as f1, precision or recall(class=…) from either side, or a "
            "mean of recalls from below."
        )


def choose_constraints(texts: Iterable[str] | None, costs: Costs | None) -> list[ConstraintChoice]:
    texts = [texts] if isinstance(texts, str) else list(texts or ())
    if len(texts) > MAX_CONSTRAINTS:
        raise OptionError(
            f"There are {len(texts):,} constraints; the limit is {MAX_CONSTRAINTS:,}."
        )
    chosen = [_parsed(text, costs) for text in texts]
    calls = [(each.is_gap, each.call) for each in chosen]
    for (one, call), (other, other_call) in combinations(zip(chosen, calls, strict=True), 2):
        floor, cap = (one, other) if one.at_least else (other, one)
        if call == other_call and floor.at_least and not cap.at_least and floor.bound > cap.bound:
            raise OptionError(f"'{floor.text}' and '{cap.text}' contradict each other. Fix one.")
    return chosen


def _parsed(text: object, costs: Costs | None) -> ConstraintChoice:
    if isinstance(text, str) and len(text) > MAX_LENGTH:
        raise OptionError(f"A constraint may have at most {MAX_LENGTH:,} characters. Shorten it.")
    form = isinstance(text, str) and _FORM.fullmatch(text.strip())
    if not form or re.search("[<>=≥≤]", re.sub(r"(?s)\(.*\)", "", form["name"])):
        raise OptionError(
            f"Cannot read the constraint {clipped(str(text), 200)!r}. Write METRIC >= NUMBER or "
            "METRIC <= NUMBER, such as 'precision >= 0.9' or 'recall(class=3) >= 0.8'."
        )
    name, at_least = form["name"].strip(), form["sign"] in (">=", "≥")
    bound = float(form["number"]) / (100 if form["percent"] else 1)
    choice = ConstraintChoice(form[0], name, at_least, bound, None)
    choice = replace(choice, costs=costs if takes_costs(choice.metric) else None)
    if choice.is_gap:
        _check_gap(choice)
    if choice.is_disparity:
        _check_disparity(choice)
    else:
        choose_metric(choice.metric, choice.costs)
    is_rate = choice.call[0] not in ("cost", "utility", "spend", "net_benefit")
    if not (0 <= bound <= 1 if is_rate else isfinite(bound)):
        raise OptionError(
            f"The bound in '{choice.text}' is out of range. A rate lies between 0 and 1, so "
            "write 0.9 or 90%."
        )
    return choice


def _check_gap(choice: ConstraintChoice) -> None:
    if choice.is_disparity or choice.group is not None:
        raise OptionError(
            f"'{choice.text}' compares groups twice. Give gap a plain metric, as in gap(precision)."
        )
    if choice.at_least or choice.bound < 0:
        raise OptionError(
            f"'{choice.text}' would force the groups apart. Write <= a number from 0."
        )


def _check_disparity(choice: ConstraintChoice) -> None:
    name, arguments = parse_call(choice.name)
    if strangers := sorted(set(arguments) - {"class"}):
        raise OptionError(f"{name} has no argument '{strangers[0]}'. It takes class.")
    if choice.at_least != (name == "disparate_impact"):
        sign = "<=" if choice.at_least else ">="
        raise OptionError(f"'{choice.text}' would force the groups apart. Bound it with {sign}.")
