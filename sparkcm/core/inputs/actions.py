"""What can be done with a row: decide a class or, where there is review, send it to a person.

With review, or with amounts from columns, a confusion matrix is *wide*: after a column for each
class of the final outcome, it has the weight that was reviewed, and the money, by true class.
Both are sums over rows as the other cells are, so the same solvers work on them.
"""

from dataclasses import dataclass, field

import numpy as np

from sparkcm.core.arrays import Floats, Ints, tally
from sparkcm.core.inputs.amounts import Amount, Costs, parse_amount
from sparkcm.core.labels import Classes

REVIEWED, MONEY = -2, -1  # the last columns of a wide matrix


@dataclass(frozen=True)
class Review:
    cost: Amount = field(default_factory=Amount)
    accuracy: float = 1.0

    def outcomes(self, classes: int) -> Floats:
        """Return the share of each true class that a reviewer gives each class."""
        wrong = (1 - self.accuracy) / (classes - 1)
        return np.where(np.eye(classes, dtype=bool), self.accuracy, wrong)


def outcome_of(counts: Floats) -> Floats:
    """Return the square part of matrices that may be wide."""
    return counts[..., : counts.shape[-2]]


def padded(cells: Floats, width: int) -> Floats:
    """Return weights of cells, with 0 for the columns that they lack."""
    if cells.shape[-1] == width:
        return cells
    return np.concatenate([cells, np.zeros((*cells.shape[:-1], width - cells.shape[-1]))], axis=-1)


def without_negatives(counts: Floats) -> Floats:
    """Clip estimated matrices at 0, except for the money."""
    clipped = np.maximum(counts, 0)
    if counts.shape[-1] > counts.shape[-2]:
        clipped[..., MONEY] = counts[..., MONEY]
    return clipped


def cost_table(costs: Costs | None, classes: Classes, columns: tuple[str, ...]) -> Floats:
    """Return an array of shape (terms, true, predicted): the constants, and then each column's
    factors.
    """
    table = np.zeros((1 + len(columns), len(classes), len(classes)))
    for true, row in (costs or {}).items():
        for predicted, amount in row.items():
            i, j = (classes.index(each, "`costs`") for each in (true, predicted))
            table[:, i, j] = parse_amount(amount, "Each amount in `costs`").terms(columns)
    return table


@dataclass(frozen=True, eq=False)
class Actions:
    """Action j decides class j, and the one after those is review."""

    money: Floats  # (terms, true, action), of the terms of `cost_table`
    columns: tuple[str, ...] = ()
    reviewer: Floats | None = None  # `Review.outcomes`, if there is review

    @staticmethod
    def of(
        table: Floats, columns: tuple[str, ...], review: Review | None, are_gains: bool = False
    ) -> "Actions":
        if review is None:
            return Actions(table, columns)
        reviewer = review.outcomes(table.shape[1])
        fee = np.array(review.cost.terms(columns))[:, None] * (-1 if are_gains else 1)
        reviewed = (table * reviewer).sum(axis=-1) + fee
        return Actions(np.concatenate([table, reviewed[..., None]], axis=-1), columns, reviewer)

    @staticmethod
    def plain(classes: int) -> "Actions":
        return Actions(np.broadcast_to(0.0, (1, classes, classes)))

    def __len__(self) -> int:
        return self.money.shape[2]

    @property
    def classes(self) -> int:
        return self.money.shape[1]

    @property
    def reviews(self) -> bool:
        return self.reviewer is not None

    @property
    def is_wide(self) -> bool:
        return self.reviews or bool(self.columns)

    @property
    def width(self) -> int:
        """The number of columns of its matrices."""
        return self.classes + 2 * self.is_wide

    def matrices(self, counts: Floats, extra_money: Floats | float = 0.0) -> Floats:
        """Build matrices from counts by true class and action, and the money that columns add."""
        if not self.is_wide:
            return counts
        outcome, reviewed = outcome_of(counts), counts[..., self.classes :].sum(-1, keepdims=True)
        if self.reviewer is not None:
            outcome = outcome + reviewed * self.reviewer
        money = (counts * self.money[0]).sum(axis=-1) + extra_money
        return np.concatenate([outcome, reviewed, money[..., None]], axis=-1)

    def automatic(self, counts: Floats) -> Floats:
        """Return the square matrices of the rows that were not reviewed."""
        if self.reviewer is None:
            return outcome_of(counts)
        rest = outcome_of(counts) - counts[..., REVIEWED, None] * self.reviewer
        return np.maximum(np.where(np.abs(rest - rest.round()) < 1e-6, rest.round(), rest), 0)

    def losses(self, of_cells: Floats) -> Floats:
        """Turn a loss for each cell of a matrix into each action's, by term and true class.

        The shape is (..., terms × true, action).
        """
        if not self.is_wide:
            return of_cells
        losses = of_cells[..., None, :, MONEY, None] * self.money
        losses[..., 0, :, : self.classes] += outcome_of(of_cells)
        if self.reviewer is not None:
            reviewed = (outcome_of(of_cells) * self.reviewer).sum(axis=-1) + of_cells[..., REVIEWED]
            losses[..., 0, :, -1] += reviewed
        return losses.reshape(*of_cells.shape[:-2], -1, len(self))

    def tally(
        self,
        labels: Ints,
        actions: Ints | int,
        weights: Floats,
        amounts: Floats | None,
        places: Ints | int = 0,
        size: int = 1,
    ) -> Floats:
        """Return a matrix for each of `size` places, such as groups."""
        cells = (places * self.classes + labels.astype(np.intp)) * len(self) + actions
        shape = size, self.classes, len(self)

        def sums(values: Floats) -> Floats:
            return tally(cells, values, size * self.classes * len(self)).reshape(shape)

        extra = np.zeros(shape[:2])
        for term, factors in enumerate(self.money[1:]):
            assert amounts is not None
            extra += (sums(weights * amounts[:, term]) * factors).sum(axis=-1)
        return self.matrices(sums(weights), extra)
