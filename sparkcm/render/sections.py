"""What a report says, as sentences and tables of text. The terminal and the page both show it."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from sparkcm.core.errors import counted
from sparkcm.core.labels import spelt
from sparkcm.core.reports.data import Part, ReportData
from sparkcm.core.rules import saved_form
from sparkcm.core.rules.policy import Policy

_TRADE_OFF_STEPS = (-24, -12, -5, -2, -1, 0, 1, 4, 11, 23)


@dataclass(frozen=True)
class Grid:
    """A table whose first column names the rows."""

    title: str
    header: list[str]
    rows: list[list[str]]
    note: str = ""


def figure(value: float | None) -> str:
    if value is None:
        return "–"
    return f"{value:,.2f}" if abs(value) >= 100 else f"{round(value, 4) + 0.0:.4f}"  # never -0


def parts(report: ReportData) -> list[tuple[str, Part]]:
    both = ("tuning", report["tuning"]), ("test", report["test"])
    return [(name, part) for name, part in both if part]


def main_part(report: ReportData) -> tuple[str, Part]:
    """The test figures if there are any, or else those of the tuning rows."""
    return parts(report)[-1]


def headline(report: ReportData) -> str:
    name, part = main_part(report)
    against = ""
    if part["baseline"] is not None:
        against = f", against {figure(part['baseline'])} for the most probable class"
    return f"{name.capitalize()} {report['metric']}: {figure(part['value'])}{against}"


def rule_of(report: ReportData) -> Policy:
    return saved_form.decode(report["rule"])


def summary(report: ReportData) -> Grid:
    rows = [
        [
            name,
            f"{part['rows']:,}",
            figure(part["baseline"]),
            figure(part["value"]),
            _span(part["interval"]),
            _span(part["gain_interval"]),
        ]
        for name, part in parts(report)
    ]
    return Grid(
        f"{report['metric']} ({'higher' if report['greater_is_better'] else 'lower'} is better)",
        ["", "rows", "most probable", "tuned", "95% interval", "of the difference"],
        rows,
        "" if report["test"] else _flattery(main_part(report)[1]),
    )


def _flattery(tuning: Part) -> str:
    expected = tuning.get("corrected_value")
    if expected is None or figure(expected) == figure(tuning["value"]):
        return "The rule was chosen on these rows, so new ones may do worse."
    return f"The rule was chosen on these rows. On new ones, expect about {figure(expected)}."


def constraints(report: ReportData) -> Iterator[Grid]:
    rows = [
        [
            each["constraint"],
            name,
            figure(each["value"]),
            _span(each["interval"]),
            _verdict(each["met"]) or "not judged",
        ]
        for name, part in parts(report)
        for each in part["constraints"]
    ]
    rows += [
        [
            f"{each['constraint']}: for class {spelt(other['class'])}",
            name,
            figure(other["value"]),
            "",
            "",
        ]
        for name, part in parts(report)
        for each in part["constraints"]
        for other in each.get("by_class", ())
    ]
    note = ""
    if (free := report.get("unconstrained_value")) is not None and (tuning := report["tuning"]):
        price = (free - tuning["value"]) * (1 if report["greater_is_better"] else -1)
        note = (
            f"On the tuning rows they cost {figure(max(price, 0))}: without them, the best rule "
            f"reaches {figure(free)}."
        )
    if rows:
        yield Grid(
            "Constraints",
            ["", "rows", "value", "95% interval", ""],
            sorted(rows, key=lambda r: r[0]),
            note,
        )


def per_group(report: ReportData, most: int) -> Iterator[Grid]:
    name, part = main_part(report)
    entries, note = part["groups"], ""
    if len(entries) > most:
        note = f"The {most} largest of {len(entries):,} groups; report.json has them all."
        entries = sorted(entries, key=lambda entry: -entry["rows"])[:most]
    classes, title, rates = report["classes"], f"Each group on the {name} rows", []
    scored = rule_of(report).classes.scored
    if len(classes) == 2:
        rates = ["predicted_rate", "recall", "precision", "fpr"]
        title += f" (rates of class {spelt(classes[scored])})"
    rows = [
        [
            spelt(e["group"]),
            f"{e['rows']:,}",
            figure(e["baseline"]),
            figure(e["value"]),
            *(figure(e[r][scored]) for r in rates),
        ]
        for e in entries
    ]
    if rows:
        yield Grid(title, ["group", "rows", "most probable", "tuned", *rates], rows, note)


def trade_off(report: ReportData) -> Iterator[Grid]:
    """A few thresholds, closer together near the chosen one."""
    points, chosen = report.get("trade_off"), rule_of(report).threshold
    if not points:
        return
    centre = len(points) // 2 if chosen is None else sum(p["threshold"] < chosen for p in points)
    places = sorted({min(max(centre + step, 0), len(points) - 1) for step in _TRADE_OFF_STEPS})
    columns = ["value", "precision", "recall", "fpr", "predicted_rate"]
    rows = [
        [f"{p['threshold']:.6g}", *(figure(p[key]) for key in columns), _verdict(p["met"])]
        for p in (points[place] for place in places)
    ]
    yield Grid(
        "Other thresholds, on the tuning rows", ["threshold", "metric", *columns[1:], ""], rows
    )


def per_class(report: ReportData, most: int) -> Grid:
    name, part = main_part(report)
    entries, note = part["per_class"], ""
    if len(entries) > most:
        note = f"The {most} largest of {len(entries):,} classes; report.json has them all."
        entries = sorted(entries, key=lambda entry: -entry["weight"])[:most]
    rates = ["recall", "precision", "f1"]
    rows = [
        [spelt(entry["class"]), f"{entry['rows']:,}", *(_change(entry, rate) for rate in rates)]
        for entry in entries
    ]
    change = "" if part["baseline"] is None else " (most probable → tuned)"
    return Grid(f"Each class on the {name} rows{change}", ["class", "rows", *rates], rows, note)


def method(report: ReportData) -> Iterator[tuple[str, str]]:
    """How the result came about."""
    diagnostics = report["diagnostics"]
    if learner := report["learner"]:
        yield "Learner", learner["summary"]
        for other in learner.get("others", ())[:2]:
            yield "Runner-up", f"{other['summary']}: {figure(other['value'])} on the tuning rows"
    if report["tuning"]:
        yield "Solver", f"{report['solver']}, in {counted(diagnostics['passes'], 'pass')}"
    if report["tuning"] and (ends := report["tuning"].get("threshold_interval")):
        yield "Threshold", f"the best one lies from {ends[0]:.4g} to {ends[1]:.4g} (95% interval)"
    if report["tuning"] and report["mixture_value"] is not None:
        gain = abs(report["mixture_value"] - report["tuning"]["value"])
        yield "Mixture", f"a randomized rule would add {figure(gain)} on the tuning rows"
    if engine := diagnostics.get("engine"):
        yield "Engine", engine
    seconds = diagnostics["seconds"]
    stages = sorted(seconds, key=lambda stage: stage == "total")
    yield "Seconds", ", ".join(f"{stage} {seconds[stage]:.1f}" for stage in stages)


def _verdict(met: bool | None) -> str:
    return "" if met is None else "met" if met else "MISSED"


def _span(interval: list[float] | None) -> str:
    return "–" if interval is None else " to ".join(map(figure, interval))


def _change(entry: Mapping[str, Any], rate: str) -> str:
    before, after = entry[f"baseline_{rate}"], f"{entry[rate]:.3f}"
    return after if before is None else f"{before:.3f} → {after}"
