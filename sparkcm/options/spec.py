"""The table of options. To add one, add a field to `Spec`, and read it where it is needed."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, replace
from typing import TYPE_CHECKING, Any

from sparkcm.core.errors import OptionError, listing
from sparkcm.core.runtime.extras import require_extra
from sparkcm.core.runtime.limits import DRIVER_ROWS
from sparkcm.learners.catalogue import LEARNER_NAMES, Learner, learners_for
from sparkcm.options import values
from sparkcm.options.option import Entry, Option, option
from sparkcm.options.values import COLUMN, COLUMNS, SWITCH, number, one_of, whole

if TYPE_CHECKING:
    from sparkcm.core.inputs.amounts import Costs, Spend
    from sparkcm.core.inputs.priors import Priors
    from sparkcm.core.labels import Label
    from sparkcm.core.metrics.base import Metric
    from sparkcm.core.problem.goal import Goal
    from sparkcm.core.rules.policy import Policy

STAGES = Entry.CLASSIFIER | Entry.TUNER

_JOBS = Entry.TRAIN | Entry.TUNE
_STREAMS = Entry.STREAM | Entry.STREAMED_STAGE
_ON_TABLES = _JOBS | STAGES
_TUNING = _ON_TABLES | Entry.ARRAYS | Entry.SKLEARN
_JUDGING = _TUNING | _STREAMS | Entry.EVALUATOR
_LABELLED = _ON_TABLES | _STREAMS | Entry.EVALUATOR
_LEARNING = Entry.TRAIN | Entry.CLASSIFIER
_ANY_STAGE = STAGES | Entry.STREAMED_STAGE
_LIMITED = Entry.PREDICT | Entry.EVALUATE | STAGES
_COMMANDS = _JOBS | Entry.STREAM | Entry.PREDICT | Entry.EVALUATE | Entry.MONITOR

_GOAL, _ROWS, _LEARNER, _TEST = "the goal", "the rows", "the learner", "the test"
_DECISIONS, _READING = (
    "the decisions",
    "reading the data (by default, told from its name and content)",
)

ALTERNATIVES = (
    ("holdout", "folds"),
    ("label_col", "label_cols"),
    ("features", "ignore"),
    ("probability_col", "probability_cols"),
    ("test_fraction", "test_after"),
)
"""The pairs of options of which at most one may be set."""

_DRIVER_SCORES = 20_000_000  # with many classes, the default is as many rows as hold these


@dataclass(frozen=True, kw_only=True)
class Spec:
    """What a job was asked to do. Every entry point fills it in, and it checks each value."""

    learns: bool  # from features; or else it is given scores
    has_sets: bool = False  # each row has a set of labels
    adopted: float | None = None  # a threshold that `retune` takes with no search

    metric: "str | Metric | None" = option(
        values.METRIC,
        _JUDGING,
        _GOAL,
        "what to tune for, such as gmean, macro_f1 or 'fbeta(beta=2)'",
    )
    constraints: Sequence[str] = option(
        values.CONSTRAINTS,
        _TUNING | _STREAMS,
        _GOAL,
        "a bound that the rule must keep, such as 'precision >= 0.9'; there may be several",
        default=(),
        flag="constraint",
    )
    confidence: float | None = option(
        number("from 0.5 to below 1, such as 0.95", lambda x: 0.5 <= x < 1, "C"),
        _TUNING,
        _GOAL,
        "the probability with which all constraints must hold on new rows",
    )
    group_rule: str | None = option(
        one_of("shared", "per_group"),
        _TUNING,
        _GOAL,
        "under group constraints: one rule that never sees the group, or a rule for each",
    )
    solver: str = option(
        values.text("NAME"),
        _TUNING | _STREAMS,
        _GOAL,
        "the search for the rule; auto chooses by the metric",
        default="auto",
    )
    randomized: bool | None = option(
        SWITCH,
        _TUNING,
        _GOAL,
        "allow a mixture of rules, as naming a Frank-Wolfe solver does",
        for_sets=False,
    )
    classes: "Sequence[Label] | None" = option(
        values.LABEL_LIST,
        _LABELLED | Entry.ARRAYS,
        _ROWS,
        "all the labels, in the order of any scores",
    )
    positive_label: "Label | None" = option(
        values.ONE_LABEL,
        _JUDGING,
        _GOAL,
        "the positive one of two classes; by default 1, true or yes",
        flag="positive",
        for_sets=False,
    )
    actions: Sequence[str] | None = option(
        values.NAMES,
        _TUNING,
        _GOAL,
        "the decisions are these, such as approve,small,refuse, and not the classes",
        for_sets=False,
    )
    costs: "Costs | None" = option(
        values.COSTS,
        _JUDGING,
        _GOAL,
        "the amount for each true class and decision; a file has columns true,predicted,cost",
    )
    spend: "Spend | None" = option(
        values.SPEND,
        _TUNING,
        _GOAL,
        "what an action or a predicted class uses of a budget; there may be several",
        for_sets=False,
    )
    review_cost: float | str | None = option(
        values.AMOUNT,
        _TUNING,
        _GOAL,
        "the cost of sending a row to a person; setting it turns review on",
    )
    review_accuracy: float | None = option(
        number("above 0 and at most 1", lambda x: 0 < x <= 1),
        _TUNING,
        _GOAL,
        "the share of reviewed rows that get their true class; by default 1",
    )
    priors: "Priors | None" = option(
        values.PRIORS,
        _TUNING | _STREAMS,
        _GOAL,
        "the classes' shares in production, if they were sampled at different rates",
    )
    limit: int | None = option(
        whole(0),
        _LIMITED,
        _DECISIONS,
        "review, or call positive, only so many rows: those of most gain",
        for_sets=False,
    )
    budget: float | None = option(
        number("a number of at least 0", lambda x: 0 <= x < 1e300, "X"),
        _LIMITED,
        _DECISIONS,
        "spend no more than this in all, on the rows that gain most by it",
        for_sets=False,
    )
    per_col: str | None = option(
        values.GROUP_COLUMNS,
        _LIMITED,
        _DECISIONS,
        "the cap holds for each value or day of this column; A,B means their combinations",
        keyword="per",
        for_sets=False,
    )
    label_col: str = option(
        COLUMN,
        _LABELLED,
        _ROWS,
        "the column of true classes, or of lists of labels",
        default="label",
        keyword="label",
    )
    label_cols: Sequence[str] | None = option(
        COLUMNS,
        _ON_TABLES | Entry.EVALUATOR,
        _ROWS,
        "for several labels a row: a 0/1 column for each, or one column of sets such as a,b",
        keyword="labels",
    )
    top: int | None = option(
        whole(1), _TUNING, _GOAL, "with several labels a row, give each row exactly so many"
    )
    weight_col: str | None = option(
        COLUMN,
        _LABELLED,
        _ROWS,
        "the column of how many rows each row stands for",
        keyword="weight",
    )
    group_col: str | None = option(
        values.GROUP_COLUMNS,
        _ON_TABLES,
        _ROWS,
        "the column of groups, for figures and constraints; A,B means their combinations. "
        "It is no feature unless features names it",
        keyword="group",
    )
    id_col: str | None = option(
        COLUMN,
        _ON_TABLES,
        _ROWS,
        "rows that share a value here are not independent, and share a split",
        keyword="id",
    )
    prediction_col: str = option(
        COLUMN,
        _ANY_STAGE | Entry.EVALUATOR | Entry.PREDICT,
        _DECISIONS,
        "the column of decisions",
        default="prediction",
    )
    probability_col: str | None = option(
        COLUMN,
        _ANY_STAGE,
        _ROWS,
        "the column of a vector or array of probabilities, or of one score",
    )
    probability_cols: Sequence[str] | None = option(
        COLUMNS,
        Entry.TUNE | Entry.TUNER | _STREAMS,
        _ROWS,
        "the columns of scores: one score, or a probability for each class",
        flag="scores",
    )
    score_labels: str | None = option(
        COLUMN,
        Entry.TUNE | Entry.TUNER,
        _ROWS,
        "the column of the scores' classes: a list beside a list, or a label beside its confidence",
        for_sets=False,
    )
    logits: bool = option(
        SWITCH,
        Entry.TUNE | Entry.TUNER | Entry.ARRAYS,
        _ROWS,
        "the scores are raw margins, to which the rule applies the softmax",
        default=False,
        for_sets=False,
    )
    other: "Label | None" = option(
        values.ONE_LABEL,
        _TUNING,
        _GOAL,
        "the class that means none of the above, for rows in which no other is likely enough",
        for_sets=False,
    )
    handle_invalid: str = option(
        values.ERROR_OR_SKIP,
        _COMMANDS | _LABELLED | Entry.ARRAYS,
        _READING,
        "skip invalid rows and count them, in place of an error",
        default="error",
        flag="skip_invalid",
    )
    max_driver_rows: int | None = option(
        whole(0), _ANY_STAGE, _ROWS, "the most rows that ever reach the driver; 0 means counts only"
    )
    seed: int = option(
        whole(0, "S"), _TUNING | _STREAMS, _ROWS, "the seed of splits, samples and draws", default=0
    )

    features_col: str = option(
        COLUMN,
        Entry.CLASSIFIER | Entry.STREAMED_STAGE,
        _LEARNER,
        "the column of features: an ML vector or an array",
        default="features",
    )
    learner: str | None = option(
        values.text("L"),
        _LEARNING | Entry.STREAMED_STAGE,
        _LEARNER,
        f"one of {', '.join(LEARNER_NAMES)}; by default auto in one process, and logistic on Spark",
    )
    reg_param: float | None = option(
        number("a number of at least 0", lambda x: 0 <= x < math.inf),
        Entry.CLASSIFIER,
        _LEARNER,
        "the L2 penalty of logistic regression; by default it is chosen on held-out rows",
    )
    classifier: Any = option(
        values.SPARK_CLASSIFIER,
        Entry.CLASSIFIER,
        _LEARNER,
        "any Spark classifier with probabilities, in place of a learner",
    )
    holdout: float | None = option(
        number("a share between 0 and 1", lambda x: 0 < x < 1),
        _LEARNING,
        _LEARNER,
        "the share of rows that is kept from the learner, to tune on",
    )
    folds: int | None = option(
        whole(2),
        _LEARNING | Entry.SKLEARN,
        _LEARNER,
        "tune on scores cross-fitted in so many folds, and then refit",
    )
    features: Sequence[str] | None = option(
        COLUMNS, Entry.TRAIN | Entry.STREAM, _LEARNER, "learn from only these columns"
    )
    ignore: Sequence[str] | None = option(
        COLUMNS, Entry.TRAIN | Entry.STREAM, _LEARNER, "learn from all columns but these"
    )
    categorical: Sequence[str] | None = option(
        COLUMNS, Entry.TRAIN, _LEARNER, "the columns whose numbers are codes"
    )
    text: Sequence[str] | None = option(
        COLUMNS,
        Entry.TRAIN,
        _LEARNER,
        "the columns of free text; by default, those of several words that seldom repeat",
    )
    half_life: float | None = option(
        number("a number of rows, at least 1", lambda x: 1 <= x < math.inf, "ROWS"),
        _STREAMS,
        _LEARNER,
        "a row's weight halves after so many more rows",
        for_sets=False,
    )

    test_fraction: float | None = option(
        number("a share from 0 to below 1", lambda x: 0 <= x < 1),
        _JOBS,
        _TEST,
        "the share of rows to test on; by default 0.2 in train, and none in tune",
    )
    test_after: str | None = option(
        values.MOMENT, _JOBS, _TEST, "test on the rows later than this: ISO 8601, or a number"
    )
    time_col: str | None = option(
        COLUMN,
        _JOBS | Entry.CLASSIFIER,
        _TEST,
        "the column of times; the rows that are held out are then the latest",
        keyword="time",
    )
    baseline: str | None = option(
        COLUMN,
        _JOBS | Entry.EVALUATE,
        _TEST,
        "compare with the decisions in this column, not with the most probable class",
    )
    require_constraints: bool = option(
        SWITCH,
        _JOBS | Entry.EVALUATE | Entry.MONITOR,
        _TEST,
        "fail, with status 4, if the test rows miss a constraint or the latest period clearly does",
        default=False,
    )

    engine: str = option(
        one_of("auto", "local", "spark"),
        _COMMANDS,
        _READING,
        "auto is local for files that fit on this machine",
        default="auto",
    )
    input_format: str | None = option(
        values.text("F"), _COMMANDS, _READING, "csv, tsv, parquet, orc, json, jsonl or libsvm"
    )
    delimiter: str | None = option(
        values.text("D", "one character, or tab"), _COMMANDS, _READING, "one character, or tab"
    )
    decimal: str | None = option(
        values.text("D", ". or ,"), _COMMANDS, _READING, "the decimal mark: . or ,"
    )
    encoding: str | None = option(values.text("E"), _COMMANDS, _READING, "such as utf-8 or cp1252")
    no_header: bool = option(SWITCH, _COMMANDS, _READING, "the first line is a row", default=False)

    def __post_init__(self) -> None:
        for each in OPTIONS.values():
            value = each.type.checked(each.keyword, getattr(self, each.name))
            object.__setattr__(self, each.name, each.default if value is None else value)
        for each in self.chosen if self.has_sets else ():
            if not each.for_sets:
                raise OptionError(
                    f"The option {each.keyword} does not cover several labels a row. Leave it out."
                )

    @staticmethod
    def of_keywords(entry: Entry, keywords: Mapping[str, Any], learns: bool = False) -> "Spec":
        """Read an entry point's options from its keywords, and pass over any others."""
        given = [x for x in options_of(entry) if keywords.get(x.keyword) is not None]
        return Spec(
            learns=learns, **{x.name: x.type.from_keyword(keywords[x.keyword]) for x in given}
        )

    @staticmethod
    def of_params(params: Mapping[str, Any], learns: bool) -> "Spec":
        """Read the options from a stage's Params, by name."""
        names = {each.param: each.name for each in OPTIONS.values()}
        return Spec(learns=learns, **{names[key]: value for key, value in params.items()})

    @property
    def chosen(self) -> list[Option]:
        """The options that ask for something other than their default."""
        pairs = ((each, getattr(self, each.name)) for each in OPTIONS.values())
        return [
            x
            for x, value in pairs
            if value not in (x.default, []) and (x.type is not SWITCH or value)
        ]

    def params(self, only_set: bool = False) -> dict[str, Any]:
        """Return the stage's Params as JSON data, for a report or for saving."""
        from sparkcm.options.saved_params import param_to_json

        params = {}
        for each in options_of(Entry.CLASSIFIER if self.learns else Entry.TUNER):
            value = getattr(self, each.name)
            if not (only_set and value in (each.default, [])):
                params[each.param] = param_to_json(
                    each.param, shown_default(each) if value is None else value
                )
        return params

    @property
    def asks_for_sets(self) -> bool:
        """Whether the options alone say that a row has several labels."""
        from sparkcm.core.metrics.label_sets import is_only_of_sets
        from sparkcm.core.search.catalogue import UNCONSTRAINED
        from sparkcm.core.search.set_catalogue import OF_LABEL_SETS

        solvers = {x.name for x in OF_LABEL_SETS} - {x.name for x in UNCONSTRAINED}
        return bool(self.label_cols or self.top or self.solver in solvers) or is_only_of_sets(
            self.metric
        )

    @property
    def skip(self) -> bool:
        """Whether invalid rows are skipped."""
        return self.handle_invalid == "skip"

    @property
    def is_capped(self) -> bool:
        """Whether there is a limit or a budget."""
        return self.limit is not None or self.budget is not None

    @property
    def score_cols(self) -> tuple[str, ...]:
        """The columns that hold the scores."""
        self._refuse_both("probability_col", "probability_cols")
        return tuple(self.probability_cols or [self.probability_col or "probability"])

    @property
    def label_columns(self) -> list[str]:
        """The columns that hold the labels."""
        return list(self.label_cols or [self.label_col])

    @property
    def learners(self) -> list[Learner]:
        """The learners that are tried, the simplest first."""
        return learners_for("classifier" if self.classifier is not None else self.learner)

    @property
    def goal(self) -> "Goal":
        """What to tune for, with any groups in `group_col`."""
        return self.goal_for(has_groups=bool(self.group_col))

    def goal_for(self, has_groups: bool) -> "Goal":
        """Return what to tune for, checked as far as it can be before a row is read."""
        from sparkcm.core.search.catalogue import UNCONSTRAINED
        from sparkcm.core.search.search import check_solver_name
        from sparkcm.core.search.set_catalogue import OF_LABEL_SETS

        goal = self.judging(reviews=False)
        same = {each.name for each in fields(goal)} & set(OPTIONS) - {"metric", "constraints"}
        goal = replace(goal, **{name: getattr(self, name) for name in same})
        if self.has_sets:
            check_solver_name(self.solver, OF_LABEL_SETS, " for several labels a row")
        else:
            check_solver_name(self.solver, UNCONSTRAINED)
        return replace(goal.without_idle_spend, adopted=self.adopted).check(has_groups, self.learns)

    def judging(self, reviews: bool) -> "Goal":
        """Return as much of the goal as it takes to judge a rule, which perhaps `reviews`."""
        from sparkcm.core.problem.goal import Goal

        review = self.review_cost, self.review_accuracy, reviews
        goal = Goal.of(
            self.metric,
            self.costs,
            self.constraints,
            *review,
            self.has_sets,
            self.actions,
            self.spend,
        )
        return replace(goal, priors=self.priors, seed=self.seed, top=self.top)

    def judging_rule(self, policy: "Policy") -> "Goal":
        """Return the same for this rule, whose actions need not be named again."""
        own = list(map(str, policy.named.labels)) if policy.named else None
        if self.actions not in (None, own):
            raise OptionError(
                f"The rule decides among {listing(policy.decisions.shown)}, and not among these "
                "actions. Unset actions, or tune again."
            )
        return replace(self, actions=own).judging(policy.reviews)

    @property
    def amount_columns(self) -> tuple[str, ...]:
        """The columns that costs and spend name."""
        return self.judging(reviews=False).columns()

    def driver_rows(self, classes: int = 2) -> int:
        """Return the most rows of scores that may reach the driver."""
        if self.max_driver_rows is not None:
            return self.max_driver_rows
        return min(DRIVER_ROWS, _DRIVER_SCORES // classes)

    def checked(self) -> "Spec":
        """Refuse options that do not go together. The result knows if they ask for label sets."""
        spec = replace(self, has_sets=self.has_sets or self.asks_for_sets)
        for pair in ALTERNATIVES:
            spec._refuse_both(*pair)
        spec.goal_for(has_groups=bool(spec.group_col))
        if spec.learns:
            spec._check_learner()
        return spec

    def refuse_all_but(self, entry: Entry, subject: str) -> None:
        """Refuse by name any chosen option that the entry point, the `subject`, does not take."""
        for each in self.chosen:
            if not each.is_taken_by(entry):
                raise OptionError(f"{subject} takes no {each.param}. Unset it.")

    def _refuse_both(self, *names: str) -> None:
        if len(both := [each for each in self.chosen if each.name in names]) > 1:
            shown = (x.keyword if x.is_taken_by(Entry.TRAIN) else x.param for x in both)
            raise OptionError(f"Set {' or '.join(shown)}, not both.")

    def _check_learner(self) -> None:
        if self.classifier is not None and (self.learner or self.reg_param is not None):
            raise OptionError("`classifier` takes the place of learner and regParam. Unset them.")
        if self.learner == "classifier":
            raise OptionError("classifier is an option of its own, and no name of a learner.")
        learners = self.learners
        if self.reg_param is not None and not any("reg_param" in x.options for x in learners):
            raise OptionError(
                f"regParam is the penalty of logistic regression, not of {self.learner}. Unset it."
            )
        for each in learners:
            if each.extra:
                require_extra(each.extra, f"The learner {each.name}")
        for name, value in (("confidence", self.confidence), ("timeCol", self.time_col)):
            if self.folds and value is not None:
                raise OptionError(
                    f"{name} needs held-out rows and no refit. Set holdout, not folds."
                )


OPTIONS: dict[str, Option] = {
    x.name: x.metadata["option"](x.name) for x in fields(Spec) if x.metadata
}


def options_of(entries: Entry) -> list[Option]:
    """Return the options that any of these entry points takes, in the table's order."""
    return [each for each in OPTIONS.values() if each.is_taken_by(entries)]


def shown_default(each: Option) -> Any:
    """Return the default as a stage shows it. Two options behave otherwise once they are set."""
    unset = {"max_driver_rows": DRIVER_ROWS, "probability_col": "probability", "constraints": []}
    return unset.get(each.name, each.default)
