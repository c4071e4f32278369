"""A task says what a row's label is: one class, or a set. The jobs ask it wherever they differ."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import pyarrow as pa

from sparkcm.core.labels import Classes
from sparkcm.core.notices import Notice
from sparkcm.core.reports.account import Account
from sparkcm.options.spec import Spec
from sparkcm.pipeline.label_sets.blocks import with_sets
from sparkcm.pipeline.label_sets.deciding import SetDecider, SetReasons
from sparkcm.pipeline.label_sets.evaluating import evaluate_label_sets
from sparkcm.pipeline.label_sets.fitting import learn_label_sets, tune_label_sets
from sparkcm.pipeline.label_sets.monitoring import SetPeriods
from sparkcm.pipeline.label_sets.vocabulary import (
    read_label_sets,
    typed_label_sets,
    with_set_hashes,
)
from sparkcm.pipeline.one_label.evaluating import evaluate_classes
from sparkcm.pipeline.one_label.fitting import learn_classes, tune_classes
from sparkcm.pipeline.one_label.labels import read_classes, with_classes
from sparkcm.pipeline.one_label.monitoring import ClassPeriods
from sparkcm.pipeline.steps.deciding import Decider
from sparkcm.pipeline.steps.job import Fitting, Job, Tested, Testing
from sparkcm.pipeline.steps.model import Model
from sparkcm.pipeline.steps.periods import PeriodCounter, Watching
from sparkcm.pipeline.steps.reasons import Reasons
from sparkcm.rows import Rows, Table
from sparkcm.table.columns import CLASS, LABEL_HASH
from sparkcm.table.kernels import unchanged
from sparkcm.table.labels import LabelType
from sparkcm.table.schema import InputSchema


@dataclass(frozen=True, kw_only=True)
class Task:
    """How labels are read, learned, decided and counted."""

    labelled: Callable[[Table], Table]  # the table, in the form that has this task's labels
    read_labels: Callable[
        [Job, Table, Table | None, list[str], list[Notice]], tuple[InputSchema, Classes | None]
    ]
    typed_labels: Callable[[Table, Spec, list[str], list[Notice]], LabelType]  # of a stage
    with_strata: Callable[[InputSchema, Classes | None, pa.RecordBatch], pa.RecordBatch]
    label_column: str  # which `with_strata` adds: whole numbers that tell the labels apart
    tune: Callable[[Fitting], tuple[Model, Account]]
    learn: Callable[[Fitting, Rows], tuple[Model, Account]]
    evaluate: Callable[[Testing], Tested]
    decider: Callable[[Model, Table | None], Decider]
    reasons: Callable[[Model, int], Reasons | None]
    periods: Callable[[Watching], PeriodCounter]


ONE_CLASS = Task(
    labelled=unchanged,
    read_labels=read_classes,
    typed_labels=lambda table, spec, inputs, notices: LabelType(spec.label_col),
    with_strata=with_classes,
    label_column=CLASS,
    tune=tune_classes,
    learn=learn_classes,
    evaluate=evaluate_classes,
    decider=Decider.of,
    reasons=Reasons.of,
    periods=ClassPeriods.of,
)
LABEL_SETS = Task(
    labelled=with_sets,
    read_labels=read_label_sets,
    typed_labels=typed_label_sets,
    with_strata=with_set_hashes,
    label_column=LABEL_HASH,
    tune=tune_label_sets,
    learn=learn_label_sets,
    evaluate=evaluate_label_sets,
    decider=SetDecider.of,
    reasons=SetReasons.of,
    periods=SetPeriods.of,
)


def task_of(spec: Spec) -> Task:
    """Return the task of a model's options, or of those that `for_table` gave."""
    return LABEL_SETS if spec.has_sets else ONE_CLASS


def holds_sets(table: Table, spec: Spec) -> bool:
    """Tell whether the options ask for sets of labels, or the labels are a column of lists."""
    kinds = (x.type for x in table.rows.schema if x.name.casefold() == spec.label_col.casefold())
    return spec.has_sets or spec.asks_for_sets or any(map(pa.types.is_list, kinds))


def for_table(spec: Spec, table: Table) -> Spec:
    """Return the options, checked for the task that this table's labels call for."""
    return replace(spec, has_sets=holds_sets(table, spec)).checked()
