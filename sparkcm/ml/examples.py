"""From a user's frame of features and labels to the rows that a learner gets."""

from dataclasses import dataclass, replace

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from sparkcm.core.class_order import LabelColumn
from sparkcm.core.groups import GROUP_FAULT
from sparkcm.core.invalid import settle_faults
from sparkcm.core.labels import Classes, Label, refuse_non_classes, refuse_one_class
from sparkcm.engine.features import FEATURE_FAULT, FeatureInput, valid_vector, vector_width
from sparkcm.engine.groups import GroupInput
from sparkcm.engine.hashing import SPLIT
from sparkcm.engine.inputs import VALID_WEIGHT, LabelInput, weight_values
from sparkcm.engine.passes import Passes, is_cheap
from sparkcm.engine.splits import Placing, id_key
from sparkcm.engine.sql import place_of
from sparkcm.engine.survey import Subject, Survey
from sparkcm.engine.times import TIME_FAULT, latest_to_learn, seconds
from sparkcm.learners.schedule import Schedule
from sparkcm.learners.training import TrainingRows
from sparkcm.ml.decider import group_input
from sparkcm.ml.params import ClassifierParams

# Up to this many stored values, rows are put in a fixed order, so that a fit does not depend on
# how they came partitioned. Beyond, the shuffle would cost more than the last bits are worth.
_ORDERED_ENTRIES = 50_000_000
_ENTRIES_A_PARTITION = 1_500_000


@dataclass(frozen=True)
class Examples:
    label: LabelInput
    classes: Classes
    rows: TrainingRows
    group: GroupInput | None
    groups: tuple[Label, ...]

    @staticmethod
    def of(frame: DataFrame, params: ClassifierParams, passes: Passes) -> "Examples":
        label = LabelInput.of(frame, params.getLabelCol())
        features = FeatureInput.of(frame, params.getFeaturesCol())
        weight, by_id = params.getWeightCol(), params.getIdCol()
        key = id_key(frame, by_id, F.xxhash64(features.vectors)) if by_id else F.lit(0)
        group, time = group_input(frame, params), params.getTimeCol()
        carried = {}
        if group:
            carried["g"] = group.source.values, (GROUP_FAULT, group.source.where)
        if time:
            carried["t"] = seconds(frame, time), (TIME_FAULT, f"column '{time}'")
        frame = frame.select(
            label.values.alias("label"),
            features.vectors.alias("x"),
            weight_values(frame, weight).alias("w"),
            key.alias("id"),
            *(values.alias(name) for name, (values, _) in carried.items()),
        )
        frame = frame if is_cheap(frame) else passes.keep(frame)
        frame = frame.withColumn("parts", F.unwrap_udt("x"))

        sums = "sum(size(parts.values)) AS entries", *(f"count({c}) AS {c}" for c in carried)
        valid = " AND ".join([valid_vector("parts"), *(f"{c} IS NOT NULL" for c in carried)])
        subject = Subject(features.where, FEATURE_FAULT, valid, vector_width("parts"), sums=sums)
        survey = Survey.of(frame, passes, subject, label.where, weight)
        missing = {f: survey.rows - int(survey.cells[c].sum()) for c, (_, f) in carried.items()}
        settle_faults(missing, params._skips)
        classes = _classes(survey, label, params)
        census = survey.census(classes, params._skips)
        refuse_one_class(census.present(classes), label.where)
        stored = float(survey.counted(classes)[0]["entries"].sum())

        frame = frame.withColumn("y", F.expr(place_of("label", classes.labels)))
        if census.skipped or census.weightless:
            frame = frame.where(f"y >= 0 AND {valid} AND {VALID_WEIGHT} AND w > 0")
        groups = group.survey(frame, "true", passes) if group else ()
        inputs = F.col("id") if by_id else F.xxhash64("x")
        placing = Placing(inputs, bool(by_id), F.col("y"), F.col("w"), params.getSeed(), SPLIT)
        frame = placing.apply(
            frame.select("y", "x", "w", "id", *carried), int(census.rows.sum()), passes, "place"
        )
        frame = frame.drop("id")
        if stored <= _ORDERED_ENTRIES:
            partitions = int(stored // _ENTRIES_A_PARTITION) + 1
            frame = frame.repartition(partitions, "place")
            frame = passes.keep(frame.sortWithinPartitions("place", F.xxhash64("x"), "y", "w"))
        width = survey.width() or 0
        rows = TrainingRows(
            frame,
            census,
            width,
            stored,
            passes,
            params.getMaxDriverRows(),
            params.getSeed(),
            stored <= _ORDERED_ENTRIES,
        )
        return Examples(label, classes, rows, group, groups)

    def latest_held_out(self, holdout: float, where: str) -> tuple["Examples", Schedule]:
        """With the last places given to the latest rows. Rows of one time stay together."""
        rows = self.rows
        cut, holdout = latest_to_learn(rows.frame, holdout, rows.passes, where)
        late, early = 1 - holdout + holdout * F.col("place"), (1 - holdout) * F.col("place")
        frame = rows.frame.withColumn("place", F.when(F.col("t") > cut, late).otherwise(early))
        return replace(self, rows=replace(rows, frame=frame)), Schedule(holdout)


def _classes(survey: Survey, label: LabelInput, params: ClassifierParams) -> Classes:
    survey.skipped(params._skips)
    vouched_for = params.getClasses() or label.indexed
    refuse_non_classes(survey.labels, label.where, None if vouched_for else survey.rows)
    refuse_one_class(survey.labels, label.where)
    column, given = LabelColumn(label.where, survey.labels, label.indexed), params.getClasses()
    classes = column.ordered_as(given) if given else column.sorted()
    return classes.with_positive(params.getPositiveLabel())
