"""Each recipe is tuned on rows that it never saw, and the best by the metric is chosen."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pyarrow as pa

from sparkcm.core.arrays import divide
from sparkcm.core.errors import DataError, InfeasibleError, listing
from sparkcm.core.labels import Classes, refuse_one_class, spelt
from sparkcm.core.problem.goal import Goal
from sparkcm.core.reports.evaluation import Evaluation
from sparkcm.core.reports.figure import measure
from sparkcm.core.runtime.progress import Clock
from sparkcm.core.scores.sampling import Sampling
from sparkcm.core.search.tuning import Tuned, tune_scores
from sparkcm.learners.average import AverageScorer, Weighing, averaged
from sparkcm.learners.scorer import Scorer
from sparkcm.learners.training import Recipe, weighted
from sparkcm.pipeline.one_label.examples import Examples
from sparkcm.pipeline.steps.scores import Surveyed
from sparkcm.rows import Rows
from sparkcm.table.columns import AMOUNTS, CLASS, GROUP, ID, LABEL, SCORES, WEIGHT, with_columns
from sparkcm.table.survey import Origins

_REFITS = 9


@dataclass(frozen=True, eq=False)
class Candidate:
    recipe: Recipe
    scorer: Scorer | None  # None: it is yet to be fitted on all rows
    tuned: Tuned
    tune: Callable[[Goal], Tuned]  # on the same rows, for other constraints
    passes: int
    rows: Rows  # the tuning rows, with their scores

    @property
    def merit(self) -> float:
        return float(self.tuned.metric.merit(self.tuned.counts))

    @property
    def value(self) -> float:
        return float(self.tuned.metric(self.tuned.counts))

    def standard_error(self, seed: int) -> float:
        (measured,) = measure(
            [Evaluation.of_tuning(self.tuned, seed).figure(self.tuned.metric)], seed
        )
        low, high = measured.interval() or (0, 0)
        return (high - low) / 3.92


@dataclass(frozen=True, eq=False)
class _Contender:
    recipe: Recipe
    scorers: list[Scorer]  # one for each part of the held-out rows
    cut: float | None = None
    final: Scorer | None = None
    is_doubted: bool = False  # it is then chosen only if it is a standard error better


@dataclass(frozen=True, eq=False)
class ModelSelection:
    examples: Examples
    goal: Goal
    origins: Origins
    sampling: Sampling
    clock: Clock

    def run(self, recipes: Sequence[Recipe]) -> list[Candidate]:
        """Return the candidates that meet the constraints, the best first."""
        ranked: list[tuple[float, Candidate]] = []
        refusals, goal = [], self.goal
        if goal.confidence is not None:  # whichever is chosen, its bounds must hold
            goal = replace(goal, confidence=1 - (1 - goal.confidence) / len(recipes))
        for each in self._contenders(recipes):
            try:
                candidate = self._tuned(each, replace(goal, cut=each.cut))
            except InfeasibleError as error:
                refusals.append(error)
                continue
            handicap = candidate.standard_error(goal.seed) if each.is_doubted else 0
            ranked.append((candidate.merit - handicap, candidate))
        if not ranked:
            raise refusals[-1]
        return [candidate for _, candidate in sorted(ranked, key=lambda pair: -pair[0])]

    def _contenders(self, recipes: Sequence[Recipe]) -> list[_Contender]:
        """Fit each recipe. The first recipe is the simplest, and any other is doubted."""
        contenders, schedule, training = [], self.examples.schedule, self.examples.training
        for recipe in recipes:
            for variant, cut in self._variants(recipe):
                with self.clock.stage("learn", f"Fitting {variant.summary}"):
                    scorers = schedule.fit(variant, training, len(recipes) == 1 and cut is None)
                final = scorers.pop(0) if len(scorers) > len(schedule.ranges) else None
                final = final if schedule.learning_share == 1 else scorers[0]
                contenders.append(
                    _Contender(variant, scorers, cut, final, recipe is not recipes[0])
                )
        # A bound with confidence holds only if the tuning rows had no say in the scores.
        may_average = self.goal.confidence is None and not recipes[-1].needs_jvm
        if may_average and len(contenders) == len(recipes) == 2:
            return self._averaged(*contenders)
        return contenders

    def _averaged(self, first: _Contender, second: _Contender) -> list[_Contender]:
        """Return the first, and the second or an average with it.

        Log loss is far less noisy than a tuned metric, so the loser by it is the one in doubt.
        """
        folds = self.examples.schedule.held_out(second.recipe, self.examples.training)
        with self.clock.stage("score", "Weighing the learners"):
            weights, factors = second.recipe.class_weights, second.recipe.prior_factors
            if factors is not None:  # the scorers' probabilities are those under the priors
                folds, weights = (
                    [weighted(each, factors) for each in folds],
                    divide(weights, factors),
                )
            weighing = Weighing.of(folds, first.scorers, second.scorers, weights)
        if 0 < (share := weighing.best_share) < 1:
            pairs = zip(first.scorers, second.scorers, strict=True)
            scorers: list[Scorer] = [AverageScorer.of(*pair, share) for pair in pairs]
            final = scorers[0] if first.final else None
            second = _Contender(averaged(first.recipe, second.recipe, share), scorers, final=final)
        if weighing.lead(share) > 1:
            return [replace(first, is_doubted=True), replace(second, is_doubted=False)]
        return [first, replace(second, is_doubted=True)]

    def _variants(self, recipe: Recipe) -> Iterator[tuple[Recipe, float | None]]:
        """Yield `weighted_refit`'s recipes, in which positives weigh 1 − δ and negatives δ.

        A scorer undoes its class weights, after which that sign is a threshold at δ.
        """
        if self.goal.solver != "weighted_refit":
            yield recipe, None
            return
        training, scored = self.examples.training, self.examples.classes.scored
        prior = training.class_counts.priors[scored]
        odds = float(np.log(prior / (1 - prior)))
        for margin in np.linspace(min(odds, 0) - 0.7, max(odds, 0) + 0.7, _REFITS):
            cut = float(1 / (1 + np.exp(-margin)))
            weights = training.scaled(np.array([cut, 1 - cut] if scored else [1 - cut, cut]))
            summary = recipe.summary.replace(", balanced class weights", "")
            summary += f", positives weighted {1 - cut:.3g} to {cut:.3g}"
            yield replace(recipe, class_weights=weights, summary=summary, trial=None), cut

    def _tuned(self, contender: _Contender, goal: Goal) -> Candidate:
        recipe, scorers = contender.recipe, contender.scorers
        examples, training, classes = self.examples, self.examples.training, self.examples.classes
        with self.clock.stage("score", "Scoring the tuning rows"):
            rows = examples.schedule.tuning_rows(recipe, scorers, training)
            rows = rows.map(partial(_labelled, classes, training.class_counts.is_weighted)).cache()
            if rows.is_empty():
                raise DataError("No row is left to tune on. Add rows, or raise holdout.")
        with self.clock.stage("tune", "Tuning the rule"):
            group = self.origins.group if examples.groups else None
            surveyed = Surveyed.of(rows.scored(None, self.origins), group, skip=False)
            scores = surveyed.scores(classes, self.sampling)
            refuse_one_class(scores.class_counts.present(classes), "the rows held out for tuning")
            if goal.per_group and (absent := sorted(set(examples.groups) - set(scores.groups))):
                raise DataError(
                    f"No row held out for tuning is of group {listing(map(spelt, absent))}, so it "
                    "would have no rule. Merge small groups, or set folds."
                )
            tuned = tune_scores(scores, goal, order_given=True, trusted=True)

        def tune(other: Goal) -> Tuned:
            return tune_scores(scores, replace(goal, constraints=other.constraints), True, True)

        return Candidate(recipe, contender.final, tuned, tune, surveyed.rows.passes, rows)


def _labelled(classes: Classes, is_weighted: bool, batch: pa.RecordBatch) -> pa.RecordBatch:
    wanted = SCORES, GROUP, ID, AMOUNTS, *([WEIGHT] if is_weighted else [])
    kept = batch.select([name for name in wanted if name in batch.schema.names])
    return with_columns(kept, {LABEL: pa.array(classes.labels).take(batch[CLASS])})
