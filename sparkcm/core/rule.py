"""The result of tuning: a few numbers that turn scores into decisions."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from math import isfinite
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from sparkcm.core import rule_format
from sparkcm.core.arrays import Floats, Ints
from sparkcm.core.atoms import Atom, ClassWeights, Threshold
from sparkcm.core.class_order import named_by
from sparkcm.core.errors import DataError, OptionError, counted, listing
from sparkcm.core.labels import Classes, Label, as_label
from sparkcm.core.saved import parse_json
from sparkcm.core.score_arrays import (
    SCORE_FAULT,
    as_columns,
    as_scores,
    column_names,
    invalid_scores,
)

_MOST_LINES = 20
_MOST_ATOMS = 4


@dataclass(frozen=True, repr=False)
class Rule:
    """A decision rule: a threshold, class weights or a loss matrix, or a mixture of them.

    Get one from `sparkcm.tune`, a fitted model's `rule`, `from_threshold` or `from_json`.
    """

    _classes: Classes
    _atoms: tuple[Atom, ...]
    _shares: tuple[float, ...] = (1.0,)

    @staticmethod
    def from_threshold(
        threshold: float, classes: Sequence[object] = (0, 1), positive_label: object = None
    ) -> "Rule":
        """Predict the positive class where its score is at least `threshold`.

        Unless named, the positive class is 1, true or yes; failing those, the second.
        """
        if len(classes) != 2:
            raise OptionError(f"A threshold parts two classes, and {len(classes)} were given.")
        if not isfinite(threshold):
            raise OptionError(f"A threshold must be a finite number, not {threshold}.")
        known = Classes(tuple(map(as_label, classes))).with_positive(positive_label)
        return Rule(known, (Threshold(float(threshold), known.scored),))

    @staticmethod
    def from_json(text: str | bytes) -> "Rule":
        """Read what `to_json` wrote, in this release or an earlier one."""
        return Rule(*rule_format.decode(parse_json(text, "The rule")))

    def to_json(self) -> str:
        """The rule as versioned plain data, exact to the last bit."""
        return json.dumps(self._to_dict(), indent=2)

    @property
    def classes(self) -> list[Label]:
        """The labels, in the order of the probabilities."""
        return list(self._classes.labels)

    @property
    def threshold(self) -> float | None:
        """The cut on the positive class's score; None unless the rule is one threshold."""
        atom = self._atoms[0]
        return atom.value if isinstance(atom, Threshold) and not self.randomized else None

    @property
    def positive_label(self) -> Label | None:
        """Of two classes, the one that a threshold or a single score is for; else None."""
        return self.classes[self._classes.scored] if len(self._classes) == 2 else None

    @property
    def randomized(self) -> bool:
        """Whether this is a mixture, which needs a uniform draw for each row."""
        return len(self._atoms) > 1

    def predict(self, probabilities: ArrayLike, draw: ArrayLike | None = None) -> NDArray[Any]:
        """The label for each row of `probabilities`, or for each score of the positive class.

        A mixture needs `draw`, a uniform number in [0, 1) for each row. Other rules ignore it.
        """
        scores = as_scores(probabilities)
        width, count = scores.shape[1], len(self._classes)
        if width != count and (width, count) != (1, 2):
            raise DataError(f"The rule is for {count} classes, but each row has {width} scores.")
        named = named_by(column_names(probabilities), self._classes)
        if named is not None and named.labels != self._classes.labels:
            raise DataError(
                f"By their names the columns are in the order ({listing(named.labels)}), and the "
                f"rule's is ({listing(self.classes)}). Reorder the columns."
            )
        if invalid := int(invalid_scores(scores).sum()):
            raise DataError(f"{SCORE_FAULT} in {counted(invalid, 'row')}. Mend or drop them.")
        draws = _as_draws(draw, len(scores)) if self.randomized else None
        decisions = self._decide(as_columns(scores, self._classes.scored), draws)
        return np.array(self._classes.labels)[decisions]

    def __str__(self) -> str:
        if not self.randomized:
            return "\n".join(self._describe(self._atoms[0]))
        lines = [f"For each row, draw one of {len(self._atoms)} rules:"]
        largest = sorted(zip(self._shares, self._atoms, strict=True), key=lambda pair: -pair[0])
        for share, atom in largest[:_MOST_ATOMS]:
            first, *rest = self._describe(atom)
            lines += [f"{share:6.1%}  {first}", *(" " * 8 + line for line in rest)]
        if len(largest) > _MOST_ATOMS:
            lines.append(f"… and {len(largest) - _MOST_ATOMS} more")
        return "\n".join(lines)

    __repr__ = __str__

    @property
    def _cuts(self) -> Floats:
        """A draw belongs to the first atom whose cut is above it, or else to the last atom."""
        return np.cumsum(self._shares)[:-1]

    def _decide(self, scores: Floats, draws: Floats | None) -> Ints:
        if draws is None:
            return self._atoms[0].decide(scores)
        drawn = np.searchsorted(self._cuts, draws, side="right")
        decisions = np.empty(len(scores), dtype=np.intp)
        for index in np.unique(drawn):
            rows = drawn == index
            decisions[rows] = self._atoms[index].decide(scores[rows])
        return decisions

    def _to_dict(self) -> dict[str, Any]:
        return rule_format.encode(self._classes, self._atoms, self._shares)

    def _describe(self, atom: Atom) -> Iterator[str]:
        names = [self._classes.name(index) for index in range(len(self._classes))]
        if isinstance(atom, Threshold):
            yes, no = names[atom.scored], names[1 - atom.scored]
            yield f"Predict {yes} if its score is at least {atom.value!r}, else {no}."
            return
        if isinstance(atom, ClassWeights):
            offset = " + offset" if atom.offsets else ""
            yield f"Predict the class with the greatest weight × probability{offset}:"
            scale = min((weight for weight in atom.weights if weight > 0), default=1.0)
            cells = [f"× {weight / scale:<9.4g}" for weight in atom.weights]
            for index, value in enumerate(atom.offsets):
                cells[index] += f" + {value / scale:.4g}"
        else:
            yield "Predict the class with the least expected loss (true down, predicted across):"
            cells = ["".join(f"{loss:>10.4g}" for loss in row[:8]) for row in atom.loss]
            cells = [cell + " …" * (len(names) > 8) for cell in cells]
        width = max(map(len, names[:_MOST_LINES]))
        for name, cell in zip(names[:_MOST_LINES], cells, strict=False):
            yield f"  {name:<{width}}  {cell}".rstrip()
        if len(names) > _MOST_LINES:
            yield f"  … and {len(names) - _MOST_LINES} more classes"


def _as_draws(draw: ArrayLike | None, rows: int) -> Floats:
    if draw is None:
        raise OptionError(
            "This rule is a mixture, so it needs draw=: a uniform number in [0, 1) for each row, "
            "such as numpy.random.default_rng(0).random(rows)."
        )
    draws = np.asarray(draw, dtype=float)
    if draws.shape not in ((), (rows,)) or not ((draws >= 0) & (draws <= 1)).all():
        raise OptionError(f"`draw` must hold a number in [0, 1) for each of the {rows:,} rows.")
    return np.broadcast_to(draws, rows)
