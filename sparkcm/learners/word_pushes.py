"""What each word of a text adds to a decision: its share of the n-grams that it is part of."""

from unicodedata import normalize

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sparkcm.core.arrays import tally
from sparkcm.core.inputs.sparse_rows import SparseRows
from sparkcm.learners.contributions import Entries
from sparkcm.table.ngrams import Words
from sparkcm.table.terms import Terms

_LONGEST_SHOWN = 40


def word_pushes(
    texts: pa.Array, terms: Terms, start: int, entries: Entries
) -> tuple[SparseRows, pa.Array]:
    """Return an entry for each distinct word of each row, and the words that its indices number.

    The `texts` are from `plain_texts`, and their n-grams' features count on from `start`.
    """
    words = Words.of(texts)
    buckets, firsts, lasts = words.ngrams()
    places = terms.places(buckets)
    firsts, lasts, places = (each[places >= 0] for each in (firsts, lasts, places))
    keys, ngrams = np.unique(words.rows[firsts] << 32 | places + start, return_inverse=True)
    rows, features, amounts = entries
    wanted = rows.astype(np.int64) << 32 | features
    is_there = np.isin(wanted, keys)  # trees also weigh the n-grams that a text lacks
    totals = tally(keys.searchsorted(wanted[is_there]), amounts[is_there], len(keys))
    halves = (totals / tally(ngrams, None) / 2)[ngrams]
    pushes = sum(tally(each, halves, len(words.rows)) for each in (firsts, lasts))
    spelt = pa.array(words.spelt(), pa.string()).dictionary_encode()
    # In the order of the alphabet, so that a tie does not depend on a row's neighbours.
    order = pc.sort_indices(spelt.dictionary).to_numpy()
    numbers = np.argsort(order)[spelt.indices.to_numpy()]
    cells, repeats = np.unique(words.rows << 32 | numbers, return_inverse=True)
    offsets = (cells >> 32).searchsorted(np.arange(len(texts) + 1))
    by_word = SparseRows(offsets, cells.astype(np.int32), tally(repeats, pushes, len(cells)))
    return by_word, spelt.dictionary.take(order)


def shown(word: str) -> str:
    """Return a word as people write it, cut short if it is a whole unspaced sentence."""
    return normalize("NFC", word)[:_LONGEST_SHOWN]
