"""A decision rule as the package works with it. `Rule` is its public face."""

from dataclasses import dataclass

import numpy as np

from sparkcm.core.arrays import Floats, Ints
from sparkcm.core.labels import Classes, Label
from sparkcm.core.rules.atoms import Atom, Mixture, Threshold, most_probable


@dataclass(frozen=True)
class Policy:
    classes: Classes
    mixtures: tuple[Mixture, ...]  # one for each of `groups`, or just one
    groups: tuple[Label, ...] = ()

    @staticmethod
    def of_atom(classes: Classes, atom: Atom) -> "Policy":
        return Policy(classes, (Mixture((atom,)),))

    @staticmethod
    def most_probable(classes: Classes) -> "Policy":
        return Policy.of_atom(classes, most_probable(len(classes)))

    @property
    def randomized(self) -> bool:
        return any(len(mixture.atoms) > 1 for mixture in self.mixtures)

    @property
    def threshold(self) -> float | None:
        atom, is_one = self.mixtures[0].atoms[0], not (self.randomized or self.groups)
        return atom.value if isinstance(atom, Threshold) and is_one else None

    def decide(self, scores: Floats, draws: Floats, groups: Ints | None = None) -> Ints:
        """The index of each row's class, from a score for each class."""
        if groups is None:
            return self.mixtures[0].decide(scores, draws)
        decisions = np.empty(len(scores), dtype=np.intp)
        for group in np.unique(groups):
            rows = groups == group
            decisions[rows] = self.mixtures[group].decide(scores[rows], draws[rows])
        return decisions
