"""The same rows seen otherwise: under known priors, or with a score for the other class."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from sparkcm.core.arrays import Floats
from sparkcm.core.inputs.priors import Priors, prior_factors
from sparkcm.core.inputs.score_form import ScoreForm
from sparkcm.core.labels import Classes, Label
from sparkcm.core.scores.blocks import Block
from sparkcm.core.scores.class_counts import ClassCounts
from sparkcm.core.scores.curve import Bins, Curve
from sparkcm.core.scores.ids import IdRange
from sparkcm.core.scores.oracle import Oracle, changed
from sparkcm.core.scores.sampling import Sample
from sparkcm.core.scores.source import Scores


def under_priors(scores: Scores, priors: Priors | None) -> Scores:
    if priors is None:
        return scores
    return _Reweighted(scores, prior_factors(priors, scores.classes, scores.class_counts.weights))


def with_other(scores: Scores, form: ScoreForm) -> Scores:
    if form.other is None:
        return scores
    return _WithOther(scores, np.ones(len(scores.classes)), form)


@dataclass(frozen=True, eq=False)
class _Reweighted:
    inner: Scores
    factors: Floats

    @property
    def classes(self) -> Classes:
        return self.inner.classes

    @cached_property
    def class_counts(self) -> ClassCounts:
        return self.inner.class_counts.scaled(self.factors)

    @property
    def groups(self) -> tuple[Label, ...]:
        return self.inner.groups

    @property
    def has_ids(self) -> bool:
        return self.inner.has_ids

    @property
    def one_score(self) -> bool:
        return self.inner.one_score

    @property
    def are_probabilities(self) -> bool:
        return self.inner.are_probabilities

    def curve(self, by_group: bool = False) -> Curve:
        scored = self.classes.scored
        return _ReweightedCurve(self.inner.curve(by_group), self.factors[[1 - scored, scored]])

    def baseline(self) -> Floats:
        return self.inner.baseline() * self.factors[:, None]

    def sample(self, by_group: bool = False) -> Sample | None:
        sample = self.inner.sample(by_group)
        return sample and replace(sample, block=self._change(sample.block))

    def with_own_ids(self) -> Scores:
        return replace(self, inner=self.inner.with_own_ids())

    def part(self, chosen: IdRange) -> Block:
        return self._change(self.inner.part(chosen))

    @property
    def driver_rows(self) -> int | None:
        return self.inner.driver_rows

    def oracle(self) -> Oracle:
        return changed(self.inner.oracle(), self._change)

    @property
    def _change(self) -> Callable[[Block], Block]:
        return partial(_scaled, self.factors)


@dataclass(frozen=True, eq=False)
class _WithOther(_Reweighted):
    form: ScoreForm

    @cached_property
    def class_counts(self) -> ClassCounts:
        return self.inner.class_counts

    @property
    def _change(self) -> Callable[[Block], Block]:
        return partial(_with_other, self.form)


@dataclass(frozen=True, eq=False)
class _ReweightedCurve:
    inner: Curve
    factors: Floats  # of the negatives and of the positives

    @cached_property
    def coarse(self) -> Bins:
        return self._scaled(self.inner.coarse)

    def refine(self, bins: Bins) -> Bins:
        return self._scaled(self.inner.refine(bins))

    def _scaled(self, bins: Bins) -> Bins:
        return replace(bins, weights=bins.weights * np.resize(self.factors, bins.weights.shape[1]))


def _with_other(form: ScoreForm, block: Block) -> Block:
    return replace(block, scores=form.with_other(block.scores))


def _scaled(factors: Floats, block: Block) -> Block:
    return replace(block, weights=block.weights * factors[block.labels])
