"""One writer at a time for a target, on any file system, including those that have no locks.

A writer leaves a claim beside the target, and goes on only if it then sees no other claim. It
rewrites the claim every second, so one that stays the same was left by a process that is dead.
"""

import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from random import SystemRandom
from threading import Event, Thread
from uuid import uuid4

from sparkcm.core.errors import FileError
from sparkcm.core.runtime.progress import log
from sparkcm.files.locations import Location

_RENEWAL_SECONDS, _EXPIRY_SECONDS = 1.0, 10.0

_held: ContextVar[frozenset[str]] = ContextVar("held", default=frozenset())


@contextmanager
def exclusive(target: Location) -> Iterator[None]:
    """Wait until no other writer holds `target`, and hold it. Such blocks may nest."""
    if target.uri in _held.get():
        yield
        return
    claim, done = target.hidden(f"lock-{uuid4().hex[:8]}"), Event()
    renewing = Thread(target=_renew, args=(claim, done), daemon=True)
    token = _held.set(_held.get() | {target.uri})
    try:
        _acquire(claim, target)
        renewing.start()
        yield
    finally:
        _held.reset(token)
        done.set()
        if renewing.is_alive():
            renewing.join()
        with suppress(Exception):  # after Ctrl-C a JVM may be gone; keep the first error
            claim.delete()


def _acquire(claim: Location, target: Location) -> None:
    first_seen: dict[tuple[str, bytes], float] = {}
    while True:
        claim.write([uuid4().bytes])
        if not (rivals := [x for x in target.hidden("lock-").namesakes() if x.uri != claim.uri]):
            return
        claim.delete()
        if not first_seen:
            log.info("Waiting for another writer of %s", target)
        for rival in rivals:
            content, now = b"", time.monotonic()
            with suppress(FileError):  # it may have been withdrawn
                content = rival.read()
            if now - first_seen.setdefault((rival.uri, content), now) > _EXPIRY_SECONDS:
                rival.delete()
        time.sleep(SystemRandom().uniform(0.01, 0.2))  # so that two who wait fall out of step


def _renew(claim: Location, done: Event) -> None:
    while not done.wait(_RENEWAL_SECONDS):
        with suppress(FileError):
            claim.write([uuid4().bytes])
