"""What a report says, as sentences and tables of text. The terminal and the page both show it."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from sparkcm.core.errors import counted
from sparkcm.core.labels import spelt
from sparkcm.core.reports.data import Matrix, Part, ReportData
from sparkcm.core.reports.verdicts import with_digits
from sparkcm.core.rules import saved_form
from sparkcm.core.rules.policy import Policy

_TRADE_OFF_STEPS = (-24, -12, -5, -2, -1, 0, 1, 4, 11, 23)
MOST_ACTIONS, OF_MONEY = 5, ("cost", "utility")
_SIDES, _CLOSE = {True: "met", False: "not met", None: ""}, "close, "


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
    """Return the test figures if there are any, or else those of the tuning rows."""
    return parts(report)[-1]


def headline(report: ReportData) -> str:
    name, part = main_part(report)
    against = ""
    if part["baseline"] is not None:
        against = f", against {figure(part['baseline'])} for {baseline_name(report)}"
    metric = report["metric"] + " per row" * (report["metric"] in OF_MONEY)
    return f"{name.capitalize()} {metric}: {figure(part['value'])}{against}"


def baseline_name(report: ReportData) -> str:
    comparison = report.get("comparison")
    usual = "the most probable class" + "'s action" * ("actions" in report)
    return comparison["with"] if comparison else usual


def decisions_of(report: ReportData) -> list[str]:
    """Name the columns of a confusion matrix, of which the last may be review."""
    return [*map(spelt, report.get("actions") or report["classes"]), "review"]


def rule_title(report: ReportData) -> str:
    """Say where the rule came from, in one word."""
    if report.get("rule_edited"):
        return "edited"
    return "adopted" if report["solver"] == "adopted" else "tuned"


def baseline_title(report: ReportData) -> str:
    """Name the baseline, for the head of a column."""
    return "baseline" if report.get("comparison") else "most probable"


def weighting(report: ReportData, part: Part) -> str:
    """Return a sentence for each table of this part, if its figures are weighted."""
    rows, weight = (sum(each[key] for each in part["per_class"]) for key in ("rows", "weight"))
    if all(each["rows"] == each["weight"] for each in part["per_class"]):
        return ""
    column = report["params"].get("weightCol")
    causes = [f"column '{column}'"] if column else []
    if report["params"].get("priors"):
        causes.append("the given priors")
    total = f"{weight:,.0f}" if weight >= 1_000 else f"{weight:.4g}"
    worth = "" if total == f"{rows:,.0f}" else f": {counted(int(rows), 'row')} count as {total}"
    return f"Weighted by {' and '.join(causes) or 'the given weights'}{worth}."


def sentences(*each: str) -> str:
    return " ".join(filter(None, each))


def count(value: float) -> str:
    return f"{value:,.0f}" if value == round(value) else f"{value:,.1f}"


def with_reviewed(part: Mapping[str, Any]) -> Matrix:
    """Return the confusion matrix; and if there is review, a last column for it."""
    if (reviewed := part.get("reviewed")) is None:
        return list(part["confusion"])
    return [[*row, last] for row, last in zip(part["confusion"], reviewed, strict=True)]


def rule_of(report: ReportData) -> Policy:
    return saved_form.decode(report["rule"])


def summary(report: ReportData) -> Grid:
    rows = [
        [
            name,
            f"{part['rows']:,}",
            figure(part["baseline"]),
            figure(part["value"]),
            span(part["interval"]),
            span(part["gain_interval"]),
        ]
        for name, part in parts(report)
    ]
    return Grid(
        f"{report['metric']} ({'higher' if report['greater_is_better'] else 'lower'} is better)",
        [
            "",
            "rows",
            baseline_title(report),
            rule_title(report),
            "95% interval",
            "change's interval",
        ],
        rows,
        sentences(
            weighting(report, main_part(report)[1]),
            "" if report["test"] else _flattery(main_part(report)[1]),
        ),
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
            beside_bound(each["value"], each.get("bound")),
            span(each["interval"], each.get("bound")),
            verdict(each),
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
        price = (free - (tuning["value"] or 0)) * (1 if report["greater_is_better"] else -1)
        note = "On the tuning rows the bounds cost nothing."
        if round(price, 4) > 0:
            note = (
                f"On the tuning rows the bounds cost {figure(price)}: without them, the best "
                f"rule reaches {figure(free)}."
            )
    if rows:
        missed = {row[0] for row in rows if row[-1] == "MISSED"}
        note = sentences(close_note(rows), note, weighting(report, main_part(report)[1]))
        yield Grid(
            "Constraints",
            ["", "rows", "value", "95% interval", ""],
            sorted(rows, key=lambda row: (row[0] not in missed, row[0])),
            note,
        )


def trade_off(report: ReportData) -> Iterator[Grid]:
    """Return a few thresholds, closer together near the chosen one."""
    points, chosen = report.get("trade_off"), rule_of(report).threshold
    if not points:
        return
    centre = len(points) // 2 if chosen is None else sum(p["threshold"] < chosen for p in points)
    places = sorted({min(max(centre + step, 0), len(points) - 1) for step in _TRADE_OFF_STEPS})
    columns = ["value", "precision", "recall", "fpr", "predicted_rate"]
    rows = [
        [f"{p['threshold']:.6g}", *(figure(p[key]) for key in columns), _SIDES[p["met"]]]
        for p in (points[place] for place in places)
    ]
    header = ["threshold", "metric", *columns[1:], ""]
    note = weighting(report, dict(parts(report))["tuning"])
    yield Grid("Other thresholds, on the tuning rows", header, rows, note)


def changes(report: ReportData, most: int) -> Iterator[Grid]:
    """Return the rows on which the rule and its baseline differ."""
    if not (comparison := report.get("comparison")):
        return
    (name, part), changed = main_part(report), comparison["changed_rows"]
    titles = ["right before", "right now"]
    if "actions" in report:
        titles = [f"of class {spelt(each)}" for each in report["classes"][:MOST_ACTIONS]]
    rows = []
    for each in comparison["changes"][:most]:
        sizes = each["rows"], *each.get("by_class", [each["right_before"], each["right_now"]])
        change = f"{spelt(each['from'])} → {spelt(each['to'])}"
        cells = [f"{size:,}" for size in sizes[: 1 + len(titles)]]
        for at, side in enumerate(() if "actions" in report else ("from", "to"), 1):
            if each[side] == "review" and "review" not in report["classes"]:
                cells[at] = "–"  # that is up to the reviewer
        rows.append([change, *cells])
    note = sentences(
        f"The decision changes in {changed:,} of the {part['rows']:,} {name} rows "
        f"({changed / part['rows']:.1%}).",
        "These counts are of rows, whatever their weights." if weighting(report, part) else "",
        f"These are the {most} commonest changes." if len(comparison["changes"]) > most else "",
    )
    header = [f"baseline → {rule_title(report)}", "rows", *titles]
    yield Grid(f"Decisions that differ from {comparison['with']}", header, rows, note)


def importance(report: ReportData, most: int) -> Iterator[Grid]:
    if entries := report.get("importance"):
        rows = [[each["column"], figure(each["importance"])] for each in entries[:most]]
        note = sentences(
            "How far each moves the log-odds, on average over a sample of the training rows.",
            f"report.json ranks {len(entries):,}." if len(entries) > most else "",
        )
        yield Grid("The columns that matter most", ["column", "importance"], rows, note)


def provenance(diagnostics: Mapping[str, Any]) -> Iterator[tuple[str, str]]:
    if date := diagnostics.get("date"):
        yield "Date", f"{date[:10]} {date[11:16]} UTC"
    sizes: dict[str | None, list[str]] = {}
    for each in diagnostics.get("data", ()):
        sizes.setdefault(each["source"], []).append(counted(each["rows"], f"{each['use']} row"))
    for source, uses in sizes.items():
        yield "Data", " and ".join(uses) + (f", from {source}" if source else "")


def facts(report: ReportData) -> Iterator[tuple[str, str]]:
    """Say when the run was, on what rows, and how well the scores rank them."""
    yield from provenance(report["diagnostics"])
    name, part = main_part(report)
    if (auc := part.get("roc_auc")) is not None:
        rows = f"the {'weighted ' if weighting(report, part) else ''}{name} rows"
        mean = "" if len(report["classes"]) == 2 else "; the mean of each class against the rest"
        yield "ROC AUC", f"{figure(auc)} (Gini {figure(part['gini'])}) on {rows}{mean}"


def method(report: ReportData) -> Iterator[tuple[str, str]]:
    """Say how the result came about."""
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
        change = report["mixture_value"] - (report["tuning"]["value"] or 0)
        yield "Mixture", _of_mixture(report, change)
    if engine := diagnostics.get("engine"):
        yield "Engine", engine
    seconds = diagnostics["seconds"]
    stages = sorted(seconds, key=lambda stage: stage == "total")
    yield "Seconds", ", ".join(f"{stage} {seconds[stage]:.1f}" for stage in stages)


def _of_mixture(report: ReportData, change: float) -> str:
    gain = change if report["greater_is_better"] else -change
    if round(gain, 4) <= 0:
        return "a randomized rule would do no better on the tuning rows"
    effect = "add" if report["greater_is_better"] else "lower it by"
    return f"a randomized rule would {effect} {figure(gain)} on the tuning rows"


def verdict(entry: Mapping[str, Any]) -> str:
    """Return a constraint's verdict in words.

    Without an interval to go by, it names the value's side.
    """
    if entry["met"] is None:
        return "unknown"
    if entry.get("verdict") == "close":
        return f"{_CLOSE}{'met' if entry['met'] else 'missed'}"
    return "MISSED" if entry.get("verdict") == "missed" else _SIDES[entry["met"]]


def close_note(rows: list[list[str]]) -> str:
    """Return what `close` means, for a table whose last column has it."""
    if not any(row[-1].startswith(_CLOSE) for row in rows):
        return ""
    return "Close: the bound lies inside the interval, so noise could explain the verdict."


def beside_bound(value: float | None, bound: float | None) -> str:
    """Write as `figure` does, with more digits if it takes them to tell value from bound."""
    if value is None or bound is None:
        return figure(value)
    return with_digits(value, bound, fewest=2 if abs(value) >= 100 else 4)


def span(interval: list[float] | None, bound: float | None = None) -> str:
    return "–" if interval is None else " to ".join(beside_bound(end, bound) for end in interval)
