"""A report as one page that needs no other file, or as a part of a notebook."""

import json
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from sparkcm.core.labels import spelt
from sparkcm.core.reports.data import ReportData
from sparkcm.core.rules.text import describe
from sparkcm.core.runtime.extras import has_extra, install_command
from sparkcm.core.wording import short_names
from sparkcm.render import money, sections
from sparkcm.render.sections import Grid
from sparkcm.render.slider import slider_of

_MOST_ROWS, _MOST_RANKED = 200, 20
_MOST_CLASSES_IN_A_MATRIX = 40
_LONGEST_NAME_IN_A_MATRIX = 24


def render_page(report: ReportData) -> str:
    return as_page(report["metric"], render_fragment(report))


def is_our_page(start: bytes) -> bool:
    """Tell from the first bytes of a file whether sparkcm wrote it."""
    return start.startswith(b"<!doctype html>") and b"<title>sparkcm: " in start


def filled(template: str, **values: Any) -> str:
    templates = Environment(
        loader=PackageLoader("sparkcm.render", ""), autoescape=True, undefined=StrictUndefined
    )
    return templates.get_template(template).render(get_plots=install_command("plot"), **values)


def as_page(title: str, fragment: str) -> str:
    return filled("page.html", title=title, fragment=fragment)


def render_fragment(report: ReportData) -> str:
    settings = {key: value for key, value in report["params"].items() if value is not None}
    return filled(
        "report.html",
        report=report,
        headline=sections.headline(report),
        facts=list(sections.facts(report)),
        verdicts=[
            sections.summary(report),
            *money.totals(report),
            *money.review(report),
            *sections.constraints(report),
            *sections.changes(report, _MOST_RANKED),
        ],
        slider=slider_of(report),
        rule="\n".join(describe(sections.rule_of(report))).splitlines(),
        plots=_plots(report),
        details=[
            *money.capacity(report),
            *money.periods(report, _MOST_ROWS),
            *sections.per_group(report, _MOST_ROWS),
            sections.per_class(report, _MOST_ROWS),
            *sections.importance(report, _MOST_RANKED),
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
    decisions = short_names(sections.decisions_of(report), _LONGEST_NAME_IN_A_MATRIX)
    if len(classes) > _MOST_CLASSES_IN_A_MATRIX:
        return []
    return [
        Grid(
            f"Confusion matrix of {whose} on the {name} rows",
            ["true ↓ predicted →", *decisions][: 1 + len(counts[0])],
            [
                [label, *map(sections.count, row)]
                for label, row in zip(classes, counts, strict=True)
            ],
            sections.weighting(report, part),
        )
        for counts, whose in (
            (sections.with_reviewed(part), "the tuned rule"),
            (part["baseline_confusion"], sections.baseline_name(report)),
        )
        if counts
    ]
