"""`sparkcm.tune` and `Rule.evaluate`, on NumPy arrays or pandas objects."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike

from sparkcm.core.arrays import Floats, Ints
from sparkcm.core.errors import DataError, OptionError, listing
from sparkcm.core.goal import Goal
from sparkcm.core.groups import GROUP_FAULT, read_groups, refuse_many_groups, unseen_group_fault
from sparkcm.core.invalid import (
    LABEL_FAULT,
    WEIGHT_FAULT,
    settle_faults,
    skips,
    unknown_label_fault,
)
from sparkcm.core.label_arrays import factorised
from sparkcm.core.labels import MAX_CLASSES, Classes, Label, refuse_non_classes, refuse_one_class
from sparkcm.core.metrics.base import Metric
from sparkcm.core.metrics.catalogue import Costs
from sparkcm.core.notices import warn
from sparkcm.core.progress import Clock
from sparkcm.core.reports.account import Account
from sparkcm.core.reports.evaluation import Evaluation
from sparkcm.core.reports.report import Report
from sparkcm.core.rules.policy import Policy
from sparkcm.core.rules.rule import Rule
from sparkcm.core.scores.array_scores import ArrayScores
from sparkcm.core.scores.class_order import LabelColumn, class_order, require_named_order
from sparkcm.core.scores.matrix import (
    SCORE_FAULT,
    as_numbers,
    as_scores,
    column_names,
    invalid_scores,
    misfit,
)
from sparkcm.core.tuning import tune_scores

_LABELS, _SCORES, _GROUPS = "`labels`", "`probabilities`", "`groups`"


def tune(
    probabilities: ArrayLike,
    labels: ArrayLike,
    metric: str | Metric,
    *,
    constraints: Iterable[str] = (),
    confidence: float | None = None,
    solver: str = "auto",
    randomized: bool | None = None,
    classes: Sequence[object] | None = None,
    positive_label: object = None,
    costs: Costs | None = None,
    weights: ArrayLike | None = None,
    groups: ArrayLike | None = None,
    group_rule: str | None = None,
    handle_invalid: str = "error",
    seed: int = 0,
) -> Rule:
    """Find the decision rule that is best for `metric` on these rows.

    Use rows that the model behind the scores was not fitted to.

    Parameters
    ----------
    probabilities : array or frame
        A column for each class. For two classes it may be one score a row, of any range, that
        rises with the positive label.
    labels : array
        Each row's true class: numbers, strings or booleans.
    metric : str or a metric from `sparkcm.metrics.custom`
        Such as "f1", "gmean", "fbeta(beta=2)" or "cost".
    constraints : list of str
        Bounds that the rule must keep on these rows, such as "precision >= 0.9".
    confidence : float from 0.5 to below 1
        The chance that all constraints also hold in the population. For one threshold only.
    solver : str
        "auto" chooses by the metric among threshold, bisection, frank_wolfe and soft_ascent.
        There are also frank_wolfe_classic and gradient.
    randomized : bool
        Whether the rule may be a mixture. By default only if a Frank-Wolfe solver is named.
    classes : list
        The labels, in the order of the columns. By default they are sorted, as in scikit-learn,
        unless a frame's column names end in them.
    positive_label : label
        Of two classes. By default it is 1, true or yes.
    costs : dict
        `{true label: {predicted label: amount}}`, for "cost" and "utility".
    weights : array
        How many rows each row stands for.
    groups : array
        Each row's group, for constraints across groups and for the report.
    group_rule : "shared" or "per_group"
        With such constraints: one rule that never sees the group, or a rule for each.
    handle_invalid : "error" or "skip"
        What to do with a row whose label, score, weight or group is missing or out of range.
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
    clock = Clock()
    goal = replace(
        Goal.of(metric, costs, constraints),
        solver=solver,
        randomized=randomized,
        group_rule=group_rule,
        confidence=confidence,
        seed=seed,
    ).check(has_groups=groups is not None, has_learner=False)

    def choose_classes(seen: tuple[Label, ...], scores: Floats) -> Classes:
        if len(seen) > scores.shape[1]:
            refuse_non_classes(seen, _LABELS, len(scores))
        refuse_one_class(seen, _LABELS)
        column, names = LabelColumn(_LABELS, seen), column_names(probabilities)
        ordered = class_order(column, scores.shape[1], _SCORES, classes, names, sort_text=True)
        return ordered.with_positive(positive_label)

    scores = Arrays(probabilities, labels, weights, groups, handle_invalid).read(choose_classes)
    refuse_one_class(scores.class_counts.present(scores.classes), _LABELS)
    tuned = tune_scores(scores, goal, order_given=classes is not None)
    evaluation = Evaluation.of_tuning(scores, tuned, seed)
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


def evaluate(
    policy: Policy,
    arrays: "Arrays",
    metric: str | Metric,
    constraints: Iterable[str],
    costs: Costs | None,
    seed: int,
) -> Report:
    clock, classes = Clock(), policy.classes
    goal = replace(Goal.of(metric, costs, constraints), seed=seed)
    if arrays.groups is None and (policy.groups or goal.by_group):
        raise OptionError("This rule or its constraints need each row's group. Pass groups=.")

    def rules_classes(seen: tuple[Label, ...], scores: Floats) -> Classes:
        if max(scores.shape[1], 2) != len(classes):
            raise misfit(_SCORES, scores.shape[1], len(classes))
        require_named_order(column_names(arrays.probabilities), classes)
        return classes

    scores = arrays.read(rules_classes, policy.groups)
    evaluation = Evaluation.of_rule(scores, policy, goal)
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


@dataclass(frozen=True, eq=False)
class Arrays:
    """A user's rows, as they were given."""

    probabilities: ArrayLike
    labels: ArrayLike
    weights: ArrayLike | None = None
    groups: ArrayLike | None = None
    handle_invalid: str = "error"

    def read(
        self,
        choose_classes: Callable[[tuple[Label, ...], Floats], Classes],
        known_groups: Sequence[Label] = (),
    ) -> ArrayScores:
        """The valid rows that have weight. `choose_classes` gets the labels seen and the scores."""
        skip, scores = skips(self.handle_invalid), as_scores(self.probabilities)
        codes, seen = factorised(self.labels, len(scores), _LABELS, MAX_CLASSES)
        amounts = _as_weights(self.weights, len(scores))
        if len(seen) > MAX_CLASSES:
            refuse_non_classes(seen, _LABELS)
        classes = choose_classes(seen, scores)
        indices = _places(seen, classes.labels)[codes]
        unknown = listing(label for label in seen if label not in classes.labels)
        checks = {
            (LABEL_FAULT, _LABELS): codes < 0,
            (unknown_label_fault(unknown, listing(classes.labels)), _LABELS): indices < 0,
            (SCORE_FAULT, _SCORES): invalid_scores(scores),
            (WEIGHT_FAULT, "`weights`"): ~(np.isfinite(amounts) & (amounts >= 0)),
        }
        if self.groups is not None:
            group_codes, groups = read_groups(self.groups, len(scores))
            refuse_many_groups(groups, _GROUPS, len(classes))
            checks[GROUP_FAULT, _GROUPS] = group_codes < 0
            if known_groups:
                unseen = [group for group in groups if group not in known_groups]
                group_codes = _places(groups, known_groups)[group_codes]
                checks[unseen_group_fault(unseen, known_groups), _GROUPS] = group_codes < 0
        valid, faults = np.ones(len(scores), dtype=bool), {}
        for fault, rows in checks.items():
            faults[fault] = int(np.count_nonzero(rows & valid))
            valid &= ~rows
        skipped = settle_faults(faults, skip)

        counts = valid & (amounts > 0)
        if not counts.all():
            scores, indices, amounts = scores[counts], indices[counts], amounts[counts]
        weightless = int(valid.sum()) - len(indices)
        result = ArrayScores.of_valid(scores, indices, amounts, classes, weightless, skipped)
        if self.groups is None:
            return result
        if known_groups:
            return result.grouped(known_groups, group_codes[counts])
        present, places = np.unique(group_codes[counts], return_inverse=True)
        return result.grouped([groups[i] for i in present], places)


def _places(seen: Sequence[Label], among: Sequence[Label]) -> Ints:
    """Of each label that was seen, or −1; and a last −1 for rows that have none."""
    places = {label: index for index, label in enumerate(among)}
    return np.array([*(places.get(label, -1) for label in seen), -1], dtype=np.int16)


def _as_weights(weights: ArrayLike | None, rows: int) -> Floats:
    try:
        amounts = np.ones(rows) if weights is None else as_numbers(weights)
    except (TypeError, ValueError) as error:
        raise DataError(f"The weights must be numbers ({error}).") from error
    if amounts.shape != (rows,):
        raise DataError(f"There are {rows:,} rows, but `weights` has shape {amounts.shape}.")
    return amounts
