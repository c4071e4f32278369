"""What every kind of run offers."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING

from sparkcm.core.actions import Actions
from sparkcm.core.arrays import Floats
from sparkcm.core.constraints.constraint import Constraint
from sparkcm.core.constraints.delivery import Delivery
from sparkcm.core.errors import DataError
from sparkcm.core.goal import Goal
from sparkcm.core.metrics.base import Metric
from sparkcm.core.notices import Notice
from sparkcm.core.reports.data import Findings
from sparkcm.core.reports.optimism import Optimism
from sparkcm.core.rules.policy import Policy
from sparkcm.core.scores.diagnosis import Diagnosis, misfit_advice
from sparkcm.core.scores.source import Scores
from sparkcm.core.scores.tempering import Tempering

if TYPE_CHECKING:
    from sparkcm.core.constraints.conflict import Search


@dataclass
class Run(ABC):
    scores: Scores
    goal: Goal
    metric: Metric
    constraints: list[Constraint]
    order_given: bool
    trusted: bool  # the scores are our own learner's, so their order is not in doubt
    notices: list[Notice] = field(default_factory=list)
    baseline: Floats | None = None  # the most probable class's matrix, if it was counted
    calibration: Floats | None = None
    tempering: Tempering | None = None  # if a solver fitted one

    @property
    @abstractmethod
    def solver_name(self) -> str: ...

    @abstractmethod
    def search(self) -> "Search":
        """Under constraints. `free` has been asked for first."""

    def is_exact(self, may_mix: bool) -> bool:
        """Does a search that finds nothing prove that there is nothing?"""
        return False

    def free(self) -> Delivery | None:
        """The best rule without the constraints; None where that would only be a search too."""
        return None

    @cached_property
    def actions(self) -> Actions:
        return self.goal.actions(self.scores.classes)

    @property
    def groups(self) -> int:
        """How many are counted apart."""
        return len(self.scores.groups) if self.goal.by_group else 1

    def policy(self, found: Delivery) -> Policy:
        groups = self.scores.groups if self.goal.per_group else ()
        return Policy(self.scores.classes, found.mixtures, groups)

    def findings(self) -> Findings:
        return Findings(mixture_value=None, unconstrained_value=None, trade_off=None, progress=None)

    def optimism(self, policy: Policy) -> Optimism:
        return Optimism()

    def heed(self, diagnosis: Diagnosis) -> None:
        self.notices.extend(diagnosis.notices)
        if diagnosis.fault and not self.trusted:
            raise DataError(diagnosis.fault)
        if diagnosis.misfit is None or self.trusted:
            return
        if self.scores.one_score or not self.order_given:
            raise DataError(f"{diagnosis.misfit} {misfit_advice(self.scores.one_score)}")
        self.notices.append(Notice("class_order", f"{diagnosis.misfit} Check `classes`."))
