"""What the scores say about themselves: do they fit the labels, and do they vary at all?"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from sparkcm.core.arrays import Floats, divide
from sparkcm.core.errors import listing
from sparkcm.core.inputs.class_order import ASK_FOR_CLASSES
from sparkcm.core.labels import Classes
from sparkcm.core.notices import Notice
from sparkcm.core.scores.blocks import SUMMARY_SLOTS, score_summary
from sparkcm.core.scores.curve import FEW_DISTINCT, Bins
from sparkcm.core.scores.oracle import Oracle

# A misfit must be both large and beyond chance. Large: in nats a class moved, or in ROC area.
_FAR_BETTER, _FAR_BELOW_CHANCE = 0.04, 0.45
_STANDARD_ERRORS = 3.5
_FEWEST_ROWS = 5

_FOLDED_AREA, _FEWEST_FOLDED = 0.6, 20
_FOLDED = (
    "The scores all lie on one side of 0.5 and hardly tell the classes apart, so they seem to be "
    "the confidence in a predicted label. Name those labels in score_labels (--score-labels), or "
    "give the probability of the positive class."
)
_SORTED = (
    "In every row the scores are sorted from the greatest down, as a zero-shot pipeline gives "
    "them, so their places do not stand for classes. Name each row's labels in score_labels "
    "(--score-labels)."
)

_CONSTANT = Notice(
    "constant_scores",
    "Every row has the same scores, so no rule can tell the classes apart. "
    "Check the model or the column that they came from.",
)


@dataclass(frozen=True)
class Diagnosis:
    misfit: str | None  # why the scores seem to belong to other classes
    few_distinct: bool
    notices: tuple[Notice, ...]
    fault: str | None = None  # why the scores seem not to be those of classes at all


def diagnose_curve(bins: Bins, classes: Classes) -> Diagnosis:
    negatives, positives = (bins.weights / bins.weights.sum(axis=0)).T
    area = positives @ (np.cumsum(negatives) - negatives / 2)
    rows = bins.evidence
    error = np.sqrt((rows.sum() + 1) / (12 * rows.prod()))
    misfit = None
    if area < min(_FAR_BELOW_CHANCE, 0.5 - _STANDARD_ERRORS * error):
        misfit = (
            f"The score falls with class '{classes.name(classes.scored)}' (ROC area {area:.2f}), "
            f"so it seems to be that of class '{classes.name(1 - classes.scored)}'."
        )
    constant = bins.low[0] == bins.high[-1]
    fault = _FOLDED if area < _FOLDED_AREA and _is_folded(bins) else None
    return Diagnosis(misfit, len(bins) <= FEW_DISTINCT, (_CONSTANT,) if constant else (), fault)


def _is_folded(bins: Bins) -> bool:
    """Tell whether the scores stop at 0.5 from one side, as max(p, 1 − p) and min(p, 1 − p) do."""
    rows, low, high = bins.rows.sum(axis=1), bins.low[0], bins.high[-1]
    if len(bins) <= _FEWEST_FOLDED or rows.sum() < 10 * _FEWEST_FOLDED or high - low < 0.3:
        return False
    weights = bins.weights.sum(axis=1)
    excess = (weights @ bins.middles - bins.weights[:, 1].sum()) / weights.sum()
    if 0.5 <= low < 0.58 and high <= 1:
        return bool(excess > 0.1 or _are_many(rows[bins.high < 0.55].sum(), rows.sum()))
    stops_dead = low >= 0 and high <= 0.5 and _are_many(rows[bins.low > 0.45].sum(), rows.sum())
    return bool(stops_dead and excess < -0.05)  # else they are a weak model's probabilities


def _are_many(near: float, rows: float) -> bool:
    """Tell whether so many rows come near a boundary that some would cross it, if they could."""
    return near >= max(_FEWEST_FOLDED, 0.005 * rows)


def diagnose_probabilities(oracle: Oracle, classes: Classes, all_rows: Floats) -> Diagnosis:
    count = len(classes)
    sums = oracle.total(score_summary, "check the scores against the labels")
    ends = np.cumsum([SUMMARY_SLOTS, 4, count, count])
    slots, (off_one, unsorted, near_ties, first), rows, weights, moments = np.split(sums, ends)
    means, squares = divide(moments.reshape(2, count, count), weights[:, None])
    distinct = int(np.count_nonzero(slots))
    evidence = all_rows if distinct <= FEW_DISTINCT else rows  # a sample merges equal rows
    is_far_too_sure = (first - weights[0]) / weights.sum() > 0.25
    is_informative = np.mean(means.diagonal() - means.mean(axis=0)) > 0.2
    is_sorted = (
        not unsorted
        and distinct > _FEWEST_FOLDED
        and (_are_many(near_ties, rows.sum()) or (is_far_too_sure and not is_informative))
    )
    return Diagnosis(
        _better_order(evidence, means, np.sqrt(np.maximum(squares - means**2, 0)), classes),
        distinct <= FEW_DISTINCT,
        tuple(_notices(distinct, off_one / rows.sum())),
        _SORTED if is_sorted else None,
    )


def _better_order(rows: Floats, means: Floats, spreads: Floats, classes: Classes) -> str | None:
    """Match classes to columns by mean log score, which priors and class weights do not sway."""
    from scipy.optimize import linear_sum_assignment

    judged = np.flatnonzero(rows >= _FEWEST_ROWS)
    _, matched = linear_sum_assignment(means[np.ix_(judged, judged)], maximize=True)
    order = np.arange(len(classes))
    order[judged] = judged[matched]
    for cycle in _cycles(order.tolist()):
        gain = (means[cycle, order[cycle]] - means[cycle, cycle]).sum()
        spread = spreads[cycle, order[cycle]] + spreads[cycle, cycle]
        error = np.sqrt((spread**2 / rows[cycle]).sum())
        if gain > max(_FAR_BETTER * len(cycle), _STANDARD_ERRORS * error):
            better = f"the order ({listing(map(classes.name, np.argsort(order)))})"
            if len(judged) < len(classes):  # the right order may involve a class that is absent
                better = "some other order"
            return (
                f"The probabilities were taken to be for the classes "
                f"({listing(map(classes.name, range(len(classes))))}), but {better} "
                "fits the labels far better."
            )
    return None


def _cycles(order: list[int]) -> Iterator[list[int]]:
    left = {index for index, target in enumerate(order) if index != target}
    while left:
        cycle = [min(left)]
        while order[cycle[-1]] != cycle[0]:
            cycle.append(order[cycle[-1]])
        left -= set(cycle)
        yield cycle


def _notices(distinct: int, share_off_one: float) -> Iterator[Notice]:
    if distinct == 1:
        yield _CONSTANT
    if share_off_one > 0.01:
        yield Notice(
            "unnormalised_scores",
            f"In about {share_off_one:.0%} of rows the probabilities do not sum to 1. "
            "They are used as they are; check that no class's column is missing or wrong.",
        )


def misfit_advice(one_score: bool) -> str:
    if one_score:
        return "Name that class as the positive label, or negate the score."
    return ASK_FOR_CLASSES
