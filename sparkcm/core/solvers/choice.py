"""The solvers by name, and which of them suits a metric."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

from sparkcm.core.errors import OptionError, listing, suggestion
from sparkcm.core.metrics.base import Metric
from sparkcm.core.metrics.custom import CustomMetric
from sparkcm.core.metrics.ratios import RatioMetric
from sparkcm.core.metrics.recalls import RecallMetric
from sparkcm.core.solvers.bisection import bisection
from sparkcm.core.solvers.frank_wolfe import frank_wolfe, frank_wolfe_classic
from sparkcm.core.solvers.gradient import gradient_ascent
from sparkcm.core.solvers.problem import CountedMixture, Problem
from sparkcm.core.solvers.smoothed import smoothed
from sparkcm.core.solvers.soft_ascent import soft_ascent


@dataclass(frozen=True)
class Solver:
    name: str
    solve: Callable[[Problem], CountedMixture] | None  # None: it needs no `Problem`
    suits: Callable[[Metric, int], bool]
    needs: str


def _is_concave(metric: Metric, classes: int) -> bool:
    """A user's own metric is taken on trust."""
    linear = isinstance(metric, RatioMetric) and metric.is_linear
    return linear or isinstance(metric, RecallMetric | CustomMetric)


_CONCAVE = "a concave metric, such as gmean, hmean, qmean or min_recall"
_RATIO = "a ratio metric, such as f1, jaccard or micro_f1"

_SOLVERS = {
    solver.name: solver
    for solver in (
        Solver("threshold", None, lambda _, classes: classes == 2, "two classes"),
        Solver("bisection", bisection, lambda metric, _: isinstance(metric, RatioMetric), _RATIO),
        Solver("frank_wolfe", frank_wolfe, _is_concave, _CONCAVE),
        Solver("frank_wolfe_classic", frank_wolfe_classic, _is_concave, _CONCAVE),
        Solver("soft_ascent", soft_ascent, lambda *_: True, "any metric"),
        Solver("gradient", gradient_ascent, lambda _, classes: classes == 2, "two classes"),
        Solver("smoothed", None, lambda *_: True, "any metric"),
        Solver("weighted_refit", None, lambda _, classes: classes == 2, "two classes"),
    )
}

NAMES = ("auto", *_SOLVERS)


def check_solver_name(name: object) -> None:
    if name not in NAMES:
        raise OptionError(
            f"There is no solver '{name}'.{suggestion(str(name), NAMES)} "
            f"The solvers are: {listing(NAMES)}."
        )


def choose_solver(name: str, metric: Metric, classes: int, want_mixture: bool) -> Solver:
    """`want_mixture` turns `auto` from a threshold to Frank-Wolfe, where a mixture can gain."""
    if name == "auto":
        return _SOLVERS[_automatic(metric, classes, want_mixture)]
    solver = _SOLVERS[name]
    if name == "smoothed" and classes > 2:
        solve = _SOLVERS[_automatic(metric, classes, want_mixture)].solve
        assert solve is not None
        return replace(solver, solve=partial(smoothed, solve=solve))
    if not solver.suits(metric, classes):
        raise OptionError(
            f"The solver {name} needs {solver.needs}, so it does not fit {metric.name} with "
            f"{classes} classes. Use '{_automatic(metric, classes, want_mixture)}' or 'auto'."
        )
    return solver


def _automatic(metric: Metric, classes: int, want_mixture: bool) -> str:
    if classes == 2 and not (want_mixture and isinstance(metric, RecallMetric)):
        return "threshold"
    if isinstance(metric, RatioMetric):
        return "bisection"
    return "frank_wolfe" if isinstance(metric, RecallMetric) else "soft_ascent"
