"""The saved form of a rule."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from math import isclose
from typing import Any

from sparkcm.core.errors import FileError
from sparkcm.core.inputs.amounts import MAX_COLUMNS
from sparkcm.core.inputs.groups import MAX_GROUPS
from sparkcm.core.inputs.score_form import LAYOUTS, PLAIN, ScoreForm
from sparkcm.core.labels import Classes, Labels, NamedActions, as_label
from sparkcm.core.rules.catalogue import KINDS
from sparkcm.core.rules.kinds.base import Atom, require_fit, saved_numbers, saved_rising
from sparkcm.core.rules.kinds.loss_matrix import LossMatrix
from sparkcm.core.rules.kinds.set_atom import SetAtom
from sparkcm.core.rules.mixture import Mixture
from sparkcm.core.rules.policy import Policy
from sparkcm.core.rules.pricing import Calibration, Interpolated, Pricing, Tempered
from sparkcm.core.runtime.versioning import check_version, parse_json, reading

VERSION = 4  # a rule that an earlier version can hold is still written as that
VERSION_OF_SETS = 2  # likewise
OF_SETS = "sparkcm.label_rule"  # the format of a rule for several labels a row
MAX_CHARACTERS = 2**30  # a loss matrix of 2,000 classes takes an eighth of this
MAX_DEPTH = 16  # a rule needs 7


def encode(policy: Policy) -> dict[str, Any]:
    """Return the rule as versioned plain data."""
    if policy.has_sets:
        return _encode_sets(policy)
    classes, groups = policy.classes, policy.groups
    parts = [
        [{"share": s, **_encode_atom(a)} for s, a in zip(each.shares, each.atoms, strict=True)]
        for each in policy.mixtures
    ]
    by_group = [{"group": g, "atoms": atoms} for g, atoms in zip(groups, parts, strict=False)]
    return {
        "format": "sparkcm.rule",
        "version": _earliest_version(policy),
        "classes": list(classes.labels),
        "class_names": classes.names and list(classes.names),
        "positive_label": None if classes.positive is None else classes.labels[classes.positive],
        **({"groups": by_group} if groups else {"atoms": parts[0]}),
        **({"pricing": _encode_pricing(policy.pricing)} if policy.pricing else {}),
        **({} if policy.form.is_plain else {"scores": _encode_form(policy.form, classes)}),
    }


def _earliest_version(policy: Policy) -> int:
    if policy.named:
        return VERSION
    if not policy.form.is_plain:
        return 3
    return 2 if policy.pricing or policy.is_ordered else 1


def _encode_form(form: ScoreForm, classes: Classes) -> dict[str, Any]:
    other = None if form.other is None else classes.labels[form.other]
    return {"logits": form.logits, "other": other, "layout": form.layout}


def _decode_form(saved: Mapping[str, Any], classes: Classes) -> ScoreForm:
    logits, other, layout = saved["logits"], saved["other"], saved["layout"]
    if not isinstance(logits, bool) or layout not in (None, *LAYOUTS):
        raise ValueError("it does not say what its scores are")
    if other is not None and (other not in classes.labels or len(classes) < 3):
        raise ValueError(f"its other class {other!r} is not one of three or more classes")
    return ScoreForm(logits, None if other is None else classes.labels.index(other), layout)


def _encode_sets(policy: Policy) -> dict[str, Any]:
    atoms = [_encode_atom(each.atoms[0]) for each in policy.mixtures]
    by_group = [{"group": group} | x for group, x in zip(policy.groups, atoms, strict=False)]
    return {
        "format": OF_SETS,
        "version": VERSION_OF_SETS if policy.groups or policy.reviews else 1,
        "classes": list(policy.classes.labels),
        **({"groups": by_group} if by_group else atoms[0]),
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
            check_version(saved["version"], VERSION_OF_SETS, what)
            bare = Policy(Labels(tuple(map(as_label, saved["classes"]))), ())
        elif saved["format"] == "sparkcm.rule":
            check_version(saved["version"], VERSION, what)
            classes = _decode_classes(saved)
            pricing = _decode_pricing(saved["pricing"], classes) if "pricing" in saved else None
            form = _decode_form(saved["scores"], classes) if "scores" in saved else PLAIN
            bare = Policy(classes, (), pricing=pricing, form=form)
        else:
            raise ValueError("it is not a rule")
        groups = tuple(as_label(each["group"]) for each in saved.get("groups", ()))
        if "groups" in saved and not 0 < len(set(groups)) == len(groups) <= MAX_GROUPS:
            raise ValueError(f"it needs a list of at most {MAX_GROUPS:,} groups, each named once")
        mixtures = tuple(
            Mixture((_decode_atom(x, bare),))
            if bare.has_sets
            else _decode_mixture(x["atoms"], bare)
            for x in saved.get("groups", [saved])
        )
        return _of_one_kind(replace(bare, mixtures=mixtures, groups=groups))


def _of_one_kind(policy: Policy) -> Policy:
    """Refuse a policy whose atoms read different inputs."""
    atoms = (atom for mixture in policy.mixtures for atom in mixture.atoms)
    inputs = {
        (x.cuts_one_score, bool(policy.pricing) and x.reads_amounts, x.reviews) for x in atoms
    }
    if len(inputs) > 1 or (policy.named and not policy.first_atom.reads_amounts):
        raise ValueError("its atoms are of kinds that do not go together")
    return policy


def _decode_mixture(saved: Sequence[Mapping[str, Any]], bare: Policy) -> Mixture:
    atoms = tuple(_decode_atom(each, bare) for each in saved)
    shares = saved_numbers([each["share"] for each in saved], len(atoms))
    if not isclose(sum(shares), 1, abs_tol=1e-6) or min(shares) < 0:
        raise ValueError("its shares do not sum to 1")
    return Mixture(atoms, shares)


def _encode_atom(atom: Atom) -> dict[str, Any]:
    return {"kind": atom.kind} | atom.to_dict()


def encode_calibration(given: Calibration | None) -> dict[str, Any] | None:
    """Return a calibration as plain data, for a rule or for a report."""
    if given is None:
        return None
    if isinstance(given, Interpolated):
        knots = {"scores": list(given.scores), "chances": list(given.chances)}
        return {"method": given.method, **knots}
    return {"method": given.method, "power": given.power, "factors": list(given.factors)}


def _encode_pricing(pricing: Pricing) -> dict[str, Any]:
    calibration = encode_calibration(pricing.calibration)
    stakes = pricing.stakes.loss.tolist()
    saved: dict[str, Any] = {
        "columns": list(pricing.columns),
        "calibration": calibration,
        "stakes": stakes,
    }
    saved |= {"actions": list(pricing.named.labels)} if pricing.named else {}
    return saved | ({"typical": list(map(list, pricing.typical))} if pricing.typical else {})


def _decode_pricing(saved: Mapping[str, Any], classes: Classes) -> Pricing:
    columns, count = saved["columns"], len(classes)
    are_names = isinstance(columns, list) and all(isinstance(each, str) for each in columns)
    if not are_names or len(columns) > MAX_COLUMNS:
        raise ValueError(f"its columns are not a list of at most {MAX_COLUMNS} names")
    named = NamedActions(tuple(map(str, saved["actions"]))) if "actions" in saved else None
    choices = len(named or classes)
    actions = choices + (len(saved["stakes"][0]) > choices)
    typical = tuple(saved_numbers(each, 3) for each in saved.get("typical", ()))
    if choices < 2 or len(typical) not in (0, len(columns)):
        raise ValueError("its actions or its typical amounts do not fit")
    stakes = _losses(saved["stakes"], (1 + len(columns)) * count, actions)
    calibration = saved["calibration"] and decode_calibration(saved["calibration"], classes)
    return Pricing(tuple(columns), calibration or None, stakes, named, typical)


def decode_calibration(saved: Mapping[str, Any], classes: Classes) -> Calibration:
    """Read what `encode_calibration` wrote."""
    if saved["method"] == Tempered.method:
        (power,), factors = (
            saved_numbers([saved["power"]], 1),
            saved_numbers(saved["factors"], len(classes)),
        )
        if power <= 0 or min(factors) < 0:
            raise ValueError("its calibration has a power or a factor below 0")
        return Tempered(power, factors)
    scores = saved_rising(saved["scores"], len(saved["scores"]))
    if (
        saved["method"] not in ("platt", "isotonic")
        or len(classes) != 2
        or len(set(scores)) < len(scores)
    ):
        raise ValueError(f"its calibration {saved['method']!r} does not fit")
    return Interpolated(
        saved["method"], scores, saved_numbers(saved["chances"], len(scores)), classes.scored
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
    kind, rule = KINDS.get(saved["kind"]), bare.context
    require_fit(kind is not None and issubclass(kind, SetAtom) == bare.has_sets, saved, rule)
    return KINDS[saved["kind"]].from_dict(saved, rule)


def _losses(rows: Sequence[Sequence[Any]], height: int, width: int) -> LossMatrix:
    if len(rows) != height:
        raise ValueError(f"expected {height} rows of losses, and found {len(rows)}")
    return LossMatrix.of([saved_numbers(row, width) for row in rows])
