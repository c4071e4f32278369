"""A report for a terminal, at most 100 columns wide."""

import os
from collections.abc import Iterable, Iterator
from io import StringIO
from typing import Literal

from rich import box
from rich.console import Console, Group, RenderableType
from rich.table import Table
from rich.text import Text

from sparkcm.core.reports.data import ReportData
from sparkcm.core.rules.text import describe
from sparkcm.render import breakdowns, money, sections
from sparkcm.render.escaping import literal_text
from sparkcm.render.opening import opening
from sparkcm.render.sections import Grid

WIDTH = 100
_MOST_ROWS, _MOST_RANKED = 30, 5


def render_text(report: ReportData, with_warnings: bool = True, styled: bool = False) -> str:
    return as_text(_parts(report, with_warnings), styled)


def as_text(parts: Iterable[RenderableType], styled: bool) -> str:
    page = StringIO()
    colours: Literal["standard"] | None = (
        "standard" if styled and not os.getenv("NO_COLOR") else None
    )
    console = Console(file=page, width=WIDTH, color_system=colours, force_jupyter=False)
    console.print(Group(*parts))
    return "\n".join(line.rstrip() for line in page.getvalue().splitlines())


def _parts(report: ReportData, with_warnings: bool) -> Iterator[RenderableType]:
    yield literal_text(sections.headline(report) + "\n", "bold")
    yield literal_text(sections.sentences(*opening(report)) + "\n")
    yield from table_parts(sections.summary(report))
    verdicts = [*money.totals(report), *money.review(report), *sections.constraints(report)]
    verdicts += [*money.periods(report, _MOST_ROWS), *sections.changes(report, _MOST_ROWS)]
    for grid in verdicts:
        yield from table_parts(grid)
    yield Text("Rule", "bold")
    yield literal_text("\n".join([*describe(sections.rule_of(report)), ""]))
    details = [breakdowns.per_class(report, _MOST_ROWS), *breakdowns.per_group(report, _MOST_ROWS)]
    if sections.main_part(report)[1]["constraints"]:
        details += sections.trade_off(report)
    for grid in (*money.capacity(report), *details, *sections.importance(report, _MOST_RANKED)):
        yield from table_parts(grid)
    warnings = [each["message"] for each in report["warnings"]] if with_warnings else []
    yield fact_table([*sections.facts(report), *sections.method(report)], warnings)


def fact_table(facts: Iterable[tuple[str, str]], warnings: Iterable[str]) -> Table:
    table = Table.grid(padding=(0, 2))
    table.add_column(no_wrap=True)
    table.add_column(overflow="fold")
    for name, fact in facts:
        table.add_row(Text(name, "bold"), literal_text(fact))
    for message in warnings:
        table.add_row(Text("Warning", "bold yellow"), literal_text(message))
    return table


def table_parts(grid: Grid) -> Iterator[RenderableType]:
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, header_style="")
    table.add_column(literal_text(grid.header[0]), overflow="fold", max_width=32)
    for title in grid.header[1:]:
        table.add_column(literal_text(title), justify="right", no_wrap=True)
    for row in grid.rows:
        table.add_row(*map(literal_text, row))
    yield literal_text(grid.title, "bold")
    yield table
    yield literal_text(grid.note + "\n" if grid.note else "", "dim")
