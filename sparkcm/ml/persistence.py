"""Saving and loading stages, on classic and Connect sessions alike. Nothing is pickled."""

from typing import Any, TypeVar

import pyarrow as pa
from py4j.protocol import Py4JJavaError
from pyspark.errors import AnalysisException
from pyspark.ml import Model as FittedStage
from pyspark.ml.param import Params
from pyspark.ml.util import (
    DefaultParamsReader,
    DefaultParamsWriter,
    MLReadable,
    MLReader,
    MLWritable,
    MLWriter,
)
from pyspark.sql.utils import is_remote

from sparkcm.core.errors import FileError
from sparkcm.core.runtime.versioning import check_version, reading
from sparkcm.engines.spark.compat import ml_context
from sparkcm.engines.spark.engine import SparkEngine
from sparkcm.engines.spark.hadoop import read_through_spark
from sparkcm.engines.spark.mllib_scorer import MllibScorer, load_mllib
from sparkcm.ml.params import set_params
from sparkcm.options.saved_params import param_from_json, param_to_json
from sparkcm.options.spec import Spec
from sparkcm.pipeline.saving import STAGE_VERSION, restored_stage, stage_state
from sparkcm.pipeline.steps.model import Model

Stage = TypeVar("Stage", bound="Persistent")


class Persistent(Params, MLWritable, MLReadable[Any]):
    """A stage that is saved as its Params and, if it is fitted, its model."""

    def write(self) -> MLWriter:
        """Return a writer for this stage; `save(path)` is short for `write().save(path)`."""
        return _Writer(self, self._saved_model())

    @classmethod
    def read(cls: type[Stage]) -> MLReader[Stage]:
        """Return a reader for this class; `load(path)` is short for `read().load(path)`."""
        return _Reader(cls)

    def _saved_model(self) -> Model | None:
        return None


def _public_name(kind: type) -> str:
    """Return the public name that a class is saved under, so that modules can move."""
    return next(x.__name__ for x in kind.__mro__ if x.__module__.startswith("sparkcm."))


class _Writer(MLWriter):
    def __init__(self, stage: Persistent, model: Model | None) -> None:
        super().__init__()
        self.stage, self.model = stage, model

    def _handleOverwrite(self, path: str) -> None:
        if not is_remote():
            return super()._handleOverwrite(path)
        from pyspark.ml.connect.readwrite import RemoteMLWriter

        return RemoteMLWriter.handleOverwrite(path, True)

    def saveImpl(self, path: str) -> None:
        stage, spark, scorer = self.stage, self.sparkSession, f"{path}/scorer"
        params = {name: param_to_json(name, value) for name, value in set_params(stage).items()}

        def write_table(table: pa.Table) -> None:
            SparkEngine(spark, 0).rows_of(table).frame().write.parquet(scorer)

        state = {"version": STAGE_VERSION}
        if self.model is not None:
            state = stage_state(self.model, write_table, scorer)
        if params.get("classifier"):
            stage.getOrDefault("classifier").write().session(spark).save(f"{path}/classifier")
        # The metadata goes last: without it, a half-written folder does not load.
        extra = {"class": f"sparkcm.{_public_name(type(stage))}", "sparkcm": state}
        DefaultParamsWriter.saveMetadata(stage, path, ml_context(spark), extra, params)


class _Reader(MLReader[Stage]):
    def __init__(self, kind: type[Stage]) -> None:
        super().__init__()
        self.kind = kind

    def load(self, path: str) -> Stage:
        context, name = ml_context(self.sparkSession), _public_name(self.kind)
        what = f"The {name} at '{path}'"
        with reading(what):
            try:
                metadata = DefaultParamsReader.loadMetadata(path, context)
            except (AnalysisException, Py4JJavaError) as error:
                raise FileError(
                    f"There is no saved {name} at '{path}', or its metadata is damaged. If the "
                    "command line wrote that folder, open it with sparkcm.load."
                ) from error
            if metadata["class"] != f"sparkcm.{name}":
                raise FileError(f"'{path}' holds a {metadata['class']}, not a {name}.")
            check_version(metadata["sparkcm"]["version"], STAGE_VERSION, what)
            params = {
                key: param_from_json(key, value) for key, value in metadata["paramMap"].items()
            }
            if params.get("classifier"):
                params["classifier"] = load_mllib(self.sparkSession, f"{path}/classifier")
            kind: Any = self.kind
            if issubclass(kind, FittedStage):
                spec = Spec.of_params(params, learns="scorer" in metadata["sparkcm"])
                stage = kind(self._model(metadata["sparkcm"], spec, what, path))
            else:
                stage = kind()
            return stage._resetUid(metadata["uid"]).setParams(**params)

    def _model(self, state: Any, spec: Spec, what: str, path: str) -> Model:
        def scorer_files() -> dict[str, bytes]:
            files = read_through_spark(self.sparkSession, path, "scorer")
            return {f"{path}/{name}": content for name, content in files.items()}

        model = restored_stage(state, spec, what, path, scorer_files)
        if isinstance(model.scorer, MllibScorer):
            model.scorer.models()  # now, while the folder is sure to be there
        return model
