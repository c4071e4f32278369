"""The whole of `train` and `tune` on raw columns: type them, keep a test apart, fit and test."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import pyarrow as pa

from sparkcm.core.errors import DataError, OptionError, SparkcmError, counted, listing
from sparkcm.core.labels import Classes, refuse_non_classes, refuse_one_class, stray_labels
from sparkcm.core.notices import Notice
from sparkcm.core.progress import Clock
from sparkcm.core.reports.account import Account
from sparkcm.engines.rows import Table
from sparkcm.learners.training import between
from sparkcm.pipeline.baseline import Baseline
from sparkcm.pipeline.evaluate import judged_on, require_constraints
from sparkcm.pipeline.fit import Fitting
from sparkcm.pipeline.inputs import (
    ColumnFacts,
    checked,
    field_of,
    fit_labels,
    indexed_by,
    narrowed,
    with_scores,
)
from sparkcm.pipeline.model import Model
from sparkcm.pipeline.screening import screen
from sparkcm.pipeline.spec import Job, Spec
from sparkcm.pipeline.split import RowSplitter
from sparkcm.pipeline.times import settle_missing_times, split_at, timed_for
from sparkcm.table.cells import is_scalar
from sparkcm.table.columns import CLASS, ID, input_columns, spelt_as_in, with_columns
from sparkcm.table.hashing import TEST
from sparkcm.table.kernels import added, together
from sparkcm.table.keys import with_keys
from sparkcm.table.labels import LabelType, indices_among
from sparkcm.table.schema import InputSchema
from sparkcm.table.survey import Survey, survey_cells

ReadTable = Callable[[str | None], Table]
"""It gets the training file's decimal mark, for a file whose own numbers prove neither."""

_COMMON_SCORE = 0.001  # of the rows
_COPIES = Notice(
    "copied_rows",
    "Many rows are copies of others. Copies stay together in every split, so the test figure is "
    "that of rows that the model has never seen.",
)


def train(
    job: Job, data: ReadTable, test: ReadTable | None, warn: Callable[[Iterable[Notice]], None]
) -> Model:
    """If the job fails, `warn` gets what reading found, since one of those may be the cause."""
    clock, notices = Clock(), list[Notice]()
    try:
        with clock.stage("read", "Reading the rows"):
            job, parts = _screened(job, _read(job, data(None), test is not None, notices), notices)
            parts = _with_baseline(job, _with_test(job, parts, test, notices))
        model, account = _fit(job, parts, clock, notices)
    except SparkcmError:
        warn(notices)
        raise
    notices, skipped = [*account.notices, *notices], account.skipped + parts.timeless
    if parts.test is not None:
        tested = judged_on(parts.test, model, clock, parts.baseline)
        account = replace(account, test=tested.evaluation)
        notices, skipped = [*notices, *tested.notices], skipped + tested.skipped
    if parts.baseline is not None:
        account = _compared(account, parts.baseline, model, clock)
        if parts.test is None:
            notices, skipped = notices + parts.baseline.notices, skipped + parts.baseline.skipped
    account = replace(account, source=job.source, test_source=job.test_source)
    report = replace(
        account, notices=tuple(notices), skipped=skipped, command=job.command, seconds=clock.seconds
    ).report()
    if job.require_constraints:
        require_constraints(report, " Nothing was saved.")
    return replace(model, report=report)


@dataclass(frozen=True)
class _Parts:
    """The rows to fit on and to test on, and what was settled in reading them."""

    schema: InputSchema  # without its inputs as yet
    inputs: list[str]
    classes: Classes | None  # those of all rows, in case the test drew every row of a rare one
    training: Table
    test: Table | None = None
    timeless: int = 0  # rows that were skipped for want of a time
    baseline: Baseline | None = None  # of the test rows, if there are any
    possible_rows: float | None = None  # how many different rows the features allow


def _read(job: Job, table: Table, has_test: bool, notices: list[Notice]) -> _Parts:
    spec = job.spec
    notices += table.notices
    table, inputs = _with_keys(job, replace(table, notices=()))
    schema, doubts = fit_labels(table, spec.label_col, spec.weight_col, spec.group_col)
    notices += doubts
    if not (spec.learns or has_test or job.test_share):
        return _Parts(schema, inputs, None, table)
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
    labels = tuple(label for label in survey.labels if label not in strays)
    return _Parts(schema, inputs, Classes(labels), table)


def _screened(job: Job, parts: _Parts, notices: list[Notice]) -> tuple[Job, _Parts]:
    """With keys from just the columns that are learned from, or from an id that was found."""
    spec, table = job.spec, parts.training
    if not (spec.learns and any(is_scalar(field_of(table, x, "").type) for x in parts.inputs)):
        return job, parts
    assert parts.classes is not None
    codes = _codes(job, parts)
    labelled = replace(
        table, rows=table.rows.map(partial(_with_classes, parts.schema, parts.classes))
    )
    found = screen(labelled, parts.inputs, bool(job.features), codes, len(parts.classes))
    notices += found.notices
    if found.id_col and not spec.id_col:
        job = replace(job, spec=replace(spec, id_col=found.id_col))
        message = (
            f"Rows that share a value of '{found.id_col}' count as one individual's, and stay "
            "together in every split. To use another column, pass it to --id."
        )
        notices.append(Notice("id_column", message))
    if found.inputs != parts.inputs:
        keys = partial(with_keys, found.inputs, job.spec.id_col, table.decimal or ".")
        table = replace(table, rows=table.rows.map(keys).cache())
    return job, replace(
        parts, inputs=found.inputs, training=table, possible_rows=found.possible_rows
    )


def _with_test(job: Job, parts: _Parts, test: ReadTable | None, notices: list[Notice]) -> _Parts:
    spec, table, schema, inputs = job.spec, parts.training, parts.schema, parts.inputs
    if job.test_share:
        return _split_by_key(job, parts, notices)
    if test is not None:
        # Validate the test file before training starts.
        other = test(schema.decimal)
        spelt_as_in(other.rows.schema.names, inputs, "input")
        spelt_as_in(other.rows.schema.names, spec.goal.columns(), "cost")
        survey = _label_survey(other, schema.for_file(other.decimal, other.date_orders))
        survey.skipped(spec.skip, None if spec.classes else parts.classes)
        return replace(parts, test=other)
    if spec.time_col and job.test_after:
        rows, cut = timed_for(table, spec.time_col, job.test_after)
        if timeless := settle_missing_times(rows, spec.time_col, spec.skip):
            message = f"Skipped {counted(timeless, 'row')} without a time."
            notices.append(Notice("skipped_rows", message))
        sides = split_at(rows, cut, spec.time_col, job.test_after)
        before, after = (replace(table, rows=side) for side in sides)
        return replace(parts, training=before, test=after, timeless=timeless)
    return parts


def _with_baseline(job: Job, parts: _Parts) -> _Parts:
    """A fault in its column shows before the training."""
    if job.baseline is None:
        return parts
    table = parts.test or parts.training
    baseline = Baseline.of_column(table, job.baseline, parts.schema, job.spec.skip)
    if job.spec.learns and parts.classes:
        baseline.require_among(parts.classes.labels)
    if parts.test is None:
        return replace(parts, training=baseline.table, baseline=baseline)
    return replace(parts, test=baseline.table, baseline=baseline)


def _compared(account: Account, baseline: Baseline, model: Model, clock: Clock) -> Account:
    """A report has one baseline, so beside a test the tuning rows go without."""
    assert account.tuning is not None
    if account.test is not None:
        return replace(account, tuning=replace(account.tuning, baseline=None))
    compared = judged_on(baseline.table, model, clock, baseline).evaluation
    return replace(
        account, tuning=replace(compared, is_test=False, optimism=account.tuning.optimism)
    )


def _with_keys(job: Job, table: Table) -> tuple[Table, list[str]]:
    """The columns that the job reads, cached if they are slow to get; and which are inputs."""
    spec, names = job.spec, table.rows.schema.names
    roles = {
        "label": spec.label_col,
        "weight": spec.weight_col,
        "id": spec.id_col,
        "time": spec.time_col,
    }
    if not job.has_test_table or (job.baseline or "").casefold() in map(str.casefold, names):
        roles["baseline"] = job.baseline
    others = [field_of(table, name, role).name for role, name in roles.items() if name]
    if spec.group_col:
        others += spelt_as_in(names, LabelType(spec.group_col).among(names).columns, "group")
    others += spelt_as_in(names, spec.goal.columns(), "cost")
    if spec.learns:
        inputs = input_columns(names, job.features, "feature", [*others, *(job.ignore or ())])
    else:
        inputs = input_columns(names, spec.score_cols, "score")
    for name in spelt_as_in(names, job.categorical or (), "categorical"):
        if name not in inputs or not is_scalar(field_of(table, name, "categorical").type):
            raise OptionError(
                f"Column '{name}' is named as categorical, but is not a feature with one value in "
                "each row. Take it out of categorical, or see to features and ignore."
            )
    rows = table.rows.select(list(dict.fromkeys([*others, *inputs])))
    if needs_keys := spec.learns or job.test_share:
        rows = rows.map(partial(with_keys, inputs, spec.id_col, table.decimal or "."))
    return replace(table, rows=rows.cache() if needs_keys or table.is_text else rows), inputs


def _label_survey(table: Table, schema: InputSchema) -> Survey:
    """Of the labels and the weights alone."""
    summary = survey_cells()
    bare = replace(schema, group=None)

    def of(batch: pa.RecordBatch) -> pa.Table:
        return summary.of(bare.read_labelled(batch))

    checks = schema.cell_counts(labelled=True, grouped=True)
    counts, cells = narrowed(table, schema).rows.reduce(together(checks, replace(summary, of=of)))
    schema.judge(counts)
    return Survey.of(cells, schema.origins)


def _with_classes(
    schema: InputSchema, classes: Classes | None, batch: pa.RecordBatch
) -> pa.RecordBatch:
    label = schema.label.read(batch, schema.decimal or ".")
    return with_columns(batch, {CLASS: indices_among(label, classes.labels if classes else ())})


def _split_by_key(job: Job, parts: _Parts, notices: list[Notice]) -> _Parts:
    spec, table, share, schema = job.spec, parts.training, job.test_share, parts.schema
    others = [spec.weight_col, *(schema.group.columns if schema.group else ())]
    order = spelt_as_in(table.rows.schema.names, filter(None, others), "")
    splitter = RowSplitter(spec.seed, TEST, bool(spec.id_col), order, parts.possible_rows)
    if not spec.learns:  # a threshold cannot remember a row, so only the balance matters
        splitter = replace(splitter, possible_rows=math.inf, common_share=_COMMON_SCORE)
    with_classes = partial(_with_classes, schema, parts.classes)
    rows = splitter.place(*(x.rows.map(with_classes) for x in (table, narrowed(table, schema))))
    if ID in rows.schema.names and spec.learns:
        notices.append(_COPIES)
    training, test = (between(rows, 1 - share, 1, inside) for inside in (False, True))
    if test.is_empty():
        raise DataError(
            f"{rows.reduce(added(len)):,} rows are too few to keep {share:.0%} for a test. "
            "Add rows, or pass --test-fraction 0."
        )
    return replace(parts, training=replace(table, rows=training), test=replace(table, rows=test))


def _codes(job: Job, parts: _Parts) -> list[str]:
    """The inputs that the user has named as categorical."""
    named = {name.casefold() for name in job.categorical or ()}
    return [name for name in parts.inputs if name.casefold() in named]


def _carried(spec: Spec) -> dict[str, Any]:
    """The columns that go along with each row to the tuning."""
    return {"id": spec.id_col, "amounts": spec.goal.columns()}


def _fit(job: Job, parts: _Parts, clock: Clock, notices: list[Notice]) -> tuple[Model, Account]:
    spec, table = job.spec, parts.training
    if not spec.learns:
        schema = replace(with_scores(parts.schema, table, parts.inputs), **_carried(spec))
        checked(table, schema)
        return Fitting(table, schema, spec, clock).tune()

    assert parts.classes is not None
    spec = replace(spec, classes=spec.classes or parts.classes.labels)
    if indexed_by(table, spec.label_col) is None:  # a mistake in the goal shows before more passes
        spec.goal.resolve(parts.classes.with_positive(spec.positive_label))
    with clock.stage("read", "Choosing the features"):
        codes = _codes(job, parts)
        facts = ColumnFacts.of(table, parts.inputs, bool(job.features), codes)
        encoder, doubts = facts.encoder(table.rows)
        notices += doubts
        schema = replace(parts.schema, encoder=encoder, **_carried(spec))
        rows = table.rows.map(schema.read_labelled)
        rows = rows if encoder.is_lone_vector else rows.cache()
    return Fitting(table, schema, spec, clock, facts.profiles, parts.possible_rows).learn(rows)
