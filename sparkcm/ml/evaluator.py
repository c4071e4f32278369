"""Judge a column of predictions, wherever it came from."""

from typing import Any

import numpy as np
import pandas as pd
from pyspark.ml.evaluation import Evaluator
from pyspark.sql import DataFrame

from sparkcm.core.arrays import Floats, tally
from sparkcm.core.class_order import LabelColumn
from sparkcm.core.errors import DataError, OptionError, listing
from sparkcm.core.labels import MAX_CLASSES, Classes, Label, find, opposite, refuse_non_classes
from sparkcm.engine.inputs import LabelInput, weight_values
from sparkcm.engine.passes import Passes
from sparkcm.engine.survey import Subject, Survey, distinct, places
from sparkcm.ml.decider import refuse_stream
from sparkcm.ml.params import MetricParams
from sparkcm.ml.persistence import Persistent


class ConfusionEvaluator(Evaluator, MetricParams, Persistent):
    """Any metric of a prediction column, for use alone or in `CrossValidator`.

    >>> ConfusionEvaluator(metric="gmean").evaluate(model.transform(test))
    """

    _public_name = "ConfusionEvaluator"

    def __init__(self, **params: Any) -> None:
        super().__init__()
        self.setParams(**params)

    def isLargerBetter(self) -> bool:
        """False for metrics such as `cost` and `fpr`."""
        return self._metric_choice.greater_is_better

    def _evaluate(self, dataset: DataFrame) -> float:
        metric = self._metric_choice
        classes, counts = self._count(dataset, make_two=True)
        try:
            bound = metric.bind(classes.with_positive(self.getPositiveLabel()))
        except OptionError as error:
            raise OptionError(f"{error} If these rows lack a class, set `classes`.") from None
        # By way of the merit, so that a custom metric without a value is the worst, and not 0.
        return float(bound.merit(counts)) * (1 if bound.greater_is_better else -1)

    def _count(self, frame: DataFrame, make_two: bool) -> tuple[Classes, Floats]:
        refuse_stream(frame, "evaluate")
        label = LabelInput.of(frame, self.getLabelCol())
        prediction = LabelInput.of(frame, self.getPredictionCol(), "prediction")
        types = {label.plain_type, prediction.plain_type}
        if len(types) > 1 and types != {"bigint", "double"}:
            raise DataError(
                f"The labels in {label.where} are of type {label.plain_type}, but the predictions "
                f"in {prediction.where} are of type {prediction.plain_type}. Make them one type."
            )
        weight = self.getWeightCol()
        rows = frame.select(
            label.values.alias("label"),
            prediction.values.alias("p"),
            weight_values(frame, weight).alias("w"),
        )
        subject = Subject(
            prediction.where,
            "The prediction is missing or NaN",
            "p IS NOT NULL",
            keys=("p",),
            most_cells=(MAX_CLASSES + 1) ** 2,
        )
        survey = Survey.of(rows, Passes(), subject, label.where, weight)
        predicted = distinct(survey.cells["p"])
        refuse_non_classes(survey.labels, label.where)
        refuse_non_classes(predicted, prediction.where)
        survey.skipped(self._skips)
        if not survey.labels:
            raise DataError(f"No row has a label in {label.where}.")

        classes = self._classes(label, (*survey.labels, *predicted), make_two)
        survey.skipped(self._skips, classes)
        cells, true = survey.counted(classes)
        decided, count = places(cells["p"], classes.labels), len(classes)
        if (decided < 0).any():
            raise DataError(
                f"Some predictions ({listing(distinct(cells['p'][decided < 0]))}) are not among "
                f"the classes ({listing(classes.labels)})."
            )
        if cells.empty:
            raise DataError("No valid row has a weight above 0, so there is nothing to count.")
        counts = tally(true * count + decided, cells["weight"], count**2)
        return classes, counts.reshape(count, count)

    def _classes(self, label: LabelInput, met: tuple[Label, ...], make_two: bool) -> Classes:
        seen = tuple(dict.fromkeys(met))
        if make_two and len(seen) == 1:  # a small fold may hold one of the two classes
            (only,), positive = seen, self.getPositiveLabel()
            if positive is not None and find(positive, seen) is None:
                seen = LabelColumn(label.where, seen).ordered_as([only, positive]).labels
            else:
                seen = (only, opposite(only))
        column = LabelColumn(label.where, seen, label.indexed)
        return column.ordered_as(self.getClasses()) if self.getClasses() else column.sorted()


def confusion_matrix(
    df: DataFrame,
    labelCol: str = "label",
    predictionCol: str = "prediction",
    weightCol: str | None = None,
    handleInvalid: str = "error",
) -> pd.DataFrame:
    """The (weighted) counts, with true classes down and predicted classes across."""
    classes, counts = ConfusionEvaluator(
        labelCol=labelCol,
        predictionCol=predictionCol,
        weightCol=weightCol,
        handleInvalid=handleInvalid,
    )._count(df, make_two=False)
    return pd.DataFrame(
        counts if weightCol else counts.astype(np.int64),
        index=pd.Index(classes.shown, name="true"),
        columns=pd.Index(classes.shown, name="predicted"),
    )
