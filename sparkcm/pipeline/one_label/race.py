"""Which learners are fitted in full. A trial on some of the rows drops a clear loser."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pyarrow as pa

from sparkcm.core.notices import Notice
from sparkcm.engines.local.engine import LocalEngine
from sparkcm.learners.average import Weighing
from sparkcm.learners.catalogue import LEARNERS
from sparkcm.learners.lightgbm_fit import most_rows
from sparkcm.learners.residual_screen import misses_something
from sparkcm.learners.scorer import PlainScorer
from sparkcm.learners.training import NARROW, Judge, Recipe, TrainingRows, first_between
from sparkcm.learners.tree_columns import TreeColumns, column_count
from sparkcm.options.spec import Spec
from sparkcm.pipeline.steps.learners import runnable, without_lightgbm
from sparkcm.pipeline.steps.schedule import Schedule
from sparkcm.table.columns import CLASS, FEATURES, WEIGHT

_SCREENED_FROM, _PILOT_ROWS, _JUDGED_ROWS = 40_000, 20_000, 5_000
_MOST_SPARSE_COLUMNS, _MOST_COLUMNS_BY_OUTPUTS, _FEWEST_ROWS = 1_000, 20_000, 100
_CLEARLY = 3  # standard errors
_WORTH_A_HINT = 0.01  # of the metric's value


@dataclass(frozen=True)
class Entrants:
    recipes: list[Recipe]  # the simplest first
    schedule: Schedule
    notices: list[Notice]


def entrants(spec: Spec, training: TrainingRows, schedule: Schedule, judge: Judge) -> Entrants:
    """Prepare the learners that the options ask for, or else those that the rows call for."""
    learners, notices = runnable(spec, training)
    is_open = spec.learner is None and spec.classifier is None and spec.reg_param is None
    may_add_trees = is_open and spec.solver != "weighted_refit" and _suit_trees(training)
    recipes = [each.prepare(training, schedule.learning_share, judge, spec) for each in learners]
    race = _Race(spec, training, schedule.learning_share, judge, recipes[0])
    if may_add_trees and training.rows.engine.has_own_solver:
        notices += race.on_pilot().hints()
    elif may_add_trees and (training.count < _SCREENED_FROM or race.trees_may_help):
        notices += (missing := without_lightgbm())
        recipes = recipes if missing else race.survivors(race.trees())
    elif len(recipes) > 1:
        recipes = race.survivors(recipes[1])
    if any(each.trial and each.trial.is_dear for each in recipes):
        schedule = schedule.for_dear_fits(spec, training)
    return Entrants(recipes, schedule, notices)


def _suit_trees(training: TrainingRows) -> bool:
    """Tell whether trees are worth a trial. On words, they are slower and worse."""
    columns, first_ngram = column_count(training), training.kinds.first_ngram
    if first_ngram is not None:
        columns -= training.width - first_ngram
    if not columns or (training.is_sparse and columns > _MOST_SPARSE_COLUMNS):
        return False
    columns += 0 if first_ngram is None else _MOST_SPARSE_COLUMNS
    is_narrow = columns * training.outputs <= _MOST_COLUMNS_BY_OUTPUTS
    return is_narrow and min(training.count, most_rows(training)) >= _FEWEST_ROWS


@dataclass(frozen=True, eq=False)
class _Race:
    """Logistic regression against trees, on the rows that the trees' trial holds out."""

    spec: Spec
    training: TrainingRows
    share: float
    judge: Judge
    logistic: Recipe

    def on_pilot(self) -> "_Race":
        most = min(self.training.driver_rows, _PILOT_ROWS)
        return replace(self, training=replace(self.training, driver_rows=most))

    def trees(self) -> Recipe:
        return LEARNERS["lightgbm"].prepare(self.training, self.share, self.judge, self.spec)

    @property
    def trees_may_help(self) -> bool:
        """Whether to import LightGBM, which takes as long as a whole linear run."""
        if column_count(self.training) > NARROW or not len(rows := self._learning):
            return True
        vectors, labels = rows[FEATURES].combine_chunks(), rows[CLASS].to_numpy()
        columns, _ = TreeColumns.of(self.training, self.share)
        probabilities, weights = self._scorer.probabilities(vectors), rows[WEIGHT].to_numpy()
        return misses_something(columns.matrix(vectors), probabilities, labels, weights)

    def survivors(self, trees: Recipe) -> list[Recipe]:
        """Return both, unless one is clearly worse and adds nothing to an average."""
        weighing = self._weighed(trees)
        if weighing and weighing.best_share in (0, 1) and abs(weighing.lead(1)) > _CLEARLY:
            return [trees if weighing.best_share else self.logistic]
        return [self.logistic, trees]

    def hints(self) -> list[Notice]:
        """Say so if trees, which Spark does not fit unasked, would clearly do better."""
        if not self.trees_may_help or without_lightgbm():
            return []
        weighing = self._weighed(trees := self.trees())
        if weighing is None or weighing.lead(1) < _CLEARLY:
            return []
        assert trees.trial is not None
        rows = self._held_out
        truth = rows[CLASS].to_numpy(), rows[WEIGHT].to_numpy()
        simple, better = (
            self.judge.merit(each.probabilities(rows[FEATURES].combine_chunks()), *truth)
            for each in (self._scorer, trees.trial.scorer)
        )
        if better - simple < _WORTH_A_HINT * abs(simple):
            return []
        message = (
            f"On {len(rows):,} held-out rows, boosted trees get {self.judge.name} "
            f"{abs(better):.3g}, and logistic regression {abs(simple):.3g}. To use them, pass "
            "--learner auto (learner='auto')."
        )
        return [Notice("trees_do_better", message)]

    def _weighed(self, trees: Recipe) -> Weighing | None:
        if trees.trial is None:
            return None
        rows = LocalEngine().rows_of(self._held_out)
        return Weighing.of([rows], [self._scorer], [trees.trial.scorer], trees.class_weights)

    @cached_property
    def _scorer(self) -> PlainScorer:
        rows = LocalEngine().rows_of(self._learning)
        scorer = self.logistic.fit(rows, self.logistic.class_weights)
        assert isinstance(scorer, PlainScorer)
        return scorer

    @cached_property
    def _learning(self) -> pa.Table:
        """Enough rows that logistic regression does about as well as it will on all."""
        training = self.training
        wanted = int(np.clip(20 * training.width * training.outputs, _SCREENED_FROM, 2**31))
        low, _ = training.stopping_range(self.share)
        return first_between(training, 0, low, min(wanted, most_rows(training)))

    @cached_property
    def _held_out(self) -> pa.Table:
        most = min(_JUDGED_ROWS, most_rows(self.training))
        return first_between(self.training, *self.training.stopping_range(self.share), most)
