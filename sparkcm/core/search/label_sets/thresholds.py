"""The best thresholds: one for all labels if the metric pools them, and else one for each.

Koyejo et al. 2015, "Consistent Multilabel Classification". As in `core.solvers.threshold`, a cut
inside a bin is no better than the bin's best corner, so only bins that can still win are refined.
That is exact unless a bound on all pairs ties several thresholds together.
"""

from collections.abc import Callable, Sequence

import numpy as np

from sparkcm.core.arrays import Flags, Floats, Ints
from sparkcm.core.errors import InfeasibleError, listing
from sparkcm.core.labels import Label, spelt
from sparkcm.core.metrics.label_sets import SetMetric
from sparkcm.core.problem.label_bounds import LabelBound
from sparkcm.core.rules.kinds.label_thresholds import NEVER, LabelThresholds
from sparkcm.core.scores.curve import corners
from sparkcm.core.scores.set_blocks import ArrayBlocks, SetBlock, SetBlocks
from sparkcm.core.scores.set_counts import count_sets
from sparkcm.core.scores.set_survey import SetSurvey, survey_sets
from sparkcm.core.search.label_sets.coupled import Coupled
from sparkcm.core.search.label_sets.curves import LabelCurves
from sparkcm.core.search.unconstrained.oracle_problem import TIE

_COUPLED_REFINEMENTS = 1
_CLEAR_GAIN, _FEWEST_ROWS = 0.003, 100
_PRIOR_PARTS, _SHARED_CUTS = (0, 0.5, 1), np.linspace(-7, 3, 101)
_ROWS_OF_BELIEF = 100  # at which a label's own threshold counts for as much as the shared one

Worth = Callable[[Floats], Floats]
"""Of a stack of 2 × 2 matrices. It is linear, or rises with TP and with TN."""


def best_thresholds(
    metric: SetMetric,
    bounds: Sequence[LabelBound],
    blocks: SetBlocks,
    survey: SetSurvey,
    labels: Sequence[Label],
    driver_rows: int,
    are_separate: bool = False,
) -> LabelThresholds:
    """Find the thresholds. With `are_separate`, even a pooled metric gets one for each label."""
    owner_of = np.arange(survey.labels) if are_separate else _owners(metric, bounds, survey.labels)
    is_shared = not owner_of.any()
    own = [each for each in bounds if is_shared or not each.is_overall]
    overall = [each for each in bounds if each not in own]
    is_coupled = bool(overall) or not (is_shared or metric.over == "labels")
    curves, refinements = LabelCurves.of(blocks, survey, owner_of, driver_rows), 0
    while True:
        allowed, cuts = _allowed(curves, own), None
        worth: Callable[[Floats], Floats] = metric.binary.merit
        is_possible = curves.greatest(allowed.astype(float)).all()
        if is_coupled and is_possible:
            cuts, worth = Coupled(metric, overall, curves, allowed).solve()
        worths = np.where(allowed, worth(curves.counts), -np.inf)
        live = _live(curves, own, worth, worths)
        is_enough = cuts is not None and refinements >= _COUPLED_REFINEMENTS
        if is_enough or not live.any():
            break
        curves, refinements = curves.refined(blocks, live), refinements + 1
    if not is_possible:
        raise _out_of_reach(curves, own, labels)
    if is_coupled and cuts is None:
        raise none_found(bounds)
    return LabelThresholds(curves.thresholds(curves.best(worths) if cuts is None else cuts))


def do_better_apart(metric: SetMetric, sample: Sequence[SetBlock], labels: Sequence[Label]) -> bool:
    """Tell whether a threshold for each label beats a shared one, when each half tests the other's.

    A shared one is best for calibrated scores, and far from it for scores from separate models.
    """
    halves = [
        ArrayBlocks([each.take(np.flatnonzero(each.keys % 2 == side)) for each in sample])
        for side in (0, 1)
    ]
    surveys = list(map(survey_sets, halves))
    if not all(each.positives.any() and each.rows >= _FEWEST_ROWS for each in surveys):
        return False
    gains = []
    for half, found, other in zip(halves, surveys, halves[::-1], strict=True):
        rules = [
            best_thresholds(metric, [], half, found, labels, found.rows, x) for x in (False, True)
        ]
        shared, separate = count_sets(other, rules, len(labels))
        gains.append(separate.merit(metric) - shared.merit(metric))
    return min(gains) > 0 or sum(gains) / 2 > _CLEAR_GAIN


def smoothed_thresholds(
    metric: SetMetric, blocks: SetBlocks, survey: SetSurvey, driver_rows: int
) -> LabelThresholds:
    """Return each label's best threshold, drawn towards a shared one by how few its rows are.

    A rare label's own is mostly noise (Lipton et al. 2014). The shared cut is on the log-odds, less
    some part of the label's prior log-odds: none suits F1, and all of it the G-mean.
    """
    curves = LabelCurves.of(blocks, survey, np.arange(survey.labels), driver_rows)
    merits, places = metric.binary.merit(curves.counts), curves.owners + 1j * curves.bins.middles
    priors = _log_odds(survey.positives / survey.weight)

    def merit(log_odds: Floats) -> float:
        wanted = np.arange(survey.labels) + 1j / (1 + np.exp(-log_odds))
        return round(float(merits[np.searchsorted(places, wanted)].sum()), 9)

    shared = max((cut + part * priors for part in _PRIOR_PARTS for cut in _SHARED_CUTS), key=merit)
    own = _log_odds(curves.thresholds(curves.best(merits)))
    trust = survey.positive_rows / (survey.positive_rows + _ROWS_OF_BELIEF)
    values = 1 / (1 + np.exp(-(trust * own + (1 - trust) * shared)))
    short = [float(f"{value:.6g}") for value in values]
    return LabelThresholds(np.where(survey.positives > 0, short, NEVER))


def _log_odds(probabilities: Floats) -> Floats:
    inside = probabilities.clip(1e-9, 1 - 1e-6)
    return np.log(inside / (1 - inside))


def none_found(bounds: Sequence[LabelBound]) -> InfeasibleError:
    texts = [each.constraint.text for each in bounds]
    return InfeasibleError(
        f"No rule was found that meets {listing(map(repr, texts))} on the tuning rows. "
        "Loosen a bound, or improve the scores.",
        texts,
    )


def _owners(metric: SetMetric, bounds: Sequence[LabelBound], labels: int) -> Ints:
    """Assign owners. A label has its own threshold if the metric or a bound looks at it alone."""
    is_alone = np.full(labels, metric.over == "labels")
    for bound in bounds:
        is_alone |= bound.covers(labels) & (not bound.is_overall)
    return np.unique(np.where(is_alone, np.arange(labels), -1), return_inverse=True)[1]


def _covered(curves: LabelCurves, bound: LabelBound) -> Flags:
    """Mark the cuts that the bound covers."""
    if bound.label is None:
        return np.full(len(curves.owners), True)
    return curves.owners == curves.owner_of[bound.label]


def _allowed(curves: LabelCurves, bounds: Sequence[LabelBound]) -> Flags:
    allowed = np.full(len(curves.owners), True)
    for bound in bounds:
        covered = _covered(curves, bound)
        allowed[covered] &= bound.shortfalls(curves.counts[covered]) == 0
    return allowed


def _live(curves: LabelCurves, bounds: Sequence[LabelBound], worth: Worth, worths: Floats) -> Flags:
    """Return the bins in which a cut may be allowed, and better than its owner's best."""
    live = curves.bins.low < curves.bins.high
    wide = np.flatnonzero(live)
    ends = corners(curves.counts[wide], curves.counts[wide + 1])
    live[wide] = worth(ends).max(axis=0) > curves.greatest(worths)[curves.owners[wide]] + TIE
    for bound in bounds:
        chosen = (live & _covered(curves, bound))[wide]
        live[wide[chosen]] = (bound.shortfalls(ends[:, chosen]) == 0).any(axis=0)
    return live


def _out_of_reach(
    curves: LabelCurves, bounds: Sequence[LabelBound], labels: Sequence[Label]
) -> InfeasibleError:
    """Name the first bound that some threshold cannot meet along with those before it."""
    for at in range(len(bounds)):
        if not (is_met := curves.greatest(_allowed(curves, bounds[: at + 1]).astype(float))).all():
            break
    owner, bound = int(is_met.argmin()), bounds[at]
    is_its = curves.owners == owner
    values = bound.ratio(curves.counts[is_its & _allowed(curves, bounds[:at])])
    closest = float(values.max() if bound.constraint.at_least else values.min())
    texts = [x.constraint.text for x in bounds[: at + 1] if _covered(curves, x)[is_its].any()]
    whose = (
        ""
        if bound.is_overall
        else f" of label {spelt(labels[(curves.owner_of == owner).argmax()])}"
    )
    return InfeasibleError(
        f"No threshold{whose} meets {listing(map(repr, texts))} on the tuning rows: the nearest "
        f"{bound.constraint.name} is {closest:.4g}. Loosen the bound, or improve the scores.",
        texts,
        closest,
    )
