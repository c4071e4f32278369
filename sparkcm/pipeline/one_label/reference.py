"""What later rows are held against. It is saved in the report, as `reference`."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from sparkcm.core.arrays import Floats, tally
from sparkcm.core.labels import Classes
from sparkcm.core.reports.data import ReportData
from sparkcm.core.reports.outcomes import Layout
from sparkcm.core.reports.sums import Decided, Judged
from sparkcm.core.rules import saved_form
from sparkcm.core.rules.pricing import Interpolated
from sparkcm.core.scores.calibrating import calibration_of
from sparkcm.core.scores.platt import Platt
from sparkcm.core.scores.tempering import Tempering
from sparkcm.core.search.tuning import Tuned

Calibrate = Callable[[Floats], Floats]
"""From a score for each class to a probability for each."""


def of_tuning(tuned: Tuned, seed: int) -> dict[str, Any]:
    """Return the calibration; and for weighted rows, which takes a pass, each action's
    plain count.
    """
    scores, pricing = tuned.scores, tuned.policy.pricing
    calibration = pricing.calibration if pricing else calibration_of(scores, tuned.tempering, seed)
    reference: dict[str, Any] = {"calibration": saved_form.encode_calibration(calibration)}
    if scores.class_counts.is_weighted:
        judged = Judged(tuned.policy, Layout.of(tuned.actions))
        found = judged.sums(scores.oracle(), {"rows": _decided_rows})
        reference["decided_rows"] = found["rows"].tolist()
    return reference


def saved_calibration(report: ReportData, classes: Classes) -> Calibrate | None:
    """Return the calibration that a report holds.

    None means that the scores are taken as they are.
    """
    part, reference = report["tuning"] or report["test"], report.get("reference")
    if reference is None:  # the earliest releases kept only the points of the report's chart
        if not (part and len(classes) == 2 and (points := part.get("calibration"))):
            return None
        scores, observed = zip(*((x["score"], x["observed"]) for x in points), strict=True)
        return Interpolated("isotonic", scores, observed, classes.scored)
    if (saved := reference["calibration"]) is None:
        return None
    if saved.get("kind") == "tempering":  # this and the next are the forms of earlier releases
        return Tempering(saved["power"], np.array(saved["biases"])).probabilities
    if saved.get("kind") == "curve":
        curve = Platt(saved["on_logits"], np.array(saved["knots"]), np.array(saved["log_odds"]))
        return partial(_through, curve, classes.scored)
    return saved_form.decode_calibration(saved, classes)


def _through(curve: Platt, scored: int, scores: Floats) -> Floats:
    positive = curve(scores[:, scored])
    return np.column_stack([1 - positive, positive] if scored else [positive, 1 - positive])


def _decided_rows(rows: Decided) -> Floats:
    size = len(rows.judged.actions)
    counts = [tally(x, np.broadcast_to(share, len(x)), size) for share, x in rows.acts]
    return np.sum(counts, axis=0)
