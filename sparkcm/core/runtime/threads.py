"""A map over a pool of threads. NumPy and Arrow release Python's lock while they work."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from itertools import chain, islice
from typing import Any, TypeVar

from sparkcm.core.runtime import machine

Item = TypeVar("Item")
Result = TypeVar("Result")


def in_threads(
    work: Callable[[Item], Result], items: Iterable[Item], threads: int | None = None
) -> Iterator[Result]:
    """Yield the results in order. Only a few items are taken ahead, which bounds the memory."""
    items = iter(items)
    firsts = list(islice(items, 2))
    if len(firsts) < 2:
        yield from map(work, firsts)
        return
    waiting: deque[Future[Result]] = deque()
    with ThreadPoolExecutor(threads := threads or machine.cores()) as pool:
        for item in chain(firsts, items):
            waiting.append(pool.submit(work, item))
            if len(waiting) > threads + 1:
                yield waiting.popleft().result()
        while waiting:
            yield waiting.popleft().result()


@contextmanager
def serial_blas() -> Iterator[None]:
    """Hold BLAS to one thread. Its own spin while they wait, and would take the cores from ours."""
    with _thread_pools().limit(limits=1, user_api="blas"):
        yield


@cache
def _thread_pools() -> Any:
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()
