"""What the models of `ml` do with several labels a row."""

from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray
from pyspark.sql import DataFrame

from sparkcm.core.errors import DataError
from sparkcm.core.notices import warn
from sparkcm.engines.local.engine import LocalEngine
from sparkcm.engines.local.frames import as_arrow, is_spark_frame
from sparkcm.engines.local.rows import LocalRows
from sparkcm.engines.spark.extension import Extension
from sparkcm.ml.saved_model import SavedModel
from sparkcm.multilabel.deciding import Decider, outputs_of
from sparkcm.multilabel.options import refuse_set
from sparkcm.pipeline.deciding import Outputs
from sparkcm.pipeline.model import Model
from sparkcm.table.columns import OURS, spelt_as_in
from sparkcm.table.kernels import no_rows


class SetModel(SavedModel):
    """A `SavedModel` that gives each row a set of labels."""

    def predict(self, rows: Any) -> NDArray[Any]:
        """A list of labels for each row; or a matrix of 0 and 1, if the labels were such columns.

        A row that was skipped has None.
        """
        decider, batches = self._decided_sets(rows, probabilities=False)
        table = pa.concat_tables(pa.table(decider.predictions(each)) for each in batches)
        if table.num_columns == 1:
            return np.fromiter(table[0].to_pylist(), object, len(table))
        return table.to_pandas(integer_object_nulls=True).to_numpy()

    def predict_proba(self, rows: Any) -> NDArray[Any]:
        """A column for each of `rule.classes`; NaN for a row that was skipped."""
        decider, batches = self._decided_sets(rows, probabilities=True)
        return np.concatenate([decider.probabilities(each) for each in batches])

    def decide(self, rows: Any, *, probabilities: bool = False, **options: Any) -> pd.DataFrame:
        """The columns that the `predict` command would add, under the index of a pandas frame."""
        refuse_set(options)
        decider, batches = self._decided_sets(rows, probabilities)
        table = pa.Table.from_batches(map(decider.add_outputs, batches))
        frame = table.to_pandas(integer_object_nulls=True)
        return frame.set_axis(rows.index) if isinstance(rows, pd.DataFrame) else frame

    def _decided_sets(self, rows: Any, probabilities: bool) -> tuple[Decider, list[pa.RecordBatch]]:
        if is_spark_frame(rows):
            raise DataError("These rows are on Spark, so pass them to `transform`.")
        model = self._model
        if isinstance(rows, list | tuple) and not rows:
            rows = {name: [] for name in model.input_columns}
        decider = Decider.of(model, outputs_of(model, probabilities))
        decided, outcome = decider.watched(
            LocalEngine().rows_of(as_arrow(rows, model.input_columns))
        )
        assert isinstance(decided, LocalRows)
        decided = decided.select([name for name in decided.schema.names if name.startswith(OURS)])
        batches = list(decided.batches()) or [no_rows(decided.schema)]
        warn(outcome().notices)
        return decider, batches


def with_predicted_sets(frame: DataFrame, model: Model, outputs: Outputs) -> DataFrame:
    """`transform`, which is lazy."""
    decider = Decider.of(model, outputs)
    decider.require_free(frame.columns)
    inputs = spelt_as_in(frame.columns, model.schema.inputs, "input")
    return decider.lazily(Extension(frame, tuple(inputs))).frame()
