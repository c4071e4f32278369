"""One period of monitoring: its estimates, what its labels show, and its warnings.

A figure that needs no label is of all rows. One that is about decisions whose labels have come
evenly is measured on those labels. Any other is an estimate.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from sparkcm.core.arrays import Floats, Ints, divide
from sparkcm.core.errors import listing
from sparkcm.core.inputs.actions import Actions
from sparkcm.core.labels import Classes
from sparkcm.core.metrics.base import Metric
from sparkcm.core.metrics.by_group import InGroup
from sparkcm.core.metrics.fairness import OfGroups
from sparkcm.core.notices import Notice
from sparkcm.core.problem.constraint import Constraint
from sparkcm.core.reports.counts import Counts, actions_behind, figure_of, needs_labels
from sparkcm.core.reports.estimates import LABELLED, Sums
from sparkcm.core.reports.figure import Measured, measure
from sparkcm.core.reports.moved_priors import moved_priors
from sparkcm.core.reports.period_verdicts import Known, period_verdicts
from sparkcm.core.scores.resampling import Units

_ERRORS = 4  # a gap of so many standard errors is taken as real
_UNEVEN_FACTOR, _VANISHED = 1.25, 0.05
_DRAWS = 1_000


@dataclass(frozen=True, eq=False)
class PeriodJudge:
    classes: Classes
    actions: Actions
    metric: Metric
    constraints: Sequence[Constraint]
    reference: Floats  # the calibration's rows, by true class and action
    is_fitted: bool  # to those rows, so that its probabilities have their class shares
    is_edited: bool  # the rule, so that `reference` is of another
    seed: int

    def figures(self, sums: Sums) -> tuple[dict[str, Any], list[Notice]]:
        """Return a period's figures.

        `sums` has a set for each group that constraints tell apart.
        """
        (own,) = self._known(sums, [self.metric], of_these_rows=True)
        rates, count = (sums.weights.sum(axis=0) / sums.weights.sum()).tolist(), len(self._names)
        known = self._known(sums, [each.metric for each in self.constraints], of_these_rows=False)
        labelled = int(sums.rows[..., LABELLED].sum())
        figures = {
            "rows": int(sums.rows.sum()),
            "predicted_rate": dict(zip(self._names, rates, strict=False)),
            "review_rate": rates[count] if self.actions.reviews else None,
            **own.figures(labelled),
            "constraints": list(period_verdicts(self.constraints, known, labelled > 0)),
        }
        return figures, [*self._moved_priors(sums), *self._uneven_labels(sums), *own.notices()]

    @property
    def _names(self) -> list[str]:
        decisions = self.actions.named or self.classes
        return list(map(decisions.name, range(len(decisions))))

    def _known(
        self, sums: Sums, metrics: Sequence[Metric | OfGroups], of_these_rows: bool
    ) -> list[Known]:
        """Return what is known of each figure.

        The estimates are for the labels of these very rows, or else for rows like them.
        """
        actions, evidence = self.actions, self.reference.sum(axis=0)
        behind = {each: np.flatnonzero(actions_behind(each, actions)) for each in metrics}
        free = [each for each in metrics if not needs_labels(each, actions)]
        own = {x: _rows_of(x, sums.rows) for x in metrics}
        shares = {
            x: divide(own[x][at, LABELLED].sum(), own[x][at].sum()) for x, at in behind.items()
        }
        labelled = [each for each in metrics if shares[each] > 0 and each not in free]
        uneven = [each for each in labelled if _extremes(own[each], behind[each])]
        even = [each for each in labelled if each not in uneven]

        def measured(units: Units[Counts], chosen: Sequence[Metric | OfGroups]) -> dict[Any, Any]:
            wanted = [(units, figure_of(each, units.seen)) for each in chosen]
            return dict(zip(chosen, measure(wanted, self.seed, _DRAWS), strict=True))

        expected = sums.of_estimate(actions, evidence, of_these_rows)
        estimates = measured(expected, [each for each in metrics if each not in uneven])
        values = measured(sums.of_decisions(actions), free) if free else {}
        values |= measured(sums.of_labels(actions), even) if even else {}
        if uneven:  # a row counts by its label if it has one, and else by its probabilities
            pending = sums.of_estimate(actions, evidence, of_these_rows, only_pending=True)
            estimates |= measured(sums.of_labels(actions).joined(pending), uneven)
        return [
            Known(estimates[each], values[each], "decisions", 1.0)
            if each in free
            else Known(estimates[each], values.get(each, Measured()), "labels", float(shares[each]))
            for each in metrics
        ]

    def _moved_priors(self, sums: Sums) -> Iterator[Notice]:
        if (moved := moved_priors(sums, self.reference, self.is_fitted, self.is_edited)) is None:
            return
        before, now = moved.before, moved.now
        shown = [self.classes.scored] if len(before) == 2 else moved.classes.tolist()
        each = (f"'{self.classes.name(i)}' from {before[i]:.1%} to {now[i]:.1%}" for i in shown)
        changes = listing(each, most=3)
        if moved.counts is None:
            yield Notice("priors_moved", f"By the labels, the class priors have moved: {changes}.")
            return
        weights, *stakes = sums.expected.sum(axis=(0, 2, 4)).T
        extra = [(moved.counts * divide(stake, weights)).sum(axis=-1) for stake in stakes]
        value = float(self.metric(self.actions.matrices(moved.counts, extra))) + 0.0
        outcome = f"If nothing else changed, {self.metric.name} is about {value:.4g}."
        if (now < before * _VANISHED)[moved.classes].any():
            outcome = "So deep a fall may rather mean that the inputs have changed."
        yield Notice("priors_moved", f"The class priors seem to have moved: {changes}. {outcome}")

    def _uneven_labels(self, sums: Sums) -> Iterator[Notice]:
        """Warn if some decisions get few labels, as where only granted loans can ever default."""
        rows = sums.rows.sum(axis=0)
        if extremes := _extremes(rows, np.arange(len(rows))):
            (least, most), shares = extremes, divide(rows[:, LABELLED], rows.sum(axis=1))
            names = [*(f"decided {name}" for name in self._names), "sent to review"]
            yield Notice(
                "uneven_labels",
                f"Labels have come for {shares[most]:.0%} of the rows {names[most]}, but "
                f"{shares[least]:.0%} of those {names[least]}. So a figure that is about both "
                "decisions is an estimate, in which a row without a label counts by its score.",
            )


def _rows_of(metric: Metric | OfGroups, by_group: Floats) -> Floats:
    group = metric.group if isinstance(metric, InGroup) else None
    return by_group.sum(axis=0) if group is None else by_group[group]


def _extremes(rows: Floats, chosen: Ints) -> tuple[int, int] | None:
    """Return the chosen actions with the least and the greatest share of labels, if those clearly
    differ.

    `rows` has shape (actions, pending or labelled).
    """
    chosen = chosen[rows[chosen].any(axis=1)]
    sizes, labelled = rows[chosen].sum(axis=1), rows[chosen, LABELLED]
    overall, shares = labelled.sum() / sizes.sum(), labelled / sizes
    is_off = np.abs(shares - overall) > _ERRORS * np.sqrt(overall * (1 - overall) / sizes) + 1e-9
    if not (is_off.any() and shares.max() > _UNEVEN_FACTOR * shares.min()):
        return None
    return int(chosen[shares.argmin()]), int(chosen[shares.argmax()])
