"""A rule for sets of labels as the package works with it: saved, in words, and as SQL."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from math import isfinite
from typing import Any, NoReturn

import numpy as np

from sparkcm.core.arrays import Floats
from sparkcm.core.errors import DataError, OptionError, counted, listing
from sparkcm.core.labels import Classes, Label, as_label, spelt
from sparkcm.core.rules import saved_form, sql
from sparkcm.core.rules.dialects import Dialect
from sparkcm.core.rules.policy import Policy
from sparkcm.core.rules.text import describe
from sparkcm.core.saved import check_version, reading
from sparkcm.core.shortening import short_names
from sparkcm.multilabel.atoms import Atom, RowF1, Thresholds, TopK
from sparkcm.multilabel.blocks import MAX_LABELS

VERSION = 1

_MOST_LINES, _LONGEST_NAME = 20, 40


@dataclass(frozen=True)
class Labels(Classes):
    """In the order of the probabilities. There may be far more of them than of classes."""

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


@dataclass(frozen=True, eq=False, kw_only=True)
class SetPolicy(Policy):
    """It has one `atom`, and neither mixtures nor groups."""

    atom: Atom

    @staticmethod
    def of(labels: Classes, atom: Atom) -> "SetPolicy":
        return SetPolicy(labels, (), atom=atom)

    @property
    def threshold(self) -> float | None:
        atom = self.atom
        is_shared = isinstance(atom, Thresholds) and not np.ptp(atom.values)
        return float(atom.values[0]) if isinstance(atom, Thresholds) and is_shared else None

    def decide(self, *_: object, **__: object) -> NoReturn:
        raise not_covered("This use of a model")

    def __eq__(self, other: object) -> bool:
        return isinstance(other, SetPolicy) and _encode(self) == _encode(other)

    def __hash__(self) -> int:
        return hash(self.classes)


def not_covered(what: str) -> OptionError:
    return OptionError(
        f"{what} does not cover several labels a row. Leave it out, or treat each label as a "
        "problem of two classes."
    )


@saved_form.encode.register
def _encode(policy: SetPolicy) -> dict[str, Any]:
    kind, atom = dict[str, Any](), policy.atom
    if isinstance(atom, Thresholds):
        kind = {"kind": "thresholds", "thresholds": atom.values.tolist()}
    elif isinstance(atom, TopK):
        kind = {"kind": "top", **{name: x.tolist() for name, x in vars(atom).items()}}
    else:
        kind = {"kind": "expected_f1", "odds": atom.odds}
    labels = list(policy.classes.labels)
    return {"format": saved_form.OF_SETS, "version": VERSION, "classes": labels, **kind}


def decode(saved: Mapping[str, Any], what: str) -> SetPolicy:
    with reading(what):
        check_version(saved["version"], VERSION, what)
        labels = Labels(tuple(map(as_label, saved["classes"])))
        return SetPolicy.of(labels, _decode_atom(saved, len(labels)))


def _decode_atom(saved: Mapping[str, Any], count: int) -> Atom:
    if saved["kind"] == "thresholds":
        return Thresholds(_numbers(saved["thresholds"], count, above=0))
    if saved["kind"] == "expected_f1":
        return RowF1(float(_numbers([saved["odds"]], 1, above=0)[0]))
    if saved["kind"] != "top":
        raise ValueError(f"its kind is {saved['kind']!r}")
    fill = saved["fill"]
    if not 0 < len(set(fill)) == len(fill) or not all(x in range(count) for x in fill):
        raise ValueError("its fill must hold the places of K different labels")
    slopes, offsets = (_numbers(saved[name], count) for name in ("slopes", "offsets"))
    return TopK(slopes, offsets, np.array(fill, np.int64))


def _numbers(values: Sequence[Any], count: int, above: float = -np.inf) -> Floats:
    are_sound = all(type(x) in (int, float) and isfinite(x) and x > above for x in values)
    if len(values) != count or not are_sound:
        kind = "positive" if above == 0 else "finite"
        raise ValueError(f"expected {count:,} {kind} numbers, and found {listing(values)}")
    return np.array(values, float)


@describe.register
def _describe(policy: SetPolicy) -> Iterator[str]:
    atom, shown = policy.atom, policy.classes.labels[:_MOST_LINES]
    if isinstance(atom, RowF1):
        yield "Give each row as many of its most probable labels as have the best expected F1."
        if atom.odds != 1:
            yield f"Every label's odds are first multiplied by {atom.odds:.4g}."
        return
    if isinstance(atom, Thresholds):
        if policy.threshold is not None:
            yield f"Give each row every label whose probability is at least {policy.threshold!r}."
            return
        yield "Give each row every label whose probability is at least its threshold:"
        cells = ["never" if x > 1 else f"{x:.6g}" for x in atom.values[:_MOST_LINES]]
    else:
        if not (np.ptp(atom.slopes) or np.ptp(atom.offsets)):
            yield f"Give each row its {counted(atom.k, 'most probable label')}."
            return
        yield f"Give each row the {counted(atom.k, 'label')} of greatest gain:"
        pairs = zip(atom.slopes[:_MOST_LINES], atom.offsets, strict=False)
        cells = [f"{a:.4g} × p {'-' if b < 0 else '+'} {abs(b):.4g}" for a, b in pairs]
    names = short_names(list(map(spelt, shown)), _LONGEST_NAME)
    for name, cell in zip(names, cells, strict=True):
        yield f"  {name:<{max(map(len, names))}}  {cell}"
    if rest := len(policy.classes) - len(shown):
        yield f"… and {counted(rest, 'more label')}"


def as_sql(policy: SetPolicy, columns: Sequence[str], dialect: str) -> str:
    """The labels as text with commas between them, since not every database has lists."""
    atom, labels = policy.atom, policy.classes
    if not isinstance(atom, Thresholds):
        raise OptionError(
            "With several labels a row, only thresholds have a form in SQL. Export the rule as "
            "JSON, or apply it with predict or transform."
        )
    if len(columns) != len(labels):
        raise OptionError(
            f"The rule is for {len(labels):,} labels, so name as many columns, in their order."
        )
    refuse_commas(labels.labels, "Use JSON, predict or transform.")
    language = Dialect.named(dialect)
    names = list(map(language.name, columns))
    cases = [
        f"CASE WHEN {name} >= {sql.number(x)} THEN {language.label(f',{spelt(label)}')} ELSE '' END"
        for name, x, label in zip(names, atom.values, labels.labels, strict=True)
    ]
    is_valid = sql.balanced(list(map(sql.is_probability, names)), "AND")
    return f"CASE WHEN {is_valid} THEN SUBSTR({sql.balanced(cases, '||')}, 2) END"


def refuse_commas(labels: Sequence[Label], way_out: str) -> None:
    if found := [repr(each) for each in labels if "," in spelt(each)]:
        raise OptionError(
            f"Labels are written with commas between them, and {listing(found)} has one. {way_out}"
        )
