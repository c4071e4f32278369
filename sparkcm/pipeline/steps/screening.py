"""Before any split: which columns a learner may see, and which one says whose row it is."""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sparkcm.core.arrays import tally
from sparkcm.core.errors import listing
from sparkcm.core.notices import Notice
from sparkcm.core.runtime.hashing import hashed, start
from sparkcm.pipeline.steps.inputs import ColumnFacts, no_features
from sparkcm.rows import Table
from sparkcm.table import cells
from sparkcm.table.columns import CLASS
from sparkcm.table.encoder import Feature
from sparkcm.table.inference import (
    FEW,
    Declared,
    is_named_as_entity,
    is_named_as_outcome,
    is_named_as_person,
    is_named_as_thing,
)
from sparkcm.table.kernels import Summary
from sparkcm.table.keys import meanings
from sparkcm.table.profile import Profile
from sparkcm.table.repeats import Repeats

_ROWS_OF_A_CATEGORY = 100  # on average, from which values are kinds of row and not individuals
_REPEATING = 0.9  # an id repeats if its distinct values are at most this share of the rows
_FEWEST_IDS = 10
_DISAGREEMENT_OF_AN_ID = 0.3  # of that between any two rows; about 8% of labels differ
_RECODED, _FEWEST_ROWS = 0.99, 50
_VALUES_OF_A_MEASUREMENT = 1e4
_NO_IDS = "date", "text"


@dataclass(frozen=True)
class Screened:
    """What the columns of all rows show."""

    inputs: list[str]  # those that may be features
    id_col: str | None  # a column of ids that repeat
    possible_rows: float  # how many different rows the features allow
    notices: list[Notice]


def screen(
    table: Table,
    names: Sequence[str],
    declared: Declared,
    amounts: Sequence[str],
    classes: int,
    label: str,
) -> Screened:
    """Leave out ids and copies of the label, unless the user has chosen them or named their kind.

    Of the `amounts` that costs name, leave out those that are known only afterwards.
    The rows have `CLASS`, and whole numbers that tell their labels apart in column `label`.
    """
    facts = ColumnFacts.of(table, names, declared)
    features, _, notices = facts.features()
    kept = {each.column: each for each in features}
    named = {*declared.codes, *declared.texts}
    doubted = [] if declared.are_chosen else [x for x in facts.profiles if x not in named]
    texts = [x for x in doubted if x in facts.words and not facts.profiles[x].kinds["number"]]
    repeats: Mapping[str, Repeats | None] = {}
    if doubted:
        count = partial(
            _repeats, label, doubted, texts, max(FEW, 2 * classes), table.decimal or "."
        )
        repeats = table.rows.reduce(Summary(count, partial(_merged, texts, max(FEW, 2 * classes))))
    copies = [x for x in doubted if x in kept and _is_the_label(x, repeats[x])]
    ids = [x for x in doubted if x not in copies and _is_id(x, kept.get(x), facts, repeats[x])]
    ids.sort(key=lambda x: (not is_named_as_person(x), facts.words[x].distinct, x.casefold()))
    notices += map(_copy_notice, copies)
    if amounts := [x for x in doubted if x in amounts and x in kept and x not in copies]:
        signs = partial(_signs, label, amounts, table.decimal or ".")
        by_sign = table.rows.reduce(Summary(signs, partial(_merged, amounts, FEW)))
        later = [x for x in amounts if _is_known_later(by_sign[x])]
        copies, notices = copies + later, [*notices, *map(_later_notice, later)]
    if dropped := [repr(name) for name in ids if name in kept]:
        message = (
            f"Left out {listing(dropped)}: ids that repeat, from which a model would learn only "
            "who is who. To learn from such a column, name it in --categorical."
        )
        notices.append(Notice("id_column", message))
    if not (inputs := [name for name in kept if name not in (*copies, *ids)]):
        raise no_features(notices)
    notices += [_deciding_notice(x) for x in inputs if _decides_the_label(repeats.get(x))]
    sizes = [_values_of(kept[name], facts.profiles.get(name)) for name in inputs]
    return Screened(inputs, ids[0] if ids else None, math.prod(sizes), notices)


def _is_id(name: str, feature: Feature | None, facts: ColumnFacts, repeats: Repeats | None) -> bool:
    """Tell whether the column names individuals that have several rows each.

    A true category, such as a postcode, is told apart by its name, by its many rows for each
    value, or by labels that vary within a value.
    """
    words, profile = facts.words.get(name), facts.profiles[name]
    if words is None or not _FEWEST_IDS <= words.distinct <= _REPEATING * profile.filled:
        return False
    if is_named_as_thing(name) or not profile.whole or (feature and feature.kind in _NO_IDS):
        return False
    labels_agree = repeats is not None and repeats.labels_agree(share=_DISAGREEMENT_OF_AN_ID)
    if words.distinct <= FEW:
        return is_named_as_entity(name) and labels_agree
    if is_named_as_person(name) and (is_named_as_entity(name) or not profile.kinds["number"]):
        return True
    if profile.filled >= _ROWS_OF_A_CATEGORY * words.distinct:
        return is_named_as_entity(name) and labels_agree
    is_category = feature is not None and feature.kind == "category"
    has_spaces = any(re.search(r"\s\S+\s", text) for text in words.commonest[:FEW])
    return is_named_as_entity(name) or (is_category and not has_spaces and labels_agree)


def _decides_the_label(repeats: Repeats | None) -> bool:
    if repeats is None or repeats.rows.sum() < _FEWEST_ROWS * len(repeats.sizes) / 2:
        return False
    return len(repeats.sizes) > 1 and repeats.purity >= _RECODED


def _is_the_label(name: str, repeats: Repeats | None) -> bool:
    """Tell whether the column is a copy of the label, with or without blanks, or a finer
    outcome.
    """
    if repeats is None:
        return False
    blank = hashed(meanings(".", pa.nulls(1, pa.string())), start())
    if is_named_as_outcome(name) and _decides_the_label(repeats):
        return True
    return _is_one_to_one(repeats) or _is_one_to_one(repeats.without(blank))


def _is_one_to_one(repeats: Repeats) -> bool:
    """Tell whether the values and the classes go one to one, but for a few slips."""
    if repeats.rows.sum() < _FEWEST_ROWS or repeats.purity < _RECODED:
        return False
    classes = len(np.unique(repeats.labels))
    in_largest_cells = np.sort(repeats.rows)[-classes:].sum()
    is_paired = len(np.unique(repeats.labels[np.argsort(repeats.rows)[-classes:]])) == classes
    return bool(classes > 1 and is_paired and in_largest_cells >= _RECODED * repeats.rows.sum())


def _is_known_later(by_sign: Repeats | None) -> bool:
    """Tell whether the rows in which an amount is empty, above 0 or below it are all of one class.

    A loss that is filled in only for defaults is so. The class must not be most of the rows.
    """
    assert by_sign is not None
    labels = np.unique(by_sign.labels, return_inverse=True)[1]
    of_label = tally(labels, by_sign.rows)[labels]
    of_sign = by_sign.sizes[np.unique(by_sign.keys, return_inverse=True)[1]]
    is_notable = by_sign.rows >= np.maximum(FEW, of_label / 10)
    is_telling = (by_sign.rows >= _RECODED * of_sign) & (of_label < by_sign.rows.sum() * 2 / 3)
    return bool((is_notable & is_telling).any())


def _later_notice(name: str) -> Notice:
    return Notice(
        "label_leak",
        f"Column '{name}' counts in the costs but is no feature, since it gives the label away. "
        "If it is truly known before the label is, name it in --features.",
    )


def _copy_notice(name: str) -> Notice:
    return Notice(
        "label_copy",
        f"Left out column '{name}', which is the label under another name. If it is truly known "
        "before the label is, name it in --features.",
    )


def _deciding_notice(name: str) -> Notice:
    return Notice(
        "label_leak",
        f"Column '{name}' alone tells the label of nearly every row. If it is filled in only "
        "afterwards, pass it to --ignore.",
    )


def _values_of(feature: Feature, profile: Profile | None) -> float:
    if feature.kind == "category":
        return len(feature.categories) + 1.0
    if feature.kind == "number" and profile and profile.whole:
        return max(min(profile.high - profile.low + 1, _VALUES_OF_A_MEASUREMENT), 2.0)
    return np.inf if feature.kind in ("vector", "text") else _VALUES_OF_A_MEASUREMENT


def _repeats(
    label: str,
    names: Sequence[str],
    texts: Sequence[str],
    most: int,
    decimal: str,
    batch: pa.RecordBatch,
) -> dict[str, Repeats | None]:
    """Count each column against the label. Only `texts` may have more than `most` values."""
    is_labelled = batch[CLASS].to_numpy() >= 0
    batch = batch if is_labelled.all() else batch.filter(is_labelled)
    labels = batch[label].to_numpy()
    found: dict[str, Repeats | None] = dict.fromkeys(names)
    for name in names:
        first = pc.unique(batch[name][: 20 * most])  # which spares reading a measurement
        if name in texts or len(first) <= most or len(np.unique(meanings(decimal, first))) <= most:
            keys = cells.by_distinct(lambda x: hashed(meanings(decimal, x), start()), batch[name])
            found[name] = Repeats.of(keys, labels)
    return _merged(texts, most, [found])


def _signs(
    label: str, names: Sequence[str], decimal: str, batch: pa.RecordBatch
) -> dict[str, Repeats | None]:
    """Count the sign of each column's numbers against the label. An empty cell counts as 0."""
    batch = batch.filter(batch[CLASS].to_numpy() >= 0)
    signs = (np.sign(np.nan_to_num(cells.numbers(batch[name], decimal))) for name in names)
    labels = batch[label].to_numpy()
    return {x: Repeats.of(hashed(y, start()), labels) for x, y in zip(names, signs, strict=True)}


def _merged(
    texts: Sequence[str], most: int, parts: list[dict[str, Repeats | None]]
) -> dict[str, Repeats | None]:
    merged: dict[str, Repeats | None] = dict.fromkeys(parts[0])
    for name in merged:
        if len(known := [each for part in parts if (each := part[name])]) == len(parts):
            total = Repeats.merged(known) if len(known) > 1 else known[0]
            merged[name] = total if name in texts or len(total.sizes) <= most else None
    return merged
