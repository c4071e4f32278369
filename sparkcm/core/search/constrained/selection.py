"""From options that have been counted to the rule that is delivered."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from sparkcm.core.arrays import Floats, Ints
from sparkcm.core.rules.kinds.base import Atom
from sparkcm.core.rules.mixture import Mixture
from sparkcm.core.search.constrained.programme import Programme
from sparkcm.core.search.constrained.rounding import roundings
from sparkcm.core.search.solution import Solution

# A mixture keeps this far inside its bounds where it can, so that a recount agrees.
_HAIR = 1e-7
_NEGLIGIBLE_SHARE = 1e-12


@dataclass(frozen=True, eq=False)
class Candidates:
    counts: Floats  # (options, groups, true, predicted)
    atom: Callable[[int, int], Atom]  # of an option, for an owner

    def pick(
        self, programme: Programme, may_mix: bool, among: Ints | None = None
    ) -> Solution | None:
        """Return the best that keeps the constraints. Each owner mixes only its options `among`."""
        every = np.tile(np.arange(len(self.counts))[:, None], programme.owners)
        among = every if among is None else among
        # Each candidate is a table of options with a column for each owner, and their shares.
        candidates: list[tuple[Ints, Floats]] = [
            (every[[programme.best_of(self.counts)]], np.ones((1, programme.owners)))
        ]
        if may_mix or programme.per_group:
            inside = replace(programme, margin=max(programme.margin, _HAIR))
            mixed = inside.solve(self.gathered(among))
            mixed = mixed if mixed.is_feasible else programme.solve(self.gathered(among))
            if may_mix:
                candidates.append(
                    (among, np.where(mixed.shares > _NEGLIGIBLE_SHARE, mixed.shares, 0))
                )
            # A gap of a metric that is no ratio was only approximated, so it may still be missed.
            is_missed = not may_mix or programme.shortfall(mixed.counts) > 0
            if programme.per_group and mixed.is_feasible and is_missed:
                rounded = roundings(programme, self.counts, mixed.counts)
                candidates += [(each[None], candidates[0][1]) for each in rounded]
        candidates = [(chosen, shares / shares.sum(axis=0)) for chosen, shares in candidates]
        counts = np.stack([(self.gathered(c) * s[..., None, None]).sum(0) for c, s in candidates])
        best = programme.best_of(counts)
        if programme.shortfall(counts[best]) > 0:
            return None
        return Solution(tuple(self._mixtures(*candidates[best])), counts[best].sum(axis=0))

    def gathered(self, chosen: Ints) -> Floats:
        """Return the matrices of a table of options that has a column for each owner."""
        return self.counts[chosen, np.arange(self.counts.shape[1])]

    def _mixtures(self, chosen: Ints, shares: Floats) -> Iterator[Mixture]:
        for owner in range(chosen.shape[1]):
            merged: dict[Atom, float] = {}
            for row in np.flatnonzero(shares[:, owner]):
                atom = self.atom(int(chosen[row, owner]), owner)
                merged[atom] = merged.get(atom, 0.0) + float(shares[row, owner])
            yield Mixture(tuple(merged), tuple(merged.values()))
