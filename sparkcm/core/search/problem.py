"""The problem that a search solves: scored rows, a metric, and any constraints."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Protocol, TypeVar, cast

from sparkcm.core.arrays import Floats
from sparkcm.core.errors import DataError
from sparkcm.core.inputs.actions import Actions
from sparkcm.core.labels import Classes
from sparkcm.core.metrics.base import Metric
from sparkcm.core.notices import Notice
from sparkcm.core.problem.constraint import Constraint
from sparkcm.core.problem.goal import Goal
from sparkcm.core.rules.policy import Policy
from sparkcm.core.rules.pricing import Pricing
from sparkcm.core.scores.curve import Bins
from sparkcm.core.scores.diagnosis import Diagnosis, misfit_advice
from sparkcm.core.scores.source import Scores
from sparkcm.core.scores.tempering import Tempering
from sparkcm.core.search.search import Search, choose_search
from sparkcm.core.search.solution import Solution
from sparkcm.core.search.unconstrained.oracle_problem import OracleProblem

T = TypeVar("T")


@dataclass
class TuningRows:
    """The scores, and all that the searches on them have worked out so far."""

    scores: Scores
    goal: Goal
    metric: Metric  # the goal's own
    order_given: bool  # by the user, for the classes
    trusted: bool  # the scores are our own learner's, so their order is not in doubt
    plain_searches: "Searches"  # those without constraints, from which others start
    notices: list[Notice] = field(default_factory=list)
    baseline: Floats | None = None  # the most probable class's matrix, if it was counted
    calibration: Floats | None = None  # the sums behind the report's chart
    tempering: Tempering | None = None
    bins: Bins | None = None  # of two classes
    asking: OracleProblem | None = None  # if a solver has asked an oracle for plain counts
    unconstrained: Solution | None = None  # the best rule without constraints, if there is one
    progress: list[dict[str, float]] = field(default_factory=list)
    mixture_value: float | None = None  # of a better mixture, where none was allowed
    _made: dict[Callable[["TuningRows"], Any], Any] = field(default_factory=dict)

    @cached_property
    def actions(self) -> Actions:
        """What can be done with a row."""
        return self.goal.actions(self.scores.classes)

    @property
    def groups(self) -> int:
        """How many groups are counted apart."""
        return len(self.scores.groups) if self.goal.by_group else 1

    def once(self, make: Callable[["TuningRows"], T]) -> T:
        """Return `make(self)`, which is worked out only the first time."""
        if make not in self._made:
            self._made[make] = make(self)
        return cast(T, self._made[make])

    def apply_diagnosis(self, diagnosis: Diagnosis) -> None:
        """Refuse scores that do not fit the classes, and keep the warnings about them."""
        self.notices.extend(diagnosis.notices)
        if diagnosis.fault and not self.trusted:
            raise DataError(diagnosis.fault)
        if diagnosis.misfit is None or self.trusted:
            return
        if self.scores.one_score or not self.order_given:
            raise DataError(f"{diagnosis.misfit} {misfit_advice(self.scores.one_score)}")
        self.notices.append(Notice("class_order", f"{diagnosis.misfit} Check `classes`."))


class Method(Protocol):
    """A search under constraints that remembers what it has counted, so asking again is cheap."""

    def best(
        self, metric: Metric, constraints: Sequence[Constraint], may_mix: bool
    ) -> Solution | None:
        """Return the best rule that it finds, or None if none meets the constraints."""


@dataclass(frozen=True)
class ByMethod:
    """A way to solve every problem on the same rows by one `Method`."""

    make: Callable[[TuningRows], Method]
    is_exact: Callable[["Problem"], bool] = lambda problem: False  # then None proves infeasibility
    price: Callable[[TuningRows, Solution], Pricing] | None = None

    def __call__(self, problem: "Problem") -> Solution | None:
        method = problem.rows.once(self.make)
        return method.best(problem.metric, problem.constraints, problem.may_mix)


Searches = Sequence[Search["Problem", Solution | None]]


@dataclass(frozen=True, eq=False)
class Problem:
    """The best rule for `metric` under `constraints` is wanted."""

    goal: Goal
    classes: Classes
    metric: Metric
    constraints: Sequence[Constraint]
    may_mix: bool
    searches: Searches  # those that may solve it
    solver: str = "auto"
    tuning_rows: TuningRows | None = None  # None while only the options are being checked

    @property
    def rows(self) -> TuningRows:
        """The rows to search on."""
        assert self.tuning_rows is not None
        return self.tuning_rows

    @property
    def is_ordered(self) -> bool:
        """Whether one score is to be cut into more than two classes."""
        return len(self.classes) > 2 and self.tuning_rows is not None and self.rows.scores.one_score

    @property
    def search(self) -> Search["Problem", Solution | None]:
        """The search that solves it. Raises `OptionError` if a named one does not apply."""
        about = f"{self.metric.name} with {len(self.classes)} classes"
        return choose_search(self.searches, self, self.solver, about)

    @property
    def method(self) -> Method | None:
        """What its search keeps between problems, if anything."""
        solve = self.search.solve
        return self.rows.once(solve.make) if isinstance(solve, ByMethod) else None

    @property
    def is_exact(self) -> bool:
        """Whether a search that finds nothing proves that there is nothing."""
        solve = self.search.solve
        return isinstance(solve, ByMethod) and solve.is_exact(self)

    def solve(self) -> Solution | None:
        """Run its search, and name that in the solution."""
        search = self.search
        found = search.solve(self)
        return found and replace(found, solver=search.name)

    def best(
        self, metric: Metric, constraints: Sequence[Constraint], may_mix: bool
    ) -> Solution | None:
        """Solve another problem on the same rows."""
        return replace(self, metric=metric, constraints=constraints, may_mix=may_mix).solve()

    def policy(self, found: Solution) -> Policy:
        """Return all that decides: the solution, with its classes, groups and any prices."""
        solve, groups = self.search.solve, self.rows.scores.groups if self.goal.per_group else ()
        price = solve.price if isinstance(solve, ByMethod) else None
        return Policy(
            self.classes, found.mixtures, groups, price(self.rows, found) if price else None
        )
