"""The stages' fit, which takes a DataFrame's columns as they are."""

from dataclasses import replace
from functools import partial

from sparkcm.core.notices import Notice
from sparkcm.core.runtime.progress import Clock
from sparkcm.options.spec import Spec
from sparkcm.pipeline.steps.inputs import narrowed
from sparkcm.pipeline.steps.job import Fitting
from sparkcm.pipeline.steps.model import Model, typed_schema
from sparkcm.pipeline.steps.times import with_times
from sparkcm.pipeline.task import for_table, task_of
from sparkcm.rows import Table
from sparkcm.table.keys import with_keys


def fit_typed(table: Table, spec: Spec) -> Model:
    """Learn if need be, and tune. The model's report has the figures of the tuning rows."""
    spec, clock, notices = for_table(spec, table), Clock(), list[Notice]()
    task, schema = task_of(spec), typed_schema(spec).for_columns(table.rows.schema.names)
    label = task.typed_labels(table, spec, schema.inputs, notices)
    schema = replace(schema, label=label, id=spec.id_col, amounts=spec.goal.columns())
    table = narrowed(table, schema, time=spec.time_col)
    fitting = Fitting(table, schema, spec, clock)
    if spec.learns:
        rows = table.rows.map(partial(with_keys, schema.inputs, spec.id_col, "."))
        rows = rows.map(partial(with_times, spec.time_col, True)) if spec.time_col else rows
        with clock.stage("read", "Reading the training rows"):
            rows = rows.map(schema.read_labelled).cache()
        model, account = task.learn(fitting, rows)
    else:
        model, account = task.tune(fitting)
    account = replace(account, notices=(*account.notices, *notices), seconds=clock.seconds)
    return replace(model, report=account.report())
