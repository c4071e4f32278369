"""What a job was asked to do. The commands, the stages and `sparkcm.train` all fill this in."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, replace
from datetime import datetime, timezone
from numbers import Integral, Real
from typing import Any

from sparkcm.core.amounts import Costs
from sparkcm.core.arrays import Floats
from sparkcm.core.errors import OptionError, listing, suggestion
from sparkcm.core.extras import has_extra, require_extra
from sparkcm.core.goal import Goal, check_seed
from sparkcm.core.invalid import skips
from sparkcm.core.labels import Label, as_label
from sparkcm.core.metrics.base import Metric
from sparkcm.core.metrics.custom import custom
from sparkcm.core.priors import Priors, check_priors

LOGISTIC = ("linear", "additive", "logistic")  # the last is another name for the first
LEARNERS = (*LOGISTIC, "gbt", "xgboost", "online", "auto")
DRIVER_ROWS = 200_000

_DRIVER_SCORES = 20_000_000  # with many classes, the default is as many rows as hold these
_ONLY_OF_SETS = r"\s*(micro.f1|sample.f1|hamming.loss|macro.(recall|precision|gmean))\s*"
_OF_LEARNING = (
    "features_col",
    "learner",
    "reg_param",
    "classifier",
    "holdout",
    "folds",
    "time_col",
)
_SHOWN_IF_UNSET = {
    "max_driver_rows": DRIVER_ROWS,
    "probability_col": "probability",
}


@dataclass(frozen=True, kw_only=True)
class Spec:
    """Each field but `learns` is the stages' Param of the same name, in camel case."""

    learns: bool  # from features; or else it is given scores
    metric: str | Metric | None = None
    constraints: Sequence[str] = ()
    confidence: float | None = None
    group_rule: str | None = None
    solver: str = "auto"
    randomized: bool | None = None
    classes: Sequence[Label] | None = None
    positive_label: Label | None = None
    costs: Costs | None = None
    review_cost: float | str | None = None
    review_accuracy: float | None = None
    priors: Priors | None = None
    limit: int | None = None
    per_col: str | None = None
    label_col: str = "label"
    label_cols: Sequence[str] | None = None
    top: int | None = None
    weight_col: str | None = None
    group_col: str | None = None
    id_col: str | None = None
    prediction_col: str = "prediction"
    probability_col: str | None = None
    probability_cols: Sequence[str] | None = None
    handle_invalid: str = "error"
    max_driver_rows: int | None = None
    seed: int = 0
    features_col: str = "features"
    learner: str | None = None
    reg_param: float | None = None
    classifier: Any = None
    holdout: float | None = None
    folds: int | None = None
    time_col: str | None = None

    @staticmethod
    def of_params(params: Mapping[str, Any], learns: bool) -> "Spec":
        named = {re.sub("[A-Z]", lambda x: f"_{x[0].lower()}", key): v for key, v in params.items()}
        return Spec(learns=learns, **{key: v for key, v in named.items() if v is not None})

    def params(self, only_set: bool = False) -> dict[str, Any]:
        """As JSON data, for a report or for saving."""
        foreign = ("learns", "probability_cols") if self.learns else ("learns", *_OF_LEARNING)
        params = {}
        for each in fields(self):
            value = getattr(self, each.name)
            if each.name in foreign or (only_set and plain("", value) == plain("", each.default)):
                continue
            name = re.sub("_(.)", lambda x: x[1].upper(), each.name)
            params[name] = plain(name, _SHOWN_IF_UNSET.get(each.name) if value is None else value)
        return params

    @property
    def asks_for_sets(self) -> bool:
        """Whether the options alone say that a row has several labels."""
        is_named = re.fullmatch(_ONLY_OF_SETS, str(self.metric), re.IGNORECASE)
        return bool(is_named or self.label_cols) or self.top is not None

    @property
    def skip(self) -> bool:
        return skips(self.handle_invalid)

    @property
    def score_cols(self) -> tuple[str, ...]:
        if self.probability_cols and self.probability_col:
            raise OptionError("Set probabilityCol or probabilityCols, not both.")
        return tuple(self.probability_cols or [self.probability_col or "probability"])

    @property
    def goal(self) -> Goal:
        """Checked as far as it can be before a row is read."""
        return replace(
            self.judging(reviews=False),
            solver=self.solver,
            randomized=self.randomized,
            group_rule=self.group_rule,
            confidence=self.confidence,
        ).check(has_groups=bool(self.group_col), has_learner=self.learns)

    def judging(self, reviews: bool) -> Goal:
        """As much of the goal as it takes to evaluate a rule, which may be one that `reviews`."""
        review = self.review_cost, self.review_accuracy, reviews
        goal = Goal.of(self.metric, self.costs, self.constraints, *review)
        return replace(goal, priors=check_priors(self.priors), seed=self.seed)

    @property
    def learners(self) -> tuple[str | None, ...]:
        """Those that are tried, the simplest first. None is the better of linear and additive."""
        if self.learner != "auto":
            return ("classifier",) if self.classifier is not None else (self.learner,)
        # MLlib's trees are the same kind of model as XGBoost's, and many times as slow.
        return None, "xgboost" if has_extra("xgboost") else "gbt"

    def driver_rows(self, classes: int = 2) -> int:
        if self.max_driver_rows is not None:
            return self.max_driver_rows
        return min(DRIVER_ROWS, _DRIVER_SCORES // classes)

    def check(self) -> "Spec":
        """All that can be checked before a row is read."""
        check_seed(self.seed)
        _ = self.asks_for_sets or self.goal, self.skip
        if self.learns:
            self._check_learner()
            self._check_schedule()
        return self

    def _check_learner(self) -> None:
        name = self.learner or "linear"
        if self.classifier is not None and (self.learner or self.reg_param is not None):
            raise OptionError("`classifier` takes the place of learner and regParam. Unset them.")
        if name not in LEARNERS:
            raise OptionError(
                f"There is no learner '{name}'.{suggestion(str(name), LEARNERS)} "
                f"The learners are: {listing(LEARNERS)}."
            )
        if self.reg_param is not None and name not in (*LOGISTIC, "auto"):
            raise OptionError(
                f"regParam is the penalty of logistic regression, not of {name}. Unset it."
            )
        if name == "xgboost":
            require_extra(name, f"The learner {name}")

    def _check_schedule(self) -> None:
        holdout, folds = self.holdout, self.folds
        if holdout is not None and not (isinstance(holdout, Real) and 0 < holdout < 1):
            raise OptionError(f"holdout must be a share between 0 and 1, not {holdout!r}.")
        if folds is None:
            return
        if not (isinstance(folds, Integral) and folds >= 2):
            raise OptionError(f"folds must be a whole number of at least 2, not {folds!r}.")
        if holdout is not None:
            raise OptionError("Set holdout or folds, not both.")
        for name, value in (("confidence", self.confidence), ("timeCol", self.time_col)):
            if value is not None:
                raise OptionError(
                    f"{name} needs held-out rows and no refit. Set holdout, not folds."
                )


@dataclass(frozen=True, kw_only=True)
class Job:
    """A `Spec` for raw columns, and the rows to test on."""

    spec: Spec
    features: Sequence[str] | None = None
    ignore: Sequence[str] | None = None
    categorical: Sequence[str] | None = None
    has_test_table: bool = False
    test_fraction: float | None = None
    test_after: str | None = None  # from `time_text`; it goes with `spec.time_col`
    require_constraints: bool = False
    baseline: str | None = None  # the column of decisions to compare with
    command: str | None = None
    source: str | None = None  # where the rows are from, for the report
    test_source: str | None = None

    def __post_init__(self) -> None:
        self.spec.check()
        share = self.test_fraction
        if share is not None and not (isinstance(share, Real) and 0 <= share < 1):
            raise OptionError(f"test_fraction must be a share from 0 to below 1, not {share!r}.")
        if self.has_test_table + (share is not None) + bool(self.test_after) > 1:
            raise OptionError("Give one of test, test_fraction and test_after, not several.")
        if self.features and self.ignore:
            raise OptionError("Give features or ignore, not both.")
        if bool(self.spec.time_col) != bool(self.test_after):
            raise OptionError("--time COL and --test-after T go together. Give both, or neither.")
        is_tested = self.has_test_table or self.test_after or self.test_share
        if self.baseline and self.spec.learns and not is_tested:
            raise OptionError(
                "--baseline is compared on test rows, and there are none. Raise --test-fraction."
            )
        if self.require_constraints and not (self.spec.constraints and is_tested):
            raise OptionError(
                "--require-constraints checks constraints on test rows. Add --constraint, and one "
                "of --test, --test-fraction and --test-after."
            )

    @property
    def test_share(self) -> float:
        if self.has_test_table or self.test_after:
            return 0
        return (
            (0.2 if self.spec.learns else 0) if self.test_fraction is None else self.test_fraction
        )

    @property
    def spark_only(self) -> str | None:
        """The part of it that the local engine lacks, if any."""
        if "gbt" not in self.spec.learners:
            return None
        return "The learner gbt" if self.spec.learner == "gbt" else "Without XGBoost, learner auto"


def time_text(moment: object) -> str:
    """A whole number, or else a time in ISO 8601. 20250630 stays as it is, since it may be both."""
    if whole := re.fullmatch(r"(-?[0-9]{1,18})(\.0*)?", str(moment).strip()):
        return whole[1]
    try:
        return datetime.fromisoformat(re.sub("[Zz]$", "+00:00", str(moment).strip())).isoformat()
    except ValueError:
        raise OptionError(
            "expected a date or time such as 2025-06-30 or 2025-06-30T18:00, or a whole number "
            f"such as 2025, not {moment!r}"
        ) from None


def epoch_seconds(moment: str) -> float:
    """A time without a zone is in UTC, as it is in the rows."""
    parsed = datetime.fromisoformat(moment)
    return parsed.replace(tzinfo=parsed.tzinfo or timezone.utc).timestamp()


def plain(name: str, value: Any) -> Any:
    """A Param's value as JSON data."""
    if isinstance(value, Metric):
        return {"custom": value.name, "greater_is_better": value.greater_is_better}
    if name == "classifier" and value is not None:
        return type(value).__name__
    if name == "costs" and value is not None:  # JSON would turn labels, as keys, into text
        cells = ((true, *cell) for true, row in value.items() for cell in row.items())
        return [
            [as_label(true), as_label(to), x if isinstance(x, str) else float(x)]
            for true, to, x in cells
        ]
    if name == "priors" and value is not None:
        return [[as_label(label), float(share)] for label, share in value.items()]
    if isinstance(value, Integral | Real) and not isinstance(value, bool):
        return as_label(value)
    return list(value) if isinstance(value, tuple) else value


def restored(name: str, value: Any) -> Any:
    """A Param's value from what `plain` gave."""
    if name == "metric" and isinstance(value, dict):

        def lost(_: Floats) -> float:
            raise OptionError(
                f"A saved model keeps only the name of the custom metric '{value['custom']}'. "
                "Give it the function again: setMetric(sparkcm.metrics.custom(fn))."
            )

        return custom(lost, name=value["custom"], greater_is_better=value["greater_is_better"])
    if name == "costs" and value is not None:
        costs: dict[Any, dict[Any, float | str]] = {}
        for true, predicted, amount in value:
            costs.setdefault(true, {})[predicted] = amount
        return costs
    return dict(value) if name == "priors" and value is not None else value
