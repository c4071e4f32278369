"""Settle how scores are read that are logits, carry names, or leave out the other class."""

from dataclasses import replace
from functools import partial

import pyarrow as pa

from sparkcm.core.inputs.class_order import LabelColumn
from sparkcm.core.inputs.score_form import ScoreForm, classes_of_scores, other_among
from sparkcm.core.labels import MAX_CLASSES, refuse_non_classes, refuse_one_class
from sparkcm.pipeline.steps.inputs import indexed_by
from sparkcm.pipeline.steps.job import Fitting
from sparkcm.table.kernels import Summary, no_rows, together
from sparkcm.table.schema import InputSchema
from sparkcm.table.scores import ScoreReading, given_layout, named_scores, read_scores, score_widths
from sparkcm.table.survey import Survey, survey_cells


def reading_for(fitting: Fitting) -> ScoreReading | None:
    """Find the classes in one pass. Plain probabilities need no reading, and take no pass."""
    spec, schema, rows = fitting.spec, fitting.schema, fitting.table.rows
    layout = given_layout(no_rows(rows.schema), schema.scores, schema.score_labels)
    if not (layout or spec.logits or spec.other is not None):
        return None
    cells, bare = survey_cells(), InputSchema(schema.label, decimal=schema.decimal)
    labels = replace(cells, of=lambda batch: cells.of(bare.read_labelled(batch)))
    counts, found = rows.reduce(together(labels, Summary(partial(_found, schema), _merged)))
    survey, origins = Survey.of(counts, schema.origins), schema.origins
    refuse_non_classes(survey.labels, origins.label, survey.rows)
    refuse_one_class(survey.labels, origins.label)
    column = LabelColumn(origins.label, survey.labels, indexed_by(fitting.table, spec.label_col))
    classes = classes_of_scores(
        column, found, origins.values, spec.classes, spec.other, schema.scores
    )
    return ScoreReading(ScoreForm(spec.logits, other_among(classes, spec.other), layout), classes)


def _found(schema: InputSchema, batch: pa.RecordBatch) -> int | set[str]:
    """Return the scores' names, or else the most that a row has."""
    if named := named_scores(batch, schema.scores, schema.score_labels, schema.decimal):
        return _merged([named.distinct])
    return int(score_widths(read_scores(batch, schema.scores, schema.decimal)).max(initial=1))


def _merged(parts: list[int | set[str]]) -> int | set[str]:
    if widths := [each for each in parts if isinstance(each, int)]:
        return max(widths)
    names = {name for each in parts if isinstance(each, set) for name in each}
    return set(sorted(names)[: MAX_CLASSES + 1])
