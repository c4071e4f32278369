"""What a rule with amounts or review needs beside its atoms: true probabilities, and what
is at stake.
"""

from dataclasses import dataclass

import numpy as np

from sparkcm.core.arrays import Floats, divide
from sparkcm.core.labels import Classes
from sparkcm.core.rules.kinds.loss_matrix import LossMatrix


@dataclass(frozen=True)
class Interpolated:
    """The probability of class `scored` of two: linear between knots, and level beyond them."""

    method: str  # platt or isotonic
    scores: tuple[float, ...]
    chances: tuple[float, ...]
    scored: int

    def __call__(self, scores: Floats) -> Floats:
        probabilities = np.interp(scores[:, self.scored], self.scores, self.chances)
        return np.stack([1 - probabilities, probabilities][:: 1 if self.scored else -1]).T


@dataclass(frozen=True)
class Tempered:
    """The probabilities are in proportion to factors × scores ** power."""

    power: float
    factors: tuple[float, ...]
    method = "temperature"

    def __call__(self, scores: Floats) -> Floats:
        sizes = scores**self.power * self.factors
        return divide(sizes, np.cumsum(sizes, axis=1)[:, -1:])  # added in a fixed order


Calibration = Interpolated | Tempered


@dataclass(frozen=True)
class Pricing:
    columns: tuple[str, ...]  # of amounts
    calibration: Calibration | None
    stakes: LossMatrix  # each action's loss, from which a row's gain is worked out
    named: Classes | None = None  # the actions, where those are not the classes
    typical: tuple[tuple[float, ...], ...] = ()  # a low, a middle and a high value of each column

    @property
    def classes(self) -> int:
        return len(self.stakes.loss) // (1 + len(self.columns))

    @property
    def reviews(self) -> bool:
        return len(self.stakes.loss[0]) > (len(self.named) if self.named else self.classes)

    def products(self, scores: Floats, amounts: Floats | None) -> Floats:
        """Return the inputs of the atoms.

        `amounts` may have further columns after the rule's own.
        """
        own = None if amounts is None else amounts[:, : len(self.columns)]
        return products(self.calibration, scores, own)


def products(calibration: Calibration | None, scores: Floats, amounts: Floats | None) -> Floats:
    """Return the probabilities; then those times the first amount, the second, and so on."""
    probabilities = calibration(scores) if calibration else scores
    if amounts is None or not amounts.shape[1]:
        return probabilities
    terms = np.empty((1 + amounts.shape[1], *probabilities.T.shape))
    terms[0] = probabilities.T
    for term, column in enumerate(amounts.T, 1):
        np.multiply(terms[0], column, out=terms[term])
    return terms.reshape(len(terms) * probabilities.shape[1], -1).T
