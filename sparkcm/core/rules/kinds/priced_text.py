"""A rule with amounts, review or named actions in words: for two classes, as cut-offs."""

from collections.abc import Iterator, Sequence
from itertools import combinations, islice, pairwise, product

import numpy as np

from sparkcm.core.arrays import Floats, divide
from sparkcm.core.rules.kinds.base import RuleContext
from sparkcm.core.wording import clipped

_MOST_TERMS, _LONGEST_NAME = 4, 14
_MOST_ACTIONS, _MOST_MOVED = 8, 4
_DUST = 1e-5  # a part of a factor that is only left by rounding

Ranges = dict[int, tuple[float, float]]
"""The probabilities at which each action is taken, in their order."""


def describe(loss: Floats, stakes: Floats, rule: RuleContext) -> Iterator[str]:
    """Yield the lines for a loss matrix over `pricing.products`."""
    shape, count = (1 + len(rule.columns), len(rule.classes), -1), len(rule.decisions)
    stakes = stakes.reshape(shape)
    loss = _in_units_of(stakes, loss.reshape(shape))
    after = f", after {rule.calibration} calibration" if rule.calibration else ""
    if len(rule.classes) == 2 and count <= _MOST_ACTIONS:
        yield from _as_cut_offs(loss, stakes, rule, after)
        return
    choose = "Take the action" if rule.named else "Predict the class"
    yield f"{choose} with the least expected loss{after}:"
    yield from rule.table(_expected(loss[..., at], rule) for at in range(count))
    if rule.reviews:
        yield _review(loss, stakes, rule)


def _in_units_of(stakes: Floats, loss: Floats) -> Floats:
    """Undo what a search may do without changing the rule: scale it, and shift each row."""
    ours, theirs = (each - each[..., :1] for each in (loss, stakes))
    terms = slice(1, None) if theirs[1:].any() and ours[1:].any() else slice(None)
    if np.array_equal(loss[..., :-1], stakes[..., :-1]) or not theirs.any():
        return loss
    scaled = ours * divide(np.abs(theirs[terms]).max(), np.abs(ours[terms]).max())
    shifted = scaled + stakes[..., :1]
    return np.where(
        np.abs(shifted) < _DUST * np.abs(shifted).max(axis=(1, 2), keepdims=True), 0, shifted
    )


def _as_cut_offs(loss: Floats, stakes: Floats, rule: RuleContext, after: str) -> Iterator[str]:
    scored, names = rule.classes.scored, [*rule.names, "review"]
    sides = loss[:, [1 - scored, scored]]
    points = _points(sides, rule) if rule.typical or not rule.columns else []
    at_points = [np.tensordot(np.r_[1, each], sides, 1) for each in points]
    automatic = [_ranges(each[:, : len(rule.names)]) for each in at_points]
    pairs = dict.fromkeys(pair for each in automatic for pair in pairwise(each))
    if not points:  # a rule of an earlier release, which has two decisions
        pairs = {(1 - scored, scored): None}
    yield f"p is the probability of class {rule.classes.name(scored)}{after}."
    for low, high in pairs:
        verb, cut = "Choose" if rule.named else "Predict", _cut_off(sides, low, high, rule.columns)
        yield f"{verb} {names[high]} rather than {names[low]} when p is above {cut}."
    if not pairs:
        usual = ", at the usual amounts" if rule.columns else ""
        taken = dict.fromkeys(names[action] for each in automatic for action in each)
        yield f"Whatever p is, the decision is {' or '.join(taken)}{usual}."
    if rule.reviews:
        yield _review(loss, stakes, rule)
    if points and (rule.columns or rule.reviews):
        yield "The values of p at which each decision is taken:"
        yield from _table(sides, points, list(map(_ranges, at_points)), names, rule)


def _points(sides: Floats, rule: RuleContext) -> list[tuple[float, ...]]:
    """Return the amounts to show: all pairs of two columns, or else one column at a time."""
    is_used = np.ptp(sides[1:], axis=-1).any(axis=-1)
    middle = tuple(each[len(each) // 2] for each in rule.typical)
    levels = [x if used else [y] for x, y, used in zip(rule.typical, middle, is_used, strict=True)]
    if is_used.sum() <= 2:
        return list(dict.fromkeys(product(*levels)))
    moved = (
        (*middle[:at], value, *middle[at + 1 :])
        for at in np.flatnonzero(is_used)[:_MOST_MOVED].tolist()
        for value in levels[at]
    )
    return list(dict.fromkeys([middle, *moved]))


def _ranges(losses: Floats) -> Ranges:
    """Find the lower envelope of the actions' losses, which are given at p = 0 and at p = 1."""
    slopes, edges = losses[1] - losses[0], [0.0, 1.0]
    for one, other in combinations(range(len(slopes)), 2):
        edges.append(float(divide(losses[0, other] - losses[0, one], slopes[one] - slopes[other])))
    ranges: Ranges = {}
    for low, high in pairwise(np.unique(np.clip(edges, 0, 1).round(9)).tolist()):
        best = int((losses[0] + slopes * (low + high) / 2).argmin())
        ranges[best] = ranges.get(best, (low,))[0], high
    return ranges


def _table(
    sides: Floats,
    points: Sequence[Sequence[float]],
    ranges: list[Ranges],
    names: list[str],
    rule: RuleContext,
) -> Iterator[str]:
    used = np.flatnonzero(np.ptp(sides[1:], axis=-1).any(axis=-1))[:_MOST_MOVED]
    taken = {action for each in ranges for action in each}
    order = sorted(taken, key=lambda x: np.mean([sum(each[x]) for each in ranges if x in each]))
    lines = [[*(rule.columns[at] for at in used), *(names[action] for action in order)]]
    lines[0] = [clipped(title, _LONGEST_NAME) for title in lines[0]]
    for point, each in zip(points, ranges, strict=True):
        lines.append([f"{point[at]:,.10g}" for at in used] + [_span(each.get(x)) for x in order])
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        yield "".join(f"  {cell:>{width}}" for cell, width in zip(line, widths, strict=True))


def _span(ends: tuple[float, float] | None) -> str:
    if ends is None:
        return "never"
    low, high = (f"{100 * each:.3g}%" for each in ends)
    if ends[0] == 0:
        return "always" if ends[1] == 1 else f"below {high}"
    return f"above {low}" if ends[1] == 1 else f"{low}–{high}"


def _cut_off(sides: Floats, low: int, high: int, columns: tuple[str, ...]) -> str:
    """Write where two actions are level: the loss on a negative, over that plus the saving."""
    lost, saved = sides[:, 0, high] - sides[:, 0, low], sides[:, 1, low] - sides[:, 1, high]
    if not (lost[1:].any() or saved[1:].any()):
        return f"{lost[0] / (lost[0] + saved[0]):.6g}"
    both = np.where(np.abs(lost + saved) > _DUST * np.abs(lost), lost + saved, 0)
    top, bottom = (_amount(each, columns) for each in (lost, both))
    if np.count_nonzero(lost) == 1 and not (lost * saved).any() and lost.sum() > 0:
        bottom = f"{top} + {_amount(saved, columns)}".replace("+ -", "− ")
    return f"{f'({top})' if _is_sum(top) else top} / ({bottom})"


def _review(loss: Floats, stakes: Floats, rule: RuleContext) -> str:
    """Describe review. Where the rule only adds a price to its real cost, say that price."""
    added = loss - stakes
    price, added[0, :, -1] = added[0, 0, -1], added[0, :, -1] - added[0, 0, -1]
    if np.abs(added).max() > 1e-9 * np.abs(loss).max():
        if len(rule.classes) > 2 or rule.named:
            return f"Review if the least expected loss is above {_expected(loss[..., -1], rule)}."
        low, high = 1 - rule.classes.scored, rule.classes.scored
        ends = (_cut_off(loss[:, [low, high]], *x, rule.columns) for x in ((low, 2), (2, high)))
        return "Review when p is above {} and below {}.".format(*ends)
    saves = f"more than {price:.6g}" if price > 1e-6 else "anything"
    return f"Review, at a loss of {_expected(stakes[..., -1], rule)}, if that saves {saves}."


def _expected(terms: Floats, rule: RuleContext) -> str:
    """Write an expected loss, given a factor for each term and true class."""
    amounts = [_amount(each, rule.columns) for each in terms.T]
    if len(set(amounts)) == 1:
        return amounts[0]
    parts = (
        f"p({rule.classes.name(at)}) × {f'({amount})' if _is_sum(amount) else amount}"
        for at, amount in enumerate(amounts)
        if amount != "0"
    )
    shown = list(islice(parts, _MOST_TERMS + 1))
    return " + ".join([*shown[:_MOST_TERMS], *(["…"] if shown[_MOST_TERMS:] else [])])


def _is_sum(amount: str) -> bool:
    return " + " in amount or " − " in amount


def _amount(factors: Floats, columns: tuple[str, ...]) -> str:
    factors = np.where(np.abs(factors) > 1e-12 * np.abs(factors).max(), factors, 0)
    sizes = [f"{each + 0.0:.4g}" for each in factors]
    pairs = zip(columns, sizes[1:], strict=True)
    terms = [name if size == "1" else f"{size} × {name}" for name, size in pairs if size != "0"]
    terms += sizes[:1] if factors[0] or not terms else []
    return " + ".join(terms).replace("+ -", "− ")
