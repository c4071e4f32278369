"""The search that cuts one score into ordered classes."""

from typing import TYPE_CHECKING

import numpy as np

from sparkcm.core.arrays import divide
from sparkcm.core.errors import DataError, OptionError, listing
from sparkcm.core.notices import Notice
from sparkcm.core.search.problem import Method, TuningRows

if TYPE_CHECKING:
    from sparkcm.core.search.constrained.on_cuts import CutsSearch

_STANDARD_ERRORS = 3.5
_LEAST_RISE = 0.1  # in mean rank, between any two classes


def cuts_method(rows: TuningRows) -> Method:
    """Search a cut between each class and the next, once the score is seen to rise through them."""
    from sparkcm.core.search.constrained.on_cuts import CutsSearch  # SciPy is slow to import

    if rows.goal.is_wide or rows.goal.solver not in ("auto", "threshold"):
        raise OptionError(
            f"One score for {len(rows.scores.classes)} ordered classes takes no review, no "
            "amounts from columns and no named solver. Give a probability for each class."
        )
    search = CutsSearch.of(rows.scores, rows.groups, rows.goal.per_group)
    _check_order(rows, search)
    return search


def _check_order(rows: TuningRows, search: "CutsSearch") -> None:
    """Check the order by each class's mean rank, taking its error as that of uniform ranks."""
    classes, below = rows.scores.classes, search.below.sum(axis=1)
    reached = below.sum(axis=1) / below[-1].sum()
    present = np.flatnonzero(sizes := rows.scores.class_counts.rows)
    ranks = divide((reached[:-1] + reached[1:]) / 2 @ np.diff(below, axis=0), below[-1])[present]
    errors = np.sqrt(1 / sizes[present[1:]] + 1 / sizes[present[:-1]]) / np.sqrt(12)
    if np.ptp(ranks) < _LEAST_RISE and not rows.order_given:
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
    if falls.all() or not rows.order_given:
        raise DataError(
            f"{message} Pass classes=[...] (--classes) from the lowest score to the highest; "
            "or if the classes have no order, give a probability for each."
        )
    rows.notices.append(Notice("class_order", f"{message} Check `classes`."))
