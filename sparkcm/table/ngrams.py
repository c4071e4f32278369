"""Free text as hashed n-grams of words and of characters.

Saved models depend on every step here, from the splitting to the hash.
"""

import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from sparkcm.core.arrays import Ints
from sparkcm.core.inputs.sparse_rows import SparseRows, stacked
from sparkcm.core.runtime.hashing import Hashes
from sparkcm.table import cells

LONGEST_TEXT = 20_000  # characters; the rest is not read

_BITS = 21
BUCKETS = 2 << _BITS
"""The lower half is for n-grams of words, and the upper half for those of characters."""

_LONGEST_GRAM = 5
_CHARACTERS_AT_ONCE = 50_000
_MIXER = np.uint64(0x9E3779B97F4A7C15)
_SEPARATOR, _LETTER, _SIGN = range(3)
_WITHOUT_SPACES = "CJK", "HIRAGANA", "KATAKANA"  # each of their characters counts as a word


@dataclass(frozen=True, eq=False)
class Words:
    """The words of some rows, in order."""

    characters: NDArray[np.uint32]  # each word has a space before it and one after it
    starts: Ints  # where each word's first space is, and where the last word's second ends
    rows: Ints  # of each word

    @staticmethod
    def of(texts: pa.Array) -> "Words":
        """Split what `plain_texts` gave."""
        lines = "\n".join(texts.to_pylist()).encode("utf-32-le")
        points = np.frombuffer(lines, np.uint32)
        distinct, places = np.unique(points, return_inverse=True)
        kinds = np.array(list(map(_kind, distinct.tolist())), np.int8)[places]
        is_first = kinds != _SEPARATOR
        is_first[1:] &= (kinds[1:] != _LETTER) | (kinds[:-1] != _LETTER)
        kept, firsts = np.flatnonzero(kinds), np.flatnonzero(is_first)
        spaced = np.arange(len(kept)) + 2 * np.cumsum(is_first[kept]) - 1
        characters = np.full(len(kept) + 2 * len(firsts), ord(" "), np.uint32)
        characters[spaced] = points[kept]
        ends = np.cumsum(pc.utf8_length(texts).to_numpy() + 1)
        starts = np.r_[spaced[is_first[kept]] - 1, len(characters)]
        return Words(characters, starts, ends.searchsorted(firsts, side="right"))

    def spelt(self) -> list[str]:
        return self.characters.tobytes().decode("utf-32-le").split(" ")[1::2]

    def ngrams(self) -> tuple[Ints, Ints, Ints]:
        """Return the bucket of each n-gram, with its first word and its last.

        They are the words, the pairs of words, and the runs of 2 to 5 characters within a word.
        """
        each, lengths = np.arange(len(self.rows)), np.diff(self.starts)
        owners, points = np.repeat(each, lengths), self.characters.astype(np.uint64)
        depths = np.arange(len(points)) - self.starts[owners]
        salted = _mixed(points + (depths.astype(np.uint64) << np.uint64(32)))
        words = np.add.reduceat(salted, self.starts[:-1])
        pairs = np.flatnonzero(self.rows[1:] == self.rows[:-1])
        buckets = [_bucket(words), _bucket(_mixed(words[pairs]) + words[pairs + 1])]
        within, runs, room = [], points, lengths[owners] - depths
        for size in range(2, _LONGEST_GRAM + 1):
            runs = runs[:-1] * _MIXER + points[size - 1 :]
            fits = np.flatnonzero(room >= size)
            buckets.append(_bucket(runs[fits]) + BUCKETS // 2)
            within.append(owners[fits])
        firsts, lasts = [each, pairs, *within], [each, pairs + 1, *within]
        return np.concatenate(buckets), np.concatenate(firsts), np.concatenate(lasts)


def plain_texts(column: pa.Array) -> pa.Array:
    """Return the cells in lower case, and with one encoding for each accent and width."""
    cut = pc.utf8_slice_codeunits(cells.trimmed(column), 0, LONGEST_TEXT)
    return pc.utf8_lower(pc.utf8_normalize(cut, "NFKD"))


def pieces(texts: pa.Array) -> Iterator[slice]:
    """Yield runs of rows whose n-grams take little memory; at least one."""
    totals = np.cumsum(pc.binary_length(texts).to_numpy()) // _CHARACTERS_AT_ONCE
    ends = (np.flatnonzero(np.diff(totals)) + 1).tolist()
    return map(slice, [0, *ends], [*ends, len(texts)])


def ngram_counts(column: pa.Array) -> SparseRows:
    """Count each cell's n-grams by their buckets."""
    texts = plain_texts(column)
    return stacked([_counts(texts[piece]) for piece in pieces(texts)])


def _counts(texts: pa.Array) -> SparseRows:
    words = Words.of(texts)
    buckets, firsts, _ = words.ngrams()
    keys, counts = np.unique(words.rows[firsts] * BUCKETS + buckets, return_counts=True)
    offsets = keys.searchsorted(np.arange(len(texts) + 1) * BUCKETS)
    return SparseRows(offsets, (keys % BUCKETS).astype(np.int32), counts.astype(np.float64))


@cache
def _kind(point: int) -> int:
    character = chr(point)
    category = unicodedata.category(character)[0]
    if category == "S" or character in "?!%":
        return _SIGN
    if category not in "LNM":
        return _SEPARATOR
    return _SIGN if unicodedata.name(character, "").startswith(_WITHOUT_SPACES) else _LETTER


def _mixed(values: Hashes) -> Hashes:
    values = values * _MIXER
    return (values ^ (values >> np.uint64(29))) * _MIXER


def _bucket(hashes: Hashes) -> Ints:
    return (_mixed(hashes) >> np.uint64(64 - _BITS)).astype(np.int64)
