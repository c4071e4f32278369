"""From a mixture in each group to one option in each. Candidates are those of `Programme`."""

from collections.abc import Iterator
from itertools import combinations, islice, product

import numpy as np

from sparkcm.core.arrays import Floats, Ints
from sparkcm.core.metrics.fairness import Spread
from sparkcm.core.search.constrained.programme import Programme

_PAIRED_GROUPS = 6
_CELLS_A_SWEEP, _SWEEPS = 8_000_000, 4
_MOST_RATES, _RATES_IN_ALL = 40_000, 8_000_000
_MOST_WINDOWS, _MOST_CORNERS, _WINDOW_ROUNDS, _WINDOWS_IMPROVED = 1_000, 4, 2, 2


def roundings(programme: Programme, options: Floats, mixed: Floats) -> Iterator[Ints]:
    """Return choices to pick from. None is sure to meet the constraints."""
    tries_all = _sweep_tries_all(options)
    yield _improved(programme, options, mixed, 1 if tries_all else _SWEEPS)
    if len(mixed) < 2 or tries_all:
        return
    centre, groups = mixed, np.arange(len(mixed))
    for _ in range(_WINDOW_ROUNDS):
        if not len(choices := _within_windows(programme, options, programme.gradient(centre))):
            return
        centre = options[choices[programme.best_of(options[choices, groups])], groups]
    for _ in range(min(_WINDOWS_IMPROVED if len(mixed) <= _PAIRED_GROUPS else 1, len(choices))):
        best = programme.best_of(options[choices, groups])
        yield _improved(programme, options, options[choices[best], groups], _SWEEPS)
        choices = np.delete(choices, best, axis=0)


def _sweep_tries_all(options: Floats) -> bool:
    """Tell whether one sweep is exhaustive.

    With two groups and few options, one sweep tries every pair.
    """
    sizes = (len(_distinct(each)) for each in options.swapaxes(0, 1))
    return options.shape[1] == 2 and max(sizes) ** 2 * options[0].size <= _CELLS_A_SWEEP


def _improved(programme: Programme, options: Floats, start: Floats, sweeps: int) -> Ints:
    """Choose the best options of one or two groups at a time, with the others as they are."""
    groups, current = len(start), start
    at_once = 2 if 1 < groups <= _PAIRED_GROUPS else 1
    teams = list(combinations(range(groups), at_once))
    most = max(int((_CELLS_A_SWEEP / len(teams) / start.size) ** (1 / at_once)), 8)
    chosen = np.full(groups, -1)
    for _ in range(sweeps):
        before = chosen.copy()
        for team in teams:
            lists = (_near(options[:, group], current[group], most) for group in team)
            picks = np.stack(np.meshgrid(*lists), axis=-1).reshape(-1, at_once)
            # In this order, a sum over a short axis runs along the long one.
            trials = np.empty((len(picks), *current.shape), order="F")
            trials[:] = current
            trials[:, team] = options[picks, team]
            best = programme.best_of(trials)
            current, chosen[list(team)] = trials[best], picks[best]
        if (chosen == before).all():
            break
    return chosen


def _near(options: Floats, matrix: Floats, most: int) -> Ints:
    """Pick from one group's options those nearest to this matrix, and some ever further off."""
    distinct = _distinct(options)
    distances = np.abs(options[distinct] - matrix).sum(axis=(1, 2))
    order = distinct[np.argsort(distances, kind="stable")]
    if len(order) <= most:
        return order
    return order[np.r_[: most // 2, np.linspace(most // 2, len(order) - 1, most // 2).astype(int)]]


def _distinct(options: Floats) -> Ints:
    return np.flatnonzero(np.r_[True, np.diff(options, axis=0).any(axis=(1, 2))])


def _within_windows(programme: Programme, options: Floats, gains: Floats) -> Ints:
    """Return a choice for each of many windows of rates, each as wide as the bounds on the gaps
    allow.

    Inside a window the groups are free of each other, so each takes its option of most gain.
    A mixture reaches matrices that no option has, so the best single options may lie far from it.
    """
    gaps = [(x.metric, x.bound) for x in programme.constraints if isinstance(x.metric, Spread)]
    if not gaps:
        return np.zeros(0, int)
    has_rate = np.concatenate([gap.sizes(programme.totals) > 0 for gap, _ in gaps], axis=-1)
    stride = len(options) * has_rate.size // _MOST_RATES + 1
    rates = np.concatenate([gap.rates(options[::stride]) for gap, _ in gaps], axis=-1)
    worth = programme.prices(options[::stride], gains)
    worth = worth / (np.ptp(worth) or 1)
    anchors = np.unique(rates.reshape(-1, rates.shape[-1]), axis=0)
    sizes = [gap.sizes(programme.totals).shape[-1] for gap, _ in gaps]
    bounds = np.repeat([bound for _, bound in gaps], sizes)
    are_ratios = np.repeat([gap.is_ratio for gap, _ in gaps], sizes)
    # An anchor lies at its window's lower or upper end; with several rates, at some corner.
    corners = np.array(list(islice(product((0, 1), repeat=len(bounds)), _MOST_CORNERS)))
    most = max(min(_RATES_IN_ALL // rates.size, _MOST_WINDOWS) // len(corners), 8)
    choices = []
    for anchor, corner in product(anchors[:: len(anchors) // most + 1], corners):
        low = np.where(are_ratios, anchor * bounds**corner, anchor - bounds * corner)
        high = np.where(are_ratios, low / np.maximum(bounds, 1e-9), low + bounds)
        outside = (np.maximum(np.maximum(low - rates, rates - high), 1e-12) * has_rate).sum(axis=-1)
        choices.append((worth - 1e9 * outside).argmax(axis=0) * stride)
    return np.unique(choices, axis=0)
