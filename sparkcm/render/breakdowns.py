"""A report's figures by class, by action, by group and by confusion, with the worst first."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from heapq import nlargest
from typing import Any

from sparkcm.core.labels import spelt
from sparkcm.core.reports.data import ReportData
from sparkcm.core.reports.group_figures import FEW_ROWS
from sparkcm.core.wording import clipped, short_names
from sparkcm.render.sections import (
    MOST_ACTIONS,
    Grid,
    baseline_name,
    baseline_title,
    count,
    decisions_of,
    figure,
    main_part,
    rule_of,
    rule_title,
    sentences,
    weighting,
    with_reviewed,
)

_OF_RECALLS = "gmean", "hmean", "qmean", "min_recall", "balanced_accuracy"
_MOST_IN_A_MAP, _MOST_CONFUSIONS, _LONGEST_NAME = 12, 15, 20


@dataclass(frozen=True)
class HeatMap:
    title: str
    decisions: list[str]
    rows: list[tuple[str, list[tuple[str, float]]]]  # each cell's count, and its share of the row
    note: str


def decision_shares(entry: Mapping[str, Any]) -> list[float]:
    """Return the share of a part's or a group's rows that gets each decision."""
    totals = [sum(column) for column in zip(*with_reviewed(entry), strict=True)]
    return [each / (sum(totals) or 1) for each in totals]


def per_class(report: ReportData, most: int) -> Grid:
    if "actions" in report:
        return _per_action(report)
    (name, part), noun = main_part(report), rule_of(report).classes.noun
    entries, order = part["per_class"], ""
    if len(entries) > 2:
        by = "recall" if report["metric"].startswith(_OF_RECALLS) else "f1"
        entries = sorted(entries, key=lambda each: (not each["rows"], each[by]))
        order = f"The lowest {by} comes first."
    rates = [x for x in ("predicted_rate", "recall", "precision", "f1") if x in entries[0]]
    rows = [
        [spelt(entry["class"]), f"{entry['rows']:,}", *(_change(entry, rate) for rate in rates)]
        for entry in entries[:most]
    ]
    change = f" ({baseline_title(report)} → {rule_title(report)})"
    title = f"Each {noun} on the {name} rows{'' if part['baseline'] is None else change}"
    header = [noun, "rows", *(rate.replace("predicted_", "decision ") for rate in rates)]
    final = "Reviewed rows count as the reviewer decides them." if part.get("reviewed") else ""
    note = sentences(order, _cut(len(entries), most), final, weighting(report, part))
    return Grid(title, header, rows, note)


def per_group(report: ReportData, most: int) -> Iterator[Grid]:
    name, part = main_part(report)
    if not (entries := part["groups"]):
        return
    sign = 1 if report["greater_is_better"] else -1
    entries = sorted(
        entries, key=lambda each: (each["rows"] < FEW_ROWS, sign * (each["value"] or 0))
    )
    title, rates, scored = f"Each group on the {name} rows", [], rule_of(report).classes.scored
    if len(part["confusion"]) == 2 and "actions" not in report:
        rates = ["predicted_rate", "recall", "precision", "fpr"]
        title += f" (rates of class {spelt(report['classes'][scored])})"
    shown = list(map(spelt, report.get("actions", ())))
    shown = shown if len(shown) <= MOST_ACTIONS else []
    shown += ["review"] if "reviewed" in entries[0] else []
    rows = [
        [
            spelt(each["group"]),
            f"{each['rows']:,}",
            figure(each["baseline"]),
            figure(each["value"]),
            *(figure(_rate_in(each, rate, scored)) for rate in rates),
            *map(figure, decision_shares(each)[-len(shown) :] if shown else ()),
            *([f"{each['changed_rows']:,}"] if "changed_rows" in each else []),
        ]
        for each in entries[:most]
    ]
    column = clipped(report["params"].get("groupCol") or "group", _LONGEST_NAME)
    header = [column, "rows", baseline_title(report), rule_title(report)]
    header += [*(rate.replace("predicted_", "") for rate in rates), *shown]
    header += ["changed"] if "changed_rows" in entries[0] else []
    order = f"The worst {report['metric']} comes first."
    if entries[0]["rows"] >= FEW_ROWS > entries[-1]["rows"]:
        order += f" Groups of fewer than {FEW_ROWS} rows come last."
    yield Grid(
        title, header, rows, sentences(order, _cut(len(entries), most), weighting(report, part))
    )


def heat_maps(report: ReportData) -> Iterator[HeatMap]:
    """Return the confusion matrices of the rule and of its baseline, if they are small."""
    name, part = main_part(report)
    if max(len(report["classes"]), len(decisions_of(report)) - 1) > _MOST_IN_A_MAP:
        return
    classes = short_names(list(map(spelt, report["classes"])), _LONGEST_NAME)
    decisions = short_names(decisions_of(report), _LONGEST_NAME)
    note = sentences("The shade is the share of the true class.", weighting(report, part))
    for counts, whose in (
        (with_reviewed(part), f"the {rule_title(report)} rule"),
        (part["baseline_confusion"], baseline_name(report)),
    ):
        if counts:
            cells = ([(count(x), x / (sum(row) or 1)) for x in row] for row in counts)
            title = f"Confusion matrix of {whose} on the {name} rows"
            rows = list(zip(classes, cells, strict=True))
            yield HeatMap(title, decisions[: len(counts[0])], rows, note)


def confusions(report: ReportData) -> Iterator[Grid]:
    """Return the commonest mistakes, where the matrix is too large to show."""
    (name, part), classes = main_part(report), list(map(spelt, report["classes"]))
    if len(part["confusion"]) <= _MOST_IN_A_MAP or "actions" in report:
        return
    cells = (
        (size, true, decided)
        for true, row in enumerate(part["confusion"])
        for decided, size in enumerate(row)
        if size and true != decided
    )
    rows = [
        [f"{classes[i]} → {classes[j]}", count(size), f"{size / sum(part['confusion'][i]):.1%}"]
        for size, i, j in nlargest(_MOST_CONFUSIONS, cells)
    ]
    header = ["true → predicted", "rows", "of the true class"]
    yield Grid(f"The commonest mistakes on the {name} rows", header, rows, weighting(report, part))


def _per_action(report: ReportData) -> Grid:
    name, part = main_part(report)
    classes, rows = list(map(spelt, report["classes"]))[:MOST_ACTIONS], []
    columns, rates = zip(*with_reviewed(part), strict=True), decision_shares(part)
    for action, rate, column in zip(decisions_of(report), rates, columns, strict=False):
        shares = (figure(x / sum(column) if sum(column) else None) for x in column[: len(classes)])
        rows.append([action, count(sum(column)), figure(rate), *shares])
    header = ["action", "rows", "rate", *(f"share of {each}" for each in classes)]
    return Grid(f"Each action on the {name} rows", header, rows, weighting(report, part))


def _rate_in(group: Mapping[str, Any], rate: str, scored: int) -> float | None:
    """Return a group's rate of one of two classes, unless it has no rows to rest on."""
    true = [sum(row) for row in with_reviewed(group)]
    behind = {
        "recall": true[scored],
        "fpr": true[1 - scored],
        "precision": group["predicted_rate"][scored],
    }
    return group[rate][scored] if behind.get(rate, True) else None


def _cut(entries: int, most: int) -> str:
    return f"These are {most:,} of {entries:,}; report.json has them all." if entries > most else ""


def _change(entry: Mapping[str, Any], rate: str) -> str:
    before, after = entry[f"baseline_{rate}"], f"{entry[rate]:.3f}"
    return after if before is None else f"{before:.3f} → {after}"
