"""The problem that a search for label sets solves, and the searches that are one call each."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from sparkcm.core.arrays import Ints
from sparkcm.core.labels import Label, Labels
from sparkcm.core.metrics.label_sets import SET_METRICS, SetMetric
from sparkcm.core.problem.goal import Goal
from sparkcm.core.problem.label_bounds import LabelBound
from sparkcm.core.rules.kinds.set_atom import SetAtom
from sparkcm.core.rules.plug_in import most_probable_labels
from sparkcm.core.rules.policy import Policy
from sparkcm.core.runtime.limits import DRIVER_ROWS
from sparkcm.core.scores.set_blocks import ArrayBlocks, SetBlocks
from sparkcm.core.scores.set_sample import FEWEST_SAMPLED, draw_sets
from sparkcm.core.scores.set_survey import SetSurvey
from sparkcm.core.search.label_sets.by_rows import best_row_f1, best_shared_cut
from sparkcm.core.search.label_sets.thresholds import (
    best_thresholds,
    do_better_apart,
    smoothed_thresholds,
)
from sparkcm.core.search.label_sets.top_k import top_k

Finalists = list[Policy]
"""The rules that a search offers. A last pass over all rows chooses among them."""


@dataclass(frozen=True, eq=False)
class SetRows:
    """Scored rows with sets of labels, wherever they are."""

    blocks: SetBlocks
    survey: SetSurvey
    labels: Labels
    groups: tuple[Label, ...] = ()
    driver_rows: int = DRIVER_ROWS


@dataclass(frozen=True, eq=False)
class SetProblem:
    """The best rule for `metric` under `bounds`, which leave out any cap on review, is wanted."""

    goal: Goal
    metric: SetMetric
    bounds: Sequence[LabelBound]
    rows: SetRows
    trusted: bool  # the scores are our own learner's, so the rule is for later rows

    @property
    def is_by_label(self) -> bool:
        """Whether groups, priors or the like call for the searches of two classes."""
        goal = self.goal
        return bool(goal.by_group or goal.priors or goal.confidence or self.metric.differs_by_label)

    @property
    def fill(self) -> Ints | None:
        """With `top`, the commonest labels, which make up a row that has too few scores."""
        top = self.goal.top
        return np.argsort(-self.rows.survey.positives, kind="stable")[:top] if top else None

    @property
    def baseline(self) -> Policy:
        """The rule that gives the most probable labels."""
        return self.policy(most_probable_labels(len(self.rows.labels), self.fill))

    def policy(self, atom: SetAtom) -> Policy:
        """Return the rule that consists of this atom."""
        return Policy.of_atom(self.rows.labels, atom)

    def sample(self) -> ArrayBlocks:
        """Draw a bounded sample to the driver, in one pass."""
        rows = self.rows
        return ArrayBlocks(
            draw_sets(rows.blocks, rows.survey, rows.driver_rows, self.goal.seed).blocks
        )

    def thresholds(self, metric: SetMetric, are_separate: bool = False) -> Policy:
        """Find the exact best thresholds for a metric, under the problem's bounds."""
        rows = self.rows
        where = rows.blocks, rows.survey, rows.labels.labels, rows.driver_rows
        return self.policy(best_thresholds(metric, self.bounds, *where, are_separate))


def label_thresholds(problem: SetProblem) -> Finalists:
    """Find a threshold for each label, or for a pooled metric one for all if that does as well."""
    metric, rows = problem.metric, problem.rows
    may_share = metric.over == "pairs" and rows.driver_rows >= FEWEST_SAMPLED
    is_apart = may_share and do_better_apart(metric, problem.sample().blocks, rows.labels.labels)
    return [problem.thresholds(metric, is_apart)]


def smoothed_label_rule(problem: SetProblem) -> Finalists:
    """Find each label's threshold, and draw those of rare labels towards a shared one."""
    rows = problem.rows
    return [
        problem.policy(
            smoothed_thresholds(problem.metric, rows.blocks, rows.survey, rows.driver_rows)
        )
    ]


def top_k_rule(problem: SetProblem) -> Finalists:
    """Find the gains by which each row gets its K labels."""
    rows, fill = problem.rows, problem.fill
    assert fill is not None
    where = rows.blocks, rows.survey, fill, rows.driver_rows, problem.goal.seed
    return [problem.policy(top_k(problem.metric, problem.bounds, *where)), problem.baseline]


def row_f1_rule(problem: SetProblem) -> Finalists:
    """Give each row its set of best expected F1. Only thresholds can meet bounds label by label."""
    if problem.goal.review:  # which goes with thresholds alone
        return [problem.thresholds(SET_METRICS["micro_f1"]), problem.baseline]
    finalists = [problem.policy(best_row_f1(problem.metric, problem.bounds, problem.sample()))]
    if problem.bounds:
        finalists.append(problem.thresholds(SET_METRICS["micro_f1"]))
    return [*finalists, problem.baseline]


def exact_match_rule(problem: SetProblem) -> Finalists:
    """Offer the best shared threshold, and the thresholds that make each label's fewest errors."""
    shared = problem.policy(best_shared_cut(problem.metric, problem.bounds, problem.sample()))
    own = problem.thresholds(SET_METRICS["hamming_loss"], are_separate=True)
    return [shared, own, problem.baseline]
