"""What `monitor` found, as text and as a page."""

from collections.abc import Iterator
from copy import deepcopy
from typing import Any

from rich.console import RenderableType

from sparkcm.core.errors import counted
from sparkcm.core.labels import spelt
from sparkcm.core.notices import Notice
from sparkcm.core.reports.group_figures import FEW_ROWS
from sparkcm.core.runtime.extras import has_extra
from sparkcm.core.wording import clipped
from sparkcm.render.escaping import literal_text
from sparkcm.render.sections import (
    Grid,
    beside_bound,
    close_note,
    figure,
    provenance,
    sentences,
    span,
    verdict,
)
from sparkcm.render.text import as_text, fact_table, table_parts

Monitored = dict[str, Any]

_MOST_LINES, _MOST_WARNINGS, _MOST_RATES = 60, 10, 5


class Monitoring:
    """A model's figures for each period. Print it, show it in a notebook, or take its data.

    Get one from a model's `monitor`.
    """

    def __init__(self, data: Monitored) -> None:
        self._data = data

    def to_dict(self) -> dict[str, Any]:
        """Return plain data, as from `sparkcm monitor --json`. Later releases may add keys."""
        return deepcopy(self._data)

    def to_html(self) -> str:
        """Return a whole page, with charts, that needs no other file."""
        from sparkcm.render.html import as_page

        return as_page(f"monitoring {self._data['metric']}", self._repr_html_())

    def _repr_html_(self) -> str:
        from sparkcm.render.html import filled, newest_first

        data, plots = self._data, []
        if has_extra("plot"):
            from sparkcm.render.monitoring_plots import monitoring_plots

            plots = list(monitoring_plots(data, shown_classes(data)))
        warned = [
            [spelt(each["period"]), warning["message"]]
            for each in reversed(data["periods"][:-1])
            for warning in each["warnings"]
        ]
        return filled(
            "monitoring.html",
            headline=_headline(data),
            alarms=list(_alarms(data)),
            facts=[("Estimate", data["assumes"]), *provenance(data["diagnostics"])],
            warnings=[each.message for each in notices_of(data, data["periods"][-1:])],
            plots=plots,
            grids=list(map(newest_first, _grids(data, len(data["periods"])))),
            warned=Grid("Warnings of earlier periods", ["period", "warning"], warned),
        )

    def __str__(self) -> str:
        return render_text(self._data)

    __repr__ = __str__


def render_text(data: Monitored, with_warnings: bool = True, styled: bool = False) -> str:
    parts: list[RenderableType] = [literal_text(_headline(data) + "\n", "bold")]
    parts += [literal_text(each + "\n", "red") for each in _alarms(data)]
    for grid in _grids(data, _MOST_LINES):
        parts += table_parts(grid)
    facts = [("Estimate", data["assumes"]), *provenance(data["diagnostics"])]
    warnings = [each.message for each in notices_of(data)] if with_warnings else []
    return as_text([*parts, fact_table(facts, warnings)], styled)


def notices_of(data: Monitored, periods: list[dict[str, Any]] | None = None) -> list[Notice]:
    """List the warnings about all rows, and then those of the latest period."""
    own = [
        Notice(
            x["code"], (f"Period {spelt(each['period'])}: " if data["by"] else "") + x["message"]
        )
        for each in (data["periods"] if periods is None else periods)
        for x in each["warnings"]
    ]
    if periods is None and (earlier := len(own) - _MOST_WARNINGS) > 0:
        message = f"--json and the page have {earlier:,} earlier warnings. These are the latest."
        own = [Notice("more_warnings", message), *own[-_MOST_WARNINGS:]]
    return [*(Notice(**each) for each in data["warnings"]), *own]


def shown_classes(data: Monitored) -> list[str]:
    """Return the positive one of two classes; or those that are decided most."""
    if data["positive_label"] is not None:
        return [spelt(data["positive_label"])]
    names = list(map(spelt, data.get("actions") or data["classes"]))
    rows = {x: sum(p["rows"] * p["predicted_rate"][x] for p in data["periods"]) for x in names}
    most = set(sorted(names, key=lambda name: -rows[name])[:_MOST_RATES])
    return [name for name in names if name in most]


def _headline(data: Monitored) -> str:
    latest, reference = data["periods"][-1], data["reference"]
    when = f" in period {spelt(latest['period'])}" if data["by"] else ""
    when += f", from only {counted(latest['rows'], 'row')}" if latest["rows"] < FEW_ROWS else ""
    text = f"Estimated {data['metric']}{when}: {figure(latest['estimate'])}"
    if latest["value"] is not None:
        text += f", realised {figure(latest['value'])}"
    if reference:
        text += f", against {figure(reference['value'])} on the {reference['part']} rows"
    return text


def _alarms(data: Monitored) -> Iterator[str]:
    """Name each bound that a period clearly misses, beginning with those of the newest period."""
    periods, earlier = data["periods"], []
    for at, latest in enumerate(periods[-1]["constraints"]):
        missed = [spelt(x["period"]) for x in periods if x["constraints"][at]["clearly_missed"]]
        bound, often = f"'{latest['constraint']}'", f"{len(missed):,} of {len(periods):,} periods"
        if latest["clearly_missed"]:
            key = "estimate" if latest["judged_by"] == "estimate" else "value"
            level = "an estimated " * (key == "estimate") + beside_bound(
                latest[key], latest["bound"]
            )
            others = f" It is missed in {often}." if missed[1:] else ""
            where = f" in period {missed[-1]}" if data["by"] else ""
            yield f"{bound} is missed{where}, at {level}.{others}"
        elif missed:
            earlier.append(f"{bound} was missed in {often}, last in period {missed[-1]}.")
    yield from earlier


def _grids(data: Monitored, most: int) -> Iterator[Grid]:
    periods, names = data["periods"][-most:], shown_classes(data)
    note = sentences(
        f"Weighted by column '{data['weighted_by']}'." if data["weighted_by"] else "",
        f"The latest {most} of {len(data['periods']):,} periods."
        if len(data["periods"]) > most
        else "",
    )
    first = data["every"] or "period"
    is_inline = len(names) == 1
    titles = [f"rate of {clipped(name, 10)}" for name in names]
    rates = [[figure(each["predicted_rate"][name]) for name in names] for each in periods]
    reviews = periods[0]["review_rate"] is not None
    rows = [
        [
            spelt(each["period"]),
            f"{each['rows']:,}",
            *(own if is_inline else ()),
            *([figure(each["review_rate"])] if reviews else ()),
            figure(each["estimate"]),
            span(each["estimate_interval"]),
            f"{each['labelled_rows']:,}",
            figure(each["value"]),
            "!" if each["warnings"] else "",
        ]
        for each, own in zip(periods, rates, strict=True)
    ]
    header = [first, "rows", *(titles if is_inline else ()), *["reviewed"] * reviews]
    header += ["estimate", "95% interval", "labelled", "realised", ""]
    title = f"{data['metric']} ({'higher' if data['greater_is_better'] else 'lower'} is better)"
    marks = "! marks a period with a warning." if any(row[-1] for row in rows) else ""
    yield Grid(title, header, rows, sentences(note, marks))
    if not is_inline:
        rows = [[spelt(each["period"]), *own] for each, own in zip(periods, rates, strict=True)]
        cut = (
            "Of the commonest decisions." if len(names) < len(periods[0]["predicted_rate"]) else ""
        )
        header = [first, *(clipped(name, 12) for name in names)]
        yield Grid("Decision rates", header, rows, sentences(cut, note))
    for at, constraint in enumerate(periods[0]["constraints"]):
        rows = [[spelt(x["period"]), *_constraint_cells(x["constraints"][at])] for x in periods]
        header = [first, "estimate", "realised", "judged by", "its interval", ""]
        yield Grid(constraint["constraint"], header, rows, sentences(close_note(rows), note))


def _constraint_cells(entry: dict[str, Any]) -> list[str]:
    """Return a constraint's cells. The interval is that of the figure which judged."""
    is_estimated, bound = entry["judged_by"] == "estimate", entry["bound"]
    is_only_estimated = entry["met"] is None and entry["clearly_missed"]
    return [
        beside_bound(entry["estimate"], bound),
        beside_bound(entry["value"], bound),
        entry["judged_by"],
        span(entry["estimate_interval" if is_estimated else "interval"], bound),
        "unknown; the estimate misses" if is_only_estimated else verdict(entry),
    ]
