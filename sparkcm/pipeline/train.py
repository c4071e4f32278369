"""The whole of `train` and `tune` on raw columns: type them, keep a test apart, fit and test."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from sparkcm.core.errors import (
    DataError,
    OptionError,
    SeveralLabelsError,
    SparkcmError,
    counted,
)
from sparkcm.core.labels import Classes
from sparkcm.core.notices import Notice
from sparkcm.core.reports.account import Account
from sparkcm.core.reports.evaluation import Evaluation
from sparkcm.core.runtime.hashing import TEST
from sparkcm.core.runtime.progress import Clock
from sparkcm.learners.training import between
from sparkcm.options.spec import Spec
from sparkcm.pipeline.baseline import Baseline
from sparkcm.pipeline.evaluate import judged_on, require_constraints
from sparkcm.pipeline.one_label.labels import doubts_about_classes
from sparkcm.pipeline.steps.inputs import (
    ColumnFacts,
    checked,
    field_of,
    narrowed,
    with_scores,
)
from sparkcm.pipeline.steps.job import Fitting, Job, ReadTable
from sparkcm.pipeline.steps.model import Model
from sparkcm.pipeline.steps.screening import screen
from sparkcm.pipeline.steps.split import RowSplitter
from sparkcm.pipeline.steps.times import settle_missing_times, split_at, timed_for
from sparkcm.pipeline.steps.trained_rows import sketched, with_first_keys
from sparkcm.pipeline.task import for_table, task_of
from sparkcm.rows import Table
from sparkcm.table.cells import is_scalar
from sparkcm.table.columns import BASELINE, BASELINE_REVIEW, CLASS, ID, input_columns, spelt_as_in
from sparkcm.table.inference import Declared
from sparkcm.table.kernels import added
from sparkcm.table.keys import with_keys
from sparkcm.table.labels import LabelType
from sparkcm.table.schema import InputSchema

_COMMON_SCORE = 0.001  # of the rows
_COPIES = Notice(
    "copied_rows",
    "Many rows are copies of others. Copies stay together in every split, so the test figure is "
    "that of rows that the model has never seen.",
)


def train(
    job: Job, data: ReadTable, test: ReadTable | None, warn: Callable[[Iterable[Notice]], None]
) -> Model:
    """Run the job. If it fails, `warn` gets what reading found, since that may be the cause."""
    table = data(None)
    try:
        return _train(replace(job, spec=for_table(job.spec, table)), table, test, warn)
    except SeveralLabelsError:  # LIBSVM tells only at the first line that has several
        if job.spec.metric != "macro_f1":  # which is a metric of both tasks
            raise
    return _train(replace(job, spec=replace(job.spec, has_sets=True)), table, test, warn)


def _train(
    job: Job, table: Table, test: ReadTable | None, warn: Callable[[Iterable[Notice]], None]
) -> Model:
    clock, notices = Clock(), list[Notice]()
    try:
        with clock.stage("read", "Reading the rows"):
            job, parts = _screened(job, _read(job, table, test, notices), notices)
            if job.spec.learns:
                keyed = replace(parts.training, rows=parts.training.rows.map(with_first_keys))
                parts = replace(parts, training=keyed)
            parts = _with_baseline(job, _with_test(job, parts, notices))
        model, account = _fit(job, parts, clock, notices)
    except SparkcmError:
        warn(notices)
        raise
    if job.spec.learns:
        with clock.stage("read", "Sketching the training rows"):
            model = replace(model, trained_on=sketched(parts.training, parts.inputs, model))
    if job.against:
        rows = parts.test or parts.training
        earlier = Baseline.of_model(rows, job.against, "the earlier rule", model)
        parts = replace(parts, baseline=earlier, test=earlier.table if parts.test else None)
    notices, skipped = [*account.notices, *notices], account.skipped + parts.timeless
    if parts.test is not None:
        tested = judged_on(parts.test, model, clock, parts.baseline)
        account = replace(account, test=tested.evaluation)
        notices, skipped = [*notices, *tested.notices], skipped + tested.skipped
    if parts.baseline is not None:
        account = _compared(account, parts.baseline, model, clock)
        if parts.test is None:
            notices, skipped = notices + parts.baseline.notices, skipped + parts.baseline.skipped
    if job.spec.adopted is not None:  # nothing was tuned
        account = replace(account, tuning=None)
    account = replace(account, source=job.source, test_source=job.test_source)
    report = replace(
        account, notices=tuple(notices), skipped=skipped, command=job.command, seconds=clock.seconds
    ).report()
    if job.spec.require_constraints:
        require_constraints(report, " Nothing was saved.")
    if not job.spec.has_sets:
        warn(doubts_about_classes(model))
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


def _read(job: Job, table: Table, test: ReadTable | None, notices: list[Notice]) -> _Parts:
    task = task_of(job.spec)
    notices += table.notices
    table, inputs = _with_keys(job, replace(task.labelled(table), notices=()))
    other = test and task.labelled(test(table.decimal or "."))
    if other:  # a fault in the test file shows before the training
        spelt_as_in(other.rows.schema.names, inputs, "input")
        spelt_as_in(other.rows.schema.names, job.spec.amount_columns, "cost")
    schema, classes = task.read_labels(job, table, other, inputs, notices)
    return _Parts(schema, inputs, classes, table, other)


def _screened(job: Job, parts: _Parts, notices: list[Notice]) -> tuple[Job, _Parts]:
    """Screen the columns, and key the rows by those that are left, or by an id that was found."""
    spec, table = job.spec, parts.training
    if not (spec.learns and any(is_scalar(field_of(table, x, "").type) for x in parts.inputs)):
        return job, parts
    assert parts.classes is not None
    task = task_of(spec)
    rows = table.rows.map(partial(task.with_strata, parts.schema, parts.classes))
    found = screen(
        replace(table, rows=rows),
        parts.inputs,
        _declared(spec, parts.inputs),
        _among(parts.inputs, spec.amount_columns),
        len(parts.classes),
        task.label_column,
    )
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


def _with_test(job: Job, parts: _Parts, notices: list[Notice]) -> _Parts:
    spec, table = job.spec, parts.training
    if job.test_share:
        return _split_by_key(job, parts, notices)
    if spec.time_col and spec.test_after:
        rows, cut = timed_for(table, spec.time_col, spec.test_after)
        if timeless := settle_missing_times(rows, spec.time_col, spec.skip):
            message = f"Skipped {counted(timeless, 'row')} without a time."
            notices.append(Notice("skipped_rows", message))
        sides = split_at(rows, cut, spec.time_col, spec.test_after)
        before, after = (replace(table, rows=side) for side in sides)
        return replace(parts, training=before, test=after, timeless=timeless)
    return replace(parts, test=parts.test or table) if spec.adopted is not None else parts


def _with_baseline(job: Job, parts: _Parts) -> _Parts:
    """Read any baseline now, so that a fault in its column shows before the training."""
    if job.spec.baseline is None:
        return parts
    table = parts.test or parts.training
    baseline = Baseline.of_column(table, job.spec.baseline, parts.schema, job.spec)
    if job.spec.learns and parts.classes:
        baseline.require_among(parts.classes, job.spec.goal)
    if parts.test is None:
        names = baseline.table.rows.schema.names
        rows = baseline.table.rows.select(
            [x for x in names if x not in (BASELINE, BASELINE_REVIEW)]
        )
        return replace(parts, training=replace(table, rows=rows), baseline=baseline)
    return replace(parts, test=baseline.table, baseline=baseline)


def _compared(account: Account, baseline: Baseline, model: Model, clock: Clock) -> Account:
    """Compare with the baseline. A report has one, so beside a test the tuning rows go without."""
    assert account.tuning is not None
    if account.test is not None:
        return replace(account, tuning=account.tuning.without_baseline())
    compared = judged_on(baseline.table, model, clock, baseline).evaluation
    if isinstance(compared, Evaluation) and isinstance(account.tuning, Evaluation):
        compared = replace(compared, optimism=account.tuning.optimism)
    return replace(account, tuning=replace(compared, is_test=False))


def _with_keys(job: Job, table: Table) -> tuple[Table, list[str]]:
    """Return the columns that the job reads, cached if they are slow to get; and which
    are inputs.
    """
    spec, names = job.spec, table.rows.schema.names
    roles = {
        "weight": spec.weight_col,
        "id": spec.id_col,
        "time": spec.time_col,
        "score label": spec.score_labels,
    }
    if not job.has_test_table or (spec.baseline or "").casefold() in map(str.casefold, names):
        roles["baseline"] = spec.baseline
    others = spelt_as_in(names, spec.label_columns, "label")
    others += [field_of(table, name, role).name for role, name in roles.items() if name]
    if spec.group_col:
        others += spelt_as_in(names, LabelType(spec.group_col).among(names).columns, "group")
    amounts = spelt_as_in(names, spec.amount_columns, "cost")
    others += spelt_as_in(names, job.against.input_columns if job.against else (), "input")
    if spec.learns:
        inputs = input_columns(names, spec.features, "feature", [*others, *(spec.ignore or ())])
    else:
        inputs = input_columns(names, spec.score_cols, "score")
    for role, named in (("categorical", spec.categorical), ("text", spec.text)):
        for name in spelt_as_in(names, named or (), role):
            if name not in inputs or not is_scalar(field_of(table, name, role).type):
                raise OptionError(
                    f"Column '{name}' is named as {role}, but is not a feature with one value in "
                    f"each row. Take it out of {role}, or see to features and ignore."
                )
    if both := _among(spec.text or (), spec.categorical):
        raise OptionError(f"Column '{both[0]}' is named as categorical and as text. Choose one.")
    rows = table.rows.select(list(dict.fromkeys([*others, *amounts, *inputs])))
    if needs_keys := spec.learns or job.test_share:
        rows = rows.map(partial(with_keys, inputs, spec.id_col, table.decimal or "."))
    return replace(table, rows=rows.cache() if needs_keys or table.is_text else rows), inputs


def _split_by_key(job: Job, parts: _Parts, notices: list[Notice]) -> _Parts:
    spec, table, share, schema = job.spec, parts.training, job.test_share, parts.schema
    others = [spec.weight_col, *(schema.group.columns if schema.group else ())]
    order = spelt_as_in(table.rows.schema.names, filter(None, others), "")
    task = task_of(spec)
    order = order if task.label_column == CLASS else [task.label_column, *order]
    splitter = RowSplitter(
        spec.seed, TEST, bool(spec.id_col), order, parts.possible_rows, label=task.label_column
    )
    if not spec.learns:  # a threshold cannot remember a row, so only the balance matters
        splitter = replace(splitter, possible_rows=math.inf, common_share=_COMMON_SCORE)
    with_strata = partial(task.with_strata, schema, parts.classes)
    rows = splitter.place(*(x.rows.map(with_strata) for x in (table, narrowed(table, schema))))
    if ID in rows.schema.names and spec.learns:
        notices.append(_COPIES)
    training, test = (between(rows, 1 - share, 1, inside) for inside in (False, True))
    if test.is_empty() or training.is_empty():
        raise DataError(
            f"{rows.reduce(added(len)):,} rows are too few to keep {share:.0%} for a test. "
            "Add rows, or pass --test-fraction 0."
        )
    return replace(parts, training=replace(table, rows=training), test=replace(table, rows=test))


def _declared(spec: Spec, inputs: Sequence[str]) -> Declared:
    return Declared(
        bool(spec.features), _among(inputs, spec.categorical), _among(inputs, spec.text)
    )


def _among(inputs: Sequence[str], named: Sequence[str] | None) -> list[str]:
    """Return the inputs that are named, in any letter case."""
    folded = {name.casefold() for name in named or ()}
    return [name for name in inputs if name.casefold() in folded]


def _carried(spec: Spec) -> dict[str, Any]:
    """Return the columns that go along with each row to the tuning."""
    return {"id": spec.id_col, "amounts": spec.goal.columns()}


def _fit(job: Job, parts: _Parts, clock: Clock, notices: list[Notice]) -> tuple[Model, Account]:
    spec, table, task = job.spec, parts.training, task_of(job.spec)
    if not spec.learns:
        schema = with_scores(parts.schema, table, parts.inputs)
        schema = replace(schema, score_labels=spec.score_labels, **_carried(spec))
        checked(table, schema)
        return task.tune(Fitting(table, schema, spec, clock))

    assert parts.classes is not None
    if not spec.has_sets:  # the test may have drawn every row of a rare class
        spec = replace(spec, classes=spec.classes or parts.classes.labels)
    with clock.stage("read", "Choosing the features"):
        facts = ColumnFacts.of(table, parts.inputs, _declared(spec, parts.inputs))
        encoder, doubts = facts.encoder(table.rows)
        notices += doubts
        schema = replace(parts.schema, encoder=encoder, **_carried(spec))
        rows = table.rows.map(schema.read_labelled)
        rows = rows if encoder.is_lone_vector else rows.cache()
    return task.learn(
        Fitting(table, schema, spec, clock, facts.profiles, parts.possible_rows), rows
    )
