"""What a stream was asked to do, and its state as a model with a report."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from sparkcm.core.arrays import divide, tally
from sparkcm.core.errors import OptionError
from sparkcm.core.reports.account import Account
from sparkcm.core.reports.data import ReportData
from sparkcm.core.reports.evaluation import Evaluation
from sparkcm.core.reports.outcomes import Layout, Outcomes
from sparkcm.core.scores.class_counts import ClassCounts
from sparkcm.learners.online import as_scorer
from sparkcm.online.ocmo import check_half_life
from sparkcm.online.state import Learned, State
from sparkcm.pipeline.model import Model
from sparkcm.pipeline.spec import Spec
from sparkcm.table.columns import input_columns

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
_LEARNER = {"name": "online", "summary": "logistic regression, learned online by AdaGrad"}


@dataclass(frozen=True)
class StreamJob:
    spec: Spec
    inputs: tuple[str, ...]  # the columns of features or scores; if empty, all but `ignored`
    ignored: tuple[str, ...] = ()
    half_life: float | None = None
    source: str | None = None  # Spark knows files by their paths, so their folder must not move

    def __post_init__(self) -> None:
        spec, params = self.spec, self.spec.params()
        check_half_life(self.half_life)
        for name in _UNSUPPORTED:
            if params.get(name):
                raise OptionError(f"A stream takes no {name}. Unset it.")
        if spec.goal.is_wide or spec.priors or spec.limit is not None:
            raise OptionError(
                "A stream takes no review, no amounts from columns, no priors and no limit. "
                "Use `sparkcm train` or `tune` for those."
            )
        if spec.goal.may_mix or spec.solver == "weighted_refit":
            raise OptionError("A stream tunes one deterministic rule. Unset solver and randomized.")
        if spec.learns:
            if spec.learner not in (None, "online"):
                raise OptionError("A stream learns online. Unset learner.")
        elif spec.driver_rows() < 2:
            raise OptionError("A stream tunes on a sample, and maxDriverRows is too few. Unset it.")

    @property
    def settings(self) -> dict[str, Any]:
        params = self.spec.params()
        inputs = {
            "features" if self.spec.learns else "scores": list(self.inputs),
            "ignored": list(self.ignored),
        }
        return {name: params[name] for name in _FIXED} | inputs | {"source": self.source}

    def inputs_among(self, names: Sequence[str]) -> list[str]:
        others = self.spec.label_col, self.spec.weight_col, *self.ignored
        return input_columns(names, self.inputs, "feature" if self.spec.learns else "score", others)

    def model(self, state: State) -> Model:
        learned = state.learned
        assert learned is not None
        coefficients = learned.coefficients
        scorer = as_scorer(coefficients, learned.dense_width) if coefficients else None
        return Model(learned.schema, self.spec, learned.policy, scorer, None, self.report(state))

    def report(self, state: State) -> ReportData:
        """`test` has the running counts of all rows so far, each as it was first decided."""
        learned, learns = state.learned, self.spec.learns
        assert learned is not None
        test = self._evaluation(learned, state.skipped)
        report = Account(
            policy=learned.policy,
            engine="spark",
            params=self.spec.params() | {"halfLife": self.half_life},
            test=test,
            solver=self.spec.goal.resolve(learned.classes)[2].name,
            features=learned.schema.inputs if learns else None,
            learner=dict(_LEARNER) if learns else None,
            notices=(*state.notices, *test.class_counts.notices(learned.classes, "stream")),
            skipped=state.skipped,
        ).report()
        report["batches"] = state.batch + 1
        return report

    def _evaluation(self, learned: Learned, skipped: int) -> Evaluation:
        classes, cells = learned.classes, learned.outcomes[learned.outcomes[:, 4] > 0]
        true, decided, usual = cells[:, :3].T.astype(np.intp)
        rows, weights, squares = cells[:, 3:].T
        sizes, totals, squared = (tally(true, x, len(classes)) for x in (rows, weights, squares))
        weightless = int(learned.outcomes[:, 3].sum() - rows.sum())
        layout, typical = Layout.of(self.spec.goal.actions(classes)), divide(squares, weights)
        outcomes = Outcomes(layout, np.zeros_like(true), true, decided, usual, weights, typical)
        seen = outcomes.counts(weights)
        return Evaluation(
            classes,
            ClassCounts(sizes, totals, squared, weightless, skipped),
            self.spec.goal.metric.bind(classes),
            constraints=(),
            outcomes=outcomes,
            counts=seen.rule[0],
            baseline=seen.baseline[0] if learned.are_probabilities else None,
            calibration=None,
            groups=None,
            is_test=True,
            seed=self.spec.seed,
        )
