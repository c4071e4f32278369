"""The action of least expected loss."""

import zlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from sparkcm.core.arrays import Floats, Ints
from sparkcm.core.rules.kinds import priced_text
from sparkcm.core.rules.kinds.base import (
    Atom,
    RuleContext,
    expected_losses,
    require_fit,
    saved_numbers,
)
from sparkcm.core.rules.kinds.class_weights import SHORT_ROW
from sparkcm.core.rules.kinds.dialects import number
from sparkcm.core.rules.kinds.sql_terms import SqlTerms

_ROOM, _NAME = 94, 24  # for a name and its row of losses, in a line of 100 characters


@dataclass(frozen=True, eq=False)
class LossMatrix(Atom):
    """Take the action j with the least expected loss, Σ_i p[i] × loss[i][j].

    In a rule with `Pricing` its rows are for `pricing.products`, and a last column may be review.
    """

    loss: Floats

    kind = "loss"
    reads_amounts = True

    @staticmethod
    def of(loss: ArrayLike) -> "LossMatrix":
        matrix = np.array(loss, float, order="C") + 0.0
        matrix.flags.writeable = False
        return LossMatrix(matrix)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, LossMatrix) and np.array_equal(self.loss, other.loss)

    def __hash__(self) -> int:
        return self._hash

    @cached_property
    def _hash(self) -> int:
        return zlib.crc32(self.loss.tobytes())

    @cached_property
    def _parts(self) -> tuple[Floats, Floats, Floats] | None:
        """For many classes: the rows, columns and diagonal whose sum is the square part, if any."""
        count = len(self.loss)
        if not SHORT_ROW < count <= self.loss.shape[1]:
            return None
        rows, columns, diagonal, rest = separated(self.loss[:, :count])
        return (rows, columns, diagonal) if rest <= 1e-13 * np.abs(self.loss).max() else None

    def decide(self, scores: Floats) -> Ints:
        expected = self.expected(scores)
        # BLAS adds in an order of its own, so close calls are added up again in class order.
        largest = max(scores.max(initial=1), -scores.min(initial=0))
        margin = 1e-12 * largest * np.abs(self.loss).max() * len(self.loss)
        is_near = expected <= expected.min(axis=0) + margin
        decisions = np.zeros(len(scores), np.intp)
        if len(expected) > SHORT_ROW:
            decisions = is_near.argmax(axis=0)
        for action in range(1, len(expected)) if len(expected) <= SHORT_ROW else ():
            decisions += action * is_near[action]
        if len(close := np.flatnonzero(is_near.sum(axis=0, dtype=np.int16) > 1)):
            decisions[close] = self.exactly_expected(scores[close]).argmin(axis=0)
        return decisions

    def expected(self, scores: Floats) -> Floats:
        """Return each action's expected loss, of shape (actions, rows)."""
        if self._parts is None:
            return self.loss.T @ scores.T
        rows, columns, diagonal = self._parts
        expected, count = np.empty((len(scores), self.loss.shape[1])), len(rows)
        square = np.multiply(scores, diagonal, out=expected[:, :count])
        square += (scores @ rows)[:, None]
        if columns.any():
            square += np.outer(scores.sum(axis=1), columns)
        expected[:, count:] = scores @ self.loss[:, count:]
        return expected.T

    def exactly_expected(self, scores: Floats) -> Floats:
        """Return what `expected` does, with last bits that do not depend on the other rows."""
        return expected_losses(self.loss, scores)

    def to_dict(self) -> dict[str, Any]:
        return {"loss": self.loss.tolist()}

    @staticmethod
    def from_dict(saved: Mapping[str, Any], rule: RuleContext) -> "LossMatrix":
        count, width = len(rule.classes), len(rule.decisions) + rule.reviews
        require_fit(len(saved["loss"]) == (1 + len(rule.columns)) * count, saved, rule)
        return LossMatrix.of([saved_numbers(row, width) for row in saved["loss"]])

    def describe(self, rule: RuleContext) -> Iterator[str]:
        names = rule.names
        if rule.stakes is None:
            yield "Predict the class with the least expected loss (true down, predicted across):"
            columns = min(8, (_ROOM - min(max(map(len, names)), _NAME)) // 10)
            rows = ("".join(f"{x + 0.0:>10.4g}" for x in row[:columns]) for row in self.loss)
            yield from rule.table(row + " …" if len(names) > columns else row for row in rows)
            return
        yield from priced_text.describe(self.loss, rule.stakes, rule)

    def to_sql(self, terms: SqlTerms) -> str:
        return terms.best_of([f"-({each})" for each in self.losses_in_sql(terms)])

    def losses_in_sql(self, terms: SqlTerms) -> list[str]:
        """Give each action's expected loss. Leaving out the terms that are 0 changes no bit."""
        return [
            " + ".join(f"{x} * {number(y)}" for x, y in zip(terms.inputs, losses, strict=True) if y)
            or "0e0"
            for losses in self.loss.T.tolist()
        ]

    @property
    def products(self) -> int:
        return self.loss.size

    def as_loss(self) -> Floats:
        return np.array(self.loss)

    def without_review(self, classes: int) -> "LossMatrix":
        return LossMatrix.of(self.loss[:, :classes])


def separated(loss: Floats) -> tuple[Floats, Floats, Floats, float]:
    """Split a matrix into row constants, column constants, a diagonal, and the largest rest."""
    # Read the constants from cells off the diagonal: columns from row 0, rows from column 0.
    columns = loss[0] - loss[0, 1]
    columns[0] = loss[2, 0] - loss[2, 1]
    rows = loss[:, 0] - columns[0]
    rows[0] = loss[0, 1]
    rest = loss - rows[:, None] - columns
    diagonal = rest.diagonal().copy()
    np.fill_diagonal(rest, 0)
    return rows, columns, diagonal, float(np.abs(rest).max())
