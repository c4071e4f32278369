"""`sparkcm.tune` and `Rule.evaluate`, on NumPy arrays or pandas objects."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial

from numpy.typing import ArrayLike

from sparkcm.core.all_rows import kept_on_all_rows
from sparkcm.core.amounts import Costs
from sparkcm.core.arrays import Floats
from sparkcm.core.errors import OptionError
from sparkcm.core.goal import Goal
from sparkcm.core.label_arrays import is_matrix
from sparkcm.core.labels import Classes, Label, refuse_non_classes, refuse_one_class
from sparkcm.core.metrics.base import Metric
from sparkcm.core.notices import warn
from sparkcm.core.priors import Priors
from sparkcm.core.progress import Clock
from sparkcm.core.reports.account import Account
from sparkcm.core.reports.evaluation import Evaluation
from sparkcm.core.reports.report import Report
from sparkcm.core.rules.policy import Policy
from sparkcm.core.rules.rule import Rule
from sparkcm.core.scores.class_order import LabelColumn, class_order, require_named_order
from sparkcm.core.scores.matrix import (
    column_names,
    misfit,
)
from sparkcm.core.tuning import tune_scores
from sparkcm.core.user_arrays import LABELS, SCORES, Arrays, Columns


def tune(
    probabilities: ArrayLike,
    labels: ArrayLike,
    metric: str | Metric,
    *,
    constraints: Iterable[str] = (),
    top: int | None = None,
    confidence: float | None = None,
    solver: str = "auto",
    randomized: bool | None = None,
    classes: Sequence[object] | None = None,
    positive_label: object = None,
    costs: Costs | None = None,
    weights: ArrayLike | None = None,
    groups: ArrayLike | None = None,
    group_rule: str | None = None,
    ids: ArrayLike | None = None,
    priors: Priors | None = None,
    columns: Columns | None = None,
    review_cost: float | str | None = None,
    review_accuracy: float | None = None,
    handle_invalid: str = "error",
    seed: int = 0,
) -> Rule:
    """Find the decision rule that is best for `metric` on these rows.

    Use rows that the model behind the scores was not fitted to.

    Parameters
    ----------
    probabilities : array or frame
        A column for each class. For two classes it may be one score a row, of any range, that
        rises with the positive label; and for ordered classes, one that rises through them.
    labels : array
        Each row's true class: numbers, strings or booleans. For several labels a row, a matrix
        of 0 and 1 in the shape of `probabilities`; either may be sparse.
    metric : str or a metric from `sparkcm.metrics.custom`
        Such as "f1", "gmean", "fbeta(beta=2)" or "cost".
    constraints : list of str
        Bounds that the rule must keep on these rows, such as "precision >= 0.9".
    top : int
        With several labels a row, give each row exactly this many.
    confidence : float from 0.5 to below 1
        The chance that all constraints also hold in the population.
    solver : str
        "auto" chooses by the metric among threshold, bisection, frank_wolfe and soft_ascent.
        "smoothed" does better on new rows where a class has under 100. There are also
        frank_wolfe_classic and gradient.
    randomized : bool
        Whether the rule may be a mixture. By default only if a Frank-Wolfe solver is named.
    classes : list
        The labels, in the order of the columns. By default they are sorted, as in scikit-learn,
        unless a frame's column names end in them.
    positive_label : label
        Of two classes. By default it is 1, true or yes.
    costs : dict
        `{true label: {predicted label: amount}}`, for "cost" and "utility". An amount is a
        number, or text such as "0.75 * credit_line + 20" that names `columns`.
    weights : array
        How many rows each row stands for.
    groups : array or frame
        Each row's group, for constraints across groups and for the report. Several columns mean
        their combinations.
    group_rule : "shared" or "per_group"
        With such constraints: one rule that never sees the group, or a rule for each.
    ids : array
        Rows that share one, such as a customer's, are not independent. Intervals and `confidence`
        allow for that.
    priors : dict
        `{label: share}` in production, where the classes were sampled at different rates. Classes
        that are left out share the rest in proportion.
    columns : frame or dict of arrays
        The amounts that `costs` and `review_cost` name.
    review_cost : number or text
        Of sending a row to a person. Setting it turns review on, as naming `review_rate` does.
    review_accuracy : float
        The share of reviewed rows that get their true class; by default 1.
    handle_invalid : "error" or "skip"
        What to do with a row whose label, score, weight, group or amount is missing or invalid.
    seed : int
        Of the solvers' random steps, and of the report's intervals.

    Returns
    -------
    Rule
        Its `report` has the figures on these rows.

    Raises
    ------
    InfeasibleError
        If no rule meets the constraints.
    SparkcmError
        If an option or a row is invalid.

    Examples
    --------
    >>> rule = tune([0.1, 0.2, 0.3, 0.4] * 5, [0, 0, 1, 1] * 5, "f1")
    >>> rule.threshold
    0.25
    """
    if top is not None or is_matrix(labels):
        options = dict(locals())
        from sparkcm.multilabel.arrays import tune as tune_sets

        return tune_sets(**options)
    clock = Clock()
    goal = replace(
        Goal.of(metric, costs, constraints, review_cost, review_accuracy),
        priors=priors,
        solver=solver,
        randomized=randomized,
        group_rule=group_rule,
        confidence=confidence,
        seed=seed,
    ).check(has_groups=groups is not None, has_learner=False)

    def choose_classes(seen: tuple[Label, ...], scores: Floats) -> Classes:
        if len(seen) > scores.shape[1]:
            refuse_non_classes(seen, LABELS, len(scores))
        refuse_one_class(seen, LABELS)
        column, names = LabelColumn(LABELS, seen), column_names(probabilities)
        ordered = class_order(
            column, scores.shape[1], SCORES, classes, names, sort_text=True, may_cut=True
        )
        return ordered.with_positive(positive_label)

    arrays = Arrays(probabilities, labels, weights, groups, handle_invalid, ids, columns)
    scores = arrays.read(choose_classes, goal.columns())
    refuse_one_class(scores.class_counts.present(scores.classes), LABELS)
    tune_for = partial(tune_scores, scores, order_given=classes is not None)
    tuned = tune_for(goal)
    if everyone := arrays.all_rows(scores, goal.columns(), tuned.policy.groups):
        tuned = kept_on_all_rows(tuned, everyone, goal, tune_for)
    evaluation = Evaluation.of_tuning(tuned, seed)
    if everyone:
        evaluation = evaluation.with_all_rows(everyone, tuned.policy, goal)
    warn([*tuned.notices, *(evaluation.notices if goal.by_group else ())])
    account = Account(
        policy=tuned.policy,
        engine="local",
        params=goal.params(),
        tuning=evaluation,
        solver=tuned.solver,
        findings=tuned.findings,
        notices=(*tuned.notices, *evaluation.notices),
        skipped=scores.class_counts.skipped,
        passes=1,
        seconds=clock.seconds,
    )
    return Rule(tuned.policy, Report(account.report))


def evaluate(policy: Policy, arrays: Arrays, goal: Goal) -> Report:
    clock, classes = Clock(), policy.classes
    if arrays.groups is None and (policy.groups or goal.by_group):
        raise OptionError("This rule or its constraints need each row's group. Pass groups=.")

    def rules_classes(seen: tuple[Label, ...], scores: Floats) -> Classes:
        if not policy.takes(scores.shape[1]):
            raise misfit(SCORES, scores.shape[1], len(classes))
        require_named_order(column_names(arrays.probabilities), classes)
        return classes

    columns = goal.columns(policy.columns)
    scores = arrays.read(rules_classes, columns, policy.groups)
    evaluation = Evaluation.of_rule(scores, policy, goal)
    if everyone := arrays.all_rows(scores, columns, policy.groups):
        evaluation = evaluation.with_all_rows(everyone, policy, goal)
    account = Account(
        policy=policy,
        engine="local",
        params=goal.params(),
        test=evaluation,
        notices=tuple(evaluation.notices),
        skipped=scores.class_counts.skipped,
        passes=1,
        seconds=clock.seconds,
    )
    return Report(account.report())
