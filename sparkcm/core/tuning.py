"""From scores to a rule: the steps that are the same in memory and on Spark."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Protocol

from sparkcm.core.arrays import Floats, tally
from sparkcm.core.atoms import most_probable
from sparkcm.core.blocks import Block
from sparkcm.core.census import Census
from sparkcm.core.curve import Curve
from sparkcm.core.diagnosis import Diagnosis, diagnose_curve, diagnose_probabilities, misfit_advice
from sparkcm.core.errors import DataError, OptionError
from sparkcm.core.labels import Classes
from sparkcm.core.metrics.base import Metric
from sparkcm.core.metrics.catalogue import MetricChoice
from sparkcm.core.notices import Notice
from sparkcm.core.oracle import ArrayOracle, Ledger, Oracle
from sparkcm.core.rule import Rule
from sparkcm.core.solvers.choice import Solver, check_solver_name, choose_solver
from sparkcm.core.solvers.problem import Mixture, Problem
from sparkcm.core.solvers.threshold import threshold


@dataclass(frozen=True, eq=False)
class Sample:
    """Rows on the driver, weighted to stand for all rows."""

    block: Block
    is_whole: bool


class Scores(Protocol):
    """Valid scores with their labels, wherever they are."""

    @property
    def classes(self) -> Classes: ...

    @property
    def census(self) -> Census: ...

    @property
    def one_score(self) -> bool:
        """Is there one number a row, and not one for each class?"""

    @property
    def are_probabilities(self) -> bool: ...

    def curve(self) -> Curve:
        """For two classes."""

    def baseline(self) -> Floats:
        """For two classes, the matrix of the most probable class."""

    def sample(self) -> Sample | None:
        """None where the solver is to ask `oracle` alone."""

    def oracle(self, many_passes: bool = False) -> Oracle: ...


@dataclass(frozen=True)
class Goal:
    """What the user asked for."""

    metric: MetricChoice
    solver: str = "auto"
    randomized: bool | None = None
    seed: int = 0

    def __post_init__(self) -> None:
        check_solver_name(self.solver)

    def resolve(self, classes: Classes) -> tuple[Metric, Solver]:
        metric = self.metric.bind(classes)
        return metric, choose_solver(self.solver, metric, len(classes), bool(self.randomized))


@dataclass(frozen=True, eq=False)
class Tuned:
    rule: Rule
    metric: Metric
    solver: str
    counts: Floats
    baseline: Floats | None
    mixture_value: float | None  # what a mixture reached, if one rule was delivered in its place
    notices: tuple[Notice, ...]


def tune_scores(scores: Scores, goal: Goal, order_given: bool, trusted: bool = False) -> Tuned:
    """`trusted` scores come from our own learner, so their order is not in doubt."""
    classes = scores.classes
    metric, solver = goal.resolve(classes)
    if scores.one_score:
        classes.require_positive("One score a row")
    notices = [*scores.census.notices(classes, "tuning"), *_advice(goal.metric)]

    def heed(diagnosis: Diagnosis) -> None:
        notices.extend(diagnosis.notices)
        if diagnosis.misfit is None or trusted:
            return
        if scores.one_score or not order_given:
            raise DataError(f"{diagnosis.misfit} {misfit_advice(scores.one_score)}")
        notices.append(Notice("class_order", f"{diagnosis.misfit} Check `classes`."))

    mixture_value = None
    if solver.solve is None:
        curve = scores.curve()
        heed(diagnose_curve(curve.coarse, classes))
        result = threshold(metric, curve, classes.scored)
        baseline = scores.baseline() if scores.are_probabilities else None
        if baseline is not None and metric.merit(baseline) > metric.merit(result.counts) + 1e-9:
            result = Mixture.pure(most_probable(2), baseline)  # the columns do not sum to 1
    else:
        problem, diagnosis = _pose(scores, metric, solver, goal.seed)
        heed(diagnosis)
        result = solver.solve(problem)
        may_mix = solver.name == goal.solver if goal.randomized is None else goal.randomized
        if len(result.atoms) > 1 and not may_mix:
            mixture_value, result = float(metric(result.counts)), problem.best_pure()
        (baseline,) = problem.exact.count([problem.baseline])
    rule = Rule(classes, result.atoms, result.shares)
    return Tuned(rule, metric, solver.name, result.counts, baseline, mixture_value, tuple(notices))


def _pose(scores: Scores, metric: Metric, solver: Solver, seed: int) -> tuple[Problem, Diagnosis]:
    if not scores.are_probabilities:
        raise OptionError(
            f"The solver {solver.name} needs probabilities, and some scores lie outside [0, 1]. "
            "Use solver='threshold', which takes any score."
        )
    classes, census = scores.classes, scores.census
    sample = scores.sample()
    exact = rough = Ledger(scores.oracle(many_passes=sample is None), len(classes))
    rough_rows = census.weights / census.unit
    is_sampled = sample is not None and not sample.is_whole
    if sample is not None:
        rough = Ledger(ArrayOracle(sample.block), len(classes))
    if len(classes) == 2:
        diagnosis = diagnose_curve(scores.curve().coarse, classes)
    else:
        diagnosis = diagnose_probabilities(rough.oracle, classes, census.rows)
    if sample is not None and is_sampled and not diagnosis.few_distinct:
        rough_rows = tally(sample.block.labels, None, len(classes))
    problem = Problem(
        metric=metric,
        census=census,
        scored=classes.scored,
        exact=exact,
        rough=rough,
        rough_rows=rough_rows,
        is_sampled=is_sampled,
        few_distinct=diagnosis.few_distinct,
        seed=seed,
    )
    return problem, diagnosis


def _advice(metric: MetricChoice) -> Iterator[Notice]:
    if metric.one_sided:
        yield Notice(
            "one_sided_metric",
            f"{metric.text} alone is at its best when nearly every row gets the same decision. "
            "Set it against the opposite error, with constraints or a metric such as fbeta.",
        )
