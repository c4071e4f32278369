"""The sentences that open a report: what the rule does, what it gains, and which bounds hold."""

from sparkcm.core.errors import counted
from sparkcm.core.reports.data import Part, ReportData
from sparkcm.core.wording import clipped
from sparkcm.render.breakdowns import decision_shares
from sparkcm.render.money import Saving, as_money, cap_in_words, one_more_review, review_rate
from sparkcm.render.sections import (
    baseline_name,
    decisions_of,
    figure,
    main_part,
    rule_of,
    rule_title,
    weighting,
)

_MOST_NAMED = 3
_VERDICTS = {
    "missed": ("{} is missed", "{} are missed"),
    "close, missed": ("{} is missed, though within noise", "{} are missed, though within noise"),
    "unknown": ("these rows cannot judge {}",) * 2,
    "close, met": ("{} holds, though within noise", "{} hold, though within noise"),
    "met": ("{} holds", "{} hold"),
}


def opening(report: ReportData) -> list[str]:
    name, part = main_part(report)
    edited = "rule.json was edited after tuning." if report.get("rule_edited") else ""
    said = edited, _does(report, name, part), _gains(report, part), _bounds(part)
    return list(filter(None, [*said, one_more_review(part)]))


def _does(report: ReportData, name: str, part: Part) -> str:
    rule, names = rule_of(report), [clipped(each) for each in decisions_of(report)]
    rows = counted(part["rows"], f"{name} row")
    rows += " (by weight)" if weighting(report, part) and len(rule.decisions) <= 4 else ""
    cap = cap_in_words(report)
    if rule.has_sets:
        does = f"gives each of the {rows} a set from {counted(len(rule.classes), 'label')}"
    elif len(rule.decisions) > 4:
        does = f"gives each of the {rows} one of {len(rule.decisions):,} {rule.decisions.plural}"
    elif len(rule.decisions) == 2 and not rule.named:
        at, cut = rule.classes.scored, rule.threshold
        does = f"predicts {names[at]} for {decision_shares(part)[at]:.1%} of the {rows}"
        does += f", those with a score of at least {cut:.4g}" if cut is not None and not cap else ""
    else:
        pairs = zip(names[:-1], decision_shares(part), strict=False)
        first, *rest = (f"{decision} for {share:.1%}" for decision, share in pairs)
        does = "decides " + _joined([f"{first} of the {rows}", *rest])
    if rule.reviews:
        does += f", and sends {review_rate(part):.1%} to review"
    start = f"At {cap}, the" if cap else "The"
    return f"{start} {rule_title(report)} rule {does}."


def _gains(report: ReportData, part: Part) -> str:
    value, before, metric = part["value"], part["baseline"], report["metric"]
    if value is None:
        return f"These rows cannot tell its {metric}."
    sign = 1 if report["greater_is_better"] else -1
    ends = sorted(sign * end for end in part["gain_interval"] or ())
    if (saving := Saving.of(report, part)) and (total := part["total"]) is not None:
        amount, ends = saving.amount(total), saving.interval or []
        verb = "loses" if amount < 0 else "gains" if sign > 0 else "saves"
        share = f", or {abs(amount) / saving.before:.1%}" if saving.before > 0 else ""
        gains = f"Against {saving.baseline}, it {verb} {as_money(abs(amount))} on them{share}"
    elif before is None:
        gains, ends = f"Its {metric} is {figure(value)}, with no baseline to compare", []
    elif figure(value) == figure(before):
        return f"Its {metric} is {figure(value)}, the same as for {baseline_name(report)}."
    else:
        verb = "improves" if sign * (value - before) > 0 else "worsens"
        change = f"{metric} from {figure(before)} to {figure(value)}"
        gains = f"Against {baseline_name(report)}, it {verb} {change}"
    if not report["test"]:
        return f"{gains}; but it was chosen on these rows, so judge it on new ones."
    if seen := report.get("trained_share"):
        return (
            f"{gains}; but it learnt from about {seen:.0%} of these rows, so judge it on new ones."
        )
    if not ends:
        return f"{gains}."
    if ends[0] > 0 or ends[1] < 0:
        return f"{gains}, which is beyond noise."
    return f"{gains}, which noise could explain."


def _bounds(part: Part) -> str:
    by_verdict: dict[str, list[str]] = {key: [] for key in _VERDICTS}
    for each in part["constraints"]:
        side = "unknown" if each["met"] is None else "met" if each["met"] else "missed"
        key = f"close, {side}" if each.get("verdict") == "close" else side
        by_verdict[key].append(f"'{each['constraint']}'")
    clauses = [
        _VERDICTS[key][len(bounds) > 1].format(_named(bounds))
        for key, bounds in by_verdict.items()
        if bounds
    ]
    text = "; ".join(clauses)
    return text and f"{text[0].upper()}{text[1:]}."


def _named(bounds: list[str]) -> str:
    return _joined(bounds) if len(bounds) <= _MOST_NAMED else counted(len(bounds), "bound")


def _joined(items: list[str]) -> str:
    return " and ".join(filter(None, [", ".join(items[:-1]), items[-1]]))
