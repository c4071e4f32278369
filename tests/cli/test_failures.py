"""A kill, a full disk and Ctrl-C: an old output stays whole, and the next run works."""

import os
import shutil
import signal
import subprocess
import sys

import pandas as pd
import psutil
import pytest

from tests.processes import ENVIRONMENT, killed, run, running
from tests.test_saved import SAVED

slow = pytest.mark.slow
ROWS = SAVED / "rows.csv"
TRAIN = ["train", SAVED / "rows.libsvm", "--metric", "accuracy", "--holdout", 0.5, "--overwrite"]
PREDICT = ["predict", SAVED / "scores-1", ROWS]


def contents(path):
    files = [path] if path.is_file() else path.rglob("*")
    return {file.relative_to(path): file.read_bytes() for file in files if file.is_file()}


@slow
@pytest.mark.parametrize(
    "point",
    [
        "after 1 sparkcm.ml.contest.Contest run",
        "after 2 sparkcm.io.model_folder write_text",
        "before 1 sparkcm.io.outputs swap",
    ],
)
def test_a_killed_train_leaves_the_old_model(cli, tmp_path, point):
    model = shutil.copytree(SAVED / "dense-1", tmp_path / "model")
    killed(point, *TRAIN, "--out", model)
    assert contents(model) == contents(SAVED / "dense-1")
    assert cli(*TRAIN, "--out", model).status == 0
    assert cli("evaluate", model, SAVED / "rows.libsvm", "--json").report["metric"] == "accuracy"


@slow
def test_a_train_killed_as_it_replaces_the_model_leaves_the_new_one_whole(cli, tmp_path):
    model = shutil.copytree(SAVED / "dense-1", tmp_path / "model")
    killed("after 1 sparkcm.io.staging _exchanged", *TRAIN, "--out", model)
    assert cli("evaluate", model, SAVED / "rows.libsvm", "--json").report["metric"] == "accuracy"


@slow
@pytest.mark.parametrize(
    ("name", "point"),
    [
        ("out.csv", "after 1 sparkcm.io.outputs _write_lines"),
        ("out.csv", "before 1 sparkcm.io.outputs swap"),
        ("out.parquet", "before 1 sparkcm.io.outputs swap"),
    ],
)
def test_a_killed_predict_leaves_the_old_output(cli, tmp_path, name, point):
    assert cli(*PREDICT, "--out", tmp_path / name, "--prediction-col", "old").status == 0
    before, command = contents(tmp_path / name), [*PREDICT, "--out", tmp_path / name]
    killed(point, *command, "--mode", "overwrite")
    assert contents(tmp_path / name) == before
    assert cli(*command, "--mode", "overwrite").status == 0
    assert contents(tmp_path / name) != before


def test_a_killed_append_does_not_pass_for_whole_and_is_not_counted_twice(cli, tmp_path):
    command = [*PREDICT, "--mode", "append", "--out", out := tmp_path / "out.parquet"]
    assert cli(*command).status == 0
    killed("after 2 sparkcm.io.files.Location move", *command)
    assert not (out / "_SUCCESS").exists()
    assert "cut off" in cli("evaluate", SAVED / "scores-1", out).err
    assert cli(*command).status == 0
    assert len(pd.read_parquet(out)) == 2 * len(pd.read_csv(ROWS))


@pytest.fixture
def small_disk(tmp_path):
    if run("mount", "-t", "tmpfs", "-o", "size=2m", "tmpfs", tmp_path).returncode:
        pytest.skip("this user may not mount a small file system")
    yield tmp_path
    run("umount", "-l", tmp_path)


@pytest.mark.slow  # and mounts a file system, which the everyday suite should not
@pytest.mark.parametrize(
    ("command", "name"),
    [
        (TRAIN, "model"),
        ([*PREDICT, "--mode", "append"], "out.csv"),
        ([*PREDICT, "--mode", "overwrite"], "out.parquet"),
    ],
)
def test_a_full_disk_is_named_and_loses_nothing(cli, small_disk, command, name):
    command = [*command, "--out", small_disk / name]
    assert cli(*command).status == 0
    ballast, before = small_disk / "ballast", contents(small_disk / name)
    ballast.write_bytes(b"x" * (shutil.disk_usage(small_disk).free - 4_096))
    outcome = cli(*command)
    assert outcome.status == 2
    assert "disk is full" in outcome.err
    assert contents(small_disk / name) == before
    assert {path.name for path in small_disk.iterdir()} == {"ballast", name}
    ballast.unlink()
    assert cli(*command).status == 0


_INTERRUPTED_CALL = """
import signal, threading
from concurrent.futures import ThreadPoolExecutor
from sparkcm.cli.session import session
from sparkcm.cli.terminal import Terminal

with Terminal() as terminal, session(terminal, False) as spark, ThreadPoolExecutor(1) as other:
    threads = spark._jvm.Thread

    def connection():  # each has a thread of its own in the JVM
        return other.submit(lambda: threads.currentThread().getId()).result()

    before, sleep = connection(), threads.sleep
    threading.Timer(0.5, signal.pthread_kill, [threading.get_ident(), signal.SIGINT]).start()
    try:
        sleep(60_000)
    except KeyboardInterrupt:
        print(connection() == before, spark.range(3).count())
"""


def test_ctrl_c_breaks_no_connection_but_the_one_that_it_interrupts():
    outcome = run(sys.executable, "-c", _INTERRUPTED_CALL)
    assert outcome.stdout == "True 3\n", outcome.stderr


def test_ctrl_c_stops_spark_and_leaves_nothing(tmp_path):
    command = [sys.executable, "-m", "sparkcm", "generate", "kddb", "--out", tmp_path / "a.libsvm"]
    job = psutil.Popen(
        command, env=ENVIRONMENT, stderr=subprocess.PIPE, text=True, start_new_session=True
    )
    while not list(tmp_path.rglob("part-*")):
        with pytest.raises(psutil.TimeoutExpired):
            job.wait(0.2)
    children = job.children(recursive=True)
    os.killpg(job.pid, signal.SIGINT)  # as a terminal does
    _, said = job.communicate(timeout=120)
    assert (job.returncode, said.splitlines()[-1]) == (130, "Error: Interrupted.")
    assert "Traceback" not in said
    _, left = psutil.wait_procs(children, timeout=20)
    assert running(left) == {}
    assert list(tmp_path.iterdir()) == []
