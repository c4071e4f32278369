"""A rule as one SQL expression for other engines, with the arithmetic of `core.rules.atoms`."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from sparkcm.core.errors import OptionError, listing, suggestion
from sparkcm.core.labels import Classes, Label
from sparkcm.core.rules.atoms import Atom, ClassWeights, Mixture, Threshold

_MOST_CHARACTERS = 5_000_000

# Spark takes "name" for a string, so standard SQL leaves a name bare unless it must be quoted.
_PLAIN_NAME = re.compile(r"[A-Za-z_]\w*", re.ASCII)
_RESERVED = re.compile(
    "add|all|alter|and|any|array|as|asc|between|both|by|case|cast|check|collate|column|commit"
    "|constraint|create|cross|current_.*|default|delete|desc|distinct|do|drop|else|end|escape"
    "|except|exists|false|fetch|for|foreign|from|full|grant|group|having|in|index|inner|insert"
    "|intersect|into|is|join|left|like|limit|natural|not|null|offset|on|only|or|order|outer"
    "|primary|references|right|select|set|show|some|table|then|to|transaction|true|union|unique"
    "|update|user|using|values|when|where|window|with",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class Dialect:
    quote: str = '"'
    greatest: str | None = None  # without it, a rule grows with the square of the classes
    backslash_escapes: bool = False

    def name(self, column: str) -> str:
        if (
            self.greatest is None
            and _PLAIN_NAME.fullmatch(column)
            and not _RESERVED.fullmatch(column)
        ):
            return column
        return self.quote + column.replace(self.quote, self.quote * 2) + self.quote

    def label(self, label: Label) -> str:
        if isinstance(label, bool):
            return str(label).upper()
        if not isinstance(label, str):
            return repr(label)
        if self.backslash_escapes:
            return "'" + re.sub(r"[\\'$]", lambda char: f"\\u{ord(char[0]):04x}", label) + "'"
        return "'" + label.replace("'", "''") + "'"


DIALECTS = {
    "standard": Dialect(),
    "spark": Dialect("`", "GREATEST", backslash_escapes=True),
    "duckdb": Dialect(greatest="GREATEST"),
    "sqlite": Dialect("`", "MAX"),  # it takes a misspelt "name" for a string
}


@dataclass(frozen=True)
class SqlWriter:
    dialect: Dialect
    labels: list[str]  # SQL, as are the rest
    columns: list[str]
    cells: list[str]  # each class's probability

    @staticmethod
    def of(classes: Classes, columns: Sequence[str], dialect: str) -> "SqlWriter":
        if dialect not in DIALECTS:
            raise OptionError(
                f"There is no dialect '{dialect}'.{suggestion(dialect, DIALECTS)} "
                f"The dialects are: {listing(DIALECTS)}."
            )
        if len(columns) != len(classes) and (len(columns), len(classes)) != (1, 2):
            raise OptionError(
                f"The rule is for {len(classes)} classes, but {len(columns)} columns were named. "
                "Name one for each class, in order; or for two classes, the one score."
            )
        sql = DIALECTS[dialect]
        cells = names = list(map(sql.name, columns))
        if len(names) == 1:
            cells = [f"(1e0 - {names[0]})", names[0]][:: 1 if classes.scored else -1]
        return SqlWriter(sql, list(map(sql.label, classes.labels)), names, cells)

    def rule(
        self,
        mixtures: Sequence[Mixture],
        groups: Sequence[Label],
        draw: str | None,
        group: str | None,
    ) -> str:
        needed, drawn = list(self.columns), ""
        if any(len(mixture.atoms) > 1 for mixture in mixtures):
            if draw is None:
                raise OptionError(
                    "This rule is a mixture, so it needs draw= (--draw): the name of a column that "
                    "has a uniform number in [0, 1) for each row."
                )
            needed.append(drawn := self.dialect.name(draw))
        self._refuse_huge([atom for mixture in mixtures for atom in mixture.atoms])
        decisions = [self._mixture(mixture, drawn) for mixture in mixtures]
        if groups:
            if group is None:
                raise OptionError(
                    "This rule differs by group, so it needs group=: a column's name."
                )
            cases = zip(map(self.dialect.label, groups), decisions, strict=True)
            branches = " ".join(f"WHEN {label} THEN {decision}" for label, decision in cases)
            decisions = [f"CASE {self.dialect.name(group)} {branches} END"]
        is_null = _balanced([f"{name} IS NULL" for name in needed], "OR")
        return f"CASE WHEN {is_null} THEN NULL ELSE {decisions[0]} END"

    def _mixture(self, mixture: Mixture, draw: str) -> str:
        tests = [f"{draw} < {_number(cut)}" for cut in mixture.cuts.tolist()]
        return _first_of(tests, list(map(self._atom, mixture.atoms)))

    def _atom(self, atom: Atom) -> str:
        if isinstance(atom, Threshold):
            score = self.cells[atom.scored]
            labels = [self.labels[atom.scored], self.labels[1 - atom.scored]]
            return _first_of([f"{score} >= {_number(atom.value)}"], labels)
        if isinstance(atom, ClassWeights):
            gains = self._products(atom.weights)
            for index, offset in enumerate(atom.offsets):
                gains[index] += f" + {_number(offset)}"
        else:
            columns = zip(*atom.loss, strict=True)
            gains = [f"-({' + '.join(self._products(losses))})" for losses in columns]
        if self.dialect.greatest is None:
            beats_the_rest = (
                _balanced([f"{gain} >= {other}" for other in gains[index + 1 :]], "AND")
                for index, gain in enumerate(gains[:-1])
            )
            return _first_of(list(beats_the_rest), self.labels)
        cases = " ".join(f"WHEN {g} THEN {c}" for g, c in zip(gains, self.labels, strict=True))
        return f"CASE {self._greatest(gains)} {cases} END"

    def _products(self, factors: Sequence[float]) -> list[str]:
        return [f"{cell} * {_number(x)}" for cell, x in zip(self.cells, factors, strict=True)]

    def _greatest(self, values: list[str]) -> str:
        if len(values) > 100:  # SQLite's functions take at most 127 arguments
            values = [self._greatest(values[::2]), self._greatest(values[1::2])]
        return f"{self.dialect.greatest}({', '.join(values)})"

    def _refuse_huge(self, atoms: list[Atom]) -> None:
        count = len(self.cells)
        terms = sum(1 if isinstance(atom, Threshold | ClassWeights) else count for atom in atoms)
        if 35 * terms * count * (2 if self.dialect.greatest else count) > _MOST_CHARACTERS:
            raise OptionError(
                f"As SQL this rule would be over {_MOST_CHARACTERS:,} characters long. Name a "
                "dialect other than standard, which is shorter, or apply the rule with transform."
            )


def _number(value: float) -> str:
    """With an exponent, which makes it a double in every engine, and not a decimal."""
    text = repr(float(value))
    return text if "e" in text else f"{text}e0"


def _first_of(tests: list[str], results: list[str]) -> str:
    cases = "".join(f"WHEN {t} THEN {r} " for t, r in zip(tests, results, strict=False))
    return f"CASE {cases}ELSE {results[-1]} END" if tests else results[-1]


def _balanced(tests: list[str], joiner: str) -> str:
    """Engines limit how deep an expression may be, and a long chain is deep."""
    if len(tests) <= 16:
        return f" {joiner} ".join(tests)
    half = len(tests) // 2
    return f"({_balanced(tests[:half], joiner)}) {joiner} ({_balanced(tests[half:], joiner)})"
