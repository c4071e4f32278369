"""A report as one page that needs no other file, or as a part of a notebook."""

import json
import re
from dataclasses import replace
from itertools import groupby
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from sparkcm.core.reports.data import ReportData
from sparkcm.core.rules.text import describe
from sparkcm.core.runtime.extras import has_extra, install_command
from sparkcm.render import breakdowns, money, sections
from sparkcm.render.opening import opening
from sparkcm.render.sections import Grid
from sparkcm.render.slider import slider_of

_MOST_ROWS, _MOST_RANKED = 2_000, 10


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
        opening=opening(report),
        facts=list(sections.facts(report)),
        verdicts=[
            sections.summary(report),
            *money.totals(report),
            *money.review(report),
            *sections.constraints(report),
            *sections.changes(report, _MOST_RANKED),
        ],
        slider=slider_of(report),
        rule=_rule(report),
        plots=_plots(report),
        details=[
            *money.capacity(report),
            *map(newest_first, money.periods(report, _MOST_ROWS)),
            *breakdowns.per_group(report, _MOST_ROWS),
            breakdowns.per_class(report, _MOST_ROWS),
            *breakdowns.confusions(report),
            *sections.importance(report, _MOST_RANKED),
            *sections.trade_off(report),
        ],
        matrices=list(breakdowns.heat_maps(report)),
        method=list(sections.method(report)),
        params=json.dumps(dict(sorted(settings.items())), indent=2, ensure_ascii=False),
    )


def _plots(report: ReportData) -> list[Any]:
    if not has_extra("plot"):
        return []
    from sparkcm.render.plots import plots

    return list(plots(report))


def newest_first(grid: Grid) -> Grid:
    return replace(grid, rows=grid.rows[::-1])


def _rule(report: ReportData) -> list[list[list[str]]]:
    """Return the rule's paragraphs and tables. Each is a list of lines, cut into their cells."""
    lines = "\n".join(describe(sections.rule_of(report))).splitlines()
    cells = (re.split(r"(?<=\S) {2,}", line.strip()) for line in lines)
    return [list(block) for _, block in groupby(cells, len)]
