"""From typed rows of features and labels to the rows that a learner gets."""

from dataclasses import dataclass, replace
from functools import partial

from sparkcm.core.inputs.class_order import LabelColumn
from sparkcm.core.inputs.groups import MAX_GROUPS
from sparkcm.core.labels import Classes, Label, refuse_non_classes, refuse_one_class
from sparkcm.core.runtime.hashing import SPLIT
from sparkcm.core.runtime.limits import DRIVER_ROWS
from sparkcm.core.search.tuning import check_goal
from sparkcm.learners.training import FIXED_ORDER, TrainingRows
from sparkcm.options.spec import Spec
from sparkcm.pipeline.steps.inputs import indexed_by
from sparkcm.pipeline.steps.job import Fitting
from sparkcm.pipeline.steps.schedule import Schedule
from sparkcm.pipeline.steps.scores import groups_among
from sparkcm.pipeline.steps.split import RowSplitter
from sparkcm.pipeline.steps.times import latest_last, settle_missing_times
from sparkcm.rows import Rows
from sparkcm.table.columns import FEATURES, GROUP, TIME, WEIGHT
from sparkcm.table.keys import with_keys
from sparkcm.table.survey import Survey, group_counts, survey_cells, valid_rows

_SORTED_ROWS, _SORTED_ENTRIES = DRIVER_ROWS, 50_000_000
_ENTRIES_A_TASK = 1_500_000


@dataclass(frozen=True)
class Examples:
    training: TrainingRows
    classes: Classes
    groups: tuple[Label, ...]
    schedule: Schedule

    @staticmethod
    def of(rows: Rows, fitting: Fitting) -> "Examples":
        """Check and place the rows of `InputSchema.read_labelled`, with `KEY` and perhaps
        `TIME`.
        """
        spec, origins = fitting.spec, fitting.schema.origins
        groups: tuple[Label, ...] = ()
        if spec.group_col:
            counts = rows.reduce(group_counts(MAX_GROUPS))
            groups = groups_among(counts, (), origins.group, spec.skip)
        if spec.time_col:
            settle_missing_times(rows, spec.time_col, spec.skip)
        survey = Survey.of(rows.reduce(survey_cells()), origins)
        classes = _classes(survey, spec, indexed_by(fitting.table, spec.label_col))
        survey.require_known(classes)
        class_counts, width = survey.class_counts(classes, spec.skip), survey.width() or 0
        refuse_one_class(class_counts.present(classes), origins.label)
        check_goal(spec.goal, classes)

        others = [WEIGHT, *(name for name in (GROUP, TIME) if name in rows.schema.names)]
        splitter = RowSplitter(spec.seed, SPLIT, bool(spec.id_col), others, fitting.possible_rows)
        rows = splitter.place(rows.map(partial(valid_rows, classes)))
        entries = float(survey.counted(classes)[0]["entries"].sum())
        is_few = bool(class_counts.rows.sum() <= _SORTED_ROWS and entries <= _SORTED_ENTRIES)
        if spec.id_col and entries <= _SORTED_ENTRIES:  # so that one id's rows have an order too
            rows = rows.map(partial(with_keys, [FEATURES], None, "."))
        if is_few:
            rows = rows.sort(FIXED_ORDER, int(entries // _ENTRIES_A_TASK) + 1).cache()
        shape, limits = (width, entries), (spec.driver_rows(), spec.seed)
        training = TrainingRows(rows, class_counts, *shape, *limits, is_few, fitting.feature_kinds)
        schedule = Schedule.of(spec, training)
        if spec.time_col:
            rows, holdout = latest_last(rows, schedule.holdout or 0, spec.time_col)
            training, schedule = replace(training, rows=rows), Schedule(holdout)
        return Examples(training, classes, groups, schedule)


def _classes(survey: Survey, spec: Spec, indexed: Classes | None) -> Classes:
    survey.skipped(spec.skip)
    where, are_named = survey.origins.label, spec.classes or indexed
    refuse_non_classes(survey.labels, where, None if are_named else survey.rows)
    refuse_one_class(survey.labels, where)
    column = LabelColumn(where, survey.labels, indexed)
    classes = column.ordered_as(spec.classes) if spec.classes else column.sorted()
    return classes.with_positive(spec.positive_label)
