"""A model's own scores in SQL, as a probability for each class. It follows `ScoreForm`."""

from dataclasses import dataclass

from sparkcm.core.errors import OptionError
from sparkcm.core.inputs.score_arrays import MAX_PROBABILITY
from sparkcm.core.inputs.score_form import UNNAMED_SHARE
from sparkcm.core.rules.kinds.dialects import Dialect, number
from sparkcm.core.rules.kinds.sql_terms import SqlTerms, balanced
from sparkcm.core.rules.policy import Policy

MOST_CHARACTERS, _MOST_TERMS = 5_000_000, 200_000


@dataclass(frozen=True)
class ScoresInSql:
    """Each string is SQL."""

    probabilities: list[str]  # for each class; or the one score of ordered classes
    checks: list[str]  # all of which a valid row passes

    @staticmethod
    def of(policy: Policy, sql: Dialect, columns: list[str], labels: str | None) -> "ScoresInSql":
        """Read quoted columns: one for each class, or those of scores that carry names."""
        form, count = policy.form, len(policy.classes)
        if is_named(policy, len(columns), labels is not None):
            given, checks = _by_name(policy, sql, columns[0], labels)
        else:
            is_free = form.logits or len(columns) == 1
            given = list(map(sql.double, columns))
            checks = list(map(is_finite if is_free else _is_probability, columns))
        if form.logits:
            given = _softmax(given, sql)
        if form.other is not None:
            given = _with_other(given, form.other, count, sql)
        if len(given) == 1 and count == 2:
            given = [f"(1e0 - {given[0]})", given[0]][:: 1 if policy.classes.scored else -1]
        return ScoresInSql(given, checks)


def is_named(policy: Policy, columns: int, has_labels: bool) -> bool:
    return columns == 1 and (has_labels or policy.form.layout is not None)


def is_finite(name: str) -> str:
    return f"{name} BETWEEN -1e308 AND 1e308"


def _is_probability(name: str) -> str:
    """Test the range. NULL and NaN fail too, whether a database sorts NaN last or not at all."""
    return f"{name} BETWEEN 0 AND {number(MAX_PROBABILITY)}"


def _by_name(
    policy: Policy, sql: Dialect, scores: str, labels: str | None
) -> tuple[list[str], list[str]]:
    form, classes, layout = policy.form, policy.classes, policy.form.layout or "label"
    if labels is None and layout in ("lists", "label"):  # both are fields of one struct
        ending = "s" * (layout == "lists")
        labels, scores = (sql.look_up("struct", scores, "", x + ending) for x in ("label", "score"))
    elif labels is not None and layout not in ("lists", "label"):
        raise OptionError("This rule's scores carry their own names. Leave score_labels out.")
    names = list(map(classes.name, range(len(classes))))
    if layout == "label":
        assert labels is not None
        tests, scores = [sql.equals(labels, name) for name in names], sql.double(scores)
        rest = f"(1e0 - {scores}) / {len(names) - 1 - (form.other is not None)}"
        most = f"{number(UNNAMED_SHARE)} * {scores}"
        rest = f"CASE WHEN {scores} > 1 THEN 0e0 WHEN {rest} < {most} THEN {rest} ELSE {most} END"
        given = [
            f"CASE WHEN {test} THEN {scores} ELSE {'0e0' if at == form.other else rest} END"
            for at, test in enumerate(tests)
        ]
        return given, [_is_probability(scores), f"({balanced(tests, 'OR')})"]
    ways = [
        "optional" if (layout, at) == ("struct", form.other) else layout for at in range(len(names))
    ]
    found = [sql.look_up(way, scores, labels or "", x) for way, x in zip(ways, names, strict=True)]
    given = [f"COALESCE({each}, {'-1e300' if form.logits else '0e0'})" for each in found]
    has_any = balanced([f"{each} IS NOT NULL" for each in found], "OR")
    return given, [f"({has_any})", *map(is_finite if form.logits else _is_probability, given)]


def _softmax(margins: list[str], sql: Dialect) -> list[str]:
    """Each class has its own sum, so that no expression needs the greatest margin."""
    if len(margins) == 1:
        return [f"(1e0 / (1e0 + {sql.exp(f'-({margins[0]})')}))"]
    if len(margins) ** 2 > _MOST_TERMS:
        raise too_long()
    sums = (balanced([sql.exp(f"{each} - {own}") for each in margins], "+") for own in margins)
    return [f"(1e0 / ({each}))" for each in sums]


def _with_other(given: list[str], other: int, count: int, sql: Dialect) -> list[str]:
    rest = [each for at, each in enumerate(given) if at != other or len(given) < count]
    if not sql.greatest and sum(map(len, rest)) * count**2 > 10 * _MOST_TERMS:
        raise too_long()
    terms = SqlTerms(sql, (), (), ())
    top = terms.greatest(rest)
    score = f"(1e0 - {top}) / {count}"
    if len(given) == count:
        own = given[other]
        score = f"CASE WHEN {own} > {top} AND {own} > {score} THEN {own} ELSE {score} END"
    return [*rest[:other], f"({score})", *rest[other:]]


def too_long() -> OptionError:
    return OptionError(
        f"As SQL this rule would be over {MOST_CHARACTERS:,} characters long. Name a "
        "dialect other than standard, which is shorter, or apply the rule with transform."
    )
