"""`sparkcm predict`: every row as it came, with a prediction."""

from argparse import Namespace

from pyspark.sql import SparkSession

from sparkcm.cli.reading import open_model, read
from sparkcm.cli.terminal import Terminal
from sparkcm.core.errors import DataError, OptionError, counted
from sparkcm.core.invalid import SOME_ROWS
from sparkcm.core.progress import log
from sparkcm.engine.columns import column
from sparkcm.io.outputs import check_output, if_fleeting, write_table


def run(spark: SparkSession, args: Namespace, terminal: Terminal) -> None:
    if args.out.lower().endswith(".libsvm"):
        raise OptionError("LIBSVM has no place for a prediction. End --out in .csv or .parquet.")
    sources = [args.data, args.model]
    check_output(spark, args.out, args.mode, sources)
    model = open_model(args).setPredictionCol(args.prediction_col)
    log.info("Reading %s", args.data)
    table = read(spark, args.data, args, model._intake)
    decided = model._decided(table)
    terminal.warn([*table.notices, *model._intake.check(table), *if_fleeting(spark, args.out)])
    log.info("Writing %s", args.out)
    try:
        write_table(decided, args.out, args.mode, sources)
    except DataError as error:
        if SOME_ROWS not in str(error):
            raise
        skipping = model.setHandleInvalid("skip")._decided(table)
        invalid = skipping.where(column(args.prediction_col).isNull()).count()
        raise DataError(str(error).replace(SOME_ROWS, counted(invalid, "row"))) from error
