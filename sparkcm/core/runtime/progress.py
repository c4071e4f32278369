"""The stages of a job: announced on the `sparkcm` logger, and timed for the report."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from time import perf_counter

log = logging.getLogger("sparkcm")


class Clock:
    def __init__(self) -> None:
        self._start = perf_counter()
        self._stages: dict[str, float] = {}

    @contextmanager
    def stage(self, name: str, announcement: str) -> Iterator[None]:
        log.info(announcement)
        start = perf_counter()
        yield
        self._stages[name] = self._stages.get(name, 0) + perf_counter() - start

    @property
    def seconds(self) -> dict[str, float]:
        return self._stages | {"total": perf_counter() - self._start}
