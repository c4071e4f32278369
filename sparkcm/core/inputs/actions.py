"""What can be done with a row: decide a class or take a named action, or send it to a person.

With review, named actions or amounts from columns, a confusion matrix is *wide*. By true class, it
has a column for each class of the final outcome; one for each named action; any spend; the weight
that was reviewed; and the money. All are sums over rows, so the same solvers work on them.
A named action decides no class, so its rows stay on the diagonal of the outcome.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from sparkcm.core.arrays import Floats, Ints, tally
from sparkcm.core.inputs.amounts import Amount
from sparkcm.core.labels import Classes

SPEND, REVIEWED, MONEY = -3, -2, -1  # the last columns of a wide matrix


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
    """Clip estimated matrices at 0, except for the columns that may hold amounts."""
    clipped, extra = np.maximum(counts, 0), counts.shape[-1] - counts.shape[-2]
    for column in (each for each in (SPEND, MONEY) if -each <= extra):
        clipped[..., column] = counts[..., column]
    return clipped


@dataclass(frozen=True, eq=False)
class Actions:
    """Action j decides class j, or is the j-th that is named. The one after those is review."""

    money: Floats  # (terms, true, action): the constants, and then each column's factors
    columns: tuple[str, ...] = ()
    reviewer: Floats | None = None  # `Review.outcomes`, if there is review
    named: Classes | None = None
    suited: Ints | None = None  # the named action for a row whose class is known
    spend: Floats | None = None  # (terms, action)

    @staticmethod
    def of(
        table: Floats,
        columns: tuple[str, ...],
        review: Review | None,
        are_gains: bool = False,
        named: Classes | None = None,
    ) -> "Actions":
        """Build them from a `cost_table`."""
        sign = -1 if are_gains else 1
        actions = Actions(table, columns, None, named, _suited(sign * table) if named else None)
        if review is None:
            return actions
        reviewer = review.outcomes(table.shape[1])
        fee = np.array(review.cost.terms(columns))[:, None] * sign
        money = np.concatenate([table, (actions._decided_by(reviewer) + fee)[..., None]], axis=-1)
        return replace(actions, money=money, reviewer=reviewer)

    @staticmethod
    def plain(classes: int) -> "Actions":
        return Actions(np.broadcast_to(0.0, (1, classes, classes)))

    def __len__(self) -> int:
        return self.money.shape[2]

    @property
    def classes(self) -> int:
        return self.money.shape[1]

    @property
    def choices(self) -> int:
        """The number of automatic actions, which is also the index of review."""
        return len(self) - self.reviews

    @property
    def reviews(self) -> bool:
        return self.reviewer is not None

    @property
    def is_wide(self) -> bool:
        return self.reviews or bool(self.columns or self.named)

    @property
    def width(self) -> int:
        """The number of columns of its matrices."""
        extra = len(self.named or ()) + len(self.prices) + 1
        return self.classes + extra * self.is_wide

    @cached_property
    def prices(self) -> dict[int, Floats]:
        """For each column of a wide matrix that sums amounts, an array like `money`."""
        if self.spend is None:
            return {MONEY: self.money}
        return {MONEY: self.money, SPEND: np.broadcast_to(self.spend[:, None], self.money.shape)}

    def right_for(self, classes: Ints) -> Ints:
        """Return the action for rows that are known to be of these classes."""
        return classes if self.suited is None else self.suited[classes]

    def at_accuracy(self, accuracy: float) -> "Actions":
        """Return the same actions with other reviewers."""
        assert self.reviewer is not None
        reviewer, money = Review(accuracy=accuracy).outcomes(self.classes), self.money.copy()
        money[..., -1] += self._decided_by(reviewer - self.reviewer)
        return replace(self, money=money, reviewer=reviewer)

    def matrices(self, counts: Floats, extras: Sequence[Floats] = ()) -> Floats:
        """Build matrices from counts by true class and action.

        `extras` has, for each of `prices`, what the columns add to it by true class.
        """
        if not self.is_wide:
            return counts
        matrices = np.zeros((*counts.shape[:-1], self.width))
        matrices[..., self._own] = counts[..., : self.choices]
        matrices[..., REVIEWED] = reviewed = counts[..., self.choices :].sum(axis=-1)
        if self.named:
            matrices[..., : self.classes] = counts.sum(axis=-1)[..., None] * np.eye(self.classes)
        elif self.reviewer is not None:
            matrices[..., : self.classes] += reviewed[..., None] * self.reviewer
        for column, prices in self.prices.items():
            matrices[..., column] = (counts * prices[0]).sum(axis=-1)
        for column, extra in zip(self.prices, extras, strict=False):
            matrices[..., column] += extra
        return matrices

    def automatic(self, counts: Floats) -> Floats:
        """Return the rows that were not reviewed, by true class and action."""
        if self.reviewer is None or self.named:
            return counts[..., self._own]
        rest = outcome_of(counts) - counts[..., REVIEWED, None] * self.reviewer
        return np.maximum(np.where(np.abs(rest - rest.round()) < 1e-6, rest.round(), rest), 0)

    def by_action(self, counts: Floats) -> Floats:
        """Undo `matrices`."""
        reviewed = [counts[..., REVIEWED, None]] if self.reviews else []
        return np.concatenate([self.automatic(counts), *reviewed], axis=-1)

    def cells_of(self, action: int) -> Floats:
        """Return the weights that sum a matrix to the rows that got this action."""
        cells = np.zeros((self.classes, self.width))
        cells[:, REVIEWED if action == self.choices else self._own.start + action] = 1
        if self.reviewer is not None and action < self.choices and not self.named:
            cells[:, REVIEWED] = -self.reviewer[:, action]
        return cells

    def losses(self, of_cells: Floats) -> Floats:
        """Turn a loss for each cell of a matrix into each action's, by term and true class.

        The shape is (..., terms × true, action).
        """
        if not self.is_wide:
            return of_cells
        parts = [of_cells[..., None, :, at, None] * prices for at, prices in self.prices.items()]
        losses, outcome = np.sum(parts, axis=0), outcome_of(of_cells)
        losses[..., 0, :, : self.choices] += of_cells[..., self._own]
        if self.named:
            losses[..., 0, :, :] += np.diagonal(outcome, axis1=-2, axis2=-1)[..., None]
        if self.reviewer is not None:
            decided = 0 if self.named else (outcome * self.reviewer).sum(axis=-1)
            losses[..., 0, :, -1] += decided + of_cells[..., REVIEWED]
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

        extras = [np.zeros(shape[:2]) for _ in self.prices]
        for term in range(1, len(self.money)):
            assert amounts is not None
            volumes = sums(weights * amounts[:, term - 1])
            for extra, prices in zip(extras, self.prices.values(), strict=True):
                extra += (volumes * prices[term]).sum(axis=-1)
        return self.matrices(sums(weights), extras)

    @property
    def _own(self) -> slice:
        """The columns of a matrix that the automatic actions are counted in."""
        start = self.classes if self.named else 0
        return slice(start, start + self.choices)

    def _decided_by(self, reviewer: Floats) -> Floats:
        """Return the money of a reviewer's decisions, by term and true class."""
        return (self.money[..., self.right_for(np.arange(self.classes))] * reviewer).sum(axis=-1)


def _suited(costs: Floats) -> Ints:
    """Return each class's cheapest action where the amounts are large."""
    return np.lexsort([costs[0], costs[1:].sum(axis=0)])[:, 0]
