"""SPADE and STAMP (Narasimhan, Kar and Jain, "A Tale of Two Classes", ICML 2015).

Both ascend a·TPR + b·TNR one row at a time, with the reward min(1, y·w·x) in place of a hit, and
differ in how they choose a and b. `strength` multiplies the steps, which fall as 1 / √t.
"""

import numpy as np
from numba import njit
from scipy import sparse

from benchmarks.baselines.rates import of_decisions
from sparkcm.core.arrays import Flags, Floats, Ints

_FIRST_EPOCH = 100
_DUAL_STEP = 0.1


def spade(
    features: sparse.csr_array, labels: Flags, metric: str, strength: float, passes: int
) -> Floats:
    """ψ(P, N) is the least of a·P + b·N − ψ*(a, b), so the dual descends on that.

    For H-mean ψ* is 0 where √a + √b ≥ √2. For Q-mean it is a + b − 1 where a² + b² ≤ ½.
    """
    order = _shuffled(len(labels), passes)
    model, duals = np.zeros(features.shape[1]), np.full(2, 0.5)
    kind = {"hmean": 1, "qmean": 2}[metric]
    return _ascend(*_arrays(features), labels, order, model, duals, strength, kind)


def stamp(
    features: sparse.csr_array, labels: Flags, metric: str, strength: float, passes: int
) -> Floats:
    """F1 ≥ v is linear in the rates. A model stage ascends that, and a level stage measures v."""
    order, odds = _shuffled(len(labels), passes), (~labels).sum() / labels.sum()
    model, level, size = np.zeros(features.shape[1]), 0.0, _FIRST_EPOCH
    while len(order) >= size:
        learning, fresh, order = np.split(order, [size, 2 * size])
        duals = np.array([level * odds, 2 - level])
        model = _ascend(
            *_arrays(features), labels, learning, model, duals / duals.sum(), strength, 0
        )
        if 0 < labels[fresh].sum() < len(fresh):
            level = of_decisions(metric, labels[fresh], features[fresh] @ model > 0)
        size *= 2
    return model


def _shuffled(rows: int, passes: int) -> Ints:
    random = np.random.default_rng(0)
    return np.concatenate([random.permutation(rows) for _ in range(passes)])


def _arrays(features: sparse.csr_array) -> tuple[Ints, Ints, Floats]:
    return features.indptr, features.indices, features.data


@njit(nogil=True)
def _ascend(
    offsets: Ints,
    indices: Ints,
    values: Floats,
    labels: Flags,
    order: Ints,
    model: Floats,
    duals: Floats,
    strength: float,
    kind: int,
) -> Floats:
    """The averaged model. `duals` weigh TNR and TPR, and move unless `kind` is 0."""
    shares = np.array([1 - labels.mean(), labels.mean()])
    mean = model.copy()
    for t, row in enumerate(order):
        side, entries = int(labels[row]), range(offsets[row], offsets[row + 1])
        sign, margin = 2 * side - 1, 0.0
        for entry in entries:
            margin += sign * model[indices[entry]] * values[entry]
        if margin < 1:
            step = sign * strength * duals[side] / shares[side] / np.sqrt(t + 1)
            for entry in entries:
                model[indices[entry]] += step * values[entry]
                mean[indices[entry]] += step * values[entry] * (1 - t / len(order))
        if kind:
            step = _DUAL_STEP / np.sqrt(t + 1)
            duals[side] -= step * (margin > 0) / shares[side]
            duals += step * (kind == 2)
            _project(duals, kind)
    return mean


@njit(nogil=True)
def _project(duals: Floats, kind: int) -> None:
    np.maximum(duals, 1e-3, duals)
    if kind == 2:
        duals /= max(np.sqrt(2 * (duals**2).sum()), 1.0)
        return
    for _ in range(20):  # Newton's steps along the normal of √a + √b = √2
        short, normal = np.sqrt(2.0) - np.sqrt(duals).sum(), 0.5 / np.sqrt(duals)
        if short < 1e-9:
            break
        duals += short * normal / (normal**2).sum()
    duals /= max(np.sqrt((duals**2).sum()) / 2, 1.0)
