"""Ids, as 64-bit hashes. Rows that share one, such as a customer's, are not independent."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from sparkcm.core.arrays import Flags, Floats, Ints, divide, tally
from sparkcm.core.scores.blocks import Block
from sparkcm.core.scores.oracle import Oracle

ID_RANGE = 2**32
_MOST_SLOTS, _SLOTS_IN_ALL = 2**16, 2**22
_CHANCE_DEVIATIONS = 5


@dataclass(frozen=True)
class IdRange:
    """A random share of the ids: those whose low bits, plus `salt`, fall below `end`."""

    salt: int
    end: int

    def holds(self, block: Block) -> Flags:
        assert block.ids is not None
        return (block.ids % ID_RANGE + self.salt) % ID_RANGE < self.end


def buckets_of(ids: Ints, count: int) -> Ints:
    """Bucket ids by their high bits, which say nothing of an `IdRange`."""
    return (ids >> 32) % count


def own_ids(keys: Ints, copies: Ints) -> Ints:
    """Make ids from a hash of each row's scores, and its number among equal rows."""
    bits = keys.view(np.uint64) + copies.astype(np.uint64) * np.uint64(0x9E3779B97F4A7C15)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):  # SplitMix64
        bits = (bits ^ (bits >> np.uint64(shift))) * np.uint64(factor)
    return (bits ^ (bits >> np.uint64(31))).view(np.int64)


def score_keys(scores: Floats) -> Ints:
    return Block(scores, np.zeros(len(scores), int), np.ones(0)).hashes(seed=0).view(np.int64)


def do_repeat(oracle: Oracle, classes: int) -> bool:
    """Tell whether enough rows share ids, in a class or in all, to matter to a standard error.

    The rows in a slot of the hash vary as much as their mean if every id is unique, and otherwise
    more, by the size of the typical row's cluster.
    """
    slots = min(_MOST_SLOTS, _SLOTS_IN_ALL // classes)
    rows = oracle.total(partial(_rows_by_slot, slots), "look for repeated ids")
    rows = np.vstack([rows, rows.sum(axis=0)])
    sizes = divide(rows.var(axis=1), rows.mean(axis=1))
    return bool(sizes.max() > 1 + _CHANCE_DEVIATIONS * np.sqrt(2 / slots))


def _rows_by_slot(slots: int, block: Block) -> Floats:
    assert block.ids is not None
    cells = block.labels.astype(np.intp) * slots + buckets_of(block.ids, slots)
    return tally(cells, None, block.width * slots).reshape(-1, slots)
