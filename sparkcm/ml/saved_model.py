"""A model of raw columns, as users hold it: `sparkcm.load` and `sparkcm.train` give one."""

from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from os import PathLike
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray
from pyspark.ml import Transformer
from pyspark.sql import DataFrame

from sparkcm.core.errors import DataError, OptionError, suggestion
from sparkcm.core.metrics.base import Metric
from sparkcm.core.notices import warn
from sparkcm.engines.choice import is_on_spark
from sparkcm.engines.local.engine import LocalEngine
from sparkcm.engines.local.frames import as_arrow
from sparkcm.engines.local.rows import LocalRows
from sparkcm.engines.spark.hadoop import location_of
from sparkcm.engines.spark.mllib_scorer import MllibScorer
from sparkcm.engines.spark.session import start_session
from sparkcm.files.locations import LocalLocation, is_local
from sparkcm.ml.frames import spark_table, transformed
from sparkcm.ml.sources import retune_on, source_name, with_aliases
from sparkcm.options.option import Entry
from sparkcm.options.spec import options_of
from sparkcm.options.values import GROUP_COLUMNS
from sparkcm.pipeline import saving
from sparkcm.pipeline.baseline import Baseline
from sparkcm.pipeline.evaluate import evaluate
from sparkcm.pipeline.monitor import monitor
from sparkcm.pipeline.predict import watched
from sparkcm.pipeline.retune import retuning
from sparkcm.pipeline.steps.deciding import Decider, Outputs
from sparkcm.pipeline.steps.drift import Usual
from sparkcm.pipeline.steps.job import Job
from sparkcm.pipeline.steps.model import Model
from sparkcm.pipeline.steps.reasons import Reasons
from sparkcm.pipeline.task import task_of
from sparkcm.render.monitoring import Monitoring
from sparkcm.report import Report, notices_of
from sparkcm.rows import Table
from sparkcm.rule import Rule
from sparkcm.table.arrow_streams import is_spark_frame
from sparkcm.table.columns import FEATURES, OURS
from sparkcm.table.kernels import no_rows

Per = str | Sequence[str] | None


class SavedModel(Transformer):
    """A model that decides raw rows, whose columns may be typed or text and in any order.

    `predict`, `predict_proba`, `decide` and `evaluate` take a pandas frame, an Arrow table, a list
    of dicts, or one dict. They start no JVM, and many threads may call them at once. `transform`
    takes a Spark DataFrame, and adds `prediction`.

    An invalid row is a `SparkcmError`, unless `setHandleInvalid("skip")` was called or the model
    was trained with `skip_invalid`. A doubtful cell, such as a word among numbers, is a warning.
    So are inputs, or decision rates, that are far from those of training.

    Examples
    --------
    >>> sparkcm.load("model").predict([{"amount": 12.5, "shop": "web"}])  # doctest: +SKIP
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
        return self._with(prediction_col=value)

    def setHandleInvalid(self, value: str) -> "SavedModel":
        """Choose 'error', or 'skip' to give an invalid row a null prediction."""
        return self._with(handle_invalid=value)

    def setLimit(self, value: int | None, per: Per = None) -> "SavedModel":
        """Give `transform` the hard cap that `decide` describes."""
        return self._with(limit=value, per_col=_joined(per))

    def setBudget(self, value: float | None, per: Per = None) -> "SavedModel":
        """Give `transform` the hard cap on the spend that `decide` describes."""
        return self._with(budget=value, per_col=_joined(per))

    def setMetric(self, value: str | Metric) -> "SavedModel":
        """Choose what `evaluate` measures. A saved model keeps only a custom metric's name."""
        return self._with(metric=value)

    def predict(self, rows: Any) -> NDArray[Any]:
        """Return the label for each of the rows; None for one that was skipped.

        With several labels a row, each row gets a list; or a line of a matrix of 0 and 1, if the
        labels were such columns.
        """
        decider, batches = self._decided(rows)
        columns = [
            pa.concat_arrays(x) for x in zip(*map(decider.predictions, batches), strict=True)
        ]
        if len(columns) > 1:
            return (
                pa.table(columns, list(map(str, range(len(columns)))))
                .to_pandas(integer_object_nulls=True)
                .to_numpy()
            )
        if columns[0].null_count or pa.types.is_list(columns[0].type):
            return np.fromiter(columns[0].to_pylist(), object, len(columns[0]))
        return columns[0].to_numpy(zero_copy_only=False, writable=True)

    def predict_proba(self, rows: Any) -> NDArray[Any]:
        """Return a column for each of `rule.classes`; NaN for a row that was skipped."""
        decider, batches = self._decided(rows, probabilities=True)
        return np.concatenate([decider.probabilities(each) for each in batches])

    def decide(
        self,
        rows: Any,
        *,
        probabilities: bool = False,
        reasons: int = 0,
        limit: int | None = None,
        budget: float | None = None,
        per: Per = None,
    ) -> pd.DataFrame:
        """Return the columns that the `predict` command would add, under the index of a pandas
        frame.

        With `probabilities`, there is also a column `p_LABEL` for each class; and if the rule
        calibrates them, `calibrated_p_LABEL`, which its cut-offs are for. With `reasons=N`,
        `reason_1` to `reason_N` name the input columns that pushed most towards the decision and
        away from the next best; they are None once no further column pushed that way.

        A rule with review adds `review`. With `limit=K`, only the K of these rows that have most
        `gain` are reviewed, or called positive: in all, or for each value or day of column `per`.
        With `budget=X`, the rows that gain least get cheaper actions, until their spend fits.
        """
        if (limit, budget, per) != (None, None, None):
            capped = self._capped(limit, budget, per)
            return capped.decide(rows, probabilities=probabilities, reasons=reasons)
        explainer = task_of(self._model.spec).reasons(self._model, reasons)
        decider, batches = self._decided(rows, probabilities, explainer)
        outputs = Outputs.of(self._model, decider, probabilities)
        outputs = replace(outputs, reasons=explainer.names if explainer else ())
        frame = _with_nones(pa.Table.from_batches(outputs.add(decider, each) for each in batches))
        return frame.set_axis(rows.index) if isinstance(rows, pd.DataFrame) else frame

    def evaluate(
        self,
        dataset: Any,
        *,
        baseline: str | None = None,
        against: "SavedModel | str | PathLike[str] | None" = None,
        limit: int | None = None,
        budget: float | None = None,
        per: Per = None,
    ) -> Report:
        """Return the metric on labelled rows, beside the most probable class's.

        They may be on Spark.

        Parameters
        ----------
        dataset : rows with the label
        baseline : a column of decisions to compare with instead, such as today's policy's
        against : or another model, or its folder
        limit, budget, per : as in `decide`; each period's figures are then under `periods`

        Returns
        -------
        Report
            With the figures under `test`, and any changed decisions under `comparison`.
        """
        if baseline is not None and against is not None:
            raise OptionError("Give baseline or against, not both.")
        caps, other = (limit, budget, per), None
        model = (self if caps == (None, None, None) else self._capped(*caps))._model
        with self._table(dataset, "evaluate") as table:
            if isinstance(against, SavedModel):
                other = Baseline.of_model(table, against._model, "the other model", model)
            elif against is not None:
                name = f"the model '{against}'"
                other = Baseline.of_model(table, saving.load(against), name, model)
            elif baseline is not None:
                other = Baseline.of_column(table, baseline, model.schema, model.spec)
            return Report(evaluate(table, model, source_name(dataset), other))

    def monitor(self, rows: Any, by: str | None = None, every: str | None = None) -> Monitoring:
        """Follow the metric and the constraints over time, with or without labels.

        Parameters
        ----------
        rows : in memory or on Spark; the label column may be absent, or partly empty
        by : the column whose values are the periods; by default all rows are one period
        every : "day", "week" or "month", if `by` holds dates or times

        Returns
        -------
        Monitoring
            Print it, or show it in a notebook. `to_dict()` has the figures under `periods`.

        Raises
        ------
        SparkcmError
            If a column is missing, a row is invalid, or there are too many periods.

        Examples
        --------
        >>> sparkcm.load("model").monitor(frame, by="applied_at", every="month")  # doctest: +SKIP
        """
        with self._table(rows, "monitor") as table:
            return Monitoring(monitor(table, self._model, by, every, source_name(rows)))

    def retune(
        self,
        rows: Any,
        metric: str | Metric | None = None,
        *,
        threshold: float | None = None,
        test: Any = None,
        **options: Any,
    ) -> "SavedModel":
        """Return a model with the same learner, and a rule that is tuned again on these rows.

        Parameters
        ----------
        rows : labelled rows, as `sparkcm.train` takes them. Any that the learner was trained on
            are left out.
        metric, options : as in `sparkcm.train`, but for those of the learner. Those that are left
            out stay as they were.
        threshold : adopt this cut on the positive class's `predict_proba`, with no search
        test : like `rows`; by default a fifth of them, or all for a `threshold`

        Returns
        -------
        SavedModel
            Its `report` compares the new rule with this one on the test rows.

        Raises
        ------
        InfeasibleError
            If no rule meets the constraints.
        SparkcmError
            If an option or a row is invalid, or the rows are those of the training.

        Examples
        --------
        >>> sparkcm.load("model").retune(frame, constraints=["recall >= 0.9"])  # doctest: +SKIP
        """
        keywords, costs_file = with_aliases(options | {"metric": metric})
        known = {each.keyword: each for each in options_of(Entry.RETUNE)}
        for name in keywords.keys() - known:
            raise OptionError(f"retune has no option '{name}'.{suggestion(name, known)}")
        given = {
            known[key].name: known[key].type.from_keyword(value)
            for key, value in keywords.items()
            if value is not None
        }
        spec = retuning(self._model, given, threshold, test is not None)
        sources = source_name(rows), None if test is None else source_name(test)
        job = Job(spec, test is not None, None, *sources)
        model = retune_on(job, self._model, rows, test, costs_file)
        warn(notices_of(model.report) if model.report else ())
        return SavedModel(model)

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
        return transformed(dataset, self._model)

    def _capped(self, limit: int | None, budget: float | None, per: Per) -> "SavedModel":
        return SavedModel(self._model).setLimit(limit).setBudget(budget, per)

    def _table(self, rows: Any, verb: str) -> AbstractContextManager[Table]:
        if is_spark_frame(rows):
            return spark_table(rows, verb, self._model.spec)
        return nullcontext(LocalEngine().table_of(as_arrow(rows)))

    def _decided(
        self, rows: Any, probabilities: bool = False, reasons: Reasons | None = None
    ) -> tuple[Decider, list[pa.RecordBatch]]:
        """Return the decider, and at least one batch of the columns that its kernels add."""
        if is_spark_frame(rows):
            raise DataError("These rows are on Spark, so pass them to `transform`.")
        model = self._model
        if isinstance(rows, list | tuple) and not rows:
            rows = {name: [] for name in model.input_columns}
        cells = as_arrow(rows, None if model.spec.is_capped else model.input_columns)
        features = model.schema.encoder.features if model.schema.encoder else ()
        table = LocalEngine().table_of(cells, [x.column for x in features if x.kind == "date"])
        decider = task_of(model.spec).decider(model, table) if table.date_orders else self._decider
        decider = decider.with_probabilities() if probabilities else decider
        decided, outcome = watched(table, model, decider, self._usual, reasons)
        decided = decided.map(_only_decided)
        assert isinstance(decided, LocalRows)
        batches = list(decided.batches()) or [no_rows(decided.schema)]
        warn(outcome().notices)
        return decider, batches

    def _with(self, **options: Any) -> "SavedModel":
        self._hold(replace(self._model, spec=replace(self._model.spec, **options)))
        return self

    def _hold(self, model: Model) -> None:
        self._model, self._usual = model, Usual.of(model)
        self._decider = task_of(model.spec).decider(model, None)


def _with_nones(table: pa.Table) -> pd.DataFrame:
    """Convert to pandas. Absent text is None, as JSON needs, where pandas 3 would have NaN."""
    frame = table.to_pandas(integer_object_nulls=True)
    for name, column in zip(table.column_names, table.columns, strict=True):
        if column.type == pa.string():
            frame[name] = pd.Series(column.to_numpy(), dtype=object)
    return frame


def _joined(per: Per) -> str | None:
    return None if per is None else str(GROUP_COLUMNS.from_keyword(per))


def _only_decided(batch: pa.RecordBatch) -> pa.RecordBatch:
    return batch.select([x for x in batch.schema.names if x.startswith(OURS) and x != FEATURES])


def model_of(saved: SavedModel) -> Model:
    """Unwrap a user's model, for the adapters."""
    return saved._model


def open_model(path: str | PathLike[str]) -> SavedModel:
    """Open a model's folder, as `sparkcm.load` describes."""
    model = saving.load(path)
    if isinstance(model.scorer, MllibScorer) and is_on_spark():
        model.scorer.models()  # now, while the folder is sure to be the one that was checked
    return SavedModel(model)
