"""A rule beside other decisions for the same rows, such as those of the policy that it replaces."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from sparkcm.core.arrays import Floats
from sparkcm.core.labels import Classes

_MOST_CHANGES = 200


@dataclass(frozen=True, eq=False)
class Comparison:
    name: str  # of the others, as a sentence has it
    changes: Floats  # from `sums.changes`
    by_group: Floats | None = None  # the changed rows

    @property
    def is_same(self) -> bool:
        """Whether every row gets the same action from both."""
        return not self._changed.any()

    def figures(self, decisions: Classes) -> dict[str, Any]:
        """List the changes, the commonest first. Rows are counted whatever their weights."""
        rows, was_right, is_right, *of_class = self._changed.reshape(len(self.changes), -1)
        actions, width = (*decisions.shown, "review"), self.changes.shape[2]
        return {
            "with": self.name,
            "changed_rows": int(rows.sum()),
            "changes": [
                {
                    "from": actions[cell // width],
                    "to": actions[cell % width],
                    "rows": int(rows[cell]),
                    "right_before": int(was_right[cell]),
                    "right_now": int(is_right[cell]),
                    **({"by_class": [int(each[cell]) for each in of_class]} if of_class else {}),
                }
                for cell in np.argsort(-rows, kind="stable")[:_MOST_CHANGES]
                if rows[cell]
            ],
        }

    @property
    def _changed(self) -> Floats:
        return self.changes.round() * (1 - np.eye(*self.changes.shape[1:]))
