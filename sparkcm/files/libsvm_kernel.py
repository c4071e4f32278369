"""The compiled loops over the bytes of LIBSVM text, which must end in a line end.

Positions are unsigned, since Numba checks the sign of every other index.
"""

import numpy as np
from numba import njit
from numpy.typing import NDArray

from sparkcm.core.arrays import Floats, Ints
from sparkcm.core.compiling import compiled

Bytes = NDArray[np.uint8]

_LF, _CR, _SPACE, _HASH, _PLUS, _MINUS, _POINT, _ZERO, _COLON, _Q = b"\n\r #+-.0:q"
_BOM, _QID = tuple(b"\xef\xbb\xbf"), tuple(b"qid:")
_ONE = np.uint64(1)
_NO_INDEX = 2**31 - 1

# A whole number of up to 15 digits and such a power of ten are exact, so one division rounds right.
_EXACT_DIGITS = 15
_POWERS = np.array([10**power for power in range(_EXACT_DIGITS + 1)], np.float64)

_inlined = njit(inline="always")


@compiled()
def most_rows_and_entries(text: Bytes) -> tuple[int, int]:
    rows = entries = 0
    for start in range(0, len(text), 255):  # sums of one byte each are the quickest
        ends = colons = np.uint8(0)
        piece = text[start : start + 255]
        for at in range(len(piece)):
            ends = np.uint8(ends + ((piece[at] == _LF) | (piece[at] == _CR)))
            colons = np.uint8(colons + (piece[at] == _COLON))
        rows, entries = rows + np.int64(ends), entries + np.int64(colons)
    return rows, entries


@compiled()
def scan(
    text: Bytes, labels: Floats, offsets: Ints, indices: Ints, values: Floats, left: Ints
) -> tuple[int, int, bool, bool]:
    """Fills the arrays. `values` is left untouched if they are all 1.

    A number that is not a short decimal is left to the caller: `left` gets its start, its end, and
    its place in `values`, or the complement of its place in `labels`.

    Returns the rows, the numbers left, whether all values are 1, and whether all indices ascend.
    """
    at, rows, entries, others = np.uint64(0), 0, 0, 0
    are_ones = ascend = True
    while at < len(text):
        if _begins(text, at, _BOM):
            at += np.uint64(len(_BOM))
        at = _past_blanks(text, at)
        if _in_word(text[at]):
            start = at
            at, labels[rows] = _number(text, at)
            if np.isnan(labels[rows]):
                left[others, 0], left[others, 1], left[others, 2] = start, at, ~rows
                others += 1
            at, last = _past_blanks(text, at), -1
            if text[at] == _Q and _begins(text, at, _QID):
                at = _past_blanks(text, _past_word(text, at))
            while _in_word(text[at]):
                at, index = _index(text, at)
                indices[entries], ascend, last, start = index, ascend & (index > last), index, at
                if text[at] == _ZERO + 1 and text[at + _ONE] <= _SPACE:  # the commonest by far
                    at, value = at + _ONE, 1.0
                else:
                    at, value = _number(text, at)
                    if are_ones and value != 1:
                        values[:entries], are_ones = 1, False
                    if np.isnan(value):
                        left[others, 0], left[others, 1], left[others, 2] = start, at, entries
                        others += 1
                if not are_ones:
                    values[entries] = value
                at, entries = _past_blanks(text, at), entries + 1
            rows += 1
            offsets[rows] = entries
        while text[at] != _LF and text[at] != _CR:  # a comment
            at += _ONE
        at += _ONE
    return rows, others, are_ones, ascend


@_inlined
def _index(text: Bytes, at: np.uint64) -> tuple[np.uint64, int]:
    """Where its value starts, and the index."""
    sign, index = text[at], 0
    at += np.uint64((sign == _PLUS) | (sign == _MINUS))
    start = at
    while _is_digit(text[at]) and index < _NO_INDEX:
        index = 10 * index + (text[at] - _ZERO)
        at += _ONE
    if at == start or text[at] != _COLON or index >= _NO_INDEX or (sign == _MINUS and index):
        raise ValueError("a word that does not start with an index and a colon")
    return at + _ONE, index


@_inlined
def _number(text: Bytes, at: np.uint64) -> tuple[np.uint64, float]:
    """Where the word ends; and its value if it is a short decimal, or else NaN."""
    sign, whole, digits, point = text[at], 0, 0, -1
    at += np.uint64((sign == _PLUS) | (sign == _MINUS))
    while _is_digit(text[at]) or (text[at] == _POINT and point < 0):
        if text[at] == _POINT:
            point = digits
        else:
            whole = 10 * whole + (text[at] - _ZERO)
            digits += 1
        at += _ONE
    if _in_word(text[at]) or digits == 0 or digits > _EXACT_DIGITS:
        return _past_word(text, at), np.nan
    size = whole / _POWERS[0 if point < 0 else digits - point]
    return at, -size if sign == _MINUS else size


@_inlined
def _is_digit(byte: int) -> bool:
    return bool(np.uint8(byte - _ZERO) < 10)


@_inlined
def _in_word(byte: int) -> bool:
    return byte > _SPACE and byte != _HASH


@_inlined
def _past_word(text: Bytes, at: np.uint64) -> np.uint64:
    while _in_word(text[at]):
        at += _ONE
    return at


@_inlined
def _past_blanks(text: Bytes, at: np.uint64) -> np.uint64:
    while text[at] <= _SPACE and text[at] != _LF and text[at] != _CR:
        at += _ONE
    return at


@_inlined
def _begins(text: Bytes, at: np.uint64, word: tuple[int, ...]) -> bool:
    for byte in word:
        if text[at] != byte:
            return False
        at += _ONE
    return True
