"""Splits that depend on the rows and the seed alone, never on their order or on the engine."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import pyarrow as pa

from sparkcm.core.arrays import Flags, Floats, Ints, uniform
from sparkcm.core.runtime.hashing import Hashes, hashed, salted
from sparkcm.rows import Rows
from sparkcm.table.columns import CLASS, COPY, ID, KEY, PLACE, with_columns
from sparkcm.table.kernels import Summary
from sparkcm.table.repeats import COMMON_SHARE, FEW_COPIES, Repeats

# Up to this many rows, each class is split in exact proportion. Beyond, chance does nearly as well.
STRATIFIED_ROWS = 100_000

_BUCKETS = 2**16


@dataclass(frozen=True)
class RowSplitter:
    """The splitter gives each row a `PLACE` in [0, 1), from its `KEY` and its `CLASS`."""

    seed: int
    salt: int
    by_id: bool
    order: Sequence[str] = ()  # further columns in which copies of a row may differ
    possible_rows: float | None = None  # how many different rows the features allow, if known
    common_share: float = COMMON_SHARE
    label: str = CLASS  # a column of whole numbers that tells the labels apart

    def place(self, rows: Rows, keys: Rows | None = None) -> Rows:
        """Add `PLACE`. Rows with one id share a place, and so do copies of a row.

        Equal rows part if they are common, or repeat by chance. Where many stay together, their
        key is added as an `ID`, so that intervals allow for them. `keys` are the same rows with
        fewer columns, which are quicker to read.
        """
        seeds = salted(self.seed, self.salt)
        if self.by_id:
            return rows.map(partial(_with_places, seeds, None))
        summary = Summary(partial(_drawn, seeds, self.label), _merged)
        drawn = (keys or rows).reduce(summary)
        parting = drawn.common_buckets(self.common_share)
        if drawn.repeats.are_by_chance(self.possible_rows):
            parting[:] = True
        if parting.any():
            numbered = rows.number_copies([CLASS, *self.order])
            rows = numbered.map(partial(_only_numbered_in, parting, seeds)).map(_rekeyed).cache()
            drawn = rows.reduce(summary)
        if drawn.repeats.are_notable:
            rows = rows.map(lambda batch: with_columns(batch, {ID: batch[KEY]}))
        ranked = None if drawn.ranked is None else np.sort(drawn.ranked)
        return rows.map(partial(_with_places, seeds, ranked))


def with_own_keys(rows: Rows, order: Sequence[str]) -> Rows:
    """Give each row a key of its own, by numbering equal rows and hashing the number too."""
    return rows.number_copies(order).map(_rekeyed)


@dataclass(frozen=True, eq=False)
class _Drawn:
    loads: Ints  # the rows in each of many hash buckets
    ranked: Floats | None  # each row's class + its uniform number, while the rows are few
    repeats: Repeats

    def common_buckets(self, share: float) -> Flags:
        """Mark the buckets of common rows.

        Among many rows, the others in them are too few to matter.
        """
        most = max(FEW_COPIES, share * self.loads.sum())
        if self.ranked is None:
            return self.loads > most
        draws, copies = np.unique(self.ranked % 1, return_counts=True)
        return np.bincount(_buckets(draws[copies > most]), minlength=_BUCKETS) > 0


def _drawn(seeds: Hashes, label: str, batch: pa.RecordBatch) -> _Drawn:
    draws = _draws(seeds, batch)
    ranked = batch[CLASS].to_numpy() + draws if len(batch) <= STRATIFIED_ROWS else None
    repeats = Repeats.of(batch[KEY].to_numpy().view(np.uint64), batch[label].to_numpy())
    return _Drawn(np.bincount(_buckets(draws), minlength=_BUCKETS), ranked, repeats)


def _merged(parts: list[_Drawn]) -> _Drawn:
    loads = np.sum([part.loads for part in parts], axis=0)
    ranked = [part.ranked for part in parts if part.ranked is not None]
    repeats = Repeats.merged([part.repeats for part in parts])
    return _Drawn(
        loads, np.concatenate(ranked) if loads.sum() <= STRATIFIED_ROWS else None, repeats
    )


def _buckets(draws: Floats) -> Ints:
    return (draws * _BUCKETS).astype(np.intp)


def _only_numbered_in(buckets: Flags, seeds: Hashes, batch: pa.RecordBatch) -> pa.RecordBatch:
    copies = batch[COPY].to_numpy()
    return with_columns(batch, {COPY: np.where(buckets[_buckets(_draws(seeds, batch))], copies, 1)})


def _draws(seeds: Hashes, batch: pa.RecordBatch) -> Floats:
    """Draw a uniform number with so few bits that adding a class's index to it is exact."""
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
