"""A decision rule as the package works with it. `Rule` is its public face."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from sparkcm.core.arrays import Flags, Floats, Ints
from sparkcm.core.inputs.score_form import PLAIN, ScoreForm
from sparkcm.core.inputs.sparse_rows import SparseRows, rows_of, stacked
from sparkcm.core.labels import Classes, Label, Labels
from sparkcm.core.rules.kinds.base import Atom, RuleContext, expected_losses, gains_of
from sparkcm.core.rules.kinds.class_weights import most_probable
from sparkcm.core.rules.kinds.label_thresholds import LabelThresholds
from sparkcm.core.rules.kinds.set_atom import SetAtom
from sparkcm.core.rules.kinds.threshold import Threshold
from sparkcm.core.rules.mixture import Mixture
from sparkcm.core.rules.pricing import Pricing

Acts = list[tuple[Floats | float, Ints]]
"""For each atom of a mixture: the share of each row that it decides, and its action there."""


@dataclass(frozen=True)
class Policy:
    classes: Classes
    mixtures: tuple[Mixture, ...]  # one for each of `groups`, or just one
    groups: tuple[Label, ...] = ()
    pricing: Pricing | None = None  # for a rule with amounts, review or named actions
    form: ScoreForm = PLAIN  # its methods take probabilities even so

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
        """The one cut that makes up the whole rule, if there is such a thing."""
        if self.randomized or self.groups:
            return None
        if isinstance(atom := self.first_atom, LabelThresholds):
            return atom.shared
        return atom.value if isinstance(atom, Threshold) else None

    @property
    def first_atom(self) -> Atom:
        """One of the atoms. All of them read the same inputs."""
        return self.mixtures[0].atoms[0]

    @property
    def has_sets(self) -> bool:
        """Whether it gives each row a set of labels."""
        return isinstance(self.classes, Labels)

    @property
    def context(self) -> RuleContext:
        """What its atoms need to know of it, to be read or printed."""
        if (pricing := self.pricing) is None:
            return RuleContext(self.classes)
        method = pricing.calibration.method if pricing.calibration else None
        is_long = self.randomized or self.groups
        typical = [each[1:2] if is_long else each for each in pricing.typical]
        stakes = pricing.stakes.loss
        return RuleContext(self.classes, pricing.columns, stakes, method, pricing.named, typical)

    @property
    def named(self) -> Classes | None:
        """Its actions, where those are not the classes."""
        return self.pricing.named if self.pricing else None

    @property
    def decisions(self) -> Classes:
        """What it decides among, beside any review."""
        return self.named or self.classes

    @property
    def reviews(self) -> bool:
        """Whether it sends rows to review."""
        return self.pricing.reviews if self.pricing else self.first_atom.reviews

    @property
    def columns(self) -> tuple[str, ...]:
        """The columns of the amounts that it reads."""
        return self.pricing.columns if self.pricing else ()

    @property
    def is_ordered(self) -> bool:
        """Whether it cuts one score into more than two classes."""
        return self.first_atom.cuts_one_score

    @cached_property
    def automatic(self) -> "Policy":
        """The same rule for when nobody can review."""
        mixtures = (
            replace(each, atoms=tuple(x.without_review(len(self.decisions)) for x in each.atoms))
            for each in self.mixtures
        )
        return replace(self, mixtures=tuple(mixtures)) if self.reviews else self

    def takes(self, width: int) -> bool:
        """Tell whether it takes so many scores a row."""
        count = len(self.classes)
        if self.has_sets:
            return width == count
        if self.form.other is not None:
            return width in (count - 1, count)
        return width == 1 if self.is_ordered else width == count or (width, count) == (1, 2)

    def decide(
        self,
        scores: Floats,
        draws: Floats,
        groups: Ints | None = None,
        amounts: Floats | None = None,
    ) -> Ints:
        """Return each row's action: a decision's index, or one more for review."""
        inputs, actions = self._inputs(scores, amounts), np.empty(len(scores), dtype=np.intp)
        for mixture, rows in self._by_group(groups):
            actions[rows] = mixture.decide(inputs[rows], draws[rows])
        return actions

    def decide_sets(self, scores: SparseRows, groups: Ints | None = None) -> "GivenSets":
        """Give each row its labels, and say which rows go to review."""
        parts, order = [], []
        for mixture, rows in self._by_group(groups) if len(scores) else self._by_group(None):
            atom, own = (
                mixture.atoms[0],
                scores if isinstance(rows, slice) else rows_of(scores, rows),
            )
            assert isinstance(atom, SetAtom)
            candidates = atom.candidates(own)
            parts.append(GivenSets(candidates.where(atom.choose(candidates)), *atom.doubts(own)))
            order.append(rows)
        if len(parts) == 1:
            return parts[0]
        back = np.argsort(np.r_[tuple(order)])
        labels, gains, reviewed = zip(*parts, strict=True)
        return GivenSets(
            rows_of(stacked(labels), back),
            np.concatenate(gains)[back],
            np.concatenate(reviewed)[back],
        )

    def acts(self, scores: Floats, groups: Ints | None, amounts: Floats | None) -> Acts:
        """Return every atom's actions with their shares, for expected counts that need no draws."""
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
        """Return each row's gain, as in `gains_of`.

        Without `pricing`, the atoms imply the losses.
        """
        count, scored = len(self.decisions), self.decisions.scored
        if self.pricing:
            return gains_of(self.losses(scores, groups, amounts), count, scored)
        gains, scores = np.zeros(len(scores)), self.form.with_other(scores)
        for mixture, rows in self._by_group(groups):
            for share, atom in zip(mixture.shares, mixture.atoms, strict=True):
                gains[rows] += share * atom.margins(scores[rows], scored)
        return gains

    def losses(self, scores: Floats, groups: Ints | None, amounts: Floats | None) -> Floats:
        """Return each action's expected loss, of shape (actions, rows), as `gains` takes it."""
        scores = self.form.with_other(scores)
        if self.pricing:
            return self.pricing.stakes.exactly_expected(self.pricing.products(scores, amounts))
        losses = np.zeros(scores.T.shape)
        for mixture, rows in self._by_group(groups):
            for share, atom in zip(mixture.shares, mixture.atoms, strict=True):
                loss = atom.as_loss().clip(-1e100, 1e100)
                losses[:, rows] += share * expected_losses(loss, scores[rows])
        return losses

    def preferences(self, scores: Floats, groups: Ints | None, amounts: Floats | None) -> Floats:
        """Return what each decision is worth to each row, by the atom of the largest share."""
        inputs, worth = self._inputs(scores, amounts), np.empty((len(scores), len(self.decisions)))
        for mixture, rows in self.automatic._by_group(groups):
            atom = mixture.atoms[int(np.argmax(mixture.shares))]
            worth[rows] = atom.preferences(inputs[rows])
        return worth

    def _inputs(self, scores: Floats, amounts: Floats | None) -> Floats:
        scores = self.form.with_other(scores)
        if self.pricing and self.first_atom.reads_amounts:
            return self.pricing.products(scores, amounts)
        return scores

    def _by_group(self, groups: Ints | None) -> Iterator[tuple[Mixture, slice | Ints]]:
        if groups is None or not self.groups:
            yield self.mixtures[0], slice(None)
            return
        order = np.argsort(groups, kind="stable")
        parts = np.split(order, np.cumsum(np.bincount(groups))[:-1])
        yield from ((self.mixtures[group], rows) for group, rows in enumerate(parts) if len(rows))


class GivenSets(NamedTuple):
    """What a rule for sets of labels makes of some rows."""

    labels: SparseRows  # the automatic decision, with the scores of those labels
    gains: Floats  # of review
    reviewed: Flags
