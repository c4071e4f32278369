"""A run that cuts one score into ordered classes."""

from dataclasses import dataclass

import numpy as np

from sparkcm.core.arrays import divide
from sparkcm.core.constraints.on_cuts import CutsSearch
from sparkcm.core.errors import DataError, OptionError, listing
from sparkcm.core.notices import Notice
from sparkcm.core.runs.base import Run

_STANDARD_ERRORS = 3.5
_LEAST_RISE = 0.1  # in mean rank, between any two classes


@dataclass
class OrderedRun(Run):
    @property
    def solver_name(self) -> str:
        return "cuts"

    def search(self) -> CutsSearch:
        if self.goal.is_wide or self.goal.solver not in ("auto", "threshold"):
            raise OptionError(
                f"One score for {len(self.scores.classes)} ordered classes takes no review, no "
                "amounts from columns and no named solver. Give a probability for each class."
            )
        search = CutsSearch.of(self.scores, self.groups, self.goal.per_group)
        self._check_order(search)
        return search

    def _check_order(self, search: CutsSearch) -> None:
        """By each class's mean rank, whose standard error is at most that of a uniform rank."""
        classes, below = self.scores.classes, search.below.sum(axis=1)
        reached = below.sum(axis=1) / below[-1].sum()
        present = np.flatnonzero(rows := self.scores.class_counts.rows)
        ranks = divide((reached[:-1] + reached[1:]) / 2 @ np.diff(below, axis=0), below[-1])[
            present
        ]
        errors = np.sqrt(1 / rows[present[1:]] + 1 / rows[present[:-1]]) / np.sqrt(12)
        if np.ptp(ranks) < _LEAST_RISE and not self.order_given:
            raise DataError(
                f"One score for {len(classes)} classes is taken to rise through them, and this one "
                "does not. If it is the confidence in a predicted label, give a probability for "
                "each class. If the classes are ordered, name them in classes (--classes)."
            )
        if not (falls := np.diff(ranks) < -_STANDARD_ERRORS * errors).any():
            return
        message = (
            f"One score for {len(classes)} classes is taken to rise through them in the order "
            f"({listing(map(classes.name, range(len(classes))))}), but it rises in the order "
            f"({listing(map(classes.name, present[np.argsort(ranks)]))})."
        )
        if falls.all() or not self.order_given:
            raise DataError(
                f"{message} Pass classes=[...] (--classes) from the lowest score to the highest; "
                "or if the classes have no order, give a probability for each."
            )
        self.notices.append(Notice("class_order", f"{message} Check `classes`."))
