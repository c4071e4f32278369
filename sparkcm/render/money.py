"""What a report says of money, of review and of a cap."""

from collections.abc import Iterator
from dataclasses import dataclass

from sparkcm.core.labels import spelt
from sparkcm.core.reports.data import Part, ReportData
from sparkcm.render.sections import (
    OF_MONEY,
    Grid,
    baseline_name,
    figure,
    main_part,
    parts,
    sentences,
    weighting,
)

_CAPACITY_ROWS = 6


@dataclass(frozen=True)
class Saving:
    """The money of one part of a report, against its one baseline."""

    baseline: str  # its name
    before: float  # its total
    sign: int  # 1 where more is better
    interval: list[float] | None  # of what the rule saves

    @staticmethod
    def of(report: ReportData, part: Part) -> "Saving | None":
        """Compare with the report's baseline; or without one, with the best constant decision."""
        if (total := part.get("total")) is None or not report["metric"].startswith(OF_MONEY):
            return None
        sign, weight = 1 if report["greater_is_better"] else -1, _weight(part)
        if part["baseline"] is not None:
            ends = sorted(sign * weight * end for end in part["gain_interval"] or ())
            return Saving(baseline_name(report), part["baseline"] * weight, sign, ends or None)
        if main_part(report)[1]["baseline"] is not None or part["savings"] in (None, 1):
            return None
        before = total / (1 - (part["savings"] or 0))
        ends = sorted(before * end for end in part["savings_interval"] or ())
        return Saving(_constant(part), before, sign, ends or None)

    def amount(self, total: float) -> float:
        return self.sign * (total - self.before)

    def in_words(self, total: float) -> str:
        """Write what this total saves, as money and as a share."""
        amount = self.amount(total)
        return as_money(amount) + (f" ({amount / self.before:.1%})" if self.before > 0 else "")


def as_money(amount: float) -> str:
    return f"{amount:,.0f}" if abs(amount) >= 1_000 else f"{round(amount, 2) + 0.0:,.2f}"


def totals(report: ReportData) -> Iterator[Grid]:
    rows = []
    for name, part in parts(report):
        if (total := part.get("total")) is not None:
            rows.append([name, as_money(total), _span(part["total_interval"]), "–", "–"])
            if saving := Saving.of(report, part):
                rows[-1][3:] = saving.in_words(total), _span(saving.interval)
    if not rows:
        return
    (name, part), header = main_part(report), ["", "total", "95% interval"]
    notes = []
    if saving := Saving.of(report, part):
        header += ["gain" if report["greater_is_better"] else "savings", "95% interval"]
        notes.append(
            f"The baseline is {saving.baseline}, at {as_money(saving.before)} on the {name} rows."
        )
        notes.append(_beside_a_constant(part, saving))
    if (spend := part.get("spend")) is not None:
        notes.append(f"The spend on the {name} rows is {as_money(spend)}.")
    note = sentences(*notes, weighting(report, part))
    yield Grid("Money", header, [row[: len(header)] for row in rows], note)


def _beside_a_constant(part: Part, saving: Saving) -> str:
    """Say so if the baseline flatters the rule."""
    if part["savings"] in (None, 1) or part["total"] is None:
        return ""
    constant = part["total"] / (1 - (part["savings"] or 0))
    if constant > 0.99 * saving.before:
        return ""
    return f"That is easy to beat: {_constant(part)} would cost {as_money(constant)}."


def _constant(part: Part) -> str:
    assert part["best_constant"] is not None
    return f"deciding {spelt(part['best_constant'])} for every row"


def _span(interval: list[float] | None) -> str:
    return " to ".join(map(as_money, interval)) if interval else "–"


def one_more_review(part: Part) -> str:
    found = part.get("review")
    if not found or found["one_more"] is None or not any(part["reviewed"] or ()):
        return ""
    saved = as_money(max(found["one_more"], 0))
    return f"One more review is expected to save {saved}, after its own cost."


def review(report: ReportData) -> Iterator[Grid]:
    """Return how much of the result rests on the reviewers."""
    name, part = main_part(report)
    if (found := part.get("review")) is None or not any(part["reviewed"] or ()):
        return
    columns = [(report["metric"], figure(found["value_without"]), figure(part["value"]))]
    if (without := found["total_without"]) is not None and (total := part["total"]) is not None:
        columns.append(("total", as_money(without), as_money(total)))
        if saving := Saving.of(report, part):
            columns.append(("savings", saving.in_words(without), saving.in_words(total)))
    names = "", "without review", f"with reviewers {found['accuracy'] * 100:g}% right"
    header, *rows = map(list, zip(names, *columns, strict=True))
    least = found["break_even_accuracy"]
    pays = "These reviews would not pay even if reviewers were always right."
    if least is not None:
        pays = f"Review stops paying below an accuracy of {least:.1%}."
        pays = pays if least else "Review pays at any accuracy."
    note = sentences(
        "Reviewers are taken to be always right; --review-accuracy says otherwise."
        * (found["accuracy"] == 1),
        pays,
        one_more_review(part),
    )
    yield Grid(f"What review is worth, on the {name} rows", header, rows, note)


def capacity(report: ReportData) -> Iterator[Grid]:
    """Return what more review, or less, would be worth."""
    name, part = main_part(report)
    if not (points := part.get("capacity")):
        return
    weight, first = _weight(part), points[0]["value"]
    is_money = part["total"] is not None and report["metric"] in OF_MONEY
    rows = [
        [
            f"{each['review_rate']:.1%}",
            f"{each['review_rate'] * weight:,.0f}",
            figure(each["value"]),
            *([f"{(each['value'] - first) * weight:+,.2f}"] if is_money else []),
        ]
        for each in points[:: max(len(points) // _CAPACITY_ROWS, 1)]
    ]
    header = [
        "capacity",
        "rows reviewed",
        report["metric"],
        *(["change in the total"] if is_money else []),
    ]
    note = f"The rule reviews {review_rate(part):.1%}. Rows are taken in the order of their gain."
    yield Grid(f"Other review capacities, on the {name} rows", header, rows, note)


def periods(report: ReportData, most: int) -> Iterator[Grid]:
    part = main_part(report)[1]
    if not (entries := part.get("periods")):
        return
    keys = [
        key for key in ("total", "spend", "precision", "recall") if entries[0].get(key) is not None
    ]
    rows = [
        [
            "all rows" if each["period"] in (None, "") else spelt(each["period"]),
            *(f"{each[key]:,}" for key in ("rows", "kept", "turned_away")),
            *(figure(each[key]) for key in ("value", *keys)),
        ]
        for each in entries[-most:]
    ]
    note = sentences(
        f"Precision and recall count only the rows that were kept; {report['metric']} counts all."
        * ("recall" in keys),
        "As in the cap, spend is not weighted."
        if "spend" in keys and weighting(report, part)
        else "",
        f"The last {most} of {len(entries):,} periods; --json has them all."
        * (len(entries) > most),
    )
    has_budget = report["params"].get("budget") is not None
    counts = ["spending", "lowered"] if has_budget else ["kept", "turned away"]
    header = ["period", "rows", *counts, report["metric"], *keys]
    yield Grid(f"Each period, at {cap_in_words(report)}", header, rows, note)


def cap_in_words(report: ReportData) -> str:
    """Name the limit or the budget, if the figures are under one."""
    if not main_part(report)[1].get("periods"):
        return ""
    params = report["params"]
    cap = "limit" if params.get("budget") is None else "budget"
    per = f" for each {params['perCol']}" if params.get("perCol") else ""
    return f"a {cap} of {params[cap]:,.12g}{per}"


def review_rate(part: Part) -> float:
    """Return the review rate of all rows. Reports of earlier releases give it only by class."""
    return part.get("review_rate") or sum(part["reviewed"] or ()) / _weight(part)


def _weight(part: Part) -> float:
    if own := part["per_class"][0].get("confusion"):  # of label sets, where each label has all rows
        return float(sum(map(sum, own)))
    return sum(each["weight"] for each in part["per_class"])
