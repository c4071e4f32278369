"""One period of monitoring for label sets: the counts that its scores expect, and its labels'."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from sparkcm.core.arrays import Flags, Floats, Ints, divide, tally
from sparkcm.core.inputs.priors import label_factors
from sparkcm.core.inputs.sparse_rows import SparseRows, are_among
from sparkcm.core.metrics.expression import parse_call
from sparkcm.core.metrics.label_sets import of_one_label
from sparkcm.core.notices import Notice
from sparkcm.core.problem.goal import Goal
from sparkcm.core.problem.label_bounds import LabelBound
from sparkcm.core.reports.figure import Measured, measure
from sparkcm.core.reports.period_verdicts import Known, period_verdicts
from sparkcm.core.reports.set_evaluation import Pair, bag_units, bound_figure, set_figure
from sparkcm.core.rules.kinds.label_thresholds import NEVER
from sparkcm.core.rules.policy import Policy
from sparkcm.core.rules.saved_form import encode_calibration
from sparkcm.core.scores.calibrating import choose_calibration
from sparkcm.core.scores.resampling import Units
from sparkcm.core.scores.set_blocks import SetBlock
from sparkcm.core.scores.set_counts import (
    CountedRule,
    SetCounts,
    bag_count,
    counts_of,
    sums_by_place,
)
from sparkcm.core.search.label_sets.curves import LabelCurves
from sparkcm.core.search.set_problem import SetRows

_DRAWS, _MOST_CALIBRATED, _NODES = 1_000, 50, 12


def set_reference(rows: SetRows, goal: Goal) -> dict[str, Any]:
    """Calibrate the tuning scores in one pass: each label's, or of many labels all together.

    `unscored` is each label's share of rows in which it is true and has no score. `odds` is
    the factor by which any priors move each label's odds.
    """
    count, survey, seed = len(rows.labels), rows.survey, goal.seed
    absent, present = label_factors(goal.priors, rows.labels, survey.positives / survey.weight).T
    curves = LabelCurves.of(rows.blocks, survey, np.arange(count), rows.driver_rows)
    missed = survey.positives - tally(curves.owners, curves.bins.weights[:, 1], count)
    if count > _MOST_CALIBRATED:
        curves = LabelCurves.of(rows.blocks, survey, np.zeros(count, int), rows.driver_rows)
    parts = (
        curves.bins[(curves.owners == owner) & (curves.bins.low < NEVER)]
        for owner in range(len(curves.starts))
    )
    fitted = [choose_calibration(x, 1, seed) if x.rows.any(axis=0).all() else None for x in parts]
    return {
        "calibration": list(map(encode_calibration, fitted)),
        "unscored": (present * missed.clip(0) / survey.weight).round(9).tolist(),
        "odds": (present / absent).tolist() if goal.priors else None,
    }


@dataclass(frozen=True, eq=False)
class SetSums:
    """The sums of some sets of rows, such as a period's groups. The first axis is the set."""

    expected: Floats  # (sets, planes, labels + 2), as in `sums_by_place`
    realised: Floats  # (sets, planes, bags, labels + 2), of the rows that have their labels

    @property
    def rows(self) -> Floats:
        """The number of rows in each set."""
        return self.expected[:, 0, -1]

    @staticmethod
    def stacked(parts: Sequence["SetSums"]) -> "SetSums":
        """Put the sets of several parts one after another."""
        return SetSums(
            np.concatenate([x.expected for x in parts]), np.concatenate([x.realised for x in parts])
        )

    def gathered(self, sets: Ints, count: int) -> "SetSums":
        """Add each set to the one of `count` sets that it is assigned to."""
        totals = [np.zeros((count, *x.shape[1:])) for x in (self.expected, self.realised)]
        for total, each in zip(totals, (self.expected, self.realised), strict=True):
            np.add.at(total, sets, each)
        return SetSums(*totals)

    def __getitem__(self, sets: Ints) -> "SetSums":
        return SetSums(self.expected[sets], self.realised[sets])


@dataclass(frozen=True, eq=False)
class SetPeriodJudge:
    """The judge counts the rows of periods, and gives each period's figures."""

    policy: Policy
    goal: Goal
    reference: Mapping[str, Any]  # from `set_reference`; empty for a model that saved none
    tuning_rows: int

    @property
    def numbers_a_set(self) -> int:
        """The size of one set's sums."""
        return 3 * (self._bags + 1) * (len(self.policy.classes) + 2)

    def sums(self, block: SetBlock, is_labelled: Flags, sets: Ints, count: int) -> SetSums:
        """Count the rows, each of which is in one of `count` sets."""
        labels, known = len(self.policy.classes), block.take(np.flatnonzero(is_labelled))
        rule = CountedRule(self.policy, self.goal.review.accuracy if self.goal.review else 1.0)
        places = sets[is_labelled] * self._bags + known.keys % self._bags
        realised = sums_by_place([rule], labels, count * self._bags, places, known).table
        by_set = realised.reshape(3, count, self._bags, labels + 2).swapaxes(0, 1)
        return SetSums(self._expected(rule, block, sets, count), by_set)

    def figures(self, sums: SetSums) -> tuple[dict[str, Any], list[Notice]]:
        """Return a period's figures, given a set for each group that the bounds tell apart."""
        labels, seed = self.policy.classes, self.goal.seed
        metric, bounds = self.goal.bind_sets(labels)
        (expected,) = counts_of(sums.expected.swapaxes(0, 1))
        by_bag = sums.realised.transpose(1, 2, 0, 3)
        (realised,) = counts_of(by_bag[:, by_bag[0, ..., -1].any(axis=1)])
        rows, labelled = int(sums.rows.sum()), int(sums.realised[:, 0, :, -1].sum())

        def measured(units: Units[Pair]) -> list[Measured]:
            figures = [set_figure(metric), *(bound_figure(x, units.seen[0]) for x in bounds)]
            return measure([(units, each) for each in figures], seed, _DRAWS)

        estimate, *estimates = measured(self._expected_units(expected))
        value, *values = [Measured()] * (1 + len(bounds))
        if labelled:
            value, *values = measured(bag_units(realised, realised, by_group=True))
        known = [
            Known(guess, guess, "decisions", 1.0)
            if self._needs_no_label(bound)
            else Known(guess, seen, "labels", labelled / rows)
            for bound, guess, seen in zip(bounds, estimates, values, strict=True)
        ]
        total, own = expected.total(), Known(estimate, value, "labels", labelled / rows)
        rates = of_one_label("predicted_rate")(total.matrices).tolist()
        figures = {
            "rows": rows,
            "predicted_rate": {labels.name(at): rate for at, rate in enumerate(rates)},
            "review_rate": float(total.review_rate) if self.policy.reviews else None,
            **own.figures(labelled),
            "constraints": list(
                period_verdicts([x.constraint for x in bounds], known, labelled > 0)
            ),
        }
        return figures, list(own.notices())

    @property
    def _bags(self) -> int:
        return bag_count(len(self.policy.classes), 20)

    def _needs_no_label(self, bound: LabelBound) -> bool:
        name = parse_call(bound.constraint.name)[0]
        is_of_decisions = name in ("predicted_rate", "demographic_parity", "disparate_impact")
        return bound.constraint.is_review_cap or (is_of_decisions and not self.policy.reviews)

    def _probabilities(self, scores: SparseRows) -> Floats:
        values, saved = np.minimum(scores.values, 1), self.reference.get("calibration", ())
        for label, each in enumerate(saved):
            if each is not None:
                own = scores.indices == label if len(saved) > 1 else slice(None)
                values[own] = np.interp(values[own], each["scores"], each["chances"])
        if odds := self.reference.get("odds"):
            moved = values * np.array(odds)[scores.indices]
            values = divide(moved, moved + 1 - values)
        return values

    def _expected(self, rule: CountedRule, block: SetBlock, sets: Ints, count: int) -> Floats:
        """Sum the planes of `sums_by_place`, with each label's probability in place of the truth.

        A row's labels are taken as independent.
        """
        labels, scores, weights = len(self.policy.classes), block.scores, block.weights
        given, _, reviewed = rule.given(block)
        sent = np.zeros(len(block)) if reviewed is None else 1.0 * reviewed
        corrected, owners = sent * rule.accuracy, scores.row_numbers()
        p, is_given = self._probabilities(scores), are_among(scores, given)

        def by_label(rows: SparseRows, amounts: Floats) -> Floats:
            own = rows.row_numbers()
            places = sets[own] * labels + rows.indices
            return tally(places, weights[own] * amounts, count * labels).reshape(count, labels)

        def by_row(*amounts: Floats) -> Floats:
            return np.column_stack([tally(sets, weights * each, count) for each in amounts])

        automatic = (1 - corrected)[owners] * p * is_given
        hits = by_label(scores, automatic + corrected[owners] * p)
        alarms = by_label(given, (1 - corrected)[given.row_numbers()]) - by_label(scores, automatic)
        f1 = _expected_f1(replace(scores, values=p), is_given, np.diff(given.offsets))
        logs = np.log(np.maximum(np.where(is_given, p, 1 - p), 1e-300))
        exact = np.exp(tally(owners, logs, len(block)))
        totals, rows = by_row(np.ones(len(block))), tally(sets, None, count)
        unscored = totals * np.array(self.reference.get("unscored", 0.0))
        return np.stack(
            [
                np.c_[by_label(scores, p) + unscored, totals, rows],
                np.c_[alarms, by_row(f1 + corrected * (1 - f1), sent)],
                np.c_[hits, by_row(exact + corrected * (1 - exact)), np.zeros(count)],
            ],
            axis=1,
        )

    def _expected_units(self, expected: SetCounts) -> Units[Pair]:
        """Return each expected cell as a unit, for as many rows as the period and tuning allow."""
        matrices, total = expected.matrices, expected.total()
        typical = float(total.weight) * (1 / total.row_sums[-1] + 1 / self.tuning_rows)
        sides = np.stack([expected.row_sums, expected.weight[:, None] - expected.row_sums], -1)

        def count(sizes: Floats) -> Pair:
            drawn, by_row = np.split(sizes * typical, [matrices.size], axis=-1)
            drawn = drawn.reshape(*sizes.shape[:-1], *matrices.shape)
            by_row = by_row.reshape(*sizes.shape[:-1], *sides.shape)
            weights = drawn[..., 0, :, :].sum(axis=(-2, -1))[..., None]
            counts = SetCounts(drawn, weights * divide(by_row[..., 0], by_row.sum(axis=-1)))
            return counts, counts

        rows = np.r_[matrices.ravel(), sides.ravel().clip(0)] / typical
        return Units(rows, count, matrices.size, 0.5, 1 / matrices.shape[1])


def _expected_f1(probabilities: SparseRows, is_given: Flags, given: Ints) -> Floats:
    """Return each row's expected F1, where it was `given` so many labels.

    With k given labels that is 2 ∫₀¹ tᵏ Π_i q_i Σ_given p_j / q_j dt, where q_i = 1 − p_i + p_i t.
    Substituting t = u^(1/m), with m near the integrand's degree, lets few nodes serve any row.
    """
    p, owners, rows = probabilities.values, probabilities.row_numbers(), len(probabilities)
    degrees, total = np.maximum(given + tally(owners, p, rows), 2) / 2, np.zeros(rows)
    for node, weight in zip(*np.polynomial.legendre.leggauss(_NODES), strict=True):
        t = (u := (node + 1) / 2) ** (1 / degrees)
        q = 1 - p + p * t[owners]
        product = t**given * np.exp(tally(owners, np.log(q), rows))
        total += weight * product * tally(owners, p * is_given / q, rows) * t / (degrees * u)
    return total
