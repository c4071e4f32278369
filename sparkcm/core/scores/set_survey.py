"""What rows with sets of labels hold, and which of them are invalid."""

from collections import Counter
from dataclasses import dataclass

import numpy as np

from sparkcm.core.arrays import Floats, tally
from sparkcm.core.errors import DataError
from sparkcm.core.inputs.invalid_rows import settle_faults
from sparkcm.core.scores.set_blocks import Fault, SetBlock, SetBlocks


@dataclass(frozen=True, eq=False)
class SetSurvey:
    """The sizes of some valid rows, and the counts of the rows that were left out."""

    rows: int
    weight: float
    entries: int  # scores
    most_labels: int  # in one row
    positives: Floats  # the weight of each label's rows
    positive_rows: Floats
    widths: frozenset[int]
    faults: Counter[Fault]

    @staticmethod
    def of(block: SetBlock) -> "SetSurvey":
        sizes, labels = np.diff(block.truth.offsets), block.truth.indices
        return SetSurvey(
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
    def merged(parts: list["SetSurvey"]) -> "SetSurvey":
        width = max(len(each.positives) for each in parts)
        sums = np.zeros((2, width))
        for each in parts:
            sums[:, : len(each.positives)] += [each.positives, each.positive_rows]
        return SetSurvey(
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

    def checked(self, skip: bool) -> "SetSurvey":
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


def survey_sets(blocks: SetBlocks) -> SetSurvey:
    """Survey all rows, in one pass."""
    return blocks.reduce(SetSurvey.of, SetSurvey.merged)
