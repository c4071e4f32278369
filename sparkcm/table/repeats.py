"""How often rows, or the values of a column, repeat, and whether their labels then agree."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from sparkcm.core.arrays import Flags, Ints, tally
from sparkcm.core.runtime.hashing import Hashes

FEW_COPIES = 5
"""Up to this many equal rows always stay on one side of a split."""

COMMON_SHARE = 0.01
"""A row that is more than this share of a table would unbalance a split, so its copies part."""

_SAMPLED_KEYS = 4_000
_NOTABLE_SHARE = 0.1  # of the rows
_AGREEING = 0.1  # of the disagreement between two random rows
_COVERED, _NEARLY_COVERED = 10, 10_000  # possible rows for each distinct one


@dataclass(frozen=True, eq=False)
class Repeats:
    """The exact number of rows of each key and label, for the lowest of some hashed keys."""

    keys: Hashes  # ascending
    labels: Ints
    rows: Ints

    @staticmethod
    def of(keys: Hashes, labels: Ints, rows: Ints | None = None) -> "Repeats":
        """Count these rows, each of which may stand for several."""
        highest = np.unique(keys)[:_SAMPLED_KEYS].max(initial=0)
        kept = np.flatnonzero(keys <= highest)
        kept = kept[np.lexsort([labels[kept], keys[kept]])]
        keys, labels = keys[kept], labels[kept]
        is_first = np.r_[True, (keys[1:] != keys[:-1]) | (labels[1:] != labels[:-1])][: len(kept)]
        sizes = tally(np.cumsum(is_first) - 1, None if rows is None else rows[kept])
        return Repeats(keys[is_first], labels[is_first], sizes.astype(np.int64))

    @staticmethod
    def merged(parts: list["Repeats"]) -> "Repeats":
        columns = zip(*((each.keys, each.labels, each.rows) for each in parts), strict=True)
        return Repeats.of(*map(np.concatenate, columns))

    @cached_property
    def sizes(self) -> Ints:
        """The rows of each key."""
        return tally(self._places, self.rows).astype(np.int64)

    @property
    def distinct(self) -> float:
        """The number of keys in all rows. It is an estimate if the sample is full."""
        if len(self.sizes) < _SAMPLED_KEYS:
            return len(self.sizes)
        return (_SAMPLED_KEYS - 1) * 2.0**64 / float(self.keys[-1])

    @property
    def are_notable(self) -> bool:
        """Whether enough rows repeat another to matter to an interval."""
        return bool(len(self.sizes) < (1 - _NOTABLE_SHARE) * self.rows.sum())

    @property
    def purity(self) -> float:
        """The least share, over the labels, of rows that have the commonest label of their key."""
        most = np.zeros(len(self.sizes), np.int64)
        np.maximum.at(most, self._places, self.rows)
        _, labels = np.unique(self.labels, return_inverse=True)
        usual = tally(labels, self.rows * (self.rows == most[self._places]))
        return float((usual / tally(labels, self.rows)).min(initial=1))

    def without(self, key: Hashes) -> "Repeats":
        """Return the same counts but for those of one key."""
        kept = self.keys != key
        return Repeats(self.keys[kept], self.labels[kept], self.rows[kept])

    def labels_agree(self, least_rows: int = 2, share: float = _AGREEING) -> bool:
        """Tell whether two rows of one key differ in label at most `share` as often as any two
        rows.
        """
        chosen: Flags = self.sizes >= least_rows
        if not chosen.any():
            return False
        sizes, alike = self.sizes[chosen], tally(self._places, self.rows * (self.rows - 1.0))
        within = 1 - np.mean(alike[chosen] / (sizes * (sizes - 1.0)))
        shares = tally(np.unique(self.labels, return_inverse=True)[1], self.rows) / self.rows.sum()
        return bool(within <= share * (1 - shares @ shares))

    def are_by_chance(self, possible_rows: float | None) -> bool:
        """Tell whether the repeated rows are separate events, which fresh rows will repeat too.

        They are if the table holds much of what its columns allow; or some of it, with labels that
        vary between equal rows. Otherwise they are taken as copies, which never flatters a model.
        """
        if self.sizes[self.sizes > FEW_COPIES].sum() <= _NOTABLE_SHARE * self.rows.sum():
            return False
        room = _NEARLY_COVERED if possible_rows is None else possible_rows / self.distinct
        return room <= _COVERED or (
            room <= _NEARLY_COVERED and not self.labels_agree(FEW_COPIES + 1)
        )

    @cached_property
    def _places(self) -> Ints:
        return np.unique(self.keys, return_inverse=True)[1]
