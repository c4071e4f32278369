"""What every kind of rule does: it decides, saves itself, prints itself and gives SQL."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, reduce
from itertools import pairwise
from math import isfinite
from operator import iadd
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike

from sparkcm.core.arrays import Floats, Ints
from sparkcm.core.errors import OptionError, counted
from sparkcm.core.labels import Classes
from sparkcm.core.rules.kinds.sql_terms import SqlTerms
from sparkcm.core.wording import clipped, short_names

MOST_LINES = 20

_LONGEST_NAME = 24
_FAR = 1e300  # a cut beyond this stands for infinity


@dataclass(frozen=True, eq=False)
class RuleContext:
    """What an atom needs to know of the rule that it is a part of."""

    classes: Classes
    columns: tuple[str, ...] = ()  # of the amounts
    stakes: Floats | None = None  # each action's loss, in a rule with amounts or review
    calibration: str | None = None  # the name of its method
    named: Classes | None = None  # the actions, where those are not the classes
    typical: Sequence[Sequence[float]] = ()  # some values of each column, to print the rule at

    @property
    def decisions(self) -> Classes:
        return self.named or self.classes

    @property
    def reviews(self) -> bool:
        """Whether the last action is review."""
        return self.stakes is not None and self.stakes.shape[1] > len(self.decisions)

    @cached_property
    def names(self) -> list[str]:
        """The decisions as a person would write them."""
        return [self.decisions.name(index) for index in range(len(self.decisions))]

    def table(self, cells: Iterable[str], longest: int = _LONGEST_NAME) -> Iterator[str]:
        """Yield a line for each of the first decisions, with its name and its cell."""
        shown = short_names(self.names[:MOST_LINES], longest)
        for name, cell in zip(shown, cells, strict=False):
            yield f"  {name:<{max(map(len, shown))}}  {cell}".rstrip()
        if rest := len(self.names) - len(shown):
            yield f"  … and {counted(rest, f'more {self.decisions.noun}')}"


class Atom(ABC):
    """A deterministic rule from a row's scores to its action."""

    kind: ClassVar[str]  # its name in a saved rule
    cuts_one_score: ClassVar[bool] = False  # it reads one score, however many classes there are
    reads_amounts: ClassVar[bool] = False  # in a rule with pricing, it decides on `products`

    @abstractmethod
    def decide(self, scores: Floats) -> Ints:
        """Return each row's action, given a column of scores for each class."""

    @abstractmethod
    def to_dict(self) -> dict[str, Any]:
        """Return the atom's numbers as plain data."""

    @staticmethod
    @abstractmethod
    def from_dict(saved: Mapping[str, Any], rule: RuleContext) -> "Atom":
        """Read what `to_dict` wrote. Raise `ValueError` if it does not fit the rule."""

    @abstractmethod
    def describe(self, rule: RuleContext) -> Iterator[str]:
        """Yield the lines that say in words what the atom does."""

    @abstractmethod
    def to_sql(self, terms: SqlTerms) -> str:
        """Return one SQL expression that does the arithmetic of `decide`, step for step."""

    @property
    def products(self) -> int:
        """How many products or comparisons it takes for a row, which sizes its SQL."""
        return 1

    @property
    def reviews(self) -> bool:
        """Whether it sends rows to review by itself, without the rule's pricing."""
        return False

    def as_loss(self) -> Floats:
        """Return a loss matrix whose plug-in rule is this atom, for scores that sum to 1."""
        raise OptionError(f"A rule of kind {self.kind} has no losses to rank rows by.")

    def without_review(self, classes: int) -> "Atom":
        """Return the atom that decides when nobody can review."""
        return self

    def towards(self, other: "Atom", share: float) -> "Atom | None":
        """Return the atom `share` of the way to `other`; None to leave that to their losses."""
        return None

    def margins(self, scores: Floats, scored: int) -> Floats:
        """Return how clearly each row is decided, by the losses that the atom implies."""
        return gains_of(expected_losses(self.as_loss(), scores), scores.shape[1], scored)

    def preferences(self, scores: Floats) -> Floats:
        """Return what each class is worth to each row. The greatest is the decision."""
        return -scores @ self.as_loss()


def expected_losses(loss: Floats, scores: Floats) -> Floats:
    """Return Σ_i p[i] × loss[i][j], of shape (actions, rows), added up in class order."""
    terms = zip(scores.T, loss, strict=True)
    return reduce(iadd, (np.outer(row, column) for column, row in terms))


def gains_of(expected: Floats, classes: int, scored: int) -> Floats:
    """Return, from each action's expected loss, what review saves against the best automatic
    decision.

    Without review: what the positive class saves, or of many classes, the best against the next.
    """
    if len(expected) > classes:
        return expected[:classes].min(axis=0) - expected[classes]
    if classes == 2:
        return expected[1 - scored] - expected[scored]
    best, second = np.partition(expected, 1, axis=0)[:2]
    return second - best


def interpolated(start: ArrayLike, end: ArrayLike, share: float) -> Floats:
    """Return the numbers `share` of the way from `start` to `end`. An infinite cut stays put."""
    start, end = np.asarray(start), np.asarray(end)
    is_far = (np.abs(start) > _FAR) | (np.abs(end) > _FAR)
    return np.where(is_far | (start == end), start, (1 - share) * start + share * end)


def cut_in_words(value: float) -> str:
    """Write a cut to its last digit, or as infinity."""
    return repr(value + 0.0) if abs(value) < _FAR else "∞" if value > 0 else "−∞"


def require_fit(fits: bool, saved: Mapping[str, Any], rule: RuleContext) -> None:
    """Raise `ValueError` unless a saved atom `fits` its rule."""
    if not fits:
        size = counted(len(rule.classes), rule.classes.noun)
        raise ValueError(f"an atom of kind {saved['kind']!r} does not fit {size}")


def saved_numbers(values: Sequence[Any], count: int) -> tuple[float, ...]:
    """Read `count` finite numbers, or raise `ValueError`."""
    if len(values) != count or not all(type(v) in (int, float) and isfinite(v) for v in values):
        raise ValueError(f"expected {count} finite numbers, and found {clipped(str(values))}")
    return tuple(map(float, values))


def saved_rising(values: Sequence[Any], count: int) -> tuple[float, ...]:
    """Read `count` numbers in rising order, or raise `ValueError`."""
    numbers = saved_numbers(values, count)
    if not numbers or any(a > b for a, b in pairwise(numbers)):
        raise ValueError(f"expected numbers in rising order, and found {clipped(str(values))}")
    return numbers
