"""A rule that a search has found, with its counts."""

from dataclasses import dataclass

from sparkcm.core.arrays import Floats
from sparkcm.core.rules.mixture import Mixture, Plan


@dataclass(frozen=True, eq=False)
class Solution:
    """A rule, its confusion matrix on the tuning rows, and the search that found it."""

    mixtures: tuple[Mixture, ...]  # one for each group, or just one
    counts: Floats  # (true, predicted)
    solver: str = ""

    @property
    def plans(self) -> list[Plan]:
        """The fewest plans that between them hold every atom."""
        depth = max(len(mixture.atoms) for mixture in self.mixtures)
        return [tuple(x.atoms[i % len(x.atoms)] for x in self.mixtures) for i in range(depth)]
