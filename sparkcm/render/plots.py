"""A report's plots, drawn by Matplotlib as SVG images that need no other file."""

from base64 import b64encode
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from io import BytesIO
from typing import Any
from warnings import catch_warnings, simplefilter

import numpy as np
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from sparkcm.core.labels import spelt
from sparkcm.core.reports.data import Part, ReportData
from sparkcm.core.wording import clipped, short_names
from sparkcm.render.money import review_rate
from sparkcm.render.sections import (
    baseline_title,
    main_part,
    parts,
    rule_of,
    rule_title,
    weighting,
)

BEFORE, AFTER, CHOSEN = "#98a2b0", "#1f66c1", "#c8451c"
LINES = AFTER, CHOSEN, "#17703a", "#7b4bb7", "#b07d00"
_MOST_NAMED, _LONGEST_NAME = 15, 16
_STYLE = {
    "font.size": 10,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
    "svg.fonttype": "none",  # the browser's fonts know every script
    "svg.hashsalt": "sparkcm",
    "text.parse_math": False,  # a dollar in a label is a dollar
}


@dataclass(frozen=True)
class Plot:
    caption: str
    uri: str


def plots(report: ReportData) -> Iterator[Plot]:
    name, part = main_part(report)
    classes = short_names([spelt(label) for label in report["classes"]], _LONGEST_NAME)
    names = [printable(each) for each in classes]
    weighted = "weighted " if weighting(report, part) else ""
    rows, tuning = f"the {weighted}{name} rows", f"the {weighted}tuning rows"
    if part.get("capacity"):
        yield plot(f"The metric by the share that is reviewed, on {rows}.", _capacity, report)
    if curve := part.get("decision_curve"):
        yield plot(f"The decision curve, on {rows}.", _decision_curve, curve)
    for rate in ("recall", "precision") if len(names) > 2 and "actions" not in report else ():
        which = f"The {_MOST_NAMED} lowest" if len(names) > _MOST_NAMED else "Each"
        yield plot(f"{which} {rate} on {rows}, worst first.", _rates, report, rate, names)
    if report.get("trade_off"):
        yield plot(f"The metric at each threshold, on {tuning}.", _by_threshold, report)
        yield plot(f"Precision against recall, on {tuning}.", _precision_recall, report)
    elif report.get("progress"):
        yield plot("The best single rule so far, as the solver went on.", _progress, report)
    if part.get("calibration"):
        whose = "the positive class" if len(names) == 2 else "the most probable class"
        caption = f"Calibration of {whose} on {rows}. Larger dots have more rows."
        yield plot(caption, _calibration, part)
    for effect in report.get("effects") or ():
        caption = (
            f"The effect of '{effect['column']}' on the log-odds against class "
            f"{spelt(effect['against'])}, in a sample of the training rows."
        )
        yield plot(caption, _effect, effect)


def plot(caption: str, draw: Callable[..., None], *data: object) -> Plot:
    with rc_context(_STYLE), catch_warnings():  # type: ignore[arg-type]
        simplefilter("ignore")  # of glyphs that Matplotlib's own font lacks
        figure, image = Figure((4.6, 3.7)), BytesIO()
        draw(axes := figure.subplots(), *data)
        # Margins by the length of the names, since a layout engine draws everything twice more.
        down, across = (
            max((len(tick.get_text()) for tick in ticks if tick.get_rotation() == slant), default=0)
            for ticks, slant in ((axes.get_yticklabels(), 0), (axes.get_xticklabels(), 45))
        )
        figure.subplots_adjust(0.1 + 0.018 * min(down, 20), 0.14 + 0.016 * across, 0.97, 0.91)
        figure.savefig(image, format="svg", metadata={"Date": None, "Creator": None})
    return Plot(caption, "data:image/svg+xml;base64," + b64encode(image.getvalue()).decode())


def _rates(axes: Axes, report: ReportData, rate: str, names: list[str]) -> None:
    entries = main_part(report)[1]["per_class"]
    present = (at for at, each in enumerate(entries) if each["rows"])
    worst = sorted(present, key=lambda at: entries[at][rate])[:_MOST_NAMED]
    series = [
        (baseline_title(report), f"baseline_{rate}", BEFORE),
        (rule_title(report), rate, AFTER),
    ]
    series, places = (
        [each for each in series if entries[0][each[1]] is not None],
        np.arange(len(worst)),
    )
    for index, (label, key, colour) in enumerate(series):
        shift, values = 0.4 * index - 0.2 * (len(series) - 1), [entries[at][key] for at in worst]
        axes.barh(places + shift, values, 0.38, color=colour, label=label)
    axes.set_yticks(places, [names[at] for at in worst], size=9)
    axes.set(xlim=(0, 1), xlabel=rate, ylim=(len(worst) - 0.4, -0.6))
    axes.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=2)


def _by_threshold(axes: Axes, report: ReportData) -> None:
    cuts = _curve(axes, report, "threshold", "value")
    axes.set(xlabel="threshold", ylabel=_metric_name(report))
    if (chosen := rule_of(report).threshold) is not None and abs(chosen) < 1e300:
        _mark(axes, chosen, _tuning(report)["value"])
    if cuts[0] > 0 and np.median(cuts) < cuts[-1] / 20:
        axes.set_xscale("log")
        axes.xaxis.set_major_formatter("{x:g}")
        axes.xaxis.set_minor_formatter("")


def _precision_recall(axes: Axes, report: ReportData) -> None:
    _curve(axes, report, "recall", "precision")
    axes.set(xlabel="recall", ylabel="precision", xlim=(0, 1.02), ylim=(0, 1.02))
    chosen = _tuning(report)["per_class"][rule_of(report).classes.scored]
    _mark(axes, chosen["recall"], chosen["precision"])


def _curve(axes: Axes, report: ReportData, across: str, up: str) -> list[float]:
    points = report["trade_off"] or []
    xs, ys = ([point[key] for point in points] for key in (across, up))
    if points[0]["met"] is not None:
        axes.plot(xs, ys, color=BEFORE, label="misses a constraint")
        ys = [y if point["met"] else np.nan for y, point in zip(ys, points, strict=True)]
    axes.plot(xs, ys, ".-", color=AFTER, markersize=3)
    return xs


def _mark(axes: Axes, x: float, y: float | None) -> None:
    axes.plot(x, np.nan if y is None else y, "o", color=CHOSEN, label="the rule")
    axes.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=2)


def _progress(axes: Axes, report: ReportData) -> None:
    steps = report["progress"] or []
    rules, values = ([each[key] for each in steps] for key in ("rules", "value"))
    axes.step(rules, values, ".-", where="post", color=AFTER)
    axes.set(xlabel="rules counted", ylabel=_metric_name(report))
    _mark(axes, rules[-1], _tuning(report)["value"])


def _capacity(axes: Axes, report: ReportData) -> None:
    part = main_part(report)[1]
    rates, values = ([x[key] for x in part["capacity"] or ()] for key in ("review_rate", "value"))
    axes.plot(rates, values, color=AFTER)
    axes.set(xlabel="review capacity", ylabel=_metric_name(report))
    axes.xaxis.set_major_formatter(PercentFormatter(1))
    _mark(axes, review_rate(part), part["value"])


def _decision_curve(axes: Axes, points: list[dict[str, Any]]) -> None:
    columns = {key: [each[key] for each in points] for key in points[0]}
    lines = ("rule", "the rule", CHOSEN), ("scores", "a cut there", AFTER)
    for key, label, colour in (*lines, ("all", "treat all", BEFORE)):
        if columns[key][0] is not None:
            axes.plot(columns["threshold"], columns[key], color=colour, label=label)
    axes.axhline(0, color="black", linewidth=0.8, label="treat none")
    top = max(columns["all"][0], columns["rule"][0], 1e-3)
    axes.set(xlabel="threshold probability", ylabel="net benefit", ylim=(-top / 4, top * 1.1))
    axes.legend()


def _calibration(axes: Axes, part: Part) -> None:
    keys, points = ("score", "observed", "weight"), part["calibration"] or []
    scores, observed, weights = (np.array([p[key] for p in points]) for key in keys)
    axes.plot([0, 1], [0, 1], "--", color=BEFORE)
    axes.scatter(scores, observed, 6 + 150 * np.sqrt(weights / weights.sum()), color=AFTER)
    axes.set(xlabel="mean score", ylabel="observed share")


def _effect(axes: Axes, effect: dict[str, Any]) -> None:
    values, lines = effect["values"], effect["lines"]
    names = short_names([spelt(line["class"]) for line in lines], _LONGEST_NAME // 2)
    is_category, places = isinstance(values[0], str), np.arange(len(values))
    drawn: list[Any] = []
    for index, line in enumerate(lines):
        colour, height = LINES[index], 0.8 / len(lines)
        if is_category:
            shift = height * (index + 0.5) - 0.4
            drawn.append(axes.barh(places + shift, line["log_odds"], height, color=colour))
        else:
            drawn += axes.plot(values, line["log_odds"], ".-", color=colour)
    if is_category:
        shown = short_names([each or "(empty)" for each in values], _LONGEST_NAME)
        axes.set_yticks(places, list(map(printable, shown)), size=9)
        axes.set(xlabel="log-odds", ylim=(len(values) - 0.4, -0.6))
    else:
        axes.set(xlabel=printable(clipped(effect["column"], 2 * _LONGEST_NAME)), ylabel="log-odds")
    (axes.axvline if is_category else axes.axhline)(0, color=BEFORE, linewidth=0.8)
    labels = list(map(printable, names))
    axes.legend(drawn, labels, loc="lower center", bbox_to_anchor=(0.5, 1), ncols=len(lines))


def _tuning(report: ReportData) -> Part:
    return dict(parts(report))["tuning"]


def _metric_name(report: ReportData) -> str:
    return printable(clipped(report["metric"], 2 * _LONGEST_NAME))


def printable(text: str) -> str:
    return "".join(char if char.isprintable() else "�" for char in text)
