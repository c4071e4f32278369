"""Every search for label sets, in the order in which `auto` tries them."""

from collections.abc import Sequence

from sparkcm.core.search.each_label import each_label
from sparkcm.core.search.search import Search
from sparkcm.core.search.set_problem import (
    Finalists,
    SetProblem,
    exact_match_rule,
    label_thresholds,
    row_f1_rule,
    smoothed_label_rule,
    top_k_rule,
)


def _has_top(problem: SetProblem) -> bool:
    return bool(problem.goal.top)


def _takes_most_probable(problem: SetProblem) -> bool:
    """Tell whether the K most probable labels are best, as they are for a pooled metric."""
    return _has_top(problem) and problem.metric.over != "labels" and not problem.bounds


def _has_thresholds(problem: SetProblem) -> bool:
    return not (_has_top(problem) or problem.is_by_label or problem.metric.over == "rows")


def _can_smooth(problem: SetProblem) -> bool:
    is_mean = problem.metric.name in ("macro_f1", "macro_gmean")
    return _has_thresholds(problem) and is_mean and not problem.bounds


OF_LABEL_SETS: Sequence[Search[SetProblem, Finalists]] = (
    Search("most_probable", lambda problem: [problem.baseline], _takes_most_probable),
    Search("frank_wolfe", top_k_rule, _has_top, "top"),
    Search(
        "each_label", each_label, lambda problem: not _has_top(problem), "", lambda x: x.is_by_label
    ),
    Search("smoothed", smoothed_label_rule, _can_smooth, "a macro mean alone", lambda x: x.trusted),
    Search("threshold", label_thresholds, _has_thresholds, "no top, and a metric over labels"),
    Search(
        "expected_f1", row_f1_rule, lambda x: x.metric.name == "sample_f1" and not x.is_by_label
    ),
    Search("shared_cut", exact_match_rule, lambda x: x.metric.over == "rows" and not x.is_by_label),
)
"""The searches for rows that each have a set of labels."""
