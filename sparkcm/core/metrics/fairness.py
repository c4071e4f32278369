"""How far groups differ in a rate. These take matrices of shape (..., groups, true, predicted)."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from sparkcm.core.arrays import Floats, Ints, divide
from sparkcm.core.errors import OptionError
from sparkcm.core.inputs.actions import outcome_of
from sparkcm.core.labels import Classes

NAMES = ("demographic_parity", "equal_opportunity", "equalized_odds", "disparate_impact")


class OfGroups(ABC):
    """A figure that needs each group's own matrix."""

    @abstractmethod
    def __call__(self, counts: Floats) -> Floats: ...

    @abstractmethod
    def is_defined(self, counts: Floats) -> bool:
        """Tell whether it has a value. `counts` has shape (groups, true, predicted)."""

    @abstractmethod
    def sizes(self, totals: Floats) -> Floats:
        """Return, from each group's rows by class, those behind it: shape (..., groups, rates)."""


class Spread(OfGroups):
    """The largest gap between two groups in any of some rates; or the least rate over the greatest.

    A group that has no rows for a rate is left out of it.
    """

    is_ratio: bool

    def __call__(self, counts: Floats) -> Floats:
        return self.best_among(counts[None])

    def is_defined(self, counts: Floats) -> bool:
        return bool(((self.sizes(outcome_of(counts).sum(axis=-1)) > 0).sum(axis=0) > 1).all())

    @abstractmethod
    def rates(self, counts: Floats) -> Floats:
        """Return an array of shape (..., groups, rates)."""

    def best_among(self, extremes: Floats) -> Floats:
        """Return the fairest that it can be, if each rate lies within those on the first axis."""
        exists, rates = self.sizes(outcome_of(extremes[0]).sum(axis=-1)) > 0, self.rates(extremes)
        top, bottom = (1, 0) if self.is_ratio else (np.inf, -np.inf)
        least = np.where(exists, rates.max(axis=0), top).min(axis=-2)
        greatest = np.where(exists, rates.min(axis=0), bottom).max(axis=-2)
        if self.is_ratio:
            return divide(least, np.maximum(greatest, least)).min(axis=-1)
        return np.maximum(greatest - least, 0).max(axis=-1)


@dataclass(frozen=True, eq=False)
class Disparity(Spread):
    """Rate f is the share of the rows of the classes `among[f]` that get class `decided[f]`."""

    among: Floats
    decided: Ints
    is_ratio: bool
    assumes_class: bool = False  # of two classes, it took the positive one unasked

    def of_other_class(self) -> "Disparity":
        """Return the same disparity for the other one of two classes."""
        return Disparity(self.among[:, ::-1], 1 - self.decided, self.is_ratio)

    def sizes(self, totals: Floats) -> Floats:
        return totals @ self.among.T

    def rates(self, counts: Floats) -> Floats:
        decided = (counts[..., self.decided] * self.among.T).sum(axis=-2)
        return divide(decided, self.sizes(outcome_of(counts).sum(axis=-1)))


def disparity(name: str, arguments: Mapping[str, str], classes: Classes) -> Disparity:
    """Build a disparity. Where a class may be left unnamed, every class counts."""
    count, role = len(classes), f"The constraint on {name}"
    if "class" in arguments:
        decided = np.array([classes.index(arguments["class"], role)])
    elif name in ("demographic_parity", "equalized_odds"):
        decided = np.arange(count == 2, count)  # of two classes, one tells all
    elif count == 2:
        decided = np.array([classes.require_positive(role)])
    else:
        raise OptionError(f"{role} needs the favourable class: {name}(class={classes.name(0)}).")
    own = np.eye(count)[decided]
    if name == "equalized_odds":
        return Disparity(np.vstack([own, 1 - own]), np.tile(decided, 2), is_ratio=False)
    among = own if name == "equal_opportunity" else np.ones_like(own)
    assumes_class = "class" not in arguments and name != "demographic_parity"
    return Disparity(among, decided, name == "disparate_impact", assumes_class)
