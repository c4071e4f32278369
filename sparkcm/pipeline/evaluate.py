"""A model on labelled rows, beside the most probable class."""

from dataclasses import replace

from sparkcm.core.errors import MissedConstraintError, OptionError, listing
from sparkcm.core.notices import Notice
from sparkcm.core.reports.account import Account
from sparkcm.core.reports.data import ReportData, Verdict
from sparkcm.core.reports.evaluation import amount_columns
from sparkcm.core.reports.verdicts import with_digits
from sparkcm.core.rules import saved_form
from sparkcm.core.runtime.progress import Clock
from sparkcm.pipeline.baseline import Baseline
from sparkcm.pipeline.steps.job import Tested, Testing
from sparkcm.pipeline.steps.model import Model
from sparkcm.pipeline.steps.trained_rows import trained_share
from sparkcm.pipeline.task import task_of
from sparkcm.rows import Table


def evaluate(
    table: Table, model: Model, source: str | None = None, baseline: Baseline | None = None
) -> ReportData:
    """Report on a model. `source` says where the rows are from; a `baseline` is of those rows."""
    clock, fitted = Clock(), model.report
    tested = judged_on(table, model, clock, baseline)
    report = Account(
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
    if fitted and saved_form.decode(fitted["rule"]) != model.policy:
        report["rule_edited"] = True
    if share := trained_share(task_of(model.spec).labelled(table), model):
        report["trained_share"] = round(share, 4)
    return report


def judged_on(table: Table, model: Model, clock: Clock, baseline: Baseline | None = None) -> Tested:
    """Count the model's decisions, and those of any `baseline` of the same table."""
    spec, policy, task = model.spec, model.policy, task_of(model.spec)
    table = task.labelled(table)
    names, goal = table.rows.schema.names, model.goal
    model, rival = (
        replace(model, schema=model.schema.for_columns(names)),
        baseline.rival if baseline else None,
    )
    has_ids = bool(spec.id_col) and str(spec.id_col).casefold() in map(str.casefold, names)
    amounts = amount_columns(policy, goal, rival)
    schema = replace(model.schema_for(table), id=spec.id_col if has_ids else None, amounts=amounts)
    if schema.group is None and (policy.groups or goal.by_group):
        raise OptionError("This rule or its constraints need each row's group. Set groupCol.")
    notices, skipped = list(table.notices), 0
    with clock.stage("test", "Evaluating the rule"):
        if baseline:
            table, skipped = baseline.indexed(policy, goal), baseline.skipped
            notices = [*table.notices, *baseline.notices]
        tested = task.evaluate(
            Testing(table, model, schema, goal, rival, bool(baseline and baseline.is_drawn))
        )
    if spec.id_col and not has_ids:
        message = f"There is no id column '{spec.id_col}', so each row counts as independent."
        notices.append(Notice("missing_ids", message))
    return replace(tested, notices=(*notices, *tested.notices), skipped=skipped + tested.skipped)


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
