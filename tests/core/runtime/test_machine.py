"""A container's limits, in the files of either version of cgroups."""

import pytest

from sparkcm.core.runtime import machine
from sparkcm.engines.choice import choose_engine

LAYOUTS = {
    "version 2": ("0::/", {"cpu.max": "150000 100000", "memory.max": "4096"}),
    "the limit of a parent": (
        "0::/pod/box",
        {
            "pod/cpu.max": "200000 100000",
            "pod/memory.max": "4096",
            "pod/box/cpu.max": "max 100000",
            "pod/box/memory.max": "max",
        },
    ),
    "version 1, mounted at its own group": (
        "4:memory:/docker/ab\n2:cpu,cpuacct:/docker/ab",
        {
            "cpu,cpuacct/cpu.cfs_quota_us": "200000",
            "cpu,cpuacct/cpu.cfs_period_us": "100000",
            "memory/memory.limit_in_bytes": "4096",
        },
    ),
}


def contain(monkeypatch, folder, listing, files):
    for name, text in (files | {"own": listing}).items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text + "\n")
    monkeypatch.setattr(machine, "_OWN_CGROUPS", folder / "own")
    monkeypatch.setattr(machine, "_CGROUPS", folder)
    monkeypatch.setattr("os.sched_getaffinity", lambda _: range(64), raising=False)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_the_threads_and_the_engine_follow_the_limits(monkeypatch, tmp_path, layout):
    contain(monkeypatch, tmp_path, *LAYOUTS[layout])
    (tmp_path / "rows.csv").write_text("x,label\n" + "1,0\n" * 1_000)
    assert (machine.cores(), machine.memory()) == (2, 4_096)
    assert choose_engine("auto", [str(tmp_path / "rows.csv")]).name == "spark"


def test_without_limits_the_whole_machine_counts(monkeypatch, tmp_path):
    files = {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}
    contain(monkeypatch, tmp_path, "1:cpu:/", files)
    assert machine.cores() == 64
    assert machine.memory() > 2**28
