"""Classes: the one place where a user's labels become indices."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from decimal import Decimal, InvalidOperation
from math import isfinite
from typing import ClassVar, SupportsIndex

import numpy as np

from sparkcm.core.errors import DataError, OptionError, listing, suggestion

Label = bool | int | float | str

MAX_CLASSES, MAX_LABELS = 2_000, 100_000

_STRAY_ROWS, _STRAY_SHARE = 10, 0.002
_OPPOSITES = {"no": "yes", "false": "true", "0": "1", "-1": "1", "1": "0"}


def as_label(value: object) -> Label:
    """Return the plain Python form of a label that came from NumPy, pandas or Spark."""
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, Decimal):
        value = int(value) if value == value.to_integral_value() else float(value)
    if isinstance(value, int | str) or (isinstance(value, float) and isfinite(value)):
        return value
    raise DataError(f"A label must be a finite number, a string or a boolean, not {value!r}.")


def spelt(label: Label) -> str:
    """Return a label as a person would write it: 3 for 3.0, and true for True."""
    if isinstance(label, bool):
        return str(label).lower()
    return str(int(label) if isinstance(label, float) and label.is_integer() else label)


def find(wanted: Label, labels: Sequence[Label]) -> int | None:
    """Return where `wanted` stands.

    Failing an exact match, 1, 1.0 and "1" are alike, as are booleans.
    """
    if wanted in labels:
        return labels.index(wanted)
    matches = [index for index, label in enumerate(labels) if meaning(label) == meaning(wanted)]
    return matches[0] if len(matches) == 1 else None


def meaning(label: Label) -> Decimal | str:
    """Return a number if it is written as one, and otherwise text."""
    text = spelt(label)
    if text.lower() in ("true", "false"):
        return text.lower()
    try:
        number = Decimal(text)
    except InvalidOperation:
        return text
    return number if number.is_finite() else text


def name_words(name: str) -> list[str]:
    """Return the words of a column's name in lower case: customer and id, for customerID."""
    return re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).casefold())


def opposite(label: Label) -> Label:
    """Return the likeliest other one of two classes, where only this one has been seen."""
    if isinstance(label, str):
        return _OPPOSITES.get(label.lower(), f"not {label}")
    return type(label)(label != 1)


@dataclass(frozen=True)
class Classes:
    """The labels in the order of the probabilities.

    After `StringIndexer` the labels are indices, and `names` says what they stand for.
    """

    labels: tuple[Label, ...]
    names: tuple[str, ...] | None = None
    positive: int | None = None

    noun: ClassVar[str] = "class"
    plural: ClassVar[str] = "classes"

    def __post_init__(self) -> None:
        if len(self.labels) > MAX_CLASSES:
            raise DataError(f"There are {len(self):,} classes, and the limit is {MAX_CLASSES:,}.")
        if len(set(self.labels)) < len(self.labels):
            raise OptionError(f"The classes ({listing(self.labels)}) hold a label twice.")
        if len({(isinstance(each, str), isinstance(each, bool)) for each in self.labels}) > 1:
            raise OptionError(
                f"The classes ({listing(map(repr, self.labels))}) are of mixed types. "
                "Make them all numbers, all strings or all booleans."
            )

    def __len__(self) -> int:
        return len(self.labels)

    @property
    def shown(self) -> tuple[Label, ...]:
        """What reports and arguments call the classes."""
        return self.names or self.labels

    @property
    def scored(self) -> int:
        """The one of two classes whose score a threshold applies to."""
        return 1 if self.positive is None else self.positive

    def name(self, index: SupportsIndex) -> str:
        return spelt(self.shown[index])

    def index(self, wanted: object, role: str) -> int:
        """Return the class that an argument names."""
        label = as_label(wanted)
        index = find(label, self.shown)
        if index is None and not isinstance(label, str):
            index = find(label, self.labels)
        if index is None:
            names = [spelt(each) for each in self.shown]
            raise OptionError(
                f"{role} names '{spelt(label)}', which is not one of the {self.plural} "
                f"({listing(names)}).{suggestion(spelt(label), names)}"
            )
        return index

    def with_positive(self, wanted: object | None) -> "Classes":
        """Return these classes with the positive one marked: the one asked for, or the customary
        one.
        """
        if len(self) != 2:
            if wanted is None:
                return self
            raise OptionError(
                f"A positive label needs two classes, and there are {len(self)} "
                f"({listing(map(spelt, self.shown))}). Fix the labels, or name the class in the "
                f"metric instead, as in f1(class={spelt(as_label(wanted))})."
            )
        if wanted is not None:
            return replace(self, positive=self.index(wanted, "The positive label"))
        meanings = [meaning(spelt(each).lower()) for each in self.shown]
        if set(meanings) in ({0, 1}, {-1, 1}):
            return replace(self, positive=meanings.index(Decimal(1)))
        affirmed = [index for index in (0, 1) if meanings[index] in ("true", "yes")]
        return replace(self, positive=affirmed[0] if len(affirmed) == 1 else None)

    def require_positive(self, reason: str) -> int:
        if self.positive is None:
            raise OptionError(
                f"{reason} needs to know which class is positive: '{self.name(0)}' or "
                f"'{self.name(1)}'. Set positiveLabel (positive_label in `tune`, --positive on "
                "the command line)."
            )
        return self.positive


@dataclass(frozen=True)
class Labels(Classes):
    """The labels of rows that each have a set of them, in the order of the probabilities."""

    noun, plural = "label", "labels"

    def __post_init__(self) -> None:
        if not 2 <= len(self) <= MAX_LABELS:
            raise DataError(
                f"Several labels a row takes from 2 to {MAX_LABELS:,} labels, and there are "
                f"{'more' if len(self) > 1 else len(self)}. Check the labels and the scores."
            )
        if len(set(self.labels)) < len(self):
            raise OptionError(f"The labels ({listing(self.labels)}) hold one twice.")
        if len({isinstance(each, str) for each in self.labels}) > 1:
            raise OptionError(f"The labels ({listing(self.labels)}) mix numbers and text. Use one.")


@dataclass(frozen=True)
class NamedActions(Classes):
    """The decisions of a rule that does not decide classes."""

    noun, plural = "action", "actions"


def refuse_commas(labels: Sequence[Label], way_out: str) -> None:
    """Refuse labels that cannot be written as text with commas between them."""
    if found := [repr(each) for each in labels if "," in spelt(each)]:
        raise OptionError(
            f"Labels are written with commas between them, and {listing(found)} has one. {way_out}"
        )


def refuse_one_class(present: Iterable[Label], where: str) -> None:
    """Refuse rows of fewer than two classes, since they leave no decision to tune."""
    labels = [spelt(label) for label in present]
    if not labels:
        raise DataError(f"There are no rows to tune on: {where} has no valid row with a weight.")
    if len(labels) == 1:
        raise DataError(
            f"There is only one class ('{labels[0]}') in {where}. "
            "Tuning needs rows of at least two classes."
        )


def refuse_non_classes(labels: Sequence[Label], where: str, rows: int | None = None) -> None:
    """Refuse a label that is plainly an id or a measurement. Without `rows`, any may be rare."""
    fractions = sum(isinstance(each, float) and not each.is_integer() for each in labels)
    if len(labels) > MAX_CLASSES:
        cause = f"more than {MAX_CLASSES:,} distinct values, the limit on classes"
    elif fractions > 20:
        cause = f"{len(labels):,} distinct values, many with decimals"
    elif rows is not None and len(labels) > max(20, rows / 2):
        cause = f"{len(labels):,} distinct values in {rows:,} rows"
    else:
        return
    raise DataError(
        f"There are {cause}, in {where} ({listing(map(spelt, labels), most=4)}). It looks like an "
        "id or a measurement. Name the column that holds the classes, or put the values in bands."
    )


def stray_labels(rows: Mapping[Label, int]) -> list[str]:
    """Return the rare labels that look like slips, given each label's rows.

    A slip is a word among numbers or among yes and no, or a common label in another letter case.
    """
    total = sum(rows.values())
    most = min(max(_STRAY_ROWS, _STRAY_SHARE * total), 0.02 * total)
    common = {spelt(label).casefold().rstrip(".") for label in rows if rows[label] > most}
    rare = [label for label in rows if isinstance(label, str) and rows[label] <= most]
    are_numbers = all(isinstance(meaning(each), Decimal) for each in common)
    are_answers = common in ({"yes", "no"}, {"true", "false"}, {"y", "n"})
    return sorted(
        label
        for label in rare
        if len(common) > 1
        and (
            are_answers
            or (are_numbers and not isinstance(meaning(label), Decimal))
            or label.casefold().rstrip(".") in common
        )
    )
