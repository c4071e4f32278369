"""Each recipe that contends is tuned on rows that it never saw, and the best by the metric wins."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
from pyspark.sql import functions as F
from scipy.special import expit, logit

from sparkcm.core.errors import DataError, InfeasibleError, listing
from sparkcm.core.goal import Goal
from sparkcm.core.labels import refuse_one_class, spelt
from sparkcm.core.progress import Clock
from sparkcm.core.resampling import Outcomes, intervals
from sparkcm.core.tuning import Tuned, tune_scores
from sparkcm.engine.groups import GroupInput
from sparkcm.engine.passes import Passes
from sparkcm.engine.scores import ScoredRows, SparkScores
from sparkcm.engine.sql import pick
from sparkcm.learners.schedule import Schedule
from sparkcm.learners.training import Recipe, Scorer
from sparkcm.ml.examples import Examples

_REFITS = 9


@dataclass(frozen=True, eq=False)
class Entry:
    recipe: Recipe
    scorer: Scorer | None  # None: it is yet to be fitted on all rows
    scores: SparkScores
    tuned: Tuned

    @property
    def merit(self) -> float:
        return float(self.tuned.metric.merit(self.tuned.counts))

    @property
    def value(self) -> float:
        return float(self.tuned.metric(self.tuned.counts))

    def standard_error(self, seed: int) -> float:
        outcomes = Outcomes.of_matrix(self.tuned.counts, self.scores.census.typical_weights)
        (low, high), _ = intervals(self.tuned.metric, outcomes, seed)
        return (high - low) / 3.92


@dataclass(frozen=True, eq=False)
class Contest:
    examples: Examples
    schedule: Schedule
    goal: Goal
    driver_rows: int
    passes: Passes  # those of tuning alone
    clock: Clock

    def run(self, recipes: Sequence[Recipe]) -> list[Entry]:
        """Those that meet the constraints, the winner first.

        The first recipe is the simplest, and wins unless another is a standard error better.
        """
        ranked: list[tuple[float, Entry]] = []
        refusals, goal = [], self.goal
        if goal.confidence is not None:  # whichever wins, its bounds must hold
            goal = replace(goal, confidence=1 - (1 - goal.confidence) / len(recipes))
        for recipe in recipes:
            for variant, cut in self._variants(recipe):
                try:
                    entry = self._enter(variant, replace(goal, cut=cut))
                except InfeasibleError as error:
                    refusals.append(error)
                    continue
                handicap = 0 if recipe is recipes[0] else entry.standard_error(goal.seed)
                ranked.append((entry.merit - handicap, entry))
        if not ranked:
            raise refusals[-1]
        return [entry for _, entry in sorted(ranked, key=lambda pair: -pair[0])]

    def _variants(self, recipe: Recipe) -> Iterator[tuple[Recipe, float | None]]:
        """For `weighted_refit`: positives weigh 1 − δ and negatives δ, and the sign decides.

        A scorer undoes its class weights, after which that sign is a threshold at δ.
        """
        if self.goal.solver != "weighted_refit":
            yield recipe, None
            return
        rows, scored = self.examples.rows, self.examples.classes.scored
        odds = float(logit(rows.census.priors[scored]))
        for cut in expit(np.linspace(min(odds, 0) - 0.7, max(odds, 0) + 0.7, _REFITS)).tolist():
            weights = rows.scaled(np.array([cut, 1 - cut] if scored else [1 - cut, cut]))
            summary = recipe.summary.replace(", balanced class weights", "")
            summary += f", positives weighted {1 - cut:.3g} to {cut:.3g}"
            yield replace(recipe, class_weights=weights, summary=summary), cut

    def _enter(self, recipe: Recipe, goal: Goal) -> Entry:
        examples, rows, classes = self.examples, self.examples.rows, self.examples.classes
        with self.clock.stage("learn", f"Fitting {recipe.summary}"):
            scored, scorer = self.schedule.tuning_rows(recipe, rows)
        with self.clock.stage("score", "Scoring the tuning rows"):
            labels = F.expr(pick(classes.labels, "y")).alias("label")
            scored = rows.passes.keep(
                scored.select(labels, "p", "w", *["g"] * bool(examples.group))
            )
            if not scored.count():
                raise DataError("No row is left to tune on. Add rows, or raise holdout.")
        with self.clock.stage("tune", "Tuning the rule"):
            group = examples.group and GroupInput.of(scored, "g", (), skip=False)
            weight = "w" if rows.census.is_weighted else None
            source = ScoredRows.of(scored, "label", ["p"], weight, self.passes, group)
            scores = source.against(classes, False, self.driver_rows, goal.seed)
            refuse_one_class(scores.census.present(classes), "the rows held out for tuning")
            if goal.per_group and (absent := sorted(set(examples.groups) - set(scores.groups))):
                raise DataError(
                    f"No row held out for tuning is of group {listing(map(spelt, absent))}, so it "
                    "would have no rule. Merge small groups, or set folds."
                )
            return Entry(recipe, scorer, scores, tune_scores(scores, goal, True, trusted=True))
