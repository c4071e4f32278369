"""Settle the type of the labels, and which classes there are."""

from dataclasses import replace

import pyarrow as pa

from sparkcm.core.errors import DataError, counted, listing
from sparkcm.core.labels import Classes, refuse_non_classes, refuse_one_class, spelt, stray_labels
from sparkcm.core.notices import Notice
from sparkcm.core.search.tuning import check_goal
from sparkcm.pipeline.steps.inputs import fit_labels, indexed_by, narrowed
from sparkcm.pipeline.steps.job import Job
from sparkcm.pipeline.steps.model import Model
from sparkcm.rows import Table
from sparkcm.table.columns import CLASS, with_columns
from sparkcm.table.kernels import together
from sparkcm.table.labels import indices_among
from sparkcm.table.schema import InputSchema
from sparkcm.table.survey import Survey, survey_cells


def read_classes(
    job: Job, table: Table, test: Table | None, inputs: list[str], notices: list[Notice]
) -> tuple[InputSchema, Classes | None]:
    """Return a schema without inputs as yet; and the classes of all rows, if they are needed."""
    spec = job.spec
    schema, doubts = fit_labels(table, spec.label_col, spec.weight_col, spec.group_col)
    # A label such as "none" is no blank if the user has named it.
    named = f"{spec.other!r} counts as a real label"
    notices += [each for each in doubts if f", {named}" not in each.message]
    if not (spec.learns or test or job.test_share):
        return schema, None
    survey = _label_survey(table, schema)
    survey.skipped(spec.skip)
    refuse_non_classes(survey.labels, survey.origins.label, survey.rows)
    refuse_one_class(survey.labels, survey.origins.label)
    strays = [] if spec.classes else stray_labels(survey.label_rows)
    if strays and not spec.skip:
        rows = counted(sum(survey.label_rows[each] for each in strays), "row")
        raise DataError(
            f"In {survey.origins.label}, {listing(map(repr, strays))} is the label of only {rows}, "
            "and looks like a slip. Correct it, or pass --skip-invalid; or if it is a true class, "
            "name all classes in --classes."
        )
    classes = Classes(tuple(label for label in survey.labels if label not in strays))
    if test:
        survey = _label_survey(test, schema.for_file(test.decimal, test.date_orders))
        survey.skipped(spec.skip, None if spec.classes else classes)
    if spec.learns and indexed_by(table, spec.label_col) is None:  # a mistake in the goal shows now
        check_goal(spec.goal, classes.with_positive(spec.positive_label))
    return schema, classes


def with_classes(
    schema: InputSchema, classes: Classes | None, batch: pa.RecordBatch
) -> pa.RecordBatch:
    """Add `CLASS`, which is −1 for a row whose label is none of the classes."""
    label = schema.label.read(batch, schema.decimal or ".")
    return with_columns(batch, {CLASS: indices_among(label, classes.labels if classes else ())})


def doubts_about_classes(model: Model) -> list[Notice]:
    """Warn of a class that may be several labels. `macro_f1` is a metric of both tasks."""
    classes, column = model.policy.classes.labels, model.spec.label_col
    for each in classes:
        first, comma, _ = spelt(each).partition(",")
        if comma and (first.strip() in classes or f"{first}]" in classes):
            message = (
                f"In column '{column}', {each!r} counts as one class. If it is several labels, "
                f"name the column with --labels (labels=['{column}'])."
            )
            return [Notice("doubtful_labels", message)]
    return []


def _label_survey(table: Table, schema: InputSchema) -> Survey:
    """Survey the labels and the weights alone."""
    summary = survey_cells()
    bare = replace(schema, group=None)

    def of(batch: pa.RecordBatch) -> pa.Table:
        return summary.of(bare.read_labelled(batch))

    checks = schema.cell_counts(labelled=True, grouped=True)
    counts, cells = narrowed(table, schema).rows.reduce(together(checks, replace(summary, of=of)))
    schema.judge(counts)
    return Survey.of(cells, schema.origins)
