"""One batch: decide it by the state as it stood, count that, and only then learn from it."""

from dataclasses import replace
from functools import partial

from sparkcm.core.inputs.class_order import LabelColumn
from sparkcm.core.inputs.score_arrays import misfit
from sparkcm.core.notices import Notice
from sparkcm.learners.adagrad import Coefficients
from sparkcm.learners.online import centring_rows
from sparkcm.online import outcomes, schema_growth
from sparkcm.online.job import StreamJob
from sparkcm.online.state import Learned, State
from sparkcm.online.update import Update, with_places
from sparkcm.pipeline.steps.inputs import checked
from sparkcm.pipeline.steps.scores import score_width
from sparkcm.rows import Rows, Table
from sparkcm.table.columns import SCORES
from sparkcm.table.kernels import added
from sparkcm.table.schema import InputSchema
from sparkcm.table.scores import is_one_score
from sparkcm.table.survey import WEIGHTLESS, Survey, survey_cells, valid_rows

_MOST_NOTICES = 30


def advance(job: StreamJob, state: State, table: Table) -> State:
    table = replace(table, rows=table.rows.cache())
    if not table.rows.reduce(added(len)):
        return state
    notices = [*state.notices, *table.notices]
    learned, skipped = _take_in(job, state.learned, table, notices)
    notices = list(dict.fromkeys(notices))[-_MOST_NOTICES:]
    return replace(state, learned=learned, skipped=state.skipped + skipped, notices=notices)


def _take_in(
    job: StreamJob, last: Learned | None, table: Table, notices: list[Notice]
) -> tuple[Learned | None, int]:
    """Return the new state, and how many rows were skipped. It adds to the `notices`."""
    before, skip = None, job.spec.skip
    if last is None:
        schema = schema_growth.first_schema(job, table, notices)
    else:
        table = schema_growth.with_absent_keys(last, table)
        schema_growth.require_first_columns(last, table.rows.schema.names)
        before = schema_growth.with_new_features(job, last, table, notices)
        schema = before.schema.for_file(table.decimal, table.date_orders)
    notices += checked(table, schema)
    rows = table.rows.map(schema.read_labelled).cache()
    survey = Survey.of(rows.reduce(survey_cells()), schema.origins)
    if survey.skipped(skip) == survey.rows:
        return last, survey.rows

    labels, width = LabelColumn(survey.origins.label, survey.valid_labels), 0
    if not job.spec.learns:
        width = score_width(survey, is_one_score(rows.schema.field(SCORES).type), skip)
    before = schema_growth.with_width(
        before or _blank(job, schema, table, rows, labels, width), survey
    )
    if width and width != before.sample.width:
        raise misfit(survey.origins.values, width, len(before.classes))
    learned = schema_growth.with_new_classes(job, before, labels)
    class_counts = survey.class_counts(learned.classes, skip)
    if not (class_counts.rows.any() or (last and class_counts.weightless)):
        return last, class_counts.skipped

    counted = rows.map(partial(valid_rows, learned.classes, least=WEIGHTLESS))
    learned = replace(learned, outcomes=outcomes.with_batch(learned, before, counted))
    if class_counts.rows.any():
        learned, found = Update(job, learned, class_counts).run(rows, survey)
        notices += found
    return learned, class_counts.skipped


def _blank(
    job: StreamJob, schema: InputSchema, table: Table, rows: Rows, labels: LabelColumn, width: int
) -> Learned:
    """Return the state before the first `rows`, which are the table's as the schema reads them."""
    classes, stand_in = schema_growth.first_classes(job, labels, width)
    names = table.rows.schema.names
    blank = Learned.blank(schema, names, classes, stand_in, width or len(classes))
    if schema.encoder is None:
        return blank
    valid = rows.map(partial(valid_rows, classes, least=WEIGHTLESS))
    sample = centring_rows(with_places(valid, job.spec.seed), job.spec.driver_rows() or 1)
    unused = [name for name in job.inputs_among(names) if name not in schema.inputs]
    waiting = schema_growth.still_empty(table, unused)
    return replace(blank, coefficients=Coefficients.blank(len(classes), sample), waiting=waiting)
