"""Small batches, gathered until they are worth a step of work."""

from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

Item = TypeVar("Item")


def gathered(
    items: Iterable[Item], size: Callable[[Item], int], least: float
) -> Iterator[list[Item]]:
    """Runs of the items in order, each of at least this size but for the last."""
    held, total = [], 0
    for item in items:
        held.append(item)
        total += size(item)
        if total >= least:
            yield held
            held, total = [], 0
    if held:
        yield held
