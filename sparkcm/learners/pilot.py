"""A bounded part of the training rows in memory, on which a learner tries out its settings."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from sparkcm.core.arrays import Flags, Ints
from sparkcm.learners.examples import Examples
from sparkcm.learners.training import FIXED_ORDER, TrainingRows, between
from sparkcm.table.kernels import first_rows

_MOST_ROWS, _ENOUGH_ROWS, _FEWEST_ROWS = 100_000, 20_000, 30
MOST_ENTRIES = 8_000_000
_WORK = 4_000_000  # entries × classes, over all folds
_FOLDS = 5


@dataclass(frozen=True, eq=False)
class Pilot:
    examples: Examples
    kept: NDArray[np.int32]  # the feature in each column; of sparse rows, those that occur here
    folds: Ints
    classes: int
    most_folds: int

    @staticmethod
    def draw(
        training: TrainingRows,
        learning_share: float,
        entries: int = MOST_ENTRIES,
        most_folds: int = _FOLDS,
    ) -> "Pilot | None":
        """Draw from the rows with a place below `learning_share`; None if too few may be
        fetched.
        """
        count, per_row = training.count, training.entries_a_row
        affordable = max(_WORK / per_row / (training.classes - 1), _ENOUGH_ROWS)
        most = int(min(training.driver_rows, _MOST_ROWS, entries / per_row, affordable))
        share = min(learning_share, 0.95 * most / count if count > most else 1)
        if share * count < _FEWEST_ROWS:
            return None
        table = between(training.rows, 0, share).reduce(first_rows(FIXED_ORDER, most))
        if len(table) < _FEWEST_ROWS:
            return None
        examples = Examples.of(table.combine_chunks().to_batches()[0], training.width)
        places, ranks = np.unique(examples.places, return_inverse=True)
        if len(places) < _FOLDS:
            return None
        folds = ranks * _FOLDS // len(places)
        return Pilot(*examples.narrowed(), folds, training.classes, most_folds)

    def held_out(self, dearness: int = 1) -> list[Flags]:
        """Return as many folds as can be afforded, for a learner so many times as dear as a linear
        one.
        """
        work = max(self.examples.features.size * (self.classes - 1) * dearness, 1)
        return [self.folds == k for k in range(int(np.clip(_WORK // work, 1, self.most_folds)))]
