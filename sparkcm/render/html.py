"""A report as one page that needs no other file."""

import json

from jinja2 import Environment, PackageLoader, StrictUndefined

from sparkcm.core.labels import spelt
from sparkcm.render import sections
from sparkcm.render.sections import Data, Grid

_MOST_CLASSES = 200
_MOST_CLASSES_IN_A_MATRIX = 40


def render_page(report: Data) -> str:
    templates = Environment(
        loader=PackageLoader("sparkcm.render", ""), autoescape=True, undefined=StrictUndefined
    )
    return templates.get_template("report.html").render(
        report=report,
        headline=sections.headline(report),
        summary=sections.summary(report),
        rule=sections.rule_text(report),
        details=[sections.per_class(report, _MOST_CLASSES), *_matrices(report)],
        method=list(sections.method(report)),
        params=json.dumps(report["params"], indent=2, ensure_ascii=False),
    )


def _matrices(report: Data) -> list[Grid]:
    name, part = sections.main_part(report)
    classes = [spelt(label) for label in report["classes"]]
    if len(classes) > _MOST_CLASSES_IN_A_MATRIX:
        return []
    return [
        Grid(
            f"Confusion matrix of the {whose} on the {name} rows",
            ["true ↓ predicted →", *classes],
            [[label, *map(_count, row)] for label, row in zip(classes, part[key], strict=True)],
        )
        for key, whose in (
            ("confusion", "tuned rule"),
            ("baseline_confusion", "most probable class"),
        )
        if part[key]
    ]


def _count(value: float) -> str:
    return f"{value:,}" if isinstance(value, int) else f"{value:,.1f}"
