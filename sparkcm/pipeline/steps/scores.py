"""From rows with labels and scores to the `Scores` that the core tunes and evaluates on."""

from dataclasses import dataclass

from sparkcm.core.errors import DataError
from sparkcm.core.inputs.groups import refuse_many_groups, settle_groups
from sparkcm.core.inputs.score_arrays import misfit
from sparkcm.core.labels import Classes, Label
from sparkcm.core.scores.sampling import Sampling
from sparkcm.core.scores.source import Scores
from sparkcm.rows import ScoredRows
from sparkcm.table.labels import require_group_type
from sparkcm.table.survey import BAD_VALUES, GroupCounts, Survey


@dataclass(frozen=True)
class Surveyed:
    rows: ScoredRows
    survey: Survey
    groups: tuple[Label, ...]
    skip: bool

    @staticmethod
    def of(
        rows: ScoredRows, group: str | None, skip: bool, known: tuple[Label, ...] = ()
    ) -> "Surveyed":
        """`group` says where any groups are from. A rule may have `known` ones."""
        groups: tuple[Label, ...] = ()
        if group is not None:
            require_group_type(rows.group_type, known, group)
            groups = groups_among(rows.group_counts(), known, group, skip)
            rows = rows.among(known) if known else rows
        return Surveyed(rows, rows.survey(), groups, skip)

    @property
    def width(self) -> int:
        return score_width(self.survey, self.rows.one_score, self.skip)

    def scores(self, classes: Classes, sampling: Sampling, is_ordered: bool = False) -> Scores:
        origins = self.survey.origins
        if self.width != 1 if is_ordered else max(self.width, 2) != len(classes):
            raise misfit(origins.values, self.width, len(classes))
        refuse_many_groups(self.groups, origins.group, len(classes))
        self.survey.require_known(classes)
        class_counts = self.survey.class_counts(classes, self.skip)
        if not class_counts.rows.any():
            raise DataError("No valid row has a weight above 0, so there is nothing to count.")
        return self.rows.scores(self.survey, classes, class_counts, self.groups, sampling)


def groups_among(
    counts: GroupCounts, known: tuple[Label, ...], where: str, skip: bool
) -> tuple[Label, ...]:
    """Return the known ones, or else those that have a row that counts."""
    sizes, present = counts
    settle_groups(sizes, known, where, skip)
    return known or tuple(sorted(present))


def score_width(survey: Survey, one_score: bool, skip: bool) -> int:
    if (width := survey.width()) is None:
        if not one_score and (survey.cells["status"] == BAD_VALUES).all():
            raise DataError(
                f"No row of {survey.origins.values} holds probabilities. If they are raw "
                "margins, as in rawPrediction, set logits (--logits)."
            )
        survey.skipped(skip)
        raise DataError(f"None of the {survey.rows:,} rows has a valid label and scores.")
    if width == 1 and not one_score:
        raise DataError(
            f"The vectors in {survey.origins.values} hold one number each. "
            "Give a probability for each class, or the one score as a plain number."
        )
    return width
