"""How a rule does in each group."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from sparkcm.core.arrays import Floats, divide
from sparkcm.core.errors import counted, listing
from sparkcm.core.inputs.actions import Actions
from sparkcm.core.labels import Label, spelt
from sparkcm.core.metrics.fairness import OfGroups
from sparkcm.core.notices import Notice
from sparkcm.core.problem.constraint import Constraint
from sparkcm.core.reports.outcomes import Outcomes

FEW_ROWS = 30


@dataclass(frozen=True, eq=False)
class GroupFigures:
    """Each array's first axis is the group, and its second the true class."""

    groups: tuple[Label, ...]
    counts: Floats
    baseline: Floats
    rows: Floats
    squares: Floats

    @staticmethod
    def of(groups: tuple[Label, ...], sums: Floats, width: int) -> "GroupFigures":
        """Read the result of `sums.by_group`. The rule's matrices have this `width`."""
        counts, baseline = np.split(sums[..., :-2], [width], axis=-1)
        return GroupFigures(groups, counts, baseline, sums[..., -2], sums[..., -1])

    def outcomes(self, actions: Actions) -> Outcomes:
        """Return the kinds of row in each group."""
        counts = actions.by_action(self.counts)
        typical = divide(self.squares, counts.sum(axis=-1))[..., None]
        return Outcomes.of_cells(actions, counts, typical)

    def notices(self, constraints: Sequence[Constraint], part: str) -> Iterator[Notice]:
        totals = self.rows.sum(axis=1)
        gaps = (each.metric for each in constraints if isinstance(each.metric, OfGroups))
        fewest = np.column_stack([totals, *(gap.sizes(self.rows) for gap in gaps)]).min(axis=1)
        if len(small := np.flatnonzero((totals > 0) & (fewest < FEW_ROWS))):
            sizes = (f"'{spelt(self.groups[g])}' ({counted(int(fewest[g]), 'row')})" for g in small)
            yield Notice(
                "small_group",
                f"A rate rests on fewer than {FEW_ROWS} {part} rows in group {listing(sizes)}, "
                "which is too few to judge. Add rows, or merge small groups.",
            )
