"""What the commands share in opening their engine, their data and their model."""

from argparse import Namespace
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from sparkcm.cli.terminal import Terminal
from sparkcm.core.runtime.limits import DRIVER_ROWS
from sparkcm.core.runtime.progress import log
from sparkcm.engines.choice import choose_engine
from sparkcm.engines.local.engine import LocalEngine
from sparkcm.engines.reading import read_table
from sparkcm.options.option import Entry
from sparkcm.options.spec import Spec, options_of
from sparkcm.pipeline import saving
from sparkcm.pipeline.steps.job import read_options
from sparkcm.pipeline.steps.model import Model
from sparkcm.rows import Engine, Table

_SMALL_BYTES = 32 << 20


@contextmanager
def open_engine(
    args: Namespace,
    terminal: Terminal,
    data: Sequence[str | None],
    others: Sequence[str | None] = (),
    spark_only: str | None = None,
) -> Iterator[Engine]:
    """Start the engine that `choose_engine` picks. PySpark is imported only if that is Spark."""
    choice = choose_engine(args.engine, [*filter(None, data)], filter(None, others), spark_only)
    if choice.name == "local":
        yield LocalEngine()
        return
    from sparkcm.engines.spark.engine import SparkEngine
    from sparkcm.engines.spark.session import command_session

    if choice.reason:
        log.info(choice.reason)
    is_small = args.command == "demo" or 0 < (choice.size or 0) < _SMALL_BYTES
    with (
        command_session(args.verbose, is_small, terminal.redirect, choice.is_text) as spark,
        SparkEngine(spark, DRIVER_ROWS) as engine,
    ):
        yield engine


@contextmanager
def open_model(
    args: Namespace, terminal: Terminal, paths: Sequence[str | None], beside: Model | None = None
) -> Iterator[tuple[Model, Engine]]:
    """Open the model under this command's options, whatever the training run's were.

    The engine must also reach the other `paths`, and run any model `beside` this one.
    """
    model = saving.load(args.model) if Path(args.model).is_dir() else None
    spark_only = (model.spark_only if model else None) or (beside.spark_only if beside else None)
    with open_engine(args, terminal, [args.data], [args.model, *paths], spark_only) as engine:
        model = model or saving.load(args.model)
        yield replace(model, spec=replace(model.spec, **options_in(args))), engine


def options_in(args: Namespace) -> dict[str, Any]:
    """Return every option of the command, by its field of `Spec`. None stands for the default."""
    flags, options = vars(args), options_of(Entry[args.command.upper()])
    values = {x.name: None if flags[x.flag] is False else flags[x.flag] for x in options}
    return values | {"handle_invalid": "skip" if args.skip_invalid else None}


def read(
    engine: Engine, source: str, spec: Spec, usual_decimal: str | None, within: str | None = None
) -> Table:
    """Open the rows at `source`. The `usual_decimal` mark is the training file's."""
    return read_table(engine, source, read_options(spec, usual_decimal, within))
