"""A new rule for a saved model. It is `tune` on the learner's scores, beside the earlier rule."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from math import isfinite
from numbers import Real
from typing import Any, cast

import pyarrow as pa

from sparkcm.core.errors import OptionError
from sparkcm.core.inputs.invalid_rows import settle_faults
from sparkcm.core.labels import as_label, spelt
from sparkcm.core.metrics.catalogue import takes_costs
from sparkcm.core.notices import Notice
from sparkcm.core.problem.constraint_parsing import choose_constraints
from sparkcm.core.reports.data import ReportData
from sparkcm.options.option import Entry
from sparkcm.options.spec import ALTERNATIVES, OPTIONS, Spec, options_of
from sparkcm.pipeline.steps.job import Job, ReadTable
from sparkcm.pipeline.steps.model import Model
from sparkcm.pipeline.steps.trained_rows import without_trained
from sparkcm.pipeline.task import task_of
from sparkcm.pipeline.train import train
from sparkcm.rows import Table
from sparkcm.table.columns import FEATURES, SCORES, with_columns
from sparkcm.table.kernels import added

_SCORES = "the model's scores"  # as a column
_OF_SCORES = "probability_cols", "score_labels", "logits", "classes"
_TEST_SHARE = 0.2
_OF_LEARNER = "features", "learner", "importance", "effects"


def retuning(
    model: Model, given: Mapping[str, Any], threshold: float | None, has_test: bool
) -> Spec:
    """Return the options of `tune` for this model: those `given`, and else its own."""
    given = {name: value for name, value in given.items() if value is not None}
    saved = {x.name for x in options_of(Entry.CLASSIFIER | Entry.TUNER)} - {"time_col"}
    options = {
        x.name: getattr(model.spec, x.name) for x in options_of(Entry.TUNE) if x.name in saved
    }
    for pair in ALTERNATIVES:
        options |= dict.fromkeys(set(pair) & set(options) if given.keys() & pair else ())
    if given.get("actions", model.spec.actions) != model.spec.actions:
        options |= {"costs": None, "spend": None}
    if "spend" in given:  # an action that is left out would become free
        own = {spelt(as_label(name)) for name in given["spend"]}
        kept = {x: y for x, y in (options["spend"] or {}).items() if spelt(as_label(x)) not in own}
        given["spend"] = kept | dict(given["spend"])
    options["probability_cols"] = model.schema.scores
    if len(model.spec.label_cols or ()) < 2:  # such columns name the labels themselves
        options["classes"] = model.policy.classes.labels
    if model.scorer:
        for name in given.keys() & _OF_SCORES:
            raise OptionError(f"This model makes its own scores, so {OPTIONS[name].flag} is fixed.")
        options["probability_cols"] = [_SCORES]
    if threshold is not None:
        if model.policy.has_sets or not (isinstance(threshold, Real) and isfinite(threshold)):
            raise OptionError("threshold must be a finite number, for a model of two classes.")
        if model.scorer and not 0 <= threshold <= 1:
            raise OptionError(f"threshold cuts a probability, from 0 to 1, so {threshold} is none.")
        options |= {"group_rule": options["group_rule"] and "shared", "confidence": None}
    elif not (has_test or "test_after" in given):
        options["test_fraction"] = _TEST_SHARE
    spec = Spec(learns=False, has_sets=model.policy.has_sets, adopted=threshold, **options | given)
    return _without_leftovers(spec, given)


def retune(
    job: Job,
    model: Model,
    data: ReadTable,
    test: ReadTable | None,
    warn: Callable[[Iterable[Notice]], None],
) -> Model:
    """Run a job whose options are from `retuning`."""
    spec, policy = job.spec, model.policy
    schema = replace(model.schema, encoder=None, scores=spec.score_cols)
    is_comparable = set(model.spec.actions or ()) <= set(spec.actions or ())
    earlier = Model(schema, replace(model.spec, limit=None, budget=None, per_col=None), policy)
    table = _scored(data(model.schema.decimal), model, spec)
    if spec.id_col and spec.id_col.casefold() not in map(str.casefold, table.rows.schema.names):
        message = f"There is no id column '{spec.id_col}', so each row counts as independent."
        table = replace(table, notices=(*table.notices, Notice("missing_ids", message)))
        spec = replace(spec, id_col=None)
    if not (is_comparable or spec.baseline):
        message = (
            "The earlier rule takes an action that now has no cost, so the report does not compare "
            "the two. To compare, keep that action, and bound it by 'rate(action=…) <= 0'."
        )
        table = replace(table, notices=(*table.notices, Notice("no_comparison", message)))
    if any(each.code == "trained_rows" for each in table.notices):
        spec = replace(spec, seed=spec.seed + 1)  # by the same seed, the rest are all test rows
    job = replace(job, spec=spec, against=earlier if is_comparable and not spec.baseline else None)
    tuned = train(job, lambda _: table, test and (lambda x: _scored(test(x), model, spec)), warn)
    if model.scorer is None:
        return replace(tuned, spec=replace(tuned.spec, adopted=None))
    return _with_learner(tuned, model)


def _without_leftovers(spec: Spec, given: Mapping[str, Any]) -> Spec:
    """Drop the earlier options that the new ones leave with no use."""
    bounded = [each.call[0] for each in choose_constraints(spec.constraints, spec.costs or {})]
    reviews = spec.review_cost is not None or "review_rate" in (*bounded, spec.metric)
    uses = {
        "costs": spec.actions or any(map(takes_costs, (spec.metric, *bounded))),
        "review_accuracy": reviews,
        "confidence": spec.constraints,
    }
    unused: dict[str, Any] = {x: None for x, use in uses.items() if not use and x not in given}
    return replace(spec, **unused)


def _scored(table: Table, model: Model, spec: Spec) -> Table:
    """Add the learner's scores to the rows that are new to it."""
    if model.scorer is None:
        return table
    task = task_of(model.spec)
    table = task.labelled(table)
    table = replace(table, rows=table.rows.cache()) if table.is_text else table
    table, schema = without_trained(table, model), model.schema_for(table)
    notices = schema.judge(table.rows.reduce(schema.cell_counts(False, False)))

    def renamed(batch: pa.RecordBatch) -> pa.RecordBatch:
        return with_columns(batch.drop_columns([FEATURES, SCORES]), {_SCORES: batch[SCORES]})

    rows = table.rows.map(lambda batch: with_columns(batch, schema.read_inputs(batch)))
    rows = model.scorer.score_rows(rows).map(renamed).cache()
    invalid = rows.select([_SCORES]).reduce(added(lambda batch: batch[0].null_count))
    settle_faults({task.decider(model, table).faults[0]: invalid}, spec.skip)
    return replace(table, rows=rows, label_sets=None, notices=(*table.notices, *notices))


def _with_learner(tuned: Model, earlier: Model) -> Model:
    """Put the earlier model's encoder and learner back, with what its report says of them."""
    own = (x.name for x in options_of(Entry.TUNE) if x.name not in _OF_SCORES)
    spec = replace(earlier.spec, **{name: getattr(tuned.spec, name) for name in own})
    schema = replace(earlier.schema, label=tuned.schema.label, weight=tuned.schema.weight)
    assert tuned.report is not None
    assert earlier.report is not None
    return replace(
        earlier,
        schema=replace(schema, group=tuned.schema.group),
        spec=spec,
        policy=tuned.policy,
        report=_joined(tuned.report, earlier.report, spec),
    )


def _joined(new: ReportData, old: ReportData, spec: Spec) -> ReportData:
    kept: Any = {key: old.get(key) for key in _OF_LEARNER}
    if learner := kept["learner"]:
        summary = learner["summary"].partition("; ")[0] + "; kept from the earlier model"
        kept["learner"] = learner | {"summary": summary, "others": []}
    of_rule = "calibration", "decided_rows"
    inputs = {key: x for key, x in (old.get("reference") or {}).items() if key not in of_rule}
    kept["reference"] = inputs | (new["reference"] or {})
    cut = [each for each in old["warnings"] if each["code"] == "many_categories"]
    return cast(
        ReportData, new | kept | {"params": spec.params(), "warnings": new["warnings"] + cut}
    )
