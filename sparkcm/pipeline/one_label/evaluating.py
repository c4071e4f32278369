"""Count a model's decisions and its baseline's, on rows that each have one class."""

from dataclasses import replace

import pyarrow as pa

from sparkcm.core.errors import DataError
from sparkcm.core.labels import Classes
from sparkcm.core.reports.evaluation import Evaluation
from sparkcm.core.scores.sampling import Sampling
from sparkcm.pipeline.one_label.all_rows import scores_of_all
from sparkcm.pipeline.one_label.at_limit import period_figures, with_actions
from sparkcm.pipeline.one_label.limit import cap_of
from sparkcm.pipeline.steps.deciding import Decider, without_features
from sparkcm.pipeline.steps.inputs import checked, indexed_by, narrowed
from sparkcm.pipeline.steps.job import Tested, Testing
from sparkcm.pipeline.steps.scores import Surveyed
from sparkcm.table.columns import ACTION, BASELINE, SCORES, with_columns
from sparkcm.table.label_sets import null_rows
from sparkcm.table.vectors import with_nulls


def evaluate_classes(testing: Testing) -> Tested:
    """Judge the model, under any cap."""
    table, model, schema, goal, rival = (
        testing.table,
        testing.model,
        testing.schema,
        testing.goal,
        testing.rival,
    )
    policy, origins, cap = model.policy, schema.origins, cap_of(table, model)
    # Beside another mixture's draws, a mixture is judged by its own, and not by what it expects.
    if cap or (testing.is_rival_drawn and policy.randomized):
        table = with_actions(table, model, cap)
    table = narrowed(table, schema)
    _require_same_indices(indexed_by(table, schema.label.column), policy.classes, origins.label)
    table = replace(table, rows=table.rows.cache()) if table.is_text else table
    notices, rows = checked(table, schema), table.rows.map(schema.read_labelled)
    if model.scorer is not None:
        rows = model.scorer.score_rows(rows).map(without_features)
        origins = replace(origins, fault=Decider.of(model).faults[0][0])
    if model.scorer is None and not {ACTION, BASELINE}.intersection(rows.schema.names):
        scored = table.rows.scored(schema, origins)
    else:
        rows = rows.map(_without_undecided)
        scored = rows.scored(None, origins)
    group = origins.group if schema.group else None
    surveyed = Surveyed.of(scored, group, model.spec.skip, policy.groups)
    scores = surveyed.scores(policy.classes, Sampling(), policy.is_ordered)
    evaluation = Evaluation.of_rule(scores, policy, goal, rival)
    if scores.class_counts.skipped:
        evaluation = evaluation.with_all_rows(
            scores_of_all([(rows, 1)], policy, origins), policy, goal, rival
        )
    if cap:
        evaluation = replace(evaluation, periods=period_figures(table, schema, evaluation, model))
    notices += evaluation.notices
    return Tested(evaluation, tuple(notices), scored.passes, evaluation.class_counts.skipped)


def _without_undecided(batch: pa.RecordBatch) -> pa.RecordBatch:
    """Make a row invalid if it got no action, as one without a period does under a limit."""
    if ACTION not in batch.schema.names:
        return batch
    scores = with_nulls(batch[SCORES], null_rows(batch[ACTION]))
    return with_columns(batch, {SCORES: scores, ACTION: batch[ACTION].fill_null(0)})


def _require_same_indices(indexed: Classes | None, classes: Classes, where: str) -> None:
    if indexed and indexed.names and classes.names:
        names = dict(zip(classes.labels, classes.names, strict=True))
        if any(names.get(index, name) != name for index, name in enumerate(indexed.names)):
            raise DataError(
                f"The labels in {where} are indexed in another order than in training. "
                "Use the same fitted StringIndexerModel for both."
            )
