"""What later rows are held against. It is saved in the report, as `reference`."""

from typing import Any

import numpy as np

from sparkcm.core.arrays import Floats, tally
from sparkcm.core.reports.sums import Decided, Judged
from sparkcm.core.scores import chances
from sparkcm.core.tuning import Tuned


def of_tuning(tuned: Tuned) -> dict[str, Any]:
    """The calibration; and for weighted rows, which takes a pass, each action's plain count."""
    scores = tuned.scores
    is_two = len(scores.classes) == 2
    calibration = chances.fit_curve(scores.curve().coarse) if is_two else tuned.tempering
    reference: dict[str, Any] = {"calibration": calibration and chances.saved_form(calibration)}
    if scores.class_counts.is_weighted:
        found = Judged(tuned.policy, tuned.actions).sums(scores.oracle(), {"rows": _decided_rows})
        reference["decided_rows"] = found["rows"].tolist()
    return reference


def _decided_rows(rows: Decided) -> Floats:
    size = len(rows.judged.actions)
    counts = [tally(x, np.broadcast_to(share, len(x)), size) for share, x in rows.acts]
    return np.sum(counts, axis=0)
