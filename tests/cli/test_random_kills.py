"""SIGKILL at random moments: the old output or the new one is whole, and a rerun succeeds.

`pytest -m slow -s tests/cli/test_random_kills.py` prints the counts. SPARKCM_KILLS and
SPARKCM_SPARK_KILLS set the number of kills for each command.
"""

import multiprocessing
import os
import random
import shutil
import signal
import subprocess
import sys
import time
from collections import Counter
from contextlib import suppress

import pytest

import sparkcm
from sparkcm.cli.main import main
from sparkcm.core.errors import FileError
from sparkcm.engines.local.engine import LocalEngine
from sparkcm.engines.reading import read_table
from sparkcm.files import locking
from sparkcm.files.locations import LocalLocation
from sparkcm.files.staging import is_taken
from tests.frames import tuples
from tests.processes import ENVIRONMENT
from tests.test_saved import SAVED

pytestmark = pytest.mark.slow

ROWS = SAVED / "rows.csv"
PREDICT = ["predict", SAVED / "scores-1", ROWS, "--mode"]
REPLACE = [*PREDICT, "overwrite", "--prediction-col", "old"], [*PREDICT, "overwrite"]
APPEND = ([*PREDICT, "append"],) * 2
TUNE = ["tune", ROWS, "--scores", "score", "--overwrite", "--metric"]
TRAIN = ["train", ROWS, "--learner", "linear", "--holdout", 0.5, "--overwrite", "--metric"]
GENERATE = ["generate", "gaussian", "--overwrite", "--rows"]

# The output's name, the command that writes the old one, and the command that is killed.
COMMANDS = {
    "overwrite csv": ("out.csv", *REPLACE),
    "overwrite parquet": ("out.parquet", *REPLACE),
    "append csv": ("out.csv", *APPEND),
    "append parquet": ("out.parquet", *APPEND),
    "generate": ("out.parquet", [*GENERATE, 50], [*GENERATE, 70]),
    "tune": ("model", [*TUNE, "accuracy"], [*TUNE, "gmean"]),
    "train": ("model", [*TRAIN, "accuracy"], [*TRAIN, "gmean"]),
}

# Each change to a file takes a while, as on a network, so that kills fall between them too.
SLOW_DISK = """
import sys, time
def pause(event, arguments):
    if event in ("os.rename", "os.remove", "os.rmdir", "os.mkdir"):
        time.sleep({seconds})
sys.addaudithook(pause)
"""


def content(out):
    if out.name == "model":
        model = sparkcm.load(out)
        return model.report.to_dict()["metric"], model.rule.to_json()
    rows = read_table(LocalEngine(), str(out)).rows
    return rows.schema.names, tuples(rows)


def forked(arguments):
    """A fork has its imports done, so hundreds of runs are affordable."""

    def run():
        os.setsid()
        exec(SLOW_DISK.format(seconds=0.004), {})
        os._exit(main(arguments))

    child = multiprocessing.get_context("fork").Process(target=run)
    child.start()
    return child.pid, child.is_alive, lambda: child.join() or child.exitcode


def with_own_jvm(arguments):
    program = SLOW_DISK.format(seconds=0.1) + "from sparkcm.cli.main import main; sys.exit(main())"
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    child = subprocess.Popen(
        [sys.executable, "-c", program, *arguments],
        env=ENVIRONMENT,
        start_new_session=True,
        **quiet,
    )
    return child.pid, lambda: child.poll() is None, child.wait


def run_for(seconds, start, arguments, folder):
    """From when it begins to write. Gives its status, and how long it wrote."""
    process, is_alive, status = start(arguments)
    while is_alive() and not any(folder.glob(".*.partial-*")):
        time.sleep(0.001)
    began = last_write = time.monotonic()
    while is_alive() and time.monotonic() - began < seconds:
        time.sleep(0.001)
        last_write = time.monotonic() if any(folder.glob(".*.partial-*")) else last_write
    with suppress(ProcessLookupError):
        os.killpg(process, signal.SIGKILL)
    return status(), last_write - began


@pytest.mark.parametrize("name", COMMANDS)
@pytest.mark.parametrize("where", ["local", "spark"])
def test_the_old_output_or_the_new_is_whole(local_cli, tmp_path, monkeypatch, capsys, where, name):
    monkeypatch.setattr(locking, "_EXPIRY_SECONDS", 0)
    (file, first, second), folder = COMMANDS[name], tmp_path / "work"
    out, draws, counts = folder / file, random.Random(name), Counter()
    start, kills = forked, int(os.environ.get("SPARKCM_KILLS", 60))
    if where == "spark":
        start, kills = with_own_jvm, int(os.environ.get("SPARKCM_SPARK_KILLS", 2))
    arguments = list(map(str, [*second, "--out", out, "--engine", where]))

    assert local_cli(*first, "--out", out).status == 0
    old, original = content(out), shutil.copytree(folder, tmp_path / "original")
    status, duration = run_for(600, start, arguments, folder)
    new = content(out)
    assert (status, new != old) == (0, True)

    while counts.total() - counts["finished first"] < kills:
        shutil.rmtree(folder)
        shutil.copytree(original, folder)
        status, _ = run_for(draws.uniform(0, duration), start, arguments, folder)
        try:
            found = content(out)
            verdict = "old" if found == old else "new"
        except FileError as error:  # between the two renames of a folder
            assert "its writer was killed" in str(error)  # noqa: PT017
            assert is_taken(LocalLocation(out))
            found, verdict = content(out), "old, once put back"
        assert found in (old, new)
        counts[verdict if status == -signal.SIGKILL else "finished first"] += 1
        assert local_cli(*second, "--out", out).status == 0
        content(out)
    with capsys.disabled():
        print(f"\n{where}, {name}: {dict(counts)}")
