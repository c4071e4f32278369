"""What a report says of money, of review and of a cap."""

from collections.abc import Iterator

from sparkcm.core.labels import spelt
from sparkcm.core.reports.data import Part, ReportData
from sparkcm.render.sections import (
    Grid,
    figure,
    main_part,
    parts,
    sentences,
    span,
    weighting,
)

_CAPACITY_ROWS = 6


def totals(report: ReportData) -> Iterator[Grid]:
    rows = [
        [
            name,
            f"{total:,.2f}",
            " to ".join(f"{end:,.2f}" for end in part["total_interval"] or ()),
            figure(total / _weight(part)),
            figure(part["savings"]),
            span(part["savings_interval"]),
        ]
        for name, part in parts(report)
        if (total := part.get("total")) is not None
    ]
    if not rows:
        return
    part, header = main_part(report)[1], ["", "total", "95% interval", "per row"]
    note = weighting(report, part)
    if (constant := part["best_constant"]) is not None:
        header += ["savings", "95% interval"]
        note = sentences(
            f"Savings are against the best constant decision, {spelt(constant)} for every row.",
            note,
        )
    if (spend := part.get("spend")) is not None:
        note = sentences(note, f"The spend on the {main_part(report)[0]} rows is {spend:,.2f}.")
    yield Grid("Money", header, [row[: len(header)] for row in rows], note)


def review(report: ReportData) -> Iterator[Grid]:
    """Return how much of the result rests on the reviewers."""
    name, part = main_part(report)
    if (found := part.get("review")) is None:
        return
    columns = [(report["metric"], figure(found["value_without"]), figure(part["value"]))]
    if found["total_without"] is not None:
        columns.append(("total", f"{found['total_without']:,.2f}", f"{part['total']:,.2f}"))
    if found["savings_without"] is not None:
        columns.append(("savings", figure(found["savings_without"]), figure(part["savings"])))
    names = "", "without review", f"with reviewers {found['accuracy'] * 100:g}% right"
    header, *rows = map(list, zip(names, *columns, strict=True))
    least, more = found["break_even_accuracy"], found["one_more"]
    pays = "These reviews would not pay even if reviewers were always right."
    if least is not None:
        pays = f"Review stops paying below an accuracy of {least:.1%}."
        pays = pays if least else "Review pays at any accuracy."
    note = sentences(
        "Reviewers are taken to be always right; --review-accuracy says otherwise."
        * (found["accuracy"] == 1),
        pays,
        ""
        if more is None
        else f"One more review is expected to save {max(more, 0):,.2f}, after its own cost.",
    )
    yield Grid(f"What review is worth, on the {name} rows", header, rows, note)


def capacity(report: ReportData) -> Iterator[Grid]:
    """Return what more review, or less, would be worth."""
    name, part = main_part(report)
    if not (points := part.get("capacity")):
        return
    weight, first = _weight(part), points[0]["value"]
    is_money = part["total"] is not None and report["metric"] in ("cost", "utility")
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
        "Precision and recall are those of the rows that were kept." if "recall" in keys else "",
        f"The last {most} of {len(entries):,} periods; --json has them all."
        * (len(entries) > most),
    )
    header = ["period", "rows", "kept", "turned away", report["metric"], *keys]
    cap = "limit" if report["params"].get("budget") is None else "budget"
    yield Grid(f"Each period, at a {cap} of {report['params'][cap]:,.12g}", header, rows, note)


def review_rate(part: Part) -> float:
    """Return the review rate of all rows. Reports of earlier releases give it only by class."""
    return part.get("review_rate") or sum(part["reviewed"] or ()) / _weight(part)


def _weight(part: Part) -> float:
    if own := part["per_class"][0].get("confusion"):  # of label sets, where each label has all rows
        return float(sum(map(sum, own)))
    return sum(each["weight"] for each in part["per_class"])
