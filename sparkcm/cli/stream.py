"""`sparkcm stream`: learn and tune from labelled files as they arrive in a folder."""

from argparse import Namespace
from urllib.parse import unquote

from pyspark.errors import StreamingQueryException
from pyspark.sql import DataFrame, SparkSession

from sparkcm.cli.reading import handle_invalid, read
from sparkcm.cli.terminal import Terminal
from sparkcm.core.errors import DataError, FileError, NoRowsError, SparkcmError
from sparkcm.core.progress import log
from sparkcm.io.costs import read_costs
from sparkcm.io.files import Location
from sparkcm.io.tables import Table
from sparkcm.ml.classifier import TunedClassifier
from sparkcm.ml.tuner import DecisionTuner
from sparkcm.online.folder import StreamFolder
from sparkcm.online.job import Job
from sparkcm.online.query import Follower

_FILES = "path string, modificationTime timestamp, length long, content binary"
_OPTIONS = {
    "maxFilesPerTrigger": "1",
    "maxFileAge": "36500d",  # or Spark would pass over a file that is a week older than the newest
    "recursiveFileLookup": "true",
}


def run(spark: SparkSession, args: Namespace, terminal: Terminal) -> None:
    source = Location.of(spark, args.source)
    if not source.is_folder():
        raise FileError(f"There is no folder '{source}'. Name the one that new files arrive in.")
    follower = Follower.resumed(_job(spark, args), StreamFolder.of(spark, args.out, args.source))
    current = str(source)

    def table_of(batch: DataFrame) -> Table | None:
        """Spark only keeps track of the files. Each is then read like any other input."""
        nonlocal current
        for (uri,) in batch.collect():
            current = unquote(uri).removeprefix("file:")
            try:
                return read(spark, unquote(uri), args)
            except NoRowsError:
                break
        return None

    log.info("Following %s", source)
    files = spark.readStream.load(source.pattern, "binaryFile", _FILES, **_OPTIONS).select("path")
    query = follower.start(files, table_of, args.once)
    try:
        query.awaitTermination()
    except StreamingQueryException as error:
        if not isinstance(cause := follower.failure, SparkcmError):
            raise cause or error from None
        raise type(cause)(
            f"The stream stopped at '{current}'. {cause} Nothing is lost: once that file is mended "
            "or removed, run the same command again."
        ) from cause
    finally:
        query.stop()
    if follower.state.learned is None:
        raise DataError(f"No row has come to '{source}' yet, so there is no model to report on.")
    terminal.report(follower.job.report(follower.state), args.json)


def _job(spark: SparkSession, args: Namespace) -> Job:
    stage = DecisionTuner() if args.scores else TunedClassifier()
    stage.setParams(
        metric=args.metric,
        labelCol=args.label,
        positiveLabel=args.positive,
        costs=args.costs and read_costs(spark, args.costs),
        classes=args.classes,
        weightCol=args.weight,
        seed=args.seed,
        handleInvalid=handle_invalid(args),
    )
    inputs = args.scores or args.features or ()
    return Job(stage, tuple(inputs), tuple(args.ignore or ()), args.half_life)
