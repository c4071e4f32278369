"""What the commands share in opening their data and their model."""

from argparse import Namespace

from pyspark.sql import SparkSession

from sparkcm.io.intake import Intake
from sparkcm.io.model_folder import SavedModel, load
from sparkcm.io.tables import ReadOptions, Table, read_table


def read(spark: SparkSession, source: str, args: Namespace, like: Intake | None = None) -> Table:
    """What the file itself leaves open is settled `like` the training file."""
    options = ReadOptions(
        args.input_format,
        args.delimiter,
        args.decimal,
        args.encoding,
        not args.no_header,
        like.decimal if like else None,
    )
    return read_table(spark, source, options)


def open_model(args: Namespace) -> SavedModel:
    """Invalid rows are skipped only if this run says so, whatever the training run said."""
    return load(args.model).setHandleInvalid(handle_invalid(args))


def handle_invalid(args: Namespace) -> str:
    return "skip" if args.skip_invalid else "error"
