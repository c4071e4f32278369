"""`sparkcm evaluate`: a saved model on new labelled rows."""

from argparse import Namespace

from pyspark.sql import SparkSession

from sparkcm.cli.reading import open_model, read
from sparkcm.cli.terminal import Terminal
from sparkcm.cli.verdict import require_constraints


def run(spark: SparkSession, args: Namespace, terminal: Terminal) -> None:
    model = open_model(args)
    table = read(spark, args.data, args, model._intake)
    report = model._evaluated(table)._amended(table.notices)
    if args.require_constraints:
        require_constraints(report, terminal, args.json)
    terminal.report(report, args.json)
