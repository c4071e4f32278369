"""Label sets as problems of two classes, which brings them groups, priors, costs and confidence.

A pooled goal is one problem, whose rows are the pairs of a row and a label. Any other is a problem
for each label. A bound on all pairs is then kept by each label, which is enough for it to hold.
"""

from dataclasses import replace

import numpy as np

from sparkcm.core.arrays import Floats
from sparkcm.core.errors import InfeasibleError, OptionError
from sparkcm.core.inputs.priors import label_factors
from sparkcm.core.metrics.base import Metric, inner
from sparkcm.core.metrics.label_sets import mean_amount
from sparkcm.core.metrics.ratios import RatioMetric
from sparkcm.core.problem.goal import Goal
from sparkcm.core.problem.label_bounds import LabelBound
from sparkcm.core.rules.kinds.base import Atom
from sparkcm.core.rules.kinds.label_thresholds import NEVER, LabelThresholds
from sparkcm.core.rules.kinds.threshold import Threshold
from sparkcm.core.rules.mixture import Mixture
from sparkcm.core.rules.policy import Policy
from sparkcm.core.search.label_sets.curves import LabelCurves
from sparkcm.core.search.set_problem import Finalists, SetProblem
from sparkcm.core.search.tuning import tune_scores

_MOST_LABELS, _DINKELBACH_STEPS = 1_000, 8
_ALWAYS = 1e-300  # a threshold below every score that is stored


def each_label(problem: SetProblem) -> Finalists:
    """Find thresholds, for each group if need be, by the searches of two classes."""
    goal, metric, labels = problem.goal, problem.metric, problem.rows.labels
    groups = problem.rows.groups if goal.per_group else ()
    is_pooled = metric.over != "labels" and not (goal.priors or metric.differs_by_label)
    if is_pooled and all(each.is_overall for each in problem.bounds):
        shared = _cuts(problem, None, metric.binary, goal.confidence)
        cuts = np.tile(shared, (len(labels), 1))
    elif len(labels) > _MOST_LABELS:
        raise OptionError(
            f"There are {len(labels):,} labels. With group_rule, priors, confidence or costs for "
            f"single labels, each is tuned by itself, and the limit is {_MOST_LABELS:,}."
        )
    else:
        bounded = np.sum([each.covers(len(labels)) for each in problem.bounds], axis=0)
        confidence = goal.confidence and 1 - (1 - goal.confidence) / np.count_nonzero(bounded)
        is_ratio = metric.over != "labels" and metric.costs is None
        linear = _linearised(problem) if is_ratio else None
        cuts = np.array(
            [
                _cuts(problem, at, linear or metric.of_label(at), confidence)
                for at in range(len(labels))
            ]
        )
    return [Policy(labels, tuple(Mixture((LabelThresholds(x),)) for x in cuts.T), groups)]


def _cuts(
    problem: SetProblem, label: int | None, metric: Metric, confidence: float | None
) -> Floats:
    """Return the threshold of one label, or of all, in each group that has a rule."""
    goal, rows = problem.goal, problem.rows
    count = len(rows.groups) if goal.per_group else 1
    bounds = [x for x in problem.bounds if label is None or x.label in (None, label)]
    if label is not None and not 0 < rows.survey.positive_rows[label] < rows.survey.rows:
        return np.full(count, _ALWAYS if rows.survey.positive_rows[label] else NEVER)
    priors = {rows.labels.index(x, "`priors`"): share for x, share in (goal.priors or {}).items()}
    binary = replace(
        Goal.of(metric),
        constraints=tuple(each.choice for each in bounds),
        solver="auto" if problem.trusted else "threshold",
        group_rule=goal.group_rule,
        confidence=confidence if bounds else None,
        seed=goal.seed,
        priors={1: priors[label]} if label in priors else None,
    )
    try:
        tuned = tune_scores(rows.blocks.pairs(label, rows.groups), binary, True, trusted=True)
    except InfeasibleError as error:
        if label is None:
            raise
        if all(map(_is_met_by_silence, bounds)):
            return np.full(count, NEVER)
        message = f"For label {rows.labels.name(label)}: {error}"
        raise InfeasibleError(message, error.constraints, error.closest) from None
    return np.array([_as_cut(each.atoms[0]) for each in tuned.policy.mixtures])


def _is_met_by_silence(bound: LabelBound) -> bool:
    """Tell whether a label that is never given keeps the bound, or is spared by it."""
    is_spared = bound.choice.name.startswith("precision") and bound.label is None
    return is_spared or not bound.constraint.at_least


def _as_cut(atom: Atom) -> float:
    """Return the threshold that decides as a rule of two classes does."""
    if isinstance(atom, Threshold):
        return NEVER if atom.value > 1 else max(atom.value, _ALWAYS)
    loss = atom.as_loss()
    miss, alarm = loss[1, 0] - loss[1, 1], loss[0, 1] - loss[0, 0]
    if miss + alarm > 0:
        return _as_cut(Threshold(float(np.nextafter(alarm / (miss + alarm), 2)), 1))
    return _ALWAYS if miss > 0 else NEVER


def _linearised(problem: SetProblem) -> Metric:
    """Return the linear metric whose sum over the labels is best where the pooled ratio is.

    That is ⟨A − λB, C⟩ at the ratio's best value λ, which Dinkelbach's steps find on the curves.
    """
    rows, ratio, level = problem.rows, problem.metric.binary, 0.0
    assert isinstance(ratio, RatioMetric)
    curves = LabelCurves.of(rows.blocks, rows.survey, np.arange(len(rows.labels)), rows.driver_rows)
    shares = rows.survey.positives / rows.survey.weight
    counts = (
        curves.counts
        * label_factors(problem.goal.priors, rows.labels, shares)[curves.owners, :, None]
    )
    for _ in range(_DINKELBACH_STEPS):
        level = float(ratio(counts[curves.best(-inner(ratio.loss_at(level), counts))].sum(axis=0)))
    return mean_amount(ratio.loss_at(level), greater_is_better=False)
