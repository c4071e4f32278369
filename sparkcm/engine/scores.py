"""Scores and labels in a DataFrame, as the core's tuning and evaluation want to see them."""

from dataclasses import dataclass
from functools import cached_property

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from sparkcm.core.arrays import Floats, tally
from sparkcm.core.census import Census
from sparkcm.core.curve import Bins
from sparkcm.core.errors import DataError
from sparkcm.core.groups import refuse_many_groups
from sparkcm.core.labels import Classes, Label
from sparkcm.core.score_arrays import MAX_PROBABILITY, SCORE_FAULT
from sparkcm.core.scores import Sample
from sparkcm.engine.columns import column
from sparkcm.engine.curve import SparkCurve, bin_number, grouped_bins
from sparkcm.engine.groups import GroupInput, group_index
from sparkcm.engine.inputs import VALID_WEIGHT, LabelInput, ScoreInput, weight_values
from sparkcm.engine.kernels import Layout
from sparkcm.engine.oracle import SparkOracle
from sparkcm.engine.passes import Passes, is_cheap
from sparkcm.engine.sample import draw_by_group, draw_sample
from sparkcm.engine.sql import place_of
from sparkcm.engine.survey import Subject, Survey


@dataclass(frozen=True)
class ScoredRows:
    """A user's frame, cut down to `label`, `p`, `w` and perhaps `g`, a group's index."""

    frame: DataFrame
    label: LabelInput
    scores: ScoreInput
    weight: str | None
    passes: Passes
    groups: tuple[Label, ...]

    @staticmethod
    def of(
        frame: DataFrame,
        label: str,
        scores: list[str],
        weight: str | None,
        passes: Passes,
        group: GroupInput | None = None,
    ) -> "ScoredRows":
        labels, values = LabelInput.of(frame, label), ScoreInput.of(frame, scores)
        weights = weight_values(frame, weight)
        plain = [labels.values.alias("label"), weights.alias("w")]
        plain += [group.source.values.alias("g")] if group else []
        rows = frame.select(values.values.alias("p"), *plain)
        if not is_cheap(frame.select(*plain, *map(column, scores))):
            rows = passes.keep(rows)
        if group is None:
            return ScoredRows(rows, labels, values, weight, passes, ())
        groups = group.survey(rows, f"label IS NOT NULL AND w > 0 AND {values.valid()}", passes)
        index = group_index(F.col("g"), groups) if groups else F.lit(None).cast("int")
        # Without its scores, a row whose group is invalid is skipped like any other.
        has_group = (index if group.known else F.col("g")).isNotNull()
        rows = rows.withColumns({"g": index, "p": F.when(has_group, F.col("p"))})
        return ScoredRows(rows, labels, values, weight, passes, groups)

    def score_of(self, index: int) -> str:
        return "p" if self.scores.one_score else f"get(p, {index})"

    def survey(self, scored: int = 1) -> Survey:
        """With two classes, this bins the score of class `scored` on the way."""
        scores = self.scores
        keys: tuple[str, ...]
        if scores.one_score:
            s, width, keys = "p", "1", ()
        else:
            s, width = f"IF(size(p) = 2, p[{scored}], NULL)", "size(p)"
            keys = ("IF(size(p) = 2, p[1] > p[0], false) AS second_wins",)
        subject = Subject(
            scores.where,
            SCORE_FAULT,
            scores.valid(),
            width,
            bin=bin_number("p")
            if scores.one_score
            else f"IF(size(p) = 2, {bin_number(self.score_of(scored))}, 0)",
            keys=keys,
            sums=(f"min({s}) AS low", f"max({s}) AS high"),
        )
        return Survey.of(self.frame, self.passes, subject, self.label.where, self.weight)

    def width(self, survey: Survey, skip: bool) -> int:
        width = survey.width()
        if width is None:
            survey.skipped(skip)
            raise DataError(f"None of the {survey.rows:,} rows has a valid label and scores.")
        if width == 1 and not self.scores.one_score:
            raise DataError(
                f"The vectors in {self.scores.where} hold one number each. "
                "Give a probability for each class, or the one score as a plain number."
            )
        return width

    def against(
        self, classes: Classes, skip: bool, driver_rows: int = 0, seed: int = 0
    ) -> "SparkScores":
        """These rows, for classes that are already settled."""
        indexed = self.label.indexed
        if indexed and indexed.names and classes.names:
            names = dict(zip(classes.labels, classes.names, strict=True))
            if any(names.get(i, name) != name for i, name in enumerate(indexed.names)):
                raise DataError(
                    f"The labels in {self.label.where} are indexed in another order than in "
                    "training. Use the same fitted StringIndexerModel for both."
                )
        survey = self.survey()
        width = self.width(survey, skip)
        if max(width, 2) != len(classes):
            raise self.scores.misfit(width, len(classes))
        census = survey.census(classes, skip)
        if not census.rows.any():
            raise DataError("No valid row has a weight above 0, so there is nothing to count.")
        return SparkScores(self, survey, classes, census, driver_rows, seed)


@dataclass(frozen=True, eq=False)
class SparkScores:
    source: ScoredRows
    survey: Survey  # its bins are of the second score
    classes: Classes
    census: Census
    driver_rows: int = 0
    seed: int = 0

    def __post_init__(self) -> None:
        refuse_many_groups(self.groups, "the group column", len(self.classes))

    @property
    def groups(self) -> tuple[Label, ...]:
        return self.source.groups

    @property
    def one_score(self) -> bool:
        return self.source.scores.one_score

    @property
    def are_probabilities(self) -> bool:
        if not self.one_score:
            return True
        cells, _ = self.survey.counted(self.classes)
        return bool(cells["low"].min() >= 0 and cells["high"].max() <= MAX_PROBABILITY)

    def curve(self, by_group: bool = False) -> SparkCurve:
        bins = self._grouped_bins if by_group else self._bins
        return SparkCurve(self._sides(by_group), bins, self.source.passes, self.driver_rows)

    def baseline(self) -> Floats:
        cells, places = self.survey.counted(self.classes)
        if self.one_score:
            second_wins = cells["low"] > 0.5 if self.classes.scored else cells["high"] < 0.5
        else:
            second_wins = cells["second_wins"]
        return tally(2 * places + second_wins.to_numpy(int), cells["weight"], 4).reshape(2, 2)

    def sample(self, by_group: bool = False) -> Sample | None:
        rows, limits = self._counted, (self.source.passes, self.driver_rows, self.seed)
        if by_group:
            return draw_by_group(rows, self._layout, len(self.groups), *limits)
        return draw_sample(
            rows.drop("g") if self.groups else rows, self._layout, self.census, *limits
        )

    def oracle(self, many_passes: bool = False) -> SparkOracle:
        plain_passes = 0 if many_passes else 5
        return SparkOracle(
            self._counted, self._layout, self.census.weights, self.source.passes, plain_passes
        )

    @property
    def _layout(self) -> Layout:
        return Layout(len(self.classes), self.classes.scored)

    @property
    def _weight(self) -> list[str]:
        return ["w"] if self.source.weight else []

    @cached_property
    def _counted(self) -> DataFrame:
        """The valid rows that have weight, with the class as an index `y`."""
        rows = self.source.frame.withColumn("y", F.expr(place_of("label", self.classes.labels)))
        if self.census.skipped or self.census.weightless:
            rows = rows.where(
                f"y >= 0 AND {self.source.scores.valid()} AND {VALID_WEIGHT} AND w > 0"
            )
        return rows.select("y", "p", *self._weight, *["g"] * bool(self.groups))

    def _sides(self, by_group: bool) -> DataFrame:
        scored = self.classes.scored
        side = f"int(y = {scored}){' + 2 * g' * by_group} AS side"
        return self._counted.selectExpr(f"{self.source.score_of(scored)} AS s", side, *self._weight)

    @cached_property
    def _bins(self) -> Bins:
        scored = self.classes.scored
        survey = self.survey if self.one_score or scored == 1 else self.source.survey(scored)
        cells, places = survey.counted(self.classes)
        low, high, weights, rows = (
            cells[c].to_numpy(float) for c in ("low", "high", "weight", "rows")
        )
        return Bins.of_cells(low, high, (places == scored).astype(int), weights, rows, 2)

    @cached_property
    def _grouped_bins(self) -> Bins:
        return grouped_bins(self._sides(by_group=True), len(self.groups), self.source.passes)
