"""When no rule meets the constraints: which of them conflict, and how near one can come."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Protocol

from sparkcm.core.constraints.constraint import Constraint
from sparkcm.core.constraints.picking import Delivery
from sparkcm.core.errors import InfeasibleError, listing
from sparkcm.core.metrics.base import Metric
from sparkcm.core.metrics.fairness import Disparity

_MOST_TRIALS = 8  # each is a search of its own


class Search(Protocol):
    def best(
        self, metric: Metric, constraints: Sequence[Constraint], may_mix: bool
    ) -> Delivery | None:
        """None if it finds no rule that meets the constraints."""


def explain(
    search: Search, metric: Metric, constraints: Sequence[Constraint], may_mix: bool, is_exact: bool
) -> InfeasibleError:
    """Drop each constraint without which the rest still conflict; push the last to its best."""
    conflict = list(constraints)
    for suspect in constraints[:_MOST_TRIALS]:
        rest = [each for each in conflict if each is not suspect]
        if rest and search.best(metric, rest, may_mix) is None:
            conflict = rest
    conflict.sort(key=lambda each: not each.across_groups)
    *others, last = conflict
    texts = [each.text for each in conflict]
    message = f"{'No rule meets' if is_exact else 'No rule was found that meets'} "
    message += listing((f"'{text}'" for text in texts), most=12)
    message += f"{' together' * bool(others)} on the tuning rows."

    closest = None
    if not isinstance(last.metric, Disparity):
        pushed = replace(last.metric, greater_is_better=last.at_least)
        if (nearest := search.best(pushed, others, may_mix)) is not None:
            closest = float(pushed(nearest.counts))
            holding = " while the rest hold" * bool(others)
            message += f" The closest attainable {last.name} is {closest:.6g}{holding}."
    mixes = not may_mix and search.best(metric, constraints, may_mix=True) is not None
    if mixes:
        message += " Only a mixture of rules is feasible: set randomized=True (--randomized)."
    else:
        message += " Loosen a bound, or improve the scores."
    return InfeasibleError(message, texts, closest, mixes)


def unvouched(found: Delivery, constraints: Sequence[Constraint], rows: int) -> InfeasibleError:
    """`found` meets the constraints on the tuning rows, but no rule does so with confidence."""
    values = [float(each.value(found.counts[None])) for each in constraints]
    seen = listing(f"{each.name} {v:.4g}" for each, v in zip(constraints, values, strict=True))
    return InfeasibleError(
        f"A rule meets the constraints on the tuning rows ({seen}), but {rows:,} rows cannot vouch "
        "for any with that confidence. Add rows, loosen a bound, or lower confidence.",
        [each.text for each in constraints],
        values[-1],
    )
