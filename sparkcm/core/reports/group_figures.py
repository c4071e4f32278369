"""How a rule does in each group."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from sparkcm.core.actions import outcome_of
from sparkcm.core.arrays import Floats, divide
from sparkcm.core.constraints.constraint import Constraint
from sparkcm.core.errors import counted, listing
from sparkcm.core.labels import Label, spelt
from sparkcm.core.metrics.fairness import Disparity
from sparkcm.core.notices import Notice

_SMALL = 30
_DRAWS, _FEWEST_DRAWS, _CELLS_IN_ALL = 1_000, 40, 2**23


@dataclass(frozen=True, eq=False)
class GroupFigures:
    """Each array's first axis is the group, and its second the true class."""

    groups: tuple[Label, ...]
    counts: Floats
    baseline: Floats
    rows: Floats
    squares: Floats

    @staticmethod
    def of(groups: tuple[Label, ...], sums: Floats) -> "GroupFigures":
        """From `sums.by_group`."""
        counts, baseline = np.split(sums[..., :-2], 2, axis=-1)
        return GroupFigures(groups, counts, baseline, sums[..., -2], sums[..., -1])

    def interval(self, disparity: Disparity, seed: int) -> list[float]:
        counts = outcome_of(self.counts)
        typical = divide(self.squares, counts.sum(axis=-1))[..., None]
        rows = divide(counts, typical) + (typical > 0) / counts.shape[-1] / 2
        draws = int(np.clip(_CELLS_IN_ALL // rows.size, _FEWEST_DRAWS, _DRAWS))
        drawn = np.random.default_rng(seed).gamma(rows, typical, (draws, *rows.shape))
        return about(
            float(disparity(counts)), np.quantile(disparity(drawn), [0.025, 0.975]).tolist()
        )

    def notices(self, constraints: Sequence[Constraint], part: str) -> Iterator[Notice]:
        totals = self.rows.sum(axis=1)
        gaps = (each.metric for each in constraints if isinstance(each.metric, Disparity))
        fewest = np.column_stack([totals, *(gap.sizes(self.rows) for gap in gaps)]).min(axis=1)
        if len(small := np.flatnonzero((totals > 0) & (fewest < _SMALL))):
            sizes = (f"{spelt(self.groups[g])} ({counted(int(fewest[g]), 'row')})" for g in small)
            yield Notice(
                "small_group",
                f"A rate rests on fewer than {_SMALL} {part} rows in group {listing(sizes)}, which "
                "is too few to judge. Add rows, or merge small groups.",
            )


def about(gap: float, ends: list[float]) -> list[float]:
    """Noise only ever widens a largest gap, so an interval's longer side serves for both."""
    radius = max(abs(each - gap) for each in ends)
    return [max(gap - radius, 0.0), min(gap + radius, 1.0)]
