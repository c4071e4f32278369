"""Calibration for many classes: one temperature and a bias for each (Alexandari et al. 2020).

It undoes class weights, down-sampling and overconfidence.
"""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from sparkcm.core.arrays import Floats, divide, tally, uniform
from sparkcm.core.scores.blocks import Block
from sparkcm.core.scores.newton import Prior, Quadratic, best_supported, minimum
from sparkcm.core.scores.oracle import ArrayOracle, Oracle, changed

_PILOT_CELLS = 2**19
_MOST_OWN_BIASES = 128  # beyond so many classes, a bias is a multiple of the log prior
_POWERS = 0.02, 50.0
# Standard deviations of the priors: of the power, of the log prior's factor, and of each bias.
_LOOSE_POWER, _LOOSE_SKEW, _BIAS_SPREADS = 5.0, 2.0, (0.03, 0.1, 0.3, 1.0, 3.0)
_CLEAR_EVIDENCE = 2.0  # in nats


@dataclass(frozen=True, eq=False)
class Tempering:
    """The calibrated probabilities are in proportion to exp(biases) × scores ** power."""

    power: float
    biases: Floats

    @property
    def changes_scores(self) -> bool:
        return self.power != 1 or bool(self.biases.any())

    @property
    def sharpening(self) -> float:
        """The power, unless it is too near 1 to be worth a copy of the scores."""
        return 1.0 if 0.7 < self.power < 1.4 else self.power

    def probabilities(self, scores: Floats) -> Floats:
        return _softmax(self.power * _logs(scores) + self.biases)

    def view(self, oracle: Oracle) -> Oracle:
        """Return the same rows, with the scores raised to `sharpening`."""
        return oracle if self.sharpening == 1 else changed(oracle, partial(_raised, self.power))


def fit_tempering(oracle: Oracle, class_weights: Floats, class_rows: Floats) -> Tempering:
    """Fit a temperature and biases. Without clear evidence, the scores are left as they are."""
    count = len(class_rows)
    row_weights, rows = divide(class_weights, class_rows), class_rows
    if isinstance(oracle, ArrayOracle):
        oracle, shares = _thinned(oracle)
        rows = rows * shares
    # Each class is fitted with its own number of rows, and an offset gives it back its weight.
    offsets = np.log(np.where(rows > 0, divide(rows, class_weights), 1 / row_weights.max()))
    log_priors = np.log(np.maximum(class_weights, row_weights.max() / 2))
    design = (log_priors - log_priors.mean())[:, None]
    if count <= _MOST_OWN_BIASES:
        design = np.c_[design, np.eye(count)]
    centre = np.r_[1.0, np.zeros(design.shape[1])]

    def at(point: Floats) -> Quadratic:
        margins = design @ point[1:] + offsets
        statistic = partial(_sums, point[0], margins, design, divide(1, row_weights))
        table = oracle.total(statistic, "check the calibration")
        return Quadratic(point, table[0, 0], table[0, 1:], table[1:, 1:])

    def prior(spread: float) -> Prior:
        return Prior(centre, np.r_[_LOOSE_POWER, _LOOSE_SKEW, np.full(len(centre) - 2, spread)])

    untouched = at(centre)
    found = minimum(at, untouched, prior(_BIAS_SPREADS[-1]), tolerance=0.5)
    evidence, point = best_supported(found, map(prior, _BIAS_SPREADS))
    if not evidence > _CLEAR_EVIDENCE - untouched.loss:
        return Tempering(1.0, np.zeros(count))
    # Rounding drops the last bits of the sums, which vary with the partitioning.
    return Tempering(round(float(np.clip(point[0], *_POWERS)), 4), (design @ point[1:]).round(4))


def _thinned(oracle: ArrayOracle) -> tuple[ArrayOracle, Floats]:
    """Return a bounded part of each class, chosen by hash; and the share of each that was kept."""
    count = oracle.blocks[0].width
    rows = sum(tally(block.labels, None, count) for block in oracle.blocks)
    if np.sum(rows) * count <= _PILOT_CELLS:
        return oracle, np.ones(count)
    shares = np.minimum(max(_PILOT_CELLS / count**2, 1) / np.maximum(rows, 1), 1)
    parts = [x[np.flatnonzero(uniform(x.hashes(seed=1)) < shares[x.labels])] for x in oracle.blocks]
    kept = Block.joined(parts)
    # Equal rows are kept or lost together, so a lumpy draw would not stand for the rest.
    if (np.abs(tally(kept.labels, None, count) - rows * shares) > 6 * np.sqrt(rows * shares)).any():
        return ArrayOracle([block.merged() for block in oracle.blocks]), np.ones(count)
    return ArrayOracle([kept]), shares


def _sums(power: float, margins: Floats, design: Floats, scales: Floats, block: Block) -> Floats:
    """Return the loss and its slope in the first row, and its curvature below them."""
    rows, logs = np.arange(len(block)), _logs(block.scores)
    # No temperature can raise a score of 0, so rows whose true class has one are left out.
    weights = block.weights * scales[block.labels] * (block.scores[rows, block.labels] > 0)
    fitted = _softmax(power * logs + margins)
    logs -= np.einsum("ij,ij->i", fitted, logs)[:, None]
    expected, pulled, projected = weights @ fitted, fitted * logs, fitted @ design
    table = np.zeros((design.shape[1] + 2,) * 2)
    table[0, 0] = -weights @ np.log(np.maximum(fitted[rows, block.labels], 1e-300))
    table[0, 1] = -weights @ logs[rows, block.labels]
    table[0, 2:] = (expected - tally(block.labels, weights, block.width)) @ design
    table[1, 1] = weights @ np.einsum("ij,ij->i", pulled, logs)
    table[1, 2:] = table[2:, 1] = weights @ pulled @ design
    table[2:, 2:] = (design.T * expected) @ design - (projected.T * weights) @ projected
    return table


def _logs(scores: Floats) -> Floats:
    return np.log(np.maximum(scores, 1e-300))


def _softmax(margins: Floats) -> Floats:
    powers = np.exp(margins - margins.max(axis=1, keepdims=True))
    return powers / powers.sum(axis=1, keepdims=True)


def _raised(power: float, block: Block) -> Block:
    return replace(block, scores=_softmax(power * _logs(block.scores)))
