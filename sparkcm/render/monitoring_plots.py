"""The charts of `monitor`: a figure in each period."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from sparkcm.core.labels import spelt
from sparkcm.core.wording import clipped, short_names
from sparkcm.render.plots import AFTER, BEFORE, CHOSEN, LINES, Plot, plot, printable

_MOST_TICKS, _MOST_MARKED = 7, 60


def monitoring_plots(data: dict[str, Any], classes: list[str]) -> Iterator[Plot]:
    periods, reference = data["periods"], data["reference"]
    names = short_names([spelt(each["period"]) for each in periods], 12)
    weighted = f" Weighted by column '{data['weighted_by']}'." if data["weighted_by"] else ""
    band = f"in each period. The band is the estimate's 95% interval.{weighted}"
    level = (reference["part"], reference["value"]) if reference else None
    yield plot(f"{data['metric']} {band}", _figure, names, periods, data["metric"], level)
    yield plot(f"Decision rates in each period.{weighted}", _rates, names, periods, classes)
    for at, first in enumerate(periods[0]["constraints"]):
        entries, text = [each["constraints"][at] for each in periods], first["constraint"]
        yield plot(f"'{text}' {band}", _figure, names, entries, text, ("bound", first["bound"]))


def _figure(
    axes: Axes,
    names: list[str],
    entries: list[dict[str, Any]],
    title: str,
    level: tuple[str, float] | None,
) -> None:
    places, style = np.arange(len(names)), ".-" if len(names) <= _MOST_MARKED else "-"
    low, high = np.array([each["estimate_interval"] or [None] * 2 for each in entries], float).T
    if len(names) == 1:
        axes.fill_between([-0.1, 0.1], low[0], high[0], color=AFTER, alpha=0.15, linewidth=0)
        axes.set_xlim(-1, 1)
    axes.fill_between(places, low, high, color=AFTER, alpha=0.15, linewidth=0)
    estimates, values = np.array([[each["estimate"], each["value"]] for each in entries], float).T
    axes.plot(places, estimates, style, color=AFTER, label="estimate")
    if not np.isnan(values).all():
        axes.plot(places, values, "o", color=CHOSEN, markersize=3.5, label="realised")
    if level is not None:
        axes.axhline(level[1], linestyle="--", color=BEFORE, label=level[0])
    axes.set_ylabel(printable(clipped(title, 32)))
    axes.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=3)
    _name_periods(axes, names)


def _rates(axes: Axes, names: list[str], periods: list[dict[str, Any]], classes: list[str]) -> None:
    style, lines = ".-" if len(names) <= _MOST_MARKED else "-", list[Any]()
    for name, colour in zip(classes, LINES, strict=False):
        lines += axes.plot([each["predicted_rate"][name] for each in periods], style, color=colour)
    axes.set(ylabel="share of rows", ylim=(0, 1.08 * axes.get_ylim()[1]))
    labels = list(map(printable, short_names(classes, 30 // len(classes))))
    tight = {"columnspacing": 0.8, "handlelength": 1.0, "handletextpad": 0.4}
    axes.legend(lines, labels, loc="lower center", bbox_to_anchor=(0.5, 1), ncols=5, **tight)
    _name_periods(axes, names)


def _name_periods(axes: Axes, names: list[str]) -> None:
    """Label periods evenly, back from the latest."""
    places = list(range(len(names) - 1, -1, -len(names) // _MOST_TICKS))
    labels = [printable(names[at]) for at in places]
    slant = 45 if sum(map(len, labels)) > 30 else 0
    axes.set_xticks(places, labels, rotation=slant, ha="right" if slant else "center", size=9)
