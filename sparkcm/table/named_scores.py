"""Scores that carry the names of their classes, in any of the layouts that models give."""

from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sparkcm.core.arrays import Floats, Ints, tally
from sparkcm.core.errors import DataError
from sparkcm.core.inputs.score_form import UNNAMED_SHARE, Layout, place_of_name, softmax
from sparkcm.core.labels import MAX_CLASSES, Classes
from sparkcm.table import cells
from sparkcm.table.vectors import is_ml_vector, lengths_of

_MOST_RESPELT = 2 * MAX_CLASSES


def layout_of(scores: pa.DataType, labels: pa.DataType | None) -> Layout | None:
    """Tell the layout from the types of the scores and of any labels beside them."""
    if labels is not None:
        return "lists" if pa.types.is_list(scores) else "label"
    if pa.types.is_map(scores):
        return "map"
    if pa.types.is_list(scores) and pa.types.is_struct(scores.value_type):
        return "pairs"
    if not pa.types.is_struct(scores) or is_ml_vector(scores):
        return None
    names = {each.name for each in scores}
    if {"labels", "scores"} <= names:  # a pipeline's whole answer
        return "lists"
    return "label" if names == {"label", "score"} else "struct"


def as_map(rows: Any) -> pa.Array | None:
    """Return a column of maps, which pandas holds as lists of (key, value); None for any other."""
    is_objects = isinstance(rows, list | tuple) or getattr(rows, "dtype", None) == np.object_
    match next((row for row in rows if row is not None), None) if is_objects else None:
        case [tuple((str() | int() as key, float())), *_]:
            kind = pa.map_(pa.scalar(key).type, pa.float64())
            with suppress(pa.ArrowInvalid, pa.ArrowTypeError):
                return pa.array(rows, kind, from_pandas=True)
    return None


@dataclass(frozen=True, eq=False)
class NamedScores:
    """Each score, with its row and its name."""

    count: int  # of the rows
    rows: Ints
    names: pa.Array
    values: Floats
    is_one_label: bool

    @staticmethod
    def of(scores: pa.Array, labels: pa.Array | None, where: str, decimal: str) -> "NamedScores":
        """Read any layout. A row whose two lists differ in length gets no score."""
        layout, each = (
            layout_of(scores.type, None if labels is None else labels.type),
            np.arange(len(scores)),
        )
        if labels is None and layout in ("lists", "label"):
            ending = "s" * (layout == "lists")
            labels, scores = (pc.struct_field(scores, x + ending) for x in ("label", "score"))
        if layout == "map":
            scores = scores.cast(pa.list_(scores.type.field(0).type))
            rows, (names, values) = each.repeat(lengths_of(scores)), scores.flatten().flatten()
        elif layout == "pairs" and {"label", "score"} <= {x.name for x in scores.type.value_type}:
            rows = each.repeat(lengths_of(scores))
            names, values = (pc.struct_field(scores.flatten(), x) for x in ("label", "score"))
        elif layout == "struct":
            columns = [cells.numbers(column, decimal) for column in scores.flatten()]
            is_given = np.array([cells.flags(column.is_valid()) for column in scores.flatten()])
            fields, rows = np.nonzero(is_given)
            names = pa.array([field.name for field in scores.type]).take(fields)
            values = pa.array(np.array(columns)[is_given])
        elif layout == "lists" and labels is not None and pa.types.is_list(labels.type):
            fits = lengths_of(labels) == lengths_of(scores)
            rows = each[fits].repeat(lengths_of(scores)[fits])
            names, values = labels.filter(fits).flatten(), scores.filter(fits).flatten()
        elif layout == "label" and not pa.types.is_nested(scores.type):
            rows, names, values = each, labels, scores
        else:
            names = None
        if names is None or pa.types.is_nested(names.type):
            raise DataError(
                f"The scores in {where} are of type {scores.type}, which does not go with their "
                "labels. Give a list of labels beside a list of scores, one label beside its "
                "confidence, a map, a struct, or a list of {label, score}."
            )
        numbers = cells.numbers(values, decimal)
        return NamedScores(len(scores), rows, cells.trimmed(names), numbers, layout == "label")

    @property
    def distinct(self) -> set[str]:
        return set(pc.unique(self.names).to_pylist()) - {""}

    @np.errstate(over="ignore", invalid="ignore")
    def probabilities(self, classes: Classes, other: int | None, logits: bool) -> Floats:
        """Return a column for each class; NaN for a row with no score, a stray name or one twice.

        A class that a row does not name gets 0; or, beside one label, a share of what that leaves.
        """

        def places_of(names: pa.Array) -> Ints:
            known = pc.index_in(names, pa.array(map(classes.name, range(len(classes)))))
            places = known.fill_null(-1).to_numpy().copy()
            for at in np.flatnonzero(places < 0)[:_MOST_RESPELT].tolist():
                places[at] = place_of_name(names[at].as_py(), classes)
            return places

        places, shape = cells.by_distinct(places_of, self.names), (self.count, len(classes))
        matrix = np.full(shape, -np.inf if logits else 0.0)
        if self.is_one_label:
            if logits:
                raise DataError("One label with its confidence has no logits. Unset logits.")
            rest = np.maximum(1 - self.values, 0) / (len(classes) - 1 - (other is not None))
            matrix[:] = np.minimum(rest, UNNAMED_SHARE * self.values)[:, None]
            matrix[:, [] if other is None else [other]] = 0
        matrix[self.rows, places] = self.values
        repeats = tally(self.rows * shape[1] + places.clip(0), None, matrix.size).reshape(shape)
        faults = tally(self.rows, (places < 0) | ~np.isfinite(self.values), self.count)
        matrix[(faults > 0) | (repeats.max(axis=1) != 1)] = np.nan
        return softmax(matrix) if logits else matrix
