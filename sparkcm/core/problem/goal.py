"""What the user asked for, and the checks that it hangs together."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from sparkcm.core.errors import OptionError, listing
from sparkcm.core.inputs import cost_tables
from sparkcm.core.inputs.actions import Actions, Review
from sparkcm.core.inputs.amounts import (
    Amount,
    Costs,
    Spend,
    amounts_in,
    amounts_spent,
    columns_in,
    parse_amount,
)
from sparkcm.core.inputs.priors import Priors
from sparkcm.core.labels import Classes, Label, spelt
from sparkcm.core.metrics.base import Metric
from sparkcm.core.metrics.by_group import InGroup, MetricGap, pooled_form
from sparkcm.core.metrics.catalogue import (
    MetricChoice,
    choose_metric,
    needs_classes,
    takes_costs,
)
from sparkcm.core.metrics.label_sets import SetMetric, bind_set_metric, choose_set_metric
from sparkcm.core.metrics.ratios import RatioMetric
from sparkcm.core.problem.constraint import Constraint
from sparkcm.core.problem.constraint_parsing import ConstraintChoice, choose_constraints
from sparkcm.core.problem.label_bounds import LabelBound, label_bound, require_covered


@dataclass(frozen=True)
class Goal:
    """What to tune for. `Spec` fills the fields that have the names of its own options."""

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
    top: int | None = None
    other: Label | None = None  # the class that means "none of the above"
    has_sets: bool = False  # each row has a set of labels
    named: Classes | None = None  # the actions, where those are not the classes
    spend: Spend | None = None
    adopted: float | None = None  # a threshold that is taken with no search

    @staticmethod
    def of(
        metric: str | Metric | None,
        costs: Costs | None = None,
        constraints: Iterable[str] | None = None,
        review_cost: float | str | None = None,
        review_accuracy: float | None = None,
        reviews: bool = False,
        has_sets: bool = False,
        actions: Sequence[str] | None = None,
        spend: Spend | None = None,
    ) -> "Goal":
        """Parse the metric and the constraints. Set `reviews` to judge a rule that does review."""
        chosen = tuple(choose_constraints(constraints, costs))
        if has_sets:
            choice, chosen = choose_set_metric(metric, costs), tuple(map(require_covered, chosen))
        else:
            has_other_use = actions is not None or any(x.costs is not None for x in chosen)
            choice = choose_metric(
                metric, costs if takes_costs(metric) or not has_other_use else None
            )
        named = cost_tables.named_actions(actions)
        goal = Goal(choice, chosen, costs=costs, has_sets=has_sets, named=named, spend=spend)
        if named:
            goal._check_named()
        if not (reviews or review_cost is not None or goal.names("review_rate")):
            if review_accuracy is not None:
                raise OptionError(
                    "review_accuracy is set, but nothing turns review on. Add a constraint such as "
                    "'review_rate <= 3%', or set review_cost."
                )
            return goal
        accuracy = 1.0 if review_accuracy is None else review_accuracy
        cost = parse_amount(0 if review_cost is None else review_cost, "review_cost")
        return replace(goal, review=Review(cost, float(accuracy)))

    def reviewed_by(self, review: Review | None) -> "Goal":
        """Return the goal for another rule's reviewers.

        If they have no price, they cost what ours do.
        """
        if review is None:
            return self
        if self.review and review.cost == Amount():
            review = replace(review, cost=self.review.cost)
        return replace(self, review=review)

    def names(self, metric: str) -> bool:
        """Tell whether it is the goal's metric, or that of a constraint."""
        return any(re.match(rf"{metric}\b", x.lower().replace("-", "_")) for x in self._texts)

    def columns(self, first: Iterable[str] = ()) -> tuple[str, ...]:
        """List the columns of amounts, after the `first`, which are a rule's own."""
        fee = [self.review.cost] if self.review and self.costs is not None else []
        return columns_in([*amounts_in(self.costs), *fee, *amounts_spent(self.spend)], first)

    @property
    def is_wide(self) -> bool:
        """Whether it has review, named actions, or amounts from columns."""
        return self.review is not None or bool(self.named or self.columns())

    @property
    def without_idle_spend(self) -> "Goal":
        """The goal without a spend that nothing bounds, where that lets an exact search apply."""
        bare = replace(self, spend=None)
        return self if bare.is_wide or not self.is_wide or self.names("spend") else bare

    @property
    def are_gains(self) -> bool:
        return self.names("utility") and not self.names("cost")

    @property
    def _is_for_money(self) -> bool:
        return bool(re.match(r"(cost|utility)\b", self.metric.text.lower()))

    @property
    def _texts(self) -> list[str]:
        return [self.metric.text, *(each.metric for each in self.constraints)]

    @property
    def per_group(self) -> bool:
        return self.group_rule == "per_group"

    @property
    def by_group(self) -> bool:
        """Whether tuning counts each group apart."""
        return self.per_group or any(each.across_groups for each in self.constraints)

    @property
    def is_constrained(self) -> bool:
        return self.per_group or bool(self.constraints)

    @property
    def may_mix(self) -> bool:
        return self.solver.startswith("frank_wolfe") if self.randomized is None else self.randomized

    def check(self, has_groups: bool, has_learner: bool) -> "Goal":
        """Refuse options that do not go together. It needs no rows."""
        if self.solver == "weighted_refit" and not has_learner:
            raise OptionError(
                "The solver weighted_refit fits the learner again and again, so it needs "
                "TunedClassifier or `sparkcm train`. For scores that you have, use 'threshold'."
            )
        takes_constraints = self.solver in ("auto", "threshold", "frank_wolfe", "smoothed")
        if self.is_constrained and not (takes_constraints or self.has_sets):
            raise OptionError(
                f"The solver {self.solver} takes no constraints and no rule for each group. "
                "Use 'auto'."
            )
        self._check_groups(has_groups)
        if self.has_sets:
            self._check_sets()
        if self.is_wide:
            self._check_actions()
        if self.confidence is not None and not self.constraints:
            raise OptionError(
                "confidence is the probability that the constraints hold, and there are none."
            )
        return self

    def actions(self, classes: Classes, first: Iterable[str] = ()) -> Actions:
        columns, review = self.columns(first), self.review
        if review and self.costs is None:
            review = Review(accuracy=review.accuracy)
        actions = Actions.plain(len(classes))
        if self.costs is not None or review or columns:
            table = cost_tables.cost_table(self.costs, classes, columns, self.named)
            actions = Actions.of(table, columns, review, self.are_gains, self.named)
        if self.spend is None:
            return actions
        spend = cost_tables.spend_table(self.spend, self.named or classes, bool(review), columns)
        return replace(actions, spend=spend)

    def choices(self, classes: Classes, groups: Sequence[Label]) -> list[ConstraintChoice]:
        """List the constraints, with one for each class or group where they say *."""
        return [one for each in self.constraints for one in each.expanded(classes, groups)]

    def bind(
        self, classes: Classes, actions: Actions, groups: Sequence[Label] = ()
    ) -> tuple[Metric, list[Constraint]]:
        constraints = [x.bind(classes, actions, groups) for x in self.choices(classes, groups)]
        return self.metric.bind(classes, actions), constraints

    def plain_metric(self, classes: Classes) -> Metric:
        """Return the nearest metric that needs neither review nor amounts, for choices made on the
        way.
        """
        if not self.is_wide:
            return self.metric.bind(classes, self.actions(classes) if self.spend else None)
        if self.named:
            return choose_metric("balanced_accuracy").bind(classes)
        if self.metric.one_sided:
            return choose_metric("accuracy").bind(classes)
        if self.costs and self._is_for_money and columns_in(amounts_in(self.costs)):
            return choose_metric("balanced_accuracy").bind(classes)
        return self.metric.bind(classes)

    def resolve(
        self, classes: Classes, groups: Sequence[Label] = ()
    ) -> tuple[Metric, list[Constraint]]:
        """Bind the metric and the constraints for tuning, and check what needs the rows."""
        actions = self.actions(classes)
        metric, constraints = self.bind(classes, actions, groups)
        if self.costs and self.named:
            cost_tables.require_costs_for_actions(self.costs, classes, self.named)
        elif self.costs:
            cost_tables.require_costs_for_classes(self.costs, classes, self.are_gains)
        for each in constraints:
            if groups and isinstance(each.metric, InGroup) and each.metric.group is None:
                raise OptionError(
                    f"'{each.text}' names a group that no tuning row has. The groups are: "
                    f"{listing(map(spelt, groups))}."
                )
            if self.confidence is not None:
                _require_coverable(each, bool(actions.columns))
        return metric, constraints

    def bind_sets(self, labels: Classes) -> tuple[SetMetric, list[LabelBound]]:
        """Bind the metric and the constraints to the labels of rows that have sets of them."""
        if self.top and self.top > len(labels):
            raise OptionError(f"top is {self.top}, and there are {len(labels)} labels. Lower it.")
        metric = bind_set_metric(self.metric.text, labels, self.costs, self.review)
        return metric, [label_bound(each, labels) for each in self.constraints]

    def _check_sets(self) -> None:
        is_of_rows = self.metric.text in ("sample_f1", "subset_accuracy")
        clashes = {
            ("top", "review"): self.top and self.review,
            ("top", "confidence"): self.top and self.confidence,
            ("top", "priors"): self.top and self.priors,
            ("top", "group_rule"): self.top and self.by_group,
            ("review", "confidence"): self.review and self.confidence,
            ("review", "priors"): self.review and self.priors,
            ("review", "an amount from a column"): self.review and self.review.cost.factors,
            (self.metric.text, "priors"): is_of_rows and self.priors,
        }
        for (one, other), is_clash in clashes.items():
            if is_clash:
                raise OptionError(
                    f"With several labels a row, {one} does not go with {other}. Leave one out."
                )

    def _check_groups(self, has_groups: bool) -> None:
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

    def _check_named(self) -> None:
        if self.costs is None:
            raise OptionError(
                "actions needs costs, to say what each is worth for each class: "
                "{true label: {action: amount}}, or --cost TRUE ACTION AMOUNT."
            )
        for text in filter(needs_classes, self._texts):
            raise OptionError(
                f"{text} is about the classes that are decided, and these decisions are actions. "
                "Use cost, utility, spend, rate(action=…) or share(class=…, action=…)."
            )

    def _check_actions(self) -> None:
        if self.solver != "auto":
            raise OptionError(
                f"The solver {self.solver} takes no review, no named actions and no amounts from "
                "columns. Use 'auto'."
            )
        if self.review is None or re.match("review.rate", self.metric.text.lower()):
            return
        is_capped = any(each.is_review_cap for each in self.constraints)
        if not is_capped and (
            self.costs is None or not any(self.review.cost.terms(self.columns()))
        ):
            raise OptionError(
                "Nothing limits review, so every row would be sent to it. Add a constraint such as "
                "'review_rate <= 3%'; or tune for cost, with a review_cost above 0."
            )


def _require_coverable(constraint: Constraint, has_amounts: bool) -> None:
    metric, cause = pooled_form(constraint.metric), None
    if isinstance(metric, RatioMetric) and has_amounts and (metric.is_money or metric.is_spend):
        cause = "amounts from columns have no bound"
    elif isinstance(constraint.metric, MetricGap):
        is_share = isinstance(metric, RatioMetric) and metric.is_rate
        cause = None if is_share else "the metric is not a share of some rows"
    if cause:
        raise OptionError(
            f"confidence cannot cover '{constraint.text}', since {cause}. Unset it, and read the "
            "report's interval."
        )
