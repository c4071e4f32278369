"""A rule that a search has found, with its counts."""

from dataclasses import dataclass

from sparkcm.core.arrays import Floats
from sparkcm.core.rules.atoms import Mixture, Plan


@dataclass(frozen=True, eq=False)
class Delivery:
    mixtures: tuple[Mixture, ...]  # one for each group, or just one
    counts: Floats  # (true, predicted)

    @property
    def plans(self) -> list[Plan]:
        """The fewest plans that between them hold every atom."""
        depth = max(len(mixture.atoms) for mixture in self.mixtures)
        return [tuple(x.atoms[i % len(x.atoms)] for x in self.mixtures) for i in range(depth)]
