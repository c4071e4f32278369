"""Generated problems whose truth is known. A seed gives the same rows on either engine."""

import math
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from sparkcm.core.errors import OptionError, listing, suggestion
from sparkcm.core.inputs.sparse_rows import SparseRows
from sparkcm.core.runtime.hashing import hashed, salted
from sparkcm.rows import Engine, Rows
from sparkcm.table.vectors import sparse_vectors

PRIORS = np.array([0.85, 0.10, 0.05])
MEANS = np.array([[1.0, 1.0], [0.0, 0.0], [-1.0, -1.0]])
COVARIANCE = np.array([[5.0, 1.0], [1.0, 5.0]])

_BLOCK_ROWS = 10_000  # each block has its own random stream, whichever task makes it
_ZIPF_SHIFT = 10  # keeps the commonest features from being in every row
_MARGIN_DEVIATION = 1.8


def gaussian(engine: Engine, rows: int, seed: int) -> Rows:
    """Return three overlapping Gaussian classes: `x1, x2, label` and the true `p0, p1, p2`."""
    return engine.generate(partial(_gaussian_block, rows, seed), _blocks(rows))


def _gaussian_block(rows: int, seed: int, block: int) -> pa.RecordBatch:
    ids = np.arange(block * _BLOCK_ROWS, min((block + 1) * _BLOCK_ROWS, rows), dtype=np.int64)
    first, second, third = (
        ((hashed(ids, salted(seed, stream)) >> np.uint64(12)) + 0.5) / 2.0**52
        for stream in range(3)
    )
    # Box and Muller's transform turns two uniform draws into two normal ones.
    radius, angle = np.sqrt(-2 * np.log(first)), 2 * math.pi * second
    labels = np.searchsorted(np.cumsum(PRIORS)[:2], third, side="right").astype(np.int32)
    x1, x2 = (
        MEANS[labels, axis] + a * (radius * np.cos(angle)) + b * (radius * np.sin(angle))
        for axis, (a, b) in enumerate(np.linalg.cholesky(COVARIANCE))
    )
    slopes = MEANS @ np.linalg.inv(COVARIANCE)
    intercepts = np.log(PRIORS) - (slopes * MEANS).sum(axis=1) / 2
    odds = [np.exp(w1 * x1 + w2 * x2 + b) for (w1, w2), b in zip(slopes, intercepts, strict=True)]
    truths = {f"p{index}": each / sum(odds) for index, each in enumerate(odds)}
    return pa.record_batch({"x1": x1, "x2": x2, "label": labels, **truths})


@dataclass(frozen=True)
class SparseShape:
    """The size of a two-class problem with binary features, numbered from 1."""

    rows: int
    features: int
    nonzeros: int
    positive_share: float

    def scaled(self, rows: int) -> "SparseShape":
        """Return the shape for this many rows, with features in proportion."""
        features = round(self.features * rows / self.rows)
        return replace(self, rows=rows, features=min(max(features, 4 * self.nonzeros), 2**31 - 2))

    def draw(self, random: np.random.Generator, rows: int) -> NDArray[np.int32]:
        """Draw each row's features, ascending.

        By Zipf's law, feature k has a probability near 1 / k.
        """
        span = math.log1p((self.features - self.nonzeros) / _ZIPF_SHIFT)
        ranks = _ZIPF_SHIFT * np.expm1(span * random.random((rows, self.nonzeros)))
        ascending = np.sort(ranks.astype(np.int32) + 1)
        # A feature drawn twice moves up to the next free one.
        places = np.arange(self.nonzeros, dtype=np.int32)
        return np.maximum.accumulate(ascending - places, axis=1) + places

    def weights(self, features: NDArray[np.int32]) -> NDArray[np.float64]:
        """Return the true coefficients: a hash (SplitMix64) of each feature, the same for every
        seed.
        """
        bits = features.astype(np.uint64) * np.uint64(0x9E3779B97F4A7C15)
        bits = (bits ^ (bits >> 30)) * np.uint64(0xBF58476D1CE4E5B9)
        bits = (bits ^ (bits >> 27)) * np.uint64(0x94D049BB133111EB)
        return bits.view(np.int64) / 2.0**63 * _MARGIN_DEVIATION * math.sqrt(3 / self.nonzeros)

    def intercept(self) -> float:
        """Return the true intercept: the one that gives the share of positives on a fixed
        sample.
        """
        margins = self.weights(self.draw(np.random.default_rng(0), 100_000)).sum(axis=1)
        intercept = 0.0
        for _ in range(30):
            intercept += _logit(self.positive_share) - _logit(_sigmoid(margins + intercept).mean())
        return intercept


KDD_SHAPES = {
    "kdda": SparseShape(rows=8_407_752, features=20_216_830, nonzeros=36, positive_share=0.85),
    "kddb": SparseShape(rows=19_264_097, features=29_890_095, nonzeros=29, positive_share=0.86),
}


def kdd(engine: Engine, name: str, rows: int | None, seed: int) -> Rows:
    """Return `label` (0 or 1) and `features`, shaped like a KDD Cup 2010 set, from a logistic
    model.
    """
    if name not in KDD_SHAPES:
        raise OptionError(
            f"There is no generated set '{name}'.{suggestion(name, KDD_SHAPES)} "
            f"The sparse sets are: {listing(KDD_SHAPES)}."
        )
    shape = KDD_SHAPES[name] if rows is None else KDD_SHAPES[name].scaled(rows)
    blocks = _blocks(shape.rows)
    return engine.generate(partial(_kdd_block, shape, shape.intercept(), seed), blocks)


def _kdd_block(shape: SparseShape, intercept: float, seed: int, block: int) -> pa.RecordBatch:
    count = min(_BLOCK_ROWS, shape.rows - block * _BLOCK_ROWS)
    random = np.random.default_rng([block, seed % 2**64, 1])
    features = shape.draw(random, count)
    probabilities = _sigmoid(shape.weights(features).sum(axis=1) + intercept)
    labels = (random.random(count) < probabilities).astype(np.float64)
    offsets = np.arange(count + 1) * shape.nonzeros
    vectors = SparseRows(offsets, features.ravel(), np.ones(features.size))
    return pa.record_batch(
        {"label": labels, "features": sparse_vectors(vectors, shape.features + 1)}
    )


def _blocks(rows: int) -> int:
    if rows < 1:
        raise OptionError(f"Cannot generate {rows:,} rows. Ask for at least one.")
    return math.ceil(rows / _BLOCK_ROWS)


def _sigmoid(margins: NDArray[np.float64]) -> NDArray[np.float64]:
    return 1 / (1 + np.exp(-margins))


def _logit(share: float) -> float:
    return math.log(share / (1 - share))
