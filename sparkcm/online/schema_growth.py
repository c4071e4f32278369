"""What a batch shows of the stream's columns and classes, before anything is learned from it."""

from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np
import pyarrow as pa

from sparkcm.core.errors import DataError, OptionError, listing
from sparkcm.core.inputs.class_order import ASK_FOR_CLASSES, LabelColumn, class_order
from sparkcm.core.labels import Classes, Label, find, opposite, refuse_non_classes, spelt
from sparkcm.core.notices import Notice
from sparkcm.core.search.tuning import check_goal
from sparkcm.online.job import StreamJob
from sparkcm.online.state import Learned
from sparkcm.pipeline.steps.inputs import (
    field_of,
    fit_encoder,
    fit_labels,
    profile,
    vocabularies,
    with_scores,
)
from sparkcm.rows import Table
from sparkcm.table import cells
from sparkcm.table.columns import with_columns
from sparkcm.table.encoder import Feature
from sparkcm.table.inference import STREAMED_CATEGORIES, Declared, most_categories
from sparkcm.table.schema import InputSchema
from sparkcm.table.survey import WEIGHTLESS, Survey
from sparkcm.table.text_hashing import hashed_texts
from sparkcm.table.vocabulary import FEWEST_ROWS, Vocabulary

MOST_CLASSES = 200
_HASHES, _MOST_SIGHTINGS = 2**20, 4_000  # so short a hash does not tell whose text it was


def first_schema(job: StreamJob, table: Table, notices: list[Notice]) -> InputSchema:
    schema, doubts = fit_labels(table, job.spec.label_col, job.spec.weight_col, None)
    notices += doubts
    inputs = job.inputs_among(table.rows.schema.names)
    if not job.spec.learns:
        return with_scores(schema, table, inputs)
    encoder, doubts = fit_encoder(table, inputs, Declared(bool(job.inputs), may_vary=True))
    notices += doubts
    features = _with_new_categories(encoder.features, table, [])
    return replace(schema, encoder=replace(encoder, features=tuple(features)))


def with_absent_keys(learned: Learned, table: Table) -> Table:
    """Add empty columns for the keys that all rows of a JSON file leave out."""
    if table.format != "json":
        return table
    present = {name.casefold() for name in table.rows.schema.names}
    absent = [name for name in learned.columns if name.casefold() not in present]

    def kernel(batch: pa.RecordBatch) -> pa.RecordBatch:
        return with_columns(batch, dict.fromkeys(absent, pa.nulls(len(batch), pa.string())))

    return replace(table, rows=table.rows.map(kernel))


def with_new_features(
    job: StreamJob, learned: Learned, table: Table, notices: list[Notice]
) -> Learned:
    """Add the new categories of these rows, and the waiting columns that can now serve."""
    old, coefficients = learned.schema.encoder, learned.coefficients
    if old is None or coefficients is None:
        return learned
    features = _with_new_categories(old.features, table, notices)
    if learned.waiting and old.layout:
        with suppress(DataError):  # none of them can
            declared = Declared(bool(job.inputs), may_vary=True)
            found, _ = fit_encoder(table, learned.waiting, declared)
            features += found.features
    new = replace(old, features=tuple(features))
    if places := {name: at for at, name in enumerate(new.layout)}:
        coefficients = coefficients.renumbered(np.array([places[name] for name in old.layout]))
    schema, waiting = replace(learned.schema, encoder=new), still_empty(table, learned.waiting)
    return replace(learned, schema=schema, coefficients=coefficients, waiting=waiting)


def _with_new_categories(
    old: Sequence[Feature], table: Table, notices: list[Notice]
) -> list[Feature]:
    features, names = list(old), [each.column for each in old if each.kind == "category"]
    words = vocabularies(table.rows, names, STREAMED_CATEGORIES)
    most = most_categories(len(names), may_vary=True)
    for at, feature in enumerate(old):
        if feature.column in words:
            found, sightings = _common_enough(feature, words[feature.column])
            every = (*feature.categories, *found)
            categories = every[: max(most, len(feature.categories))]
            features[at] = replace(feature, categories=categories, sightings=sightings)
            if len(every) > most:
                message = f"Column '{feature.column}' has {most:,} categories, and takes no more."
                notices.append(Notice("many_categories", message))
    return features


def _common_enough(feature: Feature, words: Vocabulary) -> tuple[list[str], tuple[int, ...]]:
    """Return the new categories that enough rows have had by now, and the sightings of
    the others.
    """
    rows = dict.fromkeys(words.commonest, FEWEST_ROWS) | dict(words.rare)
    texts = pa.array(list(rows), pa.string())
    texts = texts.filter(feature.codes(texts) < 0)
    hashes = (hashed_texts(cells.folded(texts)) % np.uint64(_HASHES)).tolist()
    seen, found = Counter(feature.sightings), []
    for text, short in zip(texts.to_pylist(), hashes, strict=True):
        seen[short] += rows[text]
        if seen[short] >= FEWEST_ROWS:
            found.append(text)
            del seen[short]
    return sorted(found), tuple(seen.elements())[-_MOST_SIGHTINGS:]


def still_empty(table: Table, names: Sequence[str]) -> list[str]:
    plain = [name for name in names if cells.is_scalar(field_of(table, name, "feature").type)]
    return [name for name, each in profile(table, plain).items() if not each.filled]


def with_width(learned: Learned, survey: Survey) -> Learned:
    """Check the width.

    Sparse vectors may be of any size. Dense ones that change theirs are other features.
    """
    encoder = learned.schema.encoder
    if encoder is None or encoder.layout:
        return learned
    valid = survey.cells[survey.cells["status"] >= WEIGHTLESS]
    widths = {int(each) for each in (*valid["dense_width"], learned.dense_width) if each}
    if len(widths) > 1:
        raise DataError(
            f"The stream's vectors differ in length ({listing(widths)}). Make them alike."
        )
    return replace(learned, dense_width=max(widths, default=None))


def require_first_columns(learned: Learned, columns: Sequence[str]) -> None:
    old, new = ({name.casefold() for name in names} for names in (learned.columns, columns))
    if old != new:
        raise DataError(
            f"The columns differ from those that the stream began with, in "
            f"{listing(sorted(old ^ new))}. Fix the rows, or start a new stream in another folder."
        )


def first_classes(job: StreamJob, labels: LabelColumn, width: int) -> tuple[Classes, Label | None]:
    """Return the first classes; and if only one is known, a label that stands in for another."""
    given, positive, stand_in = job.spec.classes, job.spec.positive_label, None
    if not given and len(labels.seen) == 1 and (job.spec.learns or width == 1):
        (only,) = labels.seen
        if positive is not None and find(positive, labels.seen) is None:
            labels = replace(labels, seen=labels.ordered_as([only, positive]).labels)
        else:
            labels = replace(labels, seen=(only, stand_in := opposite(only)))
    if not given and len(labels.seen) < width:
        raise OptionError(
            f"The first rows show {len(labels.seen)} of the scores' {width} classes. "
            f"{ASK_FOR_CLASSES}"
        )
    if job.spec.learns:
        classes = labels.ordered_as(given) if given else labels.sorted()
    else:
        classes = class_order(labels, width, "the stream's scores", given, job.inputs)
    return _checked(job, classes, labels.where), stand_in


def with_new_classes(job: StreamJob, learned: Learned, labels: LabelColumn) -> Learned:
    old, stand_in = list(learned.classes.labels), learned.stand_in
    new = [label for label in labels.seen if label not in old]
    if stand_in is not None and stand_in in labels.seen:
        learned, stand_in = replace(learned, stand_in=None), None
    if not new or job.spec.classes:
        return learned
    if stand_in is not None:
        old[old.index(stand_in)] = new.pop(0)
    if new and not job.spec.learns:
        return learned  # the scores have no place for them, so their rows are invalid
    every = sorted([*old, *new])
    sources = np.array([old.index(label) if label in old else -1 for label in every])
    classes = _checked(job, Classes(tuple(every)), labels.where)
    return replace(learned.reclassed(classes, sources), stand_in=None)


def _checked(job: StreamJob, classes: Classes, where: str) -> Classes:
    refuse_non_classes(classes.labels, where)
    if job.spec.learns and len(classes) > MOST_CLASSES:
        raise DataError(
            f"There are {len(classes):,} classes in {where} "
            f"({listing(map(spelt, classes.labels), 4)}), and a stream learns at most "
            f"{MOST_CLASSES}. Name the column that holds the classes."
        )
    classes = classes.with_positive(job.spec.positive_label)
    try:
        check_goal(job.spec.goal, classes)
    except OptionError as error:
        raise OptionError(
            f"{error} If a class is yet to come, name them all in `classes`."
        ) from None
    return classes
