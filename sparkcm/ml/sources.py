"""Whatever a user passes as rows: a path, rows in memory, or a Spark DataFrame."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from os import PathLike
from typing import Any

import pandas as pd

from sparkcm.core.notices import warn
from sparkcm.core.runtime.limits import DRIVER_ROWS
from sparkcm.core.runtime.progress import log
from sparkcm.engines.choice import choose_engine
from sparkcm.engines.local.engine import LocalEngine
from sparkcm.engines.local.frames import as_arrow, is_spark_frame
from sparkcm.engines.reading import read_table
from sparkcm.engines.spark.engine import SparkEngine
from sparkcm.engines.spark.session import start_session
from sparkcm.files.formats import ReadOptions
from sparkcm.ml.frames import require_batch
from sparkcm.pipeline.costs import read_costs
from sparkcm.pipeline.steps.job import Job, ReadTable, read_options
from sparkcm.pipeline.steps.model import Model
from sparkcm.pipeline.train import train
from sparkcm.rows import Table
from sparkcm.table.dates import date_orders


def train_on(job: Job, data: Any, test: Any, costs_file: str | None) -> Model:
    """Run the job on the engine that suits its sources."""
    spec, sources = job.spec, [each for each in (data, test) if each is not None]
    with _engine_for(spec.engine, job, sources, costs_file) as engine:

        def reader(source: Any) -> ReadTable:
            return lambda mark: _table(engine, source, read_options(spec, mark))

        if costs_file:
            job = replace(
                job, spec=replace(spec, costs=read_costs(engine, costs_file, spec.decimal))
            )
        return train(job, reader(data), None if test is None else reader(test), warn)


def source_name(rows: object) -> str:
    """Say where these rows came from, for a report."""
    if isinstance(rows, str | PathLike):
        return str(rows)
    if is_spark_frame(rows):
        return "a Spark DataFrame"
    return "a pandas frame" if isinstance(rows, pd.DataFrame) else "rows in memory"


@contextmanager
def _engine_for(
    asked: str, job: Job, sources: list[Any], costs_file: str | None
) -> Iterator[LocalEngine | SparkEngine]:
    paths = [str(each) for each in sources if isinstance(each, str | PathLike)]
    frames = list(filter(is_spark_frame, sources))
    spark_only = "A Spark DataFrame" if frames else job.spark_only
    choice = choose_engine(asked, paths, filter(None, [costs_file]), spark_only)
    if choice.name == "local" or (asked == "auto" and not (paths or spark_only or choice.reason)):
        yield LocalEngine()
        return
    if choice.reason:
        log.info(choice.reason)
    with SparkEngine(frames[0].sparkSession if frames else start_session(), DRIVER_ROWS) as spark:
        yield spark


def _table(engine: LocalEngine | SparkEngine, source: Any, options: ReadOptions) -> Table:
    if isinstance(source, str | PathLike):
        return read_table(engine, str(source), options)
    if isinstance(engine, SparkEngine) and is_spark_frame(source):
        table = engine.table_of(require_batch(source, "train"))
    else:
        cells = as_arrow(source)
        table = Table(engine.rows_of(cells), date_orders=date_orders(cells))
    return replace(table, decimal=options.decimal)
