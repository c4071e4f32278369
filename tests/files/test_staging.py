"""Replacing on a store without atomic renames, and two writers at once."""

import itertools
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from sparkcm.core.errors import FileError
from sparkcm.engines.local.engine import LocalEngine
from sparkcm.engines.reading import read_table
from sparkcm.engines.writing import Output
from sparkcm.files import locking
from sparkcm.files.locations import LocalLocation
from sparkcm.files.staging import add_parts, is_taken, swap
from tests.engines.test_writing import names, numbers
from tests.frames import tuples
from tests.stores import object_store

ENGINE = LocalEngine()


def ids(path):
    return [int(each) for (each,) in tuples(read_table(ENGINE, str(path)).rows)]


def fill(folder, values):
    for value in values:
        folder.mkdir(parents=True, exist_ok=True)
        (folder / f"part-{value}.csv").write_text(f"id\n{value}\n")
    return LocalLocation(folder)


@pytest.mark.parametrize("old", [[], [1, 2, 3]])
def test_a_replacement_that_dies_at_any_request_is_never_read_in_part(tmp_path, old):
    refused = 0
    for lives, more_lives in itertools.product(range(24), (2, 4, 6)):
        root = tmp_path / f"{lives}-{more_lives}"
        target, staged = fill(root / "out", old), fill(root / ".new", [3, 4, 5])
        with object_store(lives):
            swap(staged, target)
        with object_store(more_lives):  # the next writer dies as it puts things back
            is_taken(target)
        try:
            assert ids(target) in (old, [3, 4, 5])
        except FileError as error:
            refused += "its writer was killed" in str(error)
        with object_store():
            assert (ids(target) if is_taken(target) else []) in (old, [3, 4, 5])
    assert refused
    assert (ids(target), names(root)) == ([3, 4, 5], ["out"])


def test_an_append_of_several_parts_that_dies_at_any_request_is_never_read_in_part(tmp_path):
    outcomes, refused = [], 0
    for lives, more_lives in itertools.product(range(14), (1, 2, 3)):
        root = tmp_path / f"{lives}-{more_lives}"
        target, staged = fill(root / "out", [1, 2]), fill(root / ".new", [3, 4, 5])
        with object_store(lives):
            add_parts({part.name: part for part in staged.children()}, target)
        with object_store(more_lives):  # the next writer dies as it takes them out
            is_taken(target)
        try:
            outcomes.append(ids(target))
        except FileError as error:
            refused += "was cut off" in str(error)
        with object_store():
            assert is_taken(target)
        outcomes.append(ids(target))
    assert refused
    assert set(map(tuple, outcomes)) == {(1, 2), (1, 2, 3, 4, 5)}


@pytest.mark.parametrize("name", ["out.csv", "out.parquet"])
@pytest.mark.parametrize("mode", ["append", "error"])
def test_writers_that_finish_together_lose_no_row(tmp_path, name, mode):
    together = threading.Barrier(4, timeout=30)

    def write(start):
        try:
            Output(ENGINE, str(tmp_path / name), mode).write(
                numbers(ENGINE, start, start + 5), together.wait
            )
        except FileError as error:
            assert "already exists" in str(error)  # noqa: PT017
            return []
        return list(range(start, start + 5))

    with ThreadPoolExecutor(4) as pool:
        written = [each for part in pool.map(write, range(0, 20, 5)) for each in part]
    assert len(written) == (20 if mode == "append" else 5)
    assert sorted(ids(tmp_path / name)) == written
    assert names(tmp_path) == [name]


def test_a_dead_writers_claim_expires_and_a_live_ones_does_not(tmp_path, monkeypatch):
    monkeypatch.setattr(locking, "_RENEWAL_SECONDS", 0.01)
    monkeypatch.setattr(locking, "_EXPIRY_SECONDS", 0.5)
    target, events = LocalLocation(tmp_path / "out [1].csv"), []
    target.hidden("lock-dead").write([b"x"])

    def second():
        with locking.exclusive(target):
            events.append("second")

    with ThreadPoolExecutor(1) as pool, locking.exclusive(target):
        pool.submit(second)
        time.sleep(1.2)
        events.append("first")
    assert (events, names(tmp_path)) == (["first", "second"], [])
