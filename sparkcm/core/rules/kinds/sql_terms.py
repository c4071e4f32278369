"""The pieces of SQL from which an atom builds its expression."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from sparkcm.core.rules.kinds.dialects import Dialect


def _unnamed(expression: str) -> str:
    return expression


@dataclass(frozen=True)
class SqlTerms:
    """Each string is an SQL expression."""

    dialect: Dialect
    scores: Sequence[str]  # for each class
    inputs: Sequence[str]  # the rows of a loss matrix: the scores, or `pricing.products`
    results: Sequence[str]  # for each action
    is_priced: bool = False
    named: Callable[[str], str] = _unnamed  # may put a value that is used often in a column

    def best_of(self, gains: Sequence[str]) -> str:
        """Give the result of the action with the greatest gain; of equals, the first."""
        results = self.results[: len(gains)]
        if self.dialect.greatest is None or (self.is_priced and len(gains) <= 3):
            return first_of(_beats(gains), results)
        cases = " ".join(f"WHEN {x} THEN {y}" for x, y in zip(gains, results, strict=True))
        return f"CASE {self.named(self.greatest(gains))} {cases} END"

    def greatest(self, values: Sequence[str]) -> str:
        """Give the greatest of the values."""
        if self.dialect.greatest is None:
            return first_of(_beats(values), values)
        if len(values) > 100:  # SQLite's functions take at most 127 arguments
            values = [self.greatest(values[::2]), self.greatest(values[1::2])]
        return f"{self.dialect.greatest}({', '.join(values)})"


def first_of(tests: Sequence[str], results: Sequence[str]) -> str:
    """Give the result of the first test that holds, or else the last result."""
    cases = "".join(f"WHEN {t} THEN {r} " for t, r in zip(tests, results, strict=False))
    return f"CASE {cases}ELSE {results[-1]} END" if tests else results[-1]


def balanced(parts: Sequence[str], joiner: str) -> str:
    """Join the parts as a balanced tree, since engines limit how deep an expression may be."""
    if len(parts) <= 16:
        return f" {joiner} ".join(parts)
    half = len(parts) // 2
    return f"({balanced(parts[:half], joiner)}) {joiner} ({balanced(parts[half:], joiner)})"


def _beats(gains: Sequence[str]) -> list[str]:
    """Test, for each gain but the last, whether it is at least as great as all after it."""
    return [
        balanced([f"{gain} >= {other}" for other in gains[index + 1 :]], "AND")
        for index, gain in enumerate(gains[:-1])
    ]
