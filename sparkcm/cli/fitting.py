"""The job that `train` and `tune` share: read, split, fit, test, save and report."""

from argparse import Namespace
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from sparkcm.cli.reading import handle_invalid, read
from sparkcm.cli.terminal import Terminal
from sparkcm.cli.verdict import require_constraints
from sparkcm.core.errors import DataError, SparkcmError, counted
from sparkcm.core.labels import Classes, refuse_non_classes, refuse_one_class
from sparkcm.core.notices import Notice
from sparkcm.core.progress import Clock, log
from sparkcm.engine.columns import column, field, unused_name
from sparkcm.engine.hashing import TEST
from sparkcm.engine.inputs import LabelInput, weight_values
from sparkcm.engine.passes import IN_MEMORY, ON_DISK, Passes
from sparkcm.engine.splits import Placing, id_key
from sparkcm.engine.survey import Subject, Survey
from sparkcm.io.costs import read_costs
from sparkcm.io.intake import Intake, input_columns
from sparkcm.io.model_folder import SavedModel
from sparkcm.io.outputs import check_target, staged_folder
from sparkcm.io.splitting import content_key, split, split_by_time
from sparkcm.io.tables import Table
from sparkcm.io.values import LabelType
from sparkcm.ml.decider import Decider


@dataclass(frozen=True)
class Rows:
    """Labelled rows to fit on, and what was settled in reading them."""

    table: Table
    inputs: list[str]
    intake: Intake
    classes: Classes
    params: dict[str, Any]  # for either stage
    timeless: int  # rows that were skipped for want of a time


Fit = Callable[[Rows], tuple[Intake, Decider]]


def run_fit(
    spark: SparkSession,
    args: Namespace,
    terminal: Terminal,
    choose_inputs: Callable[[DataFrame], list[str]],
    fit: Fit,
    default_test_share: float,
) -> None:
    clock = Clock()
    sources = [each for each in (args.data, args.test, args.costs, args.config) if each]
    check_target(spark, args.out, args.overwrite, sources)
    share = default_test_share if args.test_fraction is None else args.test_fraction
    with Passes() as passes:
        with clock.stage("read", f"Reading {args.data}"):
            rows, test = _prepare(
                spark, args, choose_inputs, 0 if args.test or args.time else share, passes
            )
        try:
            intake, stage = fit(rows)
        except SparkcmError:
            terminal.warn(_reading_notices(rows, rows.intake))  # one of them may be the cause
            raise
        assert stage.report is not None
        report = stage.report._amended(
            _reading_notices(rows, intake),
            rows.timeless,
            features=intake.encoder and intake.encoder.columns,
        )
        if test is not None:
            with clock.stage("test", "Reading the test rows"):
                tested = SavedModel(intake, stage, report)._evaluated(test)
            notices = [*test.notices, *tested._notices]
            report = report._amended(
                notices, tested._data["skipped_rows"], test=tested._data["test"]
            )
    seconds = clock.seconds
    seconds["read"] += report._data["diagnostics"]["seconds"].get("read", 0)
    model = SavedModel(intake, stage, report._amended(seconds=seconds, command=args.line))
    if args.require_constraints:
        require_constraints(model.report, terminal, args.json, " Nothing was saved.")
    log.info("Saving to %s", args.out)
    with staged_folder(spark, args.out, args.overwrite, sources) as folder:
        model._write(spark, folder)
    terminal.report(model.report, args.json)


def _prepare(
    spark: SparkSession,
    args: Namespace,
    choose_inputs: Callable[[DataFrame], list[str]],
    test_share: float,
    passes: Passes,
) -> tuple[Rows, Table | None]:
    params = _params(spark, args)
    table = read(spark, args.data, args)
    for role in ("label", "weight", "id", "group", "time"):
        if name := getattr(args, role):
            field(table.frame, name, role)
    inputs = choose_inputs(table.frame)
    key = unused_name("key", table.frame.columns)
    keys = content_key(table, inputs) if test_share else F.lit(0)
    keys = id_key(table.frame, args.id, keys) if args.id else keys
    table = replace(table, frame=_spread(table).withColumn(key, keys))
    if table.format in ("csv", "json", "libsvm") or test_share:  # too slow to work out twice
        level = ON_DISK if table.format == "libsvm" else IN_MEMORY  # the learner needs the heap
        table = replace(table, frame=passes.keep(table.frame, level))

    group = LabelType.fit(table, args.group, "group") if args.group else None
    intake = Intake(LabelType.fit(table, args.label), args.weight, table.decimal, group=group)
    table = intake.labelled(table)
    survey = _survey_labels(table, args, passes)
    survey.skipped(args.skip_invalid)
    refuse_non_classes(survey.labels, survey.label_where, survey.rows)
    refuse_one_class(survey.labels, survey.label_where)
    labels = survey.labels
    if table.format == "libsvm" and all(float(label).is_integer() for label in labels):
        intake = replace(intake, label=LabelType(intake.label.column, "long"))
        table, labels = intake.labelled(table), tuple(map(int, labels))
    classes, test, timeless = Classes(labels), None, 0
    if test_share:
        weights = weight_values(table.frame, args.weight)
        placing = Placing(column(key), bool(args.id), column(args.label), weights, args.seed, TEST)
        table, test = split(table, placing, survey.rows, test_share, passes)
        if test.frame.isEmpty():
            raise DataError(
                f"{survey.rows:,} rows are too few to keep {test_share:.0%} for a test. "
                "Add rows, or pass --test-fraction 0."
            )
    elif args.test:
        test = _read_test(spark, args, inputs, intake, classes, passes)
    elif args.time:
        table, test, timeless = split_by_time(
            table, args.time, args.test_after, args.skip_invalid, passes
        )
    return Rows(table, inputs, intake, classes, params, timeless), test


def _read_test(
    spark: SparkSession,
    args: Namespace,
    inputs: list[str],
    intake: Intake,
    classes: Classes,
    passes: Passes,
) -> Table:
    """Its faults show now, and not after the training."""
    test = read(spark, args.test, args, intake)
    input_columns(test.frame, inputs, "input")
    test = replace(test, frame=passes.keep(_spread(test)))
    survey = _survey_labels(intake.labelled(test), args, passes)
    survey.skipped(args.skip_invalid, None if getattr(args, "classes", None) else classes)
    return test


def _spread(table: Table) -> DataFrame:
    """A compressed file is one task, which would leave the other cores idle from then on."""
    frame, cores = table.frame, table.frame.sparkSession.sparkContext.defaultParallelism
    return frame.repartition(cores) if frame.rdd.getNumPartitions() < cores else frame


def _survey_labels(table: Table, args: Namespace, passes: Passes) -> Survey:
    label, weights = LabelInput.of(table.frame, args.label), weight_values(table.frame, args.weight)
    rows = table.frame.select(label.values.alias("label"), weights.alias("w"))
    return Survey.of(rows, passes, Subject("", "", "true"), label.where, args.weight)


def _params(spark: SparkSession, args: Namespace) -> dict[str, Any]:
    return {
        "metric": args.metric,
        "constraints": args.constraint,
        "confidence": args.confidence,
        "groupCol": args.group,
        "groupRule": args.group_rule,
        "solver": args.solver,
        "randomized": args.randomized or None,
        "positiveLabel": args.positive,
        "costs": args.costs and read_costs(spark, args.costs, args.decimal),
        "labelCol": args.label,
        "weightCol": args.weight,
        "idCol": args.id,
        "seed": args.seed,
        "handleInvalid": handle_invalid(args),
    }


def _reading_notices(rows: Rows, intake: Intake) -> list[Notice]:
    encoding = intake.encoder.notices if intake.encoder else ()
    grouping = intake.group.notices if intake.group else ()
    timeless = Notice("skipped_rows", f"Skipped {counted(rows.timeless, 'row')} without a time.")
    return [
        *rows.table.notices,
        *intake.label.notices,
        *grouping,
        *encoding,
        *[timeless] * bool(rows.timeless),
    ]
