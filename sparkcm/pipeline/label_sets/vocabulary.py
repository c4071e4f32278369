"""Which labels there are, and which probability belongs to which."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from sparkcm.core.errors import DataError, OptionError, listing
from sparkcm.core.inputs.class_order import ASK_FOR_CLASSES, named_by
from sparkcm.core.labels import Classes, Label, Labels, as_label, spelt
from sparkcm.core.notices import Notice
from sparkcm.options.spec import Spec
from sparkcm.pipeline.steps.inputs import field_of, fit_labels
from sparkcm.pipeline.steps.job import Job
from sparkcm.rows import Table
from sparkcm.table.columns import CLASS, LABEL, LABEL_HASH, with_columns
from sparkcm.table.keys import content_keys
from sparkcm.table.label_sets import SetLabelType, distinct_labels
from sparkcm.table.labels import LabelType, doubts_about, kind_of, kind_of_spellings
from sparkcm.table.schema import InputSchema
from sparkcm.table.vectors import lists, offsets_of

MAX_LEARNED_LABELS = 2_000

_PREFIX = "p_"  # as `predict --probabilities` writes them


def read_label_sets(
    job: Job, table: Table, test: Table | None, inputs: list[str], notices: list[Notice]
) -> tuple[InputSchema, Classes | None]:
    """Return a schema without inputs as yet; and the labels, unless they are a vector's places."""
    spec = job.spec
    labels = labels_of([table, test] if test else [table], spec, inputs, notices)
    label = SetLabelType.of(_label_columns(table, spec), labels.labels if labels else ())
    schema, doubts = fit_labels(table, label, spec.weight_col, spec.group_col)
    notices += doubts
    return schema, labels


def typed_label_sets(
    table: Table, spec: Spec, inputs: list[str], notices: list[Notice]
) -> LabelType:
    """Return the type of a stage's labels."""
    labels = labels_of([table], spec, inputs, notices)
    return SetLabelType.of(_label_columns(table, spec), labels.labels if labels else ())


def with_set_hashes(
    schema: InputSchema, classes: Classes | None, batch: pa.RecordBatch
) -> pa.RecordBatch:
    """Add what a split needs, from the raw columns."""
    return with_hashes(schema.label.read(batch, schema.decimal or "."), batch)


def with_hashes(sets: pa.ListArray, batch: pa.RecordBatch) -> pa.RecordBatch:
    """Add `LABEL_HASH`, and one `CLASS` for all: sets are too many to keep each in proportion."""
    from_one = lists(offsets_of(sets), sets.flatten().to_numpy() + 2.0)  # a hash passes over zeros
    hashes = content_keys([LABEL], ".", pa.record_batch({LABEL: from_one}))
    return with_columns(batch, {CLASS: np.zeros(len(batch), np.int32), LABEL_HASH: hashes})


def labels_of(
    tables: list[Table], spec: Spec, inputs: list[str], notices: list[Notice]
) -> Labels | None:
    """Return the labels in the order of the scores; None if they are the places in a vector."""
    first, *others = columns = _label_columns(tables[0], spec)
    kind = field_of(tables[0], first, "label").type
    labels: Labels | None
    if others:
        if spec.classes:
            raise OptionError("The columns of labels name the labels. Leave classes out.")
        labels = of_indicators(columns, () if spec.learns else inputs)
    elif not spec.learns and len(inputs) == 1 and _holds_integers(kind):  # which spares a pass
        labels = as_given(spec.classes, [0]) if spec.classes else None
    else:
        seen = seen_in(tables, first, notices)
        if spec.classes:
            labels = as_given(spec.classes, seen)
        else:
            labels = to_learn(seen) if spec.learns else of_scores(seen, inputs)
    if spec.learns and labels and len(labels) > MAX_LEARNED_LABELS:
        raise DataError(
            f"There are {len(labels):,} labels, and train takes {MAX_LEARNED_LABELS:,}. Drop the "
            "rarest, or score the rows with another model and use tune."
        )
    return labels


def seen_in(tables: Sequence[Table], column: str, notices: list[Notice]) -> list[Label]:
    """List the labels in a column, in order. Each table takes a pass."""
    parts = [each.rows.select([column]).reduce(distinct_labels(column)) for each in tables]
    values = parts[0]
    if values.type != pa.string():
        return sorted(
            {*values.to_pylist(), *(x for more in parts[1:] for x in _like(more, values))}
        )
    texts = sorted({spelt(x) for part in parts for x in part.to_pylist()} - {""})
    values = pa.array(texts, pa.string())
    if tables[0].is_text and (kind := kind_of_spellings(values, ".")) != "string":
        values = LabelType(LABEL, kind).read(pa.record_batch({LABEL: values}), ".")
        return sorted(set(values.drop_null().to_pylist()))
    notices += doubts_about(column, "label", values)
    return list(texts)


def to_learn(seen: Sequence[Label]) -> Labels:
    """Return the labels to learn. Those that number a matrix's columns get the gaps filled."""
    numbers = [each for each in seen if type(each) is int]
    if numbers and numbers[0] >= 0 and numbers[-1] < 2 * len(numbers):
        return Labels(tuple(range(min(numbers[0], 1), numbers[-1] + 1)))
    return Labels(tuple(seen))


def as_given(given: Sequence[object], seen: Sequence[Label] = ()) -> Labels:
    """Return the user's own order, in the type of the labels that were seen, if they can all take
    it.
    """
    labels = tuple(map(as_label, given))
    if seen:
        typed = _like(pa.array(list(map(spelt, labels))), pa.array(seen[:1]))
        labels = tuple(typed) if len(typed) == len(labels) else labels
    return Labels(labels)


def of_scores(seen: Sequence[Label], columns: Sequence[str]) -> Labels | None:
    """Order the labels as these columns of scores are; None if they are places in a vector."""
    are_places = all(not isinstance(each, str | bool) and each % 1 == 0 for each in seen)
    if len(columns) == 1 and are_places:
        return None
    if all(name.startswith(_PREFIX) for name in columns) and len(columns) > 1:
        named = as_given([name.removeprefix(_PREFIX) for name in columns], seen)
        if set(seen) <= set(named.labels):
            return named
    if len(seen) == len(columns) > 1 and (found := named_by(columns, Labels(tuple(seen)))):
        return Labels(found.labels)
    if are_places and set(seen) <= set(range(len(columns))):
        return Labels(tuple(range(len(columns))))
    raise DataError(
        f"Nothing says which probability in ({listing(columns)}) belongs to which label "
        f"({listing(map(spelt, seen))}). {ASK_FOR_CLASSES}"
    )


def of_indicators(names: Sequence[str], scores: Sequence[str]) -> Labels:
    """Match columns of 0 and 1 to the scores in order, unless the scores' names end in theirs."""
    labels = Labels(tuple(names))
    if len(scores) > 1 and len(scores) != len(names):
        raise OptionError(
            f"There are {len(names):,} columns of labels and {len(scores):,} of scores. Name one "
            "of each for every label."
        )
    named = named_by(scores, labels)
    return Labels(named.labels) if named else labels


def _like(values: pa.Array, others: pa.Array) -> list[Label]:
    """Return those of the values that can be read in the others' type."""
    kind = LabelType(LABEL, kind_of(others.type))
    return kind.read(pa.record_batch({LABEL: values}), ".").drop_null().to_pylist()


def _label_columns(table: Table, spec: Spec) -> list[str]:
    return [field_of(table, name, "label").name for name in spec.label_columns]


def _holds_integers(kind: pa.DataType) -> bool:
    return pa.types.is_integer(kind.value_type if pa.types.is_list(kind) else kind)
