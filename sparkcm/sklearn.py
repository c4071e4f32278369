"""A scikit-learn classifier whose decisions are tuned for a metric."""

from collections.abc import Sequence
from dataclasses import replace
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from scipy import sparse
from sklearn import get_config
from sklearn.base import BaseEstimator, ClassifierMixin, MetaEstimatorMixin, clone
from sklearn.model_selection import cross_val_predict
from sklearn.pipeline import Pipeline
from sklearn.utils import get_tags, indexable
from sklearn.utils.metaestimators import available_if
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_consistent_length, check_is_fitted, column_or_1d

from sparkcm.core.amounts import Costs
from sparkcm.core.arrays import Flags, Floats, Ints
from sparkcm.core.errors import DataError, OptionError, SparkcmError
from sparkcm.core.goal import Goal
from sparkcm.core.in_memory import tune
from sparkcm.core.labels import Classes, as_label
from sparkcm.core.metrics.base import Metric
from sparkcm.core.metrics.catalogue import choose_metric
from sparkcm.core.rules.rule import policy_of
from sparkcm.core.scores.matrix import as_columns, as_scores
from sparkcm.table import draws
from sparkcm.table.hashing import SPLIT, hashed, salted, start
from sparkcm.table.repeats import COMMON_SHARE, FEW_COPIES, Repeats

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
    confidence, solver, randomized, costs, group_rule, seed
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
        costs: Costs | None = None,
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
        self.costs = costs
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
    ) -> "TunedDecisionClassifier":
        """Fit the classifier, unless it is `prefit`, and tune the rule.

        Parameters
        ----------
        X, y : the rows, as `estimator` takes them, and their classes
        sample_weight : how many rows each row stands for, both in fitting and in tuning
        groups : each row's group, for constraints across groups and for the report

        Raises
        ------
        InfeasibleError
            If no rule meets the constraints.
        SparkcmError
            If an option or a row is invalid.
        """
        self._check(has_groups=groups is not None)
        if y is None:
            raise DataError("This classifier requires y to be passed, but the target y is None.")
        labels = column_or_1d(y, warn=True)
        check_classification_targets(labels)
        weights = None if sample_weight is None else _as_weights(sample_weight, len(labels))
        (X,) = indexable(X)
        check_consistent_length(X, labels, groups)
        if self.prefit:
            check_is_fitted(self.estimator)
            fitted = self.estimator
        else:
            fitted = clone(self.estimator).fit(X, labels, **_weighing(self.estimator, weights))
        classes = np.asarray(fitted.classes_)
        if len(classes) > 2 and not self._takes_many_classes():
            raise OptionError(
                f"Only binary classification is supported. There are {len(classes)} classes, and "
                f"the metric {self.metric} is for two. Name a class in it, or use macro_f1."
            )
        positive = self._positive(classes)
        if self.prefit:
            scores = getattr(fitted, _method(fitted))(X)
        else:
            scores = self._cross_fitted(X, labels, weights)
        self.rule_ = tune(
            _oriented(scores, classes, positive),
            labels,
            self.metric,
            constraints=self.constraints,
            confidence=self.confidence,
            solver=self.solver,
            randomized=self.randomized,
            classes=classes.tolist(),
            positive_label=positive,
            costs=self.costs,
            weights=weights,
            groups=groups,
            group_rule=self.group_rule,
            seed=self.seed,
        )
        self.estimator_, self.classes_, self.report_ = fitted, classes, self.rule_.report
        for name in ("n_features_in_", "feature_names_in_"):
            if hasattr(fitted, name):
                setattr(self, name, getattr(fitted, name))
            elif hasattr(self, name):
                delattr(self, name)
        return self

    def predict(self, X: Any, groups: ArrayLike | None = None) -> NDArray[Any]:
        """The tuned decision for each row. A rule for each group needs `groups`.

        A mixture draws by a hash of the row's scores, so a row always gets the same decision.
        With review, this is the best automatic decision; `decide` says which rows to review.
        """
        scores = self._scores(X)
        return self.rule_.predict(scores, self._draws(scores), groups).astype(self.classes_.dtype)

    def decide(self, X: Any, groups: ArrayLike | None = None) -> pd.DataFrame:
        """What to do with each row: the frame of `Rule.decide`, with the index of a pandas `X`.

        Its `prediction` is that of `predict`, `review` says whether to send the row to a person,
        and `gain` is what that is expected to save.
        """
        scores = self._scores(X)
        decided = self.rule_.decide(scores, self._draws(scores), groups)
        decided["prediction"] = decided["prediction"].to_numpy().astype(self.classes_.dtype)
        return decided.set_axis(X.index) if isinstance(X, pd.DataFrame) else decided

    @available_if(_is_one_rule)  # type: ignore[untyped-decorator]
    def decision_function(self, X: Any) -> NDArray[Any]:
        """What the rule gains by each decision. For two classes, the second's lead over the first.

        That is the score less the threshold, so it ranks the rows as the classifier does.
        """
        scores, policy = self._scores(X), policy_of(self.rule_)
        columns = as_columns(scores, policy.classes.scored)
        gains = policy.preferences(columns, None, None)
        if len(self.classes_) > 2:
            return gains
        signs = 2 * policy.decide(columns, np.zeros(len(columns))) - 1  # which settle ties
        return signs * np.maximum(np.abs(gains[:, 1] - gains[:, 0]), 1e-300)

    @available_if(_gives_probabilities)  # type: ignore[untyped-decorator]
    def predict_proba(self, X: Any) -> NDArray[Any]:
        """The classifier's own probabilities. The decision need not be the most probable class."""
        check_is_fitted(self, "rule_")
        return self.estimator_.predict_proba(X)

    def score(
        self,
        X: Any,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        groups: ArrayLike | None = None,
    ) -> float:
        """The tuned metric on these rows, so that `GridSearchCV` chooses by it.

        As in scikit-learn's scorers, it is negated where lower is better. A reviewed row counts
        as its reviewer decides it, as in the report.
        """
        decided, classes = self.decide(X, groups), policy_of(self.rule_).classes
        count, index = len(self.classes_), pd.Index(self.classes_)
        true = index.get_indexer(column_or_1d(y))
        check_consistent_length(true, decided)
        if (true < 0).any():
            raise DataError("Some labels in y are not among the classes that were fitted.")
        weights = (
            np.ones(len(true)) if sample_weight is None else _as_weights(sample_weight, len(true))
        )
        acts = np.where(decided["review"], count, index.get_indexer(decided["prediction"]))
        actions = self._goal.actions(classes)
        (counts,) = actions.tally(true, acts, weights, None)
        return float(self._goal.metric.bind(classes, actions).merit(counts))

    def __sklearn_tags__(self) -> Any:
        tags, inner = super().__sklearn_tags__(), get_tags(self.estimator)
        tags.input_tags = inner.input_tags
        tags.classifier_tags.multi_class = self._takes_many_classes()
        return tags

    @property
    def _goal(self) -> Goal:
        return Goal.of(self.metric, self.costs, self.constraints)

    def _scores(self, X: Any) -> Floats:
        check_is_fitted(self, "rule_")
        scores = getattr(self.estimator_, _method(self.estimator_))(X)
        return _oriented(scores, self.classes_, self.rule_.positive_label)

    def _draws(self, scores: Floats) -> Floats | None:
        return draws.of_scores(self.seed, scores, None) if self.rule_.randomized else None

    def _check(self, has_groups: bool) -> None:
        """All that can be checked before the slow part."""
        if not (isinstance(self.folds, Integral) and self.folds >= 2):
            raise OptionError(f"folds must be a whole number of at least 2, not {self.folds!r}.")
        if self.confidence is not None and not self.prefit:
            raise OptionError("confidence needs held-out rows and no refit. Set prefit=True.")
        options = {"solver": self.solver, "randomized": self.randomized}
        goal = replace(
            self._goal,
            group_rule=self.group_rule,
            confidence=self.confidence,
            seed=self.seed,
            **options,
        )
        goal.check(has_groups, has_learner=False)
        _method(self.estimator)

    def _takes_many_classes(self) -> bool:
        """False for a metric, such as plain f1, that fits two classes and not three."""

        def fits(classes: Classes) -> bool:
            try:
                choose_metric(self.metric, None).bind(classes)
            except SparkcmError:
                return False
            return True

        is_plain = isinstance(self.metric, str) and "class" not in self.metric
        return not (is_plain and fits(Classes((0, 1), positive=1)) and not fits(Classes((0, 1, 2))))

    def _positive(self, classes: NDArray[Any]) -> object:
        if len(classes) != 2:
            return self.positive_label
        known = Classes(tuple(map(as_label, classes))).with_positive(self.positive_label)
        return known.labels[known.scored]

    def _cross_fitted(self, X: Any, labels: NDArray[Any], weights: Floats | None) -> Floats:
        counts = np.full(len(labels), True) if weights is None else weights > 0
        folds = _folds(X, labels, counts, int(self.folds), self.seed)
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
    """A margin of `decision_function` is for the second class, and ours for the positive one."""
    matrix = as_scores(scores)
    if matrix.shape[1] == 1:
        return matrix if positive == classes[-1] else -matrix
    if matrix.min(initial=0) < 0:
        raise OptionError(
            "More than two classes need probabilities, and this classifier gives margins. "
            "Wrap it in CalibratedClassifierCV."
        )
    return matrix


def _weighing(estimator: Any, weights: Floats | None) -> dict[str, Floats]:
    """The argument of `fit`. Without metadata routing, a pipeline wants its last step's name."""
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


def _folds(
    X: Any, labels: NDArray[Any], counts: Flags, folds: int, seed: int
) -> list[tuple[Ints, Ints]]:
    """Each class's distinct rows are dealt out in the order of their hashes.

    Copies of a row share a fold, as one row with their weight would. Those of a row that is common,
    or repeats by chance, are dealt out too, or the other folds would never see it.
    """
    rows = pd.DataFrame({"label": labels, "key": hashed(_keys(X), salted(seed, SPLIT))})[counts]
    copies = rows.groupby(["label", "key"])
    repeats = Repeats.of(rows["key"].to_numpy(), pd.factorize(rows["label"])[0])
    most = FEW_COPIES if repeats.are_by_chance(None) else max(FEW_COPIES, COMMON_SHARE * len(rows))
    is_common = copies["key"].transform("size") > most
    rows["copy"] = copies.cumcount().where(is_common, 0)
    places = np.zeros(len(labels), int)
    places[counts] = rows.groupby(["label", "key", "copy"]).ngroup() % folds
    if rows["label"].nunique() < 2:
        raise DataError("The rows that have weight are all of one class. Tuning needs two classes.")
    splits: list[tuple[Ints, Ints]] = []
    for fold in np.unique(places):
        training = places != fold
        for label in np.setdiff1d(labels, labels[training & counts]):
            training |= labels == label  # a class of one row cannot be both learned and held out
        splits.append((np.flatnonzero(training), np.flatnonzero(places == fold)))
    return splits


def _keys(X: Any) -> NDArray[np.uint64]:
    """A hash of each row, whatever its form."""
    if sparse.issparse(X):
        rows = sparse.csr_matrix(X)
        terms = hashed(rows.indices.astype(np.int64), hashed(rows.data.astype(float), start()))
        return np.diff(np.r_[np.uint64(0), np.cumsum(terms * (rows.data != 0))][rows.indptr])
    if not isinstance(X, pd.DataFrame):
        cells = np.asarray(X) if hasattr(X, "__array__") else np.array(X, dtype=object)
        X = pd.DataFrame(cells.reshape(len(cells), -1)).infer_objects()
    texts = {name: str for name, kind in X.dtypes.items() if kind == "object"}
    return pd.util.hash_pandas_object(X.astype(texts), index=False).to_numpy()
