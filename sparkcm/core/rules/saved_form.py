"""The saved form of a rule."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import singledispatch
from itertools import pairwise
from math import isclose, isfinite
from typing import Any

from sparkcm.core.amounts import MAX_COLUMNS
from sparkcm.core.errors import FileError
from sparkcm.core.groups import MAX_GROUPS
from sparkcm.core.labels import Classes, as_label
from sparkcm.core.rules.atoms import (
    Atom,
    Band,
    ClassWeights,
    Cutoffs,
    Cuts,
    LossMatrix,
    Mixture,
    Threshold,
)
from sparkcm.core.rules.policy import Policy
from sparkcm.core.rules.pricing import Calibration, Interpolated, Pricing, Tempered
from sparkcm.core.saved import check_version, parse_json, reading
from sparkcm.core.shortening import clipped

VERSION = 2  # a rule that version 1 can hold is still written as that
OF_SETS = "sparkcm.label_rule"  # the format of a rule for several labels a row
MAX_CHARACTERS = 2**30  # a loss matrix of 2,000 classes takes an eighth of this
MAX_DEPTH = 16  # a rule needs 7


@singledispatch
def encode(policy: Policy) -> dict[str, Any]:
    classes, groups = policy.classes, policy.groups
    parts = [
        [{"share": s, **_encode_atom(a)} for s, a in zip(each.shares, each.atoms, strict=True)]
        for each in policy.mixtures
    ]
    by_group = [{"group": g, "atoms": atoms} for g, atoms in zip(groups, parts, strict=False)]
    return {
        "format": "sparkcm.rule",
        "version": VERSION if policy.pricing or policy.is_ordered else 1,
        "classes": list(classes.labels),
        "class_names": classes.names and list(classes.names),
        "positive_label": None if classes.positive is None else classes.labels[classes.positive],
        **({"groups": by_group} if groups else {"atoms": parts[0]}),
        **({"pricing": _encode_pricing(policy.pricing)} if policy.pricing else {}),
    }


def from_json(text: str | bytes, what: str = "The rule") -> Policy:
    with reading(what):
        check_size(len(text))
        saved = parse_json(text, what)
        if _is_deeper(saved, MAX_DEPTH):
            raise ValueError(f"it is nested more than {MAX_DEPTH} deep")
    return decode(saved, what)


def check_size(characters: int) -> None:
    if characters > MAX_CHARACTERS:
        raise FileError(
            f"The rule has {characters:,} characters; the limit is {MAX_CHARACTERS:,}. "
            "Check that it is the right file."
        )


def _is_deeper(value: Any, levels: int) -> bool:
    if not isinstance(value, dict | list):
        return False
    parts = value.values() if isinstance(value, dict) else value
    return levels == 0 or any(_is_deeper(each, levels - 1) for each in parts)


def decode(saved: Any, what: str = "The rule") -> Policy:
    with reading(what):
        if saved["format"] == OF_SETS:
            from sparkcm.multilabel.policy import decode as decode_sets

            return decode_sets(saved, what)
        if saved["format"] != "sparkcm.rule":
            raise ValueError("it is not a rule")
        check_version(saved["version"], VERSION, what)
        classes = _decode_classes(saved)
        bare = Policy(classes, ())
        if "pricing" in saved:
            bare = replace(bare, pricing=_decode_pricing(saved["pricing"], classes))
        if "groups" not in saved:
            return _of_one_kind(replace(bare, mixtures=(_decode_mixture(saved["atoms"], bare),)))
        groups = tuple(as_label(each["group"]) for each in saved["groups"])
        if not 0 < len(set(groups)) == len(groups) <= MAX_GROUPS:
            raise ValueError(f"it needs a list of at most {MAX_GROUPS:,} groups, each named once")
        mixtures = tuple(_decode_mixture(each["atoms"], bare) for each in saved["groups"])
        return _of_one_kind(replace(bare, mixtures=mixtures, groups=groups))


def _of_one_kind(policy: Policy) -> Policy:
    """Atoms that read different inputs cannot be mixed."""
    apart = (Cuts, LossMatrix) if policy.pricing else Cuts
    atoms = (atom for mixture in policy.mixtures for atom in mixture.atoms)
    if len({isinstance(atom, apart) and type(atom) for atom in atoms}) > 1:
        raise ValueError("its atoms are of kinds that do not go together")
    return policy


def _decode_mixture(saved: Sequence[Mapping[str, Any]], bare: Policy) -> Mixture:
    atoms = tuple(_decode_atom(each, bare) for each in saved)
    shares = _numbers([each["share"] for each in saved], len(atoms))
    if not isclose(sum(shares), 1, abs_tol=1e-6) or min(shares) < 0:
        raise ValueError("its shares do not sum to 1")
    return Mixture(atoms, shares)


def _encode_atom(atom: Atom) -> dict[str, Any]:
    if isinstance(atom, Threshold):
        return {"kind": "threshold", "threshold": atom.value}
    if isinstance(atom, ClassWeights):
        return {"kind": "weights", "weights": list(atom.weights), "offsets": list(atom.offsets)}
    if isinstance(atom, Band):
        return {"kind": "band", "low": atom.low, "threshold": atom.cut.value, "high": atom.high}
    if isinstance(atom, Cuts | Cutoffs):
        kind = "cuts" if isinstance(atom, Cuts) else "cutoffs"
        return {"kind": kind, kind: list(atom.values)}
    return {"kind": "loss", "loss": atom.loss.tolist()}


def encode_calibration(given: Calibration | None) -> dict[str, Any] | None:
    """As plain data, for a rule or for a report."""
    if given is None:
        return None
    if isinstance(given, Interpolated):
        knots = {"scores": list(given.scores), "chances": list(given.chances)}
        return {"method": given.method, **knots}
    return {"method": given.method, "power": given.power, "factors": list(given.factors)}


def _encode_pricing(pricing: Pricing) -> dict[str, Any]:
    calibration = encode_calibration(pricing.calibration)
    stakes = pricing.stakes.loss.tolist()
    return {"columns": list(pricing.columns), "calibration": calibration, "stakes": stakes}


def _decode_pricing(saved: Mapping[str, Any], classes: Classes) -> Pricing:
    columns, count = saved["columns"], len(classes)
    are_names = isinstance(columns, list) and all(isinstance(each, str) for each in columns)
    if not are_names or len(columns) > MAX_COLUMNS:
        raise ValueError(f"its columns are not a list of at most {MAX_COLUMNS} names")
    actions = count + (len(saved["stakes"][0]) > count)
    stakes = _losses(saved["stakes"], (1 + len(columns)) * count, actions)
    calibration = saved["calibration"] and decode_calibration(saved["calibration"], classes)
    return Pricing(tuple(columns), calibration or None, stakes)


def decode_calibration(saved: Mapping[str, Any], classes: Classes) -> Calibration:
    """Read what `encode_calibration` wrote."""
    if saved["method"] == Tempered.method:
        (power,), factors = _numbers([saved["power"]], 1), _numbers(saved["factors"], len(classes))
        if power <= 0 or min(factors) < 0:
            raise ValueError("its calibration has a power or a factor below 0")
        return Tempered(power, factors)
    scores = _rising(saved["scores"], len(saved["scores"]))
    if (
        saved["method"] not in ("platt", "isotonic")
        or len(classes) != 2
        or len(set(scores)) < len(scores)
    ):
        raise ValueError(f"its calibration {saved['method']!r} does not fit")
    return Interpolated(
        saved["method"], scores, _numbers(saved["chances"], len(scores)), classes.scored
    )


def _decode_classes(saved: Mapping[str, Any]) -> Classes:
    labels, names, positive = saved["classes"], saved["class_names"], saved["positive_label"]
    if not isinstance(labels, list) or len(labels) < 2:
        raise ValueError("it needs a list of at least two classes")
    if names is not None and not (isinstance(names, list) and len(names) == len(labels)):
        raise ValueError("its classes and their names differ in number")
    if positive is not None and len(labels) != 2:
        raise ValueError("a positive label needs two classes")
    return Classes(
        tuple(map(as_label, labels)),
        None if names is None else tuple(map(str, names)),
        None if positive is None else labels.index(positive),
    )


def _decode_atom(saved: Mapping[str, Any], bare: Policy) -> Atom:
    kind, count, scored = saved["kind"], len(bare.classes), bare.classes.scored
    if kind == "threshold" and count == 2:
        return Threshold(_numbers([saved["threshold"]], 1)[0], scored)
    if kind == "weights":
        offsets = _numbers(saved["offsets"], count) if saved["offsets"] else ()
        return ClassWeights(_numbers(saved["weights"], count), offsets)
    if kind == "loss" and len(saved["loss"]) == (1 + len(bare.columns)) * count:
        return _losses(saved["loss"], len(saved["loss"]), count + bare.reviews)
    if kind == "cuts" and count > 2 and not bare.pricing:
        return Cuts(_rising(saved["cuts"], count - 1))
    if kind == "band" and count == 2 and bare.reviews:
        low, cut, high = _rising([saved["low"], saved["threshold"], saved["high"]], 3)
        return Band(low, high, Threshold(cut, scored))
    if kind == "cutoffs" and bare.reviews:
        return Cutoffs(_numbers(saved["cutoffs"], count))
    raise ValueError(f"an atom of kind {kind!r} does not fit {count} classes")


def _losses(rows: Sequence[Sequence[Any]], height: int, width: int) -> LossMatrix:
    if len(rows) != height:
        raise ValueError(f"expected {height} rows of losses, and found {len(rows)}")
    return LossMatrix.of([_numbers(row, width) for row in rows])


def _rising(values: Sequence[Any], count: int) -> tuple[float, ...]:
    numbers = _numbers(values, count)
    if not numbers or any(a > b for a, b in pairwise(numbers)):
        raise ValueError(f"expected numbers in rising order, and found {clipped(str(values))}")
    return numbers


def _numbers(values: Sequence[Any], count: int) -> tuple[float, ...]:
    if len(values) != count or not all(type(v) in (int, float) and isfinite(v) for v in values):
        raise ValueError(f"expected {count} finite numbers, and found {clipped(str(values))}")
    return tuple(map(float, values))
