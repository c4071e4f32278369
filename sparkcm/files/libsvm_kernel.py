"""The compiled loops over the bytes of LIBSVM text, which must end in a line end.

Positions are unsigned, since Numba checks the sign of every other index.
"""

import numpy as np
from numpy.typing import NDArray

from sparkcm.core.arrays import Floats, Ints
from sparkcm.core.runtime.compiling import compiled, helper

Bytes = NDArray[np.uint8]
Place = np.uint64

_LF, _CR, _SPACE, _HASH, _PLUS, _MINUS, _POINT, _ZERO, _COLON = b"\n\r #+-.0:"
_BOM, _QID = tuple(b"\xef\xbb\xbf"), tuple(b"qid:")
_ONE, _EIGHT, _LAST, _EACH = map(np.uint64, (1, 8, 56, 0x0101010101010101))
_PAIRINGS = tuple(
    tuple(map(np.uint64, each))
    for each in (
        (8, 10, 0x00FF00FF00FF00FF),
        (16, 100, 0x0000FFFF0000FFFF),
        (32, 10_000, 0xFFFFFFFF),
    )
)
_NO_INDEX = 2**31 - 1

# A whole number of up to 15 digits and such a power of ten are exact, so one division rounds right.
_EXACT_DIGITS = 15
_POWERS = np.array([10**power for power in range(_EXACT_DIGITS + 1)], np.float64)


@compiled()
def most_rows_and_entries(text: Bytes) -> tuple[int, int]:
    rows = entries = 0
    for start in range(0, len(text), 255):  # sums of one byte each are the quickest
        ends = colons = np.uint8(0)
        piece = text[start : start + 255]
        for at in range(len(piece)):
            ends = np.uint8(ends + ((piece[at] == _LF) | (piece[at] == _CR)))
            colons = np.uint8(colons + (piece[at] == _COLON))
        rows, entries = rows + np.int64(ends), entries + np.int64(colons)  # type: ignore[assignment]
    return rows, entries


@compiled()
def scan(
    text: Bytes,
    labels: Floats,
    offsets: Ints,
    indices: Ints,
    values: Floats,
    left: Ints,
    sets: bool,
) -> tuple[int, int, bool, bool]:
    """Fill the arrays. `values` is left untouched if they are all 1.

    A number that is not a short decimal is left to the caller: `left` gets its start, its end, and
    its place in `values`, or the complement of its place in `labels`. With `sets`, every row's
    labels are left, and a row may start with its first feature.

    Returns the rows, the numbers left, whether all values are 1, and whether all indices ascend.
    The rows are −1 if a word that follows a label does not start with an index and a colon.
    """
    size = np.uint64(len(text))

    def is_digit(at: Place) -> bool:
        return bool(np.uint8(text[at] - _ZERO) < 10)

    def in_word(at: Place) -> bool:
        return text[at] > _SPACE and text[at] != _HASH

    def in_line(at: Place) -> bool:
        return text[at] != _LF and text[at] != _CR

    def begins(at: Place, word: tuple[int, ...]) -> bool:
        for byte in word:
            if text[at] != byte:
                return False
            at += _ONE
        return True

    def past_word(at: Place) -> Place:
        while in_word(at):
            at += _ONE
        return at

    def past_blanks(at: Place) -> Place:
        while text[at] <= _SPACE and in_line(at):
            at += _ONE
        return at

    def past_sign(at: Place) -> Place:
        return at + np.uint64((text[at] == _PLUS) | (text[at] == _MINUS))

    def eight_bytes(at: Place) -> np.uint64:
        """Read eight bytes as one little-endian number; 0 near the end of the text."""
        word = np.uint64(0)
        if at + _EIGHT <= size:
            for step in range(8):
                word |= np.uint64(text[at + np.uint64(step)]) << np.uint64(8 * step)
        return word

    def index_at(at: Place) -> tuple[Place, int]:
        """Return where its digits end, and the index; or `_NO_INDEX` or more, if it is none."""
        digits, index = _leading_digits(eight_bytes(at))
        if digits and text[at + digits] == _COLON:
            return at + digits, index
        is_negative, start, index = text[at] == _MINUS, past_sign(at), 0
        at = start
        while is_digit(at) and index < _NO_INDEX:
            index = 10 * index + (text[at] - _ZERO)
            at += _ONE
        is_bad = at == start or text[at] != _COLON or (is_negative and index > 0)
        return at, _NO_INDEX if is_bad else index

    def number_at(at: Place) -> tuple[Place, float]:
        """Return where the word ends; and its value if it is a short decimal, or else NaN."""
        if text[at] == _ZERO + 1 and text[at + _ONE] <= _SPACE:  # the commonest by far
            return at + _ONE, 1.0
        sign, whole, digits, point = -1.0 if text[at] == _MINUS else 1.0, 0, 0, -1
        at = past_sign(at)
        while is_digit(at) or (text[at] == _POINT and point < 0):
            if text[at] == _POINT:
                point = digits
            else:
                whole = 10 * whole + (text[at] - _ZERO)
                digits += 1
            at += _ONE
        if in_word(at) or digits == 0 or digits > _EXACT_DIGITS:
            return past_word(at), np.nan
        return at, sign * (whole / _POWERS[0 if point < 0 else digits - point])

    at, rows, entries, others = np.uint64(0), 0, 0, 0
    are_ones = ascend = True
    while at < size:
        if begins(at, _BOM):
            at += np.uint64(3)
        at = start = past_blanks(at)
        if in_word(at):
            at, labels[rows] = number_at(at)
            if sets and _COLON in text[start:at]:
                at = start
            if sets or np.isnan(labels[rows]):
                left[others, 0], left[others, 1], left[others, 2] = start, at, ~rows
                others += 1
            at, last = past_blanks(at), -1
            if begins(at, _QID):
                at = past_blanks(past_word(at))
            while in_word(at):
                at, index = index_at(at)
                if index >= _NO_INDEX:
                    return -1, 0, False, False
                indices[entries], ascend, last = index, ascend & (index > last), index
                start = at + _ONE
                at, value = number_at(start)
                if are_ones and value != 1:
                    values[:entries], are_ones = 1, False
                if not are_ones:
                    values[entries] = value
                    if np.isnan(value):
                        left[others, 0], left[others, 1], left[others, 2] = start, at, entries
                        others += 1
                at, entries = past_blanks(at), entries + 1
            rows += 1
            offsets[rows] = entries
        while in_line(at):  # a comment
            at += _ONE
        at += _ONE
    return rows, others, are_ones, ascend


@helper
def _leading_digits(word: np.uint64) -> tuple[np.uint64, int]:
    """Return how many of eight bytes are digits before any other, and their value.

    It has no branch.
    """
    word ^= _EACH * np.uint64(_ZERO)
    others = (word | (word + _EACH * np.uint64(0x76))) & (_EACH * np.uint64(0x80))
    before = ((others ^ (others - _ONE)) >> _EIGHT | np.uint64(others == 0) << _LAST) & _EACH
    digits = before * _EACH >> _LAST
    word <<= (_EIGHT - digits) * _EIGHT & np.uint64(63)
    for bits, factor, mask in _PAIRINGS:  # neighbours join, into numbers of 2, 4 and 8 digits
        word = (word * factor + (word >> bits)) & mask
    return digits, np.int64(word)  # type: ignore[return-value]
