"""Which probability belongs to which class. A silent mistake here would ruin everything."""

from collections.abc import Sequence
from dataclasses import dataclass

from sparkcm.core.errors import DataError, OptionError, counted, listing
from sparkcm.core.labels import Classes, Label, as_label, find, name_words, spelt

ASK_FOR_CLASSES = (
    "Pass classes=[...] (--classes on the command line) in the order of the probabilities."
)


@dataclass(frozen=True)
class LabelColumn:
    """What is known of the labels before any order is chosen."""

    where: str  # for messages
    seen: tuple[Label, ...]
    indexed: Classes | None = None  # from ML metadata

    def ordered_as(self, given: Sequence[object]) -> Classes:
        """Return the user's own order, in the type and spelling of the labels themselves."""
        if self.indexed is not None:
            order = [self.indexed.index(each, "`classes`") for each in given]
            labels, names = self.indexed.labels, self.indexed.names
            return Classes(
                tuple(labels[i] for i in order), names and tuple(names[i] for i in order)
            )
        return Classes(tuple(self._like_seen(as_label(each)) for each in given))

    def sorted(self, width: int | None = None) -> Classes:
        """Return the classes in sorted order.

        The spare index of `StringIndexer` is a class only if it has rows or a score.
        """
        if (indexed := self.indexed) is None:
            return Classes(tuple(sorted(self.seen)))
        labels, names = indexed.labels, indexed.names
        if (
            names
            and names[-1] == "__unknown"
            and labels[-1] not in self.seen
            and len(names) != width
        ):
            return Classes(labels[:-1], names[:-1])
        return indexed

    def _like_seen(self, label: Label) -> Label:
        index = find(label, self.seen)
        if index is not None:
            return self.seen[index]
        kind = type(self.seen[0])
        if kind is bool and spelt(label).lower() in ("true", "false"):
            return spelt(label).lower() == "true"
        try:
            if kind is not bool:
                return kind(spelt(label))
        except ValueError:
            pass
        raise OptionError(
            f"`classes` names '{label}', but {self.where} holds labels such as {self.seen[0]!r}."
        )


def class_order(
    labels: LabelColumn,
    width: int,
    scores_where: str,
    given: Sequence[object] | None = None,
    columns: Sequence[str] = (),
    sort_text: bool = False,
    may_cut: bool = False,
) -> Classes:
    """Return the classes in the order of `width` scores a row; a width of 1 is a two-class score.

    With `may_cut`, one score may also rise through more classes: numbers, or any that are given.
    """
    count = max(width, 2)
    if width == 1 and may_cut:
        are_numbers = labels.indexed is None and not isinstance(labels.seen[0], str)
        count = max(count, len(given or ()) or len(labels.seen) * are_numbers)
    has = "one score a row, for two classes" if width == 1 else f"{width} probabilities a row"
    if given is not None:
        classes = labels.ordered_as(given)
        if len(classes) != count:
            raise OptionError(f"`classes` lists {len(classes)}, but {scores_where} has {has}.")
        return classes

    seen = labels.sorted(width)
    if labels.indexed is None and width > 1 and _are_indices(labels.seen, count):
        seen = Classes(tuple(map(type(labels.seen[0]), range(count))))
    if len(seen) != count:
        advice = "Give one probability for each class." if len(seen) > count else ""
        if advice and width == 1 and may_cut:
            advice += (
                " If they have an order, pass classes=[...] (--classes) from the lowest score."
            )
        raise DataError(
            f"{scores_where[0].upper()}{scores_where[1:]} has {has}, but {labels.where} holds "
            f"{counted(len(seen), 'class')} ({listing(map(spelt, seen.shown))}). "
            + (advice or ASK_FOR_CLASSES)
        )
    if width == 1:
        return seen
    named = named_by(columns, seen)
    if isinstance(seen.labels[0], str):
        if named is None and not sort_text:
            raise DataError(
                f"Nothing says which probability in {scores_where} belongs to which class of "
                f"{labels.where} ({listing(seen.labels)}). {ASK_FOR_CLASSES}"
            )
        return named or seen
    if named is not None and named.labels != seen.labels:
        raise DataError(
            f"The columns' names ({listing(columns)}) suggest another order of classes than "
            f"{listing(map(spelt, seen.shown))}. {ASK_FOR_CLASSES}"
        )
    return seen


def _are_indices(labels: Sequence[Label], count: int) -> bool:
    return all(not isinstance(each, str | bool) and each in range(count) for each in labels)


def named_by(columns: Sequence[str], classes: Classes) -> Classes | None:
    """Return the order in which the columns' names hold the labels, if each names its own class.

    A name may end in the label, as `p_sales` does. Or both may be the same but for words that all
    of them share, as `sales_score` and `is_sales` are.
    """
    if len(columns) != len(classes):
        return None
    names = [classes.name(index) for index in range(len(classes))]
    longest_first = sorted(range(len(classes)), key=lambda index: -len(names[index]))
    by_ending = [
        next((i for i in longest_first if column.casefold().endswith(names[i].casefold())), -1)
        for column in columns
    ]
    places = {words: index for index, words in enumerate(_own_words(names))}
    for order in (by_ending, [places.get(words, -1) for words in _own_words(columns)]):
        if sorted(order) == list(range(len(classes))):
            return type(classes)(tuple(classes.labels[index] for index in order))
    return None


def _own_words(names: Sequence[str]) -> list[tuple[str, ...]]:
    words = list(map(name_words, names))
    shared = set.intersection(*map(set, words))
    return [tuple(word for word in each if word not in shared) for each in words]


def require_named_order(columns: Sequence[str], classes: Classes) -> None:
    """Refuse columns whose names put a rule's classes in another order."""
    named = named_by(columns, classes)
    if named is not None and named.labels != classes.labels:
        raise DataError(
            f"By their names the columns are in the order ({listing(named.labels)}), and the "
            f"rule's is ({listing(classes.labels)}). Reorder the columns."
        )
