"""Scores that are all in memory."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from sparkcm.core.arrays import Floats, Ints, tally
from sparkcm.core.inputs.score_arrays import MAX_PROBABILITY, as_columns
from sparkcm.core.labels import Classes, Label
from sparkcm.core.rules.kinds.class_weights import most_probable
from sparkcm.core.scores.array_curve import ArrayCurve
from sparkcm.core.scores.blocks import Block
from sparkcm.core.scores.class_counts import ClassCounts
from sparkcm.core.scores.ids import IdRange, own_ids, score_keys
from sparkcm.core.scores.oracle import ArrayOracle, resized
from sparkcm.core.scores.sampling import Sample, Sampling, draw_in_memory


@dataclass(frozen=True, eq=False)
class ArrayScores:
    """Valid rows of positive weight. The blocks' scores have one column, or one for each class."""

    blocks: Sequence[Block]
    classes: Classes
    class_counts: ClassCounts
    groups: tuple[Label, ...] = ()
    sampling: Sampling | None = None  # without it, solvers see all rows at every step

    @staticmethod
    def of_valid(
        scores: Floats,
        labels: Ints,
        weights: Floats,
        classes: Classes,
        weightless: int = 0,
        skipped: int = 0,
    ) -> "ArrayScores":
        rows, totals, squares = (
            tally(labels, each, len(classes)) for each in (None, weights, weights**2)
        )
        class_counts = ClassCounts(rows, totals, squares, weightless, skipped)
        return ArrayScores([Block(scores, labels, weights)], classes, class_counts)

    def grouped(self, groups: Sequence[Label], places: Ints) -> "ArrayScores":
        return replace(self.with_columns(groups=places), groups=tuple(groups))

    def with_columns(self, **columns: Any) -> "ArrayScores":
        """Return the same scores with these fields of `Block`."""
        return replace(self, blocks=[replace(Block.joined(self.blocks), **columns)])

    @property
    def has_ids(self) -> bool:
        return self.blocks[0].ids is not None

    @property
    def one_score(self) -> bool:
        return self.blocks[0].width == 1

    @property
    def are_probabilities(self) -> bool:
        if not self.one_score or len(self.classes) > 2:
            return not self.one_score
        bins = self._curve.coarse
        return bool(bins.low[0] >= 0 and bins.high[-1] <= MAX_PROBABILITY)

    def curve(self, by_group: bool = False) -> ArrayCurve:
        if by_group and self.groups:
            return ArrayCurve(self._blocks, self.classes.scored, len(self.groups))
        return self._curve

    def baseline(self) -> Floats:
        if not self.one_score:
            return self.oracle().count([most_probable(2)])[0]
        bins, scored = self._curve.coarse, self.classes.scored
        cut = np.count_nonzero(bins.low <= 0.5 if scored else bins.high < 0.5)
        return bins.confusions(scored)[cut, 0]

    def sample(self, by_group: bool = False) -> Sample | None:
        if self.sampling is None or by_group:
            return None
        return draw_in_memory(self.oracle().blocks, self.class_counts, self.sampling)

    def with_own_ids(self) -> "ArrayScores":
        rows = Block.joined(self.blocks)
        keys, copies = score_keys(rows.scores), np.empty(len(rows), np.int64)
        settled = [each for each in (rows.rival, rows.given) if each is not None]
        amounts = [*settled, *(() if rows.amounts is None else rows.amounts.T[::-1])]
        groups = () if rows.groups is None else (rows.groups,)
        order = np.lexsort([*amounts, *groups, rows.weights, rows.labels, keys])
        copies[order] = np.arange(len(rows)) - np.searchsorted(keys[order], keys[order]) + 1
        return self.with_columns(ids=own_ids(keys, copies))

    @property
    def driver_rows(self) -> None:
        return None

    def part(self, chosen: IdRange) -> Block:
        return Block.joined([x[np.flatnonzero(chosen.holds(x))] for x in self.oracle().blocks])

    def oracle(self) -> ArrayOracle:
        layout = self.classes.scored, len(self.classes)
        return ArrayOracle([replace(x, scores=as_columns(x.scores, *layout)) for x in self._blocks])

    @cached_property
    def _blocks(self) -> Sequence[Block]:
        return resized(self.blocks)

    @cached_property
    def _curve(self) -> ArrayCurve:
        return ArrayCurve(self._blocks, self.classes.scored)
