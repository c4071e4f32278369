"""`sparkcm evaluate`: a saved model on new labelled rows."""

from argparse import Namespace

from pyspark.sql import SparkSession

from sparkcm.cli.reading import open_model, read
from sparkcm.cli.terminal import Terminal


def run(spark: SparkSession, args: Namespace, terminal: Terminal) -> None:
    model, table = open_model(args), read(spark, args.data, args)
    terminal.report(model.evaluate(table)._amended(table.notices), args.json)
