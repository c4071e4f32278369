"""Tune a decision rule on scores that you already have."""

from typing import Any

from pyspark.ml import Estimator
from pyspark.sql import DataFrame

from sparkcm.core.errors import OptionError
from sparkcm.core.notices import warn
from sparkcm.ml.model import TunedStage, fitted_by
from sparkcm.ml.params import OptionParams, spec_of, with_params
from sparkcm.ml.persistence import Persistent
from sparkcm.options.option import Entry
from sparkcm.pipeline.steps.model import Model, typed_schema
from sparkcm.rule import Rule, policy_of


@with_params(Entry.TUNER)
class DecisionModel(TunedStage):
    """A decision rule over scores, from `DecisionTuner.fit`, `from_rule` or `load`.

    `transform` adds `prediction`, and needs no label.
    """

    @staticmethod
    def from_rule(rule: Rule, **params: Any) -> "DecisionModel":
        """Wrap a rule that was made elsewhere.

        Parameters
        ----------
        rule : from `sparkcm.tune`, `Rule.from_json` or another model
        **params : those of `DecisionTuner`, such as `probabilityCol`

        Examples
        --------
        >>> model = DecisionModel.from_rule(Rule.from_threshold(0.3), probabilityCol="score")
        """
        if not isinstance(rule, Rule):
            raise OptionError(f"from_rule takes a sparkcm.Rule, not {type(rule).__name__}.")
        spec = spec_of(DecisionTuner(**params))
        model = Model(typed_schema(spec), spec, policy_of(rule))
        warn(model.draw_notices)
        return DecisionModel(model).setParams(**params)


@with_params(Entry.TUNER)
class DecisionTuner(Estimator[DecisionModel], OptionParams, Persistent):
    """Find the decision rule that is best for `metric`, on scores from any model.

    Tune on rows that the model was not fitted to. Only `metric` is required.

    Parameters
    ----------
    **params

    Raises
    ------
    SparkcmError
        For an unknown or malformed Param; and from `fit`, for rows that cannot be used.

    Examples
    --------
    >>> model = DecisionTuner(metric="f1", probabilityCol="score").fit(rows)  # doctest: +SKIP
    """

    def __init__(self, **params: Any) -> None:
        super().__init__()
        self.setParams(**params)

    def _fit(self, dataset: DataFrame) -> DecisionModel:
        return self._copyValues(DecisionModel(fitted_by(self, dataset))._resetUid(self.uid))
