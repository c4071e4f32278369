"""Which options several labels a row cover. Any other is refused, so that none is ignored."""

from collections.abc import Mapping
from dataclasses import MISSING, fields
from typing import Any

from sparkcm.core.errors import OptionError
from sparkcm.multilabel.goal import Goal
from sparkcm.multilabel.policy import not_covered
from sparkcm.pipeline.spec import Job, Spec

_COVERED = {
    *("learns", "metric", "constraints", "top", "solver", "classes", "seed", "handle_invalid"),
    *("label_col", "label_cols", "weight_col", "id_col", "time_col", "prediction_col"),
    *("probability_col", "probability_cols", "features_col", "max_driver_rows"),
    *("learner", "reg_param", "holdout", "folds"),
    *("spec", "features", "ignore", "categorical", "command", "require_constraints"),
    *("has_test_table", "test_fraction", "test_after", "source", "test_source"),
}


def goal_of(spec: Spec, tunes: bool = True) -> Goal:
    refuse_uncovered(spec)
    if spec.learner not in (None, "linear", "logistic"):
        raise OptionError(
            f"With several labels a row the learner is linear, not {spec.learner}. Leave it out, "
            "or score the rows with another model and use tune."
        )
    if spec.label_cols and spec.label_col != "label":
        raise OptionError("Give label (labelCol) or labels (labelCols), not both.")
    return Goal.of(
        spec.metric, spec.constraints, spec.top, spec.solver if tunes else "auto", spec.seed
    )


def refuse_uncovered(options: Spec | Job) -> None:
    defaults = {x.name: x.default for x in fields(options) if x.default is not MISSING}
    refuse_set({name: getattr(options, name) for name in defaults.keys() - _COVERED}, defaults)


def refuse_set(options: Mapping[str, Any], defaults: Mapping[str, Any] | None = None) -> None:
    """Refuse the first of these options that has been given a value."""
    for name, value in sorted(options.items()):
        default = (defaults or {}).get(name)
        is_default = isinstance(value, str | int | float | tuple) and value == default
        if not (value is None or value is False or is_default):
            raise not_covered(f"The option {name.removesuffix('_col').removesuffix('_cols')}")
