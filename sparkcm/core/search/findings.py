"""What only the search for a rule knows, for the report."""

from typing import Any, TypedDict

from sparkcm.core.search.problem import Problem
from sparkcm.core.search.trade_off import trade_off


class Findings(TypedDict):
    """The keys of a report that the search fills."""

    mixture_value: float | None
    unconstrained_value: float | None
    trade_off: list[dict[str, Any]] | None
    progress: list[dict[str, float]] | None


NO_FINDINGS = Findings(mixture_value=None, unconstrained_value=None, trade_off=None, progress=None)


def findings_of(problem: Problem) -> Findings:
    """Collect what the search without constraints has found."""
    rows, goal, bins = problem.rows, problem.goal, problem.rows.bins
    judged = problem.constraints if goal.confidence is None else []  # a bare verdict would mislead
    return Findings(
        mixture_value=rows.mixture_value,
        unconstrained_value=None,
        trade_off=trade_off(rows.metric, judged, bins, problem.classes.scored) if bins else None,
        progress=None if goal.is_constrained else rows.progress or None,
    )
