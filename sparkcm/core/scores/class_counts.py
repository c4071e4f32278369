"""How many rows each class has."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from sparkcm.core.arrays import Floats, divide
from sparkcm.core.errors import counted, listing
from sparkcm.core.inputs.invalid_rows import skip_notices
from sparkcm.core.labels import Classes, Label
from sparkcm.core.notices import Notice

RARE = 10
FEW_ROWS = 100  # below this, an exact search fits a class's noise


@dataclass(frozen=True, eq=False)
class ClassCounts:
    """Each class's valid rows that have weight, their weight, and the sum of its squares."""

    rows: Floats
    weights: Floats
    squares: Floats
    weightless: int = 0
    skipped: int = 0
    factors: Floats | None = None  # by which known priors have multiplied each class's weights

    def scaled(self, factors: Floats) -> "ClassCounts":
        weights, squares = self.weights * factors, self.squares * factors**2
        return replace(self, weights=weights, squares=squares, factors=factors)

    @property
    def before_priors(self) -> "ClassCounts":
        if self.factors is None:
            return self
        plain = self.scaled(divide(1, self.factors))
        weights, squares = (
            np.where(np.isclose(each, self.rows, rtol=1e-12), self.rows, each)
            for each in (plain.weights, plain.squares)
        )
        return replace(self, weights=weights, squares=squares, factors=None)

    @property
    def valid_rows(self) -> int:
        return int(self.rows.sum()) + self.weightless

    @property
    def is_weighted(self) -> bool:
        return bool((self.weights != self.rows).any() or (self.squares != self.rows).any())

    @property
    def priors(self) -> Floats:
        return self.weights / self.weights.sum()

    @property
    def unit(self) -> float:
        """The weight of one row: 1, unless the weights are on a smaller scale than counts."""
        return min(1.0, float(self.weights.sum() / self.rows.sum()))

    @property
    def typical_weights(self) -> Floats:
        """The factor by which weights inflate the variance of each class's count (Kish)."""
        return divide(self.squares, self.weights)

    def evidence(self, few_distinct: bool) -> Floats:
        """Return how many rows' worth each class has.

        Few distinct rows may be a table of counts.
        """
        return np.maximum(self.rows, self.weights) if few_distinct else self.rows

    def present(self, classes: Classes) -> list[Label]:
        return [classes.shown[index] for index in np.flatnonzero(self.rows)]

    def notices(self, classes: Classes, part: str) -> Iterator[Notice]:
        yield from skip_notices(self.skipped, part)
        if len(absent := np.flatnonzero(self.rows == 0)):
            yield Notice(
                "absent_class",
                f"No {part} row is of class {listing(map(classes.name, absent))}. Means over "
                "recalls leave out a class that has no rows.",
            )
        if len(rare := np.flatnonzero((self.rows > 0) & (self.rows < RARE))):
            sizes = (f"{classes.name(i)} ({counted(int(self.rows[i]), 'row')})" for i in rare)
            yield Notice(
                "rare_class",
                f"Fewer than {RARE} {part} rows are of class {listing(sizes)}. One row moves "
                "such a class's figures a long way; add rows, or merge it with another class.",
            )
