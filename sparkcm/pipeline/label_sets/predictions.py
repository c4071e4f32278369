"""A metric of predicted sets of labels, wherever they came from."""

from dataclasses import replace
from functools import partial

import numpy as np
import pyarrow as pa

from sparkcm.core.labels import Labels
from sparkcm.core.rules.kinds.label_thresholds import LabelThresholds
from sparkcm.core.scores.set_counts import CountedRule, count_in_bags
from sparkcm.options.spec import Spec
from sparkcm.pipeline.label_sets import vocabulary
from sparkcm.pipeline.label_sets.blocks import EngineBlocks, SetReader
from sparkcm.pipeline.steps.model import typed_schema
from sparkcm.rows import Table
from sparkcm.table.columns import LABEL, spelt_as_in, with_columns
from sparkcm.table.label_sets import SetLabelType, null_rows, true_labels
from sparkcm.table.vectors import sparse_vectors


def value_of_sets(table: Table, spec: Spec) -> float:
    """Return the metric. Without `classes`, the labels are those that are true or predicted."""
    names, true, decided = table.rows.schema.names, spec.label_columns, [spec.prediction_col]
    if len(true) > 1:
        labels, decided = Labels(tuple(true)), [f"{spec.prediction_col}_{name}" for name in true]
    true, decided = spelt_as_in(names, true, "label"), spelt_as_in(names, decided, "prediction")
    if len(true) == 1:
        seen = sorted(
            {x for name in true + decided for x in vocabulary.seen_in([table], name, [])}, key=str
        )
        labels = vocabulary.as_given(spec.classes or seen, seen)
    label = SetLabelType.of(true, labels.labels)
    schema = replace(typed_schema(spec), label=label, scores=(decided[0],))
    weight = spelt_as_in(names, filter(None, [spec.weight_col]), "weight")
    rows = table.rows.select(list(dict.fromkeys([*true, *decided, *weight])))
    rows = rows.map(partial(_as_scores, SetLabelType.of(decided, labels.labels)))
    blocks = EngineBlocks(rows.map(schema.read_labelled), SetReader(schema).blocks)
    given = CountedRule(LabelThresholds(np.ones(len(labels))))
    survey, (counts,) = count_in_bags(blocks, [given], len(labels))
    survey.checked(spec.skip)
    metric, _ = replace(spec, has_sets=True).judging(reviews=False).bind_sets(labels)
    return float(counts.total().value(metric))


def _as_scores(predicted: SetLabelType, batch: pa.RecordBatch) -> pa.RecordBatch:
    """Give each predicted label the score 1."""
    sets = predicted.read(batch, ".")
    rows = true_labels(pa.record_batch({LABEL: sets}))
    return with_columns(
        batch, {predicted.column: sparse_vectors(rows, len(predicted.labels), null_rows(sets))}
    )
