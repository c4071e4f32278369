"""Learn the class probabilities if need be, and tune the rule."""

from dataclasses import replace
from functools import partial

from sparkcm.core.inputs.class_order import LabelColumn, class_order
from sparkcm.core.inputs.invalid_rows import skip_notices
from sparkcm.core.inputs.priors import prior_factors
from sparkcm.core.labels import refuse_non_classes, refuse_one_class
from sparkcm.core.reports.account import Account
from sparkcm.core.reports.evaluation import Evaluation
from sparkcm.core.reports.unlabelled_rows import kept_on_all_rows
from sparkcm.core.scores.sampling import Sampling
from sparkcm.core.scores.source import Scores
from sparkcm.core.search.tuning import Tuned, tune_scores
from sparkcm.learners.scorer import Scorer
from sparkcm.pipeline.one_label import reference
from sparkcm.pipeline.one_label.all_rows import scores_of_all, without_labels
from sparkcm.pipeline.one_label.examples import Examples
from sparkcm.pipeline.one_label.given_scores import reading_for
from sparkcm.pipeline.one_label.race import entrants
from sparkcm.pipeline.one_label.select import ModelSelection
from sparkcm.pipeline.steps.explaining import explained
from sparkcm.pipeline.steps.inputs import indexed_by, label_type_name
from sparkcm.pipeline.steps.job import REFITTED, Fitting
from sparkcm.pipeline.steps.learners import judge_by
from sparkcm.pipeline.steps.model import Model
from sparkcm.pipeline.steps.scores import Surveyed
from sparkcm.rows import Rows


def tune_classes(fitting: Fitting) -> tuple[Model, Account]:
    """Tune on the scores that the schema names."""
    spec, schema, origins = fitting.spec, fitting.schema, fitting.schema.origins
    with fitting.clock.stage("tune", "Tuning the rule"):
        if reading := reading_for(fitting):
            fitting = replace(fitting, schema=(schema := replace(schema, reading=reading)))
        scored = fitting.table.rows.scored(schema, origins)
        surveyed = Surveyed.of(scored, origins.group if schema.group else None, spec.skip)
        survey, width = surveyed.survey, surveyed.width
        if len(survey.labels) > width:
            refuse_non_classes(survey.labels, origins.label, survey.rows)
        if len(survey.labels) < 2:
            survey.skipped(spec.skip)
            refuse_one_class(survey.labels, origins.label)
        indexed = indexed_by(fitting.table, spec.label_col)
        column = LabelColumn(origins.label, survey.labels, indexed)
        if reading:
            classes = reading.classes
        else:
            given = spec.classes, schema.scores
            classes = class_order(column, width, origins.values, *given, may_cut=True)
        classes = classes.with_positive(spec.positive_label)
        survey.require_known(classes)
        refuse_one_class(survey.class_counts(classes, spec.skip).present(classes), origins.label)
        sampling = Sampling(spec.driver_rows(len(classes)), spec.seed)
        scores = surveyed.scores(classes, sampling, is_ordered=width == 1)
        order_given = spec.classes is not None or bool(reading and reading.form.layout)
        tune = partial(tune_scores, scores, order_given=order_given)
        tuned, everyone = tune(spec.goal), None
        if scores.class_counts.skipped:
            typed = fitting.table.rows.map(schema.read_labelled)
            everyone = scores_of_all([(typed, 1)], tuned.policy, origins)
            tuned = kept_on_all_rows(tuned, everyone, spec.goal, tune)
        return _fitted(fitting, tuned, None, scored.passes, everyone)


def learn_classes(fitting: Fitting, rows: Rows) -> tuple[Model, Account]:
    """Learn and tune, from the table's rows as `InputSchema.read_labelled` gives them."""
    spec, clock, origins = fitting.spec, fitting.clock, fitting.schema.origins
    with clock.stage("read", "Checking the training rows"):
        examples = Examples.of(rows, fitting)
    training, classes = examples.training, examples.classes
    with clock.stage("learn", "Choosing the learner's settings"):
        chosen = entrants(spec, training, examples.schedule, judge_by(spec.goal, classes))
    recipes, schedule = chosen.recipes, chosen.schedule
    examples = replace(examples, schedule=schedule)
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
    model, account = _fitted(fitting, tuned, scorer, best.passes, everyone)
    assert fitting.schema.encoder is not None
    with clock.stage("score", "Ranking the columns"):
        account = explained(account, training, fitting.schema.encoder, scorer, fitting.profiles)
    notices = [*account.notices, *best.recipe.notices, *chosen.notices]
    notices += skip_notices(training.class_counts.skipped, "training")
    if spec.constraints and schedule.folds:
        notices.append(REFITTED)
    return model, replace(
        account,
        notices=tuple(notices),
        skipped=training.class_counts.skipped,
        training_rows=training.class_counts.valid_rows,
        features=fitting.schema.inputs,
        learner=best.recipe.choices
        | schedule.facts(best.recipe.summary, bool(spec.time_col))
        | {"others": [{"summary": x.recipe.summary, "value": x.value} for x in others]},
    )


def _fitted(
    fitting: Fitting, tuned: Tuned, scorer: Scorer | None, passes: int, everyone: Scores | None
) -> tuple[Model, Account]:
    if reading := fitting.schema.reading:
        tuned = replace(tuned, policy=replace(tuned.policy, form=reading.form))
    model = fitting.model(
        tuned.policy, scorer, label_type_name(fitting.table, fitting.schema.label)
    )
    evaluation = Evaluation.of_tuning(tuned, fitting.spec.seed)
    if everyone is not None:
        evaluation = evaluation.with_all_rows(everyone, tuned.policy, fitting.spec.goal)
    return model, Account(
        policy=tuned.policy,
        engine=fitting.table.rows.engine.name,
        params=fitting.spec.params(),
        tuning=evaluation,
        solver=tuned.solver,
        findings=tuned.findings,
        notices=(*tuned.notices, *evaluation.notices, *model.draw_notices),
        skipped=tuned.scores.class_counts.skipped,
        passes=passes,
        reference=reference.of_tuning(tuned, fitting.spec.seed) if fitting.is_raw else None,
    )
