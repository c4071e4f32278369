"""Learn class probabilities from features, and tune a decision rule on them."""

from collections.abc import Mapping
from typing import Any

from pyspark.ml import Estimator
from pyspark.ml.functions import array_to_vector
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from sparkcm.core.errors import OptionError
from sparkcm.core.invalid import SKIP_ADVICE, SOME_ROWS
from sparkcm.core.notices import Notice, warn
from sparkcm.core.progress import Clock
from sparkcm.engine.columns import column, quoted, unused_name
from sparkcm.engine.features import FEATURE_FAULT, FeatureInput, valid_vector, vector_width
from sparkcm.engine.inputs import ScoreInput
from sparkcm.engine.passes import Passes
from sparkcm.engine.sql import FAILURE_PREFIX
from sparkcm.learners.choice import choose_learners, judge_by, load_scorer
from sparkcm.learners.schedule import Schedule
from sparkcm.learners.training import Learner, Scorer
from sparkcm.ml.contest import Contest, Entry
from sparkcm.ml.decider import Decider, refuse_existing, refuse_stream
from sparkcm.ml.examples import Examples
from sparkcm.ml.params import ClassifierParams
from sparkcm.ml.persistence import Persistent

_REFITTED = Notice(
    "refitted_after_constraints",
    "The constraints were met by out-of-fold scores, and the model was then refitted, so its own "
    "scores may miss them. Set holdout in place of folds.",
)


class TunedClassifierModel(Decider, ClassifierParams):
    """A learner and its tuned rule. `transform` adds `probability` and `prediction`."""

    _public_name = "TunedClassifierModel"
    _scorer: Scorer

    def _transform(self, dataset: DataFrame) -> DataFrame:
        output = self.getProbabilityCol()
        refuse_existing(dataset, self.getPredictionCol(), "predictionCol")
        refuse_existing(dataset, output, "probabilityCol")
        frame = self._with_scores(dataset, output)
        key = F.xxhash64(FeatureInput.of(dataset, self.getFeaturesCol()).vectors)
        frame = self._decided(frame, ScoreInput.of(frame, [output]), key)
        scores = column(output)
        return frame.withColumn(output, F.when(scores.isNotNull(), array_to_vector(scores)))

    def _scored(self, frame: DataFrame) -> tuple[DataFrame, list[str]]:
        output = unused_name("probability", frame.columns)
        return self._with_scores(frame, output), [output]

    def _with_scores(self, frame: DataFrame, output: str) -> DataFrame:
        """Adds an array of probabilities; for invalid features, null or an error."""
        features, width = FeatureInput.of(frame, self.getFeaturesCol()), self._scorer.width
        parts = unused_name("sparkcm_parts", frame.columns)
        valid, fault = valid_vector(quoted(parts)), FEATURE_FAULT
        if width is not None:
            valid += f" AND {vector_width(quoted(parts))} = {width}"
            fault += f", or not {width:,} in number as in training,"
        message = f"{FAILURE_PREFIX}{fault} in {SOME_ROWS} of {features.where}. {SKIP_ADVICE}"
        refusal = F.lit(True) if self._skips else F.raise_error(F.lit(message)).cast("boolean")
        usable = F.when(F.expr(valid), True).otherwise(~refusal)
        frame = frame.withColumn(parts, F.unwrap_udt(features.vectors))
        return self._scorer.score(frame, F.when(usable, features.vectors), output).drop(parts)

    def _save_state(self, spark: SparkSession, path: str) -> dict[str, Any]:
        state = super()._save_state(spark, path)
        return state | {"scorer": self._scorer.save(spark, f"{path}/scorer")}

    def _load_state(self, spark: SparkSession, path: str, state: Mapping[str, Any]) -> None:
        super()._load_state(spark, path, state)
        self._scorer = load_scorer(spark, f"{path}/scorer", state["scorer"])


class TunedClassifier(Estimator[TunedClassifierModel], ClassifierParams, Persistent):
    """Fits a learner, and tunes the rule for `metric` on rows that the learner did not see.

    >>> model = TunedClassifier(metric="gmean").fit(train)

    `explainParams()` lists the options.
    """

    _public_name = "TunedClassifier"

    def __init__(self, **params: Any) -> None:
        super().__init__()
        self.setParams(**params)

    def copy(self, extra: Any = None) -> "TunedClassifier":
        """A copy; `extra` may hold Params of the inner `classifier` too, as a grid does."""
        that = super().copy(extra)
        inner = that.getClassifier()
        return that if inner is None else that.setClassifier(inner.copy(extra))

    def _learners(self) -> list[Learner]:
        if self.getClassifier() is not None and (self.isSet("learner") or self.isSet("regParam")):
            raise OptionError("`classifier` takes the place of learner and regParam. Unset them.")
        return choose_learners(self.getLearner(), self.getClassifier(), self.getRegParam())

    def _schedule(self) -> Schedule:
        for name in ("confidence", "timeCol"):
            if self.isSet(name) and self.isSet("folds"):
                raise OptionError(
                    f"{name} needs held-out rows and no refit. Set holdout, not folds."
                )
        return Schedule(self.getHoldout(), self.getFolds())

    def _fit(self, dataset: DataFrame) -> TunedClassifierModel:
        goal, learners, schedule, clock = self._goal, self._learners(), self._schedule(), Clock()
        refuse_stream(dataset, "fit")
        with Passes() as learning, Passes() as tuning:
            with clock.stage("read", "Checking the training rows"):
                examples = Examples.of(dataset, self, learning)
                classes, time = examples.classes, self.getTimeCol()
                metric, _, _ = goal.resolve(classes)
                goal.refuse_weights(examples.rows.census)
                is_slow = goal.solver == "weighted_refit" or any(each.is_slow for each in learners)
                schedule = schedule.settled(examples.rows, is_slow, not (goal.constraints or time))
                if time:
                    examples, schedule = examples.latest_held_out(
                        schedule.holdout or 0, f"column '{time}'"
                    )
            with clock.stage("learn", "Choosing the learner's settings"):
                rows, judge = examples.rows, judge_by(metric, classes)
                recipes = [each.prepare(rows, schedule.learning_share, judge) for each in learners]
            contest = Contest(
                examples, schedule, goal, self._driver_rows(len(classes)), tuning, clock
            )
            winner, *others = contest.run(recipes)
            model = self._copyValues(TunedClassifierModel()._resetUid(self.uid))
            report = model._adopt(winner.scores, winner.tuned, examples.label.source, tuning.count)
            if (scorer := winner.scorer) is None:
                with clock.stage("learn", "Fitting on all rows"):
                    scorer = winner.recipe.fit(F.lit(True), winner.recipe.class_weights)

        model._scorer = scorer
        model._report = report._amended(
            [
                *winner.recipe.notices,
                *rows.census.skip_notices("training"),
                *[_REFITTED] * bool(goal.constraints and schedule.folds),
            ],
            rows.census.skipped,
            clock.seconds,
            features=[self.getFeaturesCol()],
            learner=_learner_facts(winner, others, schedule, by_time=bool(time)),
        )
        warn(model._report._notices)
        return model


def _learner_facts(
    winner: Entry, others: list[Entry], schedule: Schedule, by_time: bool
) -> dict[str, Any]:
    return winner.recipe.choices | {
        "holdout": schedule.holdout,
        "folds": schedule.folds,
        "summary": f"{winner.recipe.summary}; {schedule}" + ", the latest" * by_time,
        "others": [{"summary": each.recipe.summary, "value": each.value} for each in others],
    }
