"""The saved form of the options, under the names of the stages' Params."""

from numbers import Integral, Real
from typing import Any

from sparkcm.core.arrays import Floats
from sparkcm.core.errors import OptionError
from sparkcm.core.labels import as_label
from sparkcm.core.metrics.base import Metric
from sparkcm.core.metrics.custom import custom


def param_to_json(name: str, value: Any) -> Any:
    """Return a Param's value as JSON data."""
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
    if name == "spend" and value is not None:
        return [[as_label(to), x if isinstance(x, str) else float(x)] for to, x in value.items()]
    if name == "priors" and value is not None:
        return [[as_label(label), float(share)] for label, share in value.items()]
    if isinstance(value, Integral | Real) and not isinstance(value, bool):
        return as_label(value)
    return list(value) if isinstance(value, tuple) else value


def param_from_json(name: str, value: Any) -> Any:
    """Read what `param_to_json` gave."""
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
    return dict(value) if name in ("priors", "spend") and value is not None else value
