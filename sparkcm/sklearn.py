"""A scikit-learn classifier whose decisions are tuned for a metric."""

from collections.abc import Sequence
from dataclasses import replace
from inspect import signature
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from scipy import sparse
from sklearn import config_context, get_config
from sklearn.base import BaseEstimator, ClassifierMixin, MetaEstimatorMixin, clone
from sklearn.model_selection import cross_val_predict
from sklearn.pipeline import Pipeline
from sklearn.utils import get_tags, indexable
from sklearn.utils.metaestimators import available_if
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import (
    check_consistent_length,
    check_is_fitted,
    column_or_1d,
    has_fit_parameter,
)

from sparkcm.core.arrays import Floats, tally
from sparkcm.core.errors import DataError, OptionError, SparkcmError
from sparkcm.core.inputs.amounts import Costs, Spend
from sparkcm.core.inputs.label_arrays import is_matrix
from sparkcm.core.inputs.priors import Priors, prior_factors
from sparkcm.core.inputs.score_arrays import as_columns, as_scores, column_names
from sparkcm.core.labels import Classes, as_label
from sparkcm.core.metrics.base import Metric
from sparkcm.core.metrics.catalogue import choose_metric
from sparkcm.core.scores.user_arrays import Arrays, Columns, read_amounts
from sparkcm.in_memory import evaluate_arrays, tune_arrays
from sparkcm.options.option import Entry
from sparkcm.options.spec import Spec
from sparkcm.rule import Rule, policy_of
from sparkcm.table import draws
from sparkcm.table.arrow_streams import in_pandas, is_arrow_frame
from sparkcm.table.folds import folds_of

__all__ = ["TunedDecisionClassifier"]


def _gives_probabilities(model: "TunedDecisionClassifier") -> bool:
    if not model.probability:
        raise AttributeError("Set probability=True, or call estimator_.predict_proba.")
    return hasattr(getattr(model, "estimator_", model.estimator), "predict_proba")


def _is_one_rule(model: "TunedDecisionClassifier") -> bool:
    may_mix = model.randomized or str(model.solver).startswith("frank_wolfe")
    return not may_mix and model.group_rule != "per_group"


class TunedDecisionClassifier(ClassifierMixin, MetaEstimatorMixin, BaseEstimator):  # type: ignore[misc]
    """Fit a classifier, and tune its decisions for any function of the confusion matrix.

    The rule is tuned on cross-fitted scores, and the classifier is then fitted on all rows.

    Parameters
    ----------
    estimator : a classifier with `predict_proba`; for two classes, `decision_function` will do
    metric : str or a metric from `sparkcm.metrics.custom`
        Such as "f1", "gmean", "fbeta(beta=2)" or "cost".
    constraints : list of str
        Such as "precision >= 0.9". Those across groups need `groups` in `fit`, and `group_rule`.
    folds : int
        Of the cross-fitting. They are stratified, and do not depend on the order of the rows.
    prefit : bool
        Whether `estimator` is fitted already. Then `fit` only tunes, and needs rows that are new
        to it. To keep it fitted through `clone`, wrap it in scikit-learn's `FrozenEstimator`.
    confidence, solver, randomized, costs, review_cost, review_accuracy, priors, other, top
        As in `sparkcm.tune`.
    actions, spend, group_rule, seed
        As in `sparkcm.tune`.
    positive_label : label
        Of two classes. By default it is 1, true or yes; failing those, the second of `classes_`.
    probability : bool
        Whether to offer the classifier's own `predict_proba`. It is off by default, since
        scikit-learn expects `predict` to be the most probable class wherever it is offered.
    n_jobs : int
        How many folds are fitted at once.

    Attributes
    ----------
    estimator_ : the fitted classifier
    rule_ : sparkcm.Rule
    report_ : sparkcm.Report, with the figures on the tuning rows
    classes_ : the labels, in the order of the probabilities

    Examples
    --------
    >>> from sklearn.linear_model import LogisticRegression
    >>> X, y = [[n] for n in range(100)], [n >= 80 for n in range(100)]
    >>> model = TunedDecisionClassifier(LogisticRegression(), metric="f1").fit(X, y)
    >>> model.predict([[5], [95]]).tolist()
    [False, True]
    """

    def __init__(
        self,
        estimator: Any,
        *,
        metric: str | Metric,
        constraints: Sequence[str] = (),
        folds: int = 5,
        prefit: bool = False,
        confidence: float | None = None,
        solver: str = "auto",
        randomized: bool | None = None,
        positive_label: object = None,
        actions: Sequence[str] | None = None,
        costs: Costs | None = None,
        spend: Spend | None = None,
        review_cost: float | str | None = None,
        review_accuracy: float | None = None,
        priors: Priors | None = None,
        other: object = None,
        top: int | None = None,
        group_rule: str | None = None,
        probability: bool = False,
        seed: int = 0,
        n_jobs: int | None = None,
    ) -> None:
        self.estimator = estimator
        self.metric = metric
        self.constraints = constraints
        self.folds = folds
        self.prefit = prefit
        self.confidence = confidence
        self.solver = solver
        self.randomized = randomized
        self.positive_label = positive_label
        self.actions = actions
        self.costs = costs
        self.spend = spend
        self.review_cost = review_cost
        self.review_accuracy = review_accuracy
        self.priors = priors
        self.other = other
        self.top = top
        self.group_rule = group_rule
        self.probability = probability
        self.seed = seed
        self.n_jobs = n_jobs

    def fit(
        self,
        X: Any,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        groups: ArrayLike | None = None,
        ids: ArrayLike | None = None,
        columns: Columns | None = None,
    ) -> "TunedDecisionClassifier":
        """Fit the classifier, unless it is `prefit`, and tune the rule.

        Parameters
        ----------
        X, y : the rows, as `estimator` takes them, and their classes; or a matrix of 0 and 1
        sample_weight : how many rows each row stands for, both in fitting and in tuning
        groups : each row's group, for constraints across groups and for the report
        ids : rows that share one, such as a customer's, are not independent, and share a fold
        columns : the amounts that the costs name; by default those of `X`, if it is a frame

        Raises
        ------
        InfeasibleError
            If no rule meets the constraints.
        SparkcmError
            If an option or a row is invalid.
        """
        if y is None:
            raise DataError("This classifier requires y to be passed, but the target y is None.")
        has_sets = is_matrix(y)
        self._check(has_groups=groups is not None, has_sets=has_sets)
        labels = _as_indicators(y) if has_sets else column_or_1d(y, warn=True)
        check_classification_targets(labels)
        weights = None if sample_weight is None else _as_weights(sample_weight, len(labels))
        (X,) = indexable(X)
        check_consistent_length(X, labels, groups, ids)
        if self.prefit:
            check_is_fitted(self.estimator)
            fitted = self.estimator
        else:
            fitted = clone(self.estimator).fit(X, labels, **_weighing(self.estimator, weights))
        classes = np.arange(labels.shape[1]) if has_sets else np.asarray(fitted.classes_)
        if len(classes) > 2 and not has_sets and not self._takes_many_classes():
            raise OptionError(
                f"Only binary classification is supported. There are {len(classes)} classes, and "
                f"the metric {self.metric} is for two. Name a class in it, or use macro_f1."
            )
        positive: Any = self.positive_label if has_sets else self._positive(classes)
        if self.prefit:
            scores = getattr(fitted, _method(fitted))(X)
        else:
            scores = self._cross_fitted(X, labels, weights, ids)
        scores = _label_scores(scores) if has_sets else _oriented(scores, classes, positive)
        names = (has_sets and column_names(y)) or classes.tolist()
        spec = replace(self._spec, classes=names, positive_label=positive)
        arrays = Arrays(scores, labels, weights, groups, ids=ids, columns=_amounts(X, columns))
        self.rule_ = Rule(*tune_arrays(arrays, spec))
        self.estimator_, self.classes_, self.report_ = fitted, classes, self.rule_.report
        for name in ("n_features_in_", "feature_names_in_"):
            if hasattr(fitted, name):
                setattr(self, name, getattr(fitted, name))
            elif hasattr(self, name):
                delattr(self, name)
        return self

    def predict(
        self, X: Any, groups: ArrayLike | None = None, columns: Columns | None = None
    ) -> NDArray[Any]:
        """Return the tuned decision for each row. A rule for each group needs `groups`.

        A mixture draws by a hash of the row's scores, so a row always gets the same decision.
        With review, this is the best automatic decision; `decide` says which rows to review.
        """
        scores = self._scores(X)
        decided = self.rule_.predict(
            scores, self._draws(scores), groups, columns=self._columns(X, columns)
        )
        return np.asarray(decided, None if self.rule_.actions else self.classes_.dtype)

    def decide(
        self, X: Any, groups: ArrayLike | None = None, columns: Columns | None = None
    ) -> pd.DataFrame:
        """Say what to do with each row, in the frame of `Rule.decide` with a pandas `X`'s index.

        Its `prediction` is that of `predict`, `review` says whether to send the row to a person,
        and `gain` is what that is expected to save.
        """
        scores = self._scores(X)
        decided = self.rule_.decide(
            scores, self._draws(scores), groups, columns=self._columns(X, columns)
        )
        if not (policy_of(self.rule_).has_sets or self.rule_.actions):
            decided["prediction"] = decided["prediction"].to_numpy().astype(self.classes_.dtype)
        return decided.set_axis(X.index) if isinstance(X, pd.DataFrame) else decided

    @available_if(_is_one_rule)  # type: ignore[untyped-decorator]
    def decision_function(self, X: Any) -> NDArray[Any]:
        """Return what the rule gains by each decision; of two, the second's lead over the first.

        That is the score less the threshold, so it ranks the rows as the classifier does.
        """
        scores, policy = self._scores(X), policy_of(self.rule_)
        if policy.has_sets:
            return np.where(self.predict(X), scores + 1e-300, scores - 1)
        columns = as_columns(scores, policy.classes.scored)
        amounts = read_amounts(self._columns(X, None), policy.columns, len(columns))
        gains = policy.preferences(columns, None, amounts)
        if len(policy.decisions) > 2:
            return gains
        signs = (
            2 * policy.automatic.decide(columns, np.zeros(len(columns)), None, amounts) - 1
        )  # which settle ties
        return signs * np.maximum(np.abs(gains[:, 1] - gains[:, 0]), 1e-300)

    @available_if(_gives_probabilities)  # type: ignore[untyped-decorator]
    def predict_proba(self, X: Any) -> NDArray[Any]:
        """Return the classifier's own probabilities.

        The decision need not be the most probable class.
        """
        check_is_fitted(self, "rule_")
        return self.estimator_.predict_proba(X)

    def score(
        self,
        X: Any,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        groups: ArrayLike | None = None,
        columns: Columns | None = None,
    ) -> float:
        """Return the tuned metric on these rows, so that `GridSearchCV` chooses by it.

        As in scikit-learn's scorers, it is negated where lower is better. A reviewed row counts
        as its reviewer decides it, as in the report.
        """
        check_is_fitted(self, "rule_")
        policy = policy_of(self.rule_)
        if policy.has_sets:
            arrays = Arrays(self._scores(X), _as_indicators(y), sample_weight, groups)
            report = evaluate_arrays(policy, arrays, replace(self._spec, constraints=())).to_dict()
            return float(report["test"]["value"]) * (1 if report["greater_is_better"] else -1)
        decided, classes, goal = (
            self.decide(X, groups, columns),
            policy.classes,
            self._spec.judging_rule(policy),
        )
        count, index = len(self.classes_), pd.Index(self.classes_)
        true = index.get_indexer(column_or_1d(y))
        check_consistent_length(true, decided)
        if (true < 0).any():
            raise DataError("Some labels in y are not among the classes that were fitted.")
        weights = (
            np.ones(len(true)) if sample_weight is None else _as_weights(sample_weight, len(true))
        )
        names = pd.Index(self.rule_.actions or self.classes_)
        acts = np.where(decided["review"], len(names), names.get_indexer(decided["prediction"]))
        if goal.priors:
            weights = (
                weights * prior_factors(goal.priors, classes, tally(true, weights, count))[true]
            )
        actions = goal.actions(classes, policy.columns)
        (counts,) = actions.tally(
            true, acts, weights, read_amounts(_amounts(X, columns), actions.columns, len(true))
        )
        return float(goal.metric.bind(classes, actions).merit(counts))

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Give a pickle of an earlier release the defaults of the options that it lacks."""
        parameters = signature(type(self)).parameters.items()
        super().__setstate__(
            {name: x.default for name, x in parameters if x.default is not x.empty} | state
        )

    def __sklearn_tags__(self) -> Any:
        tags, inner = super().__sklearn_tags__(), get_tags(self.estimator)
        tags.input_tags = inner.input_tags
        tags.classifier_tags.multi_class = self._takes_many_classes()
        return tags

    @property
    def _spec(self) -> Spec:
        return Spec.of_keywords(Entry.SKLEARN, vars(self))

    def _columns(self, X: Any, columns: Columns | None) -> Columns | None:
        return _amounts(X, columns) if policy_of(self.rule_).columns else None

    def _scores(self, X: Any) -> Floats:
        check_is_fitted(self, "rule_")
        scores = getattr(self.estimator_, _method(self.estimator_))(X)
        if policy_of(self.rule_).has_sets:
            return _label_scores(scores)
        return _oriented(scores, self.classes_, self.rule_.positive_label)

    def _draws(self, scores: Floats) -> Floats | None:
        return draws.of_scores(self.seed, scores, None) if self.rule_.randomized else None

    def _check(self, has_groups: bool, has_sets: bool) -> None:
        """Check all that can be checked before the slow part."""
        replace(self._spec, has_sets=has_sets or bool(self.top)).goal_for(has_groups)
        if self.top and not has_sets:
            raise OptionError("top is for several labels a row. Give y as a matrix of 0 and 1.")
        if self.confidence is not None and not self.prefit:
            raise OptionError("confidence needs held-out rows and no refit. Set prefit=True.")
        if _method(self.estimator) != "predict_proba" and has_sets:
            raise OptionError("Several labels a row need a classifier that has predict_proba.")

    def _takes_many_classes(self) -> bool:
        """Tell whether the metric fits three classes. Plain f1, for one, fits only two."""

        def fits(classes: Classes) -> bool:
            try:
                choose_metric(self.metric, None).bind(classes)
            except SparkcmError:
                return False
            return True

        is_plain = isinstance(self.metric, str) and "class" not in self.metric
        return not (is_plain and fits(Classes((0, 1), positive=1)) and not fits(Classes((0, 1, 2))))

    def _positive(self, classes: NDArray[Any]) -> Any:
        if len(classes) != 2:
            return self.positive_label
        known = Classes(tuple(map(as_label, classes))).with_positive(self.positive_label)
        return known.labels[known.scored]

    def _cross_fitted(
        self, X: Any, labels: NDArray[Any], weights: Floats | None, ids: ArrayLike | None
    ) -> Any:
        counts = np.full(len(labels), True) if weights is None else weights > 0
        folds = folds_of(X, labels, counts, ids, self._spec.folds or 5, self.seed)
        # A plain classifier gets the weights here as it does in the last fit, without asking.
        routes = get_config()["enable_metadata_routing"] and not has_fit_parameter(
            self.estimator, "sample_weight"
        )
        with config_context(enable_metadata_routing=routes):
            return cross_val_predict(
                self.estimator,
                X,
                labels,
                cv=folds,
                method=_method(self.estimator),
                params=_weighing(self.estimator, weights),
                n_jobs=self.n_jobs,
            )


def _method(estimator: Any) -> str:
    for name in ("predict_proba", "decision_function"):
        if hasattr(estimator, name):
            return name
    raise OptionError(
        f"{type(estimator).__name__} gives no scores to tune on. Use a classifier that has "
        "predict_proba, or wrap it in CalibratedClassifierCV."
    )


def _oriented(scores: ArrayLike, classes: NDArray[Any], positive: object) -> Floats:
    """Turn a margin of `decision_function`, which is for the second class, to the positive one."""
    matrix = as_scores(scores)
    if matrix.shape[1] == 1:
        return matrix if positive == classes[-1] else -matrix
    if matrix.min(initial=0) < 0:
        raise OptionError(
            "More than two classes need probabilities, and this classifier gives margins. "
            "Wrap it in CalibratedClassifierCV."
        )
    return matrix


def _label_scores(probabilities: Any) -> Floats:
    """Return a column for each label. Some classifiers give a matrix of two classes for each."""
    if isinstance(probabilities, list):
        return np.column_stack([each[:, 1:].sum(axis=1) for each in probabilities])
    return probabilities


def _as_indicators(y: Any) -> NDArray[Any]:
    return y.toarray() if sparse.issparse(y) else np.asarray(y)


def _amounts(X: Any, columns: Columns | None) -> Columns | None:
    is_frame = isinstance(X, pd.DataFrame) or is_arrow_frame(X)
    return in_pandas(X if columns is None and is_frame else columns)


def _weighing(estimator: Any, weights: Floats | None) -> dict[str, Floats]:
    """Return the argument of `fit`.

    Without metadata routing, a pipeline wants its last step's name.
    """
    if weights is None:
        return {}
    prefix = ""
    while isinstance(estimator, Pipeline) and not get_config()["enable_metadata_routing"]:
        name, estimator = estimator.steps[-1]
        prefix += f"{name}__"
    return {f"{prefix}sample_weight": weights}


def _as_weights(sample_weight: ArrayLike, rows: int) -> Floats:
    weights = np.asarray(sample_weight, dtype=float)
    if weights.shape != (rows,) or not (np.isfinite(weights) & (weights >= 0)).all():
        raise DataError(f"sample_weight needs a number of at least 0 for each of {rows:,} rows.")
    if not weights.any():
        raise DataError("Every sample weight is zero. Give some rows a weight above zero.")
    return weights
