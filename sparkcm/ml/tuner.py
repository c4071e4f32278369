"""Tune a decision rule on scores that you already have."""

from typing import Any

from pyspark.ml import Estimator
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from sparkcm.core.class_order import LabelColumn, class_order
from sparkcm.core.errors import OptionError
from sparkcm.core.labels import refuse_non_classes, refuse_one_class
from sparkcm.core.notices import Notice, warn
from sparkcm.core.progress import Clock
from sparkcm.core.rule import Rule
from sparkcm.core.tuning import tune_scores
from sparkcm.engine.columns import field
from sparkcm.engine.inputs import ScoreInput
from sparkcm.engine.passes import Passes
from sparkcm.engine.scores import ScoredRows, SparkScores
from sparkcm.ml.decider import Decider, group_input, refuse_existing, refuse_stream
from sparkcm.ml.params import TunerParams
from sparkcm.ml.persistence import Persistent

_DRAWS_FROM_SCORES = Notice(
    "draws_from_scores",
    "The rule is a mixture and there is no idCol, so its draws hash the rounded scores, and rows "
    "with equal scores get one decision. Set idCol (--id) to a column that tells rows apart.",
)


class DecisionModel(Decider, TunerParams):
    """A decision rule over scores. `transform` adds `prediction`, and needs no label."""

    _public_name = "DecisionModel"

    @staticmethod
    def from_rule(rule: Rule, **params: Any) -> "DecisionModel":
        """Wrap a rule that was made elsewhere, as in `from_rule(rule, probabilityCol="score")`."""
        if not isinstance(rule, Rule):
            raise OptionError(f"from_rule takes a sparkcm.Rule, not {type(rule).__name__}.")
        model = DecisionModel().setParams(**params)
        model._rule = rule
        warn(model._draw_notices())
        return model

    def _transform(self, dataset: DataFrame) -> DataFrame:
        refuse_existing(dataset, self.getPredictionCol(), "predictionCol")
        scores = ScoreInput.of(dataset, self._score_columns)
        scores.require_width(len(self.rule.classes))
        # Scores move in their last bits between runs, and a draw must not.
        values = F.array(scores.values) if scores.one_score else scores.values
        return self._decided(dataset, scores, F.transform(values, lambda p: p.cast("float")))

    def _scored(self, frame: DataFrame) -> tuple[DataFrame, list[str]]:
        return frame, self._score_columns

    def _draw_notices(self) -> list[Notice]:
        return [_DRAWS_FROM_SCORES] if self.rule.randomized and not self.getIdCol() else []


class DecisionTuner(Estimator[DecisionModel], TunerParams, Persistent):
    """Finds the decision rule that is best for `metric`, on scores from any model.

    >>> model = DecisionTuner(metric="f1", probabilityCol="score").fit(validation)

    Tune on rows that the model was not fitted to. `explainParams()` lists the options.
    """

    _public_name = "DecisionTuner"

    def __init__(self, **params: Any) -> None:
        super().__init__()
        self.setParams(**params)

    def _fit(self, dataset: DataFrame) -> DecisionModel:
        goal, clock = self._goal, Clock()
        refuse_stream(dataset, "fit")
        if self.getIdCol():
            field(dataset, self.getIdCol(), "id")
        with Passes() as passes, clock.stage("tune", "Tuning the rule"):
            label, weight = self.getLabelCol(), self.getWeightCol()
            group = group_input(dataset, self)
            rows = ScoredRows.of(dataset, label, self._score_columns, weight, passes, group)
            scores = self._surveyed(rows)
            tuned = tune_scores(scores, goal, order_given=self.getClasses() is not None)
            model = self._copyValues(DecisionModel()._resetUid(self.uid))
            report = model._adopt(scores, tuned, rows.label.source, passes.count)
        model._report = report._amended(model._draw_notices(), seconds=clock.seconds)
        warn(model._report._notices)
        return model

    def _surveyed(self, rows: ScoredRows) -> SparkScores:
        survey, where = rows.survey(), rows.label.where
        width = rows.width(survey, self._skips)
        if len(survey.labels) > width:
            refuse_non_classes(survey.labels, where, survey.rows)
        if len(survey.labels) < 2:
            survey.skipped(self._skips)
            refuse_one_class(survey.labels, where)
        classes = class_order(
            LabelColumn(where, survey.labels, rows.label.indexed),
            width,
            rows.scores.where,
            self.getClasses(),
            rows.scores.names,
        ).with_positive(self.getPositiveLabel())
        census = survey.census(classes, self._skips)
        refuse_one_class(census.present(classes), where)
        driver_rows = self._driver_rows(len(classes))
        return SparkScores(rows, survey, classes, census, driver_rows, self.getSeed())
