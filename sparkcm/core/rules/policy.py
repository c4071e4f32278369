"""A decision rule as the package works with it. `Rule` is its public face."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from sparkcm.core.arrays import Floats, Ints
from sparkcm.core.labels import Classes, Label
from sparkcm.core.rules.atoms import (
    Atom,
    ClassWeights,
    Cuts,
    LossMatrix,
    Mixture,
    Threshold,
    loss_of,
    most_probable,
    without_review,
)
from sparkcm.core.rules.pricing import Pricing, gains_of

Acts = list[tuple[Floats | float, Ints]]
"""For each atom of a mixture: the share of each row that it decides, and its action there."""


@dataclass(frozen=True)
class Policy:
    classes: Classes
    mixtures: tuple[Mixture, ...]  # one for each of `groups`, or just one
    groups: tuple[Label, ...] = ()
    pricing: Pricing | None = None  # for a rule with amounts or review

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

    @property
    def reviews(self) -> bool:
        return self.pricing is not None and self.pricing.reviews

    @property
    def columns(self) -> tuple[str, ...]:
        """Of the amounts that it reads."""
        return self.pricing.columns if self.pricing else ()

    @property
    def is_ordered(self) -> bool:
        """Does it cut one score into more than two classes?"""
        return isinstance(self.mixtures[0].atoms[0], Cuts)

    @cached_property
    def automatic(self) -> "Policy":
        """The same rule for when nobody can review."""
        mixtures = (
            replace(each, atoms=tuple(without_review(x, len(self.classes)) for x in each.atoms))
            for each in self.mixtures
        )
        return replace(self, mixtures=tuple(mixtures)) if self.reviews else self

    def takes(self, width: int) -> bool:
        """So many scores a row?"""
        count = len(self.classes)
        return width == 1 if self.is_ordered else width == count or (width, count) == (1, 2)

    def decide(
        self,
        scores: Floats,
        draws: Floats,
        groups: Ints | None = None,
        amounts: Floats | None = None,
    ) -> Ints:
        """Each row's action: a class's index, or one more for review."""
        inputs, actions = self._inputs(scores, amounts), np.empty(len(scores), dtype=np.intp)
        for mixture, rows in self._by_group(groups):
            actions[rows] = mixture.decide(inputs[rows], draws[rows])
        return actions

    def acts(self, scores: Floats, groups: Ints | None, amounts: Floats | None) -> Acts:
        """For expected counts, which need no draws."""
        inputs = self._inputs(scores, amounts)
        if not self.groups:
            (mixture,) = self.mixtures
            return [
                (s, x.decide(inputs)) for s, x in zip(mixture.shares, mixture.atoms, strict=True)
            ]
        shape = max(len(each.atoms) for each in self.mixtures), len(scores)
        shares, actions = np.zeros(shape), np.zeros(shape, np.intp)
        for mixture, rows in self._by_group(groups):
            for at, atom in enumerate(mixture.atoms):
                shares[at, rows], actions[at, rows] = mixture.shares[at], atom.decide(inputs[rows])
        return list(zip(shares, actions, strict=True))

    def gains(self, scores: Floats, groups: Ints | None, amounts: Floats | None) -> Floats:
        """See `gains_of`. Without `pricing`, the losses are those that the rule itself implies."""
        layout = len(self.classes), self.classes.scored
        if self.pricing:
            inputs = self.pricing.products(scores, amounts)
            return gains_of(self.pricing.stakes.exactly_expected(inputs), *layout)
        gains = np.zeros(len(scores))
        for mixture, rows in self._by_group(groups):
            for share, atom in zip(mixture.shares, mixture.atoms, strict=True):
                gains[rows] += share * _margins(atom, scores[rows], *layout)
        return gains

    def preferences(self, scores: Floats, groups: Ints | None, amounts: Floats | None) -> Floats:
        """What each class is worth to each row, by the atom that has the largest share."""
        inputs, worth = self._inputs(scores, amounts), np.empty(scores.shape)
        for mixture, rows in self.automatic._by_group(groups):
            atom = mixture.atoms[int(np.argmax(mixture.shares))]
            if isinstance(atom, ClassWeights):
                worth[rows] = scores[rows] * atom.weights + (atom.offsets or 0)
            else:
                worth[rows] = -inputs[rows] @ loss_of(atom)
        return worth

    def _inputs(self, scores: Floats, amounts: Floats | None) -> Floats:
        is_priced = self.pricing and isinstance(self.mixtures[0].atoms[0], LossMatrix)
        return self.pricing.products(scores, amounts) if self.pricing and is_priced else scores

    def _by_group(self, groups: Ints | None) -> Iterator[tuple[Mixture, slice | Ints]]:
        if groups is None or not self.groups:
            yield self.mixtures[0], slice(None)
            return
        order = np.argsort(groups, kind="stable")
        parts = np.split(order, np.cumsum(np.bincount(groups))[:-1])
        yield from ((self.mixtures[group], rows) for group, rows in enumerate(parts) if len(rows))


def _margins(atom: Atom, scores: Floats, classes: int, scored: int) -> Floats:
    if isinstance(atom, Threshold):
        return scores[:, scored] - np.clip(atom.value, -1e300, 1e300)
    if isinstance(atom, Cuts):
        return np.abs(scores[:, :1] - np.clip(atom.values, -1e300, 1e300)).min(axis=1)
    return gains_of(LossMatrix.of(loss_of(atom)).exactly_expected(scores), classes, scored)
