"""Tuning on the counts that calibrated scores lead one to expect, which hold less noise."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from sparkcm.core.arrays import divide, tally
from sparkcm.core.errors import OptionError
from sparkcm.core.metrics.base import Metric
from sparkcm.core.rules.kinds.threshold import Threshold
from sparkcm.core.scores.blocks import Block
from sparkcm.core.scores.curve import Bins, Curve
from sparkcm.core.scores.oracle import ArrayOracle, AtomLedger, resized
from sparkcm.core.scores.platt import fit_platt
from sparkcm.core.search.unconstrained.oracle_problem import CountedMixture, OracleProblem
from sparkcm.core.search.unconstrained.threshold import between, position

_EXPECTED_CELLS, _FEWEST_A_CLASS = 2**21, 50
_ENOUGH_ROWS, _EVERY_CUT_ROWS = 1_000, 100_000
_ROWS_OF_BELIEF = 300  # at which a class's labels count for as much as its calibrated scores


def has_little_overlap(bins: Bins) -> bool:
    """Tell whether so few rows are on the wrong side of the best cut that smoothing is better."""
    rows = bins.weights / bins.weights.sum(axis=0) * bins.evidence
    errors = np.r_[0, np.cumsum(rows[:, 1] - rows[:, 0])] + rows[:, 0].sum()
    return bool(errors.min() < _ENOUGH_ROWS)


def has_small_class(problem: OracleProblem) -> bool:
    """Tell whether smoothing is better for many classes, whose rows must be few enough to copy."""
    rows = problem.class_counts.rows[problem.class_counts.rows > 0]
    is_at_hand = not (problem.is_sampled or problem.rough.oracle.is_remote or problem.few_distinct)
    return bool(
        is_at_hand and rows.min() < _ENOUGH_ROWS and rows.sum() * len(rows) <= _EXPECTED_CELLS
    )


def smoothed_cut(metric: Metric, curve: Curve, scored: int) -> CountedMixture:
    """Return the best cut between two bins by the expected counts, with the counts that it really
    has.
    """
    bins = curve.coarse
    if bins.rows.sum() <= _EVERY_CUT_ROWS:
        bins = bins.finest(curve)
    platt = fit_platt(bins, bins.evidence)
    expected = platt.expected(bins).confusions(scored)[:, 0]
    counts = bins.confusions(scored)[:, 0]
    merits, is_clean = metric.merit(counts), ~(counts[:, 0, 1] + counts[:, 1, 0] > 0)
    separates = bool((is_clean & (merits == merits.max())).any())
    cut = int((is_clean if separates else metric.merit(expected)).argmax())
    value = position(bins, cut)
    if 0 < cut < len(bins):
        # No row lies in the gap, so the curve alone can say where in it a row breaks even.
        low, high, other = float(bins.high[cut - 1]), float(bins.low[cut]), 1 - scored
        gains = metric.gradient(expected[cut] / expected[cut].sum(), 0)
        hit, alarm = (gains[c, c] - gains[c, 1 - c] for c in (scored, other))
        if separates or (hit > 0 and alarm > 0):
            probability = None if separates else alarm / (hit + alarm)
            even = platt.score_at(probability, low, high)
            room = min(even / 2 - low / 2, high / 2 - even / 2) / 8
            value = between(even - room, even + room) if low < even - room < even < high else value
    return CountedMixture.pure(Threshold(value, scored), counts[cut])


def smoothed(
    problem: OracleProblem, solve: Callable[[OracleProblem], CountedMixture]
) -> CountedMixture:
    """Run `solve` on rows that are shared among many classes by their probabilities."""
    oracle, count = problem.rough.oracle, len(problem.class_counts.rows)
    if not isinstance(oracle, ArrayOracle):
        raise OptionError("The solver smoothed needs a sample of the rows. Raise maxDriverRows.")
    rows = _expected_rows(problem, Block.joined(oracle.blocks))
    ledger, sizes = AtomLedger(ArrayOracle(resized([rows])), count), tally(rows.labels, None, count)
    totals = tally(rows.labels, rows.weights, count)
    expected = replace(
        problem,
        class_counts=replace(problem.class_counts, weights=totals),
        exact=ledger,
        rough=ledger,
        rough_rows=sizes,
        is_sampled=False,
        may_polish=False,
    )
    found = solve(expected)
    if len(found.atoms) > 1 and not problem.may_mix:
        found = CountedMixture.pure(expected.best(ledger), found.counts)
    counts = np.tensordot(found.shares, problem.exact.count(found.atoms), 1)
    return replace(found, counts=counts)


def _expected_rows(problem: OracleProblem, block: Block) -> Block:
    """Copy each row for each class, weighted by its probability, and thin them to a bound.

    The rows' own labels have a part in the weights, which grows with their class.
    """
    block = block.merged()  # which also puts the rows in an order of their own
    rows = np.minimum(problem.rough_rows, problem.class_counts.evidence(problem.few_distinct))
    count, trust = block.width, rows / (rows + _ROWS_OF_BELIEF)
    amounts = problem.tempering.probabilities(block.scores) * (1 - trust)
    amounts[np.arange(len(block)), block.labels] += trust[block.labels]
    amounts *= block.weights[:, None] * (problem.class_counts.weights > 0)
    a_class = max(_EXPECTED_CELLS // count**2, len(block) // count, _FEWEST_A_CLASS)
    places, labels, weights = [], [], []
    for label, column in enumerate(amounts.T):
        # Even steps along the column's running sum pick each row in proportion to its amount.
        order = np.argsort(block.scores[:, label], kind="stable")
        steps = np.round(divide(np.cumsum(column[order]), column.sum()) * a_class)
        picks = np.diff(steps, prepend=0)
        places.append(order[picks > 0])
        labels.append(np.full(len(places[-1]), label))
        weights.append(picks[picks > 0] * column.sum() / a_class)
    return Block(block.scores[np.concatenate(places)], *map(np.concatenate, (labels, weights)))
