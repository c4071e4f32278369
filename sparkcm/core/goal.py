"""What the user asked for, and the checks that it hangs together."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from numbers import Integral, Real
from typing import Any

from sparkcm.core.actions import Actions, Review, cost_table
from sparkcm.core.amounts import Amount, Costs, amounts_in, columns_in, parse_amount
from sparkcm.core.constraints.constraint import Constraint
from sparkcm.core.constraints.parsing import ConstraintChoice, choose_constraints
from sparkcm.core.errors import OptionError
from sparkcm.core.labels import Classes, as_label
from sparkcm.core.metrics.base import Metric
from sparkcm.core.metrics.catalogue import (
    MetricChoice,
    choose_metric,
    require_costs_for_all,
    takes_costs,
)
from sparkcm.core.metrics.expression import parse_call
from sparkcm.core.metrics.ratios import RatioMetric
from sparkcm.core.priors import Priors, check_priors
from sparkcm.core.solvers.choice import Solver, check_solver_name, choose_solver

GROUP_RULES = ("shared", "per_group")


def check_seed(seed: object) -> int:
    """The seed, if NumPy and the row hashes can both take it."""
    if not (isinstance(seed, Integral) and 0 <= int(seed) < 2**63):
        raise OptionError(f"seed must be a whole number of at least 0, not {seed!r}.")
    return int(seed)


@dataclass(frozen=True)
class Goal:
    metric: MetricChoice
    constraints: tuple[ConstraintChoice, ...] = ()
    solver: str = "auto"
    randomized: bool | None = None
    group_rule: str | None = None
    confidence: float | None = None
    seed: int = 0
    costs: Costs | None = None
    cut: float | None = None  # for `weighted_refit`: the δ that these scores were fitted for
    review: Review | None = None
    priors: Priors | None = None

    @staticmethod
    def of(
        metric: str | Metric | None,
        costs: Costs | None = None,
        constraints: Iterable[str] | None = None,
        review_cost: float | str | None = None,
        review_accuracy: float | None = None,
        reviews: bool = False,
    ) -> "Goal":
        """`reviews` is for judging a rule that does, whatever the metric."""
        chosen = tuple(choose_constraints(constraints, costs))
        only_bounded = any(each.costs is not None for each in chosen) and not takes_costs(metric)
        goal = Goal(choose_metric(metric, None if only_bounded else costs), chosen, costs=costs)
        if not (reviews or review_cost is not None or goal.names("review_rate")):
            if review_accuracy is not None:
                raise OptionError(
                    "review_accuracy is set, but nothing turns review on. Add a constraint such as "
                    "'review_rate <= 3%', or set review_cost."
                )
            return goal
        accuracy = 1.0 if review_accuracy is None else review_accuracy
        if not (isinstance(accuracy, Real) and 0 < accuracy <= 1):
            raise OptionError(f"review_accuracy must be above 0 and at most 1, not {accuracy!r}.")
        cost = parse_amount(0 if review_cost is None else review_cost, "review_cost")
        return replace(goal, review=Review(cost, float(accuracy)))

    def reviewed_by(self, review: Review | None) -> "Goal":
        """The goal for another rule's reviewers. If they have no price, they cost what ours do."""
        if review is None:
            return self
        if self.review and review.cost == Amount():
            review = replace(review, cost=self.review.cost)
        return replace(self, review=review)

    def names(self, metric: str) -> bool:
        """Is it the metric, or that of a constraint?"""
        return any(re.match(rf"{metric}\b", x.lower().replace("-", "_")) for x in self._texts)

    def columns(self, first: Iterable[str] = ()) -> tuple[str, ...]:
        """Those that amounts are read from, after the `first`, which are a rule's own."""
        fee = [self.review.cost] if self.review and self.costs is not None else []
        return columns_in([*amounts_in(self.costs), *fee], first)

    @property
    def is_wide(self) -> bool:
        """Has it review, or amounts from columns?"""
        return self.review is not None or bool(self.columns())

    @property
    def are_gains(self) -> bool:
        return self.names("utility") and not self.names("cost")

    @property
    def _is_for_money(self) -> bool:
        return bool(re.match(r"(cost|utility)\b", self.metric.text.lower()))

    @property
    def _texts(self) -> list[str]:
        return [self.metric.text, *(each.name for each in self.constraints)]

    @property
    def per_group(self) -> bool:
        return self.group_rule == "per_group"

    @property
    def by_group(self) -> bool:
        """Does tuning count each group apart?"""
        return self.per_group or any(each.across_groups for each in self.constraints)

    @property
    def is_constrained(self) -> bool:
        return self.per_group or bool(self.constraints)

    @property
    def may_mix(self) -> bool:
        return self.solver.startswith("frank_wolfe") if self.randomized is None else self.randomized

    def params(self) -> dict[str, Any]:
        """For a report, under the names of the stages' Params."""
        return {
            "metric": self.metric.text,
            "constraints": [each.text for each in self.constraints],
            "solver": self.solver,
            "randomized": self.randomized,
            "groupRule": self.group_rule,
            "confidence": self.confidence,
            "seed": self.seed,
            "priors": self.priors and [[as_label(x), float(y)] for x, y in self.priors.items()],
            "reviewAccuracy": self.review and self.review.accuracy,
        }

    def check(self, has_groups: bool, has_learner: bool) -> "Goal":
        """All that can be checked before a row is read."""
        check_seed(self.seed)
        check_solver_name(self.solver)
        if self.randomized not in (None, True, False):
            raise OptionError(f"randomized must be True or False, not {self.randomized!r}.")
        if self.solver == "weighted_refit" and not has_learner:
            raise OptionError(
                "The solver weighted_refit fits the learner again and again, so it needs "
                "TunedClassifier or `sparkcm train`. For scores that you have, use 'threshold'."
            )
        if self.is_constrained and self.solver not in (
            "auto",
            "threshold",
            "frank_wolfe",
            "smoothed",
        ):
            raise OptionError(
                f"The solver {self.solver} takes no constraints and no rule for each group. "
                "Use 'auto'."
            )
        self._check_groups(has_groups)
        check_priors(self.priors)
        if self.is_wide:
            self._check_actions()
        if self.confidence is not None:
            self._check_confidence(self.confidence)
        return self

    def actions(self, classes: Classes, first: Iterable[str] = ()) -> Actions:
        columns = self.columns(first)
        if self.costs is None and self.review is None and not columns:
            return Actions.plain(len(classes))
        review = self.review
        if review and self.costs is None:
            review = Review(accuracy=review.accuracy)
        return Actions.of(cost_table(self.costs, classes, columns), columns, review, self.are_gains)

    def bind(self, classes: Classes, actions: Actions) -> tuple[Metric, list[Constraint]]:
        choices = (one for each in self.constraints for one in each.for_each_class(classes))
        return self.metric.bind(classes, actions), [x.bind(classes, actions) for x in choices]

    def plain_metric(self, classes: Classes) -> Metric:
        """The nearest metric that needs neither review nor amounts, for choices made on the way."""
        if not self.is_wide:
            return self.metric.bind(classes)
        if self.metric.one_sided:
            return choose_metric("accuracy").bind(classes)
        if self.costs and self._is_for_money and columns_in(amounts_in(self.costs)):
            return choose_metric("balanced_accuracy").bind(classes)
        return self.metric.bind(classes)

    def resolve(self, classes: Classes) -> tuple[Metric, list[Constraint], Solver]:
        """With constraints, the solver is the one for the unconstrained optimum."""
        actions = self.actions(classes)
        metric, constraints = self.bind(classes, actions)
        if self.costs:
            require_costs_for_all(self.costs, classes, self.are_gains)
        for each in constraints if self.confidence is not None and actions.columns else ():
            if isinstance(each.metric, RatioMetric) and each.metric.is_money:
                raise OptionError(
                    f"confidence cannot cover '{each.text}', since amounts from columns have no "
                    "bound. Unset it, and read the report's interval."
                )
        name = "auto" if self.is_constrained and self.solver == "frank_wolfe" else self.solver
        want_mixture = bool(self.randomized) and not self.is_constrained
        return metric, constraints, choose_solver(name, metric, len(classes), want_mixture)

    def constrained_solver(self, classes: int) -> str:
        if self.solver != "auto":
            return self.solver
        return (
            "threshold" if classes == 2 and not (self.per_group or self.may_mix) else "frank_wolfe"
        )

    def _check_groups(self, has_groups: bool) -> None:
        if self.group_rule not in (None, *GROUP_RULES):
            raise OptionError(
                f"groupRule must be 'shared' or 'per_group', not {self.group_rule!r}."
            )
        if (self.by_group or self.group_rule) and not has_groups:
            raise OptionError(
                "Group constraints and groupRule need to know each row's group. Set groupCol "
                "(groups in `tune`, --group on the command line)."
            )
        if self.by_group and self.group_rule is None:
            raise OptionError(
                "Group constraints need groupRule (group_rule in `tune`, --group-rule on the "
                "command line): 'shared' for one rule that never sees the group, or 'per_group' "
                "for a rule in each group, which is unlawful in some uses."
            )

    def _check_confidence(self, confidence: object) -> None:
        if not (isinstance(confidence, Real) and 0.5 <= float(confidence) < 1):
            raise OptionError(
                f"confidence must be from 0.5 to below 1, such as 0.95, not {confidence!r}."
            )
        if not self.constraints:
            raise OptionError(
                "confidence is the chance that the constraints hold, and there are none."
            )

    def _check_actions(self) -> None:
        if self.solver != "auto":
            raise OptionError(
                f"The solver {self.solver} takes no review and no amounts from columns. Use 'auto'."
            )
        if self.review is None or re.match("review.rate", self.metric.text.lower()):
            return
        is_capped = any(
            parse_call(x.name)[0] == "review_rate" and not x.at_least for x in self.constraints
        )
        if not is_capped and (
            self.costs is None or not any(self.review.cost.terms(self.columns()))
        ):
            raise OptionError(
                "Nothing limits review, so every row would be sent to it. Add a constraint such as "
                "'review_rate <= 3%'; or tune for cost, with a review_cost above 0."
            )
