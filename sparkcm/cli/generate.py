"""`sparkcm generate`: data whose truth is known."""

from argparse import Namespace

from pyspark.sql import SparkSession

from sparkcm.cli.terminal import Terminal
from sparkcm.core.errors import OptionError
from sparkcm.core.progress import log
from sparkcm.io import synthetic
from sparkcm.io.outputs import check_output, write_table

_GAUSSIAN_ROWS = 100_000


def run(spark: SparkSession, args: Namespace, terminal: Terminal) -> None:
    if args.kind != "gaussian":
        rows = synthetic.kdd(spark, args.kind, args.rows, args.seed)
    elif args.out.lower().endswith(".libsvm"):
        raise OptionError("LIBSVM has no place for the probabilities. Write .csv or .parquet.")
    else:
        count = _GAUSSIAN_ROWS if args.rows is None else args.rows
        rows = synthetic.gaussian(spark, count, args.seed)
    mode = "overwrite" if args.overwrite else "error"
    check_output(spark, args.out, mode, way_out="--overwrite")
    log.info("Writing %s", args.out)
    write_table(rows, args.out, mode)
