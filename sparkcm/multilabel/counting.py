"""The passes that count: what the rows hold, and what some rules make of them."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from sparkcm.core.arrays import Floats, Ints, divide, tally
from sparkcm.core.errors import DataError
from sparkcm.core.invalid import settle_faults
from sparkcm.multilabel.atoms import Atom
from sparkcm.multilabel.blocks import Block, Blocks, Fault, Sums
from sparkcm.multilabel.goal import SetMetric

_FEWEST_BAGS, _MOST_BAGS, _CELLS_IN_ALL_BAGS = 20, 200, 2**16


@dataclass(frozen=True, eq=False)
class Survey:
    rows: int
    weight: float
    entries: int  # scores
    most_labels: int  # in one row
    positives: Floats  # the weight of each label's rows
    positive_rows: Floats
    widths: frozenset[int]
    faults: Counter[Fault]

    @staticmethod
    def of(block: Block) -> "Survey":
        sizes, labels = np.diff(block.truth.offsets), block.truth.indices
        return Survey(
            len(block),
            float(block.weights.sum()),
            len(block.scores.values),
            int(sizes.max(initial=0)),
            tally(labels, np.repeat(block.weights, sizes), block.width),
            tally(labels, None, block.width),
            frozenset({block.width} - {0}),
            Counter(block.faults),
        )

    @staticmethod
    def merged(parts: list["Survey"]) -> "Survey":
        width = max(len(each.positives) for each in parts)
        sums = np.zeros((2, width))
        for each in parts:
            sums[:, : len(each.positives)] += [each.positives, each.positive_rows]
        return Survey(
            sum(each.rows for each in parts),
            sum(each.weight for each in parts),
            sum(each.entries for each in parts),
            max(each.most_labels for each in parts),
            sums[0],
            sums[1],
            frozenset().union(*(each.widths for each in parts)),
            sum((each.faults for each in parts), Counter()),
        )

    @property
    def labels(self) -> int:
        return len(self.positives)

    @property
    def skipped(self) -> int:
        return self.faults.total()

    def checked(self, skip: bool) -> "Survey":
        if len(self.widths) > 1:
            raise uneven_scores(min(self.widths), max(self.widths))
        settle_faults(dict(sorted(self.faults.items())), skip)
        if not self.weight > 0:
            raise DataError("There is no valid row with a weight. Check the labels and the scores.")
        return self


def uneven_scores(fewest: int, most: int) -> DataError:
    return DataError(
        f"Some rows have probabilities for {fewest:,} labels, and others for {most:,}. Give each "
        "row one for every label, or a sparse vector whose size is the number of labels."
    )


@dataclass(frozen=True, eq=False)
class Counts:
    """Of one rule. The arrays may have a first axis of bags, among which the rows were dealt."""

    matrices: Floats  # (..., labels, true, predicted)
    row_f1: Floats  # the sum of each row's weight × F1

    def value(self, metric: SetMetric) -> Floats:
        if metric.over != "rows":
            return metric(self.matrices)
        return divide(self.row_f1, self.matrices[..., 0, :, :].sum(axis=(-2, -1)))

    def merit(self, metric: SetMetric) -> float:
        return metric.sign * float(self.value(metric))

    def total(self) -> "Counts":
        return Counts(self.matrices.sum(axis=0), self.row_f1.sum(axis=0))

    def resized(self, sizes: Floats) -> "Counts":
        """The total, with a factor on each bag. `sizes` has shape (..., bags)."""
        return Counts(np.tensordot(sizes, self.matrices, 1), sizes @ self.row_f1)


def survey(blocks: Blocks) -> Survey:
    return blocks.reduce(Survey.of, Survey.merged)


def count(blocks: Blocks, atoms: Sequence[Atom], labels: int) -> list[Counts]:
    """In one pass."""
    sums = blocks.reduce(partial(_sums, atoms, labels, 1), Sums.merged)
    return [each.total() for each in _counts(sums, labels, 1)]


def count_in_bags(
    blocks: Blocks, atoms: Sequence[Atom], labels: int
) -> tuple[Survey, list[Counts]]:
    """In one pass. The bags give the intervals, so rows with one id share a bag."""
    bags = int(np.clip(_CELLS_IN_ALL_BAGS // labels, _FEWEST_BAGS, _MOST_BAGS))
    found, sums = blocks.reduce(
        lambda block: (Survey.of(block), _sums(atoms, labels, bags, block)),
        lambda parts: (Survey.merged([x for x, _ in parts]), Sums.merged([x for _, x in parts])),
    )
    return found, _counts(sums, labels, bags)


def matrices_of(hits: Floats, alarms: Floats, positives: Floats, total: Floats | float) -> Floats:
    cells = np.stack([total - positives - alarms, alarms, positives - hits, hits], axis=-1)
    return cells.clip(0).reshape(*hits.shape, 2, 2)


def _sums(atoms: Sequence[Atom], labels: int, bags: int, block: Block) -> Sums:
    """A plane of true labels, and for each atom one of false alarms and one of hits.

    A plane has a line for each bag, with a cell for each label and a last one for whole rows.
    """
    places = block.keys if bags > 1 else np.zeros(len(block), np.int64)
    plane, starts, weights = bags * (labels + 1), places % bags * (labels + 1), block.weights
    sizes = np.diff(block.truth.offsets)

    def parts() -> Iterator[tuple[Ints, Floats]]:
        yield np.repeat(starts, sizes) + block.truth.indices, np.repeat(weights, sizes)
        yield starts + labels, weights
        for at, atom in enumerate(atoms):
            own = block.with_scores(atom.candidates(block.scores))
            chosen = np.flatnonzero(atom.choose(own.scores))
            bounds, is_hit = chosen.searchsorted(own.scores.offsets), own.is_true[chosen]
            given, begins = np.diff(bounds), starts + (1 + 2 * at) * plane
            cells = np.repeat(begins, given) + is_hit * plane + own.scores.indices[chosen]
            yield cells, np.repeat(weights, given)
            hits = np.diff(np.r_[0, np.cumsum(is_hit)][bounds])
            yield begins + labels, weights * divide(2 * hits, given + sizes)

    return Sums.of((1 + 2 * len(atoms)) * plane, parts())


def _counts(sums: Sums, labels: int, bags: int) -> list[Counts]:
    planes = sums.table.reshape(-1, bags, labels + 1)
    true, *others = planes[:, planes[0, :, -1] > 0]
    return [
        Counts(matrices_of(hits[:, :-1], alarms[:, :-1], true[:, :-1], true[:, -1:]), alarms[:, -1])
        for alarms, hits in zip(others[::2], others[1::2], strict=True)
    ]
