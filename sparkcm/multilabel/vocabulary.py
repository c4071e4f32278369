"""Which labels there are, and which probability belongs to which."""

from collections.abc import Sequence

import pyarrow as pa

from sparkcm.core.errors import DataError, OptionError, listing
from sparkcm.core.labels import Label, as_label, spelt
from sparkcm.core.notices import Notice
from sparkcm.core.scores.class_order import ASK_FOR_CLASSES, named_by
from sparkcm.engines.rows import Table
from sparkcm.multilabel.columns import distinct_labels
from sparkcm.multilabel.policy import Labels
from sparkcm.table.columns import LABEL
from sparkcm.table.labels import LabelType, doubts_about, kind_of, kind_of_spellings

_PREFIX = "p_"  # as `predict --probabilities` writes them


def seen_in(tables: Sequence[Table], column: str, notices: list[Notice]) -> list[Label]:
    """In order. Each table takes a pass."""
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
    """Labels that number the columns of a matrix get the numbers between them too."""
    numbers = [each for each in seen if type(each) is int]
    if numbers and numbers[0] >= 0 and numbers[-1] < 2 * len(numbers):
        return Labels(tuple(range(min(numbers[0], 1), numbers[-1] + 1)))
    return Labels(tuple(seen))


def as_given(given: Sequence[object], seen: Sequence[Label] = ()) -> Labels:
    """The user's own order, in the type of the labels that were seen, if they can all take it."""
    labels = tuple(map(as_label, given))
    if seen:
        typed = _like(pa.array(list(map(spelt, labels))), pa.array(seen[:1]))
        labels = tuple(typed) if len(typed) == len(labels) else labels
    return Labels(labels)


def of_scores(seen: Sequence[Label], columns: Sequence[str]) -> Labels | None:
    """In the order of these columns of scores. None if the labels are places in a vector."""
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
    """Columns of 0 and 1 go with the scores in order, unless the scores' names end in theirs."""
    labels = Labels(tuple(names))
    if len(scores) > 1 and len(scores) != len(names):
        raise OptionError(
            f"There are {len(names):,} columns of labels and {len(scores):,} of scores. Name one "
            "of each for every label."
        )
    named = named_by(scores, labels)
    return Labels(named.labels) if named else labels


def _like(values: pa.Array, others: pa.Array) -> list[Label]:
    """Those of the values that can be read in the others' type."""
    kind = LabelType(LABEL, kind_of(others.type))
    return kind.read(pa.record_batch({LABEL: values}), ".").drop_null().to_pylist()
