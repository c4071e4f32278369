"""The pass that counts what some rules make of rows with sets of labels."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import cast

import numpy as np

from sparkcm.core.arrays import Flags, Floats, Ints, divide
from sparkcm.core.errors import DataError
from sparkcm.core.inputs.sparse_rows import SparseRows, are_among, label_sets
from sparkcm.core.metrics.label_sets import SENT_TO_REVIEW, SetMetric
from sparkcm.core.rules.kinds.set_atom import SetAtom
from sparkcm.core.rules.policy import Policy
from sparkcm.core.scores.set_blocks import SetBlock, SetBlocks, SparseSums
from sparkcm.core.scores.set_survey import SetSurvey

_FEWEST_BAGS, _MOST_BAGS, _CELLS_IN_ALL_BAGS = 20, 200, 2**16
_MOST_CELLS = 500_000  # groups × labels


@dataclass(frozen=True, eq=False)
class SetCounts:
    """One rule's counts. The arrays may have first axes of bags and groups, or of draws."""

    matrices: Floats  # (..., labels, true, predicted)
    row_sums: Floats  # (..., 4): weighted F1, exact matches and reviews; and the number of rows

    @property
    def weight(self) -> Floats:
        """The weight of the rows."""
        return self.matrices[..., 0, :, :].sum(axis=(-2, -1))

    @property
    def review_rate(self) -> Floats:
        """The share of the rows that go to review."""
        return divide(self.row_sums[..., SENT_TO_REVIEW], self.weight)

    def value(self, metric: SetMetric) -> Floats:
        """Return the metric's value."""
        if metric.costs is not None:
            amounts = divide(np.tensordot(self.matrices, metric.costs, 3), self.weight)
            return amounts + metric.fee * self.review_rate
        if metric.over != "rows":
            return metric(self.matrices)
        return divide(self.row_sums[..., metric.row_sum], self.weight)

    def merit(self, metric: SetMetric) -> float:
        """Return the metric's value, with its sign turned so that more is better."""
        return metric.sign * float(self.value(metric))

    def summed(self, axis: int) -> "SetCounts":
        """Add up one of the first axes. A negative `axis` counts back from the last of those."""
        axis %= self.row_sums.ndim - 1
        return SetCounts(self.matrices.sum(axis=axis), self.row_sums.sum(axis=axis))

    def total(self) -> "SetCounts":
        """Add up all bags and groups."""
        return self if self.row_sums.ndim == 1 else self.summed(0).total()

    def resized(self, sizes: Floats) -> "SetCounts":
        """Add up the bags, with a factor on each. `sizes` has shape (..., bags)."""
        return SetCounts(*(np.tensordot(sizes, x, 1) for x in (self.matrices, self.row_sums)))

    def scaled(self, factors: Floats) -> "SetCounts":
        """Apply `label_factors` to the rows without and with each label."""
        return replace(self, matrices=self.matrices * factors[..., None])


@dataclass(frozen=True, eq=False)
class CountedRule:
    """A rule to be counted. A reviewer gives the true set with some `accuracy`, or leaves it."""

    rule: Policy | SetAtom | None  # None: the blocks hold its decisions, as `rival`
    accuracy: float = 1.0

    def given(self, block: SetBlock) -> tuple[SparseRows, Flags, Flags | None]:
        """Return each row's labels, which of them are true, and any rows that are reviewed."""
        rule = self.rule
        if isinstance(rule, Policy) and not (rule.groups or rule.reviews):
            rule = cast(SetAtom, rule.first_atom)
        if isinstance(rule, SetAtom):  # this reuses the block's own marks of its true scores
            own = block.with_scores(rule.candidates(block.scores))
            chosen = np.flatnonzero(rule.choose(own.scores))
            given = label_sets(chosen.searchsorted(own.scores.offsets), own.scores.indices[chosen])
            return given, own.is_true[chosen], None
        labels, reviewed = block.rival, block.rival_reviews
        if rule is not None:
            labels, _, reviewed = rule.decide_sets(block.scores, block.groups)
        assert labels is not None
        return labels, are_among(labels, block.truth), reviewed


def count_sets(blocks: SetBlocks, atoms: Sequence[SetAtom], labels: int) -> list[SetCounts]:
    """Count each atom on all rows, in one pass."""
    rules = list(map(CountedRule, atoms))
    sums = blocks.reduce(
        lambda block: sums_by_place(rules, labels, 1, np.zeros(len(block), np.int64), block),
        SparseSums.merged,
    )
    return [each.total() for each in counts_of(sums.table.reshape(-1, 1, labels + 2))]


def bag_count(labels: int, groups: int) -> int:
    """Choose how many bags the rows are dealt into, for the intervals."""
    if labels * groups > _MOST_CELLS:
        raise DataError(
            f"There are {labels:,} labels in each of {groups:,} groups, and the limit is "
            f"{_MOST_CELLS:,} in all. Name a column with fewer groups."
        )
    return int(np.clip(_CELLS_IN_ALL_BAGS // (labels * groups), _FEWEST_BAGS, _MOST_BAGS))


def count_in_bags(
    blocks: SetBlocks, rules: Sequence[CountedRule], labels: int, groups: int = 1
) -> tuple[SetSurvey, list[SetCounts]]:
    """Count by bag and group, in one pass. Rows with one id share a bag."""
    bags = bag_count(labels, groups)

    def of(block: SetBlock) -> tuple[SetSurvey, SparseSums]:
        places = block.keys % bags * groups + (0 if block.groups is None else block.groups)
        return SetSurvey.of(block), sums_by_place(rules, labels, bags * groups, places, block)

    def merge(parts: list[tuple[SetSurvey, SparseSums]]) -> tuple[SetSurvey, SparseSums]:
        return SetSurvey.merged([x for x, _ in parts]), SparseSums.merged([x for _, x in parts])

    found, sums = blocks.reduce(of, merge)
    planes = sums.table.reshape(-1, bags, groups, labels + 2)
    return found, counts_of(planes[:, planes[0, ..., labels].any(axis=1)])


def matrices_of(hits: Floats, alarms: Floats, positives: Floats, total: Floats | float) -> Floats:
    """Build 2 × 2 matrices from their hits, false alarms, positives and totals."""
    entries = np.stack([total - positives - alarms, alarms, positives - hits, hits], axis=-1)
    return entries.clip(0).reshape(*hits.shape, 2, 2)


def sums_by_place(
    rules: Sequence[CountedRule], labels: int, size: int, places: Ints, block: SetBlock
) -> SparseSums:
    """Sum a plane of true labels, and for each rule one of false alarms and one of hits.

    A plane has a line for each of `size` places, with a cell for each label and two for whole rows.
    """
    plane, starts, weights = size * (labels + 2), places * (labels + 2), block.weights
    sizes = np.diff(block.truth.offsets)

    def decisions(
        begins: Ints, given: SparseRows, is_hit: Flags, shares: Floats
    ) -> Iterator[tuple[Ints, Floats]]:
        lengths = np.diff(given.offsets)
        yield (
            np.repeat(begins, lengths) + is_hit * plane + given.indices,
            np.repeat(shares, lengths),
        )
        found = np.diff(np.r_[0, np.cumsum(is_hit)][given.offsets])
        yield begins + labels, shares * divide(2 * found, lengths + sizes)
        yield begins + plane + labels, shares * (2 * found == lengths + sizes)

    def parts() -> Iterator[tuple[Ints, Floats]]:
        yield np.repeat(starts, sizes) + block.truth.indices, np.repeat(weights, sizes)
        yield starts + labels, weights
        yield starts + labels + 1, np.ones(len(block))
        for at, each in enumerate(rules):
            begins, (given, is_hit, reviewed) = starts + (1 + 2 * at) * plane, each.given(block)
            corrected = 0.0 if reviewed is None else weights * reviewed * each.accuracy
            yield from decisions(begins, given, is_hit, weights - corrected)
            if reviewed is not None:
                all_hits = np.full(len(block.truth.indices), True)
                yield from decisions(begins, block.truth, all_hits, np.asarray(corrected))
                yield begins + labels + 1, weights * reviewed

    return SparseSums.of((1 + 2 * len(rules)) * plane, parts())


def counts_of(planes: Floats) -> list[SetCounts]:
    """Read each rule's counts from the planes of `sums_by_place`."""
    true, *others = planes
    return [
        SetCounts(
            matrices_of(hits[..., :-2], alarms[..., :-2], true[..., :-2], true[..., -2:-1]),
            np.stack([alarms[..., -2], hits[..., -2], alarms[..., -1], true[..., -1]], axis=-1),
        )
        for alarms, hits in zip(others[::2], others[1::2], strict=True)
    ]
