"""A rule beside other decisions for the same rows, such as those of the policy that it replaces."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from sparkcm.core.arrays import Floats, Ints, tally
from sparkcm.core.labels import Classes
from sparkcm.core.reports.resampling import Outcomes

_MOST_CHANGES = 200


@dataclass(frozen=True, eq=False)
class Comparison:
    """The other decisions stand in `outcomes.usual`."""

    name: str  # of the others, as a sentence has it
    outcomes: Outcomes
    rows: Floats  # of each kind of row in `outcomes`
    groups: Ints  # likewise

    @property
    def baseline(self) -> Floats:
        return self.outcomes.matrices(self.outcomes.weights, of_usual=True)

    def baselines(self, groups: int) -> Floats:
        """A matrix for each group."""
        kinds, count = self.outcomes, self.outcomes.count
        cells = (self.groups * count + kinds.true) * count + kinds.usual
        return tally(cells, kinds.weights, groups * count**2).reshape(groups, count, count)

    def figures(self, classes: Classes) -> dict[str, Any]:
        """Rows are counted whatever their weights. The commonest changes come first."""
        kinds, count = self.outcomes, self.outcomes.count
        changed = self.rows * (kinds.decided != kinds.usual)
        rows, was_right, is_right = (
            tally(kinds.usual * count + kinds.decided, changed * chosen).astype(np.int64)
            for chosen in (True, kinds.usual == kinds.true, kinds.decided == kinds.true)
        )
        return {
            "with": self.name,
            "changed_rows": int(rows.sum()),
            "changes": [
                {
                    "from": classes.shown[cell // count],
                    "to": classes.shown[cell % count],
                    "rows": int(rows[cell]),
                    "right_before": int(was_right[cell]),
                    "right_now": int(is_right[cell]),
                }
                for cell in np.argsort(-rows, kind="stable")[:_MOST_CHANGES]
                if rows[cell]
            ],
        }
