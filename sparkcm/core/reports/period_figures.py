"""One period of monitoring: its estimates, what its labels show, and its warnings."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from sparkcm.core.actions import Actions
from sparkcm.core.arrays import Floats, divide
from sparkcm.core.constraints.constraint import Constraint
from sparkcm.core.errors import listing
from sparkcm.core.labels import Classes
from sparkcm.core.metrics.base import Metric
from sparkcm.core.metrics.fairness import Disparity
from sparkcm.core.metrics.ratios import RatioMetric
from sparkcm.core.notices import Notice
from sparkcm.core.reports.estimates import DRAWS, Sums, chance_variances, shifted, widened
from sparkcm.core.reports.group_figures import GroupFigures
from sparkcm.core.reports.resampling import Outcomes, intervals

_ERRORS = 4  # a gap of so many standard errors is taken as real
_PRIOR_FACTOR, _UNEVEN_FACTOR = 1.25, 1.25
_FEWEST_ROWS, _VANISHED = 100, 0.05


@dataclass(frozen=True, eq=False)
class PeriodJudge:
    classes: Classes
    actions: Actions
    metric: Metric
    constraints: Sequence[Constraint]
    reference: Floats  # the calibration's rows, by true class and action
    is_fitted: bool  # to those rows, so that its chances have exactly their class shares
    is_edited: bool  # the rule, so that `reference` is of another
    seed: int

    def figures(self, sums: Sums) -> tuple[dict[str, Any], list[Notice]]:
        """`sums` has a set for each group that the constraints tell apart, or just one."""
        expected, realised = self._matrices(sums)
        random = np.random.default_rng(self.seed)
        drawn = sums.drawn(self.reference.sum(axis=0), random)
        widen = partial(widened, self.actions, seen=sums.matrices, money=sums.money, seed=self.seed)
        these = widen(drawn)
        others = widen(sums.of_other_rows(drawn, random)) if self.constraints else these
        estimate, labelled = float(self.metric(expected.sum(axis=0))), int(sums.labelled.sum())
        interval = _span(self.metric(these.sum(axis=1)), estimate)
        rates = (sums.matrices.sum(axis=(0, 1)) / sums.matrices.sum()).tolist()
        count = len(self.classes)
        spans = self._realised_spans(sums) if labelled else [None] * (1 + len(self.constraints))
        value = float(self.metric(realised.sum(axis=0))) if labelled else None
        uneven = list(self._uneven_labels(sums))
        notices = [*self._moved_priors(sums), *uneven]
        if value is not None and not uneven and spans[0] and _are_apart(interval, spans[0]):
            notices.append(_estimate_off(estimate, value))
        figures = {
            "rows": int(sums.rows.sum()),
            "predicted_rate": {self.classes.name(at): rates[at] for at in range(count)},
            "review_rate": rates[count] if self.actions.reviews else None,
            "estimate": estimate,
            "estimate_interval": interval,
            "labelled_rows": labelled,
            "value": value,
            "interval": spans[0],
            "constraints": [
                self._verdict(each, sums, others, span, trusts_labels=not uneven)
                for each, span in zip(self.constraints, spans[1:], strict=True)
            ],
        }
        return figures, notices

    def _matrices(self, sums: Sums) -> tuple[Floats, Floats]:
        """For each set: as expected, and as realised."""
        expected, realised = sums.matrices, sums.realised.swapaxes(1, 2)
        return (
            widened(self.actions, expected, expected, sums.money),
            widened(self.actions, realised, realised, sums.realised_money),
        )

    def _realised_spans(self, sums: Sums) -> list[list[float] | None]:
        """Of the metric, and then of each constraint."""
        counts, squares = self._matrices(sums)[1], sums.realised_squares.sum(axis=1)
        total = sums.realised.sum(axis=0).T
        typical = divide(squares.sum(axis=0), total.sum(axis=1))
        outcomes = Outcomes.of_matrix(total, typical, self.actions)
        groups = GroupFigures((), counts, counts, sums.labelled.sum(axis=1), squares)

        def span(metric: Metric | Disparity) -> list[float]:
            if isinstance(metric, Disparity):
                return groups.interval(metric, self.seed)
            if not (self.actions.columns and isinstance(metric, RatioMetric) and metric.is_money):
                return intervals([metric], outcomes, self.seed)[0][0]
            random, shape = np.random.default_rng(self.seed), (DRAWS, *total.shape)
            drawn = random.gamma(divide(total, typical[:, None]), typical[:, None], shape)
            wide = widened(self.actions, drawn, total, sums.realised_money.sum(axis=0), self.seed)
            return _span(metric(wide), float(metric(counts.sum(axis=0))))

        return [span(self.metric), *(span(each.metric) for each in self.constraints)]

    def _verdict(
        self,
        constraint: Constraint,
        sums: Sums,
        drawn: Floats,
        interval: list[float] | None,
        trusts_labels: bool,
    ) -> dict[str, Any]:
        """Labels decide where they are clear or all in, and otherwise the estimate does."""
        expected, realised = self._matrices(sums)
        estimate = float(constraint.value(expected))
        estimated = _span(constraint.value(drawn), estimate)
        if constraint.across_groups:  # noise only ever widens a gap, as in `GroupFigures.interval`
            radius = max(estimate - estimated[0], estimated[1] - estimate)
            estimated = [max(estimate - radius, 0.0), min(estimate + radius, 1.0)]
        if interval is not None and not constraint.can_be_judged(realised):
            interval = None
        counts, ends = expected, estimated
        if interval is not None and trusts_labels:
            is_clear = len(set(_meet(constraint, interval))) == 1
            if is_clear or sums.labelled.sum() == sums.rows.sum():
                counts, ends = realised, interval
        is_judged = constraint.can_be_judged(counts)
        return {
            "constraint": constraint.text,
            "bound": constraint.bound,
            "estimate": estimate,
            "estimate_interval": estimated,
            "value": None if interval is None else float(constraint.value(realised)),
            "interval": interval,
            "met": bool(constraint.met(counts)) if is_judged else None,
            "clearly_missed": is_judged and not any(_meet(constraint, ends)),
            "judged_by": "labels" if counts is realised else "estimate",
        }

    def _moved_priors(self, sums: Sums) -> Iterator[Notice]:
        """Were nothing changed, the mean chances would be the reference's class shares."""
        expected, known = sums.expected.sum(axis=0), self.reference.sum()
        if sums.rows.sum() < _FEWEST_ROWS:
            return
        priors, rows = self.reference.sum(axis=1) / known, expected.sum() ** 2 / sums.squares.sum()
        means = expected.sum(axis=(0, 1)) / expected.sum()
        varying = sums.moments.sum(axis=(0, 1)) / expected.sum() - means**2
        varying = np.maximum(varying, chance_variances(self.reference.T))
        doubt = varying if self.is_fitted else priors * (1 - priors)
        is_off = np.abs(means - priors) > _ERRORS * np.sqrt(varying / rows + doubt / known) + 1e-4
        if not is_off.any():
            return
        if len(priors) > 2 and not self.is_edited:
            # A cell's mean chances have moved with the priors, so EM would count the move twice.
            # The reference's own chances for each decision have not (Lipton et al. 2018).
            before = divide(self.reference, self.reference.sum(axis=0)).T[:, None]
            expected = before * expected.sum(axis=-1, keepdims=True) + 1e-12 * expected
        counts = shifted(expected, priors).sum(axis=1).T
        shares = counts.sum(axis=1) / counts.sum()
        low, high = np.sort([shares * (1 - priors), priors * (1 - shares)], axis=0)
        if not len(moved := np.flatnonzero(is_off & (high > _PRIOR_FACTOR * low))):
            return
        moved = moved[np.argsort(-np.abs(shares - priors)[moved], kind="stable")]
        shown = [self.classes.scored] if len(priors) == 2 else moved.tolist()
        changes = (f"{self.classes.name(i)} from {priors[i]:.1%} to {shares[i]:.1%}" for i in shown)
        seen, money = sums.matrices.sum(axis=0), sums.money.sum(axis=0)
        value = float(self.metric(widened(self.actions, counts, seen, money))) + 0.0
        outcome = f"If only they did, {self.metric.name} is about {value:.4g}."
        if (shares[moved] < priors[moved] * _VANISHED).any():
            outcome = "So deep a fall may rather mean that the inputs have changed."
        message = f"The class priors seem to have moved: {listing(changes, most=3)}. {outcome}"
        yield Notice("priors_moved", message)

    def _uneven_labels(self, sums: Sums) -> Iterator[Notice]:
        """As where only the loans that were granted can ever default."""
        rows, labelled = sums.rows.sum(axis=0), sums.labelled.sum(axis=(0, 2))
        overall, shares = labelled.sum() / rows.sum(), divide(labelled, rows)
        errors = np.sqrt(divide(overall * (1 - overall), rows))
        is_off = (rows > 0) & (np.abs(shares - overall) > _ERRORS * errors + 1e-9)
        present = np.flatnonzero(rows)
        least, most = present[shares[present].argmin()], present[shares[present].argmax()]
        if is_off.any() and shares[most] > _UNEVEN_FACTOR * shares[least]:
            names = [f"decided {self.classes.name(at)}" for at in range(len(self.classes))]
            names.append("sent to review")
            yield Notice(
                "uneven_labels",
                f"Labels have come for {shares[most]:.0%} of the rows {names[most]}, but "
                f"{shares[least]:.0%} of those {names[least]}. So the realised figures are not "
                "those of all rows, and constraints are judged by their estimates.",
            )


def _span(draws: Floats, centre: float) -> list[float]:
    low, high = np.quantile(draws, [0.025, 0.975]).tolist()
    return [min(low, centre), max(high, centre)]


def _meet(constraint: Constraint, ends: list[float]) -> list[bool]:
    sign = 1 if constraint.at_least else -1
    return [sign * (end - constraint.bound) >= -1e-12 for end in ends]


def _are_apart(one: list[float], other: list[float]) -> bool:
    return one[1] < other[0] or other[1] < one[0]


def _estimate_off(estimate: float, value: float) -> Notice:
    return Notice(
        "estimate_off",
        f"The labels give {value + 0.0:.4g}, far from the estimate of {estimate + 0.0:.4g}. The "
        "scores no longer mean what they did, so tune again on recent rows.",
    )
