"""A rule as one SQL expression for other engines, with the arithmetic of `core.rules.atoms`."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise

from sparkcm.core.errors import OptionError, listing
from sparkcm.core.groups import parts_of
from sparkcm.core.labels import Label
from sparkcm.core.rules.atoms import (
    Atom,
    Band,
    ClassWeights,
    Cutoffs,
    Cuts,
    LossMatrix,
    Mixture,
    Threshold,
    most_probable,
)
from sparkcm.core.rules.dialects import Dialect
from sparkcm.core.rules.policy import Policy
from sparkcm.core.rules.pricing import Calibration, Interpolated
from sparkcm.core.scores.matrix import MAX_PROBABILITY

OUTPUTS = ("prediction", "review", "gain")

_MOST_CHARACTERS = 5_000_000


@dataclass(frozen=True)
class SqlWriter:
    dialect: Dialect
    policy: Policy
    labels: list[str]  # the result of each action; SQL, as are the rest
    columns: list[str]
    cells: list[str]  # each class's score

    @staticmethod
    def of(policy: Policy, columns: Sequence[str], dialect: str) -> "SqlWriter":
        classes, sql = policy.classes, Dialect.named(dialect)
        if not policy.takes(len(columns)):
            way_out = "Name one for each class, in order; or for two classes, the one score."
            raise OptionError(
                f"The rule is for {len(classes)} classes, but {len(columns)} columns were named. "
                + ("Name the one score that it cuts." if policy.is_ordered else way_out)
            )
        cells = names = list(map(sql.name, columns))
        if len(names) == 1 and len(classes) == 2:
            cells = [f"(1e0 - {names[0]})", names[0]][:: 1 if classes.scored else -1]
        return SqlWriter(sql, policy, list(map(sql.label, classes.labels)), names, cells)

    def output(self, output: str, draw: str | None, group: str | Sequence[str] | None) -> str:
        policy = self.policy
        in_range = is_probability if len(self.columns) > 1 else _is_finite
        checks = [*map(in_range, self.columns), *map(_is_finite, self._amounts)]
        if output not in OUTPUTS:
            raise OptionError(f"output must be one of {listing(OUTPUTS)}, not {output!r}.")
        if output == "gain":
            value = self._gain()
        else:
            if policy.randomized and draw is None:
                raise OptionError(
                    "This rule is a mixture, so it needs draw= (--draw): the name of a column that "
                    "has a uniform number in [0, 1) for each row."
                )
            drawn = self.dialect.name(draw or "")
            checks += [f"{drawn} >= 0 AND {drawn} < 1"] if policy.randomized else []
            writer = replace(self, labels=["FALSE"] * len(self.labels) + ["TRUE"])
            if output == "prediction":
                writer = replace(self, policy=policy.automatic)
            value = writer._rule(drawn, group)
        if len(value) > _MOST_CHARACTERS:
            raise _too_long()
        return f"CASE WHEN {balanced(checks, 'AND')} THEN {value} END"

    def _rule(self, draw: str, group: str | Sequence[str] | None) -> str:
        mixtures, groups = self.policy.mixtures, self.policy.groups
        self._refuse_huge([atom for mixture in mixtures for atom in mixture.atoms])
        decisions = [self._mixture(mixture, draw) for mixture in mixtures]
        if not groups:
            return decisions[0]
        if group is None:
            raise OptionError("This rule differs by group, so it needs group=: a column's name.")
        names = list(map(self.dialect.name, [group] if isinstance(group, str) else group))
        return self._by_group(names, groups, decisions)

    def _gain(self) -> str:
        pricing, classes = self.policy.pricing, self.policy.classes
        if pricing is None or not (pricing.reviews or len(classes) == 2):
            raise OptionError(
                "Only a rule with review, or one for two classes with amounts, has a gain in SQL. "
                "To rank the rows of another, order them by the score."
            )
        self._refuse_huge([pricing.stakes])
        losses = self._expected(pricing.stakes)
        if pricing.reviews:
            *gains, review = (f"-({each})" for each in losses)
            best = (
                self._greatest(gains) if self.dialect.greatest else _first_of(_beats(gains), gains)
            )
            gain = f"({review} - {best})"
        else:
            gain = f"(({losses[1 - classes.scored]}) - ({losses[classes.scored]}))"
        if pricing.calibration is None or isinstance(pricing.calibration, Interpolated):
            return gain
        return f"{gain} / ({' + '.join(self._chances(pricing.calibration))})"

    def _by_group(self, names: list[str], groups: Sequence[Label], results: list[str]) -> str:
        if len(names) == 1:
            subject, tests = f"{names[0]} ", list(map(self.dialect.label, groups))
        else:
            parts = list(map(parts_of, groups))
            if any(len(each) != len(names) for each in parts):
                raise OptionError(
                    f"{len(names)} group columns were named, but the rule's groups are such as "
                    f"{groups[0]!r}. Name the columns that it was tuned with, in their order."
                )
            subject, tests = "", [" AND ".join(map(self._is_part, names, x)) for x in parts]
        cases = (f"WHEN {test} THEN {each}" for test, each in zip(tests, results, strict=True))
        return f"CASE {subject}{' '.join(cases)} END"

    def _is_part(self, name: str, part: str) -> str:
        """A boolean may be typed, or text in any case, or 0 and 1 as SQLite stores it."""
        if part not in ("true", "false"):
            return f"{name} = {self.dialect.label(part)}"
        return f"LOWER(CAST({name} AS VARCHAR(6))) IN ('{part}', '{int(part == 'true')}')"

    def _mixture(self, mixture: Mixture, draw: str) -> str:
        tests = [f"{draw} < {number(cut)}" for cut in mixture.cuts.tolist()]
        return _first_of(tests, list(map(self._atom, mixture.atoms)))

    def _atom(self, atom: Atom) -> str:
        labels = self.labels
        if isinstance(atom, Threshold):
            reached = f"{self.cells[atom.scored]} >= {number(atom.value)}"
            return _first_of([reached], [labels[atom.scored], labels[1 - atom.scored]])
        if isinstance(atom, Cuts):
            return _first_of([f"{self.cells[0]} < {number(x)}" for x in atom.values], labels)
        if isinstance(atom, Band):
            score = self.cells[atom.cut.scored]
            inside = f"{score} >= {number(atom.low)} AND {score} < {number(atom.high)}"
            return _first_of([inside], [labels[2], self._atom(atom.cut)])
        if isinstance(atom, Cutoffs):
            results = [
                _first_of([f"{cell} >= {number(value)}"], [label, labels[-1]])
                for cell, value, label in zip(self.cells, atom.values, labels, strict=False)
            ]
            return replace(self, labels=results)._atom(most_probable(len(results)))
        if isinstance(atom, ClassWeights):
            gains = [f"{x} * {number(y)}" for x, y in zip(self.cells, atom.weights, strict=True)]
            for index, offset in enumerate(atom.offsets):
                gains[index] += f" + {number(offset)}"
        else:
            gains = [f"-({each})" for each in self._expected(atom)]
        if self.dialect.greatest is None or (self.policy.pricing and len(gains) <= 3):
            return _first_of(_beats(gains), labels[: len(gains)])
        cases = " ".join(f"WHEN {g} THEN {c}" for g, c in zip(gains, labels, strict=False))
        return f"CASE {self._greatest(gains)} {cases} END"

    def _expected(self, atom: LossMatrix) -> list[str]:
        """Each action's loss. Leaving out the terms that are 0 changes no bit."""
        return [
            " + ".join(f"{x} * {number(y)}" for x, y in zip(self._inputs, losses, strict=True) if y)
            or "0e0"
            for losses in atom.loss.T.tolist()
        ]

    @cached_property
    def _amounts(self) -> list[str]:
        return list(map(self.dialect.name, self.policy.columns))

    @cached_property
    def _inputs(self) -> list[str]:
        """As `pricing.products`."""
        calibration = self.policy.pricing and self.policy.pricing.calibration
        chances = self._chances(calibration) if calibration else self.cells
        return [*chances, *(f"{x} * {amount}" for amount in self._amounts for x in chances)]

    def _chances(self, calibration: Calibration) -> list[str]:
        """Of many classes they are not divided by their sum, which changes no decision."""
        if not isinstance(calibration, Interpolated):
            pairs, power = (
                zip(self.cells, calibration.factors, strict=True),
                number(calibration.power),
            )
            return [f"POWER({cell}, {power}) * {number(factor)}" for cell, factor in pairs]
        score = self.cells[calibration.scored]
        knots = list(zip(calibration.scores, calibration.chances, strict=True))
        lines = [
            f"{number((y1 - y0) / (x1 - x0))} * ({score} - {number(x0)}) + {number(y0)}"
            for (x0, y0), (x1, y1) in pairwise(knots)
        ]
        tests = [f"{score} < {number(x)}" for x, _ in knots]
        chance = _first_of(tests, [number(knots[0][1]), *lines, number(knots[-1][1])])
        return [f"(1e0 - {chance})", chance][:: 1 if calibration.scored else -1]

    def _greatest(self, values: list[str]) -> str:
        if len(values) > 100:  # SQLite's functions take at most 127 arguments
            values = [self._greatest(values[::2]), self._greatest(values[1::2])]
        return f"{self.dialect.greatest}({', '.join(values)})"

    def _refuse_huge(self, atoms: list[Atom]) -> None:
        count = len(self.cells)
        terms = sum(len(x.loss) if isinstance(x, LossMatrix) else 1 for x in atoms)
        if 35 * terms * count * (2 if self.dialect.greatest else count) > _MOST_CHARACTERS:
            raise _too_long()


def is_probability(name: str) -> str:
    """A test that NULL and NaN fail too, whether a database sorts NaN last or not at all."""
    return f"{name} BETWEEN 0 AND {number(MAX_PROBABILITY)}"


def _is_finite(name: str) -> str:
    return f"{name} BETWEEN -1e308 AND 1e308"


def _too_long() -> OptionError:
    return OptionError(
        f"As SQL this rule would be over {_MOST_CHARACTERS:,} characters long. Name a "
        "dialect other than standard, which is shorter, or apply the rule with transform."
    )


def _beats(gains: list[str]) -> list[str]:
    """For each but the last: is it at least as great as all after it?"""
    return [
        balanced([f"{gain} >= {other}" for other in gains[index + 1 :]], "AND")
        for index, gain in enumerate(gains[:-1])
    ]


def number(value: float) -> str:
    """With an exponent, which makes it a double in every engine, and not a decimal."""
    text = repr(float(value))
    return text if "e" in text else f"{text}e0"


def _first_of(tests: list[str], results: list[str]) -> str:
    cases = "".join(f"WHEN {t} THEN {r} " for t, r in zip(tests, results, strict=False))
    return f"CASE {cases}ELSE {results[-1]} END" if tests else results[-1]


def balanced(tests: list[str], joiner: str) -> str:
    """Engines limit how deep an expression may be, and a long chain is deep."""
    if len(tests) <= 16:
        return f" {joiner} ".join(tests)
    half = len(tests) // 2
    return f"({balanced(tests[:half], joiner)}) {joiner} ({balanced(tests[half:], joiner)})"
