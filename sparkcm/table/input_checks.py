"""Cells of later rows that would be taken as empty or unseen, counted so that the user is told."""

from collections.abc import Container, Iterator, Mapping
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sparkcm.core.arrays import Flags
from sparkcm.core.errors import DataError, counted, listing
from sparkcm.core.notices import Notice
from sparkcm.table import cells
from sparkcm.table.encoder import Encoder, Feature


class Found(NamedTuple):
    cells: int = 0
    example: str = ""  # the first in the alphabet


CellCounts = dict[tuple[str, str], Found]
"""By what was found, and the column. Only what was found at all has an entry."""

Ranges = Mapping[str, tuple[float, float]]
"""The usual numbers of some columns."""

ROWS = "rows", ""
_EMPTY_ROWS = "empty rows", ""


def found(what: str, name: str, column: pa.Array, chosen: Flags) -> CellCounts:
    if not chosen.any():
        return {}
    is_shown = what not in ("missing", "outside")
    example = pc.min(cells.categories(column.filter(chosen))).as_py() if is_shown else ""
    return {(what, name): Found(int(chosen.sum()), example[:60])}


def merge_counts(parts: list[CellCounts]) -> CellCounts:
    total: CellCounts = {}
    for key, each in (item for part in parts for item in part.items()):
        before = total.get(key, Found(0, each.example))
        total[key] = Found(before.cells + each.cells, min(before.example, each.example))
    return total


def odd_cells(
    encoder: Encoder, decimal: str, ranges: Ranges, batch: pa.RecordBatch
) -> Iterator[tuple[str, str, pa.Array, Flags]]:
    """Yield what is odd, the column's name and cells, and in which rows."""
    inputs = encoder.inputs(batch)
    numbers = iter(cells.number_columns([x for f, x in inputs if f.kind == "number"], decimal))
    for feature, column in inputs:
        name = feature.column
        if feature.kind == "category":
            codes = feature.codes(column, decimal)
            yield "unseen", name, column, codes < 0
            if "" in feature.categories:
                yield "missing", name, column, codes == feature.categories.index("")
        if feature.kind == "text":
            yield "missing", name, column, cells.is_missing(column)
        if feature.kind in ("category", "vector", "text"):
            continue
        values: np.ndarray = (
            next(numbers) if feature.kind == "number" else feature.days_and_hours(column)[0]
        )
        if name in ranges:
            yield "outside", name, column, (values < ranges[name][0]) | (values > ranges[name][1])
        if (is_unread := ~np.isfinite(values)).any():
            is_missing = is_unread.copy()
            is_missing[is_unread] = cells.is_missing(column.filter(is_unread))
            yield "missing", name, column, is_missing
            yield "stray", name, column, is_unread & ~is_missing


def count_features(
    encoder: Encoder, decimal: str, ranges: Ranges, batch: pa.RecordBatch
) -> CellCounts:
    counts = {ROWS: Found(len(batch))}
    features = {feature.column: feature for feature in encoder.features}
    for what, name, column, chosen in odd_cells(encoder, decimal, ranges, batch):
        counts |= found(what, name, column, chosen)
        if what == "unseen" and chosen.any():
            unseen = column.filter(chosen)
            counts |= found("misspelt", name, unseen, features[name].likenesses(unseen) >= 0)
    sure = (each.column for each in encoder.features if each.kind != "category")
    may_be_empty = all(("missing", name) in counts for name in sure)
    if may_be_empty and (empty_rows := _count_empty_rows(encoder, batch)):
        counts[_EMPTY_ROWS] = Found(empty_rows)
    return counts


def _count_empty_rows(encoder: Encoder, batch: pa.RecordBatch) -> int:
    """Count rows such as a line of dashes under the header. Categories may well all be "NA"."""
    kinds = [feature.kind for feature in encoder.features]
    if (len(kinds) < 2 and kinds != ["text"]) or "vector" in kinds or set(kinds) == {"category"}:
        return 0
    rows = np.arange(len(batch))
    for _, column in encoder.inputs(batch):
        rows = rows[cells.is_missing(column.take(rows))]
        if not len(rows):
            break
    return len(rows)


def judge_features(
    encoder: Encoder, counts: CellCounts, compared: Container[str]
) -> Iterator[Notice]:
    """Yield warnings about the features. A column that is mostly unreadable is an error.

    The caller sees to the empty and unseen cells of the columns that are `compared` with training.
    """
    rows, empty = counts[ROWS].cells, []
    for feature in encoder.features:
        name = feature.column
        missing, strays, unseen = (
            counts.get((what, name), Found()) for what in ("missing", "stray", "unseen")
        )
        if strays.cells > max((rows - missing.cells) / 2, 1):
            raise DataError(
                f"Column '{name}' held {feature.kind}s in training, but most of its cells here "
                f"are like {strays.example!r}. Write them as in the training file"
                + (", or as 2024-01-31." if feature.kind == "date" else ".")
            )
        if strays.cells:
            yield stray_notice(feature, strays.cells, strays.example)
        if misspelt := counts.get(("misspelt", name)):
            yield Notice(
                "similar_categories",
                f"Column '{name}' has {counted(misspelt.cells, 'cell')} with a known category in "
                "another spelling. Those count as unseen, so spell them as in the training file.",
                quoting(misspelt.example),
            )
        if name in compared:
            continue
        if missing.cells == rows > 1 and feature.kind not in ("category", "text"):
            empty.append(repr(name))
        if unseen.cells > rows / 2:
            yield Notice(
                "unseen_categories",
                f"In {unseen.cells / rows:.0%} of the rows, column '{name}' has a category that is "
                "not a feature. Spell them as in the training file.",
                quoting(unseen.example),
            )
    if empty:
        message = f"No row has a value in {listing(empty)}; all get the training mean."
        yield Notice("empty_column", message)
    if empty_rows := counts.get(_EMPTY_ROWS):
        yield Notice(
            "empty_rows",
            f"Every feature is missing in {counted(empty_rows.cells, 'row')}, so the decision "
            "there rests on nothing. Remove lines that are not data.",
        )


def quoting(cell: str) -> str:
    """Return the `example` of a notice about this cell."""
    return f"One such cell is {cell!r}." if cell else ""


def stray_notice(feature: Feature, count: int, example: str, is_common: bool = False) -> Notice:
    """Warn of stray cells. Only an `example` that `is_common` may be saved."""
    noun = "finite numbers" if feature.kind == "number" else "dates"
    such_as = f", such as {example!r}" if is_common else ""
    return Notice(
        "stray_values",
        f"Column '{feature.column}' holds {noun}, but has {counted(count, 'other cell')}{such_as}. "
        "They count as empty.",
        "" if is_common else quoting(example),
    )
