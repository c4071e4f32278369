"""For two classes: what other thresholds would have done on the tuning rows."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from sparkcm.core.arrays import Ints, divide
from sparkcm.core.metrics.base import Metric
from sparkcm.core.problem.constraint import Constraint
from sparkcm.core.scores.curve import Bins
from sparkcm.core.search.unconstrained.threshold import position

_POINTS = 30


def trade_off(
    metric: Metric, constraints: Sequence[Constraint], bins: Bins, scored: int
) -> list[dict[str, Any]]:
    """List points by rising threshold. `met` is None if the constraints need groups."""
    cuts = spread_cuts(bins, _POINTS)
    if not len(cuts):
        return []
    by_group = bins.confusions(scored)[cuts]
    counts = by_group.sum(axis=1)
    hits, false_alarms = counts[:, scored, scored], counts[:, 1 - scored, scored]
    is_judged = bool(constraints) and not any(each.across_groups for each in constraints)
    met = np.all([each.met(by_group) for each in constraints], axis=0) if is_judged else None
    columns = {
        "threshold": np.array([position(bins, cut) for cut in cuts.tolist()]),
        "value": metric(counts),
        "precision": divide(hits, hits + false_alarms),
        "recall": divide(hits, counts[:, scored].sum(axis=1)),
        "fpr": divide(false_alarms, counts[:, 1 - scored].sum(axis=1)),
        "predicted_rate": divide(hits + false_alarms, counts.sum(axis=(1, 2))),
        "met": np.broadcast_to(np.array(met), len(cuts)),
    }
    rows = zip(*(values.tolist() for values in columns.values()), strict=True)
    return [dict(zip(columns, row, strict=True)) for row in rows]


def spread_cuts(bins: Bins, points: int) -> Ints:
    """Return so many cuts evenly spaced in recall, and as many in the share of rows alerted."""
    if len(bins) <= points:
        return np.arange(1, len(bins))
    below = np.cumsum(np.c_[bins.weights[:, 1::2].sum(axis=1), bins.weights.sum(axis=1)], axis=0)
    levels = np.linspace(0, 1, points + 2)[1:-1]
    cuts = np.unique([np.searchsorted(each, levels * each[-1]) + 1 for each in below.T])
    return cuts[cuts < len(bins)]
