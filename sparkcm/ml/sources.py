"""Whatever a user passes as rows: a path, rows in memory, or a Spark DataFrame."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from os import PathLike
from typing import Any

import pandas as pd

from sparkcm.core.errors import OptionError
from sparkcm.core.notices import warn
from sparkcm.core.runtime.limits import DRIVER_ROWS
from sparkcm.core.runtime.progress import log
from sparkcm.engines.choice import choose_engine
from sparkcm.engines.local.engine import LocalEngine
from sparkcm.engines.local.frames import as_arrow
from sparkcm.engines.reading import read_table
from sparkcm.engines.spark.engine import SparkEngine
from sparkcm.engines.spark.session import start_session
from sparkcm.files.formats import ReadOptions
from sparkcm.ml.frames import require_batch
from sparkcm.options.spec import Spec
from sparkcm.pipeline.costs import read_costs
from sparkcm.pipeline.retune import retune
from sparkcm.pipeline.steps.job import Job, ReadTable, read_options
from sparkcm.pipeline.steps.model import Model
from sparkcm.pipeline.train import train
from sparkcm.rows import Table
from sparkcm.table.arrow_streams import is_arrow_frame, is_spark_frame
from sparkcm.table.dates import date_orders


def train_on(job: Job, data: Any, test: Any, costs_file: str | None) -> Model:
    """Run the job on the engine that suits its sources."""
    with _opened(job.spec, job.spark_only, data, test, costs_file) as (spec, rows, others):
        return train(replace(job, spec=spec), rows, others, warn)


def retune_on(job: Job, model: Model, data: Any, test: Any, costs_file: str | None) -> Model:
    """Do the same for a job that retunes this model."""
    with _opened(job.spec, model.spark_only, data, test, costs_file) as (spec, rows, others):
        return retune(replace(job, spec=spec), model, rows, others, warn)


@contextmanager
def _opened(
    spec: Spec, spark_only: str | None, data: Any, test: Any, costs_file: str | None
) -> Iterator[tuple[Spec, ReadTable, ReadTable | None]]:
    """Yield the options with the costs of any file, and the readers of the rows."""
    sources = [each for each in (data, test) if each is not None]
    with _engine_for(spec.engine, spark_only, sources, costs_file) as engine:

        def reader(source: Any) -> ReadTable:
            source = as_arrow(source) if is_arrow_frame(source) else source  # it may read only once
            return lambda mark: _table(engine, source, read_options(spec, mark))

        if costs_file:
            spec = replace(spec, costs=read_costs(engine, costs_file, spec.decimal))
        yield spec, reader(data), None if test is None else reader(test)


def with_aliases(keywords: Mapping[str, Any]) -> tuple[dict[str, Any], str | None]:
    """Return keywords under the options' own names, and the path of any file of costs."""
    positive, costs = keywords.get("positive"), keywords.get("costs")
    if positive is not None and keywords.get("positive_label") is not None:
        raise OptionError("positive and positive_label are one option. Give one of them.")
    costs_file = str(costs) if isinstance(costs, str | PathLike) else None
    own = {key: x for key, x in keywords.items() if key not in ("positive", "skip_invalid")}
    own |= {} if positive is None else {"positive_label": positive}
    own |= {"handle_invalid": "skip"} if keywords.get("skip_invalid") else {}
    return own | ({"costs": {}} if costs_file else {}), costs_file


def source_name(rows: object) -> str:
    """Say where these rows came from, for a report."""
    if isinstance(rows, str | PathLike):
        return str(rows)
    if is_spark_frame(rows):
        return "a Spark DataFrame"
    return "a pandas frame" if isinstance(rows, pd.DataFrame) else "rows in memory"


@contextmanager
def _engine_for(
    asked: str, spark_only: str | None, sources: list[Any], costs_file: str | None
) -> Iterator[LocalEngine | SparkEngine]:
    paths = [str(each) for each in sources if isinstance(each, str | PathLike)]
    frames = list(filter(is_spark_frame, sources))
    spark_only = "A Spark DataFrame" if frames else spark_only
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
