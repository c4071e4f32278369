"""The one adapter for models that only the JVM can run: `gbt`, and a user's own classifier."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, partial
from typing import Any, cast

import numpy as np
import pyarrow as pa
from pyspark.ml.functions import vector_to_array
from pyspark.ml.util import DefaultParamsReader
from pyspark.sql import DataFrame, SparkSession

from sparkcm.core.arrays import Floats
from sparkcm.core.errors import FileError, OptionError
from sparkcm.core.labels import Classes, Labels
from sparkcm.engines.spark.compat import classic_context, ml_context
from sparkcm.engines.spark.extension import Extension
from sparkcm.engines.spark.failures import explained
from sparkcm.engines.spark.hadoop import location_of
from sparkcm.engines.spark.rows import SparkRows
from sparkcm.engines.spark.session import start_session
from sparkcm.engines.writing import require_written
from sparkcm.learners.kept_features import KeptFeatures
from sparkcm.learners.scorer import are_invalid, unweighted
from sparkcm.rows import Mapped
from sparkcm.table.columns import FEATURES, OURS, SCORES, with_columns
from sparkcm.table.scores import score_matrix
from sparkcm.table.vectors import matrix_lists, sparse_rows_of, sparse_vectors, with_nulls

_INPUT, _OUTPUT = OURS + "input", OURS + "output"


@dataclass(frozen=True, eq=False)
class MllibScorer:
    """One model; or, of trees for many classes, one for each class against the rest."""

    models: Callable[[], Sequence[Any]]  # a function, since loading them starts a JVM
    count: int
    input_width: int
    class_weights: Floats  # that it was fitted with; they are undone
    is_trees: bool = False
    kept: KeptFeatures | None = None
    is_of_labels: bool = False  # each model gives one label's probability, which stands by itself

    @staticmethod
    def of_labels(parts: Sequence["MllibScorer"]) -> "MllibScorer":
        """Join the scorers of single labels, which were fitted without class weights."""
        models = [part.models()[0] for part in parts]
        shape = len(parts), parts[0].input_width, np.ones(len(parts))
        return MllibScorer(lambda: models, *shape, True, parts[0].kept, is_of_labels=True)

    @property
    def width(self) -> int | None:
        return None if self.kept else self.input_width

    def score_rows(self, rows: Mapped) -> Mapped:
        if not isinstance(rows, SparkRows | Extension):
            raise OptionError(
                "This model is one of MLlib's, which only Spark can run. Pass a Spark DataFrame to "
                "`transform` or `evaluate`, or train with the default learner or xgboost."
            )
        prepared = rows.map(partial(_prepared, self.kept, self.width, self.input_width))
        finish = partial(
            _finished, self.width, self.count, None if self.is_of_labels else self.class_weights
        )
        return cast(Mapped, prepared.through(self._transformed).map(finish))

    def save(self, path: str) -> dict[str, Any]:
        is_plain = (self.class_weights == self.class_weights[0]).all()
        weights = None if is_plain else self.class_weights.tolist()
        state = {"kind": "spark", "width": self.input_width, "class_weights": weights}
        for at, model in enumerate(self.models()):
            with explained():
                model.write().save(f"{path}/{at}" if self.is_trees else path)
        _require_parts(path)
        if not self.is_trees:
            return state
        kept = self.kept and self.kept.kept.tolist()
        return {"kind": "trees", "models": [state] * self.count, "kept": kept}

    @staticmethod
    def restored(state: Mapping[str, Any], path: str, classes: Classes) -> "MllibScorer":
        is_trees = state["kind"] == "trees"
        states = state["models"] if is_trees else [state]
        paths = [f"{path}/{at}" for at in range(len(states))] if is_trees else [path]
        weights = np.array(states[0]["class_weights"] or [1.0] * len(classes))
        kept = (
            None if state.get("kept") is None else KeptFeatures(np.array(state["kept"], np.int32))
        )
        models = cache(lambda: [load_mllib(start_session(), path) for path in paths])
        shape = len(states), int(states[0]["width"]), weights
        return MllibScorer(models, *shape, is_trees, kept, isinstance(classes, Labels))

    def _transformed(self, frame: DataFrame) -> DataFrame:
        for at, model in enumerate(self.models()):
            params = (x for x in ("probabilityCol", "rawPredictionCol", "predictionCol"))
            outputs = {name: OURS + name for name in params if model.hasParam(name)}
            names = {"featuresCol": _INPUT, **outputs}
            frame = model.copy({model.getParam(x): to for x, to in names.items()}).transform(frame)
            frame = frame.withColumn(
                f"{_OUTPUT}{at}", vector_to_array(frame[names["probabilityCol"]])
            )
            frame = frame.drop(*outputs.values())
        return frame.drop(_INPUT)


def _require_parts(path: str) -> None:
    """Check that executors wrote the parts. The driver alone marks a folder as a success."""
    spark = start_session()
    if classic_context(spark) is None:  # the server saves it, to a disk that may not be this one
        return
    folders = [location_of(spark, path)]
    while folders:
        if (folder := folders.pop()).is_folder():
            if (folder / "_SUCCESS").exists():
                require_written(min(len(folder.files_below()), 1), 1, "file", path)
            folders += folder.children()


def load_mllib(spark: SparkSession, path: str) -> Any:
    """Load a classifier or model in MLlib's format, which an earlier Spark may fail to read."""
    context = ml_context(spark)
    try:
        return DefaultParamsReader.loadParamsInstance(path, context)
    except Exception as error:  # of many kinds, from the JVM and from Python
        cause = str(getattr(error, "java_exception", error)).strip().splitlines()[0]
        raise FileError(
            f"'{path}' is damaged, or was saved by a later Spark ({cause}). Restore it, or load it "
            "with the version of Spark that saved it."
        ) from error


def _prepared(
    kept: KeptFeatures | None, width: int | None, input_width: int, batch: pa.RecordBatch
) -> pa.RecordBatch:
    """Replace invalid vectors, on which Spark's models fail, with empty ones."""
    vectors = with_nulls(batch[FEATURES], are_invalid(batch[FEATURES], width))
    if kept or vectors.null_count:
        vectors = sparse_vectors((kept.rows if kept else sparse_rows_of)(vectors), input_width)
    return with_columns(batch, {_INPUT: vectors})


def _finished(
    width: int | None, count: int, class_weights: Floats | None, batch: pa.RecordBatch
) -> pa.RecordBatch:
    names = [f"{_OUTPUT}{at}" for at in range(count)]
    if count == 1 and class_weights is not None:
        scores = score_matrix(batch[names[0]], len(class_weights))
    else:
        scores = np.column_stack([score_matrix(batch[name], 2)[:, 1] for name in names])
    if class_weights is not None and (count > 1 or np.ptp(class_weights)):
        scores = unweighted(scores, class_weights)
    null = are_invalid(batch[FEATURES], width)
    return with_columns(batch.drop_columns(names), {SCORES: matrix_lists(scores, null)})
