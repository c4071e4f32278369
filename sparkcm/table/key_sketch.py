"""A sketch of some rows' keys, by which those rows are recognised later. It holds no values.

It keeps the smallest of their hashes: all of them for few rows, and so a fair sample of more.
"""

import json
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from pyarrow import parquet

from sparkcm.core.arrays import Flags, Ints, tally

MOST_KEYS = 2**18
_BITS = 40


@dataclass(frozen=True, eq=False)
class KeySketch:
    hashes: Ints  # sorted, once it is merged
    copies: Ints  # the rows that have each
    end: int = 2**_BITS  # it has every hash below this

    @staticmethod
    def of(keys: Ints) -> "KeySketch":
        return KeySketch(_shortened(keys), np.ones(len(keys), np.int64))

    @staticmethod
    def merged(parts: list["KeySketch"]) -> "KeySketch":
        end = min(part.end for part in parts)
        kept = [(x.hashes[x.hashes < end], x.copies[x.hashes < end]) for x in parts]
        every, copies = map(np.concatenate, zip(*kept, strict=True))
        hashes, places = np.unique(every, return_inverse=True)
        copies = tally(places, copies, len(hashes)).astype(np.int64)
        end = int(hashes[MOST_KEYS]) if len(hashes) > MOST_KEYS else end
        return KeySketch(hashes[:MOST_KEYS], copies[:MOST_KEYS], end)

    @property
    def is_whole(self) -> bool:
        return self.end == 2**_BITS

    @property
    def repeated_share(self) -> float:
        """The share of rows that equal another, which is about how often a fresh row equals one."""
        return float(self.copies[self.copies > 1].sum() / max(self.copies.sum(), 1))

    def covers(self, keys: Ints) -> Flags:
        """Mark the keys of which it can tell whether it has them."""
        return _shortened(keys) < self.end

    def holds(self, keys: Ints) -> Flags:
        hashes = _shortened(keys)
        return np.r_[self.hashes, -1][np.searchsorted(self.hashes, hashes)] == hashes


def saved(sketches: Mapping[str, KeySketch]) -> bytes:
    """Return a Parquet file of some sketches, each under its name."""
    every = list(sketches.values())
    columns = {
        "hash": np.concatenate([each.hashes for each in every]),
        "copies": np.concatenate([each.copies for each in every]),
    }
    parts = [[name, len(each.hashes), each.end] for name, each in sketches.items()]
    table, sink = pa.table(columns, metadata={"parts": json.dumps(parts)}), pa.BufferOutputStream()
    parquet.write_table(table, sink, use_dictionary=False, column_encoding="DELTA_BINARY_PACKED")
    return bytes(sink.getvalue())


def restored(content: bytes) -> dict[str, KeySketch]:
    table, sketches = parquet.read_table(pa.BufferReader(content)), {}
    for name, size, end in json.loads(table.schema.metadata[b"parts"]):
        own, table = table[:size], table[size:]
        sketches[name] = KeySketch(own["hash"].to_numpy(), own["copies"].to_numpy(), end)
    return sketches


def _shortened(keys: Ints) -> Ints:
    return (keys.view(np.uint64) >> np.uint64(64 - _BITS)).astype(np.int64)
