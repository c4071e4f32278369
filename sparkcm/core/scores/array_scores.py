"""Scores that are all in memory."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from sparkcm.core.arrays import Floats, Ints, tally
from sparkcm.core.labels import Classes, Label
from sparkcm.core.rules.atoms import most_probable
from sparkcm.core.scores.blocks import Block, confusions
from sparkcm.core.scores.class_counts import ClassCounts
from sparkcm.core.scores.curve import ArrayCurve
from sparkcm.core.scores.matrix import MAX_PROBABILITY, as_columns
from sparkcm.core.scores.oracle import ArrayOracle


@dataclass(frozen=True, eq=False)
class ArrayScores:
    """Valid rows of positive weight. `scores` has one column, or one for each class."""

    scores: Floats
    labels: Ints
    weights: Floats
    classes: Classes
    class_counts: ClassCounts
    groups: tuple[Label, ...] = ()
    group_places: Ints | None = None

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
        return ArrayScores(scores, labels, weights, classes, class_counts)

    @property
    def one_score(self) -> bool:
        return self.scores.shape[1] == 1

    @cached_property
    def are_probabilities(self) -> bool:
        return bool(self.scores.min() >= 0 and self.scores.max() <= MAX_PROBABILITY)

    def curve(self, by_group: bool = False) -> ArrayCurve:
        scored = self.classes.scored
        column = self.scores[:, 0 if self.one_score else scored]
        sides = (self.labels == scored).astype(np.int16)
        if not by_group or self.group_places is None:
            return ArrayCurve(column, sides, self.weights, 2)
        return ArrayCurve(column, 2 * self.group_places + sides, self.weights, 2 * len(self.groups))

    def baseline(self) -> Floats:
        return confusions([most_probable(2)], self.oracle().block)[0]

    def sample(self, by_group: bool = False) -> None:
        return None

    def oracle(self, many_passes: bool = False) -> ArrayOracle:
        columns = as_columns(self.scores, self.classes.scored)
        return ArrayOracle(Block(columns, self.labels, self.weights, self.group_places))
