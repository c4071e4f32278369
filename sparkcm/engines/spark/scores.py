"""Scores and labels in a DataFrame, as the core's `Scores`. What SQL can answer, it does."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import pyarrow as pa
from pyspark.sql import DataFrame, Window
from pyspark.sql import functions as F

from sparkcm.core.arrays import Floats, tally
from sparkcm.core.inputs.groups import MAX_GROUPS
from sparkcm.core.inputs.score_arrays import MAX_PROBABILITY
from sparkcm.core.labels import Classes, Label
from sparkcm.core.scores.blocks import Block
from sparkcm.core.scores.class_counts import ClassCounts
from sparkcm.core.scores.curve import Bins
from sparkcm.core.scores.ids import ID_RANGE, IdRange
from sparkcm.core.scores.sampling import Sample, Sampling
from sparkcm.engines.spark.compat import is_cheap
from sparkcm.engines.spark.counting import Layout, with_own_ids
from sparkcm.engines.spark.curve import SparkCurve, bin_number, grouped_bins
from sparkcm.engines.spark.oracle import SparkOracle
from sparkcm.engines.spark.passes import Passes
from sparkcm.engines.spark.sample import draw_by_group, draw_sample
from sparkcm.engines.spark.sql import column, place_of
from sparkcm.engines.spark.typed_sql import (
    VALID_AMOUNTS,
    VALID_WEIGHT,
    label_values,
    number_lists,
    score_values,
    survey_in_sql,
    valid_scores,
    weight_values,
)
from sparkcm.table.columns import ACTION, AMOUNTS, BASELINE, GROUP, ID, LABEL, SCORES, WEIGHT
from sparkcm.table.schema import InputSchema
from sparkcm.table.scores import is_one_score
from sparkcm.table.survey import MOST_CELLS, GroupCounts, Origins, Survey


@dataclass(frozen=True)
class SparkScoredRows:
    # Columns `label`, `p` and `w`; and perhaps the group `g`, the id `i`, the amounts `x`, and the
    # settled actions of the rule and its baseline, `a` and `b`.
    frame: DataFrame
    typed: pa.Schema  # of the same columns, as a kernel would have given them
    origins: Origins
    runner: Passes
    earlier_passes: int

    @staticmethod
    def of(
        frame: DataFrame,
        schema: InputSchema | None,
        typed: pa.Schema,
        origins: Origins,
        runner: Passes,
    ) -> "SparkScoredRows":
        """Prepare a frame. Without a `schema`, its columns are those of `typed`."""
        label, scores = (schema.label.column, schema.scores) if schema else (LABEL, (SCORES,))
        weight = (schema.weight if schema else WEIGHT) if WEIGHT in typed.names else None
        plain = [label_values(label, typed.field(LABEL).type).alias("label")]
        plain.append(weight_values(weight).alias("w"))
        if GROUP in typed.names:
            group = schema.group.column if schema and schema.group else GROUP
            plain.append(label_values(group, typed.field(GROUP).type).alias("g"))
        others = {ID: "i", ACTION: "a", BASELINE: "b"}
        plain += [column(name).alias(to) for name, to in others.items() if name in typed.names]
        if AMOUNTS in typed.names:
            plain.append((number_lists(schema.amounts) if schema else column(AMOUNTS)).alias("x"))
        rows = frame.select(score_values(frame, scores).alias("p"), *plain)
        if not is_cheap(frame.select(*plain, *map(column, scores))):
            rows = runner.keep(rows)
        return SparkScoredRows(rows, typed, origins, runner, runner.count)

    @property
    def passes(self) -> int:
        return self.runner.count - self.earlier_passes

    @property
    def group_type(self) -> pa.DataType:
        return self.typed.field(GROUP).type

    @property
    def one_score(self) -> bool:
        return is_one_score(self.typed.field(SCORES).type)

    @property
    def is_weighted(self) -> bool:
        return WEIGHT in self.typed.names

    @property
    def valid(self) -> str:
        valid = valid_scores("p", self.one_score)
        return f"{valid} AND g IS NOT NULL" if GROUP in self.typed.names else valid

    @property
    def counts(self) -> str:
        """Whether a row is valid and has weight."""
        amounts = f" AND {VALID_AMOUNTS}" if AMOUNTS in self.typed.names else ""
        return f"label IS NOT NULL AND {self.valid} AND {VALID_WEIGHT} AND w > 0{amounts}"

    def score_of(self, index: int) -> str:
        return "p" if self.one_score else f"get(p, {index})"

    def group_counts(self) -> GroupCounts:
        counts = F.expr(f"any({self.counts})")
        cells = self.frame.groupBy("g").agg(F.count("*"), counts)
        table = self.runner.fetch(cells, "count the groups", MAX_GROUPS + 2)
        groups, sizes, counted = (each.to_pylist() for each in table.columns)
        present = {group for group, has_rows in zip(groups, counted, strict=True) if has_rows}
        return Counter(dict(zip(groups, sizes, strict=True))), present

    def among(self, groups: Sequence[Label]) -> "SparkScoredRows":
        known = F.expr(f"IF({place_of('g', groups)} >= 0, g, NULL)")
        return replace(self, frame=self.frame.withColumn("g", known))

    def survey(self, scored: int = 1) -> Survey:
        """Survey the rows. With two classes, also bin the score of class `scored` on the way."""
        if self.one_score:
            s, status, keys = "p", bin_number("p"), ["1 AS width"]
        else:
            s = f"IF(size(p) = 2, p[{scored}], NULL)"
            status = f"IF(size(p) = 2, {bin_number(self.score_of(scored))}, 0)"
            keys = ["size(p) AS width", "IF(size(p) = 2, p[1] > p[0], false) AS second_wins"]
        sums = [f"min({s}) AS low", f"max({s}) AS high"]
        cells = survey_in_sql(self.frame, self.valid, status, keys, sums, self.is_weighted)
        table = self.runner.fetch(cells, "check the rows and count the classes", MOST_CELLS)
        return Survey.of(table, self.origins)

    def scores(
        self,
        survey: Survey,
        classes: Classes,
        class_counts: ClassCounts,
        groups: tuple[Label, ...],
        sampling: Sampling,
    ) -> "SparkScores":
        return SparkScores(self, survey, classes, class_counts, groups, sampling)


@dataclass(frozen=True, eq=False)
class SparkScores:
    source: SparkScoredRows
    survey: Survey  # its bins are of the second score
    classes: Classes
    class_counts: ClassCounts
    groups: tuple[Label, ...]
    sampling: Sampling
    keyed: DataFrame | None = None  # in place of `_counted`

    @property
    def one_score(self) -> bool:
        return self.source.one_score

    @property
    def has_ids(self) -> bool:
        return ID in self.source.typed.names or self.keyed is not None

    @property
    def are_probabilities(self) -> bool:
        if not self.one_score or len(self.classes) > 2:
            return not self.one_score
        cells, _ = self.survey.counted(self.classes)
        return bool(cells["low"].min() >= 0 and cells["high"].max() <= MAX_PROBABILITY)

    def curve(self, by_group: bool = False) -> SparkCurve:
        bins = self._grouped_bins if by_group else self._bins
        return SparkCurve(
            self._sides(by_group), bins, self.source.runner, self.sampling.driver_rows
        )

    def baseline(self) -> Floats:
        cells, places = self.survey.counted(self.classes)
        if self.one_score:
            second_wins = cells["low"] > 0.5 if self.classes.scored else cells["high"] < 0.5
        else:
            second_wins = cells["second_wins"]
        return tally(2 * places + second_wins.to_numpy(int), cells["weight"], 4).reshape(2, 2)

    def sample(self, by_group: bool = False) -> Sample | None:
        rows = self._counted.drop("i")
        limits = self.source.runner, self.sampling.driver_rows, self.sampling.seed
        if by_group:
            return draw_by_group(rows, self._layout, len(self.groups), *limits)
        return draw_sample(rows.drop("g"), self._layout, self.class_counts, *limits)

    def with_own_ids(self) -> "SparkScores":
        rows = self._counted.drop("i")
        order = [name for name in ("y", "w", "g", "x", "a", "b") if name in rows.columns]
        copy = F.row_number().over(Window.partitionBy("p").orderBy(*order)).cast("long")
        numbered = rows.withColumn("i", copy)
        keyed = numbered.mapInArrow(with_own_ids, numbered.schema)
        return replace(self, keyed=self.source.runner.keep(keyed))

    @property
    def driver_rows(self) -> int:
        return self.sampling.driver_rows

    def part(self, chosen: IdRange) -> Block:
        rows = self._counted.where(
            f"pmod(pmod(i, {ID_RANGE}) + {chosen.salt}, {ID_RANGE}) < {chosen.end}"
        )
        most = self.sampling.driver_rows
        return self._layout.block(self.source.runner.fetch(rows, "fetch a part of the rows", most))

    def oracle(self) -> SparkOracle:
        return self._oracle

    @cached_property
    def _oracle(self) -> SparkOracle:
        weights = self.class_counts.weights
        return SparkOracle(self._counted, self._layout, weights, self.source.runner)

    @property
    def _layout(self) -> Layout:
        return Layout(len(self.classes), self.classes.scored, len(self.survey.origins.amounts))

    @property
    def _weight(self) -> list[str]:
        return ["w"] if self.source.is_weighted else []

    @cached_property
    def _counted(self) -> DataFrame:
        """The valid rows that have weight, with the class as an index `y`."""
        if self.keyed is not None:
            return self.keyed
        rows = self.source.frame.withColumn("y", F.expr(place_of("label", self.classes.labels)))
        if self.class_counts.skipped or self.class_counts.weightless:
            rows = rows.where(f"y >= 0 AND {self.source.counts}")
        others = [name for name in rows.columns if name in ("i", "x", "a", "b")]
        others += [f"{place_of('g', self.groups)} AS g"] if self.groups else []
        return rows.selectExpr("y", "p", *self._weight, *others)

    def _sides(self, by_group: bool) -> DataFrame:
        scored = self.classes.scored
        side = f"int(y = {scored}){' + 2 * g' if by_group else ''} AS side"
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
        return grouped_bins(self._sides(by_group=True), len(self.groups), self.source.runner)
