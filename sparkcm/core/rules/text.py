"""A rule in plain words."""

from collections.abc import Iterator
from functools import singledispatch

import numpy as np

from sparkcm.core.arrays import Floats
from sparkcm.core.labels import spelt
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
from sparkcm.core.rules.pricing import Pricing
from sparkcm.core.shortening import clipped, short_names

_MOST_LINES = 20
_MOST_ATOMS = 4
_MOST_GROUPS = 8
_LONGEST_NAME = 24
_ROOM = 94  # for a name and its row of losses, in a line of 100 characters


@singledispatch
def describe(policy: Policy) -> Iterator[str]:
    classes, mixtures, groups = policy.classes, policy.mixtures, policy.groups
    names = [classes.name(index) for index in range(len(classes))]
    if not groups:
        yield from _mixture(mixtures[0], names, policy.pricing)
    for group, mixture in zip(groups[:_MOST_GROUPS], mixtures, strict=False):
        yield f"In group {spelt(group)}:"
        yield from ("  " + line for line in _mixture(mixture, names, policy.pricing))
    if len(groups) > _MOST_GROUPS:
        yield f"… and {len(groups) - _MOST_GROUPS} more groups"


def _mixture(mixture: Mixture, names: list[str], pricing: Pricing | None) -> Iterator[str]:
    if len(mixture.atoms) == 1:
        yield from _atom(mixture.atoms[0], names, pricing)
        return
    yield f"For each row, draw one of {len(mixture.atoms)} rules:"
    largest = sorted(zip(mixture.shares, mixture.atoms, strict=True), key=lambda pair: -pair[0])
    for share, atom in largest[:_MOST_ATOMS]:
        first, *rest = _atom(atom, names, pricing)
        yield from (f"{share:6.1%}  {first}", *(" " * 8 + line for line in rest))
    if len(largest) > _MOST_ATOMS:
        yield f"… and {len(largest) - _MOST_ATOMS} more"


def _atom(atom: Atom, names: list[str], pricing: Pricing | None) -> Iterator[str]:
    if isinstance(atom, Threshold):
        yes, no = names[atom.scored], names[1 - atom.scored]
        yield f"Predict {yes} if its score is at least {atom.value + 0.0!r}, else {no}."
        return
    if isinstance(atom, Band):
        yield from _band(atom, names)
        return
    shown = short_names(names[:_MOST_LINES], _LONGEST_NAME)
    width, after = max(map(len, shown)), list[str]()
    if isinstance(atom, Cuts):
        yield "Predict the last class whose cut the score reaches:"
        cells = ["any score", *(f"from {_cut(value)}" for value in atom.values)]
    elif isinstance(atom, Cutoffs):
        yield "Predict the most probable class if its probability reaches this, and else review:"
        cells = [f"{value:.6g}" if value <= 1 else "always review" for value in atom.values]
    elif isinstance(atom, LossMatrix) and pricing:
        known = (
            f", by chances after {pricing.calibration.method} calibration"
            if pricing.calibration
            else ""
        )
        yield f"Predict the class with the least expected loss{known}:"
        loss = np.reshape(atom.loss, (1 + len(pricing.columns), len(names), -1))
        cells = [_expected(loss[..., at], names, pricing.columns) for at in range(len(shown))]
        after = [_review(loss, names, pricing)] if loss.shape[2] > len(names) else []
    elif isinstance(atom, ClassWeights):
        offset = " + offset" if atom.offsets else ""
        yield f"Predict the class with the greatest weight × probability{offset}:"
        scale = min((weight for weight in atom.weights if weight > 1e-6), default=1.0)
        cells = [f"× {weight / scale + 0.0:<9.4g}" for weight in atom.weights]
        for index, value in enumerate(atom.offsets):
            cells[index] += f" + {value / scale:.4g}"
    else:
        yield "Predict the class with the least expected loss (true down, predicted across):"
        columns = min(8, (_ROOM - width) // 10)
        cells = ["".join(f"{loss + 0.0:>10.4g}" for loss in row[:columns]) for row in atom.loss]
        cells = [cell + " …" * (len(names) > columns) for cell in cells]
    for name, cell in zip(shown, cells, strict=False):
        yield f"  {name:<{width}}  {cell}".rstrip()
    if len(names) > _MOST_LINES:
        yield f"  … and {len(names) - _MOST_LINES} more classes"
    yield from after


def _band(band: Band, names: list[str]) -> Iterator[str]:
    yes, no = names[band.cut.scored], names[1 - band.cut.scored]
    low, high = _cut(band.low), _cut(band.high)
    if band.low == band.high:
        yield f"Predict {yes} if its score is at least {low}, else {no}. Review nothing."
        return
    are_words = all(
        each.isalpha() and each.islower() and each not in ("true", "false") for each in names
    )
    first, last = (no.capitalize(), yes) if are_words else (f"Predict {no}", f"predict {yes}")
    yield f"{first} below {low}, review from {low} to {high}, else {last}."
    yield f"When nobody can review, predict {yes} from {_cut(band.cut.value)}."


def _cut(value: float) -> str:
    return repr(value + 0.0) if abs(value) < 1e300 else "∞" if value > 0 else "−∞"


def _review(loss: Floats, names: list[str], pricing: Pricing) -> str:
    """Where the rule only adds a price to what review really costs, it says that price."""
    stakes = np.reshape(pricing.stakes.loss, loss.shape)
    added = loss - stakes
    price, added[0, :, -1] = added[0, 0, -1], added[0, :, -1] - added[0, 0, -1]
    if np.abs(added).max() > 1e-9 * np.abs(loss).max():
        return f"Review if that loss is above {_expected(loss[..., -1], names, pricing.columns)}."
    own = _expected(stakes[..., -1], names, pricing.columns)
    saves = f"more than {price:.6g}" if price > 1e-6 else "anything"
    return f"Review, at a loss of {own}, if that saves {saves}."


def _expected(terms: Floats, names: list[str], columns: tuple[str, ...]) -> str:
    """From a factor for each term and true class."""
    amounts = [_amount(each, columns) for each in terms.T]
    if len(set(amounts)) == 1:
        return amounts[0]
    parts = (
        f"p({name}) × {f'({amount})' if ' + ' in amount or ' − ' in amount else amount}"
        for name, amount in zip(names, amounts, strict=True)
        if amount != "0"
    )
    return clipped(" + ".join(parts), _ROOM - _LONGEST_NAME // 2)


def _amount(factors: Floats, columns: tuple[str, ...]) -> str:
    terms = [
        x if y == 1 else f"{y:.4g} × {x}" for x, y in zip(columns, factors[1:], strict=True) if y
    ]
    terms += [f"{factors[0] + 0.0:.4g}"] if factors[0] or not terms else []
    return " + ".join(terms).replace("+ -", "− ")
