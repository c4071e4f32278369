"""XXH64 over whole arrays, equal to Spark's `xxhash64`. Each hash is the seed of the next value."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sparkcm.core.arrays import Ints

Hashes = NDArray[np.uint64]

# Each use has its own salt, so that a row's split says nothing of its draw.
SPLIT, TEST, DRAW, SAMPLE, LIMIT = range(1, 6)

_P1, _P2, _P3, _P4, _P5 = np.array(
    [
        0x9E3779B185EBCA87,
        0xC2B2AE3D27D4EB4F,
        0x165667B19E3779F9,
        0x85EBCA77C2B2AE63,
        0x27D4EB2F165667C5,
    ],
    np.uint64,
)[:, None]


def start(rows: int = 1) -> Hashes:
    """Return Spark's seed."""
    return np.full(rows, 42, np.uint64)


def salted(seed: int, salt: int) -> Hashes:
    return hashed(np.array([salt], np.int32), hashed(np.array([seed], np.int64), start()))


def hashed(values: NDArray[Any], seeds: Hashes) -> Hashes:
    """Hash numbers of 4 or 8 bytes."""
    if values.dtype.kind == "f":
        values = values + values.dtype.type(0)  # turns −0 into 0
    if values.itemsize == 4:
        return _mixed(_with_4_bytes(seeds + _P5 + np.uint64(4), values.view(np.uint32)))
    return _mixed(_with_8_bytes(seeds + _P5 + np.uint64(8), values.view(np.uint64)))


def hashed_lists(offsets: Ints, values: NDArray[Any], seeds: Hashes) -> Hashes:
    """Hash each row's numbers, one after another."""
    hashes, lengths = np.broadcast_to(seeds, len(offsets) - 1).copy(), np.diff(offsets)
    rows = np.arange(len(lengths))
    for at in range(lengths.max(initial=0)):
        rows = rows[lengths[rows] > at]
        hashes[rows] = hashed(values[offsets[rows] + at], hashes[rows])
    return hashes


def hashed_bytes(matrix: NDArray[np.uint8]) -> Hashes:
    """Hash each row of bytes, from Spark's seed."""
    rows, length = matrix.shape
    seeds, done = start(rows), length - length % 32
    if done:
        stripes = np.ascontiguousarray(matrix[:, :done]).view(np.uint64).reshape(rows, -1, 4)
        lanes = np.column_stack([seeds + _P1 + _P2, seeds + _P2, seeds, seeds - _P1])
        for stripe in stripes.swapaxes(0, 1):
            lanes = _rotated(lanes + stripe * _P2, 31) * _P1
        turned = [_rotated(lane, bits) for lane, bits in zip(lanes.T, (1, 7, 12, 18), strict=True)]
        hashes = np.sum(turned, axis=0)
        for lane in lanes.T:
            hashes = (hashes ^ _rotated(lane * _P2, 31) * _P1) * _P1 + _P4
    else:
        hashes = seeds + _P5
    hashes = hashes + np.uint64(length)
    steps: dict[int, Callable[..., Hashes]] = {8: _with_8_bytes, 4: _with_4_bytes, 1: _with_1_byte}
    for size, step in steps.items():
        while length - done >= size:
            words = np.ascontiguousarray(matrix[:, done : done + size]).view(f"<u{size}")[:, 0]
            hashes, done = step(hashes, words), done + size
    return _mixed(hashes)


def _with_8_bytes(hashes: Hashes, words: Hashes) -> Hashes:
    return _rotated(hashes ^ _rotated(words * _P2, 31) * _P1, 27) * _P1 + _P4


def _with_4_bytes(hashes: Hashes, words: NDArray[np.uint32]) -> Hashes:
    return _rotated(hashes ^ words * _P1, 23) * _P2 + _P3


def _with_1_byte(hashes: Hashes, words: NDArray[np.uint8]) -> Hashes:
    return _rotated(hashes ^ words * _P5, 11) * _P1


def _rotated(bits: Any, by: int) -> Hashes:
    return (bits << np.uint64(by)) | (bits >> np.uint64(64 - by))


def _mixed(hashes: Hashes) -> Hashes:
    hashes = (hashes ^ (hashes >> np.uint64(33))) * _P2
    hashes = (hashes ^ (hashes >> np.uint64(29))) * _P3
    return hashes ^ (hashes >> np.uint64(32))
