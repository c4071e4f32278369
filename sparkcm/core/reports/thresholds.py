"""For two classes: the matrix and the constraints' values at each stop of the page's slider."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from sparkcm.core.arrays import Floats
from sparkcm.core.metrics.base import Metric
from sparkcm.core.problem.constraint import Constraint
from sparkcm.core.scores.curve import Bins
from sparkcm.core.search.trade_off import spread_cuts
from sparkcm.core.search.unconstrained.threshold import position

_STOPS = 40


def threshold_stops(
    metric: Metric, constraints: Sequence[Constraint], bins: Bins, scored: int
) -> list[dict[str, Any]]:
    """List the slider's stops by rising threshold. Gaps need bins that tell groups apart."""
    cuts = spread_cuts(bins, _STOPS)

    def stop(cut: int, by_group: Floats) -> dict[str, Any]:
        counts = by_group.sum(axis=0)
        value = float(metric(counts))
        return {
            "threshold": position(bins, cut),
            "value": value if np.isfinite(value) else None,
            "confusion": counts.tolist(),
            "constraints": [_side(each, by_group) for each in constraints],
        }

    return list(map(stop, cuts.tolist(), bins.confusions(scored)[cuts]))


def _side(constraint: Constraint, by_group: Floats) -> dict[str, Any]:
    """Say on which side of the bound the value is. Without an interval there is no verdict."""
    if not constraint.metric.is_defined(by_group if constraint.across_groups else by_group.sum(0)):
        return {"value": None, "met": None}
    return {"value": float(constraint.value(by_group)), "met": bool(constraint.met(by_group))}
