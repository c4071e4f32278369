"""What a stream was asked to do, and its state as a model with a report."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from sparkcm.core.arrays import divide, tally
from sparkcm.core.scores.class_counts import ClassCounts
from sparkcm.core.errors import OptionError
from sparkcm.core.reports.evaluation import Evaluation
from sparkcm.core.extras import require_extra
from sparkcm.core.reports.report import Report, new_report
from sparkcm.core.reports.resampling import Outcomes
from sparkcm.io.model_folder import SavedModel
from sparkcm.learners.online import as_scorer
from sparkcm.ml.classifier import TunedClassifier, TunedClassifierModel
from sparkcm.ml.decider import Decider
from sparkcm.ml.persistence import plain_params
from sparkcm.ml.tuner import DecisionModel, DecisionTuner
from sparkcm.online.ocmo import check_half_life
from sparkcm.online.state import Learned, State

_FIXED = ("metric", "labelCol", "weightCol", "positiveLabel", "costs", "classes", "seed")
_UNSUPPORTED = (
    "constraints",
    "confidence",
    "groupCol",
    "classifier",
    "regParam",
    "holdout",
    "folds",
    "timeCol",
)


@dataclass(frozen=True)
class Job:
    stage: TunedClassifier | DecisionTuner
    inputs: tuple[str, ...]  # the columns of features or scores; if empty, all but `ignored`
    ignored: tuple[str, ...] = ()
    half_life: float | None = None
    source: str | None = None  # Spark knows files by their paths, so their folder must not move

    def __post_init__(self) -> None:
        stage = self.stage
        check_half_life(self.half_life)
        for name in _UNSUPPORTED:
            if stage.hasParam(name) and stage.getOrDefault(name):
                raise OptionError(f"A stream takes no {name}. Unset it.")
        if stage._goal.may_mix or stage.getSolver() == "weighted_refit":
            raise OptionError("A stream tunes one deterministic rule. Unset solver and randomized.")
        if isinstance(stage, TunedClassifier):
            if stage.isSet("learner") and stage.getLearner() != "online":
                raise OptionError("A stream learns online. Unset learner.")
            require_extra("online", "Learning from a stream")

    @property
    def learns(self) -> bool:
        return isinstance(self.stage, TunedClassifier)

    @property
    def settings(self) -> dict[str, Any]:
        params = plain_params(self.stage)
        inputs = {
            "features" if self.learns else "scores": list(self.inputs),
            "ignored": list(self.ignored),
        }
        return {name: params[name] for name in _FIXED} | inputs | {"source": self.source}

    def decider(self, learned: Learned) -> Decider:
        model: Decider = DecisionModel()
        if learned.coefficients is not None:
            model = TunedClassifierModel()
            model._scorer = as_scorer(learned.coefficients, width=learned.dense_width)
        model._rule = learned.rule
        return self.stage._copyValues(model)

    def model(self, state: State) -> SavedModel:
        assert state.learned is not None
        decider = self.decider(state.learned)
        report = decider._report = self.report(state)
        return SavedModel(state.learned.intake, decider, report)

    def report(self, state: State) -> Report:
        """`test` has the running counts of all rows so far, each as it was first decided."""
        learned = state.learned
        assert learned is not None
        classes, encoder = learned.classes, learned.intake.encoder
        metric, _, solver = self.stage._goal.resolve(classes)
        cells = learned.outcomes[learned.outcomes[:, 4] > 0]
        (true, decided, usual), (rows, weights, squares) = (
            cells[:, :3].T.astype(np.intp),
            cells[:, 3:].T,
        )
        sizes, totals, squared = (
            tally(true, each, len(classes)) for each in (rows, weights, squares)
        )
        weightless = int(learned.outcomes[:, 3].sum() - rows.sum())
        class_counts = ClassCounts(sizes, totals, squared, weightless, state.skipped)
        outcomes = Outcomes(len(classes), true, decided, usual, weights, divide(squares, weights))
        counts, baseline = outcomes.matrices(weights)
        known = baseline if learned.are_probabilities else None
        test = Evaluation(
            classes,
            class_counts,
            metric,
            (),
            outcomes,
            counts,
            known,
            None,
            None,
            True,
            self.stage.getSeed(),
        )
        summary = "logistic regression, learned online by AdaGrad"
        return new_report(metric, learned.rule, solver.name, passes=0)._amended(
            [*state.notices, *class_counts.notices(classes, "stream")],
            state.skipped,
            test=test.to_dict(),
            params=plain_params(self.stage) | {"halfLife": self.half_life},
            features=encoder and encoder.columns,
            learner={"name": "online", "summary": summary} if self.learns else None,
            batches=state.batch + 1,
        )
