"""`sparkcm.train`: the `train` command, for a notebook."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from os import PathLike
from typing import Any

from sparkcm.core.amounts import Costs
from sparkcm.core.errors import OptionError
from sparkcm.core.labels import as_label
from sparkcm.core.metrics.base import Metric
from sparkcm.core.notices import warn
from sparkcm.core.priors import Priors
from sparkcm.core.progress import log
from sparkcm.core.reports.report import notices_of
from sparkcm.engines.choice import choose_engine
from sparkcm.engines.local.engine import LocalEngine
from sparkcm.engines.local.frames import as_arrow, is_spark_frame
from sparkcm.engines.reading import read_table
from sparkcm.engines.rows import Table
from sparkcm.engines.spark.engine import SparkEngine
from sparkcm.engines.spark.session import start_session
from sparkcm.files.formats import ReadOptions
from sparkcm.ml.frames import require_batch
from sparkcm.ml.saved_model import SavedModel, held, source_name
from sparkcm.multilabel import dispatch
from sparkcm.pipeline import train as pipeline
from sparkcm.pipeline.costs import read_costs
from sparkcm.pipeline.spec import DRIVER_ROWS, Job, Spec, time_text
from sparkcm.table.dates import date_orders


def train(
    data: Any,
    metric: str | Metric,
    *,
    label: str = "label",
    labels: Sequence[str] | None = None,
    top: int | None = None,
    features: Sequence[str] | None = None,
    ignore: Sequence[str] | None = None,
    categorical: Sequence[str] | None = None,
    weight: str | None = None,
    id: str | None = None,
    group: str | Sequence[str] | None = None,
    constraints: Iterable[str] = (),
    confidence: float | None = None,
    group_rule: str | None = None,
    classes: Sequence[object] | None = None,
    positive: object = None,
    positive_label: object = None,
    costs: Costs | str | PathLike[str] | None = None,
    review_cost: float | str | None = None,
    review_accuracy: float | None = None,
    priors: Priors | None = None,
    solver: str = "auto",
    randomized: bool | None = None,
    learner: str | None = None,
    holdout: float | None = None,
    folds: int | None = None,
    test: Any = None,
    test_fraction: float | None = None,
    time: str | None = None,
    test_after: object = None,
    baseline: str | None = None,
    require_constraints: bool = False,
    skip_invalid: bool = False,
    handle_invalid: str = "error",
    seed: int = 0,
    engine: str = "auto",
    input_format: str | None = None,
    delimiter: str | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
    no_header: bool = False,
) -> SavedModel:
    """Learn class probabilities from raw columns, tune a rule for `metric`, and test it.

    The options are those of the `train` command.

    Parameters
    ----------
    data : path, pandas frame, Arrow table or Spark DataFrame
        Columns may hold numbers, text, dates or vectors. A path is read as the command reads it.
    metric : str or a metric from `sparkcm.metrics.custom`
        Such as "f1", "gmean", "fbeta(beta=2)" or "cost".
    label : str
        The column of true classes; or of lists, for several labels a row.
    labels : list of str
        For several labels a row: a column of 0 and 1 for each, or one column of text such as "a,b".
    top : int
        With several labels a row, give each row exactly this many.
    features, ignore : list of str
        Learn from only these columns, or from all but these.
    categorical : list of str
        Columns whose numbers are codes, and so are learned as categories.
    weight, id, group : str
        The columns of: how many rows each row stands for; what keeps rows in one split, such as a
        customer; and the groups for the report and for group constraints, of one column or several.
    constraints, confidence, group_rule, review_cost, review_accuracy, priors, solver, randomized
        As in `sparkcm.tune`.
    classes : list
        All the labels, in the order wanted. A very rare one is then not taken for a slip.
    positive : label
        Of two classes; by default 1, true or yes. `positive_label` is the same, as in `tune`.
    costs : dict or path
        `{true label: {predicted label: amount}}`, or a file with columns true, predicted and cost.
        An amount may name columns, which are then features only if `features` names them.
    learner : str
        linear, additive, xgboost, online, gbt or auto. By default, the better of the first two.
    holdout : float, or folds : int
        Tune on this share of the rows; or on scores cross-fitted in so many folds, and then refit.
        With neither, it chooses by size.
    test : like `data`, or test_fraction : float, or time : str with test_after : time or year
        The rows to test on. By default they are 20% of `data`; `test_fraction=0` keeps none.
        The `time` column holds dates and times, or whole numbers such as years.
    baseline : str
        A column of decisions, such as today's policy's, to compare with on the test rows.
    require_constraints : bool
        Raise if the test rows miss a constraint.
    skip_invalid : bool
        Pass over invalid rows, and count them. `handle_invalid="skip"` is the same, as in `tune`.
    seed : int
        Of splits and draws.
    engine : "auto", "local" or "spark"
        "auto" keeps rows that are in memory there, and chooses for a path as the command does.
    input_format, delimiter, decimal, encoding, no_header
        For a file whose name and content do not tell.

    Returns
    -------
    SavedModel
        As from `sparkcm.load`. Its `report` has the tuning and test figures; `save` writes it.

    Raises
    ------
    InfeasibleError
        If no rule meets the constraints.
    SparkcmError
        If an option, a file or a row is invalid.

    Examples
    --------
    >>> rows = [{"amount": n, "fraud": n > 70} for n in range(0, 100)] * 2
    >>> train(rows, "f1", label="fraud").predict([{"amount": 5}, {"amount": 95}]).tolist()
    [False, True]
    """
    if positive is not None and positive_label is not None:
        raise OptionError("positive and positive_label are one option. Give one of them.")
    positive = positive_label if positive is None else positive
    costs_file = str(costs) if isinstance(costs, str | PathLike) else None
    spec = Spec(
        learns=True,
        metric=metric,
        constraints=_as_list(constraints) or (),
        confidence=confidence,
        group_rule=group_rule,
        review_cost=review_cost,
        review_accuracy=review_accuracy,
        priors=priors,
        solver=solver,
        randomized=randomized,
        classes=None if classes is None else list(map(as_label, classes)),
        positive_label=None if positive is None else as_label(positive),
        costs={} if isinstance(costs, str | PathLike) else costs,
        label_col=str(label),
        label_cols=_as_list(labels),
        top=top,
        weight_col=weight,
        group_col=group if group is None or isinstance(group, str) else ",".join(group),
        id_col=id,
        time_col=time,
        handle_invalid="skip" if skip_invalid else handle_invalid,
        seed=seed,
        learner=learner,
        holdout=holdout,
        folds=folds,
    )
    job = Job(
        spec=spec,
        features=_as_list(features),
        ignore=_as_list(ignore),
        categorical=_as_list(categorical),
        has_test_table=test is not None,
        test_fraction=test_fraction,
        test_after=None if test_after is None else time_text(test_after),
        require_constraints=require_constraints,
        baseline=baseline,
        source=source_name(data),
        test_source=None if test is None else source_name(test),
    )
    options = ReadOptions(input_format, delimiter, decimal, encoding, not no_header)
    with _engine_for(engine, job, [x for x in (data, test) if x is not None], costs_file) as chosen:

        def reader(source: Any) -> pipeline.ReadTable:
            return lambda mark: _table(chosen, source, replace(options, usual_decimal=mark))

        if costs_file:
            job = replace(job, spec=replace(spec, costs=read_costs(chosen, costs_file, decimal)))
        model = dispatch.train(job, reader(data), None if test is None else reader(test), warn)
    warn(notices_of(model.report) if model.report else ())
    return held(model)


@contextmanager
def _engine_for(
    asked: str, job: Job, sources: list[Any], costs_file: str | None
) -> Iterator[LocalEngine | SparkEngine]:
    paths = [str(each) for each in sources if isinstance(each, str | PathLike)]
    frames = list(filter(is_spark_frame, sources))
    spark_only = "A Spark DataFrame" if frames else job.spark_only
    choice = choose_engine(asked, paths, filter(None, [costs_file]), spark_only)
    if choice.name == "local" or (asked == "auto" and not (paths or spark_only or choice.reason)):
        yield LocalEngine()
        return
    if choice.reason:
        log.info(choice.reason)
    with SparkEngine(frames[0].sparkSession if frames else start_session(), DRIVER_ROWS) as spark:
        yield spark


def _table(engine: LocalEngine | SparkEngine, source: Any, options: ReadOptions) -> Table:
    if isinstance(source, str | PathLike):
        return read_table(engine, str(source), options)
    if isinstance(engine, SparkEngine) and is_spark_frame(source):
        table = engine.table_of(require_batch(source, "train"))
    else:
        cells = as_arrow(source)
        table = Table(engine.rows_of(cells), date_orders=date_orders(cells))
    return replace(table, decimal=options.decimal)


def _as_list(names: Iterable[str] | None) -> list[str] | None:
    return None if names is None else [names] if isinstance(names, str) else list(map(str, names))
