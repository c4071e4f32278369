"""From options that have been counted to the rule that is delivered."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np

from sparkcm.core.arrays import Floats, Ints
from sparkcm.core.atoms import Atom, Lottery, Plan
from sparkcm.core.constraints.programme import Programme
from sparkcm.core.solvers.problem import TIE

# A mixture keeps this far inside its bounds where it can, so that a recount agrees.
_HAIR = 1e-7
_NEGLIGIBLE_SHARE = 1e-12

_PAIRED_GROUPS = 6
_CELLS_A_SWEEP = 8_000_000
_SWEEPS = 4


@dataclass(frozen=True, eq=False)
class Delivery:
    lotteries: tuple[Lottery, ...]  # one for each group, or just one
    counts: Floats  # (true, predicted)

    @property
    def plans(self) -> list[Plan]:
        """The fewest plans that between them hold every atom."""
        depth = max(len(lottery.atoms) for lottery in self.lotteries)
        return [tuple(x.atoms[i % len(x.atoms)] for x in self.lotteries) for i in range(depth)]


@dataclass(frozen=True, eq=False)
class Options:
    counts: Floats  # (options, groups, true, predicted)
    atom: Callable[[int, int], Atom]  # of an option, for an owner

    def pick(
        self, programme: Programme, may_mix: bool, among: Ints | None = None
    ) -> Delivery | None:
        """The best that keeps the constraints. Each owner mixes only its options `among`."""
        every = np.tile(np.arange(len(self.counts))[:, None], programme.owners)
        among = every if among is None else among
        # Each candidate is a table of options with a column for each owner, and their shares.
        candidates: list[tuple[Ints, Floats]] = [
            (every[[best_of(programme, self.counts)]], np.ones((1, programme.owners)))
        ]
        if may_mix or programme.per_group:
            inside = replace(programme, margin=max(programme.margin, _HAIR))
            mixed = inside.solve(self.gathered(among))
            mixed = mixed if mixed.is_feasible else programme.solve(self.gathered(among))
            if may_mix:
                candidates.append(
                    (among, np.where(mixed.shares > _NEGLIGIBLE_SHARE, mixed.shares, 0))
                )
            elif mixed.is_feasible:
                candidates.append((self._rounded(programme, mixed.counts)[None], candidates[0][1]))
        candidates = [(chosen, shares / shares.sum(axis=0)) for chosen, shares in candidates]
        counts = np.stack([(self.gathered(c) * s[..., None, None]).sum(0) for c, s in candidates])
        best = best_of(programme, counts)
        if programme.shortfall(counts[best]) > 0:
            return None
        return Delivery(tuple(self._lotteries(*candidates[best])), counts[best].sum(axis=0))

    def gathered(self, chosen: Ints) -> Floats:
        """The matrices of a table of options that has a column for each owner."""
        return self.counts[chosen, np.arange(self.counts.shape[1])]

    def _lotteries(self, chosen: Ints, shares: Floats) -> Iterator[Lottery]:
        for owner in range(chosen.shape[1]):
            merged: dict[Atom, float] = {}
            for row in np.flatnonzero(shares[:, owner]):
                atom = self.atom(int(chosen[row, owner]), owner)
                merged[atom] = merged.get(atom, 0.0) + float(shares[row, owner])
            yield Lottery(tuple(merged), tuple(merged.values()))

    def _rounded(self, programme: Programme, mixed: Floats) -> Ints:
        """One option for each group: from the mixture, choose for one or two groups at a time."""
        groups, current = len(mixed), mixed.copy()
        at_once = 2 if 1 < groups <= _PAIRED_GROUPS else 1
        teams = list(combinations(range(groups), at_once))
        most = max(int((_CELLS_A_SWEEP / len(teams) / mixed.size) ** (1 / at_once)), 8)
        chosen = np.full(groups, -1)
        for _ in range(_SWEEPS):
            before = chosen.copy()
            for team in teams:
                lists = (self._near(current[group], group, most) for group in team)
                picks = np.stack(np.meshgrid(*lists), axis=-1).reshape(-1, at_once)
                trials = np.repeat(current[None], len(picks), axis=0)
                trials[:, team] = self.counts[picks, team]
                best = best_of(programme, trials)
                current, chosen[list(team)] = trials[best], picks[best]
            if (chosen == before).all():
                break
        return chosen

    def _near(self, matrix: Floats, group: int, most: int) -> Ints:
        """The options nearest to this matrix, and some ever further off."""
        distinct = np.r_[True, np.diff(self.counts[:, group], axis=0).any(axis=(1, 2))]
        distances = np.abs(self.counts[distinct, group] - matrix).sum(axis=(1, 2))
        order = np.flatnonzero(distinct)[np.argsort(distances, kind="stable")]
        if len(order) <= most:
            return order
        further = np.linspace(most // 2, len(order) - 1, most // 2).astype(int)
        return order[np.r_[: most // 2, further]]


def best_of(programme: Programme, counts: Floats) -> int:
    """Of those that fall least short, the first of the greatest merit."""
    shortfalls = programme.shortfall(counts)
    nearest = np.flatnonzero(shortfalls == shortfalls.min())
    merits = programme.merit(counts[nearest])
    return int(nearest[np.argmax(merits >= merits.max() - TIE)])
