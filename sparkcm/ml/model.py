"""What both fitted stages share: a model of the pipeline's, under the Params as they now stand."""

from dataclasses import replace

from pyspark.ml import Model as FittedStage
from pyspark.sql import DataFrame

from sparkcm.core.errors import OptionError
from sparkcm.core.notices import warn
from sparkcm.ml.frames import spark_table, transformed
from sparkcm.ml.params import OptionParams, spec_of
from sparkcm.ml.persistence import Persistent
from sparkcm.pipeline.evaluate import evaluate
from sparkcm.pipeline.fit import fit_typed
from sparkcm.pipeline.steps.model import Model, typed_schema
from sparkcm.report import Report, notices_of
from sparkcm.rule import Rule

_ONE_VS_REST_LABEL = "mc2b$"  # begins the name of the column that it makes for each class


class TunedStage(FittedStage, OptionParams, Persistent):
    def __init__(self, model: Model | None = None) -> None:
        super().__init__()
        self._fitted = model

    @property
    def rule(self) -> Rule:
        """The decision rule."""
        return Rule(self._model().policy, self.report)

    @property
    def report(self) -> Report | None:
        """The figures of the fit; None for a model made by `from_rule`."""
        return Report(self._fitted.report) if self._fitted and self._fitted.report else None

    def evaluate(self, dataset: DataFrame) -> Report:
        """Return the metric on new labelled rows, beside that of the most probable class.

        Parameters
        ----------
        dataset : a DataFrame with the label, and the columns that `transform` needs

        Returns
        -------
        Report
            With the figures under `test`. The rule is never tuned again.

        Raises
        ------
        SparkcmError
            If a column is missing, or a row is invalid and `handleInvalid` is "error".
        """
        model = self._model()
        with spark_table(dataset, "evaluate", model.spec) as table:
            return Report(evaluate(table, model))

    def _transform(self, dataset: DataFrame) -> DataFrame:
        model = self._model()
        vector = (model.spec.probability_col or "probability") if model.scorer else None
        return transformed(dataset, model, vector)

    def _model(self) -> Model:
        if self._fitted is None:
            raise OptionError(f"This {type(self).__name__} has no rule. Fit one, or load one.")
        spec = spec_of(self)
        return replace(self._fitted, spec=spec, schema=typed_schema(spec))

    _saved_model = _model


def fitted_by(estimator: OptionParams, dataset: DataFrame) -> Model:
    spec = spec_of(estimator).checked()
    if spec.label_col.startswith(_ONE_VS_REST_LABEL):
        raise OptionError(
            f"OneVsRest compares raw scores, so it would ignore the rules that "
            f"{type(estimator).__name__} tunes. Use that stage by itself: it takes many classes."
        )
    with spark_table(dataset, "fit", spec) as table:
        model = fit_typed(table, spec)
    warn(notices_of(model.report) if model.report else ())
    return model
