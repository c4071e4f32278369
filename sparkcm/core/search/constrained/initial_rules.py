"""Rules to begin a search with. Duals alone reach a bound on precision only if η̂ is calibrated."""

from collections.abc import Iterator, Sequence
from itertools import product

import numpy as np

from sparkcm.core.inputs.actions import outcome_of
from sparkcm.core.metrics.by_group import pooled_form
from sparkcm.core.metrics.ratios import RatioMetric
from sparkcm.core.rules.kinds.base import Atom
from sparkcm.core.rules.plug_in import plug_in
from sparkcm.core.search.constrained.families import PlugIns
from sparkcm.core.search.constrained.programme import Programme
from sparkcm.core.search.constrained.sequential_lp import Count

_MOST_LADDERS = 3
_RUNGS = (0.003, 0.01, 0.03, 0.1, 0.2, 0.5, 3, 10)
_ZOOMS, _CUTS, _CUTS_KEPT = 3, 60, 4


def ladders(programme: Programme, family: PlugIns, starts: Sequence[Atom]) -> Iterator[Atom]:
    """Return rules that give ever more and ever fewer rows to a class that a ratio is about."""
    labels = sorted({label for label in _subjects(programme) if label is not None})
    for start, label, factor in product(starts, labels[:_MOST_LADDERS], _RUNGS):
        loss = start.as_loss()
        loss[label :: family.actions.classes] *= factor
        yield family.atom(loss)


def scan_thresholds(programme: Programme, count: Count) -> None:
    """Close in on the best cut of one class's probability, if all is about that class."""
    label, *others = set(_subjects(programme))
    if label is None or others or programme.is_wide:
        return
    low, high, loss = 0.0, 1.0, np.zeros((programme.totals.shape[1],) * 2)
    for _ in range(_ZOOMS):
        cuts, plans = np.linspace(low, high, _CUTS), []
        for cut in cuts:
            loss[:, label] = cut
            loss[label, label] = cut - 1
            plans.append((plug_in(loss),) * programme.owners)
        best = programme.best_of(count(plans))
        low, high = cuts[np.clip([best - _CUTS_KEPT, best + _CUTS_KEPT], 0, _CUTS - 1)]


def _subjects(programme: Programme) -> Iterator[int | None]:
    """Return, for the metric and each constraint, the one class whose decisions it
    counts, if any.
    """
    for metric in (programme.metric, *(pooled_form(each.metric) for each in programme.constraints)):
        is_decided = (
            outcome_of(metric.numerator).any(axis=0) if isinstance(metric, RatioMetric) else None
        )
        yield None if is_decided is None or is_decided.sum() != 1 else int(is_decided.argmax())
