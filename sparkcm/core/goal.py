"""What the user asked for, and the checks that it hangs together."""

from collections.abc import Iterable
from dataclasses import dataclass
from numbers import Real
from typing import Any

from sparkcm.core.constraints.confidence import require_coverable
from sparkcm.core.constraints.constraint import Constraint
from sparkcm.core.constraints.parsing import ConstraintChoice, choose_constraints
from sparkcm.core.errors import OptionError
from sparkcm.core.labels import Classes
from sparkcm.core.metrics.base import Metric
from sparkcm.core.metrics.catalogue import (
    Costs,
    MetricChoice,
    choose_metric,
    require_costs_for_all,
    takes_costs,
)
from sparkcm.core.metrics.expression import parse_call
from sparkcm.core.scores.class_counts import ClassCounts
from sparkcm.core.solvers.choice import Solver, check_solver_name, choose_solver

GROUP_RULES = ("shared", "per_group")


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

    @staticmethod
    def of(
        metric: str | Metric | None,
        costs: Costs | None = None,
        constraints: Iterable[str] | None = None,
    ) -> "Goal":
        chosen = tuple(choose_constraints(constraints, costs))
        only_bounded = any(each.costs is not None for each in chosen) and not takes_costs(metric)
        return Goal(choose_metric(metric, None if only_bounded else costs), chosen, costs=costs)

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
        }

    def check(self, has_groups: bool, has_learner: bool) -> "Goal":
        """All that can be checked before a row is read."""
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
        if self.confidence is not None:
            self._check_confidence(self.confidence)
        return self

    def resolve(self, classes: Classes) -> tuple[Metric, list[Constraint], Solver]:
        """With constraints, the solver is the one for the unconstrained optimum."""
        metric = self.metric.bind(classes)
        constraints = [each.bind(classes) for each in self.constraints]
        if self.costs:
            names = [each.name for each in self.constraints if each.costs] or [self.metric.text]
            are_gains = parse_call(names[0])[0] == "utility"
            require_costs_for_all(self.costs, classes, are_gains)
        if self.confidence is not None:
            if len(classes) > 2:
                raise OptionError(
                    f"confidence covers two classes, and there are {len(classes)}. Unset it."
                )
            for constraint in constraints:
                require_coverable(constraint)
        name = "auto" if self.is_constrained and self.solver == "frank_wolfe" else self.solver
        want_mixture = bool(self.randomized) and not self.is_constrained
        return metric, constraints, choose_solver(name, metric, len(classes), want_mixture)

    def constrained_solver(self, classes: int) -> str:
        if self.solver != "auto":
            return self.solver
        return (
            "threshold" if classes == 2 and not (self.per_group or self.may_mix) else "frank_wolfe"
        )

    def refuse_weights(self, class_counts: ClassCounts) -> None:
        if self.confidence is not None and class_counts.is_weighted:
            raise OptionError(
                "confidence rests on counts of rows, so it takes no weights. Unset one."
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
        if self.by_group or self.may_mix:
            raise OptionError(
                "confidence covers one threshold for all rows. It cannot cover group constraints, "
                "a rule for each group or a mixture."
            )
