"""Learn each label's probability if need be, and tune the rule."""

from dataclasses import dataclass, replace

import pyarrow as pa

from sparkcm.core.errors import InfeasibleError, OptionError
from sparkcm.core.inputs.invalid_rows import skip_notices
from sparkcm.core.labels import Labels
from sparkcm.core.problem.goal import Goal
from sparkcm.core.reports.account import Account
from sparkcm.core.reports.set_evaluation import SetEvaluation
from sparkcm.core.reports.set_periods import set_reference
from sparkcm.core.scores.sampling import Sampling
from sparkcm.core.scores.set_survey import survey_sets
from sparkcm.core.search.set_problem import SetRows
from sparkcm.core.search.set_tuning import TunedSets, tune_sets
from sparkcm.learners.scorer import Scorer
from sparkcm.learners.training import LabelsRecipe
from sparkcm.options.spec import Spec
from sparkcm.pipeline.label_sets.blocks import EngineBlocks, SetReader, groups_of
from sparkcm.pipeline.label_sets.learning import SetExamples
from sparkcm.pipeline.steps.explaining import explained
from sparkcm.pipeline.steps.inputs import field_of
from sparkcm.pipeline.steps.job import REFITTED, Fitting
from sparkcm.pipeline.steps.learners import runnable
from sparkcm.pipeline.steps.model import Model
from sparkcm.rows import Rows
from sparkcm.table import cells
from sparkcm.table.types import spark_name


def tune_label_sets(fitting: Fitting) -> tuple[Model, Account]:
    """Tune on the scores that the schema names."""
    spec, table = fitting.spec, fitting.table
    typed = table.rows.map(fitting.schema.read_labelled)
    with fitting.clock.stage("read", "Checking the rows"):
        _, rows = _surveyed(fitting, typed.cache() if table.is_text else typed)
    with fitting.clock.stage("tune", "Tuning the rule"):
        return _fitted(fitting, tune_sets(rows, spec.goal), rows, None, rows.survey.skipped)


def learn_label_sets(fitting: Fitting, typed: Rows) -> tuple[Model, Account]:
    """Learn and tune, from the table's rows as `InputSchema.read_labelled` gives them."""
    spec, clock, typed = fitting.spec, fitting.clock, typed.cache()
    with clock.stage("read", "Checking the rows"):
        reader, every = _surveyed(fitting, typed)
        examples = SetExamples.of(typed.map(reader.valid), every.survey, fitting)
    learners, notices = runnable(spec, examples.training)
    candidates, refusals = [], []
    for learner in learners:
        with clock.stage("learn", f"Fitting a model for each of {len(every.labels):,} labels"):
            recipe = examples.recipe(learner, spec)
            scorers = examples.fit(recipe)
        with clock.stage("tune", "Tuning the rule"):
            blocks = examples.held_out(reader, scorers, Sampling(spec.driver_rows(), spec.seed))
            rows = replace(every, blocks=blocks, survey=survey_sets(blocks).checked(spec.skip))
            try:
                tuned = tune_sets(rows, _shared_among(spec.goal, len(learners)), trusted=True)
            except InfeasibleError as error:
                refusals.append(error)
                continue
        candidates.append(_Candidate(recipe, scorers[0], tuned, rows))
    if not candidates:
        raise refusals[-1]
    metric, _ = spec.goal.bind_sets(every.labels)
    best, *others = sorted(candidates, key=lambda each: -each.tuned.counts.total().merit(metric))
    schedule, scorer = examples.schedule, best.scorer
    if schedule.folds:
        with clock.stage("learn", "Fitting on all rows"):
            scorer = best.recipe.fit(1, 1)
    model, account = _fitted(fitting, best.tuned, best.rows, scorer, every.survey.skipped)
    if fitting.is_raw and (encoder := fitting.schema.encoder):
        account = explained(account, examples.training, encoder, scorer, fitting.profiles)
    notices += [*best.recipe.notices, *([REFITTED] if spec.constraints and schedule.folds else [])]
    facts = best.recipe.choices | schedule.facts(best.recipe.summary, bool(spec.time_col))
    facts["others"] = [
        {"summary": x.recipe.summary, "value": float(x.tuned.counts.total().value(metric))}
        for x in others
    ]
    return model, replace(
        account,
        notices=(*notices, *account.notices),
        training_rows=every.survey.rows,
        features=fitting.schema.inputs,
        learner=facts,
    )


@dataclass(frozen=True)
class _Candidate:
    recipe: LabelsRecipe
    scorer: Scorer  # of the first fold, which is the final one after a holdout
    tuned: TunedSets
    rows: SetRows


def _shared_among(goal: Goal, learners: int) -> Goal:
    """Whichever learner is chosen, its bounds must hold with the goal's confidence."""
    return replace(goal, confidence=goal.confidence and 1 - (1 - goal.confidence) / learners)


def _surveyed(fitting: Fitting, typed: Rows) -> tuple[SetReader, SetRows]:
    spec = fitting.spec
    reader = SetReader(fitting.schema, groups_of(typed, fitting.schema, spec.skip))
    blocks = EngineBlocks(typed, reader.blocks, Sampling(spec.driver_rows(), spec.seed))
    survey = survey_sets(blocks).checked(spec.skip)
    labels = Labels(reader.labels or tuple(range(survey.labels)))
    spec.goal.bind_sets(labels)  # a mistake in the goal shows before any learning
    is_plain = not (spec.label_cols or spec.top) and cells.is_scalar(
        field_of(fitting.table, spec.label_col, "label").type
    )
    if is_plain and survey.most_labels < 2:
        raise _one_label_a_row(spec)
    return reader, SetRows(blocks, survey, labels, reader.groups, spec.driver_rows())


def _fitted(
    fitting: Fitting, tuned: TunedSets, rows: SetRows, scorer: Scorer | None, skipped: int
) -> tuple[Model, Account]:
    spec = fitting.spec
    evaluation = SetEvaluation.of_tuning(tuned, rows, spec.goal)
    account = Account(
        policy=tuned.policy,
        engine=fitting.table.rows.engine.name,
        params=spec.params(),
        tuning=evaluation,
        solver=tuned.solver,
        notices=(*skip_notices(skipped, "tuning"), *evaluation.notices),
        skipped=skipped,
        reference=set_reference(rows, spec.goal) if fitting.is_raw else None,
        passes=rows.blocks.passes,
    )
    return fitting.model(tuned.policy, scorer, _label_type(fitting, rows.labels)), account


def _label_type(fitting: Fitting, labels: Labels) -> str:
    """Name the predictions' type as Spark does: the labels' own, unless that had to be parsed."""
    found = field_of(fitting.table, fitting.schema.label.column, "label").type
    found = found.value_type if pa.types.is_list(found) else found
    if fitting.schema.label.parts:
        return "long" if found == pa.string() else spark_name(found)
    own = pa.array(labels.labels[:1]).type
    return spark_name(found if cells.is_number(found) and cells.is_number(own) else own)


def _one_label_a_row(spec: Spec) -> OptionError:
    return OptionError(
        f"No row of column '{spec.label_col}' has several labels. Put commas between a row's "
        f"labels, or if one or none is right, pass --labels {spec.label_col}. For one class a "
        "row, give every row a label, and use a metric such as macro_f1 or micro_f1(default=CLASS)."
    )
