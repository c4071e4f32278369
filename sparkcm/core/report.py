"""What a fit or an evaluation found, as plain data."""

from collections.abc import Iterable, Iterator, Mapping
from copy import deepcopy
from dataclasses import asdict
from typing import Any

from sparkcm._version import __version__
from sparkcm.core.metrics.base import Metric
from sparkcm.core.notices import Notice
from sparkcm.core.rule import Rule
from sparkcm.core.saved import check_version, reading

SCHEMA_VERSION = 1


class Report:
    """The figures of a fit or an evaluation. Print it, show it in a notebook, or take its data.

    Get one from a fitted model's `report` or `evaluate`.
    """

    def __init__(self, data: Mapping[str, Any]) -> None:
        with reading("The report"):
            check_version(data["schema_version"], SCHEMA_VERSION, "The report")
        self._data = dict(data)

    def to_dict(self) -> dict[str, Any]:
        """Plain data, as in `report.json`. Later releases may add keys."""
        return deepcopy(self._data)

    def metrics(self) -> dict[str, float]:
        """A flat dict of numbers, such as `test_value`, for `mlflow.log_metrics`."""
        return {name: float(value) for name, value in self._numbers() if value is not None}

    def to_html(self) -> str:
        """A whole page that needs no other file."""
        from sparkcm.render.html import render_page

        return render_page(self._data)

    def _repr_html_(self) -> str:
        from sparkcm.render.html import render_fragment

        return render_fragment(self._data)

    def __str__(self) -> str:
        from sparkcm.render.text import render_text

        return render_text(self._data)

    __repr__ = __str__

    def _numbers(self) -> Iterator[tuple[str, float | None]]:
        for name in ("tuning", "test"):
            if part := self._data[name]:
                yield from ((f"{name}_{key}", part[key]) for key in ("value", "baseline", "rows"))
                yield from zip((f"{name}_low", f"{name}_high"), part["interval"], strict=True)
                for index, verdict in enumerate(part["constraints"]):
                    yield f"{name}_constraint_{index}_value", verdict["value"]
                    yield f"{name}_constraint_{index}_met", verdict["met"]
        diagnostics = self._data["diagnostics"]
        yield "skipped_rows", self._data["skipped_rows"]
        yield "passes", diagnostics["passes"]
        yield from ((f"seconds_{stage}", time) for stage, time in diagnostics["seconds"].items())

    def _amended(
        self,
        notices: Iterable[Notice] = (),
        skipped: int = 0,
        seconds: Mapping[str, float] | None = None,
        **parts: Any,
    ) -> "Report":
        """A copy with more warnings, skipped rows and timings, and with some parts replaced."""
        data = self._data | parts
        added = [
            each for each in map(asdict, dict.fromkeys(notices)) if each not in data["warnings"]
        ]
        data["warnings"] = [*data["warnings"], *added]
        data["skipped_rows"] += skipped
        timings = data["diagnostics"]["seconds"] | {
            k: round(v, 3) for k, v in (seconds or {}).items()
        }
        data["diagnostics"] = data["diagnostics"] | {"seconds": timings}
        return Report(data)

    @property
    def _notices(self) -> list[Notice]:
        return [Notice(**each) for each in self._data["warnings"]]


def new_report(metric: Metric, rule: Rule, solver: str | None, passes: int) -> Report:
    """A report with every key, and none of the parts that are filled in later."""
    classes = rule._classes
    return Report(
        {
            "schema_version": SCHEMA_VERSION,
            "metric": metric.name,
            "greater_is_better": metric.greater_is_better,
            "solver": solver,
            "classes": list(classes.shown),
            "positive_label": None if classes.positive is None else classes.shown[classes.positive],
            "features": None,
            "learner": None,
            "params": {},
            "command": None,
            "rule": rule._to_dict(),
            "mixture_value": None,
            "unconstrained_value": None,
            "trade_off": None,
            "progress": None,
            "skipped_rows": 0,
            "warnings": [],
            "tuning": None,
            "test": None,
            "diagnostics": {"version": __version__, "passes": passes, "seconds": {}},
        }
    )
