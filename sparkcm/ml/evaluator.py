"""Judge a column of predictions, wherever it came from."""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from pyspark.ml.evaluation import Evaluator
from pyspark.sql import DataFrame

from sparkcm.core.arrays import Floats
from sparkcm.core.errors import OptionError
from sparkcm.core.labels import Classes
from sparkcm.core.metrics.catalogue import choose_metric
from sparkcm.core.metrics.label_sets import choose_set_metric
from sparkcm.engines.local.engine import LocalEngine
from sparkcm.engines.local.frames import as_arrow
from sparkcm.engines.spark.passes import Passes
from sparkcm.engines.spark.typed_sql import label_values, survey_in_sql, weight_values
from sparkcm.ml.frames import spark_table
from sparkcm.ml.params import OptionParams, spec_of, with_params
from sparkcm.ml.persistence import Persistent
from sparkcm.options.option import Entry
from sparkcm.options.spec import Spec
from sparkcm.pipeline.label_sets.predictions import value_of_sets
from sparkcm.pipeline.one_label.confusion import MOST_PAIRS, confusion, with_predictions
from sparkcm.pipeline.steps.inputs import indexed_by
from sparkcm.pipeline.task import holds_sets
from sparkcm.rows import Table
from sparkcm.table.arrow_streams import is_spark_frame
from sparkcm.table.columns import DECISION, LABEL
from sparkcm.table.kernels import no_rows
from sparkcm.table.survey import survey_cells


@with_params(Entry.EVALUATOR)
class ConfusionEvaluator(Evaluator, OptionParams, Persistent):
    """Compute any metric of a prediction column, alone or in `CrossValidator`.

    Only `metric` is required.

    Parameters
    ----------
    **params

    Examples
    --------
    >>> ConfusionEvaluator(metric="gmean").evaluate(model.transform(test))  # doctest: +SKIP
    """

    def __init__(self, **params: Any) -> None:
        super().__init__()
        self.setParams(**params)

    def isLargerBetter(self) -> bool:
        """Return False for metrics such as `cost` and `fpr`, where lower is better."""
        spec = spec_of(self)
        choose = choose_set_metric if spec.asks_for_sets else choose_metric
        return choose(spec.metric, spec.costs).greater_is_better

    def _evaluate(self, dataset: DataFrame) -> float:
        spec = spec_of(self)
        if (value := _value_of_sets(dataset, spec)) is not None:
            return value
        metric = choose_metric(spec.metric, spec.costs)
        classes, counts = _counted(dataset, spec, make_two=True)
        try:
            bound = metric.bind(classes.with_positive(spec.positive_label))
        except OptionError as error:
            raise OptionError(f"{error} If these rows lack a class, set `classes`.") from None
        # By way of the merit, so that a custom metric without a value is the worst, and not 0.
        return float(bound.merit(counts)) * (1 if bound.greater_is_better else -1)


def confusion_matrix(
    df: Any,
    labelCol: str = "label",
    predictionCol: str = "prediction",
    weightCol: str | None = None,
    handleInvalid: str = "error",
) -> pd.DataFrame:
    """Count the rows by their true and their predicted class.

    Parameters
    ----------
    df : a Spark DataFrame; or a pandas frame, an Arrow table or a list of dicts, which need no JVM
    labelCol, predictionCol : columns of one type: numbers, strings or booleans
    weightCol : the column of how many rows each row stands for
    handleInvalid : "error", or "skip" to leave out rows with a missing value

    Returns
    -------
    pandas.DataFrame
        With true classes down and predicted classes across.

    Raises
    ------
    SparkcmError
        If a column is missing, or a row is invalid.

    Examples
    --------
    >>> confusion_matrix([{"label": "a", "prediction": "b"}]).to_numpy().tolist()
    [[0, 1], [0, 0]]
    """
    spec = Spec(
        learns=False,
        label_col=labelCol,
        prediction_col=predictionCol,
        weight_col=weightCol,
        handle_invalid=handleInvalid,
    )
    classes, counts = _counted(df, spec, make_two=False)
    return pd.DataFrame(
        counts if weightCol else counts.astype(np.int64),
        index=pd.Index(classes.shown, name="true"),
        columns=pd.Index(classes.shown, name="predicted"),
    )


def _value_of_sets(rows: Any, spec: Spec) -> float | None:
    """Return the metric of a Spark frame or of rows in memory; None if each row has one class."""
    if is_spark_frame(rows):
        with spark_table(rows, "evaluate", spec) as table:
            return value_of_sets(table, spec) if holds_sets(table, spec) else None
    wanted = None if spec.asks_for_sets else [spec.label_col]
    if not holds_sets(Table(LocalEngine().rows_of(as_arrow(rows, wanted))), spec):
        return None
    return value_of_sets(Table(LocalEngine().rows_of(as_arrow(rows))), spec)


def _counted(rows: Any, spec: Spec, make_two: bool) -> tuple[Classes, Floats]:
    if not is_spark_frame(rows):
        wanted = filter(None, (spec.label_col, spec.prediction_col, spec.weight_col))
        typed = LocalEngine().rows_of(as_arrow(rows, wanted)).map(partial(with_predictions, spec))
        return confusion(typed.reduce(survey_cells(MOST_PAIRS)), spec, None, make_two)
    with spark_table(rows, "evaluate", spec) as table:
        types = with_predictions(spec, no_rows(table.rows.schema)).schema
        frame = rows.select(
            label_values(spec.label_col, types.field(LABEL).type).alias("label"),
            label_values(spec.prediction_col, types.field(DECISION).type).alias("decision"),
            weight_values(spec.weight_col).alias("w"),
        )
        cells = survey_in_sql(frame, "decision IS NOT NULL", "0", ["decision"], [], True)
        pairs = Passes().fetch(cells, "count the predictions", MOST_PAIRS)
        return confusion(pairs, spec, indexed_by(table, spec.label_col), make_two)
