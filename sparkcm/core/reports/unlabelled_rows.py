"""Bounds that need no label, such as a review cap, kept on the rows that lack one too.

Rows are seldom unlabelled at random: open cases are the doubtful ones. A rule that reviews 3% of
the labelled rows may review twice that share of all rows, and `predict` decides them all.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

from sparkcm.core.errors import InfeasibleError
from sparkcm.core.problem.goal import Goal
from sparkcm.core.reports import sums
from sparkcm.core.reports.counts import needs_labels
from sparkcm.core.reports.group_figures import GroupFigures
from sparkcm.core.reports.outcomes import Layout
from sparkcm.core.scores.source import Scores
from sparkcm.core.search.tuning import Tuned

_BISECTIONS = 6


def kept_on_all_rows(
    tuned: Tuned, all_rows: Scores, goal: Goal, tune: Callable[[Goal], Tuned]
) -> Tuned:
    """Return the rule, tuned again under tighter bounds if it misses any on `all_rows`.

    The labels of `all_rows` mean nothing. If no tighter bound helps, the first rule stays, and
    its report shows the miss.
    """
    if goal.priors or not (missed := _missed(tuned, all_rows)):
        return tuned
    choices = goal.choices(all_rows.classes, tuned.scores.groups)
    best, low, high = tuned, 0.0, 1.0
    for _ in range(_BISECTIONS):
        share = (low + high) / 2  # of the way from each bound to its safe end, 0 or 1
        moved = tuple(
            replace(x, bound=x.bound + share * (x.at_least - x.bound)) if at in missed else x
            for at, x in enumerate(choices)
        )
        try:
            other = replace(tune(replace(goal, constraints=moved)), constraints=tuned.constraints)
        except InfeasibleError:
            high = share
            continue
        best, low, high = (best, share, high) if _missed(other, all_rows) else (other, low, share)
    return best


def _missed(tuned: Tuned, all_rows: Scores) -> set[int]:
    """Return the places of the constraints that need no label, and that all rows miss."""
    actions, constraints = tuned.actions, dict(enumerate(tuned.constraints))
    if not (free := [at for at, x in constraints.items() if not needs_labels(x.metric, actions)]):
        return set()
    by_group = {"groups": partial(sums.by_group, max(len(all_rows.groups), 1))}
    found = sums.Judged(tuned.policy, Layout.of(actions)).sums(all_rows.oracle(), by_group)
    counts = GroupFigures.of(all_rows.groups, found["groups"], actions.width).counts
    if (
        tuned.scores.groups and all_rows.groups != tuned.scores.groups
    ):  # the tuning rows' come first
        own = [all_rows.groups.index(each) for each in tuned.scores.groups]
        counts = counts[[*own, *(at for at in range(len(counts)) if at not in own)]]
    return {at for at in free if not constraints[at].met(counts)}
