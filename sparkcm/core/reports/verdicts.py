"""The one verdict on a constraint: `met`, `missed`, `close` or `unknown`."""

from collections.abc import Sequence

import numpy as np

from sparkcm.core.problem.constraint import Constraint
from sparkcm.core.reports.data import Verdict
from sparkcm.core.reports.figure import RISK, Measured


def judge(constraint: Constraint, measured: Measured, alarm_risk: float = RISK) -> Verdict:
    """Return the report's entry for a constraint.

    `met` says which side of the bound the value is on, and `verdict` which side the whole interval
    is on. `alarm_risk` is the probability that a bound which holds is called missed.
    """
    risks = (RISK, alarm_risk) if constraint.at_least else (alarm_risk, RISK)
    value, interval = measured.value, measured.interval(*risks)
    entry: Verdict = {
        "constraint": constraint.text,
        "bound": constraint.bound,
        "value": value,
        "interval": interval,
        "met": None,
        "verdict": "unknown",
    }
    if value is not None and interval is not None:
        is_met, *ends = (constraint.shortfall_at(np.array([value, *interval])) == 0).tolist()
        entry["met"] = is_met
        entry["verdict"] = "met" if all(ends) else "close" if any(ends) else "missed"
    return entry


def judge_together(
    constraints: Sequence[Constraint], measured: Sequence[Measured]
) -> list[Verdict]:
    """Return verdicts that share one risk of a false alarm, by Holm's method.

    Each interval is longer than a 95% one on the side that could raise an alarm.
    """
    entries = [judge(*pair) for pair in zip(constraints, measured, strict=True)]
    pending = [at for at, each in enumerate(entries) if each["verdict"] != "unknown"]
    while pending:
        for at in pending:
            entries[at] = judge(constraints[at], measured[at], RISK / len(pending))
        rest = [at for at in pending if entries[at]["verdict"] != "missed"]
        pending = rest if len(rest) < len(pending) else []
    return entries


def with_digits(value: float, bound: float, fewest: int = 4) -> str:
    """Return the value with as many decimals as it takes to show on which side of the bound it
    lies.
    """
    side = np.sign(round(value - bound, 12))
    decimals = next(
        (each for each in range(fewest, 13) if np.sign(round(value, each) - bound) == side), fewest
    )
    return f"{round(value, decimals) + 0.0:,.{decimals}f}"  # never -0
