"""A model of raw columns, as users hold it: `sparkcm.load` and `sparkcm.train` give one."""

from dataclasses import replace
from os import PathLike
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray
from pyspark.ml import Transformer
from pyspark.sql import DataFrame

from sparkcm.core.errors import DataError, OptionError
from sparkcm.core.metrics.base import Metric
from sparkcm.core.notices import warn
from sparkcm.core.reports.report import Report
from sparkcm.core.rules.rule import Rule
from sparkcm.engines.choice import is_on_spark
from sparkcm.engines.local.engine import LocalEngine
from sparkcm.engines.local.frames import as_arrow, is_spark_frame
from sparkcm.engines.local.rows import LocalRows
from sparkcm.engines.rows import Table
from sparkcm.engines.spark.hadoop import location_of
from sparkcm.engines.spark.mllib_scorer import MllibScorer
from sparkcm.engines.spark.session import start_session
from sparkcm.files.locations import LocalLocation, is_local
from sparkcm.ml.frames import spark_table, transformed
from sparkcm.pipeline import saving
from sparkcm.pipeline.evaluate import evaluate
from sparkcm.pipeline.model import Model
from sparkcm.pipeline.predict import decider_of, outputs_of, watched
from sparkcm.table.columns import DECISION, SCORES
from sparkcm.table.kernels import no_rows


class SavedModel(Transformer):
    """Decides raw rows, whose columns may be typed or text and in any order.

    `predict`, `predict_proba`, `decide` and `evaluate` take a pandas frame, an Arrow table, a list
    of dicts, or one dict. They start no JVM, and many threads may call them at once. `transform`
    takes a Spark DataFrame, and adds `prediction`.

    An invalid row is a `SparkcmError`, unless `setHandleInvalid("skip")` was called or the model
    was trained with `skip_invalid`. A doubtful cell, such as a word among numbers, is a warning.

    Examples
    --------
    >>> load("model").predict([{"amount": 12.5, "shop": "web"}])  # doctest: +SKIP
    array(['ok'], dtype=object)
    """

    def __init__(self, model: Model) -> None:
        super().__init__()
        self._hold(model)

    @property
    def rule(self) -> Rule:
        """The decision rule."""
        return Rule(self._model.policy, self.report)

    @property
    def report(self) -> Report:
        """The figures of the run that made the model."""
        assert self._model.report is not None
        return Report(self._model.report)

    def setPredictionCol(self, value: str) -> "SavedModel":
        """Name the column that `transform` and `decide` add."""
        if not isinstance(value, str) or not value:
            raise OptionError(f"predictionCol must be a name, not {value!r}.")
        return self._with(prediction_col=value)

    def setHandleInvalid(self, value: str) -> "SavedModel":
        """'error', or 'skip' to give an invalid row a null prediction."""
        _ = replace(self._model.spec, handle_invalid=value).skip
        return self._with(handle_invalid=value)

    def setMetric(self, value: str | Metric) -> "SavedModel":
        """Choose what `evaluate` measures. A saved model keeps only a custom metric's name."""
        return self._with(metric=value)

    def predict(self, rows: Any) -> NDArray[Any]:
        """The label for each of the rows; None for one that was skipped."""
        decided = [self._decider.predictions(each) for each in self._decided(rows)]
        labels = decided[0] if len(decided) == 1 else pa.concat_arrays(decided)
        if labels.null_count:
            return np.array(labels.to_pylist(), dtype=object)
        return labels.to_numpy(zero_copy_only=False, writable=True)

    def predict_proba(self, rows: Any) -> NDArray[Any]:
        """A column for each of `rule.classes`; NaN for a row that was skipped."""
        return np.concatenate([self._decider.probabilities(each) for each in self._decided(rows)])

    def decide(self, rows: Any, *, probabilities: bool = False) -> pd.DataFrame:
        """The columns that the `predict` command would add, under the index of a pandas frame.

        With `probabilities`, there is also a column `p_LABEL` for each class.
        """
        outputs = outputs_of(self._model, probabilities)
        batches = [outputs.add(self._decider, each) for each in self._decided(rows)]
        frame = pa.Table.from_batches(batches).to_pandas(integer_object_nulls=True)
        return frame.set_axis(rows.index) if isinstance(rows, pd.DataFrame) else frame

    def evaluate(self, dataset: Any) -> Report:
        """The metric on labelled rows, beside the most probable class's. They may be on Spark."""
        model = self._model
        if not is_spark_frame(dataset):
            return Report(evaluate(Table(LocalEngine().rows_of(as_arrow(dataset))), model))
        with spark_table(dataset, "evaluate", model.spec) as table:
            return Report(evaluate(table, model))

    def save(self, path: str | PathLike[str], *, overwrite: bool = False) -> None:
        """Write the folder that `sparkcm.load` and the commands open.

        Parameters
        ----------
        path : a local path, or a URI that Spark reaches
        overwrite : whether to replace a model that is there; nothing else is ever replaced

        Raises
        ------
        SparkcmError
            If something is in the way, or the folder cannot be written. The old model stays whole.
        """
        name = str(path)
        is_here = is_local(name) and not is_on_spark()
        target = LocalLocation.of(name) if is_here else location_of(start_session(), name)
        saving.save(self._model, target, overwrite)

    def _transform(self, dataset: DataFrame) -> DataFrame:
        return transformed(dataset, self._model, outputs_of(self._model, probabilities=False))

    def _decided(self, rows: Any) -> list[pa.RecordBatch]:
        """At least one batch, of `SCORES` and `DECISION`."""
        if is_spark_frame(rows):
            raise DataError("These rows are on Spark, so pass them to `transform`.")
        model = self._model
        if isinstance(rows, list | tuple) and not rows:
            rows = {name: [] for name in model.input_columns}
        table = Table(LocalEngine().rows_of(as_arrow(rows, model.input_columns)))
        decided, outcome = watched(table, model, self._decider)
        assert isinstance(decided, LocalRows)
        decided = decided.select([SCORES, DECISION])
        batches = list(decided.batches()) or [no_rows(decided.schema)]
        warn(outcome().notices)
        return batches

    def _with(self, **options: Any) -> "SavedModel":
        self._hold(replace(self._model, spec=replace(self._model.spec, **options)))
        return self

    def _hold(self, model: Model) -> None:
        self._model, self._decider = model, decider_of(model)


def load(path: str | PathLike[str]) -> SavedModel:
    """Open a model. That starts no JVM, unless the folder is on a file system of Spark's.

    Parameters
    ----------
    path : the folder that `sparkcm train`, `tune` or `stream`, or a model's `save`, wrote

    Returns
    -------
    SavedModel
        With `predict`, `predict_proba`, `decide`, `evaluate`, `transform`, `rule` and `report`.

    Raises
    ------
    SparkcmError
        If a file is missing, damaged, or from a later release. The message names it.

    Examples
    --------
    >>> load("model").decide(frame)  # doctest: +SKIP
    """
    model = saving.load(path)
    if isinstance(model.scorer, MllibScorer) and is_on_spark():
        model.scorer.models()  # now, while the folder is sure to be the one that was checked
    return SavedModel(model)
