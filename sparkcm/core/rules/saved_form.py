"""The saved form of a rule."""

from collections.abc import Mapping, Sequence
from math import isclose, isfinite
from typing import Any

from sparkcm.core.errors import FileError
from sparkcm.core.groups import MAX_GROUPS
from sparkcm.core.labels import Classes, as_label
from sparkcm.core.rules.atoms import Atom, ClassWeights, LossMatrix, Mixture, Threshold
from sparkcm.core.rules.policy import Policy
from sparkcm.core.saved import check_version, parse_json, reading
from sparkcm.core.shortening import clipped

VERSION = 1
MAX_CHARACTERS = 2**30  # a loss matrix of 2,000 classes takes an eighth of this
MAX_DEPTH = 16  # a rule needs 7


def encode(policy: Policy) -> dict[str, Any]:
    classes, groups = policy.classes, policy.groups
    parts = [
        [{"share": s, **_encode_atom(a)} for s, a in zip(each.shares, each.atoms, strict=True)]
        for each in policy.mixtures
    ]
    by_group = [{"group": g, "atoms": atoms} for g, atoms in zip(groups, parts, strict=False)]
    return {
        "format": "sparkcm.rule",
        "version": VERSION,
        "classes": list(classes.labels),
        "class_names": classes.names and list(classes.names),
        "positive_label": None if classes.positive is None else classes.labels[classes.positive],
        **({"groups": by_group} if groups else {"atoms": parts[0]}),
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
        if saved["format"] != "sparkcm.rule":
            raise ValueError("it is not a rule")
        check_version(saved["version"], VERSION, what)
        classes = _decode_classes(saved)
        if "groups" not in saved:
            return Policy(classes, (_decode_mixture(saved["atoms"], classes),))
        groups = tuple(as_label(each["group"]) for each in saved["groups"])
        if not 0 < len(set(groups)) == len(groups) <= MAX_GROUPS:
            raise ValueError(f"it needs a list of at most {MAX_GROUPS:,} groups, each named once")
        mixtures = tuple(_decode_mixture(each["atoms"], classes) for each in saved["groups"])
        return Policy(classes, mixtures, groups)


def _decode_mixture(saved: Sequence[Mapping[str, Any]], classes: Classes) -> Mixture:
    atoms = tuple(_decode_atom(each, classes) for each in saved)
    shares = _numbers([each["share"] for each in saved], len(atoms))
    if not isclose(sum(shares), 1, abs_tol=1e-6) or min(shares) < 0:
        raise ValueError("its shares do not sum to 1")
    return Mixture(atoms, shares)


def _encode_atom(atom: Atom) -> dict[str, Any]:
    if isinstance(atom, Threshold):
        return {"kind": "threshold", "threshold": atom.value}
    if isinstance(atom, ClassWeights):
        return {"kind": "weights", "weights": list(atom.weights), "offsets": list(atom.offsets)}
    return {"kind": "loss", "loss": [list(row) for row in atom.loss]}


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


def _decode_atom(saved: Mapping[str, Any], classes: Classes) -> Atom:
    count = len(classes)
    if saved["kind"] == "threshold" and count == 2:
        return Threshold(_numbers([saved["threshold"]], 1)[0], classes.scored)
    if saved["kind"] == "weights":
        offsets = _numbers(saved["offsets"], count) if saved["offsets"] else ()
        return ClassWeights(_numbers(saved["weights"], count), offsets)
    if saved["kind"] == "loss" and len(saved["loss"]) == count:
        return LossMatrix(tuple(_numbers(row, count) for row in saved["loss"]))
    raise ValueError(f"an atom of kind {saved['kind']!r} does not fit {count} classes")


def _numbers(values: Sequence[Any], count: int) -> tuple[float, ...]:
    if len(values) != count or not all(type(v) in (int, float) and isfinite(v) for v in values):
        raise ValueError(f"expected {count} finite numbers, and found {clipped(str(values))}")
    return tuple(map(float, values))
