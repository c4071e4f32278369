"""The one resampler: a Bayesian bootstrap over independent units of rows.

A unit is a kind of row, such as a cell of a confusion matrix, or a bucket of ids. A unit that is
worth n independent rows gets a new size from the gamma law with mean and variance n, so the shares
of all units follow a Dirichlet law.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Generic, TypeVar

import numpy as np

from sparkcm.core.arrays import Floats, Ints
from sparkcm.core.runtime.threads import in_threads

DRAWS = 2_000
_FEWEST_DRAWS, _NUMBERS_IN_ALL, _NUMBERS_AT_ONCE = 100, 2**23, 2**20

C = TypeVar("C")
"""The counts and sums of some rows. Their arrays may have a first axis of draws."""


@dataclass(frozen=True, eq=False)
class Units(Generic[C]):
    """Independent parts of some rows, and how they add up to counts."""

    rows: Floats  # how many independent rows each unit is worth
    count: Callable[[Floats], C]  # from sizes of shape (..., units), in rows
    numbers: int  # in the counts of one draw, which bounds the memory
    prior: Floats | float = 0.0  # rows added to each unit, so that what was not seen is possible
    prior_share: float = 1.0  # of the prior, for a figure that averages over all classes
    clusters: int | None = None  # how many units have rows, where each holds whole ids

    @cached_property
    def seen(self) -> C:
        """The counts of the rows as they are."""
        return self.count(self.rows)

    def joined(self, other: "Units[C]") -> "Units[C]":
        """Return the units of both. Their counts are added."""
        first = len(self.rows)

        def count(sizes: Floats) -> C:
            ours: Any = self.count(sizes[..., :first])
            total: C = ours + other.count(sizes[..., first:])
            return total

        priors = [np.broadcast_to(each.prior, len(each.rows)) for each in (self, other)]
        return replace(
            self,
            rows=np.r_[self.rows, other.rows],
            count=count,
            prior=np.concatenate(priors),
            prior_share=min(self.prior_share, other.prior_share),
        )

    def mapped(self, change: Callable[[C], C]) -> "Units[C]":
        """Return the same units, with `change` applied to every count."""
        return replace(self, count=lambda sizes: change(self.count(sizes)))

    @property
    def widening(self) -> float:
        """The factor on an interval's length that Student's t asks for, where ids are few."""
        if self.clusters is None:
            return 1.0
        from scipy.special import stdtrit

        count = max(self.clusters, 2)
        return float(stdtrit(count - 1, 0.975) / 1.96 * np.sqrt((count + 1) / (count - 1)))


def resample(
    units: Units[C],
    functions: Sequence[Callable[[C], Floats]],
    seed: int,
    prior_share: float = 1.0,
    most_draws: int = DRAWS,
) -> list[Floats]:
    """Return each function's values on the same resampled counts, with the draws on the
    first axis.
    """
    numbers, shapes = max(units.numbers, len(units.rows)), units.rows + prior_share * units.prior
    draws = int(np.clip(_NUMBERS_IN_ALL // numbers, _FEWEST_DRAWS, most_draws))

    def values(chunk: Ints) -> list[Floats]:
        random = np.random.default_rng([seed, chunk[0].item()])
        counts = units.count(random.standard_gamma(shapes, (len(chunk), len(shapes))))
        return [function(counts) for function in functions]

    chunks = np.array_split(np.arange(draws), min(-(-draws * numbers // _NUMBERS_AT_ONCE), draws))
    return list(map(np.concatenate, zip(*in_threads(values, chunks), strict=True)))
