"""The one SQL writer. It gives a rule as an expression, for other databases and for Spark."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

from sparkcm.core.errors import OptionError, counted, listing
from sparkcm.core.inputs.cost_tables import REVIEW_NAME
from sparkcm.core.inputs.groups import parts_of
from sparkcm.core.labels import Label, refuse_commas, spelt
from sparkcm.core.rules.kinds.base import Atom
from sparkcm.core.rules.kinds.dialects import Dialect, number
from sparkcm.core.rules.kinds.sql_terms import SqlTerms, balanced, first_of
from sparkcm.core.rules.policy import Policy
from sparkcm.core.rules.pricing import Calibration, Interpolated
from sparkcm.core.rules.score_sql import MOST_CHARACTERS, ScoresInSql, is_finite, is_named, too_long

OUTPUTS = ("prediction", "review", "gain", "decision")


@dataclass(frozen=True)
class SqlWriter:
    """The writer gives a rule over the named columns. Each of its strings is SQL."""

    dialect: Dialect
    policy: Policy
    scores: ScoresInSql

    @staticmethod
    def of(
        policy: Policy, columns: Sequence[str], dialect: str, labels: str | None = None
    ) -> "SqlWriter":
        """Check that the columns fit the rule, and quote their names."""
        sql, size = Dialect.named(dialect), counted(len(policy.classes), policy.classes.noun)
        if not (is_named(policy, len(columns), bool(labels)) or policy.takes(len(columns))):
            way_out = "Name one for each, in order; or for two classes, the one score."
            raise OptionError(
                f"The rule is for {size}, but {len(columns)} columns were named. "
                + ("Name the one score that it cuts." if policy.is_ordered else way_out)
            )
        if labels and len(columns) > 1:
            raise OptionError("score_labels goes with one column of scores. Name just that one.")
        quoted = list(map(sql.name, columns)), sql.name(labels) if labels else None
        return SqlWriter(sql, policy, ScoresInSql.of(policy, sql, *quoted))

    def output(self, output: str, draw: str | None, group: str | Sequence[str] | None) -> str:
        """Give one of `OUTPUTS`, which is NULL for a row that Python would refuse."""
        policy = self.policy
        checks = [*self.scores.checks, *map(is_finite, self._amounts)]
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
            if output == "prediction":
                value = self._rule(policy.automatic, self._labels(), drawn, group)
            elif output == "decision":
                value = self._decision(drawn, group)
            elif policy.reviews:
                value = self._is_reviewed(drawn, group)
            else:
                value = "FALSE"
        if len(value) > MOST_CHARACTERS:
            raise too_long()
        return f"CASE WHEN {balanced(checks, 'AND')} THEN {value} END"

    def terms(self, results: Sequence[str]) -> SqlTerms:
        """Return the pieces that an atom builds on, with this result for each action."""
        pricing = self.policy.pricing
        calibration = pricing.calibration if pricing else None
        known = self._probabilities(calibration) if calibration else self._scores
        inputs = [*known, *(f"{x} * {amount}" for amount in self._amounts for x in known)]
        return SqlTerms(self.dialect, self._scores, inputs, results, pricing is not None)

    def _is_reviewed(self, draw: str, group: str | Sequence[str] | None) -> str:
        results = ["FALSE"] * len(self.policy.decisions) + ["TRUE"]
        return self._rule(self.policy, results, draw, group)

    def _decision(self, draw: str, group: str | Sequence[str] | None) -> str:
        policy, review = self.policy, self.dialect.label(REVIEW_NAME)
        if policy.has_sets:
            labels = self._rule(policy.automatic, self._labels(), draw, group)
            return first_of(
                [self._is_reviewed(draw, group)] if policy.reviews else [], [review, labels]
            )
        names = map(policy.decisions.name, range(len(policy.decisions)))
        return self._rule(policy, [*map(self.dialect.label, names), review], draw, group)

    def _labels(self) -> list[str]:
        labels = self.policy.decisions.labels
        if not self.policy.has_sets:
            return list(map(self.dialect.label, labels))
        refuse_commas(labels, "Use JSON, predict or transform.")
        return [self.dialect.label(f",{spelt(each)}") for each in labels]

    def _rule(
        self, policy: Policy, results: list[str], draw: str, group: str | Sequence[str] | None
    ) -> str:
        self._refuse_huge([atom for mixture in policy.mixtures for atom in mixture.atoms])
        terms = self.terms(results)
        decisions = [
            first_of(
                [f"{draw} < {number(cut)}" for cut in mixture.cuts.tolist()],
                [atom.to_sql(terms) for atom in mixture.atoms],
            )
            for mixture in policy.mixtures
        ]
        if not policy.groups:
            return decisions[0]
        if group is None:
            raise OptionError("This rule differs by group, so it needs group=: a column's name.")
        names = list(map(self.dialect.name, [group] if isinstance(group, str) else group))
        return self._by_group(names, policy.groups, decisions)

    def _gain(self) -> str:
        pricing, classes, terms = self.policy.pricing, self.policy.decisions, self.terms([])
        if pricing is None or not (pricing.reviews or len(classes) == 2):
            raise OptionError(
                "Only a rule with review, or one for two classes with amounts, has a gain in SQL. "
                "To rank the rows of another, order them by the score."
            )
        self._refuse_huge([pricing.stakes])
        losses = pricing.stakes.losses_in_sql(terms)
        if pricing.reviews:
            *gains, review = (f"-({each})" for each in losses)
            gain = f"({review} - {terms.greatest(gains)})"
        else:
            gain = f"(({losses[1 - classes.scored]}) - ({losses[classes.scored]}))"
        if pricing.calibration is None or isinstance(pricing.calibration, Interpolated):
            return gain
        return f"{gain} / ({' + '.join(self._probabilities(pricing.calibration))})"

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
            subject, tests = "", [" AND ".join(map(self.dialect.equals, names, x)) for x in parts]
        cases = (f"WHEN {test} THEN {each}" for test, each in zip(tests, results, strict=True))
        return f"CASE {subject}{' '.join(cases)} END"

    @property
    def _scores(self) -> list[str]:
        return self.scores.probabilities

    @cached_property
    def _amounts(self) -> list[str]:
        return [self.dialect.double(self.dialect.name(each)) for each in self.policy.columns]

    def _probabilities(self, calibration: Calibration) -> list[str]:
        """Write the probabilities.

        Of many classes they are not normalised, as no decision needs it.
        """
        if not isinstance(calibration, Interpolated):
            powers = (self.dialect.power(each, calibration.power) for each in self._scores)
            return [f"{x} * {number(y)}" for x, y in zip(powers, calibration.factors, strict=True)]
        score = self._scores[calibration.scored]
        knots = list(zip(calibration.scores, calibration.chances, strict=True))
        lines = [
            f"{number((y1 - y0) / (x1 - x0))} * ({score} - {number(x0)}) + {number(y0)}"
            for (x0, y0), (x1, y1) in pairwise(knots)
        ]
        tests = [f"{score} < {number(x)}" for x, _ in knots]
        positive = first_of(tests, [number(knots[0][1]), *lines, number(knots[-1][1])])
        return [f"(1e0 - {positive})", positive][:: 1 if calibration.scored else -1]

    def _refuse_huge(self, atoms: list[Atom]) -> None:
        repeats = 2 if self.dialect.greatest else len(self._scores)
        each = 25 + max(sum(map(len, self._scores)) // len(self._scores), 10)
        if each * sum(atom.products for atom in atoms) * repeats > MOST_CHARACTERS:
            raise too_long()
