"""`train`, `tune` and `evaluate` on a table whose rows each have a set of labels."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import partial

import pyarrow as pa

from sparkcm.core.errors import DataError, OptionError, SparkcmError, counted
from sparkcm.core.notices import Notice
from sparkcm.core.progress import Clock
from sparkcm.core.reports.data import ReportData
from sparkcm.engines.rows import Table
from sparkcm.learners.linear import LinearScorer
from sparkcm.learners.training import between
from sparkcm.multilabel import vocabulary
from sparkcm.multilabel.blocks import EngineBlocks
from sparkcm.multilabel.columns import Reader
from sparkcm.multilabel.counting import survey
from sparkcm.multilabel.figures import Account, Evaluation
from sparkcm.multilabel.learning import MAX_LEARNED_LABELS, SET, learn, with_strata
from sparkcm.multilabel.logistic import Marginals
from sparkcm.multilabel.options import goal_of, refuse_uncovered
from sparkcm.multilabel.policy import Labels, SetPolicy
from sparkcm.multilabel.tuning import tune_blocks
from sparkcm.pipeline.evaluate import require_constraints
from sparkcm.pipeline.inputs import field_of, fit_encoder, with_scores
from sparkcm.pipeline.model import Model, typed_schema
from sparkcm.pipeline.predict import schema_for
from sparkcm.pipeline.spec import Job, Spec
from sparkcm.pipeline.split import RowSplitter
from sparkcm.pipeline.times import settle_missing_times, split_at, timed_for, with_times
from sparkcm.pipeline.train import ReadTable
from sparkcm.table import cells
from sparkcm.table.columns import input_columns, spelt_as_in
from sparkcm.table.hashing import TEST
from sparkcm.table.keys import with_keys
from sparkcm.table.labels import LabelType
from sparkcm.table.schema import InputSchema
from sparkcm.table.types import spark_name

_REFITTED = Notice(
    "refitted_after_constraints",
    "The constraints were met by out-of-fold scores. The refitted model's own may miss them, so "
    "set holdout in place of folds.",
)


def train(
    job: Job, data: ReadTable, test: ReadTable | None, warn: Callable[[Iterable[Notice]], None]
) -> Model:
    """As `pipeline.train.train`."""
    refuse_uncovered(job)
    clock, notices = Clock(), list[Notice]()
    try:
        with clock.stage("read", "Reading the rows"):
            fitting, testing = _read(job, data(None), test, clock, notices)
        model, account = fitting.fit()
    except SparkcmError:
        warn(notices)
        raise
    if testing is not None:
        with clock.stage("test", "Evaluating the rule"):
            account = replace(account, test=_tested_on(testing, model, notices))
    account = replace(account, source=job.source, test_source=job.test_source)
    report = replace(account, command=job.command, notices=notices).report(clock)
    if job.require_constraints:
        require_constraints(report, " Nothing was saved.")
    return replace(model, report=report)


def fit_typed(table: Table, spec: Spec) -> Model:
    """The stages' fit: the columns are taken as they are."""
    goal_of(spec)
    schema, clock, notices = typed_schema(spec), Clock(), list[Notice]()
    is_plain = _is_plain(table, spec)
    table = _prepared(table, spec, schema.inputs, needs_keys=spec.learns)
    if spec.time_col:
        table = replace(table, rows=table.rows.map(partial(with_times, spec.time_col, True)))
        settle_missing_times(table.rows, spec.time_col, skip=False)
    labels = _labels([table], spec, schema.inputs, notices)
    model, account = _Fitting(table, schema, spec, labels, is_plain, clock, notices).fit()
    return replace(model, report=replace(account, notices=notices).report(clock))


def evaluate(table: Table, model: Model, source: str | None) -> ReportData:
    clock, notices = Clock(), list[Notice]()
    with clock.stage("test", "Evaluating the rule"):
        tested = _tested_on(table, model, notices)
    account = Account(table.rows.engine.name, model.spec.params(), test=tested, notices=notices)
    account = replace(account, source=source)
    if fitted := model.report:
        known = {"features": fitted["features"], "learner": fitted["learner"]}
        account = replace(account, solver=fitted["solver"], **known)  # type: ignore[arg-type]
    return account.report(clock)


def reader_of(model: Model, table: Table | None = None) -> Reader:
    assert model.scorer is None or isinstance(model.scorer, LinearScorer)
    scorer = Marginals(model.scorer) if model.scorer else None
    reader = _reader(schema_for(model, table), model.spec, model.policy.classes.labels)
    return replace(reader, scorer=scorer)


@dataclass(frozen=True)
class _Fitting:
    table: Table
    schema: InputSchema
    spec: Spec
    labels: Labels | None  # None: the places in the vectors of scores
    is_plain: bool  # may the column of labels have been meant as one class a row?
    clock: Clock
    notices: list[Notice]

    def fit(self) -> tuple[Model, Account]:
        spec, clock, goal = self.spec, self.clock, goal_of(self.spec)
        reader = _reader(self.schema, spec, self.labels.labels if self.labels else ())
        with clock.stage("read", "Checking the rows"):
            typed = self.table.rows.map(reader.typed)
            typed = typed.cache() if spec.learns or self.table.is_text else typed
            blocks = EngineBlocks(typed, reader.blocks)
            found = survey(blocks).checked(spec.skip)
            labels = self.labels or Labels(tuple(range(found.labels)))
            goal.bounds(labels.labels)
            if self.is_plain and found.most_labels < 2:
                raise _one_label_a_row(spec)
        account, scorer, skipped = Account(typed.engine.name, spec.params()), None, found.skipped
        if spec.learns:
            with clock.stage("learn", f"Fitting {len(labels):,} logistic regressions"):
                learned = learn(typed, reader, found, spec)
            scorer, blocks = learned.scorer, learned.held_out
            account = replace(account, features=self.schema.inputs, learner=learned.facts)
            account = replace(account, training_rows=found.rows)
            self.notices.extend(learned.notices)
            if spec.constraints and learned.facts["folds"]:
                self.notices.append(_REFITTED)
        with clock.stage("tune", "Tuning the rule"):
            found = survey(blocks).checked(spec.skip) if spec.learns else found
            solver, tuning = tune_blocks(
                blocks, found, labels, goal, spec.driver_rows(), spec.learns
            )
        tuning = replace(tuning, skipped=skipped, passes=blocks.passes)
        label_type = _label_type(self.table, reader, labels)
        model = Model(self.schema, spec, tuning.policy, scorer, label_type)
        return model, replace(account, solver=solver, tuning=tuning)


def _read(
    job: Job, table: Table, test: ReadTable | None, clock: Clock, notices: list[Notice]
) -> tuple[_Fitting, Table | None]:
    spec, names = job.spec, table.rows.schema.names
    goal_of(spec)
    notices += table.notices
    is_plain, columns = _is_plain(table, spec), _label_columns(table, spec)
    if spec.learns:
        others = [*columns, *_role_columns(table, spec), *(job.ignore or ())]
        inputs = input_columns(names, job.features, "feature", others)
    else:
        inputs = input_columns(names, spec.score_cols, "score")
    table = _prepared(replace(table, notices=()), spec, inputs, spec.learns or bool(job.test_share))
    testing = test and with_sets(test(table.decimal or "."))
    if testing:  # Validate the test file before training starts.
        spelt_as_in(testing.rows.schema.names, inputs, "input")
    labels = _labels([table, testing] if testing else [table], spec, inputs, notices)
    schema = InputSchema(LabelType(columns[0], "string"), spec.weight_col, table.decimal or ".")
    if job.test_share:
        reader = _reader(schema, spec, labels.labels if labels else ())
        table, testing = _split(job, table, reader)
    elif spec.time_col and job.test_after:
        rows, cut = timed_for(table, spec.time_col, job.test_after)
        if timeless := settle_missing_times(rows, spec.time_col, spec.skip):
            message = f"Skipped {counted(timeless, 'row')} without a time."
            notices.append(Notice("skipped_rows", message))
        sides = split_at(rows, cut, spec.time_col, job.test_after)
        table, testing = (replace(table, rows=side) for side in sides)
    if spec.learns:
        codes = spelt_as_in(inputs, job.categorical or (), "categorical")
        encoder, doubts = fit_encoder(table, inputs, bool(job.features), codes=codes)
        schema = replace(schema, encoder=encoder)
        notices += doubts
    else:
        schema = with_scores(schema, table, inputs)
    return _Fitting(table, schema, spec, labels, is_plain, clock, notices), testing


def _prepared(table: Table, spec: Spec, inputs: list[str], needs_keys: bool) -> Table:
    """With only the columns that the job reads, cached if they are slow to get."""
    table = with_sets(table)
    inputs = spelt_as_in(table.rows.schema.names, inputs, "feature" if spec.learns else "score")
    wanted = [*_label_columns(table, spec), *_role_columns(table, spec), *inputs]
    rows = table.rows.select(list(dict.fromkeys(wanted)))
    if needs_keys or spec.id_col:
        rows = rows.map(partial(with_keys, inputs, spec.id_col, table.decimal or "."))
    return replace(table, rows=rows.cache() if needs_keys or table.is_text else rows)


def _labels(
    tables: list[Table], spec: Spec, inputs: list[str], notices: list[Notice]
) -> Labels | None:
    first, *others = columns = _label_columns(tables[0], spec)
    kind = field_of(tables[0], first, "label").type
    labels: Labels | None
    if others:
        if spec.classes:
            raise OptionError("The columns of labels name the labels. Leave classes out.")
        labels = vocabulary.of_indicators(columns, () if spec.learns else inputs)
    elif not spec.learns and len(inputs) == 1 and _holds_integers(kind):  # which spares a pass
        labels = vocabulary.as_given(spec.classes, [0]) if spec.classes else None
    else:
        seen = vocabulary.seen_in(tables, first, notices)
        if spec.classes:
            labels = vocabulary.as_given(spec.classes, seen)
        else:
            labels = (
                vocabulary.to_learn(seen) if spec.learns else vocabulary.of_scores(seen, inputs)
            )
    if spec.learns and labels and len(labels) > MAX_LEARNED_LABELS:
        raise DataError(
            f"There are {len(labels):,} labels, and train takes {MAX_LEARNED_LABELS:,}. Drop the "
            "rarest, or score the rows with another model and use tune."
        )
    return labels


def _split(job: Job, table: Table, reader: Reader) -> tuple[Table, Table]:
    spec, share = job.spec, job.test_share
    order = [SET, *spelt_as_in(table.rows.schema.names, filter(None, [spec.weight_col]), "weight")]
    rows = table.rows.map(lambda batch: with_strata(reader.sets(batch), batch))
    rows = RowSplitter(spec.seed, TEST, bool(spec.id_col), order, label=SET).place(rows)
    training, test = (between(rows, 1 - share, 1, inside) for inside in (False, True))
    if test.is_empty() or training.is_empty():
        raise DataError(
            f"The rows are too few to keep {share:.0%} for a test. Add rows, or pass "
            "--test-fraction 0."
        )
    return replace(table, rows=training), replace(table, rows=test)


def _tested_on(table: Table, model: Model, notices: list[Notice]) -> Evaluation:
    """One pass; and one more over raw columns, for cells that would be taken as empty."""
    assert isinstance(model.policy, SetPolicy)
    table, spec = with_sets(table), model.spec
    reader, names = reader_of(model, table), table.rows.schema.names
    schema, ids = (
        reader.schema,
        [x for x in names if x.casefold() == (spec.id_col or "").casefold()],
    )
    wanted = [*spelt_as_in(names, reader.columns, "label"), *ids]
    wanted += spelt_as_in(names, filter(None, [spec.weight_col]), "weight")
    wanted += spelt_as_in(names, schema.inputs, "feature" if schema.encoder else "score")
    rows = table.rows.select(list(dict.fromkeys(wanted)))
    if ids:
        rows = rows.map(partial(with_keys, schema.inputs, ids[0], schema.decimal or "."))
    notices += table.notices
    if schema.decimal and schema.encoder:
        rows = rows.cache() if table.is_text else rows
        notices += schema.judge(rows.reduce(schema.cell_counts(labelled=False, grouped=False)))
    blocks = EngineBlocks(rows.map(reader.typed), reader.blocks)
    return Evaluation.of_rule(blocks, model.policy, goal_of(spec, tunes=False), spec.skip)


def _reader(schema: InputSchema, spec: Spec, labels: tuple[object, ...]) -> Reader:
    columns = list(spec.label_cols or [spec.label_col])
    if len(columns) > 1:
        if len(columns) != len(labels):
            raise OptionError(f"There are {len(labels):,} labels, so name a column for each.")
        if {name.casefold() for name in columns} == {str(each).casefold() for each in labels}:
            columns = list(map(str, labels))  # which are in the order of the scores
    return Reader(schema, columns, labels)  # type: ignore[arg-type]


def with_sets(table: Table) -> Table:
    if table.label_sets is None:
        return table
    return replace(table, rows=table.label_sets, label_sets=None)


def _label_columns(table: Table, spec: Spec) -> list[str]:
    return [field_of(table, name, "label").name for name in spec.label_cols or [spec.label_col]]


def _role_columns(table: Table, spec: Spec) -> list[str]:
    roles = {"weight": spec.weight_col, "id": spec.id_col, "time": spec.time_col}
    return [field_of(table, name, role).name for role, name in roles.items() if name]


def _is_plain(table: Table, spec: Spec) -> bool:
    if spec.label_cols or spec.top:
        return False
    return cells.is_scalar(field_of(table, spec.label_col, "label").type)


def _holds_integers(kind: pa.DataType) -> bool:
    return pa.types.is_integer(kind.value_type if pa.types.is_list(kind) else kind)


def _label_type(table: Table, reader: Reader, labels: Labels) -> str:
    """As Spark names it. Predictions get the labels' own type, unless that had to be parsed."""
    found = field_of(table, reader.columns[0], "label").type
    found = found.value_type if pa.types.is_list(found) else found
    if len(reader.columns) > 1:
        return "long" if found == pa.string() else spark_name(found)
    own = pa.array(labels.labels[:1]).type
    return spark_name(found if cells.is_number(found) and cells.is_number(own) else own)


def _one_label_a_row(spec: Spec) -> OptionError:
    return OptionError(
        f"No row of column '{spec.label_col}' has several labels. Put commas between a row's "
        f"labels, or if one or none is right, pass --labels {spec.label_col}. For one class a "
        "row, give every row a label, and use a metric such as macro_f1 or micro_f1(default=CLASS)."
    )
