"""A kill, a full disk and Ctrl-C: an old output stays whole, and the next run works."""

import os
import shutil
import signal
import subprocess
import sys

import pandas as pd
import psutil
import pytest

import sparkcm
from tests.processes import ENVIRONMENT, killed, run, running, sparkcm_command
from tests.test_saved import SAVED

slow = pytest.mark.slow
ROWS = SAVED / "rows.csv"
TRAIN = ["train", SAVED / "rows.libsvm", "--metric", "accuracy", "--holdout", 0.5, "--overwrite"]
PREDICT = ["predict", SAVED / "scores-1", ROWS]


def contents(path):
    files = [path] if path.is_file() else path.rglob("*")
    return {file.relative_to(path): file.read_bytes() for file in files if file.is_file()}


@pytest.mark.quick_cases(1)
@pytest.mark.parametrize(
    ("point", "metric"),
    [
        ("after 1 sparkcm.pipeline.one_label.select.ModelSelection run", "gmean"),
        ("before 1 sparkcm.files.model_folder write_manifest", "gmean"),
        ("before 1 sparkcm.files.model_folder point_at", "gmean"),
        ("after 1 sparkcm.files.model_folder point_at", "accuracy"),
        ("after 3 sparkcm.files.model_folder swap", "accuracy"),
    ],
)
def test_a_killed_train_leaves_one_whole_model_or_the_other(local_cli, tmp_path, point, metric):
    model = shutil.copytree(SAVED / "dense-1", tmp_path / "model")
    killed(point, *TRAIN, "--out", model)
    rows = ROWS if metric == "gmean" else SAVED / "rows.libsvm"
    assert local_cli("evaluate", model, rows, "--json").report["metric"] == metric
    assert local_cli(*TRAIN, "--out", model).status == 0
    assert sparkcm.load(model).report.to_dict()["metric"] == "accuracy"
    assert not list(model.glob("next-*"))


@pytest.mark.quick_cases(1)
@pytest.mark.parametrize("engine_name", ["local", pytest.param("spark", marks=slow)], indirect=True)
@pytest.mark.parametrize("name", ["out.csv", "out.parquet"])
def test_a_killed_predict_leaves_the_old_output(cli, engine_name, tmp_path, name):
    assert cli(*PREDICT, "--out", tmp_path / name, "--prediction-col", "old").status == 0
    before, command = contents(tmp_path / name), [*PREDICT, "--out", tmp_path / name]
    point = "before 1 sparkcm.engines.writing swap"
    killed(point, *command, "--mode", "overwrite", "--engine", engine_name)
    assert contents(tmp_path / name) == before
    assert cli(*command, "--mode", "overwrite").status == 0
    assert contents(tmp_path / name) != before


def test_a_killed_append_adds_no_row(local_cli, tmp_path):
    command = [*PREDICT, "--mode", "append", "--out", out := tmp_path / "out.parquet"]
    assert local_cli(*command).status == 0
    killed("before 1 sparkcm.files.locations.LocalLocation rename", *command)
    assert len(pd.read_parquet(out)) == len(pd.read_csv(ROWS))
    assert local_cli(*command).status == 0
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
    room = 0 if name.endswith(".parquet") else 4_096  # these rows in Parquet fit in one page
    ballast.write_bytes(b"x" * (shutil.disk_usage(small_disk).free - room))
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
from sparkcm.engines.spark.session import command_session

with command_session(False, True, print) as spark, ThreadPoolExecutor(1) as other:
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


@pytest.mark.slow
def test_ctrl_c_breaks_no_connection_but_the_one_that_it_interrupts():
    outcome = run(sys.executable, "-c", _INTERRUPTED_CALL)
    assert outcome.stdout == "True 3\n", outcome.stderr


@pytest.mark.quick_cases(1)
@pytest.mark.parametrize("name", ["local", "spark"])
def test_ctrl_c_stops_the_job_and_leaves_nothing(tmp_path, name):
    command = [sys.executable, "-m", "sparkcm", "generate", "kddb", "--out", tmp_path / "a.libsvm"]
    job = psutil.Popen(
        [*command, "--engine", name],
        env=ENVIRONMENT,
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
    )
    while not list(tmp_path.rglob("part-*" if name == "spark" else "new")):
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


@pytest.mark.slow
def test_a_report_is_shown_on_a_terminal_that_has_only_ascii(tmp_path):
    outcome = sparkcm_command(*TRAIN, "--out", tmp_path / "model", PYTHONIOENCODING="ascii")
    assert outcome.returncode == 0, outcome.stderr
    assert "most probable" in outcome.stdout
