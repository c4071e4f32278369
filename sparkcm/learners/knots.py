"""Where the effect of each numeric feature may bend: at its quantiles in the first rows."""

from dataclasses import replace
from functools import partial
from math import inf

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from sparkcm.core.arrays import Floats, tally
from sparkcm.learners.additive import Knots
from sparkcm.learners.examples import Examples
from sparkcm.learners.feature_kinds import FeatureKinds
from sparkcm.learners.training import FIXED_ORDER, NARROW, TrainingRows, between
from sparkcm.table.kernels import first_rows

PIECES = 4

_TAIL, _TAIL_OF_OTHERS = 0.005, 0.05
_MOST_ROWS, _FEWEST_ROWS, _ENTRIES = 20_000, 2_000, 1_000_000
_LARGEST = 1e300  # so that the distance between two knots is finite


def find_knots(
    training: TrainingRows, examples: Examples, kept: NDArray[np.int32], most: float = inf
) -> Knots:
    """Find the `kept` features' knots in `examples`; none if over `most` are numeric."""
    first = examples[: _rows(training)]
    return _knots(_class_weights(training), training.kinds.first_ngram, most, first, kept)


def fetch_knots(training: TrainingRows, share: float) -> Knots:
    """Find the same knots in rows of which none comes to the driver."""
    rows = _rows(training)
    finish = partial(_knots_of_table, _class_weights(training), training.kinds, training.width)
    first = between(training.rows, 0, min(share, 2 * rows / training.count))
    knots = first.reduce(replace(first_rows(FIXED_ORDER, rows), finish=finish))
    return {each["feature"]: np.array(each["knots"]) for each in knots.to_pylist()}


def _rows(training: TrainingRows) -> int:
    return int(np.clip(_ENTRIES / training.entries_a_row, _FEWEST_ROWS, _MOST_ROWS))


def _class_weights(training: TrainingRows) -> Floats:
    """Return half-balanced weights, so that a rare class in a feature's tail is not clipped."""
    return training.class_weights(balanced=False) + training.class_weights(balanced=True)


def _knots_of_table(
    class_weights: Floats, kinds: FeatureKinds, width: int, rows: pa.Table
) -> pa.Table:
    knots: Knots = {}
    for batch in filter(len, rows.combine_chunks().to_batches()):
        knots = _knots(class_weights, kinds.first_ngram, inf, *Examples.of(batch, width).narrowed())
    return pa.table({"feature": list(knots), "knots": list(knots.values())})


def _knots(
    class_weights: Floats,
    first_ngram: int | None,
    most: float,
    examples: Examples,
    kept: NDArray[np.int32],
) -> Knots:
    """Place the knots.

    A feature is numeric unless it is always 0 or 1, or an n-gram. Of sparse ones, the commonest
    get knots.
    """
    features = examples.features
    if examples.is_dense:
        counts = np.count_nonzero((features != 0) & (features != 1), axis=0)
    else:
        counts = tally(features.indices[features.data != 1], None, len(kept))
    if first_ngram is not None:
        counts[kept >= first_ngram] = 0
    numeric = np.argsort(-counts, kind="stable")[: np.count_nonzero(counts)]
    if len(numeric) > most:
        return {}
    if examples.is_dense:
        columns = (features[:, at] for at in numeric)
    else:
        numeric, by_column = numeric[:NARROW], features.tocsc()
        columns = (by_column[:, [at]].toarray().ravel() for at in numeric)
    weights = examples.weights * class_weights[examples.labels]
    found = zip(kept[numeric].tolist(), (_quantiles(x, weights) for x in columns), strict=True)
    return {feature: knots for feature, knots in found if len(knots) > 1}


def _quantiles(column: Floats, weights: Floats) -> Floats:
    """Return a feature's knots.

    The tails are clipped. A value that fills much of the column counts as only one piece.
    """
    values, places = np.unique(column.clip(-_LARGEST, _LARGEST) + 0.0, return_inverse=True)
    if len(values) <= 2:
        return values
    shares = tally(places, weights) / weights.sum()
    tail = min(_TAIL, _TAIL_OF_OTHERS * (1 - shares.max()))
    low, high = _places(shares, np.array([tail, 1 - tail]))
    descending = np.sort(shares)[::-1][:PIECES]
    others = 1 - np.r_[0, np.cumsum(descending)[:-1]]
    piece = (others / (PIECES - np.arange(len(descending)))).min()
    inner = _places(np.minimum(shares, max(piece, 1e-9)), np.arange(1, PIECES) / PIECES)
    return values[np.unique([low, *inner.clip(low, high), high])]


def _places(shares: Floats, levels: Floats) -> NDArray[np.intp]:
    """Find the levels' places. The slack keeps them from depending on rounding."""
    return np.cumsum(shares).searchsorted((levels - 1e-9) * shares.sum())
