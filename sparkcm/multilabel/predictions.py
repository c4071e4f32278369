"""A metric of predicted sets of labels, wherever they came from."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from sparkcm.engines.local.engine import LocalEngine
from sparkcm.engines.local.frames import as_arrow, is_spark_frame
from sparkcm.engines.rows import Table
from sparkcm.ml.frames import spark_table
from sparkcm.multilabel import vocabulary
from sparkcm.multilabel.atoms import Thresholds
from sparkcm.multilabel.blocks import EngineBlocks
from sparkcm.multilabel.columns import Reader
from sparkcm.multilabel.counting import count_in_bags
from sparkcm.multilabel.dispatch import holds_sets
from sparkcm.multilabel.logistic import true_labels
from sparkcm.multilabel.options import goal_of
from sparkcm.multilabel.policy import Labels
from sparkcm.pipeline.model import typed_schema
from sparkcm.pipeline.spec import Spec
from sparkcm.table import cells
from sparkcm.table.columns import LABEL, spelt_as_in, with_columns


def of_sets(rows: Any, spec: Spec) -> float | None:
    """The metric of a Spark frame or of rows in memory; None if each row has one class."""
    if is_spark_frame(rows):
        with spark_table(rows, "evaluate", spec) as table:
            return _value(table, spec) if holds_sets(table, spec) else None
    wanted = None if spec.asks_for_sets else [spec.label_col]
    if not holds_sets(Table(LocalEngine().rows_of(as_arrow(rows, wanted))), spec):
        return None
    return _value(Table(LocalEngine().rows_of(as_arrow(rows))), spec)


def _value(table: Table, spec: Spec) -> float:
    """Without `classes`, the labels are those that are true or predicted in some row."""
    metric, names = goal_of(spec).metric, table.rows.schema.names
    true, decided = list(spec.label_cols or [spec.label_col]), [spec.prediction_col]
    if len(true) > 1:
        labels, decided = Labels(tuple(true)), [f"{spec.prediction_col}_{name}" for name in true]
    true, decided = spelt_as_in(names, true, "label"), spelt_as_in(names, decided, "prediction")
    if len(true) == 1:
        seen = sorted(
            {x for name in true + decided for x in vocabulary.seen_in([table], name, [])}, key=str
        )
        labels = vocabulary.as_given(spec.classes or seen, seen)
    schema = replace(typed_schema(spec), scores=(decided[0],))
    weight = spelt_as_in(names, filter(None, [spec.weight_col]), "weight")
    rows = table.rows.select(list(dict.fromkeys([*true, *decided, *weight])))
    rows = rows.map(partial(_as_scores, Reader(schema, decided, labels.labels)))
    reader = Reader(schema, true, labels.labels)
    blocks = EngineBlocks(rows.map(reader.typed), reader.blocks)
    survey, (counts,) = count_in_bags(blocks, [Thresholds(np.ones(len(labels)))], len(labels))
    survey.checked(spec.skip)
    return float(counts.total().value(metric))


def _as_scores(reader: Reader, batch: pa.RecordBatch) -> pa.RecordBatch:
    """A predicted label has the score 1."""
    sets = reader.sets(batch)
    rows = true_labels(pa.record_batch({LABEL: sets}))
    vectors = rows.to_arrow(len(reader.labels), cells.flags(sets.is_null()))
    return with_columns(batch, {reader.columns[0]: vectors})
