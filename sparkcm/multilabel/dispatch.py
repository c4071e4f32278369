"""The pipeline's entry points. Each chooses, once, between one class a row and several labels."""

from collections.abc import Callable, Iterable
from functools import cache
from typing import Any

import pyarrow as pa

from sparkcm.core.errors import OptionError, SeveralLabelsError
from sparkcm.core.notices import Notice
from sparkcm.core.reports.data import ReportData
from sparkcm.engines.rows import Table
from sparkcm.engines.writing import Output
from sparkcm.multilabel import deciding, fitting
from sparkcm.multilabel.options import refuse_set
from sparkcm.multilabel.policy import SetPolicy
from sparkcm.pipeline import evaluate as one_evaluate
from sparkcm.pipeline import fit as one_fit
from sparkcm.pipeline import monitor as one_monitor
from sparkcm.pipeline import predict as one_predict
from sparkcm.pipeline import train as one_train
from sparkcm.pipeline.baseline import Baseline
from sparkcm.pipeline.model import Model
from sparkcm.pipeline.spec import Job, Spec


def has_sets(model: Model) -> bool:
    return isinstance(model.policy, SetPolicy)


def holds_sets(table: Table, spec: Spec) -> bool:
    """Whether the options ask for sets of labels, or the labels are a column of lists."""
    kinds = (x.type for x in table.rows.schema if x.name.casefold() == spec.label_col.casefold())
    return spec.asks_for_sets or any(map(pa.types.is_list, kinds))


def train(
    job: Job,
    data: one_train.ReadTable,
    test: one_train.ReadTable | None,
    warn: Callable[[Iterable[Notice]], None],
) -> Model:
    data = cache(data)
    if not holds_sets(data(None), job.spec):
        try:
            model = one_train.train(job, data, test, warn)
        except SeveralLabelsError:  # LIBSVM tells only at the first line that has several
            if job.spec.metric != "macro_f1":
                raise
        else:
            warn(_look_like_sets(model))
            return model
    return fitting.train(job, data, test, warn)


def fit_typed(table: Table, spec: Spec) -> Model:
    return (fitting if holds_sets(table, spec) else one_fit).fit_typed(table, spec)


def evaluate(
    table: Table, model: Model, source: str | None = None, baseline: Baseline | None = None
) -> ReportData:
    if not has_sets(model):
        return one_evaluate.evaluate(table, model, source, baseline)
    refuse_set({"baseline": baseline, "limit": model.spec.limit, "per": model.spec.per_col})
    return fitting.evaluate(table, model, source)


def monitor(
    table: Table, model: Model, by: str | None, every: str | None, source: str | None = None
) -> dict[str, Any]:
    if has_sets(model):
        raise OptionError(
            "monitor does not cover several labels a row. Use evaluate once labels have come."
        )
    return one_monitor.monitor(table, model, by, every, source)


def predict(
    table: Table, model: Model, output: Output, probabilities: bool, reasons: int = 0
) -> one_predict.Outcome:
    if not has_sets(model):
        return one_predict.predict(table, model, output.write, probabilities, reasons)
    refuse_set({"reasons": reasons or None, "limit": model.spec.limit, "per": model.spec.per_col})
    as_text = output.target.lower().endswith((".csv", ".tsv")) and not output.target.startswith(
        "table:"
    )
    return deciding.predict(table, model, output.write, probabilities, as_text)


def _look_like_sets(model: Model) -> list[Notice]:
    """`macro_f1` is a metric of both kinds, and a class may have a comma in its name."""
    classes = set(model.policy.classes.labels)
    for each in model.policy.classes.labels:
        if isinstance(each, str) and "," in each and each.partition(",")[0].strip() in classes:
            column = model.spec.label_col
            message = (
                f"In column '{column}', {each!r} counts as one class. If it is several labels, "
                f"name the column with --labels (labels=['{column}'])."
            )
            return [Notice("doubtful_labels", message)]
    return []
