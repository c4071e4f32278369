"""Tune or judge a rule on a user's NumPy arrays or pandas objects."""

from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from typing import Any

import pandas as pd

from sparkcm.core.arrays import Floats
from sparkcm.core.errors import OptionError
from sparkcm.core.inputs.class_order import LabelColumn, class_order, named_by, require_named_order
from sparkcm.core.inputs.invalid_rows import skip_notices
from sparkcm.core.inputs.label_arrays import factorised, is_matrix
from sparkcm.core.inputs.score_arrays import as_scores, column_names, misfit
from sparkcm.core.inputs.score_form import ScoreForm, classes_of_scores, other_among
from sparkcm.core.labels import (
    MAX_CLASSES,
    Classes,
    Label,
    Labels,
    refuse_non_classes,
    refuse_one_class,
)
from sparkcm.core.notices import Notice, warn
from sparkcm.core.problem.goal import Goal
from sparkcm.core.reports.account import Account
from sparkcm.core.reports.evaluation import Evaluation
from sparkcm.core.reports.set_evaluation import SetEvaluation
from sparkcm.core.reports.unlabelled_rows import kept_on_all_rows
from sparkcm.core.rules.policy import Policy
from sparkcm.core.runtime.progress import Clock
from sparkcm.core.scores.set_survey import survey_sets
from sparkcm.core.scores.user_arrays import LABELS, SCORES, Arrays
from sparkcm.core.search.set_problem import SetRows
from sparkcm.core.search.set_tuning import tune_sets
from sparkcm.core.search.tuning import tune_scores
from sparkcm.options.saved_params import param_to_json
from sparkcm.options.spec import Spec
from sparkcm.report import Report
from sparkcm.user_scores import GivenScores


def tune_arrays(arrays: Arrays, spec: Spec, score_labels: Any = None) -> tuple[Policy, Report]:
    """Find the best rule, and report on these rows."""
    spec = replace(spec, has_sets=bool(spec.top) or is_matrix(arrays.labels))
    clock, goal = Clock(), spec.goal_for(has_groups=arrays.groups is not None)
    if spec.has_sets and score_labels is not None:
        raise OptionError("score_labels does not cover several labels a row. Leave it out.")
    if spec.has_sets:
        account = _tune_sets(arrays, spec, goal)
    else:
        account = _tune_classes(
            arrays, GivenScores.of(arrays.probabilities, score_labels), spec, goal
        )
    return account.policy, Report(replace(account, seconds=clock.seconds).report)


def evaluate_arrays(policy: Policy, arrays: Arrays, spec: Spec) -> Report:
    """Judge a rule on these rows, beside the most probable class."""
    clock, spec = Clock(), replace(spec, has_sets=policy.has_sets)
    goal = spec.judging_rule(policy)
    if arrays.groups is None and (policy.groups or goal.by_group):
        raise OptionError("This rule or its constraints need each row's group. Pass groups=.")
    if policy.has_sets:
        from sparkcm.core.scores.set_arrays import fitting_matrix, read_sets

        require_named_order(column_names(arrays.labels), policy.classes)
        matrix = fitting_matrix(arrays.probabilities, policy.classes)
        blocks, groups = read_sets(replace(arrays, probabilities=matrix), policy.groups)
        sets = SetEvaluation.of_rule(blocks, groups, policy, goal, arrays.skip)
        notices = *skip_notices(sets.survey.skipped, "test"), *sets.notices
        account = replace(_account(policy, goal, notices, sets.survey.skipped), test=sets)
    else:
        found = _evaluate_classes(policy, arrays, goal)
        account = replace(
            _account(policy, goal, found.notices, found.class_counts.skipped), test=found
        )
    return Report(replace(account, seconds=clock.seconds).report())


def _classes_of_given(given: GivenScores, labels: Any, spec: Spec) -> Classes:
    """Settle the classes of scores that need converting, which takes knowing them."""
    rows, found = (
        (given.named.count, given.named.distinct) if given.named else as_scores(given.values).shape
    )
    _, seen = factorised(labels, rows, LABELS, MAX_CLASSES)
    refuse_non_classes(seen, LABELS, rows)
    refuse_one_class(seen, LABELS)
    names = column_names(given.values)
    return classes_of_scores(
        LabelColumn(LABELS, seen), found, SCORES, spec.classes, spec.other, names, sort_text=True
    )


def _tune_classes(arrays: Arrays, given: GivenScores, spec: Spec, goal: Goal) -> Account:
    form, order_given = ScoreForm(spec.logits, None, given.layout), spec.classes is not None
    if spec.other is not None or not form.is_plain:
        classes = _classes_of_given(given, arrays.labels, spec)
        form = replace(form, other=other_among(classes, spec.other))
        arrays = replace(arrays, probabilities=given.probabilities(classes, form))
        spec, order_given = replace(spec, classes=classes.labels), order_given or bool(given.named)

    def choose_classes(seen: tuple[Label, ...], scores: Floats) -> Classes:
        if len(seen) > scores.shape[1]:
            refuse_non_classes(seen, LABELS, len(scores))
        refuse_one_class(seen, LABELS)
        column, names = LabelColumn(LABELS, seen), column_names(arrays.probabilities)
        ordered = class_order(
            column, scores.shape[1], SCORES, spec.classes, names, sort_text=True, may_cut=True
        )
        return ordered.with_positive(spec.positive_label)

    scores = arrays.read(choose_classes, goal.columns())
    refuse_one_class(scores.class_counts.present(scores.classes), LABELS)
    tune_for = partial(tune_scores, scores, order_given=order_given)
    tuned = tune_for(goal)
    if everyone := arrays.all_rows(scores, goal.columns(), tuned.policy.groups):
        tuned = kept_on_all_rows(tuned, everyone, goal, tune_for)
    evaluation = Evaluation.of_tuning(tuned, spec.seed)
    if everyone:
        evaluation = evaluation.with_all_rows(everyone, tuned.policy, goal)
    warn([*tuned.notices, *(evaluation.notices if goal.by_group else ())])
    notices = *tuned.notices, *evaluation.notices
    policy = replace(tuned.policy, form=form)
    account = _account(policy, goal, notices, scores.class_counts.skipped)
    return replace(account, tuning=evaluation, solver=tuned.solver, findings=tuned.findings)


def _tune_sets(arrays: Arrays, spec: Spec, goal: Goal) -> Account:
    from sparkcm.core.scores.set_arrays import read_sets  # SciPy is slow to import

    truth: Any = arrays.labels
    if spec.classes is None and isinstance(truth, pd.DataFrame) and truth.columns.is_unique:
        own = {str(name): name for name in truth.columns}
        if len(own) > 1 and (
            named := named_by(column_names(arrays.probabilities), Labels(tuple(own)))
        ):
            truth = truth[[own[str(name)] for name in named.labels]]
    blocks, groups = read_sets(replace(arrays, labels=truth))
    survey = survey_sets(blocks).checked(arrays.skip)
    labels = Labels(tuple(spec.classes or column_names(truth) or range(survey.labels)))
    if len(labels) != survey.labels:
        raise OptionError(f"`classes` lists {len(labels):,}, for {survey.labels:,} columns.")
    for matrix in (arrays.probabilities, truth):
        require_named_order(column_names(matrix), labels)
    rows = SetRows(blocks, survey, labels, groups, spec.driver_rows())
    tuned = tune_sets(rows, goal)
    evaluation = SetEvaluation.of_tuning(tuned, rows, goal)
    warn(notices := [*skip_notices(survey.skipped, "tuning"), *evaluation.notices])
    account = _account(tuned.policy, goal, notices, survey.skipped)
    return replace(account, tuning=evaluation, solver=tuned.solver, passes=blocks.passes)


def _evaluate_classes(policy: Policy, arrays: Arrays, goal: Goal) -> Evaluation:
    classes = policy.classes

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
    return evaluation


def _account(policy: Policy, goal: Goal, notices: Iterable[Notice], skipped: int) -> Account:
    params = {
        "metric": goal.metric.text,
        "constraints": [each.text for each in goal.constraints],
        "solver": goal.solver,
        "randomized": goal.randomized,
        "groupRule": goal.group_rule,
        "confidence": goal.confidence,
        "seed": goal.seed,
        "priors": param_to_json("priors", goal.priors),
        "reviewAccuracy": goal.review and goal.review.accuracy,
    }
    params |= {"top": goal.top} if goal.has_sets else {}
    return Account(
        policy=policy,
        engine="local",
        params=params,
        notices=tuple(notices),
        skipped=skipped,
        passes=1,
    )
