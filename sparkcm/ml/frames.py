"""A user's Spark DataFrame on its way into the pipeline, and out of it with its decisions."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial

import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from sparkcm.core.errors import DataError
from sparkcm.engines.spark import rule_column, typed_sql
from sparkcm.engines.spark.engine import SparkEngine
from sparkcm.engines.spark.extension import Extension
from sparkcm.engines.spark.rows import SparkRows
from sparkcm.engines.spark.sql import pick
from sparkcm.engines.spark_types import arrow_schema, spark_schema
from sparkcm.options.spec import Spec
from sparkcm.pipeline.one_label.limit import cap_of
from sparkcm.pipeline.steps.deciding import Decider, Outputs, decided
from sparkcm.pipeline.steps.model import Model
from sparkcm.pipeline.task import task_of
from sparkcm.rows import Table
from sparkcm.table.arrow_streams import is_spark_frame
from sparkcm.table.columns import DECISION, GROUP, OURS, SCORES, positions
from sparkcm.table.kernels import no_rows
from sparkcm.table.scores import is_one_score


@contextmanager
def spark_table(frame: DataFrame, verb: str, spec: Spec) -> Iterator[Table]:
    require_batch(frame, verb)
    with SparkEngine(frame.sparkSession, spec.driver_rows()) as engine:
        yield engine.table_of(frame)


def require_batch(frame: DataFrame, verb: str) -> DataFrame:
    _require_frame(frame, verb)
    if frame.isStreaming:
        raise DataError(f"`{verb}` needs all its rows at once, and this frame is a stream.")
    return frame


def _require_frame(frame: object, verb: str) -> None:
    if not is_spark_frame(frame):
        raise DataError(
            f"`{verb}` takes a Spark DataFrame, not {type(frame).__name__}. For NumPy or pandas "
            "data, use sparkcm.tune, or sparkcm.train and its model's `predict`."
        )


def transformed(frame: DataFrame, model: Model, probability_col: str | None = None) -> DataFrame:
    """Add the decisions lazily, so an invalid row fails the job that reaches it, unless skipped."""
    _require_frame(frame, "transform")
    model = replace(model, schema=model.schema.for_columns(frame.columns))
    decider, schema = task_of(model.spec).decider(model, None), arrow_schema(frame.schema)
    decider = decider.with_probabilities() if probability_col else decider
    outputs = replace(
        Outputs.of(model, decider, probabilities=False), probability_vector=probability_col
    )
    outputs.require_free(frame.columns)
    typed = decider.read(no_rows(schema))  # a missing or mistyped column shows now
    needs_kernel = model.scorer or decider.schema.needs_parsing(schema, labelled=False)
    if model.spec.is_capped or model.spec.per_col:
        result = _under_cap(
            require_batch(frame, "transform with a limit or a budget"), model, decider, outputs
        )
    elif needs_kernel or not rule_column.is_small(model.policy):
        inputs = (frame.columns[at] for at in positions(frame.columns, model.input_columns, "id"))
        rows = decided(Extension(frame, tuple(inputs)), model, decider)
        rows = rows if model.spec.skip else rows.map(decider.refuse_invalid)
        result = rows.map(partial(outputs.add, decider)).frame()
    else:
        groups = typed[GROUP].type if model.policy.groups else None
        result = _in_sql(frame, decider, is_one_score(typed[SCORES].type), groups, model.spec.skip)
        kind = spark_schema(pa.schema({"label": decider.labels.type}))[0].dataType
        labels = F.expr(pick(model.policy.classes.labels, DECISION)).cast(kind)
        result = result.withColumn(model.spec.prediction_col, labels)
    result = result.drop(*(name for name in result.columns if name.startswith(OURS)))
    return _with_class_names(result, model.spec.prediction_col, model)


def _under_cap(frame: DataFrame, model: Model, decider: Decider, outputs: Outputs) -> DataFrame:
    """Decide under a cap. Rows are ranked together, so all their columns go through kernels."""
    table = SparkEngine(frame.sparkSession, 0).table_of(frame)
    cap = cap_of(table, model)
    assert cap is not None
    rows = decided(table.rows, model, decider)
    rows = rows if model.spec.skip else rows.map(decider.refuse_invalid)
    capped = cap.capped(rows).map(partial(outputs.add, decider))
    assert isinstance(capped, SparkRows)
    return capped.frame()


def _in_sql(
    frame: DataFrame, decider: Decider, one_score: bool, groups: pa.DataType | None, skip: bool
) -> DataFrame:
    schema = decider.schema
    frame = frame.withColumn(SCORES, typed_sql.score_values(frame, schema.scores))
    if schema.group and groups is not None:
        frame = frame.withColumn(GROUP, typed_sql.label_values(schema.group.column, groups))
    refusals = None if skip else decider.refusals
    return rule_column.with_decisions(frame, decider.policy, one_score, refusals)


def _with_class_names(frame: DataFrame, name: str, model: Model) -> DataFrame:
    """Add the classes' names as metadata, so that `IndexToString` works on the predictions."""
    classes = model.policy.decisions
    if not classes.names:
        return frame
    by_index = [each for _, each in sorted(zip(classes.labels, classes.names, strict=True))]
    # Over Connect `withColumn` drops metadata, and `withMetadata` splits a name at dots.
    plain = frame.withColumnRenamed(name, DECISION)
    marked = plain.withMetadata(DECISION, {"ml_attr": {"type": "nominal", "vals": by_index}})
    return marked.withColumnRenamed(DECISION, name)
