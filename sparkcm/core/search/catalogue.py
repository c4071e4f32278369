"""Every search, in the order in which `auto` tries them. A new one is one file and one row."""

from sparkcm.core.metrics.custom import CustomMetric
from sparkcm.core.metrics.ratios import RatioMetric
from sparkcm.core.metrics.recalls import RecallMetric
from sparkcm.core.search.constrained.on_cutoffs import suits_cutoffs
from sparkcm.core.search.on_classes import (
    OnOracle,
    best_threshold,
    curve_method,
    loss_method,
    needs_smoothing,
    smoothed_rule,
)
from sparkcm.core.search.on_ordered_classes import cuts_method
from sparkcm.core.search.problem import ByMethod, Problem, Searches
from sparkcm.core.search.search import Search
from sparkcm.core.search.unconstrained.bisection import bisection
from sparkcm.core.search.unconstrained.frank_wolfe import frank_wolfe, frank_wolfe_classic
from sparkcm.core.search.unconstrained.gradient import gradient_ascent
from sparkcm.core.search.unconstrained.soft_ascent import soft_ascent
from sparkcm.core.search.with_prices import (
    band_method,
    cutoffs_method,
    is_for_money,
    least_cost_method,
    priced_loss_method,
    pricing_of,
)


def _has_two_classes(problem: Problem) -> bool:
    return len(problem.classes) == 2


def _is_ratio(problem: Problem) -> bool:
    return isinstance(problem.metric, RatioMetric)


def _is_of_recalls(problem: Problem) -> bool:
    return isinstance(problem.metric, RecallMetric)


def _is_concave(problem: Problem) -> bool:
    """Tell whether the metric is concave. A user's own metric is taken on trust."""
    is_linear = isinstance(metric := problem.metric, RatioMetric) and metric.is_linear
    return is_linear or isinstance(metric, RecallMetric | CustomMetric)


def _gains_nothing_by_mixing(problem: Problem) -> bool:
    goal = problem.goal
    return not (goal.randomized and not goal.is_constrained and _is_of_recalls(problem))


def _never(problem: object) -> bool:
    return False


_TWO = "two classes"
_CONCAVE = "a concave metric, such as gmean, hmean, qmean or min_recall"
_RATIO = "a ratio metric, such as f1, jaccard or micro_f1"

UNCONSTRAINED: Searches = (
    Search("smoothed", smoothed_rule, is_default=needs_smoothing),
    Search("threshold", best_threshold, _has_two_classes, _TWO, _gains_nothing_by_mixing),
    Search("bisection", OnOracle(bisection), _is_ratio, _RATIO),
    Search("frank_wolfe", OnOracle(frank_wolfe), _is_concave, _CONCAVE, _is_of_recalls),
    Search("soft_ascent", OnOracle(soft_ascent)),
    Search("frank_wolfe_classic", OnOracle(frank_wolfe_classic), _is_concave, _CONCAVE, _never),
    Search("gradient", OnOracle(gradient_ascent), _has_two_classes, _TWO, _never),
    Search("weighted_refit", best_threshold, _has_two_classes, _TWO, _never),
)
"""The searches for classes alone, without constraints. The `solver` option names one of these."""


def _is_priced(problem: Problem) -> bool:
    return problem.goal.is_wide


def _suits_band(problem: Problem) -> bool:
    goal = problem.goal
    return _is_priced(problem) and _has_two_classes(problem) and not (goal.columns() or goal.named)


def _suits_least_cost(problem: Problem) -> bool:
    is_own = problem.metric is problem.rows.metric and not problem.goal.per_group
    return (
        is_own
        and is_for_money(problem.metric)
        and all(x.is_review_cap for x in problem.constraints)
    )


def _suits_cutoffs(problem: Problem) -> bool:
    is_shared = len(problem.classes) > 2 and not problem.goal.per_group
    return is_shared and suits_cutoffs(problem.metric, problem.constraints)


CONSTRAINED: Searches = (
    Search("cuts", ByMethod(cuts_method), lambda problem: problem.is_ordered),
    Search(
        "band",
        ByMethod(band_method, lambda x: not (x.may_mix or x.goal.per_group), pricing_of),
        _suits_band,
    ),
    Search("least_cost", ByMethod(least_cost_method, price=pricing_of), _suits_least_cost),
    Search("cutoffs", ByMethod(cutoffs_method, price=pricing_of), _suits_cutoffs),
    Search("frank_wolfe", ByMethod(priced_loss_method, price=pricing_of), _is_priced),
    Search(
        "threshold",
        ByMethod(curve_method, lambda x: x.may_mix or not x.goal.per_group),
        _has_two_classes,
    ),
    Search("frank_wolfe", ByMethod(loss_method)),
)
"""The searches that keep constraints, or that take review, amounts, groups or ordered classes."""
