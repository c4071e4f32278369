"""Learning and tuning on Structured Streaming, with each row taken in exactly once."""

import json
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from os import PathLike

from pyspark.sql import DataFrame
from pyspark.sql.streaming.query import StreamingQuery

from sparkcm.core.errors import DataError, FileError, OptionError, SetupError
from sparkcm.core.runtime.progress import log
from sparkcm.engines.spark.compat import classic_context
from sparkcm.engines.spark.engine import SparkEngine
from sparkcm.engines.spark.failures import explained
from sparkcm.ml.classifier import TunedClassifier
from sparkcm.ml.params import spec_of
from sparkcm.ml.tuner import DecisionTuner
from sparkcm.online.folder import StreamFolder
from sparkcm.online.job import StreamJob
from sparkcm.online.schema_growth import require_first_columns
from sparkcm.online.state import State
from sparkcm.online.step import advance
from sparkcm.render.sections import headline
from sparkcm.rows import Table

TablesOf = Callable[[SparkEngine, DataFrame], Iterable[Table]]


def stream(
    stage: TunedClassifier | DecisionTuner,
    rows: DataFrame,
    path: str | PathLike[str],
    *,
    half_life: float | None = None,
    once: bool = False,
) -> StreamingQuery:
    """Keep a model at `path` up to date from a streaming frame of labelled rows.

    A `TunedClassifier` learns online and tunes; a `DecisionTuner` only tunes. `sparkcm.load(path)`
    opens the model at any time, and a restart resumes from there. With a `half_life`, a row's
    weight halves after so many more rows. With `once`, the query ends when it has caught up.

    Examples
    --------
    >>> query = stream(DecisionTuner(metric="f1"), rows, "model")  # doctest: +SKIP
    """
    if not isinstance(stage, TunedClassifier | DecisionTuner):
        raise OptionError(f"stream takes a TunedClassifier or a DecisionTuner, not {stage!r}.")
    if not getattr(rows, "isStreaming", False):
        raise DataError("stream takes a frame from spark.readStream. For any other, use `fit`.")
    if classic_context(rows.sparkSession) is None:
        raise SetupError("stream needs a classic Spark session. Run it with spark-submit.")
    spec = spec_of(stage)
    job = StreamJob(
        replace(spec, half_life=half_life, features=[spec.features_col] if spec.learns else None)
    )
    follower = Follower.resumed(job, StreamFolder.of(rows.sparkSession, str(path)))
    if follower.state.learned is not None:
        require_first_columns(follower.state.learned, rows.columns)
    return follower.start(rows, lambda engine, batch: [engine.table_of(batch)], once)


@dataclass
class Follower:
    job: StreamJob
    folder: StreamFolder
    state: State
    failure: Exception | None = None  # Spark keeps only the text of what stopped the query

    @staticmethod
    def resumed(job: StreamJob, folder: StreamFolder) -> "Follower":
        state = folder.resume(json.loads(json.dumps(job.settings)))
        folder.publish()
        return Follower(job, folder, state)

    def start(self, rows: DataFrame, tables_of: TablesOf, once: bool) -> StreamingQuery:
        def take(batch: DataFrame, number: int) -> None:
            try:
                with explained():
                    self._take(batch, number, tables_of)
            except Exception as error:
                self.failure = error
                raise

        writer = rows.writeStream.foreachBatch(take)
        writer = writer.option("checkpointLocation", self.folder.checkpoint.uri)
        return (
            writer.trigger(availableNow=True) if once else writer.trigger(processingTime="1 second")
        ).start()

    def _take(self, batch: DataFrame, number: int, tables_of: TablesOf) -> None:
        if number <= self.state.batch:  # saved just before a crash, and so offered again
            batch.write.format("noop").mode("overwrite").save()  # a stateful source must be run
            return
        if number > self.state.batch + 1:
            raise FileError(
                f"Another query has written to '{self.folder.root}'. Stop it, and start again."
            )
        state = replace(self.state, batch=number, query=self.state.query or self.folder.query())
        with SparkEngine(batch.sparkSession, self.job.spec.driver_rows()) as engine:
            for table in tables_of(engine, batch):
                state = advance(self.job, state, table)
        model = None if state.learned is None else self.job.model(state)
        self.folder.commit(state, model)
        self.state = state
        if model and model.report and (test := model.report["test"]):
            rows = f"{test['rows']:,}"
            log.info("Batch %d: %s rows so far. %s", number, rows, headline(model.report))
        else:
            log.info("Batch %d: no rows yet", number)
