"""A model on labelled rows, beside the most probable class."""

from dataclasses import dataclass, replace

import pyarrow as pa

from sparkcm.core.errors import DataError, MissedConstraintError, OptionError, listing
from sparkcm.core.labels import Classes
from sparkcm.core.notices import Notice
from sparkcm.core.progress import Clock
from sparkcm.core.reports.account import Account
from sparkcm.core.reports.data import ReportData, Verdict
from sparkcm.core.reports.evaluation import Evaluation, amount_columns
from sparkcm.core.reports.verdicts import with_digits
from sparkcm.core.scores.sampling import Sampling
from sparkcm.engines.rows import Rows, Table
from sparkcm.pipeline.all_rows import scores_of_all
from sparkcm.pipeline.at_limit import ACTION, period_figures, with_actions
from sparkcm.pipeline.baseline import BASELINE, Baseline
from sparkcm.pipeline.inputs import checked, indexed_by, narrowed
from sparkcm.pipeline.limit import Limit
from sparkcm.pipeline.model import Model
from sparkcm.pipeline.predict import decider_of
from sparkcm.pipeline.scores import Surveyed
from sparkcm.table.columns import FEATURES


@dataclass(frozen=True)
class Tested:
    evaluation: Evaluation
    notices: tuple[Notice, ...]
    passes: int
    skipped: int


def evaluate(
    table: Table, model: Model, source: str | None = None, baseline: Baseline | None = None
) -> ReportData:
    """`source` says where the rows are from. A `baseline` is of the same table."""
    clock, fitted = Clock(), model.report
    tested = judged_on(table, model, clock, baseline)
    return Account(
        policy=model.policy,
        engine=table.rows.engine.name,
        params=model.spec.params(),
        test=tested.evaluation,
        solver=fitted["solver"] if fitted else None,
        features=fitted["features"] if fitted else None,
        learner=fitted["learner"] if fitted else None,
        notices=tested.notices,
        skipped=tested.skipped,
        passes=tested.passes,
        seconds=clock.seconds,
        source=source,
    ).report()


def judged_on(table: Table, model: Model, clock: Clock, baseline: Baseline | None = None) -> Tested:
    """A `baseline` is of the same table."""
    spec, policy, names = model.spec, model.policy, table.rows.schema.names
    model = replace(model, schema=model.schema.for_columns(names))
    goal, decider = spec.judging(policy.reviews), decider_of(model, table)
    has_ids = bool(spec.id_col) and str(spec.id_col).casefold() in map(str.casefold, names)
    rival, limit = baseline.rival if baseline else None, Limit.of(table, model)
    amounts = amount_columns(policy, goal, rival)
    # Beside another mixture's draws, a mixture is judged by its own, and not by what it expects.
    is_given = bool(limit or (baseline and baseline.is_drawn and policy.randomized))
    schema = replace(decider.schema, id=spec.id_col if has_ids else None, amounts=amounts)
    if schema.group is None and (policy.groups or goal.by_group):
        raise OptionError("This rule or its constraints need each row's group. Set groupCol.")
    with clock.stage("test", "Evaluating the rule"):
        notices, skipped = list[Notice](), 0
        if baseline:
            table = baseline.indexed(policy.classes.labels)
            notices, skipped = baseline.notices, baseline.skipped
        table = with_actions(table, model, limit) if is_given else table
        settled = [name for name, is_in in ((ACTION, is_given), (BASELINE, baseline)) if is_in]
        schema = replace(schema, amounts=(*amounts, *settled))
        table, origins = narrowed(table, schema), schema.origins
        _require_same_indices(indexed_by(table, schema.label.column), policy.classes, origins.label)
        table = replace(table, rows=table.rows.cache()) if table.is_text else table
        notices += checked(table, schema)
        if spec.id_col and not has_ids:
            message = f"There is no id column '{spec.id_col}', so each row counts as independent."
            notices.append(Notice("missing_ids", message))
        rows: Rows = table.rows.map(schema.read_labelled)
        if model.scorer is None:
            scored = table.rows.scored(schema, origins)
        else:
            rows = model.scorer.score_rows(rows).map(without_features)
            origins = replace(origins, fault=decider.faults[0][0])
            scored = rows.scored(None, origins)
        surveyed = Surveyed.of(
            scored, origins.group if schema.group else None, spec.skip, policy.groups
        )
        scores = surveyed.scores(policy.classes, Sampling(), policy.is_ordered)
        evaluation = Evaluation.of_rule(scores, policy, goal, is_given, rival)
        if scores.class_counts.skipped:
            everyone = scores_of_all([(rows, 1)], policy, origins)
            evaluation = evaluation.with_all_rows(everyone, policy, goal, is_given, rival)
        if limit:
            evaluation = replace(evaluation, periods=period_figures(table, schema, evaluation))
    skipped += evaluation.class_counts.skipped
    return Tested(
        evaluation, (*table.notices, *notices, *evaluation.notices), scored.passes, skipped
    )


def require_constraints(report: ReportData, outcome: str = "") -> None:
    """Refuse a report whose test rows miss a constraint."""
    if not (verdicts := report["test"] and report["test"]["constraints"]):
        raise OptionError("--require-constraints needs a model that was tuned with --constraint.")
    if missed := [each for each in verdicts if not each["met"]]:
        shown = listing(f"'{each['constraint']}' {_miss(each)}" for each in missed)
        raise MissedConstraintError(
            f"The test rows miss {shown}.{outcome} Tune with --confidence, or a tighter bound.",
            report,
        )


def _miss(verdict: Verdict) -> str:
    if verdict["value"] is None:
        return "(they cannot judge it)"
    noise = ", which is within noise" if verdict["verdict"] == "close" else ""
    return f"at {with_digits(verdict['value'], verdict['bound'])}{noise}"


def without_features(batch: pa.RecordBatch) -> pa.RecordBatch:
    return batch.drop_columns([FEATURES])


def _require_same_indices(indexed: Classes | None, classes: Classes, where: str) -> None:
    if indexed and indexed.names and classes.names:
        names = dict(zip(classes.labels, classes.names, strict=True))
        if any(names.get(index, name) != name for index, name in enumerate(indexed.names)):
            raise DataError(
                f"The labels in {where} are indexed in another order than in training. "
                "Use the same fitted StringIndexerModel for both."
            )
