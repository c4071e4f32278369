"""Count a model's decisions and its baseline's, on rows that each have a set of labels."""

from dataclasses import replace

from sparkcm.core.inputs.invalid_rows import skip_notices
from sparkcm.core.reports.set_evaluation import SetEvaluation
from sparkcm.learners.scorer import PlainScorer
from sparkcm.pipeline.label_sets.blocks import EngineBlocks, SetReader, groups_of
from sparkcm.pipeline.steps.deciding import without_features
from sparkcm.pipeline.steps.inputs import checked, narrowed
from sparkcm.pipeline.steps.job import Tested, Testing
from sparkcm.table.columns import KEY


def evaluate_label_sets(testing: Testing) -> Tested:
    """Judge the model in one pass; groups, raw cells and a baseline take one more each."""
    model, schema, skip = testing.model, testing.schema, testing.model.spec.skip
    table = narrowed(testing.table, schema)
    if KEY in table.rows.schema.names:  # so that the same rows get the same intervals in `evaluate`
        table = replace(table, rows=table.rows.map(lambda batch: batch.drop_columns([KEY])))
    table = replace(table, rows=table.rows.cache()) if table.is_text else table
    notices, typed = checked(table, schema), table.rows.map(schema.read_labelled)
    reader = SetReader(schema, groups_of(typed, schema, skip, model.policy.groups))
    if isinstance(model.scorer, PlainScorer):
        reader = replace(reader, scorer=model.scorer)
    elif model.scorer:
        typed = model.scorer.score_rows(typed).map(without_features)
    blocks = EngineBlocks(typed, reader.blocks)
    found = SetEvaluation.of_rule(
        blocks, reader.groups, model.policy, testing.goal, skip, testing.rival
    )
    notices += [*skip_notices(found.survey.skipped, "test"), *found.notices]
    return Tested(found, tuple(notices), blocks.passes, found.survey.skipped)
