"""`sparkcm stream`: learn and tune from labelled files as they arrive in a folder."""

from argparse import Namespace
from collections.abc import Iterator
from dataclasses import replace

from pyspark.errors import StreamingQueryException
from pyspark.sql import DataFrame

from sparkcm.cli.inputs import open_engine, read
from sparkcm.cli.terminal import Terminal
from sparkcm.cli.train import spec_of_flags, with_costs
from sparkcm.core.errors import DataError, FileError, NoRowsError
from sparkcm.core.runtime.progress import log
from sparkcm.engines.spark.engine import SparkEngine
from sparkcm.online.folder import StreamFolder
from sparkcm.online.job import StreamJob
from sparkcm.online.query import Follower
from sparkcm.rows import Table

_FILES = "path string, modificationTime timestamp, length long, content binary"
_OPTIONS = {
    "maxFilesPerTrigger": "1",
    "maxFileAge": "36500d",  # or Spark would pass over a file that is a week older than the newest
    "recursiveFileLookup": "true",
}


def run(args: Namespace, terminal: Terminal) -> None:
    job = StreamJob(spec_of_flags(args))
    args.engine = args.engine if args.engine == "local" else "spark"
    with open_engine(args, terminal, [], spark_only="A stream") as engine:
        assert isinstance(engine, SparkEngine)
        _follow(replace(job, spec=with_costs(job.spec, engine, args)), engine, args, terminal)


def _follow(job: StreamJob, engine: SparkEngine, args: Namespace, terminal: Terminal) -> None:
    spark, source = engine.spark, engine.location(args.source).resolved()
    if not source.is_folder():
        raise FileError(f"There is no folder '{source}'. Name the one that new files arrive in.")
    job = replace(job, source=source.uri)
    follower = Follower.resumed(job, StreamFolder.of(spark, args.out, args.source))
    in_hand: list[str] = []

    def tables_of(engine: SparkEngine, batch: DataFrame) -> Iterator[Table]:
        """Open each file of the batch.

        Spark only keeps track of the files. After a crash, a batch may have more than one.
        """
        for _, uri in sorted(batch.collect()):
            in_hand.append(uri.removeprefix("file:"))
            try:
                learned = follower.state.learned
                yield read(
                    engine, uri, job.spec, learned.schema.decimal if learned else None, source.uri
                )
            except NoRowsError:
                log.info("Passing over %s, which has no rows", in_hand[-1])
            in_hand.clear()

    log.info("Following %s", source)
    files = spark.readStream.load(source.pattern, "binaryFile", _FILES, **_OPTIONS)
    query = follower.start(files.select("modificationTime", "path"), tables_of, args.once)
    try:
        query.awaitTermination()
    except StreamingQueryException as error:
        cause = follower.failure or error
        if not (in_hand and isinstance(cause, DataError | FileError)):
            raise cause from None
        raise type(cause)(
            f"The stream stopped at '{in_hand[-1]}'. {cause} Nothing is lost: fix that file, and "
            "run the same command again. A file that is taken out must come back under a new name."
        ) from cause
    finally:
        query.stop()
    if follower.state.learned is None:
        raise DataError(f"No row has come to '{source}' yet, so there is no model to report on.")
    terminal.report(follower.job.report(follower.state), args.json)
