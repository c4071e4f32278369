"""`sparkcm predict`: every row as it came, with a prediction."""

from argparse import Namespace

from pyspark.sql import SparkSession

from sparkcm.cli.reading import open_model, read
from sparkcm.cli.terminal import Terminal
from sparkcm.core.errors import OptionError
from sparkcm.core.progress import log
from sparkcm.io.outputs import check_output, write_table


def run(spark: SparkSession, args: Namespace, terminal: Terminal) -> None:
    if args.out.lower().endswith(".libsvm"):
        raise OptionError("LIBSVM has no place for a prediction. End --out in .csv or .parquet.")
    sources = [args.data, args.model]
    check_output(spark, args.out, args.mode, sources)
    model = open_model(args).setPredictionCol(args.prediction_col)
    log.info("Reading %s", args.data)
    table = read(spark, args.data, args)
    decided = model._transform(table)
    terminal.warn([*table.notices, *model._intake.check(table)])
    log.info("Writing %s", args.out)
    write_table(decided, args.out, args.mode, sources)
