"""Read constraints such as `precision >= 0.9`. Nothing is evaluated as code."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from itertools import combinations
from math import isfinite

from sparkcm.core.errors import OptionError
from sparkcm.core.inputs.actions import Actions
from sparkcm.core.inputs.amounts import Costs
from sparkcm.core.labels import Classes, spelt
from sparkcm.core.metrics import fairness
from sparkcm.core.metrics.catalogue import choose_metric, takes_costs
from sparkcm.core.metrics.expression import MAX_LENGTH, parse_call
from sparkcm.core.metrics.ratios import RatioMetric
from sparkcm.core.metrics.recalls import RecallMetric
from sparkcm.core.problem.constraint import Constraint
from sparkcm.core.wording import clipped

MAX_CONSTRAINTS = 2_000

_FORM = re.compile(
    r"(?P<name>.+)(?P<sign>>=|<=|≥|≤)\s*(?P<number>[-+]?(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?)\s*(?P<percent>%?)",
    re.DOTALL | re.IGNORECASE | re.ASCII,
)


@dataclass(frozen=True)
class ConstraintChoice:
    """A constraint that has been checked as far as it can be before the classes are known."""

    text: str
    name: str
    at_least: bool
    bound: float
    costs: Costs | None

    @property
    def across_groups(self) -> bool:
        return parse_call(self.name)[0] in fairness.NAMES

    @property
    def is_review_cap(self) -> bool:
        """Whether it bounds the review rate from above."""
        return parse_call(self.name)[0] == "review_rate" and not self.at_least

    def for_each_class(self, classes: Classes) -> list["ConstraintChoice"]:
        """Expand `class=*` into a constraint on each class, unless one has that name."""
        if parse_call(self.name)[1].get("class") != "*" or "*" in classes.shown:
            return [self]
        choices = []
        for label in map(spelt, classes.shown):
            quoted = (
                label if re.fullmatch(r"[\w.-]+", label) else "'" + label.replace("'", "''") + "'"
            )
            before, after = re.split(r"""['"]?\*['"]?""", self.name, maxsplit=1)
            name = before + quoted + after
            choices.append(replace(self, name=name, text=name + self.text[len(self.name) :]))
        return choices

    def bind(self, classes: Classes, actions: Actions | None = None) -> Constraint:
        if self.across_groups:
            gap = fairness.disparity(*parse_call(self.name), classes)
            return Constraint(self.text, self.name, gap, self.at_least, self.bound)
        metric = choose_metric(self.name, self.costs).bind(classes, actions)
        if isinstance(metric, RatioMetric) and metric.is_automatic and self.at_least:
            metric = replace(metric, if_empty=1.0)  # no automatic decision, and so no wrong one
        if isinstance(metric, RatioMetric) or (isinstance(metric, RecallMetric) and self.at_least):
            return Constraint(self.text, self.name, metric, self.at_least, self.bound)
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
    calls = [parse_call(each.name) for each in chosen]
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
    choice = ConstraintChoice(form[0], name, at_least, bound, costs if takes_costs(name) else None)
    if choice.across_groups:
        _check_disparity(choice)
    else:
        choose_metric(name, choice.costs)
    is_rate = not (takes_costs(name) or parse_call(name)[0] == "net_benefit")
    if not (0 <= bound <= 1 if is_rate else isfinite(bound)):
        raise OptionError(
            f"The bound in '{choice.text}' is out of range. A rate lies between 0 and 1, so "
            "write 0.9 or 90%."
        )
    return choice


def _check_disparity(choice: ConstraintChoice) -> None:
    name, arguments = parse_call(choice.name)
    if strangers := sorted(set(arguments) - {"class"}):
        raise OptionError(f"{name} has no argument '{strangers[0]}'. It takes class.")
    if choice.at_least != (name == "disparate_impact"):
        sign = "<=" if choice.at_least else ">="
        raise OptionError(f"'{choice.text}' would force the groups apart. Bound it with {sign}.")
