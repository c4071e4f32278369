"""Every learner. A new one is a file with its recipe and its scorer, and a row here.

A row names its code and does not import it, so libraries and Spark load only when they are needed.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pkgutil import resolve_name
from typing import TYPE_CHECKING

from sparkcm.core.errors import OptionError, listing, suggestion

if TYPE_CHECKING:
    from sparkcm.learners.scorer import PlainScorer
    from sparkcm.learners.training import Judge, Recipe, TrainingRows


@dataclass(frozen=True)
class Learner:
    """What a learner is called, what it needs, and where its code is."""

    name: str
    recipe: str  # a function of (training, share, judge), as module:name below `sparkcm`
    scorers: Mapping[str, str] = field(default_factory=dict)  # its classes, by their saved `kind`
    options: tuple[str, ...] = ()  # the fields of `Spec` that the function takes as keywords
    extra: str | None = None  # of the package, which installs its library
    needs_spark: bool = False

    def prepare(
        self, training: "TrainingRows", share: float, judge: "Judge", spec: object
    ) -> "Recipe":
        """Make the learner's choices. Its final model will learn from this `share` of the rows."""
        options = {name: getattr(spec, name) for name in self.options}
        return resolve_name(f"sparkcm.{self.recipe}")(training, share, judge, **options)


_LINEAR = {"linear": "learners.linear:LinearScorer"}
_ADDITIVE = {"additive": "learners.additive:AdditiveScorer"}

LEARNERS = {
    each.name: each
    for each in (
        Learner("logistic", "learners.logistic:logistic", _LINEAR | _ADDITIVE, ("reg_param",)),
        Learner("linear", "learners.logistic:linear", _LINEAR, ("reg_param",)),
        Learner("additive", "learners.logistic:additive", _ADDITIVE, ("reg_param",)),
        Learner(
            "lightgbm",
            "learners.lightgbm_fit:boosted",
            {"lightgbm": "learners.lightgbm_scorer:LightgbmScorer"},
        ),
        Learner("online", "learners.online:online", _LINEAR),
        Learner(
            "xgboost",
            "learners.boosting:boosted",
            {"booster": "learners.booster_scorer:BoosterScorer"},
            extra="xgboost",
        ),
        Learner("gbt", "engines.spark.classifiers:gbt", needs_spark=True),
        Learner(
            "classifier",
            "engines.spark.classifiers:users_own",
            options=("classifier",),
            needs_spark=True,
        ),
    )
}
LEARNER_NAMES = [*(name for name in LEARNERS if name != "classifier"), "auto"]
"""What the option `learner` takes. The option `classifier` chooses the other row."""

_SCORERS = {
    "average": "learners.average:AverageScorer",
    "each_label": "learners.each_label:EachLabelScorer",
    **{kind: home for each in LEARNERS.values() for kind, home in each.scorers.items()},
}


def learners_for(name: str | None) -> list[Learner]:
    """Return the learners that an option's value stands for, the simplest first."""
    if name == "auto":
        return [LEARNERS["logistic"], LEARNERS["lightgbm"]]
    if name is not None and name not in LEARNERS:
        raise OptionError(
            f"There is no learner '{name}'.{suggestion(name, LEARNER_NAMES)} "
            f"The learners are: {listing(LEARNER_NAMES, most=len(LEARNER_NAMES))}."
        )
    return [LEARNERS[name or "logistic"]]


def scorer_class(kind: str) -> "type[PlainScorer] | None":
    """Return the class that opens a saved scorer; None if only the JVM can run it."""
    return resolve_name(f"sparkcm.{_SCORERS[kind]}") if kind in _SCORERS else None


def extras_of(kind: str) -> set[str]:
    """Return the extras that a saved scorer of this kind needs."""
    return {x.extra for x in LEARNERS.values() if x.extra and kind in x.scorers}
