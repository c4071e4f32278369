"""Write beside the target and then rename, so that a failure at any moment loses nothing."""

import ctypes
import os
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any
from uuid import uuid4

from pyspark.sql import SparkSession

from sparkcm.io.files import APPENDING, Location

_HERE, _EXCHANGE = -100, 2  # Linux's AT_FDCWD and RENAME_EXCHANGE
_PATIENCE_SECONDS = 5


@contextmanager
def workspace_for(target: Location) -> Iterator[Location]:
    """A hidden folder beside the target, since a rename is quick only within one file system."""
    workspace = target.sibling(f".{target.name[:100]}.partial-{uuid4().hex[:8]}")
    workspace.make_folder()
    try:
        yield workspace
    except BaseException:
        with suppress(Exception):
            _await_tasks(target.spark)
        raise
    finally:
        with suppress(Exception):  # after Ctrl-C the JVM may be gone; keep the first error
            workspace.delete()


def replace_file(target: Location, content: bytes | Location) -> None:
    with workspace_for(target) as workspace:
        (workspace / "new").write(content)
        swap(workspace / "new", target)


def swap(staged: Location, target: Location) -> None:
    """Put `staged`, which is in a workspace, in the place of `target`."""
    if not target.exists() or (target.is_local and not target.is_folder()):
        staged.move(target)  # on a local disk this replaces a file in one step
    elif not (target.is_local and _exchanged(staged, target)):
        old = target.sibling(f"{target.name}.old-{uuid4().hex[:8]}")
        target.move(old)
        try:
            staged.move(target)
        except BaseException:
            old.move(target)
            raise
        old.delete()


def move_in(folder: Location, files: Sequence[tuple[Location, str]]) -> None:
    """Move files into a folder under new names. Until the last is in, a journal lists them."""
    (folder / "_SUCCESS").delete()
    replace_file(folder / APPENDING, "\n".join(name for _, name in files).encode())
    try:
        for file, name in files:
            file.move(folder / name)
    except BaseException:
        with suppress(Exception):
            roll_back(folder)
        raise
    _close_journal(folder)


def roll_back(folder: Location) -> None:
    """Take out the files of a `move_in` that was cut off, if there was one."""
    if (journal := folder / APPENDING).exists():
        names = journal.read().decode().split("\n")
        for file in folder.children():
            if file.name in names:
                file.delete()
        _close_journal(folder)


def _await_tasks(spark: SparkSession) -> None:
    """Tasks outlive a job that failed or was cancelled, and would make their folders again."""
    context: Any = spark.sparkContext._jsc
    tracker = context.sc().statusTracker()
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while time.monotonic() < deadline:
        if not any(each.numRunningTasks() for each in tracker.getExecutorInfos()):
            return
        time.sleep(0.05)


def _close_journal(folder: Location) -> None:
    (folder / APPENDING).delete()
    (folder / "_SUCCESS").write()


def _exchanged(one: Location, other: Location) -> bool:
    """Linux can exchange two folders in one step, on most file systems."""
    with suppress(AttributeError, OSError, TypeError):
        first, second = os.fsencode(str(one)), os.fsencode(str(other))
        return ctypes.CDLL(None).renameat2(_HERE, first, _HERE, second, _EXCHANGE) == 0
    return False
