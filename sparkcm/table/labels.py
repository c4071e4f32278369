"""Labels and groups: the columns that must have one type, whatever the file."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sparkcm.core.arrays import Flags, Ints
from sparkcm.core.errors import DataError, listing
from sparkcm.core.inputs.groups import BETWEEN_PARTS, as_part
from sparkcm.core.labels import Classes, Label, spelt
from sparkcm.core.notices import Notice
from sparkcm.core.wording import legible
from sparkcm.table import cells
from sparkcm.table.columns import column_of
from sparkcm.table.kernels import Summary

Kind = Literal["long", "double", "boolean", "string"]

PLAIN_TYPES: dict[Kind, pa.DataType] = {
    "long": pa.int64(),
    "double": pa.float64(),
    "boolean": pa.bool_(),
    "string": pa.string(),
}
NOUNS = {"long": "whole numbers", "double": "numbers", "boolean": "true and false"}

_MAX_SPELLINGS = 10_000
_EXACT = 2**53  # beyond this, doubles confuse neighbouring whole numbers
_CODE = r"^0\d|[%$€£(]|-$"  # 007, 10% and (1) would lose their spelling as numbers


@dataclass(frozen=True)
class LabelType:
    """The type of the training file's labels, which every later file is held to."""

    column: str
    kind: Kind | None = None  # None: a typed frame's column, taken exactly as it is
    role: str = "label"  # or group
    parts: tuple[str, ...] = ()  # for groups that are the combinations of these columns
    keeps_zeros: bool = False  # then the parts 1.1 and 1.10 differ; False before folder version 4

    has_sets: ClassVar[bool] = False

    @property
    def columns(self) -> tuple[str, ...]:
        return self.parts or (self.column,)

    def among(self, names: Sequence[str]) -> "LabelType":
        """Read `A,B` as the combinations of two columns, unless one column has that very name."""
        parts = tuple(filter(None, map(str.strip, self.column.split(","))))
        if self.parts or len(parts) < 2 or self.column.casefold() in map(str.casefold, names):
            return self
        return LabelType(self.column, "string", self.role, parts)

    def read(self, batch: pa.RecordBatch, decimal: str) -> pa.Array:
        """Read labels in a plain type, with null where one is missing or is not of this kind."""
        if self.parts:
            return _combinations(batch, self.parts, decimal, self.keeps_zeros)
        column = column_of(batch, self.column, self.role)
        if self.is_as_read(column.type) or not cells.is_scalar(column.type):
            return plain_labels(column, self.column, self.role, self.kind)
        if self.kind == "string":
            text = cells.trimmed(column)
            return pc.if_else(pc.equal(text, ""), None, text)
        if self.kind == "boolean":
            return cells.booleans(column)
        values = cells.numbers(column, decimal) + 0.0
        is_valid = np.isfinite(values)
        if self.kind == "double":
            return pa.array(values, mask=~is_valid)
        is_valid &= (values == np.rint(values)) & (np.abs(values) < 2.0**63)
        return pa.array(np.where(is_valid, values, 0).astype(np.int64), mask=~is_valid)

    def is_as_read(self, found: pa.DataType) -> bool:
        """Tell whether a column of this type needs no parsing or trimming."""
        return self.kind is None or kind_of(found) == self.kind != "string"

    def misfits(self, batch: pa.RecordBatch, decimal: str) -> Flags:
        """Return the rows that hold something, but no label of this kind."""
        column = column_of(batch, self.columns[0], self.role)
        if self.kind == "string" or self.is_as_read(column.type):
            return np.full(len(batch), False)
        return cells.flags(self.read(batch, decimal).is_null()) & ~cells.is_missing(column)

    def to_dict(self) -> dict[str, Any]:
        parts = {"parts": list(self.parts), "keeps_zeros": self.keeps_zeros} if self.parts else {}
        return {"column": self.column, "kind": self.kind, **parts}

    @staticmethod
    def from_dict(saved: Mapping[str, Any], role: str = "label") -> "LabelType":
        if saved["kind"] not in PLAIN_TYPES:
            raise ValueError(f"the {role}'s kind is {saved['kind']!r}")
        parts, keeps_zeros = tuple(saved.get("parts", ())), bool(saved.get("keeps_zeros"))
        return LabelType(saved["column"], saved["kind"], role, parts, keeps_zeros)


def _combinations(
    batch: pa.RecordBatch, names: Sequence[str], decimal: str, keeps_zeros: bool
) -> pa.Array:
    """Join the columns' values, with null where a part is missing."""
    texts, code = [], f"{_CODE}|{cells.PADDED_CODE}" if keeps_zeros else _CODE
    for name in names:
        column = column_of(batch, name, "group")
        if not cells.is_scalar(column.type):
            column = plain_labels(column, name, "group")
        coded = column.dictionary_encode()
        spellings = cells.trimmed(coded.dictionary).to_pylist()
        numbers = cells.numbers(coded.dictionary, decimal).tolist()
        parts = (
            spelt(number) if abs(number) < _EXACT and not re.search(code, text) else text
            for text, number in zip(spellings, numbers, strict=True)
        )
        parts = (None if cells.is_number(column.type) and x == "nan" else x for x in parts)
        written = pa.array([as_part(each) if each else None for each in parts], pa.string())
        texts.append(written.take(coded.indices))
    return pc.binary_join_element_wise(*texts, BETWEEN_PARTS)


def kind_of(found: pa.DataType) -> Kind:
    if found == pa.bool_():
        return "boolean"
    if cells.is_number(found):
        return "long" if pa.types.is_integer(found) else "double"
    return "string"


def plain_labels(column: pa.Array, name: str, role: str, kind: Kind | None = None) -> pa.Array:
    """Return a typed column as int64, float64, booleans or strings; null where it is not finite."""
    found = column.type
    if found == pa.null():
        return pa.nulls(len(column), PLAIN_TYPES[kind or "double"])
    if pa.types.is_integer(found) or (pa.types.is_decimal(found) and not found.scale):
        return column.cast(pa.int64())
    if cells.is_number(found):
        values = cells.doubles(column) + 0.0  # turns −0 into 0
        return pa.array(values, mask=~np.isfinite(values))
    if found in (pa.bool_(), pa.string()):
        return column
    raise DataError(
        f"The {role} column '{name}' is of type {found}. It must hold numbers, strings or booleans."
    )


def indices_among(labels: pa.Array, known: Sequence[Label] | pa.Array) -> Ints:
    """Return the index of each plain label among the known ones, or −1.

    As in SQL, true is not 1.
    """
    if pa.types.is_dictionary(labels.type):
        places = np.append(indices_among(labels.dictionary, known), np.int32(-1))
        return places.take(labels.indices.fill_null(-1).to_numpy())
    options = pa.array(known)
    if labels.type == pa.large_string():  # as pandas 3 holds text
        labels = labels.cast(pa.string())
    if cells.is_number(options.type) and cells.is_number(labels.type):
        if options.type != labels.type:
            labels, options = (each.cast(pa.float64(), safe=False) for each in (labels, options))
    elif options.type != labels.type:
        return np.full(len(labels), -1, np.int32)
    return pc.index_in(labels, options).fill_null(-1).to_numpy()


def require_group_type(found: pa.DataType, known: Sequence[Label], where: str) -> None:
    if known and (wanted := pa.array(known[:1]).type) != found:
        if cells.is_number(wanted) and cells.is_number(found):
            return
        raise DataError(
            f"The groups in {where} are of type {found}, but the rule was tuned for groups such "
            f"as {known[0]!r}. Cast the column to that type."
        )


def indexed_classes(metadata: Mapping[str, Any], found: pa.DataType) -> Classes | None:
    """Return the classes that a column's ML metadata lists, as after `StringIndexer`."""
    attribute = metadata.get("ml_attr", {})
    names = attribute.get("vals")
    count = len(names) if names else attribute.get("num_vals")
    if not count or not cells.is_number(found):
        return None
    kind = int if pa.types.is_integer(found) else float
    labels: tuple[Label, ...] = tuple(map(kind, range(count)))
    return Classes(labels, tuple(names) if names else None)


def spellings(name: str, role: str) -> Summary[pa.Array]:
    """Return the distinct cells of a column as text; the first in the alphabet, if they are very
    many.
    """

    def first(parts: list[pa.Array]) -> pa.Array:
        return pc.unique(pa.concat_arrays(parts)).sort()[:_MAX_SPELLINGS]

    def of(batch: pa.RecordBatch) -> pa.Array:
        column = column_of(batch, name, role)
        if not cells.is_scalar(column.type):
            column = plain_labels(column, name, role)
        return first([cells.categories(pc.unique(column))])

    return Summary(of, first)


def kind_of_spellings(texts: pa.Array, decimal: str) -> Kind:
    """Infer the kind of the labels in a file that has no types."""
    filled = texts.filter(~cells.is_missing(texts))
    if not len(filled):
        return "string"
    if not cells.booleans(filled).null_count:
        return "boolean"
    values = cells.numbers(filled, decimal)
    is_code = cells.flags(pc.match_substring_regex(filled, _CODE))
    if is_code.any() or not (np.abs(values) < _EXACT).all():
        return "string"
    if len(fractions := values[values != np.rint(values)]) > len(set(fractions)):
        return "string"  # such as the sections 1.1 and 1.10
    return "double" if len(fractions) else "long"


def doubts_about(column: str, role: str, texts: pa.Array) -> list[Notice]:
    """Warn of text labels that look alike, or that look blank."""
    notices = lookalikes(column, texts.to_pylist(), f"similar_{role}s")
    if blanks := [repr(text) for text in texts.filter(cells.is_missing(texts)).to_pylist() if text]:
        message = (
            f"In column '{column}', {listing(blanks)} counts as a real {role}. "
            "If it means missing, empty those cells and pass --skip-invalid."
        )
        notices.append(Notice(f"doubtful_{role}s", message))
    return notices


def lookalikes(column: str, texts: Sequence[str], code: str) -> list[Notice]:
    """Return a notice of the labels or categories that are probably one thing, spelled in
    two ways.
    """
    alike = defaultdict(list)
    plain = cells.folded(pa.array(texts, pa.string())).to_pylist()
    for spelling, text in zip(plain, texts, strict=True):
        alike[spelling].append(text)
    clashes = [
        " and ".join(legible([*map(repr, group)])) for group in alike.values() if len(group) > 1
    ]
    message = (
        f"Column '{column}' has values that differ only in letter case or the like, and count as "
        f"different: {listing(clashes, most=3)}. Spell them alike if they are the same."
    )
    return [Notice(code, message)] if clashes else []
