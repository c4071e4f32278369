"""A column's commonest texts, in bounded memory and whatever the order of the rows."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sparkcm.core.arrays import Flags, Ints, uniform
from sparkcm.table import cells
from sparkcm.table.columns import columns_of
from sparkcm.table.kernels import Summary, added
from sparkcm.table.text_hashing import hashed_texts

_MOST_TEXTS, _MOST_TEXTS_IN_ALL = 200_000, 4_000_000
_BUCKETS = 2**18

FEWEST_ROWS = 5
"""A text that fewer rows share may be personal, such as an e-mail address, and is never saved."""


@dataclass(frozen=True)
class Vocabulary:
    commonest: list[str]  # in the order of the alphabet; each is in `FEWEST_ROWS` or more
    distinct: int
    is_sampled: bool = False  # then `distinct` is an estimate, and `commonest` is of the sample
    rare: Mapping[str, int] = field(default_factory=dict)  # the next commonest, with their rows
    merged: Sequence[str] = ()  # common spellings that count as a commoner one


@dataclass(frozen=True, eq=False)
class TextCounts:
    """The exact counts of the texts whose hash, as a number in [0, 1), is below `share`."""

    table: pa.Table  # columns `text` and `cells`
    share: float = 1.0

    def vocabulary(self, most: int, cells_in_all: int, is_exact: bool = False) -> Vocabulary:
        """Return the vocabulary.

        Unless it `is_exact`, texts that differ only in case count as one.
        """
        by_count = [("cells", "descending"), ("text", "ascending")]
        table, merged = self.table.sort_by(by_count), []
        if not is_exact:
            texts, sizes = table["text"].combine_chunks(), table["cells"].to_numpy()
            kinds = cells.folded(texts).dictionary_encode().indices.to_numpy()
            _, firsts = np.unique(kinds, return_index=True)
            others = np.setdiff1d(np.flatnonzero(sizes >= FEWEST_ROWS), firsts)
            merged = texts.take(others[:most]).to_pylist()
            totals = np.bincount(kinds, sizes).astype(np.int64)
            table = pa.table({"text": texts.take(firsts), "cells": totals}).sort_by(by_count)
        first = dict(zip(*(each[:most].to_pylist() for each in table.columns), strict=True))
        rare = {text: rows for text, rows in first.items() if rows < FEWEST_ROWS}
        distinct = round(len(table) / self.share)
        never_repeats = pc.max(table["cells"]).as_py() == 1
        if self.share < 1 and never_repeats and distinct > 0.9 * cells_in_all:
            distinct = cells_in_all
        return Vocabulary(sorted(first.keys() - rare), distinct, self.share < 1, rare, merged)


def text_counts(
    names: Sequence[str], buckets: Mapping[str, Flags] | None = None
) -> Summary[dict[str, TextCounts]]:
    """Count all texts; or a sample where they are too many; or just those in some `buckets`."""
    most = min(_MOST_TEXTS, _MOST_TEXTS_IN_ALL // max(len(names), 1)) if buckets is None else 2**62

    def of(batch: pa.RecordBatch) -> dict[str, TextCounts]:
        counts = {}
        for name, column in zip(names, columns_of(batch, names, "feature"), strict=True):
            texts, sizes = _counted(column)
            table = pa.table({"text": texts, "cells": sizes})
            chosen = table if buckets is None else table.filter(buckets[name][_buckets(texts)])
            counts[name] = _thinned(chosen, 1.0, most)
        return counts

    return Summary(of, partial(_merged, most))


def bucket_loads(names: Sequence[str]) -> Summary[Ints]:
    """Count each column's cells in each of many hash buckets. A common text fills its bucket."""

    def of(batch: pa.RecordBatch) -> Ints:
        counted = map(_counted, columns_of(batch, names, "feature"))
        return np.array([np.bincount(_buckets(t), sizes, _BUCKETS) for t, sizes in counted])

    return added(of)


def fullest(loads: Ints, count: int) -> Flags:
    chosen = np.full(len(loads), False)
    chosen[np.argsort(-loads, kind="stable")[:count]] = True
    return chosen


def _counted(column: pa.Array) -> list[pa.Array]:
    return pc.value_counts(cells.categories(column)).flatten()


def _buckets(texts: pa.Array) -> Ints:
    return (hashed_texts(texts) % np.uint64(_BUCKETS)).astype(np.intp)


def _merged(most: int, parts: list[dict[str, TextCounts]]) -> dict[str, TextCounts]:
    merged = {}
    for name in parts[0]:
        stacked = pa.concat_tables(part[name].table for part in parts)
        sums = stacked.group_by("text", use_threads=False).aggregate([("cells", "sum")])
        table = pa.table({"text": sums["text"], "cells": sums["cells_sum"]})
        merged[name] = _thinned(table, min(part[name].share for part in parts), most)
    return merged


def _thinned(table: pa.Table, share: float, most: int) -> TextCounts:
    if share == 1 and len(table) <= most:
        return TextCounts(table)
    places = uniform(hashed_texts(table["text"].combine_chunks()))
    while np.count_nonzero(places < share) > most:
        share /= 2
    return TextCounts(table.filter(places < share), share)
