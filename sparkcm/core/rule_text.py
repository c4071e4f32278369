"""A rule in plain words."""

from collections.abc import Iterator, Sequence

from sparkcm.core.atoms import Atom, ClassWeights, Lottery, Threshold
from sparkcm.core.labels import Classes, Label, spelt
from sparkcm.core.shortening import short_names

_MOST_LINES = 20
_MOST_ATOMS = 4
_MOST_GROUPS = 8
_LONGEST_NAME = 24
_ROOM = 94  # for a name and its row of losses, in a line of 100 characters


def describe(
    classes: Classes, lotteries: Sequence[Lottery], groups: Sequence[Label]
) -> Iterator[str]:
    names = [classes.name(index) for index in range(len(classes))]
    if not groups:
        yield from _lottery(lotteries[0], names)
    for group, lottery in zip(groups[:_MOST_GROUPS], lotteries, strict=False):
        yield f"In group {spelt(group)}:"
        yield from ("  " + line for line in _lottery(lottery, names))
    if len(groups) > _MOST_GROUPS:
        yield f"… and {len(groups) - _MOST_GROUPS} more groups"


def _lottery(lottery: Lottery, names: list[str]) -> Iterator[str]:
    if len(lottery.atoms) == 1:
        yield from _atom(lottery.atoms[0], names)
        return
    yield f"For each row, draw one of {len(lottery.atoms)} rules:"
    largest = sorted(zip(lottery.shares, lottery.atoms, strict=True), key=lambda pair: -pair[0])
    for share, atom in largest[:_MOST_ATOMS]:
        first, *rest = _atom(atom, names)
        yield from (f"{share:6.1%}  {first}", *(" " * 8 + line for line in rest))
    if len(largest) > _MOST_ATOMS:
        yield f"… and {len(largest) - _MOST_ATOMS} more"


def _atom(atom: Atom, names: list[str]) -> Iterator[str]:
    if isinstance(atom, Threshold):
        yes, no = names[atom.scored], names[1 - atom.scored]
        yield f"Predict {yes} if its score is at least {atom.value!r}, else {no}."
        return
    shown = short_names(names[:_MOST_LINES], _LONGEST_NAME)
    width = max(map(len, shown))
    if isinstance(atom, ClassWeights):
        offset = " + offset" if atom.offsets else ""
        yield f"Predict the class with the greatest weight × probability{offset}:"
        scale = min((weight for weight in atom.weights if weight > 1e-6), default=1.0)
        cells = [f"× {weight / scale:<9.4g}" for weight in atom.weights]
        for index, value in enumerate(atom.offsets):
            cells[index] += f" + {value / scale:.4g}"
    else:
        yield "Predict the class with the least expected loss (true down, predicted across):"
        columns = min(8, (_ROOM - width) // 10)
        cells = ["".join(f"{loss:>10.4g}" for loss in row[:columns]) for row in atom.loss]
        cells = [cell + " …" * (len(names) > columns) for cell in cells]
    for name, cell in zip(shown, cells, strict=False):
        yield f"  {name:<{width}}  {cell}".rstrip()
    if len(names) > _MOST_LINES:
        yield f"  … and {len(names) - _MOST_LINES} more classes"
