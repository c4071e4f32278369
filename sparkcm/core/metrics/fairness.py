"""How far groups differ in a rate. These take matrices of shape (..., groups, true, predicted)."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from sparkcm.core.arrays import Floats, Ints, divide
from sparkcm.core.errors import OptionError
from sparkcm.core.inputs.actions import outcome_of
from sparkcm.core.labels import Classes

NAMES = ("demographic_parity", "equal_opportunity", "equalized_odds", "disparate_impact")


@dataclass(frozen=True, eq=False)
class Disparity:
    """The largest gap between two groups in any of some rates; or the least rate over the greatest.

    Rate f is the share of the rows of the classes `among[f]` that are given class `decided[f]`.
    A group that has no such rows is left out of it.
    """

    among: Floats
    decided: Ints
    is_ratio: bool
    assumes_class: bool = False  # of two classes, it took the positive one unasked

    def __call__(self, counts: Floats) -> Floats:
        return self.best_between(counts, counts)

    def is_defined(self, counts: Floats) -> bool:
        """Tell whether two groups have each rate. `counts` has shape (groups, true, predicted)."""
        return bool(((self.sizes(outcome_of(counts).sum(axis=-1)) > 0).sum(axis=0) > 1).all())

    def of_other_class(self) -> "Disparity":
        """Return the same disparity for the other one of two classes."""
        return Disparity(self.among[:, ::-1], 1 - self.decided, self.is_ratio)

    def sizes(self, totals: Floats) -> Floats:
        """Return, from each group's rows by class, the denominators: shape (..., groups, rates)."""
        return totals @ self.among.T

    def rates(self, counts: Floats) -> Floats:
        """Return an array of shape (..., groups, rates)."""
        decided = (counts[..., self.decided] * self.among.T).sum(axis=-2)
        return divide(decided, self.sizes(outcome_of(counts).sum(axis=-1)))

    def best_between(self, first: Floats, second: Floats) -> Floats:
        """Return the fairest that it can be, if each group's rates lie between those of two
        matrices.
        """
        sizes, a = self.sizes(outcome_of(first).sum(axis=-1)), self.rates(first)
        b = a if second is first else self.rates(second)
        least = np.where(sizes > 0, np.maximum(a, b), 1).min(axis=-2)
        greatest = np.where(sizes > 0, np.minimum(a, b), 0).max(axis=-2)
        if self.is_ratio:
            return divide(least, np.maximum(greatest, least)).min(axis=-1)
        return np.maximum(greatest - least, 0).max(axis=-1)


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
