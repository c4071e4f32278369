"""The page's threshold slider. Every stop's figures are in the page, which only shows one."""

import shlex
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

from sparkcm.core.labels import spelt
from sparkcm.core.reports.data import ReportData
from sparkcm.render.sections import (
    beside_bound,
    count,
    figure,
    main_part,
    rule_of,
    rule_title,
    sentences,
    verdict,
    weighting,
)

Texts = list[str]
"""What one place in the page says at each stop."""


@dataclass(frozen=True)
class Slider:
    title: str
    start: int  # the stop of the rule itself
    thresholds: Texts
    figures: list[tuple[str, Texts, Texts]]  # each with its name, its value and any verdict
    matrix: list[tuple[str, list[Texts]]]
    note: str
    own: str  # the rule's name
    commands: Texts  # that adopt each threshold


def slider_of(report: ReportData) -> Slider | None:
    if not (others := report.get("thresholds")):
        return None
    (name, part), rule = main_part(report), rule_of(report)
    scored, labels = rule.classes.scored, [spelt(label) for label in report["classes"]]

    def rate(stop: Any) -> float:
        return sum(row[scored] for row in stop["confusion"]) / sum(map(sum, stop["confusion"]))

    stops: list[Any] = list(others)
    thresholds = [f"{each['threshold']:.6g}" for each in others]
    cuts, whose = [each["threshold"] for each in others], f"the {rule_title(report)} rule"
    if rule.threshold is None:
        start, own = sum(rate(each) > rate(part) for each in others), whose
    else:
        start = sum(each["threshold"] < rule.threshold for each in others)
        own = f"{rule.threshold:.6g} ({whose})"
    stops.insert(start, part)
    thresholds.insert(start, own)
    cuts.insert(start, rule.threshold)

    figures: list[tuple[str, Texts, Texts]] = [
        (report["metric"], [figure(each["value"]) for each in stops], []),
        (f"decision rate of {labels[scored]}", [figure(rate(each)) for each in stops], []),
    ]
    for at, constraint in enumerate(part["constraints"]):
        judged = [each["constraints"][at] for each in stops]
        verdicts = list(map(verdict, judged))
        values = [beside_bound(each["value"], constraint.get("bound")) for each in judged]
        figures.append((constraint["constraint"], values, verdicts))
    matrix = [
        (label, [[count(each["confusion"][true][at]) for each in stops] for at in range(2)])
        for true, label in enumerate(labels)
    ]
    title = f"Try another threshold, on the {name} rows"
    note = sentences(
        weighting(report, part), "A threshold that you pick here needs new rows to be judged on."
    )
    return Slider(title, start, thresholds, figures, matrix, note, whose, _commands(report, cuts))


def _commands(report: ReportData, cuts: list[float | None]) -> Texts:
    """Return each `retune` command, with the model and the file of this run where it had them."""
    words = shlex.split(report.get("command") or "")
    out = next((after for word, after in pairwise(words) if word == "--out"), "MODEL")
    model = report.get("model", out)
    sources = [each["source"] for each in report["diagnostics"].get("data", ())]
    known = (each for each in reversed(sources) if each in words or "model" in report)
    data = next(known, "ROWS")
    start, new = shlex.join(["sparkcm", "retune", model, data]), model.rstrip("/") + "-adopted"
    return [
        ""
        if cut is None
        else f"{start} --threshold{'=' if cut < 0 else ' '}{cut!r} --out {shlex.quote(new)}"
        for cut in cuts
    ]
