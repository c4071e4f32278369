"""What a stream was asked to do, and its state as a model with a report."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from sparkcm.core.arrays import Floats, divide, tally
from sparkcm.core.errors import OptionError
from sparkcm.core.inputs.priors import prior_factors
from sparkcm.core.labels import Classes, as_label, find
from sparkcm.core.problem.goal import Goal
from sparkcm.core.reports.account import Account
from sparkcm.core.reports.data import ReportData
from sparkcm.core.reports.evaluation import Evaluation
from sparkcm.core.reports.outcomes import Layout, Outcomes
from sparkcm.core.scores.class_counts import ClassCounts
from sparkcm.learners.online import as_scorer
from sparkcm.online.state import Learned, State
from sparkcm.options.option import Entry
from sparkcm.options.spec import Spec
from sparkcm.pipeline.steps.model import Model
from sparkcm.table.columns import input_columns

_FIXED = ("metric", "labelCol", "weightCol", "positiveLabel", "costs", "classes", "seed")
_LEARNER = {"name": "online", "summary": "logistic regression, learned online by AdaGrad"}


@dataclass(frozen=True)
class StreamJob:
    """The options of a stream, which are checked as it is built."""

    spec: Spec
    source: str | None = None  # Spark knows files by their paths, so their folder must not move

    def __post_init__(self) -> None:
        spec = self.spec
        spec.refuse_all_but(Entry.STREAM | Entry.STREAMED_STAGE, "A stream")
        if spec.checked().has_sets:
            raise OptionError(
                f"A stream takes one class a row, and {spec.metric} is for several labels."
            )
        if spec.probability_cols and (spec.features or spec.ignore):
            raise OptionError(
                "With --scores a stream only tunes, so it takes no features or ignore."
            )
        if spec.goal.is_wide:
            raise OptionError(
                "A stream takes no review and no amounts from columns. Use `sparkcm train` or "
                "`tune` for those."
            )
        if spec.goal.may_mix or spec.solver == "weighted_refit":
            raise OptionError(
                f"A stream tunes one deterministic rule, so it takes no solver {spec.solver}."
            )
        if spec.learns:
            if spec.learner not in (None, "online"):
                raise OptionError("A stream learns online. Unset learner.")
        elif spec.driver_rows() < 2:
            raise OptionError("A stream tunes on a sample, and maxDriverRows is too few. Unset it.")

    @property
    def inputs(self) -> tuple[str, ...]:
        """The columns of features or scores. If it is empty, all are features but those ignored."""
        return tuple(self.spec.features or ()) if self.spec.learns else self.spec.score_cols

    @property
    def settings(self) -> dict[str, Any]:
        params = self.spec.params()
        inputs = {
            "features" if self.spec.learns else "scores": list(self.inputs),
            "ignored": list(self.spec.ignore or ()),
        }
        return {name: params[name] for name in _FIXED} | inputs | {"source": self.source}

    def inputs_among(self, names: Sequence[str]) -> list[str]:
        others = self.spec.label_col, self.spec.weight_col, *(self.spec.ignore or ())
        return input_columns(names, self.inputs, "feature" if self.spec.learns else "score", others)

    def goal_for(self, classes: Classes, weights: Floats) -> Goal | None:
        """Return the goal; or None while a class that its priors name has had no row."""
        places = [find(as_label(each), classes.labels) for each in self.spec.priors or ()]
        return self.spec.goal if all(at is not None and weights[at] for at in places) else None

    def model(self, state: State) -> Model:
        learned = state.learned
        assert learned is not None
        coefficients = learned.coefficients
        scorer = as_scorer(coefficients, learned.dense_width) if coefficients else None
        return Model(learned.schema, self.spec, learned.policy, scorer, None, self.report(state))

    def report(self, state: State) -> ReportData:
        """Report the running counts of all rows so far as `test`, each as it was first decided."""
        learned, learns = state.learned, self.spec.learns
        assert learned is not None
        test = self._evaluation(learned, state.skipped)
        report = Account(
            policy=learned.policy,
            engine="spark",
            params=self.spec.params() | {"halfLife": self.spec.half_life},
            test=test,
            solver=learned.solver,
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
        counts = ClassCounts(sizes, totals, squared, weightless, skipped)
        goal = self.goal_for(classes, totals) or replace(
            self.spec.goal, constraints=(), priors=None
        )
        if goal.priors:
            counts = counts.scaled(factors := prior_factors(goal.priors, classes, totals))
            weights, squares = weights * factors[true], squares * factors[true] ** 2
        layout, typical = Layout.of(self.spec.goal.actions(classes)), divide(squares, weights)
        outcomes = Outcomes(layout, np.zeros_like(true), true, decided, usual, weights, typical)
        seen = outcomes.counts(weights)
        return Evaluation(
            classes,
            counts,
            *goal.bind(classes, layout.actions),
            outcomes=outcomes,
            counts=seen.rule[0],
            baseline=seen.baseline[0] if learned.are_probabilities else None,
            calibration=None,
            groups=None,
            is_test=True,
            seed=self.spec.seed,
        )
