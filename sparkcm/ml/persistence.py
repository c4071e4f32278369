"""Saving and loading stages, on classic and Connect sessions alike. Nothing is pickled."""

from collections.abc import Mapping
from typing import Any, ClassVar, TypeVar

from py4j.protocol import Py4JJavaError
from pyspark.errors import AnalysisException
from pyspark.ml.param import Params
from pyspark.ml.util import (
    DefaultParamsReader,
    DefaultParamsWriter,
    MLReadable,
    MLReader,
    MLWritable,
    MLWriter,
)
from pyspark.sql import SparkSession
from pyspark.sql.utils import is_remote

from sparkcm.core.arrays import Floats
from sparkcm.core.errors import FileError, OptionError
from sparkcm.core.labels import as_label
from sparkcm.core.metrics.base import Metric
from sparkcm.core.metrics.custom import custom
from sparkcm.core.saved import check_version, reading
from sparkcm.engine.versions import ml_context

VERSION = 1

Stage = TypeVar("Stage", bound="Persistent")


class Persistent(Params, MLWritable, MLReadable[Any]):
    """A stage that is saved as its Params and, through two hooks, whatever it has learned."""

    # The saved class path is the public one, so that modules can move.
    _public_name: ClassVar[str]

    def write(self) -> MLWriter:
        """A writer for this stage; `save(path)` is short for `write().save(path)`."""
        return _Writer(self)

    @classmethod
    def read(cls: type[Stage]) -> MLReader[Stage]:
        """A reader for this class; `load(path)` is short for `read().load(path)`."""
        return _Reader(cls)

    def _save_state(self, spark: SparkSession, path: str) -> dict[str, Any]:
        return {}

    def _load_state(self, spark: SparkSession, path: str, state: Mapping[str, Any]) -> None:
        pass


def plain_params(stage: Params, only_set: bool = False) -> dict[str, Any]:
    """Params as JSON data."""
    values = stage._paramMap if only_set else stage.extractParamMap()
    return {param.name: _plain(param.name, value) for param, value in values.items()}


def _plain(name: str, value: Any) -> Any:
    if isinstance(value, Metric):
        return {"custom": value.name, "greater_is_better": value.greater_is_better}
    if isinstance(value, Params):
        return type(value).__name__
    if name == "costs" and value is not None:  # JSON would turn labels, as keys, into text
        cells = ((true, *cell) for true, row in value.items() for cell in row.items())
        return [[as_label(true), as_label(to), float(amount)] for true, to, amount in cells]
    return value


def _restored(name: str, value: Any) -> Any:
    if name == "metric" and isinstance(value, dict):

        def lost(_: Floats) -> float:
            raise OptionError(
                f"A saved stage keeps only the name of the custom metric '{value['custom']}'. "
                "Give it the function again: setMetric(sparkcm.metrics.custom(fn))."
            )

        return custom(lost, name=value["custom"], greater_is_better=value["greater_is_better"])
    if name == "costs" and value is not None:
        costs: dict[Any, dict[Any, float]] = {}
        for true, predicted, amount in value:
            costs.setdefault(true, {})[predicted] = amount
        return costs
    return value


class _Writer(MLWriter):
    def __init__(self, stage: Persistent) -> None:
        super().__init__()
        self.stage = stage

    def _handleOverwrite(self, path: str) -> None:
        if not is_remote():
            return super()._handleOverwrite(path)
        from pyspark.ml.connect.readwrite import RemoteMLWriter

        return RemoteMLWriter.handleOverwrite(path, True)

    def saveImpl(self, path: str) -> None:
        stage, spark = self.stage, self.sparkSession
        params = plain_params(stage, only_set=True)
        state = {"version": VERSION, **stage._save_state(spark, path)}
        if params.get("classifier"):
            stage.getOrDefault("classifier").write().session(spark).save(f"{path}/classifier")
        # The metadata goes last: without it, a half-written folder does not load.
        extra = {"class": f"sparkcm.{stage._public_name}", "sparkcm": state}
        DefaultParamsWriter.saveMetadata(stage, path, ml_context(spark), extra, params)


class _Reader(MLReader[Stage]):
    def __init__(self, kind: type[Stage]) -> None:
        super().__init__()
        self.kind = kind

    def load(self, path: str) -> Stage:
        spark, name = self.sparkSession, self.kind._public_name
        what = f"The {name} at '{path}'"
        with reading(what):
            try:
                metadata = DefaultParamsReader.loadMetadata(path, ml_context(spark))
            except (AnalysisException, Py4JJavaError) as error:
                raise FileError(
                    f"There is no saved {name} at '{path}'. If the command line wrote that "
                    "folder, open it with sparkcm.load."
                ) from error
            if metadata["class"] != f"sparkcm.{name}":
                raise FileError(f"'{path}' holds a {metadata['class']}, not a {name}.")
            check_version(metadata["sparkcm"]["version"], VERSION, what)
            stage = self.kind()._resetUid(metadata["uid"])
            params = {key: _restored(key, value) for key, value in metadata["paramMap"].items()}
            if params.get("classifier"):
                params["classifier"] = DefaultParamsReader.loadParamsInstance(
                    f"{path}/classifier", ml_context(spark)
                )
            stage._set(**params)._load_state(spark, path, metadata["sparkcm"])
        return stage
