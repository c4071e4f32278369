"""How a model's own output becomes a probability for each class."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import Literal, get_args

import numpy as np

from sparkcm.core.arrays import Floats
from sparkcm.core.errors import DataError, OptionError, listing
from sparkcm.core.inputs.class_order import LabelColumn, class_order, named_by
from sparkcm.core.labels import Classes, Label, find, spelt

Layout = Literal["map", "struct", "pairs", "lists", "label"]
"""How scores carry their classes' names: as keys; as fields; in a list of {label, score}; in a list
of labels beside one of scores; or as one label beside its confidence."""

LAYOUTS = get_args(Layout)

UNNAMED_SHARE = 0.999
"""A class that one label leaves unnamed gets at most this share of the label's confidence."""


@dataclass(frozen=True)
class ScoreForm:
    """The default is probabilities in the order of the classes."""

    logits: bool = False
    other: int | None = None  # the class that means "none of the above"
    layout: Layout | None = None

    @property
    def is_plain(self) -> bool:
        return self == PLAIN

    def scored_classes(self, classes: Classes, width: int) -> Classes:
        """Return the classes that so many scores a row are for."""
        if self.other is None or width >= len(classes):
            return classes
        return Classes(classes.labels[: self.other] + classes.labels[self.other + 1 :])

    @np.errstate(over="ignore", invalid="ignore")
    def probabilities(self, scores: Floats, classes: int) -> Floats:
        """Convert scores that stand in the order of the classes. An invalid row gets NaN."""
        if self.logits:
            scores = softmax(np.where(np.isfinite(scores), scores, np.nan))
        if self.other is not None and scores.shape[1] == classes - 1:
            scores = np.insert(scores, self.other, 0, axis=1)
        return scores

    def with_other(self, probabilities: Floats) -> Floats:
        """Give the other class its score: the doubt about the likeliest class, over their number.

        That is too little to win unless a rule weights it. Where the class has a probability of
        its own that is the greatest, that stays. Doing this twice changes nothing more.
        """
        if self.other is None:
            return probabilities
        scores, own = probabilities.copy(), probabilities[:, self.other]
        scores[:, self.other] = 0
        top = scores.max(axis=1)
        doubt = np.maximum(1 - top, 0) / scores.shape[1]
        scores[:, self.other] = np.where(own > top, np.maximum(own, doubt), doubt)
        return scores


PLAIN = ScoreForm()


def softmax(margins: Floats) -> Floats:
    """Normalise each row. A single margin is the log-odds of the positive class."""
    if margins.shape[1] == 1:
        return 1 / (1 + np.exp(-margins))
    odds = np.exp(margins - margins.max(axis=1, keepdims=True))
    return odds / np.cumsum(odds, axis=1)[:, -1:]  # added in a fixed order


def other_among(classes: Classes, other: Label | None) -> int | None:
    """Return the place of the other class. Of two classes it needs none: a threshold decides."""
    place = None if other is None else classes.index(other, "`other`")
    return place if len(classes) > 2 else None


def classes_of_scores(
    labels: LabelColumn,
    found: int | Collection[str],
    scores_where: str,
    given: Sequence[object] | None,
    other: Label | None,
    columns: Sequence[str],
    sort_text: bool = False,
) -> Classes:
    """Return the classes, from what was `found` in the scores: their number a row, or names."""
    if not isinstance(found, int):
        return _classes_of_names(labels, other, found, scores_where, given)
    if other is None:
        return class_order(labels, found, scores_where, given, columns, sort_text, may_cut=True)
    return _classes_beside_other(labels, other, found, scores_where, given, columns, sort_text)


def _classes_beside_other(
    labels: LabelColumn,
    other: Label,
    width: int,
    scores_where: str,
    given: Sequence[object] | None,
    columns: Sequence[str],
    sort_text: bool,
) -> Classes:
    """Return the classes in the order of `width` scores, and last any `other` that has none."""
    every = labels.sorted() if given is None else labels.ordered_as(given)
    if find(other, labels.sorted().shown) is None:
        raise OptionError(
            f"`other` is '{spelt(other)}', and {labels.where} has no such row to tune on. Its "
            f"labels are: {listing(map(spelt, labels.sorted().shown))}."
        )
    place = find(other, every.shown)
    has_own = width == len(every) and place is not None
    if has_own and given is None and not (labels.indexed or named_by(columns, every)):
        has_own = every.labels == tuple(range(width))  # else a class may only lack rows
    if width == 1 or has_own:
        return class_order(labels, width, scores_where, given, columns, sort_text)
    names = [each for at, each in enumerate(every.shown) if at != place]
    if given is None and not labels.indexed:
        rest = replace(labels, seen=tuple(names))
        names = list(class_order(rest, width, scores_where, None, columns, sort_text).labels)
    elif len(names) != width:
        raise OptionError(f"There are {len(names)} classes beside `other`, and {width} scores.")
    return labels.ordered_as([*names, other])


def _classes_of_names(
    labels: LabelColumn,
    other: Label | None,
    names: Collection[str],
    scores_where: str,
    given: Sequence[object] | None,
) -> Classes:
    """Return the classes of scores that carry these names: the labels, and any that have no row."""
    classes = labels.sorted() if given is None else labels.ordered_as(given)
    if other is not None and find(other, classes.shown) is None and given is not None:
        classes = labels.ordered_as([*given, other])
    strangers = sorted(name for name in names if place_of_name(name, classes) < 0)
    scored = {place_of_name(name, classes) for name in names}
    scored |= set() if other is None else {classes.index(other, "`other`")}
    unscored = [classes.name(at) for at in range(len(classes)) if at not in scored]
    if strangers and (unscored or given is not None or labels.indexed):
        lacks = f", and have none for {listing(map(repr, unscored))}" if unscored else ""
        raise DataError(
            f"The scores in {scores_where} name {listing(map(repr, strangers))}, which is no class "
            f"of {labels.where}{lacks}. Spell them alike, or list them all in classes (--classes)."
        )
    if not strangers:
        return classes
    return Classes(tuple(sorted(labels.ordered_as([*classes.labels, *strangers]).labels)))


def place_of_name(name: str, classes: Classes) -> int:
    """Return the class that a score's name stands for, or −1."""
    place = find(name, classes.shown)
    return -1 if place is None else place
