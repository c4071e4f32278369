"""`sparkcm generate`: data whose truth is known."""

from argparse import Namespace

from pyspark.sql import SparkSession

from sparkcm.cli.terminal import Terminal
from sparkcm.core.errors import FileError, OptionError
from sparkcm.core.progress import log
from sparkcm.io import synthetic
from sparkcm.io.outputs import write_table

_GAUSSIAN_ROWS = 100_000


def run(spark: SparkSession, args: Namespace, terminal: Terminal) -> None:
    if args.kind != "gaussian":
        rows = synthetic.kdd(spark, args.kind, args.rows, args.seed)
    elif args.out.lower().endswith(".libsvm"):
        raise OptionError("LIBSVM has no place for the probabilities. Write .csv or .parquet.")
    else:
        count = _GAUSSIAN_ROWS if args.rows is None else args.rows
        rows = synthetic.gaussian(spark, count, args.seed)
    log.info("Writing %s", args.out)
    try:
        write_table(rows, args.out, "overwrite" if args.overwrite else "error")
    except FileError as error:  # this command has a flag in place of the modes
        advice = str(error).replace("--mode overwrite or --mode append", "--overwrite")
        raise FileError(advice) from error
