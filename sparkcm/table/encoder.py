"""Raw columns as one vector of features."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, fields, replace
from functools import cached_property
from itertools import accumulate
from typing import Any, Literal
from unicodedata import normalize

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sparkcm.core.arrays import Floats, Ints
from sparkcm.core.errors import DataError
from sparkcm.core.inputs.sparse_rows import SparseRows
from sparkcm.table import cells
from sparkcm.table.columns import columns_of
from sparkcm.table.dates import DateOrder, Days, calendar, read_dates
from sparkcm.table.terms import Terms
from sparkcm.table.vectors import (
    as_vectors,
    dense_vectors,
    is_vector,
    sparse_rows_of,
    sparse_vectors,
    widths_of,
)

# Rows are stored dense unless that takes more than this many times the room, beyond a short row.
_DENSE_WASTE, _SHORT_ROW = 3, 64
_LISTS = "categories", "sightings"


@dataclass(frozen=True)
class Feature:
    """How one column becomes numbers."""

    column: str
    kind: Literal["number", "category", "date", "vector", "text"]
    fill: float = 0.0  # for an empty cell: the mean number, or the mean year
    categories: tuple[str, ...] = ()
    order: DateOrder | None = None
    timed: bool = False
    size: int | None = None  # of a vector that is joined to other features
    is_code: bool = False  # a category whose numbers match however they are spelt
    # Letter case does not count, and a time's offset does. False in folders before version 4.
    is_normalised: bool = False
    sightings: tuple[int, ...] = ()  # in a stream, short hashes of categories that are yet too rare
    terms: Terms | None = None  # of a text

    def to_dict(self) -> dict[str, Any]:
        plain = {each.name: getattr(self, each.name) for each in fields(self)}
        terms = plain.pop("terms")
        plain |= {name: list(plain[name]) for name in _LISTS}
        return plain | ({"terms": terms.to_dict()} if terms else {})

    @staticmethod
    def from_dict(saved: Mapping[str, Any]) -> "Feature":
        read: dict[str, Any] = {name: tuple(saved.get(name, ())) for name in _LISTS}
        read |= {"terms": Terms.from_dict(saved["terms"])} if "terms" in saved else {}
        return Feature(**{**saved, **read})

    def recomposed(self) -> dict[str, str]:
        """Return the categories by their other encoding: é may be one character, or e and an
        accent.
        """
        known = set(self.categories)
        return {
            other: text
            for text in self.categories
            for other in {normalize("NFC", text), normalize("NFD", text)} - known
        }

    def codes(self, column: pa.Array, decimal: str = ".") -> Ints:
        """Return each cell's place among the categories, or −1."""
        if self.is_code:
            column = cells.codes(column, decimal, keeps_zeros=self.is_normalised)
        elif cells.is_number(column.type) or column.type == pa.bool_():
            column = self._as_spelt_in_training(column)
        texts, places = self._lookup
        found = pc.index_in(cells.categories(column), texts)
        codes = places[(found.fill_null(-1) if found.null_count else found).to_numpy()]
        if self.is_normalised and found.null_count:
            codes[codes < 0] = self.likenesses(column.filter(codes < 0))
        return codes

    def likenesses(self, column: pa.Array) -> Ints:
        """Return the place of the category that each cell is, but for letter case or the like; or
        −1.
        """

        def places(texts: pa.Array) -> Ints:
            return pc.index_in(self._fold(texts), self._folded).fill_null(-1).to_numpy()

        return cells.by_distinct(places, cells.categories(column))

    def days_and_hours(self, column: pa.Array) -> tuple[Days, Ints]:
        """Read a column of dates as days and hours. An hour is −1 where there is none."""
        dates = read_dates(column, in_utc=self.is_normalised)
        return dates.under(self.order), dates.hours

    def _fold(self, texts: pa.Array) -> pa.Array:
        return cells.folded(cells.codes(texts, ".") if self.is_code else texts)

    @cached_property
    def _folded(self) -> pa.Array:
        return self._fold(pa.array(self.categories, pa.string()))

    @cached_property
    def _lookup(self) -> tuple[pa.Array, Ints]:
        places = {text: at for at, text in enumerate(self.categories)}
        places |= {other: places[text] for other, text in self.recomposed().items()}
        return pa.array(list(places), pa.string()), np.array([*places.values(), -1])

    def _as_spelt_in_training(self, column: pa.Array) -> pa.Array:
        """Respell cells as in training.

        A reader may since have made 007 into 7, or TRUE into true.
        """
        is_boolean = column.type == pa.bool_()
        known: dict[object, str] = {}
        for text in self.categories:
            with suppress(ValueError):
                known.setdefault(text.lower() if is_boolean else float(text) + 0.0, text)
        text = cells.as_text(column)
        if not known:
            return text
        keys = text if is_boolean else pa.array(cells.doubles(column) + 0.0, from_pandas=True)
        found = pc.index_in(keys, pa.array(list(known)))
        return pc.coalesce(pa.array(list(known.values())).take(found), text)


@dataclass(frozen=True)
class Encoder:
    """The features that were learned from the training rows.

    The vector holds the numbers, the dates' years, the one-hot entries, any vectors, and then the
    n-grams of any texts.
    """

    features: tuple[Feature, ...]
    before_spark_4_1: bool = False  # such a Spark stored more rows sparse, and draws depend on it

    @property
    def columns(self) -> list[str]:
        return [feature.column for feature in self.features]

    @property
    def is_lone_vector(self) -> bool:
        """Whether the one column is a vector, which is then passed through whatever its length."""
        return len(self.features) == 1 and self.features[0].kind == "vector"

    @property
    def is_assembled(self) -> bool:
        """Whether it joins parts of several kinds, which a mixture's draws must know."""
        return not self.is_lone_vector and any(each.kind != "number" for each in self.features)

    @cached_property
    def layout(self) -> list[tuple[str, object]]:
        """A name for each entry of the vector before the texts' n-grams; none for a lone vector."""
        names: list[tuple[str, object]] = [
            (f.column, None) for f in self._of("number") + self._of("date")
        ]
        names += [(f.column, category) for f in self._of("category") for category in f.categories]
        names += [(f.column, at) for f in self._of("date") for at in range(12 + 7 + 24 * f.timed)]
        return names + [(f.column, at) for f in self._of("vector") for at in range(f.size or 0)]

    @cached_property
    def starts(self) -> dict[str, int]:
        """Each column's first place in `layout`."""
        return {name: at for at, (name, _) in reversed(list(enumerate(self.layout)))}

    @cached_property
    def texts(self) -> list[tuple[str, Terms, int]]:
        """Each column of text, with its n-grams and their first place in the vector."""
        found = [(each.column, each.terms) for each in self.features if each.terms]
        starts = accumulate((len(terms) for _, terms in found), initial=len(self.layout))
        return [(*each, start) for each, start in zip(found, starts, strict=False)]

    def inputs(self, batch: pa.RecordBatch) -> list[tuple[Feature, pa.Array]]:
        """Return each feature with its column, which may be typed or text."""
        pairs = list(zip(self.features, columns_of(batch, self.columns, "feature"), strict=True))
        for feature, column in pairs:
            fits = is_vector if feature.kind == "vector" else cells.is_scalar
            if not fits(column.type) and column.type != pa.null():
                if self.is_lone_vector:
                    raise DataError(
                        f"The features column '{feature.column}' is of type {column.type}. It must "
                        "be an ML vector or an array of numbers; VectorAssembler makes one from "
                        "several columns."
                    )
                raise DataError(
                    f"Column '{feature.column}' held a {feature.kind} in training, but is of type "
                    f"{column.type} here. Pass rows like the training rows."
                )
        return pairs

    def encode(self, batch: pa.RecordBatch, decimal: str) -> pa.StructArray:
        """Return a vector for each row; null where a vector that goes into it is null or
        a misfit.
        """
        inputs = self.inputs(batch)
        if self.is_lone_vector:
            return as_vectors(inputs[0][1])
        numbers, codes, sizes = _scalars(inputs, len(batch), decimal)
        starts = numbers.shape[1] + np.cumsum([0, *sizes])
        hot = codes + starts[:-1]
        width = len(self.layout) + sum(len(terms) for _, terms, _ in self.texts)
        vectors = [(f.size or 0, as_vectors(column)) for f, column in inputs if f.kind == "vector"]
        is_joined = bool(vectors or self.texts)
        if not is_joined and width <= max(
            _SHORT_ROW, _DENSE_WASTE * (numbers.shape[1] + len(sizes))
        ):
            matrix = np.zeros((len(batch), width))
            matrix[:, : numbers.shape[1]] = numbers
            matrix[np.nonzero(codes >= 0)[0], hot[codes >= 0]] = 1
            return dense_vectors(matrix)
        places = np.broadcast_to(np.arange(numbers.shape[1]), numbers.shape)
        parts = [SparseRows.of_slots(np.hstack([places, hot]), np.hstack([numbers, codes >= 0]))]
        firsts, is_misfit = [0, int(starts[-1])], np.full(len(batch), False)
        for size, column in vectors:
            is_misfit |= widths_of(column) != size
            parts.append(sparse_rows_of(column))
            firsts.append(firsts[-1] + size)
        parts += [f.terms.weigh(column) for f, column in inputs if f.terms]
        firsts[-1:] = [start for _, _, start in self.texts]
        rows = SparseRows.side_by_side(parts, firsts) if is_joined else parts[0]
        return sparse_vectors(rows, width, is_misfit)

    def to_dict(self) -> dict[str, Any]:
        features = [each.to_dict() for each in self.features]
        return {"features": features, "before_spark_4_1": self.before_spark_4_1}

    @staticmethod
    def from_dict(saved: Mapping[str, Any]) -> "Encoder":
        features = tuple(map(Feature.from_dict, saved["features"]))
        return Encoder(features, bool(saved.get("before_spark_4_1")))

    def with_date_orders(self, orders: Mapping[str, DateOrder]) -> "Encoder":
        """Adapt to rows whose columns, by their names in lower case, show these orders."""
        features = (
            replace(f, order=orders.get(f.column.casefold(), f.order)) if f.kind == "date" else f
            for f in self.features
        )
        return replace(self, features=tuple(features)) if orders else self

    def _of(self, kind: str) -> list[Feature]:
        return [feature for feature in self.features if feature.kind == kind]


def _scalars(
    inputs: list[tuple[Feature, pa.Array]], rows: int, decimal: str
) -> tuple[Floats, Ints, list[int]]:
    """Return the numbers, filled in; the place within each one-hot block, or −1; and the blocks'
    sizes.
    """
    numeric = [(feature, column) for feature, column in inputs if feature.kind == "number"]
    read = cells.number_columns([column for _, column in numeric], decimal)
    numbers, years = [(x, feature.fill) for x, (feature, _) in zip(read, numeric, strict=True)], []
    blocks: list[tuple[Ints, int]] = []
    calendars: list[tuple[Ints, int]] = []
    for feature, column in inputs:
        if feature.kind == "category":
            blocks.append((feature.codes(column, decimal), len(feature.categories)))
        elif feature.kind == "date":
            (year, _), *parts = _date_parts(feature, column)
            years.append((np.where(year >= 0, year, np.nan), feature.fill))
            calendars += parts
    numbers, blocks = numbers + years, blocks + calendars
    values = np.array([each for each, _ in numbers], float).reshape(len(numbers), rows).T
    values = np.where(np.isfinite(values), values, [fill for _, fill in numbers])
    codes = np.array([each for each, _ in blocks], np.int64).reshape(len(blocks), rows).T
    return values, codes, [size for _, size in blocks]


def _date_parts(feature: Feature, column: pa.Array) -> Iterator[tuple[Ints, int]]:
    """Return the year, the month, the weekday and perhaps the hour, each with its number
    of values.
    """
    days, hours = feature.days_and_hours(column)
    year, month, _ = calendar(days)
    weekday = (days.astype(np.int64) + 3) % 7  # 1970 began on a Thursday
    for values, size in ((year, 0), (month, 12), (weekday, 7)):
        yield np.where(np.isnat(days), -1, values), size
    if feature.timed:
        yield np.where(hours < 24, hours, -1), 24
