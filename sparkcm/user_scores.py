"""Scores in memory as a model gave them, brought to a probability for each class."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from sparkcm.core.errors import DataError
from sparkcm.core.inputs.class_order import require_named_order
from sparkcm.core.inputs.score_arrays import as_scores, column_names
from sparkcm.core.inputs.score_form import Layout, ScoreForm
from sparkcm.core.labels import Classes
from sparkcm.core.scores.user_arrays import SCORES
from sparkcm.table.named_scores import NamedScores, as_map, layout_of
from sparkcm.table.types import with_usual_types


@dataclass(frozen=True, eq=False)
class GivenScores:
    """What the user passed, and its entries if they carry names."""

    values: Any
    named: NamedScores | None = None
    layout: Layout | None = None

    @staticmethod
    def of(values: Any, labels: Any = None) -> "GivenScores":
        """Take arrays as they are. One dict is one row."""
        values = [values] if isinstance(values, Mapping) else values
        if labels is None and not _carries_names(values):
            return GivenScores(values)
        try:
            scores, names = _as_arrow(values), None if labels is None else _as_arrow(labels)
        except (pa.ArrowException, TypeError) as error:
            raise DataError(f"The rows of {SCORES} are not all of one layout ({error}).") from None
        if names is not None and len(names) != len(scores):
            raise DataError(f"There are {len(scores):,} rows, but {len(names):,} `score_labels`.")
        layout = layout_of(scores.type, None if names is None else names.type)
        return GivenScores(values, NamedScores.of(scores, names, SCORES, "."), layout)

    def probabilities(self, classes: Classes, form: ScoreForm) -> Any:
        """Return a matrix in the order of the classes; or plain scores just as they came."""
        if self.named:
            return self.named.probabilities(classes, form.other, form.logits)
        if not form.logits and form.other is None:
            return self.values
        scores = as_scores(self.values)
        require_named_order(
            column_names(self.values), form.scored_classes(classes, scores.shape[1])
        )
        return form.probabilities(scores, len(classes))


def _carries_names(values: Any) -> bool:
    if isinstance(values, pa.Array | pa.ChunkedArray):
        return layout_of(values.type, None) is not None
    is_objects = isinstance(values, list | tuple) or getattr(values, "dtype", None) == np.object_
    if not (is_objects and np.iterable(values)):
        return False
    first = next((row for row in values if row is not None), None)
    if isinstance(first, list | np.ndarray) and len(first):
        first = first[0]
    return isinstance(first, Mapping) or as_map(values) is not None


def _as_arrow(values: Any) -> pa.Array:
    if isinstance(values, pa.Array | pa.ChunkedArray):
        whole = values.combine_chunks() if isinstance(values, pa.ChunkedArray) else values
        return with_usual_types([whole], [""])[0]
    if (maps := as_map(values)) is not None:
        return maps
    rows = list(values) if getattr(values, "ndim", 1) > 1 else values
    if all(isinstance(row, Mapping) for row in rows):  # whose keys may be numbers
        frame = pd.DataFrame(list(rows))
        columns = [pa.array(column, from_pandas=True) for _, column in frame.items()]
        return pa.StructArray.from_arrays(columns, list(map(str, frame.columns)))
    return with_usual_types([pa.array(rows, from_pandas=True)], [""])[0]
