"""Warnings that later rows are unlike those that a model was made from."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from math import asin, sqrt
from typing import Any

import numpy as np

from sparkcm.core.arrays import Floats
from sparkcm.core.errors import listing
from sparkcm.core.labels import Classes
from sparkcm.core.notices import Notice
from sparkcm.core.reports.data import Part, ReportData
from sparkcm.pipeline.steps.model import Model
from sparkcm.table.input_checks import ROWS, CellCounts, Found, Ranges, quoting
from sparkcm.table.schema import InputSchema

# A share is far from the usual one if it differs by so many standard errors, and by such a factor
# in its odds. A share of odd cells must also rise by `_LEAST_RISE`.
_ERRORS, _RATE_FACTOR, _CELL_FACTOR, _LEAST_RISE = 5, 1.5, 3, 0.05
_FEWEST_FOR_CELLS, _FEWEST_FOR_RATES = 20, 100  # fewer rows may well have been picked by hand
_MOST_NOTICES = 20


@dataclass(frozen=True, eq=False)
class Usual:
    """What the model saved of its own rows. One from an earlier release saved less."""

    decisions: Classes
    inputs: Mapping[str, Mapping[str, float]]  # by column: `missing`, `unseen`, `outside`, …
    sample_rows: int
    decided: list[tuple[str, Floats, float]]  # the part, each decision's share, and its rows

    @staticmethod
    def of(model: Model) -> "Usual":
        if (report := model.report) is None:
            return Usual(model.policy.decisions, {}, 0, [])
        reference = report.get("reference") or {}
        inputs = {each["column"]: dict(each) for each in reference.get("inputs", ())}
        rows = reference.get("rows") or sum(part["rows"] for _, part in _parts(report))
        is_cut = any(each["code"] == "many_categories" for each in report["warnings"])
        for feature in model.schema.encoder.features if model.schema.encoder else ():
            if feature.kind == "category" and (feature.column in inputs or not is_cut):
                # New rows bring new categories, about as often as old ones were seen just once.
                usual = inputs.setdefault(feature.column, {"unseen": 0.0})
                usual["novel"] = len(feature.categories) / max(rows, 1)
        sample_rows = reference.get("sample_rows", rows)
        return Usual(model.policy.decisions, inputs, sample_rows, list(_decided(report, reference)))

    @property
    def ranges(self) -> Ranges:
        return {name: (x["low"], x["high"]) for name, x in self.inputs.items() if "low" in x}

    def judge(self, schema: InputSchema, counts: CellCounts) -> list[Notice]:
        """Return all that there is to say of the cells. Of few rows, only plain faults show."""
        if counts.get(ROWS, Found()).cells < _FEWEST_FOR_CELLS:
            return schema.judge(counts)
        return [*schema.judge(counts, self.inputs), *self.of_cells(counts)]

    def of_cells(self, counts: CellCounts) -> list[Notice]:
        rows, notices = counts.get(ROWS, Found()).cells, []
        for (what, name), found in sorted(counts.items()) if rows >= _FEWEST_FOR_CELLS else ():
            if what not in (usual := self.inputs.get(name, {})):
                continue
            share = found.cells / rows
            allowed = min(usual[what] + (usual["novel"] if what == "unseen" else 0), 1)
            is_far = _is_far(share, rows, allowed, self.sample_rows, _CELL_FACTOR)
            if is_far and share >= allowed + _LEAST_RISE:
                notices.append(_cell_notice(what, name, share, usual, found.example))
        if len(notices) > _MOST_NOTICES:
            message = f"There are {len(notices) - _MOST_NOTICES:,} more warnings about columns."
            return [*notices[:_MOST_NOTICES], Notice("more_columns", message)]
        return notices

    def of_decisions(self, sizes: Floats) -> list[Notice]:
        """Warn of unusual rates, given the rows that got each class and then any that were
        reviewed.
        """
        if (
            (rows := sizes.sum()) < _FEWEST_FOR_RATES
            or not self.decided
            or len(sizes) != len(self.decided[0][1])
        ):
            return []
        shares = sizes / rows
        far = [
            at
            for at, share in enumerate(shares.tolist())
            if all(_is_far(share, rows, x[at], n, _RATE_FACTOR) for _, x, n in self.decided)
        ]
        part, usual, _ = self.decided[0]
        names = [*map(self.decisions.name, range(len(self.decisions))), "review"]
        if len(shares) == 2:
            far = [self.decisions.scored] if far else []
        shown = listing(
            (
                f"'{names[at]}' in {percent(shares[at])}, against {percent(usual[at])}"
                for at in sorted(far, key=lambda at: -abs(shares[at] - usual[at]))
            ),
            most=3,
        )
        message = (
            f"The decision rates are far from those of the {part} rows: {shown}. "
            "Check that the inputs are made as they were in training."
        )
        return [Notice("decision_rates", message)] if far else []


def percent(share: float) -> str:
    return f"{share:.2%}" if 0 < share < 0.01 else f"{share:.1%}"


def is_edited(report: ReportData) -> bool:
    """Tell whether its figures are of another rule than the model's."""
    return any(each["code"] == "edited_rule" for each in report["warnings"])


def _parts(report: ReportData) -> list[tuple[str, Part]]:
    return [(name, x) for name, x in (("test", report["test"]), ("tuning", report["tuning"])) if x]


def _decided(
    report: ReportData, reference: Mapping[str, Any]
) -> Iterator[tuple[str, Floats, float]]:
    """Yield the usual decision rates. Later rows may be like weighted ones before or after."""
    if is_edited(report):
        return
    name, part = _parts(report)[0]
    if plain := reference.get("decided_rows"):
        yield "tuning", np.array(plain) / sum(plain), sum(plain)
    elif any(each["rows"] != each["weight"] for each in part["per_class"]):
        return
    reviewed = [sum(each)] if (each := part.get("reviewed")) else []
    if (totals := np.r_[np.sum(part["confusion"], axis=0), reviewed]).any():
        yield name, totals / totals.sum(), part["rows"]


def _is_far(share: float, rows: float, usual: float, usual_rows: float, factor: float) -> bool:
    """Compare on the arcsine scale, where the error of a share does not depend on the share."""
    gap = 2 * abs(asin(sqrt(share)) - asin(sqrt(min(usual, 1))))
    low, high = sorted([share * (1 - usual), usual * (1 - share)])
    return gap > _ERRORS * sqrt(1 / rows + 1 / max(usual_rows, 1)) and high > factor * low


def _cell_notice(
    what: str, name: str, share: float, usual: Mapping[str, float], example: str
) -> Notice:
    shares = f"in {percent(share)} of the rows, against {percent(usual[what])} in training"
    if what == "missing":
        message = f"Column '{name}' is missing {shares}. Check what fills it."
        return Notice("missing_values", message)
    if what == "unseen":
        return Notice(
            "unseen_categories",
            f"Column '{name}' has an unseen category {shares}. Spell them as in the training file.",
            quoting(example),
        )
    return Notice(
        "out_of_range",
        f"Column '{name}' is outside its usual range, {usual['low']:.6g} to {usual['high']:.6g}, "
        f"{shares}. Check its unit and its source.",
    )
