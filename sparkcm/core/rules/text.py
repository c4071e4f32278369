"""A rule in plain words."""

from collections.abc import Iterator

from sparkcm.core.labels import spelt
from sparkcm.core.rules.atoms import Atom, ClassWeights, Mixture, Threshold
from sparkcm.core.rules.policy import Policy
from sparkcm.core.shortening import short_names

_MOST_LINES = 20
_MOST_ATOMS = 4
_MOST_GROUPS = 8
_LONGEST_NAME = 24
_ROOM = 94  # for a name and its row of losses, in a line of 100 characters


def describe(policy: Policy) -> Iterator[str]:
    classes, mixtures, groups = policy.classes, policy.mixtures, policy.groups
    names = [classes.name(index) for index in range(len(classes))]
    if not groups:
        yield from _mixture(mixtures[0], names)
    for group, mixture in zip(groups[:_MOST_GROUPS], mixtures, strict=False):
        yield f"In group {spelt(group)}:"
        yield from ("  " + line for line in _mixture(mixture, names))
    if len(groups) > _MOST_GROUPS:
        yield f"… and {len(groups) - _MOST_GROUPS} more groups"


def _mixture(mixture: Mixture, names: list[str]) -> Iterator[str]:
    if len(mixture.atoms) == 1:
        yield from _atom(mixture.atoms[0], names)
        return
    yield f"For each row, draw one of {len(mixture.atoms)} rules:"
    largest = sorted(zip(mixture.shares, mixture.atoms, strict=True), key=lambda pair: -pair[0])
    for share, atom in largest[:_MOST_ATOMS]:
        first, *rest = _atom(atom, names)
        yield from (f"{share:6.1%}  {first}", *(" " * 8 + line for line in rest))
    if len(largest) > _MOST_ATOMS:
        yield f"… and {len(largest) - _MOST_ATOMS} more"


def _atom(atom: Atom, names: list[str]) -> Iterator[str]:
    if isinstance(atom, Threshold):
        yes, no = names[atom.scored], names[1 - atom.scored]
        yield f"Predict {yes} if its score is at least {atom.value + 0.0!r}, else {no}."
        return
    shown = short_names(names[:_MOST_LINES], _LONGEST_NAME)
    width = max(map(len, shown))
    if isinstance(atom, ClassWeights):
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
