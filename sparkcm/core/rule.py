"""The result of tuning: a few numbers that turn scores into decisions."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from math import isfinite
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from sparkcm.core import rule_format
from sparkcm.core.arrays import Floats, Ints
from sparkcm.core.atoms import Lottery, Threshold
from sparkcm.core.class_order import named_by
from sparkcm.core.errors import DataError, OptionError, counted, listing
from sparkcm.core.groups import places_among
from sparkcm.core.labels import Classes, Label, as_label
from sparkcm.core.rule_sql import SqlWriter
from sparkcm.core.rule_text import describe
from sparkcm.core.score_arrays import (
    SCORE_FAULT,
    as_columns,
    as_scores,
    column_names,
    invalid_scores,
)


@dataclass(frozen=True, repr=False)
class Rule:
    """A decision rule: a threshold, class weights or a loss matrix, or a mixture of them.

    With `groupRule="per_group"` it has one of those for each group.

    Get one from `sparkcm.tune`, a fitted model's `rule`, `from_threshold` or `from_json`.
    """

    _classes: Classes
    _lotteries: tuple[Lottery, ...]  # one for each of `_groups`, or just one
    _groups: tuple[Label, ...] = ()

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
        return Rule(known, (Lottery((Threshold(float(threshold), known.scored),)),))

    @staticmethod
    def from_json(text: str | bytes) -> "Rule":
        """Read what `to_json` wrote, in this release or an earlier one."""
        return Rule._from_dict(rule_format.parse(text))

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
        atom, is_one = self._lotteries[0].atoms[0], not (self.randomized or self._groups)
        return atom.value if isinstance(atom, Threshold) and is_one else None

    @property
    def groups(self) -> list[Label]:
        """The groups that each have a rule of their own; empty if one rule serves all rows."""
        return list(self._groups)

    @property
    def positive_label(self) -> Label | None:
        """Of two classes, the one that a threshold or a single score is for; else None."""
        return self.classes[self._classes.scored] if len(self._classes) == 2 else None

    @property
    def randomized(self) -> bool:
        """Whether this is a mixture, which needs a uniform draw for each row."""
        return any(len(lottery.atoms) > 1 for lottery in self._lotteries)

    def predict(
        self,
        probabilities: ArrayLike,
        draw: ArrayLike | None = None,
        groups: ArrayLike | None = None,
    ) -> NDArray[Any]:
        """The label for each row of `probabilities`, or for each score of the positive class.

        A mixture needs `draw`, a uniform number in [0, 1) for each row, and a rule for each group
        needs `groups`. Other rules ignore them.
        """
        scores = as_scores(probabilities)
        width, count = scores.shape[1], len(self._classes)
        if width != count and (width, count) != (1, 2):
            raise DataError(f"The rule is for {count} classes, but each row has {width} scores.")
        self._check_order(column_names(probabilities))
        if invalid := int(invalid_scores(scores).sum()):
            raise DataError(f"{SCORE_FAULT} in {counted(invalid, 'row')}. Mend or drop them.")
        draws = _as_draws(draw if self.randomized else 0, len(scores))
        places = _as_places(groups, len(scores), self._groups) if self._groups else None
        decisions = self._decide(as_columns(scores, self._classes.scored), draws, places)
        return np.array(self._classes.labels)[decisions]

    def to_sql(
        self,
        columns: str | Sequence[str],
        *,
        draw: str | None = None,
        group: str | None = None,
        dialect: str = "standard",
    ) -> str:
        """One SQL expression for the label, over a column for each class or one of scores.

        `draw` and `group` name the columns that a mixture and a rule for each group need. NULL in
        gives NULL out, and so does an unseen group. `dialect` is standard, spark, duckdb or sqlite.
        """
        names = [columns] if isinstance(columns, str) else list(columns)
        if names != [f"p{index}" for index in range(len(names))]:  # named by place, not by label
            self._check_order(names)
        writer = SqlWriter.of(self._classes, names, dialect)
        return writer.rule(self._lotteries, self._groups, draw, group)

    def __str__(self) -> str:
        return "\n".join(describe(self._classes, self._lotteries, self._groups))

    __repr__ = __str__

    def _check_order(self, columns: Sequence[str]) -> None:
        named = named_by(columns, self._classes)
        if named is not None and named.labels != self._classes.labels:
            raise DataError(
                f"By their names the columns are in the order ({listing(named.labels)}), and the "
                f"rule's is ({listing(self.classes)}). Reorder the columns."
            )

    def _decide(self, scores: Floats, draws: Floats, groups: Ints | None) -> Ints:
        if groups is None:
            return self._lotteries[0].decide(scores, draws)
        decisions = np.empty(len(scores), dtype=np.intp)
        for group in np.unique(groups):
            rows = groups == group
            decisions[rows] = self._lotteries[group].decide(scores[rows], draws[rows])
        return decisions

    @staticmethod
    def _from_dict(saved: Any) -> "Rule":
        return Rule(*rule_format.decode(saved))

    def _to_dict(self) -> dict[str, Any]:
        return rule_format.encode(self._classes, self._lotteries, self._groups)


def _as_places(groups: ArrayLike | None, rows: int, known: Sequence[Label]) -> Ints:
    if groups is None:
        raise OptionError(f"This rule differs by group ({listing(known)}), so it needs groups=.")
    return places_among(groups, rows, known)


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
