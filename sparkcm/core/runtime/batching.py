"""Small batches, gathered until they are worth a step of work."""

from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

Item = TypeVar("Item")

_MERGED_AT_ONCE = 16


def gathered(
    items: Iterable[Item], size: Callable[[Item], int], least: float
) -> Iterator[list[Item]]:
    """Yield runs of the items in order, each of at least this size but for the last."""
    held, total = [], 0
    for item in items:
        held.append(item)
        total += size(item)
        if total >= least:
            yield held
            held, total = [], 0
    if held:
        yield held


def merged(values: Iterable[Item], merge: Callable[[list[Item]], Item]) -> list[Item]:
    """Return the values combined into one; or into none, if there are none."""
    held: list[Item] = []
    for value in values:
        held.append(value)
        if len(held) == _MERGED_AT_ONCE:
            held = [merge(held)]
    return [merge(held)] if len(held) > 1 else held
