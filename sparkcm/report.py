"""What a fit or an evaluation found, for people and for programs."""

from collections.abc import Callable, Iterator
from copy import deepcopy
from functools import cached_property
from typing import Any, cast

from sparkcm.core.notices import Notice
from sparkcm.core.reports.data import SCHEMA_VERSION, ReportData
from sparkcm.core.runtime.versioning import check_version, reading


class Report:
    """The figures of a fit or an evaluation. Print it, show it in a notebook, or take its data.

    Get one from the `report` or `evaluate` of a model or a rule.

    Examples
    --------
    >>> import sparkcm
    >>> sparkcm.tune([0.2, 0.7] * 10, [0, 1] * 10, "f1").report.metrics()["tuning_value"]
    1.0
    """

    def __init__(self, source: ReportData | Callable[[], ReportData]) -> None:
        # A function defers the intervals, which take seconds with a thousand classes.
        self._source = source

    def to_dict(self) -> dict[str, Any]:
        """Return plain data, as in `report.json`. Later releases may add keys."""
        return dict(deepcopy(self._data))

    def metrics(self) -> dict[str, float]:
        """Return a flat dict of numbers, such as `test_value`, for `mlflow.log_metrics`."""
        return {name: float(value) for name, value in _numbers(self._data) if value is not None}

    def to_html(self) -> str:
        """Return a whole page that needs no other file."""
        from sparkcm.render.html import render_page

        return render_page(self._data)

    def _repr_html_(self) -> str:
        from sparkcm.render.html import render_fragment

        return render_fragment(self._data)

    def __str__(self) -> str:
        from sparkcm.render.text import render_text

        return render_text(self._data)

    __repr__ = __str__

    def __reduce__(self) -> tuple[type["Report"], tuple[ReportData]]:
        """Pickle the data alone. A deferred report may hold a metric that is not picklable."""
        return Report, (self._data,)

    @cached_property
    def _data(self) -> ReportData:
        return self._source() if callable(self._source) else self._source


def saved_report(data: Any, what: str = "The report") -> ReportData:
    """Check the version of a report that was read from a file."""
    with reading(what):
        check_version(data["schema_version"], SCHEMA_VERSION, what)
    return cast(ReportData, data)


def notices_of(report: ReportData) -> list[Notice]:
    return [Notice(**each) for each in report["warnings"]]


def _numbers(report: ReportData) -> Iterator[tuple[str, float | None]]:
    for name, part in (("tuning", report["tuning"]), ("test", report["test"])):
        if part is None:
            continue
        yield f"{name}_value", part["value"]
        yield f"{name}_baseline", part["baseline"]
        yield f"{name}_roc_auc", part.get("roc_auc")
        yield f"{name}_total", part.get("total")
        yield f"{name}_savings", part.get("savings")
        yield f"{name}_rows", part["rows"]
        yield from zip((f"{name}_low", f"{name}_high"), part["interval"] or (), strict=False)
        for index, verdict in enumerate(part["constraints"]):
            yield f"{name}_constraint_{index}_value", verdict["value"]
            yield f"{name}_constraint_{index}_met", verdict["met"]
    diagnostics = report["diagnostics"]
    yield "skipped_rows", report["skipped_rows"]
    yield "passes", diagnostics["passes"]
    yield from ((f"seconds_{stage}", time) for stage, time in diagnostics["seconds"].items())
