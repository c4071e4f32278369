"""Splits that depend on the rows and the seed alone, never on their order or on the engine."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import pyarrow as pa

from sparkcm.core.arrays import Floats, Ints, uniform
from sparkcm.engines.rows import Rows
from sparkcm.table.columns import CLASS, COPY, KEY, PLACE, with_columns
from sparkcm.table.hashing import Hashes, hashed, salted
from sparkcm.table.kernels import Summary

# Up to this many rows, each class is split in exact proportion. Beyond, chance does nearly as well.
STRATIFIED_ROWS = 100_000

# A row is common if it has more copies than this, and than this share of all rows.
_COMMON_COPIES, _COMMON_SHARE = 5, 0.001
_BUCKETS = 2**16


@dataclass(frozen=True)
class RowSplitter:
    """Gives each row a `PLACE` in [0, 1), from its `KEY` and its `CLASS`."""

    seed: int
    salt: int
    by_id: bool
    order: Sequence[str] = ()  # further columns in which copies of a row may differ

    def place(self, rows: Rows, keys: Rows | None = None) -> Rows:
        """Rows with one id share a place. Equal rows without an id do so unless they are common.

        `keys` are the same rows with fewer columns, which are quicker to read.
        """
        seeds = salted(self.seed, self.salt)
        if self.by_id:
            return rows.map(partial(_with_places, seeds, None))
        summary = Summary(
            partial(_drawn, seeds, STRATIFIED_ROWS), partial(_merged, STRATIFIED_ROWS)
        )
        drawn = (keys or rows).reduce(summary)
        if drawn.most_copies > max(_COMMON_COPIES, _COMMON_SHARE * drawn.loads.sum()):
            rows = with_own_keys(rows, [CLASS, *self.order]).cache()
            drawn = rows.reduce(summary)
        ranked = None if drawn.ranked is None else np.sort(drawn.ranked)
        return rows.map(partial(_with_places, seeds, ranked))


def with_own_keys(rows: Rows, order: Sequence[str]) -> Rows:
    """Equal rows hash alike, so their copies are numbered, and the number is hashed too."""
    return rows.number_copies(order).map(_rekeyed)


@dataclass(frozen=True, eq=False)
class _Drawn:
    loads: Ints  # the rows in each of many hash buckets
    ranked: Floats | None  # each row's class + its uniform number, while the rows are few

    @property
    def most_copies(self) -> int:
        """Among many rows, the others in a common row's bucket are too few to matter."""
        if self.ranked is None:
            return int(self.loads.max())
        return int(np.unique(self.ranked % 1, return_counts=True)[1].max(initial=0))


def _drawn(seeds: Hashes, most: int, batch: pa.RecordBatch) -> _Drawn:
    draws = _draws(seeds, batch)
    loads = np.bincount((draws * _BUCKETS).astype(np.intp), minlength=_BUCKETS)
    return _Drawn(loads, batch[CLASS].to_numpy() + draws if len(batch) <= most else None)


def _merged(most: int, parts: list[_Drawn]) -> _Drawn:
    loads = np.sum([part.loads for part in parts], axis=0)
    ranked = [part.ranked for part in parts if part.ranked is not None]
    return _Drawn(loads, np.concatenate(ranked) if loads.sum() <= most else None)


def _draws(seeds: Hashes, batch: pa.RecordBatch) -> Floats:
    """With so few bits that adding a class's index to one is exact."""
    return np.floor(uniform(hashed(batch[KEY].to_numpy(), seeds)) * 2**40) / 2**40


def _with_places(seeds: Hashes, ranked: Floats | None, batch: pa.RecordBatch) -> pa.RecordBatch:
    places = _draws(seeds, batch)
    if ranked is not None:
        classes = batch[CLASS].to_numpy()
        first, rank, end = np.searchsorted(ranked, [classes, classes + places, classes + 1])
        places = (rank - first + 0.5) / (end - first)
    return with_columns(batch, {PLACE: places})


def _rekeyed(batch: pa.RecordBatch) -> pa.RecordBatch:
    keys = hashed(batch[COPY].to_numpy(), batch[KEY].to_numpy().view(np.uint64))
    return with_columns(batch.drop_columns([COPY]), {KEY: keys.view(np.int64)})
