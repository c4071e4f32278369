"""Users' columns, which are found by name in any letter case, and the columns that kernels add."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import pyarrow as pa

from sparkcm.core.errors import DataError, listing, suggestion

OURS = "sparkcm__"

LABEL = OURS + "label"  # as one of four plain types
LABEL_HASH = OURS + "label_hash"  # of a set of labels
CLASS = OURS + "class"  # the label's index
FEATURES = OURS + "features"  # a vector
SCORES = OURS + "scores"  # a double, or a list of them
WEIGHT = OURS + "weight"
GROUP = OURS + "group"
ID = OURS + "id"  # a hash
AMOUNTS = OURS + "amounts"  # a list of doubles, from the columns that costs name
TIME = OURS + "time"  # in seconds
KEY = OURS + "key"  # a hash of the row's id, or else of its inputs
PLACE = OURS + "place"  # in [0, 1); a split is a range of places
COPY = OURS + "copy"  # numbers the rows that share a key, from 1
DECISION = OURS + "decision"  # a class's index or a set's size; below 0 for an invalid row
GIVEN_LABELS = OURS + "given_labels"  # the places of the labels in that set
ACTION = OURS + "action"  # the rule's own, where it is settled before the rows are counted
BASELINE = OURS + "baseline"  # the decision to compare with: a label, and later an action's index
BASELINE_REVIEW = OURS + "baseline_review"
REVIEW = OURS + "review"
GAIN = OURS + "gain"


def positions(names: Sequence[str], wanted: Iterable[str], role: str) -> list[int]:
    """Return where each wanted column stands among `names`.

    `role` says what it is for, in errors.
    """
    found = defaultdict(list)
    for at, name in enumerate(names):
        found[name.casefold()].append(at)
    places = []
    for name in wanted:
        matches = found[name.casefold()]
        if len(matches) > 1:
            raise DataError(
                f"{len(matches)} columns are named '{name}'. Rename or drop all but one."
            )
        if not matches:
            theirs = [each for each in names if not each.startswith(OURS)]
            raise DataError(
                f"There is no {role} column '{name}'.{suggestion(name, theirs)} "
                f"The columns are: {listing(theirs, most=20)}."
            )
        places += matches
    return places


def spelt_as_in(names: Sequence[str], wanted: Iterable[str], role: str) -> list[str]:
    """Return the wanted columns' own names, each once."""
    return [names[at] for at in dict.fromkeys(positions(names, wanted, role))]


def columns_of(batch: pa.RecordBatch, wanted: Iterable[str], role: str) -> list[pa.Array]:
    return [batch.column(at) for at in positions(batch.schema.names, wanted, role)]


def column_of(batch: pa.RecordBatch, name: str, role: str) -> pa.Array:
    return columns_of(batch, [name], role)[0]


def with_columns(batch: pa.RecordBatch, added: Mapping[str, Any]) -> pa.RecordBatch:
    """Return the batch with these Arrow or NumPy arrays added, or in place of columns of their
    names.
    """
    for name, values in added.items():
        array = values if isinstance(values, pa.Array) else pa.array(values)
        at = batch.schema.get_field_index(name)
        batch = batch.append_column(name, array) if at < 0 else batch.set_column(at, name, array)
    return batch


def input_columns(
    names: Sequence[str], named: Sequence[str] | None, role: str, others: Iterable[str | None] = ()
) -> list[str]:
    """Return the columns that were named for this role; failing that, all but the `others`."""
    if named:
        return spelt_as_in(names, named, role)
    left_out = set(spelt_as_in(names, filter(None, others), "ignored"))
    if not (inputs := [name for name in names if name not in left_out]):
        raise DataError("No column is left to serve as a feature. Add some, or ignore fewer.")
    return inputs


def refuse_existing(names: Iterable[str], name: str, way_out: str) -> None:
    if name.casefold() in (each.casefold() for each in names):
        raise DataError(
            f"The rows already have a column '{name}', which would be overwritten. Drop or "
            f"rename it, or {way_out}."
        )


def where(*names: str) -> str:
    """Name columns as a message does."""
    return f"column{'s' if len(names) > 1 else ''} {listing(f'{name!r}' for name in names)}"
