"""What a batch shows of the stream's columns and classes, before anything is learned from it."""

from dataclasses import replace

import numpy as np
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from sparkcm.core.scores.class_order import ASK_FOR_CLASSES, LabelColumn, class_order
from sparkcm.core.errors import DataError, OptionError, listing
from sparkcm.core.labels import Classes, Label, find, opposite, refuse_non_classes, spelt
from sparkcm.engine.survey import Survey
from sparkcm.io.features import Encoder
from sparkcm.io.growth import grown, still_empty
from sparkcm.io.intake import Intake, input_columns
from sparkcm.io.tables import Table
from sparkcm.io.values import LabelType
from sparkcm.online.job import Job
from sparkcm.online.state import Learned

MOST_CLASSES = 200


def inputs_of(job: Job, frame: DataFrame) -> list[str]:
    others = job.stage.getLabelCol(), job.stage.getWeightCol(), *job.ignored
    return input_columns(frame, job.inputs, "feature" if job.learns else "score", others)


def first_intake(job: Job, table: Table) -> Intake:
    label, inputs = LabelType.fit(table, job.stage.getLabelCol()), inputs_of(job, table.frame)
    if table.format == "libsvm" and table.frame.where("label != rint(label)").isEmpty():
        label = LabelType(label.column, "long")
    intake = Intake(label, job.stage.getWeightCol(), table.decimal)
    if not job.learns:
        return intake.with_scores(table.frame, inputs)
    return replace(
        intake, encoder=Encoder.fit(table, inputs, chosen=bool(job.inputs), may_vary=True)
    )


def with_absent_keys(learned: Learned, table: Table) -> Table:
    """A file of JSON has no column for a key that all its rows leave out."""
    present = {name.casefold() for name in table.frame.columns}
    absent = [name for name in learned.columns if name.casefold() not in present]
    if table.format != "json":
        return table
    return replace(
        table, frame=table.frame.withColumns(dict.fromkeys(absent, F.lit(None).cast("string")))
    )


def with_new_features(job: Job, learned: Learned, table: Table) -> Learned:
    old, coefficients = learned.intake.encoder, learned.coefficients
    if old is None or coefficients is None:
        return learned
    new = grown(old, table, learned.waiting, chosen=bool(job.inputs))
    if places := {name: at for at, name in enumerate(new.layout())}:
        coefficients = coefficients.renumbered(np.array([places[name] for name in old.layout()]))
    intake, waiting = replace(learned.intake, encoder=new), still_empty(table, learned.waiting)
    return replace(learned, intake=intake, coefficients=coefficients, waiting=waiting)


def with_width(learned: Learned, survey: Survey) -> Learned:
    """Sparse vectors may be of any size. Dense ones that change theirs are other features."""
    encoder = learned.intake.encoder
    if encoder is None or encoder.layout():
        return learned
    widths = {*map(int, survey.cells["dense"].dropna()), *filter(None, [learned.dense_width])}
    if len(widths) > 1:
        raise DataError(
            f"The stream's vectors differ in length ({listing(widths)}). Make them alike."
        )
    return replace(learned, dense_width=max(widths, default=None))


def require_first_columns(learned: Learned, frame: DataFrame) -> None:
    old, new = ({name.casefold() for name in names} for names in (learned.columns, frame.columns))
    if old != new:
        raise DataError(
            f"The columns differ from those that the stream began with, in "
            f"{listing(sorted(old ^ new))}. Fix the rows, or start a new stream in another folder."
        )


def first_classes(job: Job, labels: LabelColumn, width: int) -> tuple[Classes, Label | None]:
    """And, if only one has been seen or named, a label that stands in for the second."""
    given, positive, stand_in = job.stage.getClasses(), job.stage.getPositiveLabel(), None
    if not given and len(labels.seen) == 1 and (job.learns or width == 1):
        (only,) = labels.seen
        if positive is not None and find(positive, labels.seen) is None:
            labels = replace(labels, seen=labels.ordered_as([only, positive]).labels)
        else:
            labels = replace(labels, seen=(only, stand_in := opposite(only)))
    if not given and len(labels.seen) < width:
        raise OptionError(
            f"The first rows show {len(labels.seen)} of the scores' {width} classes. "
            f"{ASK_FOR_CLASSES}"
        )
    if job.learns:
        classes = labels.ordered_as(given) if given else labels.sorted()
    else:
        classes = class_order(labels, width, "the stream's scores", given, job.inputs)
    return _checked(job, classes, labels.where), stand_in


def with_new_classes(job: Job, learned: Learned, labels: LabelColumn) -> Learned:
    old, stand_in = list(learned.classes.labels), learned.stand_in
    new = [label for label in labels.seen if label not in old]
    if stand_in is not None and stand_in in labels.seen:
        learned, stand_in = replace(learned, stand_in=None), None
    if not new or job.stage.getClasses():
        return learned
    if stand_in is not None:
        old[old.index(stand_in)] = new.pop(0)
    if new and not job.learns:
        return learned  # the scores have no place for them, so their rows are invalid
    every = sorted([*old, *new])
    sources = np.array([old.index(label) if label in old else -1 for label in every])
    classes = _checked(job, Classes(tuple(every)), labels.where)
    return replace(learned.reclassed(classes, sources), stand_in=None)


def _checked(job: Job, classes: Classes, where: str) -> Classes:
    refuse_non_classes(classes.labels, where)
    if job.learns and len(classes) > MOST_CLASSES:
        raise DataError(
            f"There are {len(classes):,} classes in {where} "
            f"({listing(map(spelt, classes.labels), 4)}), and a stream learns at most "
            f"{MOST_CLASSES}. Name the column that holds the classes."
        )
    classes = classes.with_positive(job.stage.getPositiveLabel())
    try:
        job.stage._goal.resolve(classes)
    except OptionError as error:
        raise OptionError(
            f"{error} If a class is yet to come, name them all in `classes`."
        ) from None
    return classes
