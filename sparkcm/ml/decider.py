"""What both fitted models share: a rule, its report, and how they apply and evaluate it."""

from collections.abc import Mapping, Sequence
from typing import Any

from pyspark.ml import Model
from pyspark.sql import Column, DataFrame, SparkSession
from pyspark.sql import functions as F
from pyspark.sql.types import DataType, StructField, _parse_datatype_json_value

from sparkcm.core.errors import DataError, OptionError
from sparkcm.core.evaluation import Evaluation
from sparkcm.core.goal import Goal
from sparkcm.core.labels import Label
from sparkcm.core.progress import Clock
from sparkcm.core.report import Report, new_report
from sparkcm.core.rule import Rule
from sparkcm.core.tuning import Tuned
from sparkcm.engine.columns import quoted, with_metadata
from sparkcm.engine.decisions import with_decisions
from sparkcm.engine.groups import GroupInput
from sparkcm.engine.hashing import DRAW, uniform
from sparkcm.engine.inputs import ScoreInput
from sparkcm.engine.passes import Passes
from sparkcm.engine.scores import ScoredRows, SparkScores
from sparkcm.engine.splits import id_key
from sparkcm.engine.sql import pick
from sparkcm.ml.params import TuningParams
from sparkcm.ml.persistence import Persistent, plain_params


class Decider(Model, TuningParams, Persistent):
    def __init__(self) -> None:
        super().__init__()
        self._rule: Rule | None = None
        self._report: Report | None = None
        self._label_type: DataType | None = None

    @property
    def rule(self) -> Rule:
        """The decision rule."""
        if self._rule is None:
            raise OptionError(f"This {type(self).__name__} has no rule. Fit one, or load one.")
        return self._rule

    @property
    def report(self) -> Report | None:
        """The figures of the fit; None for a model made by `from_rule`."""
        return self._report

    def _scored(self, frame: DataFrame) -> tuple[DataFrame, list[str]]:
        """A frame with the label, the weight and the scores; and the scores' columns."""
        raise NotImplementedError

    def evaluate(self, dataset: DataFrame) -> Report:
        """The metric on new labelled rows, beside that of the most probable class."""
        rule, clock = self.rule, Clock()
        classes = rule._classes
        goal = Goal.of(self.getMetric(), self.getCosts(), self.getConstraints())
        metric, constraints = goal.metric.bind(classes), [c.bind(classes) for c in goal.constraints]
        refuse_stream(dataset, "evaluate")
        with Passes() as passes, clock.stage("test", "Evaluating the rule"):
            frame, columns = self._scored(dataset)
            group = group_input(frame, self, rule._groups, required=goal.by_group)
            label, weight = self.getLabelCol(), self.getWeightCol()
            rows = ScoredRows.of(frame, label, columns, weight, passes, group)
            scores = rows.against(classes, self._skips)
            evaluation = Evaluation.of_rule(scores, rule, metric, self.getSeed(), constraints)
        fitted = self._report._data if self._report else {}
        return new_report(metric, rule, fitted.get("solver"), passes.count)._amended(
            [*scores.census.notices(classes, "test"), *evaluation.notices],
            scores.census.skipped,
            clock.seconds,
            test=evaluation.to_dict(),
            params=plain_params(self),
            features=fitted.get("features"),
            learner=fitted.get("learner"),
        )

    def _adopt(self, scores: SparkScores, tuned: Tuned, label: StructField, passes: int) -> Report:
        """Take on a tuned rule, and begin its report."""
        self._rule, self._label_type = tuned.rule, label.dataType
        evaluation = Evaluation.of_tuning(scores, tuned, self.getSeed())
        return new_report(tuned.metric, tuned.rule, tuned.solver, passes)._amended(
            [*tuned.notices, *evaluation.notices],
            scores.census.skipped,
            tuning=evaluation.to_dict(),
            params=plain_params(self),
            **tuned.findings,
        )

    def _decided(self, frame: DataFrame, scores: ScoreInput, stand_in: Column) -> DataFrame:
        """Adds the prediction. Without an id, a mixture's draw hashes `stand_in`."""
        rule, output = self.rule, self.getPredictionCol()
        draw = None
        if rule.randomized:
            name = self.getIdCol()
            key = stand_in if name is None else id_key(frame, name, F.xxhash64(stand_in))
            draw = uniform(self.getSeed(), DRAW, key)
        group = group_input(frame, self, rule._groups) if rule._groups else None
        frame = with_decisions(frame, rule, scores, draw, self._skips, output, group)
        labels = F.expr(pick(rule._classes.labels, quoted(output)))
        typed = labels if self._label_type is None else labels.cast(self._label_type)
        frame = frame.withColumn(output, typed)
        if names := rule._classes.names:  # so that IndexToString works on the predictions
            by_index = [name for _, name in sorted(zip(rule.classes, names, strict=True))]
            return with_metadata(frame, output, {"ml_attr": {"type": "nominal", "vals": by_index}})
        return frame

    def _save_state(self, spark: SparkSession, path: str) -> dict[str, Any]:
        return {
            "rule": self.rule._to_dict(),
            "report": self._report and self._report._data,
            "label_type": None if self._label_type is None else self._label_type.jsonValue(),
        }

    def _load_state(self, spark: SparkSession, path: str, state: Mapping[str, Any]) -> None:
        self._rule = Rule._from_dict(state["rule"])
        self._report = state["report"] and Report(state["report"])
        self._label_type = state["label_type"] and _parse_datatype_json_value(state["label_type"])


def group_input(
    frame: DataFrame, params: TuningParams, known: Sequence[Label] = (), required: bool = False
) -> GroupInput | None:
    if (name := params.getGroupCol()) is not None:
        return GroupInput.of(frame, name, known, params._skips)
    if known or required:
        raise OptionError("This rule or its constraints need each row's group. Set groupCol.")
    return None


def refuse_existing(frame: DataFrame, name: str, param: str) -> None:
    if name.casefold() in (each.casefold() for each in frame.columns):
        raise DataError(
            f"The rows already have a column '{name}', which would be overwritten. Drop or "
            f"rename it, or set {param} to another name."
        )


def refuse_stream(frame: DataFrame, verb: str) -> None:
    if not hasattr(frame, "isStreaming"):
        raise DataError(
            f"`{verb}` takes a Spark DataFrame, not {type(frame).__name__}. For NumPy or pandas "
            "data, use sparkcm.tune."
        )
    if frame.isStreaming:
        raise DataError(f"`{verb}` needs all its rows at once, and this frame is a stream.")
