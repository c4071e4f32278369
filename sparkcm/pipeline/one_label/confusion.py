"""The confusion matrix of a column of predictions, wherever they came from."""

import pyarrow as pa

from sparkcm.core.arrays import Floats, tally
from sparkcm.core.errors import DataError, listing
from sparkcm.core.inputs.class_order import LabelColumn
from sparkcm.core.labels import MAX_CLASSES, Classes, Label, find, opposite, refuse_non_classes
from sparkcm.options.spec import Spec
from sparkcm.table import cells
from sparkcm.table.columns import DECISION, LABEL, where, with_columns
from sparkcm.table.labels import LabelType
from sparkcm.table.schema import InputSchema
from sparkcm.table.survey import Origins, Survey, distinct, places

MOST_PAIRS = (MAX_CLASSES + 1) ** 2


def with_predictions(spec: Spec, batch: pa.RecordBatch) -> pa.RecordBatch:
    """Return columns `LABEL`, `DECISION` and perhaps `WEIGHT`, for a survey."""
    typed = InputSchema(LabelType(spec.label_col), spec.weight_col).read_labelled(batch)
    predictions = LabelType(spec.prediction_col, role="prediction").read(batch, ".")
    kinds = typed[LABEL].type, predictions.type
    if kinds[0] != kinds[1] and not all(map(cells.is_number, kinds)):
        raise DataError(
            f"The labels in {where(spec.label_col)} are of type {kinds[0]}, but the predictions in "
            f"{where(spec.prediction_col)} are of type {kinds[1]}. Make them one type."
        )
    return with_columns(typed, {DECISION: predictions})


def confusion(
    pairs: pa.Table, spec: Spec, indexed: Classes | None, make_two: bool
) -> tuple[Classes, Floats]:
    """Count the cells of that survey. With `make_two`, a lone class gets its likely opposite."""
    label, prediction = where(spec.label_col), where(spec.prediction_col)
    origins = Origins(
        label, prediction, "The prediction is missing or NaN", where(spec.weight_col or "")
    )
    survey = Survey.of(pairs, origins, MOST_PAIRS)
    predicted = distinct(survey.cells["decision"])
    refuse_non_classes(survey.labels, label)
    refuse_non_classes(predicted, prediction)
    survey.skipped(spec.skip)
    if not survey.labels:
        raise DataError(f"No row has a label in {label}.")
    seen = tuple(dict.fromkeys([*survey.labels, *predicted]))
    if make_two and len(seen) == 1:  # a small fold may hold one of the two classes
        seen = _both(label, seen[0], spec.positive_label)
    column = LabelColumn(label, seen, indexed)
    classes = column.ordered_as(spec.classes) if spec.classes else column.sorted()
    survey.require_known(classes)
    survey.skipped(spec.skip, classes)

    counted, true = survey.counted(classes)
    if counted.empty:
        raise DataError("No valid row has a weight above 0, so there is nothing to count.")
    decided, count = places(counted["decision"], classes.labels), len(classes)
    if (decided < 0).any():
        raise DataError(
            f"Some predictions ({listing(distinct(counted['decision'][decided < 0]))}) are not "
            f"among the classes ({listing(classes.labels)})."
        )
    return classes, tally(true * count + decided, counted["weight"], count**2).reshape(count, count)


def _both(place: str, only: Label, positive: Label | None) -> tuple[Label, ...]:
    if positive is not None and find(positive, [only]) is None:
        return LabelColumn(place, (only,)).ordered_as([only, positive]).labels
    return only, opposite(only)
