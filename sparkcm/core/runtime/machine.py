"""The cores and the memory that this process may use, within the limits of its container."""

import os
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from math import ceil
from pathlib import Path, PurePosixPath

_OWN_CGROUPS, _CGROUPS = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")


def cores() -> int:
    own = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min([own or 1, *_cpu_quotas(_OWN_CGROUPS, _CGROUPS)])


def memory() -> int:
    """Return the bytes of memory."""
    import psutil

    limits = [psutil.virtual_memory().total]
    for folder in _cgroups("memory", _OWN_CGROUPS, _CGROUPS):
        limits += [*_numbers(folder / "memory.max"), *_numbers(folder / "memory.limit_in_bytes")]
    return min(limits)


@cache
def _cpu_quotas(listing: Path, root: Path) -> list[int]:
    files = "cpu.max", "cpu.cfs_quota_us", "cpu.cfs_period_us"  # of version 2, and then of 1
    found = (
        [number for name in files for number in _numbers(folder / name)]
        for folder in _cgroups("cpu", listing, root)
    )
    return [ceil(each[0] / each[1]) for each in found if len(each) == 2]


def _cgroups(controller: str, listing: Path, root: Path) -> Iterator[Path]:
    """Yield the folders of this process's cgroup and of those above it, since each may limit it."""
    for line in _text(listing).splitlines():
        _, controllers, name = line.split(":", 2)
        if not controllers or controller in controllers.split(","):
            own = PurePosixPath(name.lstrip("/"))
            yield from (root / controllers / each for each in (own, *own.parents))


def _numbers(file: Path) -> list[int]:
    """Read a limit. Where there is none, the file is absent or says "max" or -1."""
    return [int(word) for word in _text(file).split() if word.isdigit()]


def _text(file: Path) -> str:
    with suppress(OSError):
        return file.read_text("utf-8")
    return ""
