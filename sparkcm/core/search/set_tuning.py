"""From scored rows with sets of labels to the rule. A last pass counts the search's finalists."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

from sparkcm.core.errors import DataError, OptionError
from sparkcm.core.inputs.priors import label_factors
from sparkcm.core.problem.goal import Goal
from sparkcm.core.problem.label_bounds import LabelBound
from sparkcm.core.rules.kinds.label_thresholds import Doubt, LabelThresholds
from sparkcm.core.rules.mixture import Mixture
from sparkcm.core.rules.policy import Policy
from sparkcm.core.scores.set_counts import CountedRule, SetCounts, count_in_bags
from sparkcm.core.search.label_sets.review import after_review, choose_doubt
from sparkcm.core.search.label_sets.thresholds import none_found
from sparkcm.core.search.search import Search, choose_search
from sparkcm.core.search.set_catalogue import OF_LABEL_SETS
from sparkcm.core.search.set_problem import Finalists, SetProblem, SetRows


@dataclass(frozen=True, eq=False)
class TunedSets:
    """A tuned rule, with its counts and its baseline's by bag and group."""

    policy: Policy
    solver: str
    counts: SetCounts
    baseline: SetCounts


def tune_sets(rows: SetRows, goal: Goal, trusted: bool = False) -> TunedSets:
    """Find the best rule. `trusted` scores are our own learner's, so the rule is for later rows."""
    if not rows.survey.positives.any():
        raise DataError("No tuning row has a label, so there is nothing to tune for.")
    metric, bounds = goal.bind_sets(rows.labels)
    on_labels = [each for each in bounds if not each.constraint.is_review_cap]
    problem = SetProblem(goal, metric, on_labels, rows, trusted)
    if goal.top and metric.differs_by_label:
        raise OptionError("top does not go with costs for single labels. Leave one out.")
    about = f"this goal for {metric.name}, with several labels a row"
    search = choose_search(OF_LABEL_SETS, problem, goal.solver, about)
    finalists = _with_review(search, problem, bounds) if goal.review else search.solve(problem)

    policies = list(dict.fromkeys([*finalists, problem.baseline]))
    accuracy = goal.review.accuracy if goal.review else 1.0
    rules = [CountedRule(each, accuracy) for each in policies]
    _, found = count_in_bags(rows.blocks, rules, len(rows.labels), max(len(rows.groups), 1))
    factors = label_factors(goal.priors, rows.labels, rows.survey.positives / rows.survey.weight)
    counts = {policy: each.scaled(factors) for policy, each in zip(policies, found, strict=True)}
    allowed = [x for x in finalists if all(_is_met(each, counts[x].summed(0)) for each in bounds)]
    if not allowed:
        raise none_found(bounds)
    best = max(allowed, key=lambda policy: round(counts[policy].total().merit(metric), 12))
    return TunedSets(best, search.name, counts[best], counts[problem.baseline])


def _with_review(
    search: Search[SetProblem, Finalists], problem: SetProblem, bounds: Sequence[LabelBound]
) -> Finalists:
    """Choose the rows to review by a first rule's prices, and then search on the rest."""
    rows, review = problem.rows, problem.goal.review
    assert review is not None
    pooled = (
        replace(problem.metric, over="pairs") if problem.metric.over == "rows" else problem.metric
    )
    automatic = replace(problem, bounds=()).thresholds(pooled)
    assert isinstance(automatic.first_atom, LabelThresholds)
    capacity = min((x.constraint.bound for x in bounds if x.constraint.is_review_cap), default=1.0)
    doubt = choose_doubt(
        problem.metric, automatic.first_atom, rows.blocks, rows.survey, capacity, review.accuracy
    )
    corrected = rows.blocks.mapped(partial(after_review, doubt, review.accuracy))
    finalists = search.solve(replace(problem, rows=replace(rows, blocks=corrected)))
    return [
        replace(x, mixtures=tuple(_doubting(each, doubt) for each in x.mixtures)) for x in finalists
    ]


def _doubting(mixture: Mixture, doubt: Doubt) -> Mixture:
    (atom,) = mixture.atoms
    assert isinstance(atom, LabelThresholds)
    return Mixture((replace(atom, doubt=doubt),))


def _is_met(bound: LabelBound, by_group: SetCounts) -> bool:
    constraint, total = bound.constraint, by_group.total()
    if constraint.is_review_cap:
        return not constraint.shortfall_at(total.review_rate)
    if constraint.across_groups:
        by_label = by_group.matrices.swapaxes(0, 1)[bound.covers(len(total.matrices))]
        return bool(constraint.met(by_label).all())
    return not bound.shortfall(total.matrices)
