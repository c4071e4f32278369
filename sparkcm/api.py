"""`train`, `tune` and `load`. PySpark is imported only by the two that give a model."""

from collections.abc import Iterable, Sequence
from os import PathLike
from typing import TYPE_CHECKING, Any

from numpy.typing import ArrayLike

from sparkcm.core.inputs.amounts import Costs, Spend
from sparkcm.core.inputs.priors import Priors
from sparkcm.core.metrics.base import Metric
from sparkcm.core.notices import warn
from sparkcm.core.scores.user_arrays import Arrays, Columns
from sparkcm.in_memory import tune_arrays
from sparkcm.options.option import Entry
from sparkcm.options.spec import Spec
from sparkcm.report import notices_of
from sparkcm.rule import Rule
from sparkcm.table.arrow_streams import in_pandas

if TYPE_CHECKING:
    from sparkcm.ml.saved_model import SavedModel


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
    text: Sequence[str] | None = None,
    weight: str | None = None,
    id: str | None = None,
    group: str | Sequence[str] | None = None,
    constraints: Iterable[str] = (),
    confidence: float | None = None,
    group_rule: str | None = None,
    classes: Sequence[object] | None = None,
    positive: object = None,
    positive_label: object = None,
    actions: Sequence[str] | None = None,
    costs: Costs | str | PathLike[str] | None = None,
    spend: Spend | None = None,
    review_cost: float | str | None = None,
    review_accuracy: float | None = None,
    priors: Priors | None = None,
    other: object = None,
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
) -> "SavedModel":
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
    text : list of str
        Columns of free text. By default they are those of several words that seldom repeat.
    weight, id, group : str
        The columns of: how many rows each row stands for; what keeps rows in one split, such as a
        customer; and the groups for the report and for group constraints, of one column or several.
    constraints, confidence, group_rule, review_cost, review_accuracy, priors, solver, randomized
        As in `sparkcm.tune`.
    actions, spend, other
        Likewise.
    classes : list
        All the labels, in the order wanted. A very rare one is then not taken for a slip.
    positive : label
        Of two classes; by default 1, true or yes. `positive_label` is the same, as in `tune`.
    costs : dict or path
        `{true label: {predicted label: amount}}`, or a file with columns true, predicted and cost.
        An amount may name columns, which are features too unless they give the label away.
    learner : str
        logistic, linear, additive, lightgbm, online, xgboost, gbt or auto. The default is auto,
        the best of logistic, lightgbm and their average; and on Spark, logistic.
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
    keywords = dict(locals())
    from sparkcm.ml.saved_model import SavedModel
    from sparkcm.ml.sources import source_name, train_on, with_aliases
    from sparkcm.pipeline.steps.job import Job

    keywords, costs_file = with_aliases(keywords)
    spec = Spec.of_keywords(Entry.TRAIN, keywords, learns=True)
    test_source = None if test is None else source_name(test)
    job = Job(spec, test is not None, source=source_name(data), test_source=test_source)
    model = train_on(job, data, test, costs_file)
    warn(notices_of(model.report) if model.report else ())
    return SavedModel(model)


def tune(
    probabilities: Any,
    labels: ArrayLike,
    metric: str | Metric,
    *,
    constraints: Iterable[str] = (),
    top: int | None = None,
    confidence: float | None = None,
    solver: str = "auto",
    randomized: bool | None = None,
    classes: Sequence[object] | None = None,
    positive_label: object = None,
    actions: Sequence[str] | None = None,
    costs: Costs | None = None,
    spend: Spend | None = None,
    weights: ArrayLike | None = None,
    groups: ArrayLike | None = None,
    group_rule: str | None = None,
    ids: ArrayLike | None = None,
    priors: Priors | None = None,
    logits: bool = False,
    score_labels: Any = None,
    other: object = None,
    columns: Columns | None = None,
    review_cost: float | str | None = None,
    review_accuracy: float | None = None,
    handle_invalid: str = "error",
    seed: int = 0,
) -> Rule:
    """Find the decision rule that is best for `metric` on these rows.

    Use rows that the model behind the scores was not fitted to.

    Parameters
    ----------
    probabilities : array or frame
        A column for each class. For two classes it may be one score a row, of any range, that
        rises with the positive label; and for ordered classes, one that rises through them.
        Scores may also carry names: a dict for each row, or a list of `{"label", "score"}`.
    labels : array
        Each row's true class: numbers, strings or booleans. For several labels a row, a matrix
        of 0 and 1 in the shape of `probabilities`; either may be sparse.
    metric : str or a metric from `sparkcm.metrics.custom`
        Such as "f1", "gmean", "fbeta(beta=2)" or "cost".
    constraints : list of str
        Bounds that the rule must keep on these rows, such as "precision >= 0.9".
    top : int
        With several labels a row, give each row exactly this many.
    confidence : float from 0.5 to below 1
        The probability that all constraints also hold in the population.
    solver : str
        "auto" chooses by the metric among threshold, bisection, frank_wolfe and soft_ascent.
        "smoothed" does better on new rows where a class has under 100. There are also
        frank_wolfe_classic and gradient.
    randomized : bool
        Whether the rule may be a mixture. By default only if a Frank-Wolfe solver is named.
    classes : list
        The labels, in the order of the columns. By default they are sorted, as in scikit-learn,
        unless a frame's column names end in them.
    positive_label : label
        Of two classes. By default it is 1, true or yes.
    actions : list of str
        The decisions, such as approve, small and refuse, where they are not the classes.
    costs : dict
        `{true label: {decision: amount}}`, for "cost" and "utility". An amount is a number, or
        text such as "0.75 * credit_line + 20" that names `columns`.
    spend : dict
        `{decision: amount}`: what each uses of a budget. "spend <= 2" then bounds the mean.
    weights : array
        How many rows each row stands for.
    groups : array or frame
        Each row's group, for constraints across groups and for the report. Several columns mean
        their combinations.
    group_rule : "shared" or "per_group"
        With such constraints: one rule that never sees the group, or a rule for each.
    ids : array
        Rows that share one, such as a customer's, are not independent. Intervals and `confidence`
        allow for that.
    priors : dict
        `{label: share}` in production, where the classes were sampled at different rates. Classes
        that are left out share the rest in proportion.
    logits : bool
        The scores are raw margins. The rule applies the softmax, here and whenever it decides.
    score_labels : array
        The classes of each row's scores: a list beside a list, or a label beside its confidence.
    other : label
        The class that means "none of the above". It needs no score of its own, and is decided
        where no class is likely enough.
    columns : frame or dict of arrays
        The amounts that `costs`, `spend` and `review_cost` name.
    review_cost : number or text
        Of sending a row to a person. Setting it turns review on, as naming `review_rate` does.
    review_accuracy : float
        The share of reviewed rows that get their true class; by default 1.
    handle_invalid : "error" or "skip"
        What to do with a row whose label, score, weight, group or amount is missing or invalid.
    seed : int
        Of the solvers' random steps, and of the report's intervals.

    Returns
    -------
    Rule
        Its `report` has the figures on these rows.

    Raises
    ------
    InfeasibleError
        If no rule meets the constraints.
    SparkcmError
        If an option or a row is invalid.

    Examples
    --------
    >>> rule = tune([0.1, 0.2, 0.3, 0.4] * 5, [0, 0, 1, 1] * 5, "f1")
    >>> rule.threshold
    0.25
    """
    spec = Spec.of_keywords(Entry.ARRAYS, locals())
    probabilities, labels, columns = map(in_pandas, (probabilities, labels, columns))
    weights, groups, ids = map(in_pandas, (weights, groups, ids))
    arrays = Arrays(probabilities, labels, weights, groups, spec.skip, ids, columns)
    return Rule(*tune_arrays(arrays, spec, score_labels))


def load(path: str | PathLike[str]) -> "SavedModel":
    """Open a model. That starts no JVM, unless the folder is on a file system of Spark's.

    Parameters
    ----------
    path : the folder that `sparkcm train`, `tune` or `stream`, or a model's `save`, wrote

    Returns
    -------
    SavedModel
        With `predict`, `predict_proba`, `decide`, `evaluate`, `monitor`, `retune`, `transform`,
        `rule` and `report`.

    Raises
    ------
    SparkcmError
        If a file is missing, damaged, or from a later release. The message names it.

    Examples
    --------
    >>> load("model").decide(frame)  # doctest: +SKIP
    """
    from sparkcm.ml.saved_model import open_model

    return open_model(path)
