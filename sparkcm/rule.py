"""The result of tuning: a few numbers that turn scores into decisions."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from math import isfinite
from numbers import Number
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from sparkcm.core.arrays import Floats, Ints
from sparkcm.core.errors import DataError, OptionError, counted, listing
from sparkcm.core.inputs.class_order import require_named_order
from sparkcm.core.inputs.groups import places_among
from sparkcm.core.inputs.invalid_rows import AMOUNT_FAULT
from sparkcm.core.inputs.priors import Priors
from sparkcm.core.inputs.score_arrays import (
    SCORE_FAULT,
    as_columns,
    as_scores,
    column_names,
    invalid_scores,
)
from sparkcm.core.inputs.score_form import other_among
from sparkcm.core.labels import Classes, Label, as_label
from sparkcm.core.rules import saved_form
from sparkcm.core.rules.kinds.threshold import Threshold
from sparkcm.core.rules.policy import GivenSets, Policy
from sparkcm.core.rules.sql import SqlWriter
from sparkcm.core.rules.text import describe
from sparkcm.core.scores.user_arrays import Arrays, Columns, read_amounts
from sparkcm.options.option import Entry
from sparkcm.options.spec import Spec
from sparkcm.report import Report
from sparkcm.table.arrow_streams import in_pandas
from sparkcm.user_scores import GivenScores

if TYPE_CHECKING:
    from sparkcm.core.inputs.amounts import Costs, Spend
    from sparkcm.core.metrics.base import Metric


@dataclass(frozen=True, repr=False)
class Rule:
    """A decision rule: a threshold, class weights or a loss matrix, or a mixture of them.

    It may also weigh each row's amounts, send some rows to review, or give each row several labels.
    With `groupRule="per_group"` it has one of those for each group.
    Get one from `sparkcm.tune`, a fitted model's `rule`, `from_threshold` or `from_json`.

    Examples
    --------
    >>> Rule.from_threshold(0.3).predict([0.1, 0.5]).tolist()
    [0, 1]
    """

    _policy: Policy
    _report: Report | None = field(default=None, compare=False)

    @staticmethod
    def from_threshold(
        threshold: float, classes: Sequence[object] = (0, 1), positive_label: object = None
    ) -> "Rule":
        """Predict the positive class where its score is at least `threshold`.

        Parameters
        ----------
        threshold : a finite number
        classes : the two labels
        positive_label : by default 1, true or yes; failing those, the second class

        Raises
        ------
        SparkcmError
            If there are not two classes, or the threshold is not finite.
        """
        if len(classes) != 2:
            raise OptionError(f"A threshold parts two classes, and {len(classes)} were given.")
        if not isfinite(threshold):
            raise OptionError(f"A threshold must be a finite number, not {threshold}.")
        known = Classes(tuple(map(as_label, classes))).with_positive(positive_label)
        return Rule(Policy.of_atom(known, Threshold(float(threshold), known.scored)))

    @staticmethod
    def from_json(text: str | bytes) -> "Rule":
        """Read what `to_json` wrote, in this release or an earlier one.

        Raises `SparkcmError` if `text` is damaged, or comes from a later release.
        """
        return Rule(saved_form.from_json(text))

    def to_json(self) -> str:
        """Return the rule as versioned plain data, exact to the last bit."""
        return json.dumps(saved_form.encode(self._policy), indent=2)

    @property
    def classes(self) -> list[Label]:
        """The labels, in the order of the probabilities."""
        return list(self._policy.classes.labels)

    @property
    def actions(self) -> list[Label] | None:
        """The names of its decisions; None if it decides classes."""
        return list(named.labels) if (named := self._policy.named) else None

    @property
    def threshold(self) -> float | None:
        """The cut on the positive class's score; None unless the rule is one threshold."""
        return self._policy.threshold

    @property
    def groups(self) -> list[Label]:
        """The groups that each have a rule of their own; empty if one rule serves all rows."""
        return list(self._policy.groups)

    @property
    def positive_label(self) -> Label | None:
        """The one of two classes that a threshold or a single score is for; else None."""
        classes = self._policy.classes
        return (
            classes.labels[classes.scored]
            if len(classes) == 2 and not self._policy.has_sets
            else None
        )

    @property
    def randomized(self) -> bool:
        """Whether this is a mixture, which needs a uniform draw for each row."""
        return self._policy.randomized

    @property
    def report(self) -> Report | None:
        """The figures of the run that tuned it; None after `from_threshold` or `from_json`."""
        return self._report

    def predict(
        self,
        probabilities: Any,
        draw: ArrayLike | None = None,
        groups: ArrayLike | None = None,
        *,
        columns: Columns | None = None,
        score_labels: Any = None,
    ) -> Any:
        """Return an array of each row's label or action; or, for one number, just that.

        With review, it is the best automatic decision; `decide` says which rows to review. With
        several labels a row, it is a matrix of 0 and 1, which is sparse if the scores are.

        With two classes, take care: `[p0, p1]` is read as two rows of one score each, and
        `[[p0, p1]]` as one row.

        Parameters
        ----------
        probabilities : a column for each of `classes`, or one score of the positive class a row;
            or scores of the form that the rule was tuned on, such as logits
        draw : for a mixture, a uniform number in [0, 1) for each row
        groups : for a rule for each group, each row's group
        columns : for costs from columns, a frame or a dict with those amounts
        score_labels : the classes of each row's scores, as in `sparkcm.tune`

        Raises
        ------
        SparkcmError
            If a score is missing or out of range, or the rule needs `draw`, `groups` or `columns`.

        Examples
        --------
        >>> print(Rule.from_threshold(0.25, ["no", "yes"]).predict(0.3))
        yes
        """
        policy = self._policy
        probabilities, groups, columns = map(in_pandas, (probabilities, groups, columns))
        if policy.has_sets:
            from sparkcm.core.scores.set_arrays import as_indicators  # SciPy is slow to import

            given = _given_sets(policy, probabilities, draw, groups, columns).labels
            return as_indicators(given, len(policy.classes), probabilities)
        inputs = _inputs(policy, probabilities, score_labels, draw, groups, columns)
        decisions = policy.automatic.decide(*inputs)
        return np.array(policy.decisions.labels)[
            decisions[0] if _is_one(probabilities) else decisions
        ]

    def decide(
        self,
        probabilities: Any,
        draw: ArrayLike | None = None,
        groups: ArrayLike | None = None,
        *,
        columns: Columns | None = None,
        score_labels: Any = None,
    ) -> pd.DataFrame:
        """Say what to do with each row. It takes and raises what `predict` does.

        Returns
        -------
        DataFrame
            `prediction` is the best automatic decision, and `review` whether to send the row to a
            person. `gain` is what review is expected to save; or without review, what the positive
            class is. Serve a queue in its order. A pandas input keeps its index.

        Examples
        --------
        >>> Rule.from_threshold(0.25).decide([0.75]).to_dict("records")
        [{'prediction': 1, 'review': False, 'gain': 0.5}]
        """
        policy = self._policy
        probabilities, groups, columns = map(in_pandas, (probabilities, groups, columns))
        frames = (x for x in (probabilities, columns) if isinstance(x, pd.DataFrame))
        index = (
            probabilities.index
            if isinstance(probabilities, pd.Series)
            else next((x.index for x in frames), None)
        )
        if policy.has_sets:
            given, gains, reviewed = _given_sets(policy, probabilities, draw, groups, columns)
            labels = np.array(policy.classes.labels)[given.indices]
            sets = list(map(np.ndarray.tolist, np.split(labels, given.offsets[1:])[:-1]))
            return pd.DataFrame({"prediction": sets, "review": reviewed, "gain": gains}, index)
        inputs = _inputs(policy, probabilities, score_labels, draw, groups, columns)
        scores, _, places, amounts = inputs
        decided = {
            "prediction": np.array(policy.decisions.labels)[policy.automatic.decide(*inputs)],
            "review": policy.decide(*inputs) == len(policy.decisions),
            "gain": policy.gains(scores, places, amounts),
        }
        return pd.DataFrame(decided, index)

    def evaluate(
        self,
        probabilities: Any,
        labels: ArrayLike,
        metric: "str | Metric",
        *,
        constraints: Iterable[str] = (),
        top: int | None = None,
        confidence: float | None = None,
        solver: str = "auto",
        randomized: bool | None = None,
        classes: Sequence[object] | None = None,
        positive_label: object = None,
        actions: Sequence[str] | None = None,
        costs: "Costs | None" = None,
        spend: "Spend | None" = None,
        weights: ArrayLike | None = None,
        groups: ArrayLike | None = None,
        group_rule: str | None = None,
        ids: ArrayLike | None = None,
        priors: Priors | None = None,
        logits: bool = False,
        score_labels: Any = None,
        other: object = None,
        columns: Columns | None = None,
        review_cost: float | str | None = None,
        review_accuracy: float | None = None,
        handle_invalid: str = "error",
        seed: int = 0,
    ) -> Report:
        """Judge the rule on labelled rows, beside the most probable class. It never tunes.

        The parameters are those of `sparkcm.tune`, so one dict of options serves both.
        `confidence`, `solver`, `randomized` and `group_rule` only steer a search, and have no
        effect here. `classes`, `positive_label`, `actions`, `logits` and `other`, if given, must
        be the rule's own.

        Returns
        -------
        Report
            With the figures under `test`.

        Raises
        ------
        SparkcmError
            If a row is invalid, or the scores do not fit the rule's classes.

        Examples
        --------
        >>> Rule.from_threshold(0.3).evaluate([0.1, 0.5], [0, 1], "f1").metrics()["test_value"]
        1.0
        """
        spec = Spec.of_keywords(Entry.ARRAYS, locals())
        from sparkcm.in_memory import evaluate_arrays  # a rule that only decides needs none of it

        policy = _as_named(self._policy, spec.classes, spec.positive_label)
        is_another = (
            other is not None and other_among(policy.classes, spec.other) != policy.form.other
        )
        if is_another or logits > policy.form.logits:
            raise OptionError("This rule was not tuned with that `logits` or `other`. Unset it.")
        probabilities, labels, columns = map(in_pandas, (probabilities, labels, columns))
        weights, groups, ids = map(in_pandas, (weights, groups, ids))
        if not policy.has_sets:
            probabilities = _as_probabilities(policy, probabilities, score_labels)
        arrays = Arrays(probabilities, labels, weights, groups, spec.skip, ids, columns)
        return evaluate_arrays(policy, arrays, spec)

    def to_sql(
        self,
        columns: str | Sequence[str],
        *,
        draw: str | None = None,
        group: str | Sequence[str] | None = None,
        dialect: str = "standard",
        output: str = "prediction",
        score_labels: str | None = None,
    ) -> str:
        """Return one SQL expression for the label. It is NULL for a row that `predict` refuses.

        Several labels a row come as text with commas between them.

        Parameters
        ----------
        columns : the name of a column for each class, or of one column of scores
        draw : for a mixture, the column of uniform numbers in [0, 1)
        group : for a rule for each group, the column of groups, or those that they combine
        dialect : standard, spark, duckdb or sqlite
        output : prediction, review or gain, as in `decide`; or decision, which is 'review' or else
            the prediction as text. Amounts are read from their own columns.
        score_labels : the column of the scores' classes, if the rule was tuned with one

        Raises
        ------
        SparkcmError
            If the columns do not fit the classes, or the rule needs `draw` or `group`.
        """
        policy = self._policy
        names = [columns] if isinstance(columns, str) else list(columns)
        if names != [f"p{index}" for index in range(len(names))]:  # named by place, not by label
            require_named_order(names, policy.form.scored_classes(policy.classes, len(names)))
        return SqlWriter.of(policy, names, dialect, score_labels).output(output, draw, group)

    def __str__(self) -> str:
        return "\n".join(describe(self._policy))

    __repr__ = __str__

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle through the JSON form, so that a pickle names none of the package's internals."""
        return Rule.from_json, (self.to_json(),), {"_report": self._report}


def policy_of(rule: Rule) -> Policy:
    """Unwrap a user's rule, for the adapters."""
    return rule._policy


def _as_named(policy: Policy, given: Sequence[object] | None, positive_label: object) -> Policy:
    classes = policy.classes
    order = list(range(len(classes)))
    if given is not None and [classes.index(each, "`classes`") for each in given] != order:
        raise OptionError(
            f"The rule's classes are ({listing(classes.shown)}), in that order. Reorder the "
            "columns to match, and leave `classes` out."
        )
    if positive_label is None or policy.has_sets:
        return policy
    marked = classes.with_positive(positive_label)
    if marked.scored != classes.scored:
        raise OptionError(
            f"The rule's positive class is '{classes.name(classes.scored)}'. To judge the other, "
            f"name it in the metric, as in f1(class={marked.name(marked.scored)})."
        )
    return replace(policy, classes=marked)


def _is_one(probabilities: ArrayLike) -> bool:
    return isinstance(probabilities, Number) or getattr(probabilities, "ndim", None) == 0


def _as_probabilities(policy: Policy, scores: Any, labels: Any) -> Any:
    return GivenScores.of(scores, labels).probabilities(policy.classes, policy.form)


def _inputs(
    policy: Policy,
    probabilities: Any,
    score_labels: Any,
    draw: ArrayLike | None,
    groups: ArrayLike | None,
    columns: Columns | None,
) -> tuple[Floats, Floats, Ints | None, Floats | None]:
    """Return the arguments of `Policy.decide`."""
    if _is_one(probabilities):
        probabilities = np.atleast_1d(probabilities)
        score_labels = None if score_labels is None else [score_labels]
        groups = (
            groups if groups is None or isinstance(groups, pd.DataFrame) else np.atleast_1d(groups)
        )
    probabilities = _as_probabilities(policy, probabilities, score_labels)
    scores, classes = as_scores(probabilities), policy.classes
    if not policy.takes(width := scores.shape[1]):
        wanted = "cuts one score a row" if policy.is_ordered else f"is for {len(classes)} classes"
        raise DataError(f"The rule {wanted}, but each row has {width} scores.")
    require_named_order(column_names(probabilities), classes)
    if invalid := int(invalid_scores(scores).sum()):
        raise DataError(f"{SCORE_FAULT} in {counted(invalid, 'row')}. Fix or drop them.")
    amounts = read_amounts(columns, policy.columns, len(scores))
    if amounts is not None and (invalid := int((~np.isfinite(amounts).all(axis=1)).sum())):
        raise DataError(f"{AMOUNT_FAULT} in {counted(invalid, 'row')}. Fix or drop them.")
    draws = _as_draws(draw if policy.randomized else 0, len(scores))
    places = _as_places(groups, len(scores), policy.groups) if policy.groups else None
    return as_columns(scores, classes.scored, len(classes)), draws, places, amounts


def _given_sets(
    policy: Policy,
    probabilities: ArrayLike,
    draw: ArrayLike | None,
    groups: ArrayLike | None,
    columns: Columns | None,
) -> GivenSets:
    from sparkcm.core.scores.set_arrays import decide_matrix, fitting_matrix

    for name, value in (("draw", draw), ("columns", columns)):
        if value is not None:
            raise OptionError(
                f"The option {name} does not cover several labels a row. Leave it out."
            )
    matrix = fitting_matrix(probabilities, policy.classes)
    return decide_matrix(
        policy,
        matrix,
        _as_places(groups, matrix.shape[0], policy.groups) if policy.groups else None,
    )


def _as_places(groups: ArrayLike | None, rows: int, known: Sequence[Label]) -> Ints:
    if groups is None:
        raise OptionError(f"This rule differs by group ({listing(known)}), so it needs groups=.")
    return places_among(groups, rows, known)


def _as_draws(draw: ArrayLike | None, rows: int) -> Floats:
    if draw is None:
        raise OptionError(
            "This rule is a mixture, so it needs draw=: a uniform number in [0, 1) for each row, "
            "such as numpy.random.default_rng(0).random(rows)."
        )
    draws = np.asarray(draw, dtype=float)
    if draws.shape not in ((), (rows,)) or not ((draws >= 0) & (draws <= 1)).all():
        raise OptionError(f"`draw` must hold a number in [0, 1) for each of the {rows:,} rows.")
    return np.broadcast_to(draws, rows)
