"""Learn class probabilities from features, and tune a decision rule on them."""

from typing import Any

from pyspark.ml import Estimator
from pyspark.sql import DataFrame

from sparkcm.ml.model import TunedStage, fitted_by
from sparkcm.ml.params import OptionParams, with_params
from sparkcm.ml.persistence import Persistent
from sparkcm.options.option import Entry


@with_params(Entry.CLASSIFIER)
class TunedClassifierModel(TunedStage):
    """A learner and its tuned rule, from `TunedClassifier.fit` or `load`.

    `transform` adds `probability`, an ML vector, and `prediction`, in the label's own type.
    """


@with_params(Entry.CLASSIFIER)
class TunedClassifier(Estimator[TunedClassifierModel], OptionParams, Persistent):
    """Fit a learner, and tune the rule for `metric` on rows that the learner did not see.

    Only `metric` is required.

    Parameters
    ----------
    **params

    Raises
    ------
    SparkcmError
        For an unknown or malformed Param; and from `fit`, for rows that cannot be used.

    Examples
    --------
    >>> model = TunedClassifier(metric="gmean").fit(train)  # doctest: +SKIP
    """

    def __init__(self, **params: Any) -> None:
        super().__init__()
        self.setParams(**params)

    def copy(self, extra: Any = None) -> "TunedClassifier":
        """Return a copy; `extra` may hold Params of the inner `classifier` too, as a grid does."""
        that = super().copy(extra)
        inner = that.getOrDefault("classifier")
        return that if inner is None else that.setParams(classifier=inner.copy(extra))

    def _fit(self, dataset: DataFrame) -> TunedClassifierModel:
        return self._copyValues(TunedClassifierModel(fitted_by(self, dataset))._resetUid(self.uid))
