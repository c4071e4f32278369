"""From a mixture in each group to one option in each. Options are those of `Programme`."""

from collections.abc import Iterator
from itertools import combinations

import numpy as np

from sparkcm.core.arrays import Floats, Ints
from sparkcm.core.constraints.programme import Programme
from sparkcm.core.metrics.fairness import Disparity

_PAIRED_GROUPS = 6
_CELLS_A_SWEEP, _SWEEPS = 8_000_000, 4
_ANCHORS, _CENTRINGS, _MOST_RATES = 80, 4, 200_000


def roundings(programme: Programme, options: Floats, mixed: Floats) -> Iterator[Ints]:
    """Choices to pick from. None is sure to meet the constraints."""
    yield _improved(programme, options, mixed)
    if len(mixed) > 2 and len(close := _close_together(programme, options)):
        counts = options[close, np.arange(len(mixed))]
        yield _improved(programme, options, counts[programme.best_of(counts)])


def _improved(programme: Programme, options: Floats, start: Floats) -> Ints:
    """Choose the best options of one or two groups at a time, with the others as they are."""
    groups, current = len(start), start
    at_once = 2 if 1 < groups <= _PAIRED_GROUPS else 1
    teams = list(combinations(range(groups), at_once))
    most = max(int((_CELLS_A_SWEEP / len(teams) / start.size) ** (1 / at_once)), 8)
    chosen = np.full(groups, -1)
    for _ in range(_SWEEPS):
        before = chosen.copy()
        for team in teams:
            lists = (_near(options[:, group], current[group], most) for group in team)
            picks = np.stack(np.meshgrid(*lists), axis=-1).reshape(-1, at_once)
            trials = np.repeat(current[None], len(picks), axis=0)
            trials[:, team] = options[picks, team]
            best = programme.best_of(trials)
            current, chosen[list(team)] = trials[best], picks[best]
        if (chosen == before).all():
            break
    return chosen


def _near(options: Floats, matrix: Floats, most: int) -> Ints:
    """Of one group's options: those nearest to this matrix, and some ever further off."""
    distinct = np.r_[True, np.diff(options, axis=0).any(axis=(1, 2))]
    distances = np.abs(options[distinct] - matrix).sum(axis=(1, 2))
    order = np.flatnonzero(distinct)[np.argsort(distances, kind="stable")]
    if len(order) <= most:
        return order
    return order[np.r_[: most // 2, np.linspace(most // 2, len(order) - 1, most // 2).astype(int)]]


def _close_together(programme: Programme, options: Floats) -> Ints:
    """Choices, all along the options, in which the groups' rates are as alike as they can be.

    A mixture reaches matrices that no option has, so the best single options may lie far from it.
    """
    gaps = [each.metric for each in programme.constraints if isinstance(each.metric, Disparity)]
    if not gaps:
        return np.zeros(0, int)
    stride = len(options) * sum(gap.sizes(programme.totals).size for gap in gaps) // _MOST_RATES + 1
    rates = np.concatenate([gap.rates(options[::stride]) for gap in gaps], axis=-1)
    has_rate = np.concatenate([gap.sizes(programme.totals) > 0 for gap in gaps], axis=-1)
    choices = []
    for anchor in np.unique(np.linspace(0, len(rates) - 1, _ANCHORS).astype(int)):
        chosen = np.full(rates.shape[1], anchor)
        for _ in range(_CENTRINGS):
            held = rates[chosen, np.arange(len(chosen))]
            centre = (np.where(has_rate, held, 1).min(axis=0) + held.max(axis=0)) / 2
            chosen = (np.abs(rates - centre) * has_rate).max(axis=-1).argmin(axis=0)
        choices.append(chosen * stride)
    return np.array(choices)
