"""Learn the probabilities if need be, and tune the rule, on a table whose schema is settled."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from sparkcm.core.all_rows import kept_on_all_rows
from sparkcm.core.labels import refuse_non_classes, refuse_one_class
from sparkcm.core.notices import Notice
from sparkcm.core.priors import prior_factors
from sparkcm.core.progress import Clock
from sparkcm.core.reports.account import Account
from sparkcm.core.reports.evaluation import Evaluation
from sparkcm.core.scores.class_order import LabelColumn, class_order
from sparkcm.core.scores.sampling import Sampling
from sparkcm.core.scores.source import Scores
from sparkcm.core.tuning import Tuned, tune_scores
from sparkcm.engines.rows import Rows, Table
from sparkcm.learners.scorer import Scorer
from sparkcm.pipeline import reference
from sparkcm.pipeline.all_rows import scores_of_all, without_labels
from sparkcm.pipeline.examples import Examples
from sparkcm.pipeline.explaining import explained
from sparkcm.pipeline.inputs import indexed_by, label_type_name, narrowed
from sparkcm.pipeline.learners import judge_by, learner_of, runnable
from sparkcm.pipeline.model import Model, typed_schema
from sparkcm.pipeline.scores import Surveyed
from sparkcm.pipeline.select import Candidate, ModelSelection
from sparkcm.pipeline.spec import Spec
from sparkcm.pipeline.times import with_times
from sparkcm.table.keys import with_keys
from sparkcm.table.profile import Profile
from sparkcm.table.schema import InputSchema

_REFITTED = Notice(
    "refitted_after_constraints",
    "The constraints were met by out-of-fold scores, and the model was then refitted, so its own "
    "scores may miss them. Set holdout in place of folds.",
)


def fit_typed(table: Table, spec: Spec) -> Model:
    """The stages' fit: the columns are taken as they are."""
    schema, clock = typed_schema(spec.check()), Clock()
    schema = replace(
        schema.for_columns(table.rows.schema.names), id=spec.id_col, amounts=spec.goal.columns()
    )
    table = narrowed(table, schema, time=spec.time_col)
    fitting = Fitting(table, schema, spec, clock)
    if spec.learns:
        rows = table.rows.map(partial(with_keys, schema.inputs, spec.id_col, "."))
        rows = rows.map(partial(with_times, spec.time_col, True)) if spec.time_col else rows
        with clock.stage("read", "Reading the training rows"):
            rows = rows.map(schema.read_labelled).cache()
        model, account = fitting.learn(rows)
    else:
        model, account = fitting.tune()
    return replace(model, report=replace(account, seconds=clock.seconds).report())


@dataclass(frozen=True)
class Fitting:
    table: Table
    schema: InputSchema
    spec: Spec
    clock: Clock
    profiles: Mapping[str, Profile] = field(default_factory=dict)  # of raw feature columns
    possible_rows: float | None = None  # how many different rows those allow

    def tune(self) -> tuple[Model, Account]:
        """On the scores that the schema names."""
        spec, schema, origins = self.spec, self.schema, self.schema.origins
        with self.clock.stage("tune", "Tuning the rule"):
            scored = self.table.rows.scored(schema, origins)
            surveyed = Surveyed.of(scored, origins.group if schema.group else None, spec.skip)
            survey, width = surveyed.survey, surveyed.width
            if len(survey.labels) > width:
                refuse_non_classes(survey.labels, origins.label, survey.rows)
            if len(survey.labels) < 2:
                survey.skipped(spec.skip)
                refuse_one_class(survey.labels, origins.label)
            indexed = indexed_by(self.table, spec.label_col)
            column = LabelColumn(origins.label, survey.labels, indexed)
            classes = class_order(
                column, width, origins.values, spec.classes, schema.scores, may_cut=True
            )
            classes = classes.with_positive(spec.positive_label)
            survey.require_known(classes)
            refuse_one_class(
                survey.class_counts(classes, spec.skip).present(classes), origins.label
            )
            sampling = Sampling(spec.driver_rows(len(classes)), spec.seed)
            scores = surveyed.scores(classes, sampling, is_ordered=width == 1)
            tune = partial(tune_scores, scores, order_given=spec.classes is not None)
            tuned, everyone = tune(spec.goal), None
            if scores.class_counts.skipped:
                typed = self.table.rows.map(schema.read_labelled)
                everyone = scores_of_all([(typed, 1)], tuned.policy, origins)
                tuned = kept_on_all_rows(tuned, everyone, spec.goal, tune)
            return self._fitted(tuned, None, scored.passes, everyone)

    def learn(self, rows: Rows) -> tuple[Model, Account]:
        """From the table's rows as `InputSchema.read_labelled` gives them, with their keys."""
        spec, clock, origins = self.spec, self.clock, self.schema.origins
        with clock.stage("read", "Checking the training rows"):
            indexed = indexed_by(self.table, spec.label_col)
            examples = Examples.of(rows, spec, origins, indexed, self.possible_rows)
        training, classes, schedule = examples.training, examples.classes, examples.schedule
        with clock.stage("learn", "Choosing the learner's settings"):
            judge = judge_by(spec.goal, classes)
            names, left_out = runnable(spec, training)
            learners = (learner_of(name, spec) for name in names)
            recipes = [each(training, schedule.learning_share, judge) for each in learners]
        if spec.priors:
            factors = prior_factors(spec.priors, classes, training.class_counts.weights)
            recipes = [each.under_priors(factors) for each in recipes]
        sampling = Sampling(spec.driver_rows(len(classes)), spec.seed)
        best, *others = ModelSelection(examples, spec.goal, origins, sampling, clock).run(recipes)
        if (scorer := best.scorer) is None:
            with clock.stage("learn", "Fitting on all rows"):
                scorer = best.recipe.fit(training.rows, best.recipe.class_weights)
        best = replace(best, recipe=best.recipe.of_model(scorer))

        tuned, everyone = best.tuned, None
        if training.class_counts.skipped:
            unlabelled = scorer.score_rows(rows.map(partial(without_labels, classes)))
            # They count by the share of the labelled rows that was held out.
            share = tuned.scores.class_counts.rows.sum() / training.class_counts.rows.sum()
            everyone = scores_of_all([(best.rows, 1), (unlabelled, share)], tuned.policy, origins)
            tuned = kept_on_all_rows(tuned, everyone, spec.goal, best.tune)
        model, account = self._fitted(tuned, scorer, best.passes, everyone)
        assert self.schema.encoder is not None
        with clock.stage("score", "Ranking the columns"):
            account = explained(account, training, self.schema.encoder, scorer, self.profiles)
        notices = [*account.notices, *best.recipe.notices, *left_out]
        notices += training.class_counts.skip_notices("training")
        if spec.constraints and schedule.folds:
            notices.append(_REFITTED)
        return model, replace(
            account,
            notices=tuple(notices),
            skipped=training.class_counts.skipped,
            training_rows=training.class_counts.valid_rows,
            features=self.schema.inputs,
            learner=self._learner_facts(examples, best, others),
        )

    def _fitted(
        self, tuned: Tuned, scorer: Scorer | None, passes: int, everyone: Scores | None
    ) -> tuple[Model, Account]:
        label_type = label_type_name(self.table, self.schema.label)
        model = Model(
            replace(self.schema, id=None, amounts=()), self.spec, tuned.policy, scorer, label_type
        )
        evaluation = Evaluation.of_tuning(tuned, self.spec.seed)
        if everyone is not None:
            evaluation = evaluation.with_all_rows(everyone, tuned.policy, self.spec.goal)
        is_raw = self.schema.decimal is not None  # a stage's model is never monitored
        return model, Account(
            policy=tuned.policy,
            engine=self.table.rows.engine.name,
            params=self.spec.params(),
            tuning=evaluation,
            solver=tuned.solver,
            findings=tuned.findings,
            notices=(*tuned.notices, *evaluation.notices, *model.draw_notices),
            skipped=tuned.scores.class_counts.skipped,
            passes=passes,
            reference=reference.of_tuning(tuned, self.spec.seed) if is_raw else None,
        )

    def _learner_facts(
        self, examples: Examples, best: Candidate, others: list[Candidate]
    ) -> dict[str, Any]:
        schedule = examples.schedule
        summary = f"{best.recipe.summary}; {schedule}"
        return best.recipe.choices | {
            "holdout": schedule.holdout,
            "folds": schedule.folds,
            "summary": f"{summary}, the latest" if self.spec.time_col else summary,
            "others": [{"summary": each.recipe.summary, "value": each.value} for each in others],
        }
