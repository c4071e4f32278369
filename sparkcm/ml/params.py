"""The Params of the stages, each with its getter and setter."""

from collections.abc import Callable, Iterable, Mapping
from numbers import Integral, Real
from typing import Any, TypeVar

from pyspark.ml import Estimator
from pyspark.ml.param import Param, Params

from sparkcm.core.errors import OptionError, suggestion
from sparkcm.core.goal import GROUP_RULES
from sparkcm.core.labels import as_label
from sparkcm.core.metrics.base import Metric
from sparkcm.pipeline.spec import DRIVER_ROWS, Spec

Stage = TypeVar("Stage", bound=Params)


def set_params(stage: Params) -> dict[str, Any]:
    """Those that the user has set, by name."""
    return {each.name: stage.getOrDefault(each) for each in stage.params if stage.isSet(each)}


def spec_of(stage: Params) -> Spec:
    return Spec.of_params(set_params(stage), learns=stage.hasParam("learner"))


def _param(
    name: str, doc: str, accepts: Callable[[Any], bool], wanted: str, plain: Callable[[Any], Any]
) -> Param[Any]:
    def convert(value: Any) -> Any:
        if value is not None and not accepts(value):
            raise OptionError(f"{name} must be {wanted}, not {value!r}.")
        return None if value is None else plain(value)

    return Param(Params._dummy(), name, doc, convert)


def _text(name: str, doc: str) -> Param[Any]:
    return _param(name, doc, lambda v: isinstance(v, str) and v != "", "a name", str)


def _list(name: str, doc: str, each: Callable[[Any], Any]) -> Param[Any]:
    def accepts(value: Any) -> bool:
        return isinstance(value, Iterable) and not isinstance(value, str | set | Mapping)

    return _param(name, doc, accepts, "a list", lambda values: list(map(each, values)))


def _whole(name: str, doc: str, least: int) -> Param[Any]:
    def accepts(value: Any) -> bool:
        return isinstance(value, Integral) and least <= int(value) < 2**63

    return _param(name, doc, accepts, f"a whole number of at least {least}", int)


def _real(name: str, doc: str, within: Callable[[float], bool], wanted: str) -> Param[Any]:
    return _param(name, doc, lambda v: isinstance(v, Real) and within(float(v)), wanted, float)


def _accessors(param: Param[Any]) -> tuple[Callable[[Params], Any], Callable[[Stage, Any], Stage]]:
    def getter(self: Params) -> Any:
        return self.getOrDefault(param.name)

    def setter(self: Stage, value: Any) -> Stage:
        return self._set(**{param.name: value})

    getter.__doc__ = f"Get `{param.name}`: {param.doc}."
    setter.__doc__ = f"Set `{param.name}`: {param.doc}."
    return getter, setter


class MetricParams(Params):
    """What it takes to judge predictions."""

    metric = _param(
        "metric",
        "a name such as 'gmean' or 'fbeta(beta=2)', or sparkcm.metrics.custom(fn)",
        lambda value: isinstance(value, str | Metric),
        "a name such as 'f1', or sparkcm.metrics.custom(fn)",
        lambda value: value,
    )
    labelCol = _text("labelCol", "the column of true labels: numbers, strings or booleans")
    labelCols = _list("labelCols", "or, for several labels a row, a 0/1 column for each", str)
    predictionCol = _text("predictionCol", "the column of decisions, in the label's own type")
    weightCol = _text("weightCol", "the column of how many rows each row stands for")
    classes = _list("classes", "the labels, in the order of the probabilities", as_label)
    positiveLabel = Param[Any](
        Params._dummy(),
        "positiveLabel",
        "the positive one of two classes; unset, it is 1, true or yes",
        as_label,
    )
    costs = _param(
        "costs",
        "for the metrics cost and utility: {true label: {predicted label: amount}}",
        lambda v: isinstance(v, Mapping) and all(isinstance(row, Mapping) for row in v.values()),
        "of the form {true label: {predicted label: amount}}",
        lambda costs: {true: dict(row) for true, row in costs.items()},
    )
    handleInvalid = _param(
        "handleInvalid",
        "what to do with a null, NaN or out-of-range score, label or weight: 'error' or 'skip'",
        lambda value: value in ("error", "skip"),
        "'error' or 'skip'",
        str,
    )

    getMetric, setMetric = _accessors(metric)
    getLabelCol, setLabelCol = _accessors(labelCol)
    getLabelCols, setLabelCols = _accessors(labelCols)
    getPredictionCol, setPredictionCol = _accessors(predictionCol)
    getWeightCol, setWeightCol = _accessors(weightCol)
    getClasses, setClasses = _accessors(classes)
    getPositiveLabel, setPositiveLabel = _accessors(positiveLabel)
    getCosts, setCosts = _accessors(costs)
    getHandleInvalid, setHandleInvalid = _accessors(handleInvalid)

    def __init__(self) -> None:
        super().__init__()
        self._setDefault(**dict.fromkeys(param.name for param in self.params))
        self._setDefault(labelCol="label", predictionCol="prediction", handleInvalid="error")

    def setParams(self: Stage, **params: Any) -> Stage:
        """Set several Params by name."""
        names = [param.name for param in self.params]
        for name in params:
            if name not in names:
                raise OptionError(
                    f"{type(self).__name__} has no Param '{name}'.{suggestion(name, names)}"
                )
        return self._set(**params)

    def _set(self: Stage, **params: Any) -> Stage:
        """None unsets a Param."""
        for name in [name for name, value in params.items() if value is None]:
            self.clear(self.getParam(name))
            del params[name]
        return Params._set(self, **params)


class TuningParams(MetricParams):
    """What it takes to tune a rule and apply it."""

    constraints = _param(
        "constraints",
        "bounds that the rule must keep, such as 'precision >= 0.9'",
        lambda value: isinstance(value, list | tuple) and all(isinstance(v, str) for v in value),
        "a list of strings, such as ['precision >= 0.9']",
        list,
    )
    confidence = _real(
        "confidence",
        "the chance that all constraints hold in the population that the rows came from",
        lambda value: 0.5 <= value < 1,
        "from 0.5 to below 1, such as 0.95",
    )
    reviewCost = _param(
        "reviewCost",
        "the cost of sending a row to a person, which may name columns; setting it turns review on",
        lambda value: isinstance(value, Real | str),
        "a number, or text such as '0.01 * amount + 2'",
        lambda value: value if isinstance(value, str) else float(value),
    )
    reviewAccuracy = _real(
        "reviewAccuracy",
        "the share of reviewed rows that get their true class; unset, 1",
        lambda value: 0 < value <= 1,
        "above 0 and at most 1",
    )
    priors = _param(
        "priors",
        "{label: share} in production, where the classes were sampled at different rates",
        lambda value: isinstance(value, Mapping),
        "of the form {label: share}",
        dict,
    )
    limit = _whole("limit", "a hard cap on the rows that are reviewed, or called positive", least=0)
    perCol = _text("perCol", "the limit holds for each value of this column, or each day of a time")
    groupCol = _text(
        "groupCol", "the column of groups, or several as 'A,B', for reports and constraints"
    )
    groupRule = _param(
        "groupRule",
        "'shared' for one rule that never sees the group, or 'per_group' for a rule in each",
        lambda value: value in GROUP_RULES,
        "'shared' or 'per_group'",
        str,
    )
    top = _whole("top", "with several labels a row, give each row exactly this many", least=1)
    solver = _text("solver", "the search for the rule; 'auto' chooses by the metric")
    randomized = _param(
        "randomized",
        "may the rule be a mixture? Unset: only if a Frank-Wolfe solver is named",
        lambda value: isinstance(value, bool),
        "True or False",
        bool,
    )
    probabilityCol = _text("probabilityCol", "a vector or array of probabilities, or one score")
    idCol = _text("idCol", "the column that splits and draws hash; equal ids share a split")
    maxDriverRows = _whole(
        "maxDriverRows", "the most rows that ever reach the driver; 0 means counts only", least=0
    )
    seed = _whole("seed", "the seed of splits, samples and draws", least=0)

    getConstraints, setConstraints = _accessors(constraints)
    getConfidence, setConfidence = _accessors(confidence)
    getReviewCost, setReviewCost = _accessors(reviewCost)
    getReviewAccuracy, setReviewAccuracy = _accessors(reviewAccuracy)
    getPriors, setPriors = _accessors(priors)
    getLimit, setLimit = _accessors(limit)
    getPerCol, setPerCol = _accessors(perCol)
    getGroupCol, setGroupCol = _accessors(groupCol)
    getGroupRule, setGroupRule = _accessors(groupRule)
    getTop, setTop = _accessors(top)
    getSolver, setSolver = _accessors(solver)
    getRandomized, setRandomized = _accessors(randomized)
    getProbabilityCol, setProbabilityCol = _accessors(probabilityCol)
    getIdCol, setIdCol = _accessors(idCol)
    getMaxDriverRows, setMaxDriverRows = _accessors(maxDriverRows)
    getSeed, setSeed = _accessors(seed)

    def __init__(self) -> None:
        super().__init__()
        self._setDefault(
            constraints=[],
            solver="auto",
            probabilityCol="probability",
            maxDriverRows=DRIVER_ROWS,
            seed=0,
        )


class TunerParams(TuningParams):
    probabilityCols = _list("probabilityCols", "or one column for each class", str)

    getProbabilityCols, setProbabilityCols = _accessors(probabilityCols)


class ClassifierParams(TuningParams):
    featuresCol = _text("featuresCol", "the column of features: an ML vector or an array")
    learner = _text(
        "learner", "linear, additive, gbt, xgboost, online or auto; unset, one of the first two"
    )
    regParam = _real(
        "regParam",
        "the L2 penalty of logistic regression; unset, it is chosen on held-out rows",
        lambda value: 0 <= value < float("inf"),
        "a number of at least 0",
    )
    classifier = _param(
        "classifier",
        "any Spark classifier with a probability column, in place of `learner`",
        lambda value: isinstance(value, Estimator) and value.hasParam("probabilityCol"),
        "a Spark classifier that has a probabilityCol",
        lambda value: value,
    )
    holdout = _real(
        "holdout",
        "the share of rows kept from the learner, to tune on",
        lambda value: 0 < value < 1,
        "a share between 0 and 1",
    )
    folds = _whole("folds", "tune on scores cross-fitted in this many folds, then refit", least=2)
    timeCol = _text("timeCol", "the column of times; the rows held out are then the latest")

    getFeaturesCol, setFeaturesCol = _accessors(featuresCol)
    getLearner, setLearner = _accessors(learner)
    getRegParam, setRegParam = _accessors(regParam)
    getClassifier, setClassifier = _accessors(classifier)
    getHoldout, setHoldout = _accessors(holdout)
    getFolds, setFolds = _accessors(folds)
    getTimeCol, setTimeCol = _accessors(timeCol)

    def __init__(self) -> None:
        super().__init__()
        self._setDefault(featuresCol="features")
