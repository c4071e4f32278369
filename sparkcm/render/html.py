"""A report as one page that needs no other file, or as a part of a notebook."""

import json
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from sparkcm.core.extras import has_extra, install_command
from sparkcm.core.labels import spelt
from sparkcm.core.reports.data import ReportData
from sparkcm.core.rules.text import describe
from sparkcm.core.shortening import short_names
from sparkcm.render import sections
from sparkcm.render.sections import Grid

_MOST_ROWS = 200
_MOST_CLASSES_IN_A_MATRIX = 40
_LONGEST_NAME_IN_A_MATRIX = 24


def render_page(report: ReportData) -> str:
    return _render("page.html", report)


def render_fragment(report: ReportData) -> str:
    return _render("report.html", report)


def _render(template: str, report: ReportData) -> str:
    templates = Environment(
        loader=PackageLoader("sparkcm.render", ""), autoescape=True, undefined=StrictUndefined
    )
    settings = {key: value for key, value in report["params"].items() if value is not None}
    return templates.get_template(template).render(
        report=report,
        headline=sections.headline(report),
        verdicts=[sections.summary(report), *sections.constraints(report)],
        rule="\n".join(describe(sections.rule_of(report))).splitlines(),
        plots=_plots(report),
        get_plots=install_command("plot"),
        details=[
            *sections.per_group(report, _MOST_ROWS),
            sections.per_class(report, _MOST_ROWS),
            *sections.trade_off(report),
        ],
        matrices=_matrices(report),
        method=list(sections.method(report)),
        params=json.dumps(dict(sorted(settings.items())), indent=2, ensure_ascii=False),
    )


def _plots(report: ReportData) -> list[Any]:
    if not has_extra("plot"):
        return []
    from sparkcm.render.plots import plots

    return list(plots(report))


def _matrices(report: ReportData) -> list[Grid]:
    name, part = sections.main_part(report)
    classes = short_names([spelt(label) for label in report["classes"]], _LONGEST_NAME_IN_A_MATRIX)
    if len(classes) > _MOST_CLASSES_IN_A_MATRIX:
        return []
    return [
        Grid(
            f"Confusion matrix of the {whose} on the {name} rows",
            ["true ↓ predicted →", *classes],
            [[label, *map(_count, row)] for label, row in zip(classes, counts, strict=True)],
        )
        for counts, whose in (
            (part["confusion"], "tuned rule"),
            (part["baseline_confusion"], "most probable class"),
        )
        if counts
    ]


def _count(value: float) -> str:
    return f"{value:,}" if isinstance(value, int) else f"{value:,.1f}"
